"""`fit` against a simulated truth and the reference equations, and its input checks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastebm_neuro as fe
from tests.support import oracle


def test_fit_recovers_order_and_intervals_cover_true_ranks(tau_cohort, tau_model):
    events = tau_model.events
    assert tau_cohort.misordered(events["rank"]) < 0.06
    assert tau_cohort.compute_coverage(events) > 0.9
    assert (events["rank_high"] - events["rank_low"]).mean() < 13
    assert events.loc[tau_model.order, "rank"].is_monotonic_increasing


def test_pure_noise_gives_wide_rank_intervals():
    values = np.random.default_rng(0).normal(size=(300, 30))
    events = fe.fit(values, np.arange(300) < 150, as_published=True).events
    assert (events["rank_high"] - events["rank_low"]).median() > 18


def test_deterministic_fit_matches_reference_equations(small_cohort):
    model = fe.fit(
        small_cohort.values, small_cohort.is_control, draws=0, resamples=0, as_published=True
    )
    controls = small_cohort.values[small_cohort.is_control]
    z = ((small_cohort.values - controls.mean()) / controls.std()).to_numpy()
    scores = oracle.compute_scores(
        oracle.compute_transitions(z), small_cohort.is_control.to_numpy()
    )
    np.testing.assert_allclose(model.scans["score"], scores, atol=1e-4)
    errors = map(oracle.compute_split_errors, z[np.argsort(scores)].T)
    split_indices = np.array([min(by_index, key=by_index.get) for by_index in errors])
    assert (model.events["rank"] == stats.rankdata(split_indices, "min")).all()
    assert (model.events["rank_median"] == stats.rankdata(split_indices)).all()
    midpoints = (np.sort(scores)[split_indices // 2 - 1] + np.sort(scores)[split_indices // 2]) / 2
    np.testing.assert_allclose(model.events["position"], midpoints, atol=1e-4)
    assert model.events[["rank_sd", "rank_low"]].isna().all(axis=None)


@pytest.mark.parametrize("kind", ["complete", "gaps", "whole numbers"])
def test_fit_is_invariant_to_row_and_column_order(small_cohort, kind, disable_fit_sharing):
    rng = np.random.default_rng(0)
    values = {
        "complete": small_cohort.values,
        "gaps": small_cohort.values.mask(rng.random(small_cohort.values.shape) < 0.1),
        "whole numbers": (small_cohort.values * 10).round(),
    }[kind]
    first = fe.fit(values, small_cohort.is_control, small_cohort.covariates)
    shuffled = values.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    second = fe.fit(shuffled, small_cohort.is_control, small_cohort.covariates.iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(first.events, second.events, check_like=True, check_exact=True)
    pd.testing.assert_frame_equal(first.scans, second.scans, check_like=True, check_exact=True)


def test_fit_is_invariant_to_container_scale_and_sign(small_cohort):
    expected = fe.fit(small_cohort.values, small_cohort.is_control, small_cohort.covariates)
    original_values = small_cohort.values.copy()
    scaled, negated = (
        fe.fit(
            factor * small_cohort.values.to_numpy(),
            small_cohort.is_control.to_numpy(),
            small_cohort.covariates.to_numpy(),
        )
        for factor in (1e5, -1e5)
    )
    for actual in (scaled, negated):
        assert actual.events["rank"].tolist() == expected.events["rank"].tolist()
    assert (scaled.scans["stage"] - expected.scans["stage"]).abs().max() <= 1
    # The sign changes the order of the columns, and with it the Monte Carlo error, which can
    # decide whether a weak pattern is kept. That moves the stages that have wide intervals.
    stage_differences = (negated.scans["stage"] - expected.scans["stage"]).abs()
    interval_widths = expected.scans["stage_high"] - expected.scans["stage_low"]
    assert stage_differences.mean() < 0.5
    assert (stage_differences <= np.maximum(4, interval_widths / 3)).all()
    pd.testing.assert_frame_equal(small_cohort.values, original_values)


def test_seed_affects_draws_but_not_positions(small_cohort):
    first, second = (
        fe.fit(small_cohort.values, small_cohort.is_control, seed=seed) for seed in (1, 2)
    )
    assert first.events["position"].equals(second.events["position"])
    assert not first.events["rank_mean"].equals(second.events["rank_mean"])


def replace_cell(values, cell):
    values = values.astype(object) if isinstance(cell, str) else values.copy()
    values.iloc[3, 2] = cell
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda cohort: {"values": replace_cell(cohort.values, np.inf)},
            "row 3, column ctx.*not finite",
        ),
        (
            lambda cohort: {"values": replace_cell(cohort.values, "high")},
            "row 3, column ctx.*not a number",
        ),
        (
            lambda cohort: {"values": cohort.values.assign(flat=1.5)},
            "flat: all 60 controls have the same",
        ),
        (lambda cohort: {"values": cohort.values.assign(empty=np.nan)}, "a value for empty"),
        (
            lambda cohort: {"values": cohort.values.drop(5).reindex(cohort.values.index)},
            "row 5: every value",
        ),
        (lambda cohort: {"values": cohort.values.iloc[:, [0, 0, 1]]}, "duplicate column names"),
        (lambda cohort: {"values": cohort.values.iloc[:, 0]}, "1 dimensions"),
        (lambda cohort: {"values": np.zeros((120, 50_001))}, "limits"),
        (lambda cohort: {"is_control": cohort.people["diagnosis"]}, "True or False"),
        (lambda cohort: {"is_control": cohort.is_control[1:]}, "119 rows"),
        (
            lambda cohort: {"is_control": cohort.is_control.rename(lambda i: i + 1)},
            "different row labels",
        ),
        (lambda cohort: {"is_control": np.ones(120, bool)}, "no patients"),
        (lambda cohort: {"is_control": np.arange(120) < 3}, "3 controls"),
        (
            lambda cohort: {"covariates": cohort.covariates.assign(age=np.nan)},
            "age is nan for scan 0",
        ),
        (
            lambda cohort: {"covariates": cohort.people[["diagnosis"]]},
            "cannot be told from diagnosis",
        ),
        (lambda cohort: {"covariates": cohort.covariates.eval("months = age * 12")}, "collinear"),
        (lambda cohort: {"draws": -1}, "draws takes a whole number"),
        (lambda cohort: {"method": "best"}, "method takes fastebm"),
        (lambda cohort: {"direction": {"ctx-lh-entorinal": 1}}, "did you mean ctx-lh-entorhinal"),
    ],
)
def test_invalid_input_raises_input_error(small_cohort, change, message):
    with pytest.raises(fe.InputError, match=message):
        fe.fit(
            **{"values": small_cohort.values, "is_control": small_cohort.is_control}
            | change(small_cohort)
        )


def test_feature_without_patient_values_raises_input_error(small_cohort):
    values = small_cohort.values.assign(
        extra=small_cohort.values.iloc[:, 0].where(small_cohort.is_control)
    )
    with pytest.raises(fe.InputError, match="No patient has a value for extra"):
        fe.fit(values, small_cohort.is_control)
