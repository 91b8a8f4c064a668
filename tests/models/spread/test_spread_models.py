"""The parts of the spread model, against general-purpose solvers."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import minimize, nnls
from scipy.stats import norm

from fastebm_neuro.models.spread import dynamics, networks
from fastebm_neuro.models.spread.nulls import N_LENGTH_BINS, draw_rewired_networks
from fastebm_neuro.models.spread.regression import fit_timing

N_REGIONS = 40


@pytest.fixture
def distances():
    points = np.random.default_rng(0).uniform(0, 100, (N_REGIONS, 3))
    return np.linalg.norm(points[:, None] - points, axis=2)


@pytest.fixture
def weights(distances):
    drawn = np.exp(-distances / 30) * np.random.default_rng(1).lognormal(0, 1, distances.shape)
    upper = np.triu(drawn * (drawn > 0.2), 1)
    return upper + upper.T


def test_effective_distance_sums_the_paths(weights):
    step = networks.STEP_WEIGHT * weights / weights.sum(axis=1).mean()
    paths = sum(np.linalg.matrix_power(step, length) for length in range(30))
    seeds = np.eye(N_REGIONS)[:3] + np.eye(N_REGIONS)[3:6]
    result = networks.compute_effective_distances(7 * weights, seeds)
    np.testing.assert_allclose(result, -np.log(seeds @ paths), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_fit_equals_nonnegative_least_squares(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(2, 1, 6, N_REGIONS))
    times = first[0, 2] + rng.normal() * second[0, 2] + rng.normal(size=N_REGIONS)
    weights = rng.exponential(size=N_REGIONS)
    expected = []
    for columns in zip(first[0], second[0], strict=True):
        table = np.column_stack([*columns, times])
        table = (table - np.average(table, 0, weights)) * np.sqrt(weights)[:, None]
        expected.append(1 - nnls(table[:, :2], table[:, 2])[1] ** 2 / (table[:, 2] ** 2).sum())
    fit = fit_timing(times[None], first, second, weights[None])
    np.testing.assert_allclose(fit.r_squared[0], expected, atol=1e-4)


def test_censored_fit_maximizes_the_tobit_likelihood():
    rng = np.random.default_rng(0)
    predictor = rng.normal(size=N_REGIONS)
    true_times = 2 * predictor + rng.normal(size=N_REGIONS)
    limit = np.sort(true_times)[24]
    is_censored = true_times > limit

    def compute_loss(parameters):
        errors = norm(parameters[0] + parameters[1] * predictor, np.exp(parameters[2]))
        return -np.where(is_censored, errors.logsf(limit), errors.logpdf(true_times)).sum()

    optimum = minimize(compute_loss, [0, 1, 0])
    times = np.where(is_censored, np.inf, true_times)
    fit = fit_timing(times[None], predictor[None, None], predictor[None, None])
    assert fit.log_likelihood[0] == pytest.approx(-optimum.fun, abs=0.01)
    np.testing.assert_allclose(fit.predicted[0], optimum.x[0] + optimum.x[1] * predictor, atol=0.1)


def test_rewiring_keeps_degrees_strengths_and_lengths(weights, distances):
    batches = draw_rewired_networks(weights, distances, 50, 20, np.random.default_rng(0))
    rewired = np.vstack(list(batches))
    is_linked = weights > 0
    bounds = np.quantile(distances[np.triu(is_linked)], np.arange(1, N_LENGTH_BINS) / N_LENGTH_BINS)
    bins = np.digitize(distances, bounds)
    assert len(rewired) == 50
    for network in rewired:
        np.testing.assert_allclose(network, network.T, rtol=1e-5)
        assert ((network > 0).sum(axis=1) == is_linked.sum(axis=1)).all()
        np.testing.assert_allclose(network.sum(axis=1), weights.sum(axis=1), rtol=0.1)
        assert sorted(bins[network > 0]) == sorted(bins[is_linked])
    assert (rewired[-1] > 0)[is_linked].mean() < 0.85


def test_dynamics_solve_their_equations(weights):
    laplacian = (np.diag(weights.sum(axis=1)) - weights) / weights.sum(axis=1).mean()
    seeds = np.eye(N_REGIONS)[:1]
    diffused = list(dynamics.simulate_diffusion(weights, seeds))[10]
    np.testing.assert_allclose(diffused, seeds @ expm(-dynamics.DIFFUSION_TIMES[10] * laplacian))

    solution = solve_ivp(
        lambda _, load: load * (1 - load) - dynamics.SPREAD_RATIOS[0] * laplacian @ load,
        (0, 16 * dynamics.STEPS_PER_MAP * dynamics.TIME_STEP),
        dynamics.INITIAL_LOAD * seeds[0],
        rtol=1e-8,
        atol=1e-12,
    )
    grown = list(dynamics.simulate_fisher_kpp(weights, seeds))[15]
    assert np.ptp(grown) > 0.5
    np.testing.assert_allclose(grown[0], solution.y[:, -1], atol=0.02)


def test_held_out_fit_separates_a_spreading_map_from_noise(weights):
    seeds = np.eye(N_REGIONS)
    folds = np.arange(N_REGIONS) % 8 == np.arange(8)[:, None]
    noise = np.random.default_rng(0).normal(size=N_REGIONS)
    values = list(dynamics.simulate_fisher_kpp(weights, seeds))[17][5] + 0.03 * noise
    fit, null_fit = (
        dynamics.fit_map(x, dynamics.simulate_fisher_kpp(weights, seeds), folds)
        for x in (values, noise)
    )
    assert fit.seed == 5
    assert fit.held_out_r_squared > 0.9
    assert null_fit.held_out_r_squared < 0 < null_fit.r_squared
