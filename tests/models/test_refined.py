"""The refined method and the trajectories that it estimates."""

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.simulated import QUICK_FIT_OPTIONS


@pytest.mark.parametrize(
    "family",
    [{}, {"curve": "ramp"}, {"curve": "accelerating"}, {"pace_spread": 0.5, "noise_growth": 0.2}],
)
def test_refined_outperforms_published_fastebm_with_valid_intervals(family):
    cohort = fe.simulate.tau_cohort((330, 200, 70), seed=7, **family)
    values = cohort.values.mask(np.random.default_rng(0).random(cohort.values.shape) < 0.05)
    published, refined = (
        fe.fit(values, cohort.is_control, cohort.covariates, resamples=60, **options).events
        for options in ({"as_published": True}, {"method": "refined"})
    )
    assert cohort.misordered(refined["rank"]) < 0.7 * cohort.misordered(published["rank"])
    assert cohort.compute_coverage(refined) >= 0.85
    assert (refined["rank_high"] - refined["rank_low"]).mean() < 16


def test_event_time_is_half_rise_for_any_shape_and_sign():
    rng = np.random.default_rng(0)
    time = np.r_[np.zeros(300), rng.uniform(0, 1, 600)]
    # The ramp starts first, but reaches half of its late level (0.925) only at 0.46.
    curves = [time, 1.0 * (time > 0.25), -1.0 * (time > 0.6)]
    background_curves = [np.tanh(8 * (time - onset)) / 2 for onset in np.linspace(0.1, 0.9, 12)]
    values = np.column_stack(curves + background_curves) + rng.normal(0, 0.1, (900, 15))
    rank = fe.fit(values, time == 0, method="refined", resamples=0).events["rank"]
    assert rank[1] < rank[0] < rank[2]


@pytest.mark.parametrize("seed", [1000, 1003, 1006])
def test_timing_pattern_recovers_hemispheric_asymmetry(seed):
    cohort = fe.simulate.tau_cohort(seed=seed)
    model = fe.fit(cohort.values, cohort.is_control, cohort.covariates, draws=50, resamples=0)
    is_left = ["lh" in name for name in model.patterns.index]
    assert abs(np.corrcoef(model.patterns["pattern_1"], is_left)[0, 1]) > 0.85


def test_no_pattern_is_fitted_without_individual_variation():
    cohort = fe.simulate.sigmoid_cohort(500, 40, 0.4)
    model = fe.fit(cohort.values, cohort.is_control, draws=50)
    assert model.patterns.shape == (40, 0)
    assert model.predict_pattern_scores(cohort.values).shape == (500, 0)


@pytest.mark.parametrize("method", ["fastebm", "gmm"])
def test_refined_ranks_of_another_method_equal_refined_fit(method):
    cohort = fe.simulate.sigmoid_cohort(300, 8, 0.3, seed=1)
    values = cohort.values.assign(noise=np.random.default_rng(0).normal(size=300))
    model, refined = (
        fe.fit(values, cohort.is_control, method=name, **QUICK_FIT_OPTIONS)
        for name in (method, "refined")
    )
    ranks = model.compute_refined_ranks()
    expected = refined.events.drop("noise")[["rank", "rank_low", "rank_high"]]
    pd.testing.assert_frame_equal(ranks.drop("noise"), expected, check_dtype=False)
    assert ranks.loc["noise"].isna().all()
