"""The control factor model and the detection of affected scans."""

import numpy as np

import fastebm_neuro as fe
from fastebm_neuro.models.control_model import ControlFactorModel
from tests.support.simulated import QUICK_FIT_OPTIONS, draw_correlated_noise


def test_correlated_noise_is_not_staged_as_disease():
    rng = np.random.default_rng(0)
    is_control = np.arange(700) < 300
    noise = draw_correlated_noise(rng, 700)
    time = np.where(np.arange(700) < 380, -1, rng.uniform(0, 1.1, 700))
    signal = 1.5 * noise.std(0) * (time[:, None] > rng.uniform(0.15, 0.85, 40))
    stages = fe.fit(noise + signal, is_control, direction=1, **QUICK_FIT_OPTIONS).scans["stage"]
    assert (stages[time < 0] > 0).mean() < 0.05
    assert (stages[time > 0.4] > 0).mean() > 0.9


def test_discriminants_match_dense_covariance_solution():
    rng = np.random.default_rng(0)
    model = ControlFactorModel(np.zeros(9), rng.normal(size=(2, 9)), rng.uniform(0.5, 2, 9))
    patterns = rng.random((2, 9))
    covariance = model.loadings.T @ model.loadings + np.diag(model.noise_sd**2)
    expected = np.linalg.solve(covariance, patterns.T).T
    np.testing.assert_allclose(model.compute_discriminants(patterns), expected)
