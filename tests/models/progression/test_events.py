"""Event times of known curves."""

from dataclasses import replace

import numpy as np

from fastebm_neuro.models.progression import events
from fastebm_neuro.models.progression.parameters import GRID

ADVANCED = np.isin(GRID, [110, 130]) / 2  # the advanced scans lie at these two times


def test_crossing_times_interpolate_between_grid_points():
    curves = np.tile((GRID - 40).clip(0, 80) / 10, (4, 1))
    times = events.compute_crossing_times(curves, np.array([1.234, 8, 8.1, -1]))
    np.testing.assert_allclose(times, [52.34, 120, np.inf, 0], atol=1e-4)


def test_event_is_half_of_the_rise_in_advanced_scans():
    curves = np.array([(GRID - 40).clip(0), (GRID - 40).clip(0, 20), 0 * GRID])
    np.testing.assert_allclose(events.compute_event_times(curves, ADVANCED), [80, 50, np.inf])


def test_feature_has_no_event_in_subtype_with_small_rise():
    curves = np.multiply.outer([[1, 1], [0.25, 0.15]], (GRID - 40).clip(0))
    times = events.compute_subtype_event_times(curves, ADVANCED)
    np.testing.assert_allclose(times, [[80, 80], [80, np.inf]])


def test_draws_have_the_stated_distributions():
    rng = np.random.default_rng(0)
    influence = rng.normal(0, 0.2, (50, 2))
    influence -= influence.mean(axis=0)
    errors = np.array([[-1.0, 0, 3], [-2, 2, 9]])
    probability = np.array([[0.6, 0.2, 0.2], [0.5, 0.5, 0]])
    uncertainty = events.EventUncertainty(
        influence, errors, probability, np.zeros(2), np.zeros((2, len(GRID)))
    )
    draws = uncertainty.draw_posterior(10_000, rng)
    np.testing.assert_allclose((draws[..., None] == errors).mean(axis=0), probability, atol=0.02)
    uncertainty = replace(uncertainty, bias_sd=np.array([1.0, 2]))
    expected_variance = (
        uncertainty.bias_sd**2 + (influence**2).sum(axis=0) + np.vecdot(probability, errors**2)
    )
    actual_variance = uncertainty.draw_resampled(10_000, rng).var(axis=0)
    np.testing.assert_allclose(actual_variance, expected_variance, rtol=0.06)
