"""The Markov chain's statistics against the reference implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastebm_neuro.models.fastebm import markov
from tests.support import oracle


def compute_scores(chain, is_control, template):
    template_row = markov.compute_template_row(chain, is_control, template)
    distances = markov.compute_template_distances(chain, template_row)
    return (distances - distances.min()) / np.ptp(distances)


@given(st.integers(0, 999), st.integers(12, 150), st.integers(1, 3), st.booleans())
def test_chain_matches_reference_formulas(seed, n_scans, neighbors, has_missing):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_scans, 8)) + rng.exponential(size=(n_scans, 1))
    if has_missing:
        z[:, 3:][rng.random((n_scans, 5)) < 0.2] = np.nan
    is_control = np.arange(n_scans) % 3 > 0
    T = oracle.compute_transitions(z, neighbors)
    chain = markov.build_chain(z, neighbors)
    assert chain.neighbors == neighbors
    np.testing.assert_allclose(chain.stationary, oracle.compute_stationary(T), rtol=1e-4)
    for template, summarize in [("median", np.median), ("mean", np.mean)]:
        expected = oracle.compute_scores(T, is_control, summarize)
        np.testing.assert_allclose(compute_scores(chain, is_control, template), expected, atol=2e-4)
    np.testing.assert_allclose(
        markov.compute_passage_variances(chain), oracle.compute_passage_variances(T), rtol=1e-3
    )


def test_passage_variances_match_absorbing_chains():
    z = np.random.default_rng(0).normal(size=(6, 3))
    T = oracle.compute_transitions(z)
    variances = np.empty((6, 6))
    for target in range(6):
        transient = T * (np.arange(6) != target)
        mean = np.linalg.solve(np.eye(6) - transient, np.ones(6))
        second_moment = np.linalg.solve(np.eye(6) - transient, 1 + 2 * transient @ mean)
        variances[:, target] = second_moment - mean**2
    actual = markov.compute_passage_variances(markov.build_chain(z, 1))
    np.testing.assert_allclose(actual, variances @ oracle.compute_stationary(T), rtol=1e-4)


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_extension_to_new_scans_matches_first_step_formula(missing_fraction):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(45, 8))
    z[:, 2:][rng.random((45, 6)) < missing_fraction] = np.nan
    chain_z = z[:40]
    is_control = np.arange(40) < 15
    T = oracle.compute_transitions(chain_z)
    N = oracle.compute_fundamental(T)
    pi = oracle.compute_stationary(T)
    distances = oracle.compute_squared_distances(z)[:, :40]
    bandwidths = np.r_[np.sort(distances[:40])[:, 1], distances[40:].min(1)]
    S = np.exp(-distances / np.add.outer(bandwidths, bandwidths[:40])) - np.eye(45, 40)
    weights = S / S[:40].sum(1)
    rows = weights / weights.sum(1, keepdims=True) @ N - pi
    np.testing.assert_allclose(rows[:40], N - np.eye(40), atol=1e-9)

    chain = markov.build_chain(chain_z, 1)
    template_row = markov.compute_template_row(chain, is_control, "median")
    template_distances, variances = markov.extend_to_new_scans(chain, template_row, chain_z, z[40:])
    expected_distances = np.linalg.norm(
        rows[40:] - np.median(rows[is_control.nonzero()], 0), axis=1
    )
    np.testing.assert_allclose(template_distances, expected_distances, rtol=1e-3)
    squared_norms = rows**2 @ (1 / pi)
    variance_offset = oracle.compute_passage_variances(T)[0] + squared_norms[0]
    np.testing.assert_allclose(variances, variance_offset - squared_norms[40:], rtol=1e-3)


def test_slowly_mixing_chain_is_inverted_in_double_precision():
    z = np.cumsum(np.ones((300, 1)), axis=0) + np.random.default_rng(0).normal(0, 0.05, (300, 2))
    is_control = np.arange(300) < 50
    chain = markov.build_chain(z, 1)
    assert chain.neighbors == 1
    assert chain.mixing_time > 1000
    expected = oracle.compute_scores(oracle.compute_transitions(z), is_control)
    np.testing.assert_allclose(compute_scores(chain, is_control, "median"), expected, atol=1e-6)


@pytest.mark.parametrize("offset", [0, 1e-3])
def test_duplicate_scans_increase_neighbor_count(offset):
    z = np.random.default_rng(0).normal(size=(40, 10))
    assert markov.build_chain(np.vstack([z, z + offset]), 1).neighbors == 2
