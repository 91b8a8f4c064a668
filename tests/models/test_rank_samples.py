"""Summaries of rank samples."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from fastebm_neuro.models.rank_samples import RankSamples, compute_consensus_ranks


@given(st.integers(0, 999), st.integers(2, 30))
def test_summaries_match_scipy_rankdata(seed, n_samples):
    positions = np.random.default_rng(seed).integers(6, size=(n_samples, 7))
    ranks = RankSamples.from_positions(positions)
    expected = rankdata(positions, axis=1)
    median, sd = ranks.compute_median_and_sd()
    np.testing.assert_allclose(median, np.median(expected, axis=0))
    np.testing.assert_allclose(sd, expected.std(0, ddof=1))
    np.testing.assert_allclose(ranks.compute_mean(), expected.mean(0))
    probabilities = ranks.compute_rank_probabilities()
    np.testing.assert_allclose([probabilities.sum(0), probabilities.sum(1)], 1)
    np.testing.assert_allclose(probabilities @ np.arange(1, 8), expected.mean(0))
    expected_quantile = 1 + (probabilities.cumsum(1) < 0.31 - 1e-9).sum(1)
    assert (ranks.compute_quantile(0.31) == expected_quantile).all()


def test_interval_of_tied_events_spans_all_ranks():
    ranks = RankSamples.from_positions(np.zeros((10, 20), int))
    assert set(ranks.compute_quantile(0.025)) == {1}
    assert set(ranks.compute_quantile(0.975)) == {20}


def test_consensus_breaks_median_ties_by_mean():
    ranks = compute_consensus_ranks(np.array([2, 1, 2, 2.0]), np.array([2, 9, 1.5, 2]))
    assert ranks.tolist() == [3, 1, 2, 3]
