"""The tables behind the figures, against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, ttest_ind

import fastebm_neuro as fe


@pytest.fixture(scope="module")
def model(small_cohort):
    """A model fitted with a tenth of the values missing."""
    is_missing = np.random.default_rng(0).random(small_cohort.values.shape) < 0.1
    return fe.fit(small_cohort.values.mask(is_missing), small_cohort.is_control, draws=0)


def test_changes_match_welch_test(model, small_cohort):
    z_scores = model.zscores[model.order].astype(float)
    patients = z_scores[~small_cohort.is_control]
    controls = z_scores[small_cohort.is_control]
    p_values = ttest_ind(patients, controls, equal_var=False, nan_policy="omit").pvalue
    expected = false_discovery_control(p_values)
    np.testing.assert_allclose(model.changes()["q_value"], expected, rtol=1e-3)


def test_trajectories_match_means_of_score_bins(model):
    scores = model.scans["score"]
    affected = scores[scores > 0].sort_values().index
    bins = pd.Series(-1, scores.index)  # -1 for the unaffected
    for index, rows in enumerate(np.array_split(np.arange(len(affected)), len(affected) // 10)):
        bins[affected[rows]] = index
    expected = model.zscores[model.order].astype(float).groupby(bins).mean()
    means = model.trajectories().pivot(index="percentile", columns="name", values="mean")
    np.testing.assert_allclose(means[model.order], expected, atol=1e-5)


def test_count_stages_bins_stages_by_group():
    counts = fe.count_stages(pd.Series([0, 0, 1, 8, 9, 64]), pd.Series(list("aaabbb")), 64)
    assert counts["a"].tolist() == [2, 1, 0, 0, 0, 0, 0, 0, 0]
    assert counts["b"].tolist() == [0, 1, 1, 0, 0, 0, 0, 0, 1]
