"""Both analysis levels write the same table of scans, which joins to the other outputs."""

import json

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe


@pytest.fixture(scope="module")
def _adni_export(tmp_path_factory):
    """Override the shared export, which has too few affected participants for a timeline."""
    directory = tmp_path_factory.mktemp("export")
    return directory, fe.simulate.write_adni_export(directory, (90, 70, 50), seed=3)


def test_both_levels_write_the_same_scan_table(adni_export, run_command, tmp_path):
    adni_export.edit_table(
        "AMYLOID", lambda table: table.assign(CENTILOIDS=table["RID"].astype(int) % 50)
    )
    adni_export.edit_table("MMSE", lambda table: table.assign(CDGLOBAL=0.5))
    group = run_command(adni_export.directory, "--tau-cutoffs", "meta_temporal=1.4")
    model_path = group.output_directory / "model.json"
    participant = run_command(
        adni_export.directory, "--model", model_path, level="participant", output=tmp_path / "new"
    )
    scans = group.read_table("scans")
    stages = participant.read_table("participants/stages")

    assert list(stages.drop(columns="model")) == list(scans)
    inexact_columns = ["is_control", "in_fit", "score", "years", "years_low", "years_high"]
    shared_columns = scans.columns.drop(inexact_columns)
    pd.testing.assert_frame_equal(stages[shared_columns], scans[shared_columns], atol=1e-3)
    assert scans["years"].count() > 50
    assert (stages["years"] - scans["years"]).abs().median() < 0.1

    assert (scans["PTID"] == "999_S_" + scans["RID"].astype(str)).all()
    baseline = scans[scans["session"] == "bl"]
    assert (baseline["centiloids"] == baseline["RID"] % 50).all()
    assert (baseline["biological_stage"].notna() == (baseline["centiloids"] >= 25)).all()
    assert (scans["is_tau_positive"] == (scans["meta_temporal_suvr"] > 1.4)).all()
    directories = {path.parts[-2:] for path in participant.output_directory.glob("sub-*/ses-*")}
    for name in ("scans", "stage_probabilities", "event_probabilities"):
        keys = group.read_table(name)[["participant_id", "session_id"]]
        assert set(map(tuple, keys.to_numpy())) == directories
    sidecar = json.loads((group.output_directory / "tables/scans.json").read_text("utf-8"))
    assert set(scans) <= set(sidecar)

    fitted = scans[scans["in_fit"] == 1]
    suvr = fitted["meta_temporal_suvr"]
    table_one = group.read_table("cohort").set_index("measure")["All"]
    assert table_one["Meta-temporal SUVR, mean (SD)"] == f"{suvr.mean():.2f} ({suvr.std():.2f})"
    assert table_one["CDR global, mean (SD)"] == "0.50 (0.00)"
    counts = group.read_table("scales_by_stage").set_index("measure")[2:].astype(float)
    assert not np.isin(counts, [1, 2, 3, 4]).any()
    last_range_size = (fitted["stage"] >= int(counts.columns[-1].split("\N{EN DASH}")[0])).sum()
    assert counts.loc["Meta-temporal: positive"].iloc[-1] == last_range_size
    model = fe.load(model_path)
    expected_titles = [model.atlas.get_title(name) for name in model.order[:5]]
    assert group.read_table("manuscript_ranks")["Event"][:5].tolist() == expected_titles


def test_two_scans_on_one_day_get_the_same_years(save_table, run_command, tmp_path):
    study = fe.simulate.follow_up_cohort((60, 60, 40), staying=0.8)
    values = study.values.sort_index(axis=1).iloc[:, ::3]
    people = study.people
    timeline = fe.fit_timeline(
        values, study.is_control, person=people["person"], time=people["age"]
    )
    timeline.model.save(tmp_path / "model.json")
    scan = values.loc[[(people["time"] - 9).abs().idxmin()]]
    table = pd.concat([scan, 1.01 * scan])
    table = table.assign(participant_id="a", session=["1", "2"], date="2020-03-31")
    run = run_command(save_table(table), "--model", tmp_path / "model.json", level="participant")
    first_years, second_years = run.read_table("participants/stages")["years"]
    assert first_years == second_years
    assert abs(first_years - 9) < 4
