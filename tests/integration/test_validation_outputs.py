"""Validation analyses through the command."""

import html

import pytest

import fastebm_neuro as fe
from fastebm_neuro.io.writers.manifest import compute_checksums, write_manifest


def test_command_runs_every_applicable_analysis(
    adni_export, wide_table, save_table, run_command, tmp_path
):
    path = save_table(wide_table)
    first_run = run_command(path, output=tmp_path / "first")
    default_tables = first_run.read_table("validation/answers")["table"].tolist()
    assert default_tables == ["reference", "stage_meaning", "laterality", "braak"]
    run_command(path, "--amyloid", "both").assert_error("No amyloid column")
    run_command(path, "--clinical", "ADAS").assert_error("No ADAS column")

    options = ["--validate", "--bootstraps", "5", "--compare", first_run.output_directory]
    run = run_command(adni_export.directory, *options, "--covariates", "age", "siteid")
    answers = run.read_table("validation/answers")
    report = (run.output_directory / "report.html").read_text("utf-8")
    refit_tables = ["bootstrap", "held_out", "sensitivity", "sites", "as_published"]
    assert set(answers["table"]) == {*default_tables, *refit_tables, "follow_up", "comparison"}
    assert answers["kind"].tolist() == answers["table"].tolist()
    assert "with MMSE" in report
    assert all(
        text in html.unescape(report).replace("\N{MINUS SIGN}", "-") for text in answers["answer"]
    )
    assert "regions dk68" in set(run.read_table("validation/sensitivity")["choice"])


def test_command_compares_apoe_groups(adni_export, run_command):
    run = run_command(adni_export.directory, "--groups", "APOE", "sex")
    assert "Does the order differ by APOE?" in run.stdout
    answers = run.read_table("validation/answers").query("kind == 'group_order'")
    assert answers["grouping"].tolist() == ["APOE", "sex"]
    table = run.read_table("cohort_by_apoe").set_index("measure")
    genotypes = adni_export.read_table("APOERES").set_index("PTID")["GENOTYPE"]
    genotypes.index = "sub-ADNI" + genotypes.index.str.replace("_", "")
    fitted_ids = run.read_table("scans").query("in_fit == 1")["participant_id"]
    assert table["e4 carrier"]["People"] == str((genotypes[fitted_ids] == "3/4").sum())
    measures = set(run.read_table("cohort")["measure"])
    assert {"Years of education, mean (SD)", "MMSE, mean (SD)", "Amyloid-positive"} < measures

    # Release 0.2.0 wrote answers.tsv without a kind column, and a manifest that matches it.
    answers_path = run.output_directory / "tables/validation/answers.tsv"
    answers.drop(columns="kind").to_csv(answers_path, sep="\t", index=False)
    write_manifest(run.output_directory, compute_checksums(run.output_directory))
    with pytest.raises(fe.InputError, match="answers.tsv.*kind"):
        fe.redraw(run.output_directory, n_jobs=1)

    adni_export.edit_table("APOERES", lambda table: table.assign(GENOTYPE="5/6"))
    run_command(adni_export.directory, "--groups", "APOE").assert_error("APOERES", "GENOTYPE")
    assert "apoe is not used" in run_command(adni_export.directory).stdout
