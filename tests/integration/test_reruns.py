"""A run into an existing output directory replaces our earlier files, and no others."""

import pytest

import fastebm_neuro as fe
from fastebm_neuro import cli
from tests.support.command import assert_manifest_is_complete, read_file_tree


def test_rerun_rewrites_only_changed_scan_files(wide_table, save_table, run_command):
    def run_participant_level(table):
        """Return the inode and content of each scan file."""
        result = run_command(save_table(table), level="participant")
        assert_manifest_is_complete(result.output_directory)
        paths = sorted(result.output_directory.glob("sub-*/*/anat/*"))
        return [(path.stat().st_ino, path.read_bytes()) for path in paths]

    earlier_files = run_participant_level(wide_table[:3])
    wide_table.loc[1, "ctx-lh-insula"] = "1.2345"
    files = run_participant_level(wide_table[:3])
    is_unchanged = [old == new for old, new in zip(earlier_files, files, strict=True)]
    assert is_unchanged == [True, True, True, False, True, True]
    assert b"1.2345" in files[3][1]
    # The unchanged files stay in the manifest, so a later run can remove them.
    assert run_participant_level(wide_table[:1]) == earlier_files[:2]


def test_rerun_removes_outdated_files_and_keeps_user_files(
    wide_table, save_table, run_command, select_figures
):
    select_figures("cumulative")
    table_path = save_table(wide_table)
    options = ["--cutoffs", "5", "10", "--n-jobs", "1"]
    directory = run_command(table_path, *options, quick=False).output_directory
    assert (directory / "figures/cumulative.pdf").read_bytes().startswith(b"%PDF")
    (directory / "tables/notes.tsv").write_text("user file")
    (directory / "tables/regions.tsv").write_text("annotated")

    assert len(run_command(table_path, "--cutoffs", "7").read_table("regions")) == 64
    assert {path.name.split("desc-")[1][:5] for path in directory.rglob("*top*")} == {"top07"}
    assert not (directory / "figures").exists()
    assert (directory / "tables/notes.tsv").read_text() == "user file"
    assert next(directory.glob("logs/edited-*/tables/regions.tsv")).read_text() == "annotated"


def test_user_file_is_never_overwritten(wide_table, save_table, run_command, tmp_path):
    directory = tmp_path / "out"
    directory.mkdir()
    (directory / "README.md").write_text("user file")
    run_command(save_table(wide_table)).assert_error("README.md", "in the way", exit_code=73)
    assert [path.read_text() for path in directory.glob("[!.]*")] == ["user file"]


@pytest.mark.parametrize("file_name", ["table.csv", "corrected.csv"])
def test_rerun_drops_removed_participants_and_keeps_other_cohorts(
    wide_table, save_table, run_command, file_name
):
    run_command(save_table(wide_table[100:], "other.csv"), level="participant")
    run_command(save_table(wide_table[:100]), level="participant")
    result = run_command(save_table(wide_table[3:100], file_name), level="participant")
    participant_ids = fe.read_scans(result.output_directory).info["participant_id"]
    assert sorted(participant_ids) == wide_table["participant_id"][3:].tolist()


def test_redraw_from_edited_tables_is_refused(wide_table, save_table, run_command, capsys):
    directory = run_command(save_table(wide_table)).output_directory
    path = directory / "tables/regions.tsv"
    path.write_text(path.read_text().replace("-lh-", "-rh-"))
    earlier_files = read_file_tree(directory)

    assert cli.main_figures([str(directory)]) == 73
    assert read_file_tree(directory) == earlier_files
    (error_line,) = capsys.readouterr().err.splitlines()
    assert "regions.tsv was changed" in error_line
