"""Years, forecasts and trial sizes, against a simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import fastebm_neuro as fe

GROUP_SIZES = (330, 200, 70)


def get_scan_arguments(study, rows=slice(None)):
    people = study.people[rows]
    return {
        "values": study.values[rows],
        "covariates": study.covariates[rows],
        "person": people["person"],
        "time": people["age"],
    }


def fit_study(study, rows=slice(None), **changes):
    return fe.fit_timeline(
        is_control=study.is_control[rows], **get_scan_arguments(study, rows) | changes
    )


@pytest.fixture(scope="module")
def study():
    return fe.simulate.follow_up_cohort(seed=11)


@pytest.fixture(scope="module")
def timeline(study):
    return fit_study(study)


@pytest.fixture(scope="module")
def held_out():
    """New participants: first scans, second visits, and second values with and without noise."""
    noisy, clean = (
        fe.simulate.follow_up_cohort(GROUP_SIZES, staying=1, noise=noise, seed=11)
        for noise in (0.03, 0)
    )
    second_visits = noisy.people.query("visit == 1")
    by_person = [
        simulated.values.loc[second_visits.index].set_axis(second_visits["person"])
        for simulated in (noisy, clean)
    ]
    return (
        get_scan_arguments(noisy, noisy.people["visit"] == 0),
        second_visits.set_index("person"),
        *by_person,
    )


def test_timeline_recovers_event_years_paces_and_onsets(study, timeline):
    events = timeline.events.loc[study.onset.index]
    true_years = study.onset
    assert (events["years"] - true_years).abs().mean() < 0.6 and events["spanned"].all()
    assert true_years.between(events["years_low"], events["years_high"]).mean() > 0.85
    years = timeline.scans["years"]
    time = study.people["time"]
    assert (years - time)[time.between(0, true_years.max())].abs().mean() < 1
    assert years[np.isinf(time)].notna().mean() < 0.02
    first_visits = study.people.query("visit == 0 and 0 < time < 14").set_index("person")
    estimates = timeline.people.loc[first_visits.index].query("scans > 1").dropna(subset="onset")
    first_visits = first_visits.loc[estimates.index].eval("onset = age - time / pace")
    for name in ("pace", "onset"):
        assert (
            first_visits[name].between(estimates[f"{name}_low"], estimates[f"{name}_high"]).mean()
            > 0.8
        )
        assert first_visits[name].corr(estimates[name]) > 0.7


def test_event_values_lie_on_the_curves(timeline):
    curves = timeline.compute_curves()
    for name, event in timeline.events[timeline.events["spanned"]].iterrows():
        expected = np.interp(event["years"], curves.index, curves[name])
        assert event["value"] == pytest.approx(expected, abs=0.005)


def test_model_of_timeline_has_rank_intervals_by_default(timeline):
    assert timeline.model.settings["resamples"] == fe.Settings().resamples
    assert timeline.model.events.query("reached")["rank_low"].notna().all()


def test_predict_years_reproduces_fitted_scans_after_saving(study, timeline, tmp_path):
    actual = timeline.predict_years(**get_scan_arguments(study))
    pd.testing.assert_frame_equal(actual, timeline.scans)
    timeline.save(tmp_path / "model.json")
    rows = study.people["person"].isin(study.people["person"][:30])
    actual = fe.load(tmp_path / "model.json").timeline.predict_years(
        **get_scan_arguments(study, rows)
    )
    pd.testing.assert_frame_equal(actual, timeline.scans[rows])


def test_predictions_accept_two_scans_at_one_time_in_either_order(study, timeline):
    row = (study.people["time"] - 9).abs().idxmin()
    values = study.values.loc[[row, row]].reset_index(drop=True).mul([1, 1.01], axis=0)
    covariates = study.covariates.loc[[row, row]].reset_index(drop=True)
    times = {"person": ["a", "a"], "time": [70.5, 70.5]}
    years = timeline.predict_years(values, covariates, **times)["years"]
    assert years[0] == years[1] == pytest.approx(9, abs=4)
    forward, backward = (
        timeline.forecast(values[::step], covariates[::step], **times, at={"a": 72.5}).mean
        for step in (1, -1)
    )
    np.testing.assert_allclose(forward, backward, rtol=0.01, equal_nan=False)
    assert timeline.compute_endpoints(values, covariates, **times).notna().all(axis=None)


def assert_flagged_people_do_not_move_events(changed, timeline):
    difference = (changed.events["years"] - timeline.events["years"]).abs()
    assert difference.mean() < 0.4
    assert changed.events["years"].max() == pytest.approx(timeline.events["years"].max(), rel=0.05)
    flagged = changed.people.dropna(subset="flag")
    assert flagged[["onset", "onset_low", "onset_high"]].isna().all(axis=None)


def test_treated_participants_are_flagged_and_do_not_move_events(study, timeline, caplog):
    """After the first scan, 15% of participants stand still, or fall at half of their pace."""
    people = study.people
    ids = np.sort(people["person"].unique())
    treated_ids = np.random.default_rng(0).choice(ids, int(0.15 * len(ids)), replace=False)
    values = study.values.copy()
    for slowing, group in zip([1, 1.5], np.array_split(treated_ids, 2), strict=True):
        arm = fe.simulate.follow_up_cohort(slowing=slowing, seed=11)
        assert arm.people["person"].equals(people["person"])
        values[people["person"].isin(group)] = arm.values

    changed = fit_study(study, values=values, resamples=0)

    is_stalled = changed.people["flag"] == "no progression"
    progressing_ids = people.query("visit == 1 and 0 < time < 14")["person"]
    is_treated = progressing_ids.isin(treated_ids).to_numpy()
    assert is_treated.sum() > 10
    assert is_stalled[progressing_ids[is_treated]].mean() > 0.8
    assert is_stalled[progressing_ids[~is_treated]].mean() < 0.03
    assert f"{is_stalled.sum()} of 1,165 participants for no progression" in caplog.text
    assert_flagged_people_do_not_move_events(changed, timeline)


def test_swapped_scans_are_flagged_and_do_not_move_events(study, timeline, caplog):
    second_visits = study.people.query("visit == 1")
    rows = [
        *second_visits.index[np.isinf(second_visits["time"])][:2],
        *second_visits.query("0 < time < 3").index[:1],
        *second_visits.query("10 < time < 16").index[:3],
    ]
    values = study.values.copy()
    values.loc[rows] = values.loc[rows[::-1]].to_numpy()

    changed = fit_study(study, values=values, resamples=0)

    inconsistent = changed.people.query("flag == 'inconsistent scans'")
    swapped_ids = set(study.people["person"][rows])
    assert swapped_ids <= set(inconsistent.index) and len(inconsistent) <= len(swapped_ids) + 3
    assert inconsistent["pace"].isna().all()
    assert "may be swapped" in caplog.text
    assert_flagged_people_do_not_move_events(changed, timeline)


def test_few_participants_of_clean_study_are_flagged_and_onsets_are_plausible(study, timeline):
    people = timeline.people.query("affected_probability > 0.5")
    assert people["flag"].isin(["no progression", "inconsistent scans"]).mean() < 0.03
    assert people["onset"].isna().equals(people["flag"].notna())
    years_since_onset = study.people.groupby("person")["age"].min() - people["onset"]
    assert years_since_onset.dropna().between(-15, 40).all()


def test_timeline_recovers_years_of_non_logistic_curves():
    study = fe.simulate.follow_up_cohort(curve="sudden", seed=12)
    assert (fit_study(study).events["years"] - study.onset).abs().mean() < 1.1


def test_unaffected_patients_of_small_study_do_not_lengthen_timeline():
    study = fe.simulate.follow_up_cohort((60, 60, 40), staying=0.8, seed=101)
    years = fit_study(study).events["years"]
    assert years.std() / study.onset.std() == pytest.approx(1, abs=0.15)
    assert (years - study.onset).abs().mean() < 2


def test_patients_beyond_the_last_event_do_not_set_the_rate():
    study = fe.simulate.follow_up_cohort((60, 60, 40), staying=0.8, seed=106)
    early = study.values.sort_index(axis=1).iloc[:, ::8]
    years = fit_study(study, values=early).events["years"]
    assert years.std() / study.onset[early.columns].std() == pytest.approx(1, abs=0.3)


def test_subtype_timelines_are_recovered_and_used_in_forecasts(tmp_path):
    study = fe.simulate.follow_up_cohort(GROUP_SIZES, subtypes=2, staying=0.7, seed=11)
    timeline = fit_study(study, subtypes=2, resamples=0)
    timeline.save(tmp_path / "model.json")
    saved = fe.load(tmp_path / "model.json").timeline
    errors = pd.DataFrame(
        study.onsets.sub(subtype_timeline.events["years"], axis=0).std()
        for subtype_timeline in saved.subtypes.values()
    )
    assert set(errors.idxmin()) == {0, 1} and (errors.min() < 0.8).all()
    at = study.people.groupby("person")["age"].max() + 2
    overall = type(saved)(saved.model, replace(saved.parameters, subtypes={}))
    change = (
        saved.forecast(**get_scan_arguments(study), at=at).mean
        - overall.forecast(**get_scan_arguments(study), at=at).mean
    )
    has_subtype = saved.model.stage(study.values, study.covariates)["subtype"].notna()
    has_subtype = has_subtype.groupby(study.people["person"]).any()
    assert (change.abs().max(axis=1) > 1e-9).eq(has_subtype).all()


def test_years_scale_with_time_in_any_row_order(study, timeline):
    shuffled = study.shuffle_axes(np.random.default_rng(0))
    rescaled = fit_study(shuffled, time=2 * shuffled.people["age"])
    np.testing.assert_allclose(
        rescaled.events["years"][timeline.events.index] / 2, timeline.events["years"], atol=0.3
    )


def test_timeline_handles_decreasing_markers_with_missing_values(study):
    names = study.onset.sort_values().index[::8]
    values = 5 - study.values[names]
    values = values.mask(np.random.default_rng(0).random(values.shape) < 0.15)
    timeline = fit_study(study, values=values)
    assert (timeline.events["years"] - study.onset[names]).abs().mean() < 1.5
    assert (timeline.compute_curves().diff().dropna() <= 1e-12).all(axis=None)


def test_events_beyond_follow_up_are_not_spanned(study):
    people = study.people
    events = fit_study(study, (people["visit"] == 0) | (people["time"] < 7)).events
    assert events["spanned"][study.onset[events.index] < 4].all()
    assert not events["spanned"][study.onset[events.index] > 12].any()


def test_forecasts_beat_last_observation_and_intervals_cover(timeline, held_out):
    baseline, second_visits, measured, clean = held_out
    forecast = timeline.forecast(**baseline, at=second_visits["age"])
    mean, low, high = (table[clean.columns] for table in vars(forecast).values())
    carried = baseline["values"].set_axis(baseline["person"]).loc[clean.index]
    for rows, max_ratio in [
        (second_visits["time"] > 0, 0.65),
        (np.isinf(second_visits["time"]), 0.98),
    ]:
        forecast_error, carried_error = (
            (prediction - clean)[rows].abs().mean(axis=None) for prediction in (mean, carried)
        )
        assert forecast_error < max_ratio * carried_error
        assert 0.9 < ((low <= measured) & (measured <= high))[rows].mean(axis=None) < 0.98


def test_saved_timeline_reproduces_forecasts_without_participant_ids(timeline, held_out, tmp_path):
    baseline, second_visits, *_ = held_out
    timeline.save(tmp_path / "model.json")
    saved = fe.load(tmp_path / "model.json").timeline
    at = second_visits["age"]
    assert "invented-" not in (tmp_path / "model.json").read_text()
    pd.testing.assert_frame_equal(saved.events, timeline.events)
    pd.testing.assert_frame_equal(saved.plan_trial(), timeline.plan_trial())
    batch = timeline.forecast(**baseline, at=at).high
    single = saved.forecast(
        **{name: argument[:1] for name, argument in baseline.items()}, at=at[baseline["person"][:1]]
    )
    pd.testing.assert_frame_equal(single.high, batch.loc[single.high.index])


def test_planned_sample_size_achieves_planned_power(timeline):
    plan = timeline.plan_trial(0.3, 2, 0.8).query("outcome == 'temporal meta-region'")
    assert (plan["per_arm"].iloc[1:].fillna(10**6) > 2 * plan["per_arm"].iloc[0]).all()
    size = plan["per_arm"].iloc[0]
    rng = np.random.default_rng(0)
    arms = []
    for slowing in (0, 0.3):
        trial = fe.simulate.follow_up_cohort(
            (3300, 2000, 700), gap=(2, 2), staying=1, slowing=slowing, seed=11
        )
        entry, end = (
            trial.people.query(f"visit == {visit}").sort_values("person").index for visit in (0, 1)
        )
        stage = timeline.model.stage(trial.values.loc[entry], trial.covariates.loc[entry])["stage"]
        temporal = timeline.model.compute_tau_summaries(trial.values)["meta_temporal_suvr"]
        change = temporal[end].to_numpy() - temporal[entry].to_numpy()
        is_enrolled = stage.astype(float).between(1, 16)
        arms.append(rng.choice(change[is_enrolled], (1000, size)))
    assert 0.7 < np.mean(ttest_ind(*arms, axis=1).pvalue < 0.05) < 0.92
    assert plan["to_screen"].iloc[0] == pytest.approx(2 * size / is_enrolled.mean(), rel=0.25)


def test_entry_criteria_and_dropout_give_the_number_to_screen(study, timeline):
    first = study.people.query("visit == 0")
    suvr = timeline.model.compute_tau_summaries(study.values)["meta_temporal_suvr"][first.index]
    people = first.set_index("person")[["diagnosis", "age"]]
    entry = {"diagnosis": ["mci", "Dementia"], "age": "60:80", "meta_temporal_suvr": (1.4, None)}
    plan = timeline.plan_trial(dropout=0.2, entry=entry, characteristics=people)
    count = ((first["diagnosis"] != "CN") & first["age"].between(60, 80) & (suvr >= 1.4)).sum()
    row = plan.set_index("endpoint").loc["single_scan_years"]
    assert (row["eligible"], row["assessed"]) == (count, len(first))
    assert row["to_enroll"] == np.ceil(row["per_arm"] * 1.25)
    assert row["to_screen"] == np.ceil(2 * row["to_enroll"] * len(first) / count)

    oldest = timeline.plan_trial(
        entry={"age": (people["age"].nlargest(4).min(), None)}, characteristics=people
    )
    assert oldest["infeasible"].eq("under 5 fitted people meet the criteria").all()
    assert oldest[["per_arm", "to_screen", "eligible"]].isna().all(axis=None)
    unaffected = timeline.plan_trial(entry={"meta_temporal_suvr": ":1.15"})
    assert not (unaffected["per_arm"] < 1000).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"entry": {"mmse": "20:28"}}, "mmse is not known.*stage, meta_temporal_suvr"),
        ({"entry": {"stage": "20-28"}}, "stage takes a number or a range"),
        ({"entry": {"stage": (9, 3)}}, "stage takes a number or a range"),
        ({"dropout": 1}, "dropout must be"),
    ],
)
def test_invalid_trial_design_raises_input_error(timeline, arguments, message):
    with pytest.raises(fe.InputError, match=message):
        timeline.plan_trial(**arguments)


@pytest.mark.parametrize(
    ("criterion", "message"),
    [("diagnosos=MCI", "diagnosos"), ("diagnosis=MIC", "MIC"), ("stage=1-9", "LOW:HIGH")],
)
def test_invalid_entry_criterion_is_refused_without_a_fit(
    wide_table, save_table, run_command, criterion, message
):
    arguments = [save_table(wide_table), "--dry-run", "--trial-entry", "meta_temporal_suvr=1.3:"]
    assert run_command(*arguments, "diagnosis=MCI", "stage=1:9").exit_code == 0
    run_command(*arguments, criterion).assert_error(message, exit_code=64)


def test_composite_weights_scans_by_the_rates_at_entry(study, timeline):
    people = study.people
    person = people.query("visit == 2 and 2 < time < 10")["person"].iloc[0]
    arguments = get_scan_arguments(study, people["person"] == person)
    endpoints = timeline.compute_endpoints(**arguments)
    year = endpoints["single_scan_years"][arguments["time"].idxmin()]
    before, after = timeline.parameters.course.compute_typical_values(year + np.array([-0.5, 0.5]))
    scans = timeline.model.prepare_scans(arguments["values"], arguments["covariates"], None)
    expected = np.average(timeline.model.adjust_scans(scans)[0], axis=1, weights=after - before)
    np.testing.assert_allclose(endpoints["stage_weighted_composite"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda simulated: {"person": None}, "person and time are required"),
        (
            lambda simulated: {"person": simulated.people.index},
            "15 affected people.*there are at most 0",
        ),
        (lambda simulated: {"time": simulated.people["age"] * 365}, "Give time in years"),
        (
            lambda simulated: {"time": simulated.people["age"].mask(simulated.people.index == 3)},
            "time is nan for 3",
        ),
        (lambda simulated: {"time": 0 * simulated.people["age"]}, "two scans at one time"),
        (
            lambda simulated: {"time": -simulated.people["age"]},
            "mean progression .* is below 2.5 standard errors",
        ),
    ],
)
def test_invalid_follow_up_raises_input_error(change, message):
    study = fe.simulate.follow_up_cohort((100, 80, 40))
    with pytest.raises(fe.InputError, match=message):
        fit_study(study, values=study.values.iloc[:, ::4], resamples=0, **change(study))


def test_scanner_drift_is_not_taken_for_progression(tau_cohort):
    people = tau_cohort.people.assign(person=tau_cohort.people.index)
    people = pd.concat([people, people.assign(age=people["age"] + 1)], ignore_index=True)
    values = pd.concat([tau_cohort.values, 1.01 * tau_cohort.values], ignore_index=True)
    arguments = values, people["diagnosis"] == "CN", people[["age", "sex"]]
    with pytest.raises(fe.InputError, match="Cannot estimate the time scale"):
        fe.fit_timeline(*arguments, person=people["person"], time=people["age"])


def test_command_fits_timeline_and_forecasts(save_table, run_command, tmp_path):
    study = fe.simulate.follow_up_cohort(GROUP_SIZES, seed=11)
    people = study.people.rename(columns={"person": "participant_id"})
    table = people[["participant_id", "visit", "age", "sex", "diagnosis"]].join(study.values)
    run = run_command(save_table(table), "--validate", "--bootstraps", "2", output=tmp_path / "fit")
    events = run.read_table("timeline/events").set_index("name")
    assert (events["years"] - study.onset).abs().mean() < 1.5
    assert run.read_table("validation/answers").set_index("table")["yes"]["forecasts"]
    page = (run.output_directory / "report.html").read_text("utf-8")
    assert "Time in years" in page and "invented-0" not in page

    model = run.output_directory / "model.json"
    rows = people["participant_id"].isin(people["participant_id"][:9])
    options = ("--model", model, "--forecast", "2", "--no-scan-files")
    actual = run_command(save_table(table[rows]), *options, level="participant").read_table(
        "participants/forecasts"
    )
    at = people[rows].groupby("participant_id")["age"].max() + 2
    expected = fe.load(model).timeline.forecast(**get_scan_arguments(study, rows), at=at).mean
    actual = actual.pivot_table("mean", "participant_id", "name")
    np.testing.assert_allclose(actual, expected.loc[actual.index, actual.columns], atol=1e-4)

    run = run_command(save_table(table.query("visit == 0")), output=tmp_path / "fit")
    assert "no participant has a second scan" in run.stdout and not list(
        run.output_directory.glob("tables/timeline/*")
    )
    run_command(save_table(table), *options, level="participant").assert_error(
        "follow-up", exit_code=64
    )


@pytest.fixture(scope="module")
def pooled_table_path(tmp_path_factory):
    tracers = {"FTP": 0.6, "MK6240": 0.4}
    study = fe.simulate.follow_up_cohort((130, 100, 60), tracers=tracers, staying=0.8, seed=11)
    people = study.people.rename(columns={"person": "participant_id"})
    table = people[["participant_id", "visit", "age", "sex", "diagnosis", "tracer"]]
    path = tmp_path_factory.mktemp("pooled") / "table.csv"
    table.join(study.values[sorted(study.values)[::6]]).to_csv(path, index=False)
    return path


def test_timeline_of_cohort_equals_command_timeline(pooled_table_path, tmp_path):
    settings = fe.Settings(
        markers="ctx-*", tracer="all", draws=50, resamples=25, seed=3, n_jobs=1, no_figures=True
    )
    expected = fe.run_group(pooled_table_path, tmp_path / "out", settings).timeline

    actual = fe.fit_timeline(fe.select_cohort(fe.read_scans(pooled_table_path, settings)))

    actual.save(tmp_path / "model.json")
    assert actual.model.tracers == ["FTP", "MK6240"]
    assert (tmp_path / "model.json").read_text() == (tmp_path / "out/model.json").read_text()
    pd.testing.assert_frame_equal(actual.scans, expected.scans)
    pd.testing.assert_frame_equal(actual.people, expected.people)


@pytest.mark.parametrize("name", ["is_control", "covariates", "person", "time", "tracer"])
def test_per_scan_argument_beside_cohort_raises_input_error(pooled_table_path, name):
    cohort = fe.select_cohort(fe.read_scans(pooled_table_path, fe.Settings(markers="ctx-*")))
    with pytest.raises(fe.InputError, match=name):
        fe.fit_timeline(cohort, **{name: cohort.is_control})


def test_plots_show_event_years(timeline):
    axes = fe.plot_timeline(timeline).axes[0]
    marker_years = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "o"]
    assert marker_years[0] == 0 and marker_years[-1] == timeline.events["years"].max()
    texts = [text.get_text() for text in fe.plot_years_map(timeline, cumulative=True).texts]
    assert max(float(text[5:]) for text in texts if text.startswith("Year ")) >= marker_years[-1]


def test_follow_up_of_late_patients_alone_warns_of_extrapolation(caplog):
    study = fe.simulate.follow_up_cohort((100, 100, 60), seed=1)
    people = study.people
    rows = (people["visit"] == 0) | (people.groupby("person")["time"].transform("min") > 6)
    values = study.values.loc[rows, study.onset.sort_values().index[::6]]
    timeline = fe.fit_timeline(
        values, study.is_control[rows], person=people["person"][rows], time=people["age"][rows]
    )
    assert timeline.events["spanned"].sum() < 2
    assert "the years of all later events are extrapolated" in caplog.text
