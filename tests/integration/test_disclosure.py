"""Shared files give no statistic of fewer than five people, and no user's directory."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.data.disclosure import DisclosureGuard, merge_small_groups
from fastebm_neuro.data.table_one import Grouping, build_group_tables
from fastebm_neuro.estimators.summaries import compute_trajectories

FIT_OPTIONS = {"resamples": 0, "draws": 0}


def can_isolate_few_people(indicators):
    """Whether some combination of the rows is nonzero for one to four people and no others."""
    patterns, sizes = np.unique(np.array(indicators, float), axis=1, return_counts=True)
    rank = np.linalg.matrix_rank(patterns)
    rare = np.flatnonzero(sizes < 5)
    return any(
        np.linalg.matrix_rank(np.delete(patterns, subset, axis=1)) < rank
        for count in range(1, 5)
        for subset in combinations(rare, count)
        if sizes[list(subset)].sum() < 5
    )


def test_guard_matches_enumeration_on_near_identical_subsets():
    rng = np.random.default_rng(0)
    for _ in range(10):
        subsets = [np.ones(60, bool), np.arange(60) < 25]
        subsets += [subsets[1] ^ (rng.random(60) < 0.06) for _ in range(3)]
        subsets.append(np.arange(60) == 59)
        guard = DisclosureGuard(60)
        published = [subset for subset in subsets if guard.try_publish(subset)]

        assert can_isolate_few_people(subsets)
        assert len(published) >= 2 and not can_isolate_few_people(published)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"a": 9, "b": 20, "c": 1}, {"a": 9, "b + c": 21}),
        ({"a": 9, "b": 20, None: 2}, {"a": 9, "b + no label": 22}),
        ({"a": 20, "b": 3, "c": 3}, {"a": 20, "b": 3, "c": 3}),
        ({"a": 9, "b": 20, None: 5}, {"a": 9, "b": 20}),
    ],
)
def test_small_groups_are_merged_only_if_needed(sizes, expected):
    labels = pd.Series(np.repeat(list(sizes), list(sizes.values())))
    assert merge_small_groups(labels).value_counts().to_dict() == expected


def test_cells_are_suppressed_within_and_between_tables():
    index = np.arange(90)
    age = pd.Series(np.random.default_rng(0).normal(70, 5, 90))
    measures = pd.DataFrame({"Age": age, "MMSE": age.where(index < 62)})
    diagnosis = pd.Series(np.repeat(["CN", "MCI", "Dementia"], [35, 25, 30]))
    site = pd.Series(np.where(index < 36, "north", "south"))
    sex = pd.Series(np.where(index % 2, "F", "M"))
    tables = build_group_tables(measures, [Grouping(labels) for labels in (diagnosis, site, sex)])
    by_diagnosis, by_site, by_sex = (table[1:].ne("n/a").to_numpy().tolist() for table in tables)

    # Two people with dementia have an MMSE, and the north is the controls and one patient.
    assert by_diagnosis == [[True] * 5, [True, False, False, True, False]]
    assert by_site == [[False, False, True, False]] * 2
    assert by_sex == [[True] * 4] * 2


def test_grouping_with_single_member_changes_no_total(wide_table, save_table):
    wide_table["sex"] = wide_table["sex"].mask(wide_table.index == 70, "O")
    wide_table["race"] = np.where(wide_table.index % 3, "White", "Black")
    wide_table.loc[100, "race"] = "Pacific Islander"
    settings = fe.Settings(groups=("race", "sex"), covariates=("age",))
    cohort = fe.select_cohort(fe.read_scans(save_table(wide_table), settings), settings)
    by_diagnosis, by_race, by_sex = cohort.build_summaries(
        [Grouping(cohort.get_group_labels(name)) for name in settings.groups]
    )

    assert list(by_race) == ["Black", "White + Pacific Islander", "All", "p"]
    rows = ["People", "Age, mean (SD)", "Female"]
    assert by_race["All"][rows].tolist() == by_diagnosis["All"][rows].tolist()
    # The women's diagnoses are in the first table, so those of "F + O" would disclose one.
    assert by_sex.loc["Diagnosis: MCI", ["F + O", "M"]].tolist() == ["n/a", "n/a"]


def test_group_outputs_have_no_statistic_of_under_five_people(
    small_cohort, wide_table, save_table, run_command
):
    control_index = wide_table.index[small_cohort.is_control][0]
    patient_indices = wide_table.index[~small_cohort.is_control][:2]
    wide_table.loc[patient_indices, ["diagnosis", "age"]] = [["PCA", "46.0"], ["PCA", "48.6"]]
    wide_table.loc[control_index, "sex"] = "O"
    result = run_command(save_table(wide_table), "--patient-label", "MCI", "Dementia", "PCA")

    assert result.read_table("scans")["in_fit"].all()
    assert fe.load(result.output_directory / "model.json").adjustment.terms == ["age", "sex: M - F"]
    summary = result.read_table("cohort").set_index("measure")
    merged_ages = wide_table["age"][wide_table["diagnosis"].isin(["MCI", "PCA"])].astype(float)
    assert "PCA" not in summary
    assert "MCI" not in summary
    expected = f"{merged_ages.mean():.1f} ({merged_ages.std():.1f})"
    assert summary["MCI + PCA"]["Age, mean (SD)"] == expected
    assert "PCA" not in result.read_table("stage_counts")
    assert "PCA against" not in (result.output_directory / "report.html").read_text("utf-8")

    table_path = save_table(wide_table.assign(carrier=1 * (wide_table.index == control_index)))
    result = run_command(table_path, "--covariates", "carrier", "--patient-label", "MCI")
    result.assert_error("all controls but 1")


def test_saved_model_has_no_effect_of_a_level_with_one_measured_control(small_cohort, tmp_path):
    values = small_cohort.values.iloc[:, :4].copy()
    male_controls = small_cohort.people.query("sex == 'M' and diagnosis == 'CN'").index
    values.iloc[male_controls[1:], 0] = np.nan
    model = fe.fit(values, small_cohort.is_control, small_cohort.covariates, **FIT_OPTIONS)
    model.save(tmp_path / "model.json")

    adjustment = json.loads((tmp_path / "model.json").read_text())["adjustment"]
    effects = pd.Series(adjustment["coefficients"][2], adjustment["features"])
    assert (effects == 0).to_dict() == {name: name == values.columns[0] for name in values}


def test_source_offset_needs_five_controls(small_cohort):
    values = small_cohort.values.iloc[:, :8].assign(ptau=small_cohort.values.iloc[:, 8])
    cohort = np.where(values.index % 3, "main", "lab")
    lab_controls = values.index[small_cohort.is_control & (cohort == "lab")]
    values.loc[lab_controls[4:], "ptau"] = np.nan
    with pytest.raises(fe.InputError, match="Under 5 controls of lab have ptau"):
        fe.fit(values, small_cohort.is_control, cohort=cohort, **FIT_OPTIONS)


@pytest.mark.parametrize("rare_level", ["F", "M", 1.0])
def test_sparse_feature_has_no_effect_or_intercept_of_one_control(
    small_cohort, rare_level, tmp_path
):
    labels = (
        small_cohort.people["sex"]
        if isinstance(rare_level, str)
        else 1.0 * (small_cohort.people["age"] > 72)
    )
    rare_controls = labels.index[small_cohort.is_control & (labels == rare_level)]
    values = small_cohort.values.iloc[:, :4].copy()
    name = values.columns[0]
    values.loc[rare_controls[1:], name] = np.nan
    model = fe.fit(values, small_cohort.is_control, labels.to_frame("covariate"), **FIT_OPTIONS)
    model.save(tmp_path / "model.json")
    saved = fe.load(tmp_path / "model.json").adjustment

    expected = [values[name][small_cohort.is_control].mean(), 0]
    np.testing.assert_allclose(saved.coefficients[:, saved.features.index(name)], expected)
    assert set(model.covariate_effects()["name"]) == set(values.columns[1:])


@pytest.mark.parametrize(
    ("control_sd", "other_patients", "message"),
    [(1, np.nan, "Under 5 patients have a value for score"), (0, 0, "the 4 patients who differ")],
)
def test_feature_that_rests_on_four_patients_is_refused(
    small_cohort, control_sd, other_patients, message
):
    score = pd.Series(np.random.default_rng(0).normal(0, control_sd, len(small_cohort.values)))
    score[~small_cohort.is_control] = other_patients
    score[score.index[~small_cohort.is_control][:4]] = 3
    with pytest.raises(fe.InputError, match=message):
        fe.fit(
            small_cohort.values.iloc[:, :4].assign(score=score),
            small_cohort.is_control,
            **FIT_OPTIONS,
        )


@pytest.mark.parametrize("unaffected_count", [3, 37])
def test_trajectory_bins_include_every_scan(unaffected_count):
    scores = pd.Series(
        np.r_[np.zeros(unaffected_count), np.linspace(0.1, 1, 40 - unaffected_count)]
    )
    z = pd.DataFrame({"region": np.arange(40.0)})
    events = pd.DataFrame({"rank": [1], "position": [0.5]}, ["region"])
    assert compute_trajectories(z, scores, events)["mean"].mean() == z["region"].mean()


@pytest.mark.parametrize(
    ("files", "is_directory", "expected"),
    [
        (["alice/data/tau.csv", "bob/data/tau.csv"], False, ["tau-1", "tau-2"]),
        (["home/alice/tau.csv", "bob/lab/tau.csv"], True, ["cohort", "lab"]),
    ],
)
def test_cohort_names_omit_parent_and_home_directories(
    wide_table, save_table, files, is_directory, expected
):
    paths = [save_table(wide_table[start::2], name) for start, name in enumerate(files)]
    paths = [path.parent if is_directory else path for path in paths]
    assert fe.read_scans(paths).info["cohort"].unique().tolist() == expected


@pytest.mark.parametrize(("positive_count", "row_count"), [(1, 1), (5, 3)])
def test_reference_rows_do_not_differ_by_few_controls(
    tau_cohort, tau_model, positive_count, row_count
):
    amyloid = 1.0 * (tau_cohort.is_control.cumsum() <= positive_count)
    assert len(fe.validation.reference_group(tau_model, amyloid).table) == row_count
