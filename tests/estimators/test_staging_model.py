"""`Model.stage` and the other staging methods, against simulated disease times."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


def test_stage_counts_events_when_all_controls_are_unaffected():
    cohort = fe.simulate.tau_cohort(affected_controls=0, seed=8)
    model = fe.fit(cohort.values, cohort.is_control, cohort.covariates, resamples=0)
    stages = model.scans
    time = cohort.people["time"]
    true_stages = (time.to_numpy()[:, None] > cohort.onset.to_numpy()).sum(1)
    is_early = (true_stages > 0) & (true_stages <= 16)
    assert (stages["stage"] - true_stages)[is_early].abs().mean() < 2.5
    assert stages.eval("stage_low <= @true_stages <= stage_high")[true_stages > 0].mean() > 0.9


def test_isolated_entorhinal_uptake_gets_early_stage():
    cohort = fe.simulate.network_cohort(seed=8)
    is_clean = np.isinf(cohort.people["time"]) & cohort.is_control
    model = fe.fit(cohort.values, is_clean, cohort.covariates, resamples=0)
    normal = cohort.values[is_clean].mean().to_frame().T
    elevated = normal + 0.6 * normal.columns.str.endswith("entorhinal")
    scan = model.stage(elevated, pd.DataFrame({"age": [72], "sex": ["F"]})).iloc[0]
    assert 1 <= scan["stage"] <= 4 and scan["affected_probability"] > 0.99


def test_subthreshold_signal_raises_affected_probability():
    cohort = fe.simulate.tau_cohort(curve="ramp", seed=1)
    model = fe.fit(cohort.values, cohort.is_control, cohort.covariates, resamples=0)
    stages = model.scans
    time = cohort.people["time"]
    subthreshold = stages[(time > 0.3) & (stages["stage"] == 0)]
    assert len(subthreshold) > 50 and subthreshold["affected_probability"].median() > 0.9
    assert stages["affected_probability"][np.isinf(time)].median() < 0.1
    probabilities = model.stage_probabilities(cohort.values, cohort.covariates)
    np.testing.assert_allclose(stages["stage_mean"], probabilities @ np.arange(65), atol=1e-5)


@pytest.mark.parametrize("curve", ["sigmoid", "ramp"])
def test_held_out_stages_correlate_with_disease_time(curve):
    cohort = fe.simulate.tau_cohort((1000, 600, 200), curve=curve, seed=5)
    model = fe.fit(cohort.values[::2], cohort.is_control[::2], cohort.covariates[::2], resamples=0)
    stages = model.stage(cohort.values[1::2], cohort.covariates[1::2])
    time = cohort.people["time"][1::2]
    assert (stages["stage"][np.isinf(time)] == 0).mean() > 0.96
    assert stages["stage"][time > 0].corr(time[time > 0], method="spearman") > 0.9
    assert stages["stage_mean"][time > 0].corr(time[time > 0], method="spearman") > 0.97
    assert stages["flag"].notna().mean() < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_controls_stay_at_stage_zero_with_more_features_than_scans(seed):
    cohort = fe.simulate.sigmoid_cohort(200, 600, 0.4, seed=seed)
    model = fe.fit(cohort.values[::2], cohort.is_control[::2], resamples=0)
    stage = model.stage(cohort.values[1::2])["stage"]
    assert (stage[cohort.is_control[1::2]] == 0).mean() > 0.95


def test_stage_is_independent_of_batch_and_absent_columns(tau_cohort, tau_model):
    values = tau_cohort.values[:40].mask(np.random.default_rng(0).random((40, 64)) < 0.1)
    values.iloc[:, :5] = np.nan
    batch = tau_model.stage(values, tau_cohort.covariates[:40])
    for row in range(40):
        scan = values.iloc[[row]].dropna(axis=1).iloc[:, ::-1].assign(unrelated="text")
        single = tau_model.stage(scan, tau_cohort.people.iloc[[row]])
        pd.testing.assert_frame_equal(single, batch.iloc[[row]], check_dtype=False)
    probabilities = tau_model.stage_probabilities(values, tau_cohort.covariates[:40])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert ((probabilities.cumsum(axis=1) < 0.025).sum(axis=1) == batch["stage_low"]).all()


def test_event_probabilities_sum_to_mean_stage_and_follow_true_events(tau_cohort, tau_model):
    events = tau_model.predict_event_probabilities(tau_cohort.values, tau_cohort.covariates)
    assert events.columns.equals(tau_model.events.index)
    assert ((events >= 0) & (events <= 1)).all(axis=None)
    difference = (events.sum(axis=1) - tau_model.scans["stage_mean"]).abs()
    assert difference.max() < 1 and difference.mean() < 0.1
    lags = tau_cohort.people[["time"]].to_numpy() - tau_cohort.onset[events.columns].to_numpy()
    assert events.to_numpy()[lags > 0.15].mean() > 0.95
    assert events.to_numpy()[lags < -0.15].mean() < 0.02


def test_pattern_scores_measure_asymmetry_of_affected_scans(tau_cohort, tau_model):
    values = tau_cohort.values
    scores = tau_model.predict_pattern_scores(values, tau_cohort.covariates)
    assert scores.columns.equals(tau_model.patterns.columns)
    is_affected = tau_model.scans["affected_probability"] > 0.5
    assert scores.notna().eq(is_affected, axis=0).all(axis=None)
    assert (scores[is_affected].abs() < 2).mean(axis=None) > 0.85
    # A positive score brings forward the features with a positive lead.
    leads = tau_model.patterns["pattern_1"]
    left_lead = leads.filter(like="-lh-").mean() - leads.filter(like="-rh-").mean()
    asymmetry = values.filter(like="-lh-").mean(axis=1) - values.filter(like="-rh-").mean(axis=1)
    assert scores["pattern_1"].corr(np.sign(left_lead) * asymmetry) > 0.7


def test_saved_model_reproduces_events_patterns_and_crossing_times(tau_cohort, tau_model, tmp_path):
    tau_model.save(tmp_path / "model.json")
    loaded = fe.load(tmp_path / "model.json")
    arguments = tau_cohort.values[:60], tau_cohort.covariates[:60]
    for compute_table in [
        lambda model: model.predict_event_probabilities(*arguments),
        lambda model: model.predict_pattern_scores(*arguments),
        lambda model: model.patterns,
        lambda model: model.compute_crossing_times([2, 5]),
    ]:
        pd.testing.assert_frame_equal(compute_table(loaded), compute_table(tau_model))


def test_version_1_model_gives_event_probabilities_and_no_patterns():
    model = fe.load(FIXTURE_DIRECTORY / "model_v1.json")
    scans = pd.read_csv(FIXTURE_DIRECTORY / "model_v1_scans.csv")
    event_counts = model.predict_event_probabilities(scans, scans).sum(axis=1, skipna=False)
    np.testing.assert_allclose(event_counts, model.stage(scans, scans)["stage_mean"], atol=1e-4)
    assert model.patterns.empty and model.predict_pattern_scores(scans, scans).empty


def test_restaging_fitted_scans_reproduces_their_stages(tau_cohort, tau_model):
    restaged = tau_model.stage(tau_cohort.values.to_numpy(), tau_cohort.covariates)
    pd.testing.assert_frame_equal(restaged, tau_model.scans.drop(columns="score"))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda values: values * 1000,
        lambda values: values / 1000,
        lambda values: values * 1e30,
        lambda values: values.assign(**{"ctx-lh-precentral": 3.6, "ctx-rh-cuneus": 3.9}),
        lambda values: values * np.nan,
    ],
)
def test_outlier_scans_are_flagged_without_stage(tau_cohort, tau_model, corrupt):
    is_early = tau_cohort.people["time"] < 0.4
    values = corrupt(tau_cohort.values[is_early])
    covariates = tau_cohort.covariates[is_early]
    stages = tau_model.stage(values, covariates)
    assert stages["flag"].notna().all() and stages["stage"].isna().all()
    for name in ("stage_probabilities", "predict_event_probabilities", "predict_pattern_scores"):
        assert getattr(tau_model, name)(values[:50], covariates[:50]).isna().all(axis=None)


def test_incompatible_input_raises_input_error(tau_cohort, tau_model):
    with pytest.raises(fe.InputError, match="adjusts for age"):
        tau_model.stage(tau_cohort.values)
    with pytest.raises(fe.InputError, match="none of the model's features"):
        tau_model.stage(tau_cohort.values.add_prefix("tau "), tau_cohort.covariates)
    model = fe.load(FIXTURE_DIRECTORY / "model_v1.json")
    with pytest.raises(fe.InputError, match="tracer is FTP, and these scans have MK6240"):
        model.stage(tau_cohort.values, tau_cohort.covariates, tracer="mk-6240")


def test_group_and_participant_levels_give_equal_stages(adni_export, run_command, tmp_path):
    group_run = run_command(adni_export.directory)
    scans = group_run.read_table("scans")
    unfitted = scans.query("in_fit == 0")
    assert unfitted["stage"].notna().all() and unfitted["score"].isna().all()
    assert unfitted["diagnosis"].isna().any() and (unfitted["session"] == "m24").any()
    adni_export.find_file("DXSUM").unlink()
    options = "--model", group_run.output_directory / "model.json"
    run = run_command(adni_export.directory, *options, level="participant", output=tmp_path / "new")
    columns = ["participant_id", "date", "stage", "stage_low", "stage_high"]
    pd.testing.assert_frame_equal(run.read_table("participants/stages")[columns], scans[columns])
    pd.testing.assert_frame_equal(
        run.read_table("participants/stage_probabilities"),
        group_run.read_table("stage_probabilities"),
    )


def test_command_refuses_other_tracer_or_measure(wide_table, save_table, run_command):
    def run_staging(table, *options):
        return run_command(
            save_table(table),
            "--model",
            FIXTURE_DIRECTORY / "model_v1.json",
            *options,
            level="participant",
        )

    run_staging(wide_table.assign(tracer="PI-2620")).assert_error("table.csv", "FTP", "PI2620")
    run_staging(wide_table, "--measure", "thickness").assert_error("suvr", "thickness")
    wide_table.loc[0, "age"] = ""
    run = run_staging(wide_table.drop(columns="ctx-lh-entorhinal"))
    assert "not stated" in run.stdout and "without ctx-lh-entorhinal" in run.stdout
    assert run.read_table("participants/stages")["flag"].dropna().tolist() == ["no age"]


def test_command_stages_with_model_saved_by_api(
    wide_table, save_table, run_command, tau_model, tmp_path
):
    tau_model.save(tmp_path / "api.json")
    run = fe.run_participants(
        save_table(wide_table),
        tmp_path / "out",
        replace(fe.Settings(), model=tmp_path / "api.json"),
    )
    expected = tau_model.stage(wide_table, wide_table.astype({"age": float}))
    np.testing.assert_array_equal(run.stages["stage"], expected["stage"])
