"""The installed command with worker processes: reproducibility and Ctrl-C."""

import os
import signal
import subprocess
import time

import pytest

from tests.support.command import PROGRAM_PATH, read_file_tree


def test_n_jobs_changes_no_output_or_message(wide_table, save_table, tmp_path):
    table_path = save_table(wide_table)
    # Each region adds a frame to the GIF and a panel to the trajectories.
    regions_path = tmp_path / "regions.txt"
    regions_path.write_text("\n".join(wide_table.columns[4::6]))

    def run_in_directory(name, *options):
        """Return the printed text, and the files except those that record the settings."""
        directory = tmp_path / name
        directory.mkdir()
        arguments = [PROGRAM_PATH, table_path, "out", "group", "--regions", regions_path, *options]
        process = subprocess.run(arguments, cwd=directory, capture_output=True, check=True)
        files = read_file_tree(directory / "out")
        contents = {path.as_posix(): files[path] for path in files if path.parts[0] != "logs"}
        return contents | {"report.html": None, "printed": process.stdout + process.stderr}

    serial = run_in_directory("serial", "--figure-formats", "png", "--n-jobs", "1")
    assert serial["figures/cumulative.png"]
    assert serial["figures/spread.gif"]
    assert run_in_directory("parallel", "--figure-formats", "png", "--n-jobs", "2") == serial


@pytest.mark.parametrize(
    ("line_prefix", "delay_seconds", "options"),
    [
        ("Reading", 0, []),
        ("Fitting", 0.1, []),  # while the workers start
        ("Writing", 0, ["--figure-formats", "png"]),
        ("Validating", 0.2, ["--validate", "--no-figures"]),  # workers that start on demand
    ],
)
def test_ctrl_c_prints_one_line_and_keeps_earlier_outputs(
    wide_table, save_table, run_command, line_prefix, delay_seconds, options
):
    table_path = save_table(wide_table)
    output_directory = run_command(table_path).output_directory
    earlier_files = read_file_tree(output_directory)
    with subprocess.Popen(
        [PROGRAM_PATH, table_path, output_directory, "group", "--n-jobs", "2", *options],
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stdout if line.startswith(line_prefix))
        time.sleep(delay_seconds)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[1] == "Stopped.\n"
    assert process.returncode == 130
    assert read_file_tree(output_directory) == earlier_files
