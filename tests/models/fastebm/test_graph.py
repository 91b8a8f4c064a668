"""The similarity graph against worked examples."""

import numpy as np

from fastebm_neuro.models.fastebm.graph import (
    build_symmetric_transitions,
    compute_squared_distances,
)


def test_transitions_of_three_collinear_points():
    z = np.array([[0.0], [1.0], [3.0]])  # the squared bandwidths are 1, 1 and 4
    s01, s02, s12 = np.exp([-1 / 2, -9 / 5, -4 / 5])
    similarities = np.array([[0, s01, s02], [s01, 0, s12], [s02, s12, 0]])
    weights = similarities / np.outer(similarities.sum(1), similarities.sum(1))
    symmetric, graph = build_symmetric_transitions(compute_squared_distances(z, z), 1)
    sqrt_pi = np.sqrt(graph.stationary)
    transitions = symmetric * sqrt_pi / sqrt_pi[:, None]
    np.testing.assert_allclose(transitions, weights / weights.sum(1, keepdims=True))


def test_dixon_distance_is_rescaled_and_maximal_without_shared_features():
    z = np.array([[0, 0, 0], [1, 2, np.nan], [np.nan, np.nan, 1.0]])
    expected = [[np.inf, 7.5, 3], [7.5, np.inf, 7.5], [3, 7.5, np.inf]]
    np.testing.assert_allclose(compute_squared_distances(z, z), expected)
