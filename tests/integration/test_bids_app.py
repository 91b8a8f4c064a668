"""The command as a BIDS App: valid derivatives, both levels, filters and the descriptor."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro import cli
from tests.support import formats, interface
from tests.support.command import PROGRAM_PATH, QUICK_OPTIONS, read_file_tree
from tests.support.formats import write_file

BIN_DIRECTORY = PROGRAM_PATH.parent


@pytest.fixture(scope="module")
def derivative(tmp_path_factory):
    """Invented PETPrep outputs, where sub-000 has a second session."""
    root = tmp_path_factory.mktemp("raw")
    directory = formats.write_petprep(
        root, fe.simulate.tau_cohort((20, 8, 8), regions="dk68", seed=5)
    )
    path = next(directory.glob("sub-000/*/pet/*"))
    write_file(Path(str(path).replace("ses-01", "ses-02")), path.read_text())
    visits = {"session_id": ["ses-01", "ses-02"], "age": [90.5, 92], "diagnosis": "CN"}
    write_file(root / "sub-000/sub-000_sessions.tsv", pd.DataFrame(visits))
    return directory


def test_both_levels_are_valid_bids(derivative, run_command, tmp_path):
    def list_bids_errors():
        process = subprocess.run(
            [BIN_DIRECTORY / "bids-validator-deno", tmp_path / "out", "--json"], capture_output=True
        )
        issues = json.loads(process.stdout)["issues"]["issues"]
        return [issue for issue in issues if issue["severity"] == "error"]

    model = run_command(derivative, output=tmp_path / "first").output_directory / "model.json"
    assert run_command(derivative, "--model", model, level="participant").exit_code == 0
    assert list_bids_errors() == []
    assert (
        run_command(derivative, "--n-jobs", "1", "--figure-formats", "png", quick=False).exit_code
        == 0
    )
    assert list_bids_errors() == []
    ignored = (tmp_path / "out/.bidsignore").read_text().split()
    assert ignored == ["/report.html", "/model.json", "/tables", "/figures", "/sub-*.html"]
    (tmp_path / "out/stray.txt").touch()
    assert list_bids_errors()


def test_group_from_participant_outputs_equals_group_from_source(
    adni_export, run_command, tmp_path
):
    direct_result = run_command(adni_export.directory, output=tmp_path / "direct")
    directory = run_command(adni_export.directory, level="participant").output_directory
    scan_files = {
        path: content
        for path, content in read_file_tree(directory).items()
        if path.parts[0].startswith("sub-")
    }
    result = run_command(directory)
    pd.testing.assert_frame_equal(result.read_table("regions"), direct_result.read_table("regions"))
    # The scans' files hold neither the clinical tables nor the amygdala.
    uncarried_columns = ["amyloid", "is_apoe4_carrier", "education", "mmse", "biological_stage"]
    uncarried_columns += ["meta_temporal_suvr", "meta_temporal_definition", "is_tau_positive"]
    pd.testing.assert_frame_equal(
        result.read_table("scans").drop(columns=uncarried_columns),
        direct_result.read_table("scans").drop(columns=uncarried_columns),
    )
    assert scan_files.items() <= read_file_tree(directory).items()
    metadata = fe.load(directory / "model.json").data
    assert metadata.items() >= {"tracer": "FTP", "pvc": "none"}.items()


def test_parallel_jobs_give_the_outputs_of_a_single_run(derivative, run_command, tmp_path):
    model_path = run_command(derivative, output=tmp_path / "fit").output_directory / "model.json"
    selections = [
        ["000", "--session-label", "01"],
        ["000", "--session-label", "ses-02"],
        ["001", "002"],
    ]
    shared_directory = tmp_path / "jobs"
    command = [PROGRAM_PATH, derivative, shared_directory, "participant", "--model", model_path]
    jobs = [subprocess.Popen([*command, "--participant_label", *words]) for words in selections]
    assert [job.wait() for job in jobs] == [0, 0, 0]

    options = ["--model", model_path, "--participant-label", "sub-000", "001", "002"]
    result = run_command(derivative, *options, level="participant")
    assert len(result.read_table("participants/stages")) == 4
    for name in ("sub-000", "sub-002", "tables"):
        expected_files = read_file_tree(result.output_directory / name)
        assert read_file_tree(shared_directory / name) == expected_files


def test_jobs_with_different_references_are_not_fitted_together(derivative, run_command):
    run_command(derivative, level="participant")
    options = ["--participant-label", "003", "--reference", "8"]
    directory = run_command(derivative, *options, level="participant").output_directory
    run_command(directory).assert_error("Left-Cerebellum-Cortex (1 files)", "--reference")


def test_filters_select_scans_or_report_no_match(
    derivative, wide_table, save_table, run_command, tmp_path
):
    def list_written_sessions(source, *options):
        directory = tmp_path / f"out-{source.name}"
        run_command(source, *options, level="participant", output=directory)
        return [path.name[:14] for path in sorted(directory.glob("sub-*/*/*/*.tsv"))]

    filter_path = tmp_path / "filter.json"
    filter_options = ["--bids-filter-file", filter_path]
    write_file(filter_path, {"pet": {"session": ["02", "03"], "run": None}, "t1w": {}})
    assert list_written_sessions(derivative, *filter_options) == ["sub-000_ses-02"]
    sessions = list_written_sessions(
        save_table(wide_table), "--participant-label", "P003", "sub-p007"
    )
    assert sessions == ["sub-p003_ses-1", "sub-p007_ses-1"]
    for option in ("--participant-label", "--session-label", "--tracer", "--pvc"):
        run_command(derivative, option, "absent").assert_error(option, exit_code=18)
    write_file(filter_path, {"pet": {"reconstruction": "*"}})
    run_command(derivative, *filter_options).assert_error("filter", exit_code=18)
    write_file(filter_path, {"pet": {"tracr": "FTP"}})
    run_command(derivative, *filter_options).assert_error("tracr", exit_code=64)


def test_dry_run_prints_the_cohort_and_writes_nothing(derivative, run_command):
    result = run_command(derivative, "--dry-run")
    assert result.exit_code == 0
    assert "36 in the fit" in result.stdout
    assert "Age, mean (SD)" in result.stdout
    assert not result.output_directory.exists()
    run_command(derivative, level="session").assert_error("group or participant", exit_code=17)


def test_saved_settings_reproduce_the_run(derivative, run_command, tmp_path):
    options = ["--seed", "7", "--reference", "47", "--frames", "85", "100"]
    directory = run_command(derivative, *options).output_directory
    settings_path = directory / "logs/settings.toml"
    run_command(derivative, "--config", settings_path, quick=False, output=tmp_path / "rerun")
    assert read_file_tree(tmp_path / "rerun/tables") == read_file_tree(directory / "tables")
    provenance = json.loads((directory / "logs/provenance.json").read_text())
    assert provenance["seed"] == 7
    assert provenance["values"]["frames"] == "85-100 min"
    assert set(map(str, derivative.rglob("*.tsv"))) < set(provenance["sha256"])


def test_full_disk_keeps_earlier_outputs(derivative, run_command):
    directory = run_command(derivative).output_directory
    earlier_files = read_file_tree(directory)
    process = subprocess.run(
        [PROGRAM_PATH, derivative, directory, "group", *QUICK_OPTIONS, "--seed", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 73
    assert process.stderr.startswith("Error: Cannot write")
    assert read_file_tree(directory) == earlier_files


def test_help_and_version_load_no_scientific_library(capsys):
    script = "import sys, fastebm_neuro.cli as c; c.build_parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
    with pytest.raises(SystemExit):
        cli.main(["--version"])
    assert capsys.readouterr().out.startswith("fastebm-neuro 0.")


@pytest.mark.parametrize("name", interface.BUILDERS)
def test_generated_files_match_the_parser(name):
    expected_text = interface.BUILDERS[name]()
    assert (interface.ROOT / name).read_text("utf-8") == expected_text, "Run: make interface"


def test_boutiques_accepts_the_descriptor():
    descriptor = interface.ROOT / "bids_app/descriptor.json"
    assert b"OK" in subprocess.check_output([BIN_DIRECTORY / "bosh", "validate", descriptor])
