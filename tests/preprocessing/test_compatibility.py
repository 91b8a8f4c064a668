"""Refusal of scans that are not comparable with a model's."""

import pytest

import fastebm_neuro as fe


def test_measure_mismatch_names_the_option_that_resolves_it(
    wide_table, save_table, run_command, tmp_path
):
    regions = wide_table.filter(like="ctx-").columns
    wide_table[regions] = (3.6 - 0.5 * wide_table[regions].astype(float)).round(3)
    table_path = save_table(wide_table)
    scans = fe.read_scans(table_path, fe.Settings(measure="thickness"))
    model = fe.fit(fe.select_cohort(scans), draws=0, resamples=0)
    model.save(tmp_path / "model.json")
    options = ("--model", tmp_path / "model.json", "--no-scan-files")

    with pytest.raises(fe.InputError, match="read them with measure='thickness'"):
        model.stage(fe.read_scans(table_path))
    run_command(table_path, *options, level="participant").assert_error("--measure thickness")
    run = run_command(table_path, *options, "--measure", "thickness", level="participant")

    stages = run.read_table("participants/stages")["stage"]
    assert stages.tolist() == model.stage(scans)["stage"].tolist()
