"""The E step against importance sampling from the prior."""

import numpy as np
import pytest
from scipy.special import logsumexp

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.e_step import get_fixed_variates, run_e_step
from fastebm_neuro.models.progression.parameters import LATENT_DOF, NODE_TIMES, RESIDUAL_DOF
from tests.support.progression import (
    build_full_parameters,
    compute_expected_values,
    evaluate_equations,
)

N_SAMPLES = 20_000  # for each subtype


def draw_prior(parameters, subtype, n_visits, rng):
    """Return node indices and (N_SAMPLES, n_latents) latent vectors."""
    prior = parameters.time_prior[subtype]
    nodes = rng.choice(len(NODE_TIMES), N_SAMPLES, p=prior / prior.sum())
    latents = rng.normal(size=(N_SAMPLES, 7 + n_visits if parameters.rate else 6))
    latents[:, 0] += NODE_TIMES[nodes]  # the SD is half of the node spacing of 2
    for columns in (slice(1, 3), slice(6, 7)):  # the pattern scores, and the pace
        latents[:, columns] /= np.sqrt(rng.chisquare(LATENT_DOF, (N_SAMPLES, 1)) / LATENT_DOF)
    return nodes, latents


def compute_log_likelihood(terms, values):
    """Sum each feature's multivariate Student t log density, less its constant."""
    total = 0
    for feature, column in enumerate(values.T):
        visits = np.flatnonzero(~np.isnan(column))
        covariance = terms["covariance"][:, feature][:, visits][:, :, visits]
        residual = (column - terms["mean"][..., feature])[:, visits]
        distance = np.vecdot(residual, np.linalg.solve(covariance, residual[..., None])[..., 0])
        total -= (RESIDUAL_DOF + len(visits)) / 2 * np.log1p(distance / RESIDUAL_DOF)
        total -= np.linalg.slogdet(covariance)[1] / 2
    return total


def integrate_by_sampling(parameters, scans):
    """Return the log evidence, the probability of being affected, and that of each state."""
    rng = np.random.default_rng(0)
    shares = (1 - parameters.unaffected_share) * parameters.time_prior.sum(axis=1)
    log_weights = []
    nodes = []
    for subtype, share in [*enumerate(shares), (None, parameters.unaffected_share)]:
        node, latents = draw_prior(parameters, subtype or 0, len(scans.years), rng)
        terms = evaluate_equations(parameters, subtype, latents, scans.years, scans.noise_scale)
        log_weights.append(compute_log_likelihood(terms, scans.values) + np.log(share / N_SAMPLES))
        nodes.append(node)
    log_evidence = logsumexp(log_weights)
    weights = np.exp(log_weights - log_evidence)[:-1]
    states = [np.bincount(*pair, len(NODE_TIMES)) for pair in zip(nodes, weights, strict=False)]
    return log_evidence, weights.sum(), states / weights.sum()


def simulate_person(parameters, time, years):
    values = compute_expected_values(parameters, time + parameters.rate * years)
    values += np.random.default_rng(time).normal(0, 0.7, values.shape)
    values[-1, 1] = np.nan
    return Observations(values, np.zeros(len(years), int), years, np.ones(len(years)))


@pytest.mark.parametrize(
    ("time", "years"), [(40, [0]), (62, [0]), (85, [0]), (120, [0]), (36, [0, 2]), (75, [0, 2])]
)
def test_posterior_matches_importance_sampling(time, years):
    prior = np.outer([0.6, 0.4], np.linspace(2, 1, len(NODE_TIMES)))
    rate = 4.0 if len(years) > 1 else 0.0
    parameters = build_full_parameters(time_prior=prior / prior.sum(), rate=rate)
    scans = simulate_person(parameters, time, np.array(years, float))
    log_evidence, affected_probability, states = integrate_by_sampling(parameters, scans)

    posterior = run_e_step(parameters, scans, 200, is_conditional=True)

    mean_time = states.sum(axis=0) @ NODE_TIMES
    time_sd = np.sqrt(states.sum(axis=0) @ (NODE_TIMES - mean_time) ** 2 + 1)
    assert posterior.log_evidence[0] == pytest.approx(log_evidence, abs=0.5)
    assert posterior.affected_probability[0] == pytest.approx(affected_probability, abs=0.07)
    # The search skips states that are negligible beside "unaffected", so exclude that one.
    posterior = run_e_step(parameters, scans, 200, unaffected_prior=np.zeros(1))
    draws = posterior.draws.vector[0, :200]
    assert np.abs(posterior.state_probability[0] - states).sum() / 2 < 0.15
    assert posterior.mean_time[0] == pytest.approx(mean_time, abs=0.25 * time_sd)
    assert draws.mean() == pytest.approx(mean_time, abs=0.25 * time_sd)
    assert draws.std() == pytest.approx(time_sd, rel=0.25)


def test_scan_without_values_keeps_the_prior():
    parameters = build_full_parameters(rate=0.0)
    posterior = run_e_step(parameters, Observations.from_scans(np.full((1, 5), np.nan)), 2)
    assert posterior.log_evidence[0] == pytest.approx(0, abs=1e-4)
    assert posterior.affected_probability[0] == pytest.approx(0.7, abs=1e-4)
    np.testing.assert_allclose(posterior.state_probability[0], parameters.time_prior, atol=1e-6)


def test_unaffected_prior_of_zero_or_one_decides_the_state():
    parameters = build_full_parameters(rate=0.0)
    scans = Observations.from_scans(compute_expected_values(parameters, [0, 90]))
    posterior = run_e_step(parameters, scans, 2, unaffected_prior=np.array([0, 1]))
    np.testing.assert_allclose(posterior.affected_probability, [1, 0])
    assert posterior.draws.is_affected.tolist() == [True, True, False, False]


def test_posterior_is_independent_of_other_participants():
    parameters = build_full_parameters()
    person = np.array([0, 0, 0, 1, 2, 2])
    years = np.array([0, 1, 3, 0, 0, 2.0])
    values = compute_expected_values(parameters, 60 + 15 * person + 4 * years)
    scans = Observations(values, person, years, np.ones(6))
    batch = run_e_step(parameters, scans, 8)
    for index in range(3):
        single = run_e_step(parameters, scans.select_scans(person == index), 8)
        assert single.log_evidence[0] == batch.log_evidence[index]
        expected = batch.draws.vector[:, np.repeat(person == index, 8)]
        np.testing.assert_array_equal(single.draws.vector, expected)


def test_fixed_variates_are_white_within_each_block():
    for block in np.split(get_fixed_variates(32, 16), 2):
        np.testing.assert_allclose(block @ block.T / 16, np.eye(16), atol=1e-12)
