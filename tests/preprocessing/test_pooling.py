"""Pooling and calibration of tracers and cohorts, against simulated gains and stages."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastebm_neuro as fe
from fastebm_neuro.models.harmonization.scale_transform import (
    ScaleTransform,
    compute_power_derivative,
)
from tests.support import formats

TRACER_FRACTIONS = {"FTP": 0.55, "MK6240": 0.3, "PI2620": 0.15}
TRUE_GAINS = [1, 2.2, 0.9]


def simulate_study(groups=(652, 389, 124), **options):
    return fe.simulate.follow_up_cohort(
        groups, **{"tracers": TRACER_FRACTIONS, "staying": 0} | options
    )


def get_fit_arguments(study, rows=slice(None)):
    return study.values[rows], study.is_control[rows], study.covariates[rows]


def compute_stage_bias_range(model, study):
    tracer = study.people["tracer"]
    true_stages = np.searchsorted(np.sort(study.onset), study.people["time"])
    error = model.stage(study.values, study.covariates, tracer=tracer)["stage"] - true_stages
    return np.ptp(error[(true_stages > 0) & (true_stages < 64)].groupby(tracer).mean())


def build_table(study):
    people = study.people.rename(columns={"person": "participant_id"})
    return people[["participant_id", "visit", "age", "sex", "diagnosis", "tracer"]].join(
        study.values
    )


@pytest.fixture(scope="module")
def study():
    return simulate_study(seed=21)


@pytest.fixture(scope="module")
def model(study):
    return fe.fit(*get_fit_arguments(study), tracer=study.people["tracer"], resamples=0)


@given(st.floats(0.4, 2), st.floats(-3, 9), st.sampled_from([-0.2, 0.2]))
def test_transform_round_trip_is_identity(power, value, knee):
    ones = np.ones(1)
    transform = ScaleTransform(ones, knee * ones, 0.8 * ones, 2 * ones, ones > 0, power)
    assert transform.to_reference(transform.from_reference(value * ones)) == pytest.approx(
        value, abs=1e-6
    )


def test_power_derivative_matches_finite_difference():
    ones = np.ones(3)
    trajectory = np.array([0.5, 2, 7])
    upper, lower = (
        ScaleTransform(0 * ones, ones, 0 * ones, ones, ones > 0, power)
        for power in (1.0001, 0.9999)
    )
    expected = np.log(upper.from_reference(trajectory) / lower.from_reference(trajectory)) / 0.0002
    np.testing.assert_allclose(compute_power_derivative(trajectory), expected, rtol=1e-5)


def test_gains_are_recovered_when_tracer_is_confounded_with_severity(study, model):
    np.testing.assert_allclose(model.sources["gain"], TRUE_GAINS, rtol=0.12)
    np.testing.assert_allclose(model.sources["noise"], [1, 1.5, 1.2], rtol=0.1)
    assert compute_stage_bias_range(model, study) < 1.2
    assert study.misordered(model.events["rank"]) < 0.03
    assert (model.scans["stage"][np.isinf(study.people["time"])] > 0).mean() < 0.01


def test_pooling_is_invariant_to_row_and_column_order(study, model, disable_fit_sharing):
    shuffled = study.shuffle_axes(np.random.default_rng(0))
    shuffled_model = fe.fit(
        *get_fit_arguments(shuffled), tracer=shuffled.people["tracer"], resamples=0
    )
    pd.testing.assert_frame_equal(shuffled_model.sources, model.sources, rtol=1e-3)


def test_nonlinear_transform_is_recovered():
    study = simulate_study(power=0.75, seed=24)
    model = fe.fit(*get_fit_arguments(study), tracer=study.people["tracer"], resamples=0)
    assert (model.sources["power"].iloc[1:] < 0.85).all()
    assert compute_stage_bias_range(model, study) < 2


def test_paired_scans_narrow_gain_intervals_and_forecasts_cover(model):
    study = simulate_study(staying=0.6, switching=0.5, seed=21)
    people = study.people
    timeline = fe.fit_timeline(
        *get_fit_arguments(study),
        tracer=people["tracer"],
        person=people["person"],
        time=people["age"],
    )
    paired, unpaired = (
        fitted.sources.eval("gain_high / gain_low - 1") for fitted in (timeline.model, model)
    )
    assert (paired.iloc[1:] < 0.7 * unpaired.iloc[1:]).all()
    assert (timeline.events["years"] - study.onset).abs().mean() < 1
    last_visits = people.query("visit == 2").set_index("person")
    is_history = people["person"].isin(last_visits.index) & (people["visit"] < 2)
    forecast = timeline.forecast(
        *get_fit_arguments(study, is_history)[::2],
        tracer=people["tracer"][is_history],
        person=people["person"][is_history],
        time=people["age"][is_history],
        at=last_visits["age"],
    )
    measured = study.values[people["visit"] == 2].set_axis(last_visits.index)
    coverage = ((forecast.low <= measured) & (measured <= forecast.high)).mean(axis=1)
    has_same_tracer = (
        last_visits["tracer"]
        == people.query("visit == 1").set_index("person")["tracer"][last_visits.index]
    )
    assert coverage[has_same_tracer].groupby(last_visits["tracer"]).mean().between(0.88, 0.99).all()


def test_calibration_of_saved_model_recovers_gains(study, tmp_path):
    tracer = study.people["tracer"]
    path = tmp_path / "model.json"
    fe.fit(*get_fit_arguments(study, tracer == "FTP"), tracer="FTP", resamples=0).save(path)
    for name in ("MK6240", "PI2620"):
        with pytest.raises(fe.InputError, match=name):
            fe.load(path).stage(*get_fit_arguments(study, tracer == name)[::2], tracer=name)
        fe.load(path).calibrate(*get_fit_arguments(study, tracer == name), tracer=name).save(path)
    model = fe.load(path)
    np.testing.assert_allclose(model.sources["gain"], TRUE_GAINS, rtol=0.15)
    assert compute_stage_bias_range(model, study) < 1.5
    with pytest.raises(fe.InputError, match="no stated tracer"):
        model.stage(study.values, study.covariates)
    for rows, name, message in [
        (~study.is_control, "RO948", "0 controls"),
        (np.isinf(study.people["time"]), "RO948", "too few affected"),
        (tracer == "FTP", "florbetapir", "different target"),
    ]:
        with pytest.raises(fe.InputError, match=message):
            model.calibrate(*get_fit_arguments(study, rows & (tracer == "FTP")), tracer=name)


def test_paired_scans_calibrate_a_tracer_without_controls(study, save_table, run_command, tmp_path):
    is_reference = study.people["tracer"] == "FTP"
    model = fe.fit(*get_fit_arguments(study, is_reference), tracer="FTP", resamples=0)
    model.save(tmp_path / "model.json")
    rng = np.random.default_rng(0)
    is_patient = ~study.is_control & is_reference
    true_values, _, covariates = get_fit_arguments(study, is_patient)
    gains = 2 * rng.lognormal(0, 0.08, true_values.shape[1])
    reference = true_values + rng.normal(0, 0.02, true_values.shape)
    other = 0.9 + gains * (true_values - 1) + rng.normal(0, 0.04, true_values.shape)
    patients = build_table(study)[is_patient]
    pairs = pd.concat(
        patients.assign(**values, tracer=tracer, session="baseline")[:30]
        for tracer, values in [("FTP", reference), ("MK6240", other)]
    ).reset_index(drop=True)

    arguments = ("--calibrate", tmp_path / "model.json", "--tracer")
    run_command(save_table(pairs), *arguments, "MK6240").assert_error("15 people who were scanned")
    run = run_command(save_table(pairs), *arguments, "all")
    calibrated = fe.load(run.output_directory / "model.json")
    source = calibrated.sources.loc["MK6240"]
    assert source["gain"] == pytest.approx(2, rel=0.05)
    assert (source["paired"], source["controls"]) == (30, 0)
    expected = model.stage(true_values, covariates)["stage"][30:]
    actual = calibrated.stage(other, covariates, tracer="MK6240")["stage"][30:]
    assert (actual - expected)[expected > 0].abs().mean() < 1.5

    def calibrate_frames(table):
        return model.calibrate(
            table[other.columns],
            covariates=table[["age", "sex"]],
            tracer=table["tracer"],
            person=table["participant_id"],
        )

    np.testing.assert_allclose(calibrate_frames(pairs).sources, calibrated.sources, atol=1e-3)
    with pytest.raises(fe.InputError, match="needs 15 people.*there are 14"):
        calibrate_frames(pairs[:44])


def test_calibration_recovers_other_scanner_with_same_tracer():
    study = simulate_study(tracers=None, seed=23)
    is_fitted = study.values.index < 800
    model = fe.fit(*get_fit_arguments(study, is_fitted), tracer="FTP", resamples=0)
    values, is_control, covariates = get_fit_arguments(study, ~is_fitted)
    blurred = 1.1 + 0.75 * (values - 1)
    calibrated = model.calibrate(blurred, is_control, covariates, cohort="our lab")
    expected = model.stage(values, covariates)["stage"]
    actual = calibrated.stage(blurred, covariates, cohort="Our lab")["stage"]
    assert (actual - expected)[expected > 0].abs().mean() < 1.5
    assert calibrated.sources["gain"].iloc[1] == pytest.approx(0.75, rel=0.12)
    assert (calibrated.stage(values, covariates)["stage"] - expected).abs().max() == 0


def test_subtypes_are_recovered_from_pooled_scans():
    study = simulate_study((330, 200, 70), subtypes=2, seed=24)
    model = fe.fit_subtypes(
        *get_fit_arguments(study), tracer=study.people["tracer"], subtypes=2, resamples=0
    )
    is_match = (model.scans["subtype"] - 1 == study.people["subtype"])[
        model.scans["subtype"].notna()
    ]
    assert max(is_match.mean(), 1 - is_match.mean()) > 0.85


def test_tracer_with_few_controls_is_excluded_with_reason(study, save_table, run_command):
    is_dropped = (study.people["tracer"] == "PI2620") & study.is_control & (study.people.index > 60)
    model = fe.fit(
        *get_fit_arguments(study, ~is_dropped),
        tracer=study.people["tracer"][~is_dropped],
        resamples=0,
    )
    assert set(study.people["tracer"][model.left_out]) == {"PI2620"}
    assert model.scans["flag"][model.left_out].str.contains("was excluded").all()
    run = run_command(save_table(build_table(study)[~is_dropped]), "--tracer", "all")
    assert run.read_table("sources")["source"].tolist() == ["FTP", "MK6240"]
    assert (
        run.read_table("excluded")["reason"] == "PI2620, which has under 15 controls"
    ).sum() == len(model.left_out)


def test_command_pools_calibrates_and_stages(study, model, save_table, run_command, tmp_path):
    table = save_table(build_table(study))
    run = run_command(table, output=tmp_path / "one")
    assert f"{(study.people['tracer'] != 'FTP').sum()} more participants" in run.stdout
    run = run_command(table, "--tracer", "all", output=tmp_path / "all")
    np.testing.assert_allclose(run.read_table("sources")["gain"], model.sources["gain"], rtol=0.02)
    assert "did not differ significantly between the pooled sources" in (
        run.output_directory / "report.html"
    ).read_text("utf-8")
    pooled_stages = run.read_table("scans").set_index("participant_id")["stage"]

    model_path = tmp_path / "one/model.json"
    run_command(table, "--calibrate", model_path, output=model_path.parent).assert_error(
        "would be lost", exit_code=73
    )
    run = run_command(
        table, "--calibrate", model_path, "--tracer", "MK6240", "PI2620", output=tmp_path / "new"
    )
    assert len(run.read_table("sources")) == 3
    run = run_command(
        table,
        "--model",
        run.output_directory / "model.json",
        "--no-scan-files",
        level="participant",
    )
    calibrated_stages = run.read_table("participants/stages").set_index("participant_id")["stage"]
    assert (
        len(calibrated_stages) == len(pooled_stages)
        and (calibrated_stages - pooled_stages)[pooled_stages > 0].abs().mean() < 2
    )


def test_equal_ids_in_different_cohorts_are_different_people(save_table, tmp_path):
    study = simulate_study((200, 120, 60), tracers=None, seed=25)
    table = build_table(study).assign(
        participant_id=lambda rows: [f"p{row % 190}" for row in range(len(rows))]
    )
    south = table[190:].copy()
    south[study.values.columns] = 0.1 + 1.2 * south[study.values.columns]
    paths = [save_table(table[:190], "north/tau.csv"), save_table(south, "south/tau.csv")]
    run = fe.run_group(
        paths, tmp_path / "out", fe.Settings(no_figures=True, resamples=0, groups="cohort")
    )
    assert run.cohort.table["participant_id"].nunique() == 380 == run.cohort.table["in_fit"].sum()
    assert run.model.sources["gain"]["FTP in tau-2"] == pytest.approx(1.2, rel=0.15)
    assert "order_by_cohort" in run.answers
    with pytest.raises(fe.InputError, match="mixes tracers or cohorts"):
        fe.fit(run.cohort.values, run.cohort.is_control)
    with pytest.raises(fe.InputError, match="different values for one scan"):
        fe.select_cohort(fe.read_scans(paths, fe.Settings(cohort=("lab", "lab"))))
    combined_path = save_table(
        pd.concat([table[:190].assign(study="north"), south.assign(study="south")])
    )
    scans = fe.read_scans(combined_path, fe.Settings(columns={"cohort": "study"}))
    assert scans.info["person"].nunique() == 380


def test_bids_directory_is_read_for_each_tracer(small_cohort, tmp_path):
    formats.write_petprep(tmp_path, small_cohort)
    for file in list(tmp_path.rglob("sub-*_tacs.tsv")):
        if int(file.name[4:7]) % 2:
            file.rename(file.with_name(file.name.replace("18FAV1451", "MK6240")))
    scans = fe.read_scans(tmp_path, fe.Settings(tracer="all", regions="dk68"))
    assert scans.info["tracer"].value_counts().to_dict() == {"FTP": 60, "MK6240": 60}
    actual = scans.values.set_axis(scans.info["participant_id"]).sort_index()
    np.testing.assert_allclose(actual, small_cohort.values[actual.columns].round(3), atol=1e-4)
