"""The M step for the curves, on the statistics of known curves."""

import numpy as np
from scipy.special import expit

from fastebm_neuro.models.progression.curves import CurvePrior, CurveStatistics, fit_curves
from fastebm_neuro.models.progression.parameters import GRID

IS_OBSERVED = (GRID >= 30) & (GRID <= 130)


def fit_noisy_curves(curves, n_iterations=5):
    """Fit the means of 20 values with unit noise at each observed grid point."""
    weight = np.tile(20.0 * IS_OBSERVED, (len(curves), 1))
    means = curves + np.random.default_rng(0).normal(0, 20**-0.5, curves.shape)
    statistics = CurveStatistics(weight, weight * means)
    prior = CurvePrior(np.log(5), 0.8, np.full(len(curves), 5.0), np.full(len(curves), 2.0), 0.05)
    for _ in range(n_iterations):
        fit = fit_curves(statistics, prior, 1)
        prior = fit.next_prior
    return fit


def test_logistic_curves_and_their_common_width_are_recovered():
    curves = np.linspace(4, 8, 12)[:, None] * expit((GRID - np.linspace(50, 110, 12)[:, None]) / 7)
    fit = fit_noisy_curves(curves)
    np.testing.assert_allclose(fit.curves[:, IS_OBSERVED], curves[:, IS_OBSERVED], atol=0.3)
    assert abs(fit.next_prior.log_width_mean - np.log(7)) < 0.15


def test_two_step_curves_are_recovered_and_monotone():
    lags = GRID - np.linspace(45, 70, 8)[:, None]
    curves = 3 * expit(lags / 4) + 3 * expit((lags - 45) / 4)
    fit = fit_noisy_curves(curves)
    assert np.sqrt(((fit.curves - curves)[:, IS_OBSERVED] ** 2).mean()) < 0.15
    assert (np.diff(fit.curves) >= 0).all()
