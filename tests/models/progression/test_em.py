"""EM on a cohort that is drawn from the model, with one planted pattern of timing."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression import em
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.fit import finish_fit
from fastebm_neuro.models.progression.initialization import initialize_state

MIDPOINTS = np.linspace(50, 110, 18)
DELAYS = np.resize([5.0, -5], 18)
IS_CONTROL = np.arange(450) < 150
IS_AFFECTED = np.arange(450) >= 200


def simulate_training_set(scores):
    rng = np.random.default_rng(0)
    lags = rng.uniform(40, 125, (450, 1)) - MIDPOINTS - np.outer(scores, DELAYS)
    lags += rng.normal(0, 2, lags.shape)
    trajectory = 8 * rng.lognormal(0, 0.2, (450, 1)) * expit(lags / 7) * IS_AFFECTED[:, None]
    values = trajectory + rng.normal(0, 0.8, lags.shape) + rng.normal(0, 0.6, (450, 1))
    return em.TrainingSet(Observations.from_scans(values), IS_CONTROL, IS_CONTROL)


def fit_training_set(data):
    """Start from an order in which each event is misplaced by about three ranks."""
    rng = np.random.default_rng(1)
    state = initialize_state(data, np.arange(18) + rng.normal(0, 3, 18))
    return finish_fit(em.run_em(state, data, rng, 6), data, rng)


@pytest.fixture(scope="module")
def true_scores():
    return np.random.default_rng(2).normal(size=450)


@pytest.fixture(scope="module")
def training_set(true_scores):
    return simulate_training_set(true_scores)


@pytest.fixture(scope="module")
def state(training_set):
    return fit_training_set(training_set)


def test_objective_increases_until_convergence(state):
    objective = np.array(state.objective)
    assert state.has_converged
    assert (np.diff(objective[:5]) > 0).all()
    assert objective[-1] > objective[0] + 1
    # Later iterations may lose their Monte Carlo error, or what a pruned pattern had gained.
    assert (np.maximum.accumulate(objective) - objective).max() < 4 * 18 / 450


def test_order_amplitude_and_affected_share_are_recovered(state):
    parameters = state.parameters
    assert spearmanr(parameters.event_times[0], MIDPOINTS).statistic > 0.99
    assert parameters.amplitude_sd == pytest.approx(0.2, abs=0.04)
    assert parameters.unaffected_share == pytest.approx(200 / 450, abs=0.04)
    np.testing.assert_allclose(parameters.normal_sd, 1, atol=0.2)


def test_planted_pattern_and_scores_are_recovered(state, training_set, true_scores):
    parameters = state.parameters
    assert parameters.n_patterns == 1
    pattern_correlation = np.corrcoef(parameters.timing_patterns[0], DELAYS)[0, 1]
    scores = run_e_step(parameters, training_set.observations, 2).mode.vector[1]
    score_correlation = np.corrcoef(scores[IS_AFFECTED], true_scores[IS_AFFECTED])[0, 1]
    assert abs(pattern_correlation) > 0.95
    assert np.sign(pattern_correlation) * score_correlation > 0.85


def test_no_pattern_is_added_without_shared_variation_in_timing():
    assert fit_training_set(simulate_training_set(np.zeros(450))).parameters.n_patterns == 0


def test_subsample_prefers_participants_with_follow_up(monkeypatch):
    monkeypatch.setattr(em, "MAX_TRAINING_PEOPLE", 4)
    person = np.repeat(np.arange(8), [1, 1, 2, 1, 3, 1, 1, 1])
    scans = Observations.from_visits(person[:, None] * 1.0, person, np.arange(11.0), np.ones(11))
    sample = em.TrainingSet(scans, np.arange(8) == 4, np.zeros(8, bool)).subsample()
    retained_people = sample.observations.values[sample.observations.first_rows, 0]
    assert sorted(sample.observations.visit_counts) == [1, 1, 2, 3]
    assert retained_people[sample.is_control].tolist() == [4]
