"""Each MCMC sampler against exact enumeration of its posterior."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from scipy.special import factorial

from fastebm_neuro.models.ebm import dirichlet, likelihood, mallows
from fastebm_neuro.models.ebm.clustering import compute_memberships

ALL_ORDERS = list(permutations(range(4)))


def draw_log_ratios(n_scans, n_events=4):
    return np.random.default_rng(1).normal(np.linspace(1, -1, n_events), 2.5, (n_scans, n_events))


def compute_likelihoods(log_ratios, orders, stage_priors=None):
    """Evaluate equation 1 of Young et al. as products, shape (n_scans, n_orders)."""
    stages = range(len(orders[0]) + 1)
    likelihoods = np.empty((len(log_ratios), len(orders)))
    for scan, ratios in enumerate(np.exp(log_ratios)):
        for index, order in enumerate(orders):
            by_stage = [np.prod(ratios[list(order[:stage])]) for stage in stages]
            likelihoods[scan, index] = np.average(by_stage, weights=stage_priors)
    return likelihoods


def compute_lehmer_code(order, central_order):
    ranks = [central_order.index(event) for event in order]
    return [sum(later < rank for later in ranks[index:]) for index, rank in enumerate(ranks[:-1])]


def compute_mallows_distribution(thetas):
    """Return P(order | central order), shape (..., 24, 24), and psi, for `thetas` (..., 3)."""
    codes = np.array(
        [[compute_lehmer_code(order, central) for order in ALL_ORDERS] for central in ALL_ORDERS]
    )
    weights = np.exp(-np.einsum("coi,...i->...co", codes, thetas))
    return weights / weights.sum(-1, keepdims=True), weights.sum(-1)[..., 0]


def compute_total_variation(samples, states, exact_weights):
    counts = Counter(map(tuple, samples))
    frequencies = [counts[tuple(state)] / counts.total() for state in states]
    return np.abs(frequencies - exact_weights / exact_weights.sum()).sum() / 2


def test_order_sampler_matches_enumeration():
    log_ratios = draw_log_ratios(5, 5)
    orders = list(permutations(range(5)))
    exact = compute_likelihoods(log_ratios, orders).prod(0)
    log_likelihood = likelihood.compute_log_likelihood(log_ratios, np.array(orders[7]))
    assert log_likelihood == pytest.approx(np.log(exact[7]))
    rng = np.random.default_rng(0)
    assert (
        tuple(likelihood.find_maximum_likelihood_order(log_ratios, rng)) == orders[exact.argmax()]
    )
    samples = likelihood.sample_orders(log_ratios, np.arange(5), 40_000, rng)
    assert compute_total_variation(samples, orders, exact) < 0.03


def test_order_sampler_matches_enumeration_with_nonuniform_stage_prior():
    log_ratios = draw_log_ratios(6)
    priors = np.array([0.05, 0.6, 0.05, 0.25, 0.05])
    exact = compute_likelihoods(log_ratios, ALL_ORDERS, priors).prod(0)
    rng = np.random.default_rng(0)
    samples = likelihood.sample_orders(log_ratios, np.arange(4), 30_000, rng, stage_priors=priors)
    assert compute_total_variation(samples, ALL_ORDERS, exact) < 0.03


def test_mallows_normalizer_and_mean_codes_match_enumeration():
    thetas = np.array([1.5, 1, 0.5, 0.25])
    assert np.exp(mallows.compute_log_normalizers(thetas, 5).sum()) == pytest.approx(7.0169455087)
    probabilities, _ = compute_mallows_distribution(thetas[:3])
    codes = [compute_lehmer_code(order, ALL_ORDERS[0]) for order in ALL_ORDERS]
    np.testing.assert_allclose(mallows.compute_mean_codes(thetas[:3]), probabilities[0] @ codes)


def test_mallows_sampler_matches_enumeration(monkeypatch):
    grid = np.array([0.2, 1, 3])
    monkeypatch.setattr(mallows, "THETA_GRID", grid)
    log_ratios = draw_log_ratios(8)
    thetas = np.array(list(product(grid, repeat=3)))
    probabilities, psi = compute_mallows_distribution(thetas)
    theta_prior = thetas.prod(1) * np.exp(-thetas.sum(1)) / psi
    stage_priors = np.tile([0.1, 0.4, 0.1, 0.3, 0.1], (8, 1))
    likelihoods = compute_likelihoods(log_ratios, ALL_ORDERS, stage_priors[0])
    exact = theta_prior[:, None] * (probabilities @ likelihoods.T).prod(-1)
    order_trace, theta_trace = mallows.sample_mallows(
        log_ratios, np.log(stage_priors), np.arange(4), 1, 40_000, np.random.default_rng(0)
    )
    assert compute_total_variation(order_trace[2000:], ALL_ORDERS, exact.sum(0)) < 0.03
    assert compute_total_variation(theta_trace[2000:], thetas, exact.sum(1)) < 0.03


def test_dirichlet_process_sampler_matches_enumeration():
    log_ratios = np.array([[4, 3, -3, -4], [4, -2, -3, -4], [-4, -3, 3, 4], [-3, 1, 1, 3.0]])
    probabilities, _ = compute_mallows_distribution(dirichlet.THETA_GRID[:, None].repeat(3, 1))
    # Shape (n_thetas, n_central_orders, n_scans)
    likelihoods = probabilities @ compute_likelihoods(log_ratios, ALL_ORDERS).T

    def canonicalize_labels(labels):
        return tuple(list(labels).index(label) for label in labels)

    partitions = sorted(set(map(canonicalize_labels, product(range(4), repeat=4))))
    partition_weights = []
    order_weights = 0  # of the central order of the first scan's cluster
    for labels in map(np.array, partitions):
        clusters, sizes = np.unique(labels, return_counts=True)
        evidence = [likelihoods[..., labels == cluster].prod(-1).mean(0) for cluster in clusters]
        partition_weights.append(np.prod(0.7 * factorial(sizes - 1) * np.mean(evidence, 1)))
        order_weights += partition_weights[-1] * evidence[0] / evidence[0].sum()
    trace = dirichlet.sample_clusters(log_ratios, np.zeros(4), 8000, 0.7, np.random.default_rng(0))
    samples = map(canonicalize_labels, trace.labels)
    assert compute_total_variation(samples, partitions, np.array(partition_weights)) < 0.03
    orders = np.argsort(trace.ranks[np.arange(8000), trace.labels[:, 0]])
    assert compute_total_variation(orders, ALL_ORDERS, order_weights) < 0.03


def test_memberships_are_invariant_to_label_switching():
    rng = np.random.default_rng(0)
    true_labels = np.repeat([0, 1, 2], [5, 3, 2])
    labels = np.array([rng.permutation(9)[true_labels] for _ in range(20)])
    np.testing.assert_array_equal(compute_memberships(labels, 3), np.eye(3)[true_labels])
