"""Link selection, markers' units, and participants who are in two cohorts."""

import shlex

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe

FIT_OPTIONS = {"resamples": 0, "draws": 0}


@pytest.fixture(scope="module")
def study():
    return fe.simulate.follow_up_cohort((130, 100, 60), staying=0, seed=41)


@pytest.fixture(scope="module")
def table(study):
    people = study.people.rename(columns={"person": "participant_id"})
    columns = ["participant_id", "age", "sex", "diagnosis"]
    return people[columns].round(1).join(study.values.round(3))


@pytest.fixture(scope="module")
def cohort_labels(study):
    return pd.Series(np.where(study.values.index % 5 < 2, "lab", "main"), study.values.index)


@pytest.fixture(scope="module")
def values(study):
    """Every fourth region, and a marker that rises with the entorhinal cortex."""
    noise = np.random.default_rng(0).lognormal(0, 0.05, len(study.values))
    regions = study.values[sorted(study.values)[::4]]
    return regions.assign(ptau=20 * study.values["ctx-lh-entorhinal"] * noise)


def fit_pooled(study, values, cohort_labels):
    return fe.fit(values, study.is_control, study.covariates, cohort=cohort_labels, **FIT_OPTIONS)


def rescale_column(values, is_rescaled, name, factor):
    return values.assign(**{name: values[name] * np.where(is_rescaled, factor, 1)})


def test_command_refuses_ambiguous_and_excluded_cohorts_with_working_advice(
    study, table, cohort_labels, save_table, run_command, tmp_path
):
    regions = list(study.values)
    lab = table[cohort_labels == "lab"].copy()
    lab[regions] = (1.15 + 1.4 * (lab[regions] - 1)).round(3)
    paths = [
        save_table(table[cohort_labels == "main"], "main.csv"),
        save_table(lab[lab["diagnosis"] != "CN"], "our lab.csv"),
    ]
    fe.run_group(paths, tmp_path / "fit", fe.Settings(no_figures=True, n_jobs=1, **FIT_OPTIONS))
    lab_path = save_table(lab, "complete.csv")

    def run_staging(directory, *options):
        options = ["--model", tmp_path / directory / "model.json", "--no-scan-files", *options]
        return run_command(lab_path, *options, level="participant")

    run_staging("fit").assert_error("ambiguous", "main, our lab", "--cohort")
    run_staging("fit", "--cohort", "other").assert_error("no link for other", "main")
    refusal = run_staging("fit", "--cohort", "Our lab")
    refusal.assert_error("our lab", "under 15 controls", "--calibrate")

    advice = shlex.split(refusal.stderr.split("--calibrate with ")[1].split(")")[0])
    run_command(
        lab_path, "--calibrate", tmp_path / "fit/model.json", *advice, output=tmp_path / "new"
    )
    run_staging("new").assert_error("ambiguous")
    stages = (
        run_staging("new", *advice)
        .read_table("participants/stages")
        .set_index("participant_id")["stage"]
    )
    true_stages = np.searchsorted(np.sort(study.onset), study.people["time"][lab.index])
    assert np.abs(stages[lab["participant_id"]] - true_stages).mean() < 2


def get_lab_gains(model):
    harmonization = model.harmonization
    return pd.Series(harmonization.calibrations[1].transform.gain, harmonization.features)


def test_marker_in_other_units_gives_same_model(study, values, cohort_labels):
    is_lab = cohort_labels == "lab"
    expected = fit_pooled(study, values, cohort_labels)
    rescaled = rescale_column(values, is_lab, "ptau", 10)
    model = fit_pooled(study, rescaled, cohort_labels)

    assert get_lab_gains(model)["ptau"] == pytest.approx(10, rel=0.15)
    assert model.order == expected.order
    np.testing.assert_allclose(model.zscores, expected.zscores, atol=0.01)
    with pytest.raises(fe.InputError, match="already converted"):
        model.calibrate(model.preprocessed.scans, study.is_control)


@pytest.mark.parametrize("tracer", [None, "FTP"])
def test_units_are_estimated_without_known_regions(study, values, cohort_labels, tracer):
    renamed = values.rename(columns=lambda name: name.replace("ctx", "unknown"))
    rescaled = rescale_column(renamed, cohort_labels == "lab", "ptau", 0.01)
    model = fe.fit(rescaled, study.is_control, cohort=cohort_labels, tracer=tracer, **FIT_OPTIONS)
    gains = get_lab_gains(model)
    np.testing.assert_allclose([np.median(gains), gains["ptau"]], [1, 0.01], rtol=0.15)


def test_score_at_floor_is_pooled_in_same_units_and_refused_in_others(study, values, cohort_labels):
    score = (study.people["time"] / 2).round().clip(0).mask(study.is_control, 0)
    model = fit_pooled(study, values.assign(cdr=score), cohort_labels)
    assert (model.zscores["cdr"][study.is_control].dropna().abs() < 1e-6).all()
    rescaled = rescale_column(values.assign(cdr=score), cohort_labels == "lab", "cdr", 10)
    with pytest.raises(fe.InputError, match="cdr: the scale in lab"):
        fit_pooled(study, rescaled, cohort_labels)


def test_feature_absent_from_source_has_no_link(study, values, cohort_labels, tmp_path):
    incomplete = values.assign(ptau=values["ptau"].where(cohort_labels == "main"))
    fit_pooled(study, incomplete, cohort_labels).save(tmp_path / "model.json")
    model = fe.load(tmp_path / "model.json")

    assert model.stage(incomplete, study.covariates, cohort=cohort_labels)["stage"].count() > 280
    with pytest.raises(fe.InputError, match="lab was estimated from scans without ptau"):
        model.stage(values, study.covariates, cohort=cohort_labels)


def test_shared_ids_of_same_people_are_refused_until_inputs_have_one_name(study, table, save_table):
    later = table[:30].assign(age=table["age"] + 2.1)
    later[list(study.values)] *= 1.05
    paths = [save_table(table, "first.csv"), save_table(later, "later.csv")]

    with pytest.raises(fe.InputError, match=r"first and later share 30 ids.*one name with cohort"):
        fe.read_scans(paths)
    scans = fe.read_scans(paths, fe.Settings(cohort=("study", "study")))
    assert len(fe.select_cohort(scans).values) == len(table)


@pytest.mark.parametrize("decimals", [2, 3])
def test_same_scan_under_another_id_is_refused(study, table, save_table, decimals):
    second = table[199:].round(decimals).assign(participant_id=lambda rows: rows.index)
    first_path = save_table(table[:200], "first.csv")

    with pytest.raises(fe.InputError, match=r"same scan.*first\.csv.*second\.csv"):
        fe.read_scans([first_path, save_table(second, "second.csv")])
    assert len(fe.read_scans([first_path, save_table(second[1:], "second.csv")]).values) == len(
        table
    )


def test_fit_refuses_same_scan_in_two_cohorts(study, cohort_labels):
    values = study.values.copy()
    values.loc[0] = values.loc[2]
    with pytest.raises(fe.InputError, match="row 0 and row 2"):
        fit_pooled(study, values, cohort_labels)
