"""Stages and crossing times of models with known parameters."""

import numpy as np
import pytest
from scipy.special import logit

from fastebm_neuro.models.progression.staging import Stager
from tests.support.progression import build_parameters, build_variances, compute_expected_values


def build_stager(parameters, directions=1, curve_sd=0.0, **options):
    directions = np.broadcast_to(directions, len(parameters.levels)).astype(float)
    last_stage = int(np.isfinite(parameters.event_times).any(axis=0).sum())
    curve_sds = np.full(parameters.curves.shape, curve_sd)
    return Stager(parameters, curve_sds, directions, last_stage, **options)


def test_stage_counts_events_in_noise_free_staircase():
    """Three features step in turn. Their heights and signs differ, and a fourth is not reached."""
    variances = build_variances(4, normal_noise=0.04, abnormal_noise=0.04)
    parameters = build_parameters([55, 81, 105, np.inf], [40, 8, 20, 1], 0.5, variances=variances)
    directions = np.array([1, -1, 1, 1])
    z = compute_expected_values(parameters, [0, 68, 93, 120]) * directions
    stages = build_stager(parameters, directions).stage(z)
    assert stages.fits.all()
    np.testing.assert_allclose(stages.probability, np.eye(4, 5), atol=0.02)
    np.testing.assert_allclose(stages.event_probability, np.tri(4, 4, -1), atol=0.02)
    np.testing.assert_allclose(stages.affected[1:], 1)


def test_stage_counts_own_events_of_scan_with_atypical_pattern():
    midpoints = np.linspace(50, 110, 20)
    delays = np.resize([8.0, -8], (1, 20))
    parameters = build_parameters(
        midpoints, 20, 5, timing_patterns=delays, height_patterns=np.zeros((1, 20))
    )
    scores = np.array([2, -2, 0])
    own_midpoints = midpoints + scores[:, None] * delays
    values = [compute_expected_values(build_parameters(row, 20, 5), [62]) for row in own_midpoints]
    stages = build_stager(parameters).stage(np.vstack(values))
    is_clear = np.abs(own_midpoints - 62) > 2.5
    has_passed = own_midpoints < 62
    np.testing.assert_allclose(stages.pattern_scores[:, 0], scores, atol=0.1)
    np.testing.assert_allclose(stages.event_probability[is_clear], has_passed[is_clear], atol=0.05)
    np.testing.assert_allclose(stages.probability @ stages.steps, has_passed.sum(axis=1), atol=0.6)


def test_subtype_is_assigned_only_if_the_scan_determines_it():
    parameters = build_parameters([[60, 80, 100], [100, 80, 60]], 20, 2)
    z = np.vstack([compute_expected_values(parameters, [0, 70, 125], index) for index in (0, 1)])
    stages = build_stager(parameters, has_subtypes=True).stage(z)
    np.testing.assert_array_equal(stages.assign_subtypes(), [np.nan, 1, np.nan, np.nan, 2, np.nan])
    np.testing.assert_allclose(stages.event_probability[[1, 4]], [[1, 0, 0], [0, 0, 1]], atol=0.01)


def test_stage_shares_follow_the_time_prior():
    shares, steps = build_stager(build_parameters([55, 105])).compute_stage_shares()
    # Of the 51 nodes at 30, 32, ... 130, 13 precede the first event and 13 follow the last.
    expected = 0.7 * np.array([13, 25, 13]) / 51 + [0.3, 0, 0]
    np.testing.assert_allclose(shares, expected, atol=1e-4)
    assert steps.tolist() == [0, 1, 2]


def test_crossing_times_invert_logistic_curves():
    midpoints = np.array([60, 100, np.inf])
    parameters = build_parameters(midpoints, 6, 8, normal_mean=np.full(3, 0.5))
    directions = np.array([1, -1, 1])
    increases = np.array([1, 3, 5, 7, -1])
    z = (0.5 + increases[:, None]) * directions
    times = build_stager(parameters, directions, curve_sd=0.1).compute_crossing_times(z)[:, :, 0]
    for actual, offset in zip(times, [0, -0.196, 0.196], strict=True):
        expected = midpoints[:2] + 8 * logit((increases[:3, None] + offset) / 6)
        np.testing.assert_allclose(actual[:3, :2], (expected - 30) / 100, atol=5e-4)
    assert np.isnan(times[:, 3:]).all()
    assert np.isnan(times[:, :, 2]).all()


def test_pattern_leads_are_in_stages():
    delays = np.array([[4.0, -8, 0, 0]])
    parameters = build_parameters([60, 80, 100, np.inf], timing_patterns=delays)
    leads = build_stager(parameters).compute_pattern_leads()
    assert leads[0] == pytest.approx([-0.2, 0.4, 0, np.nan], nan_ok=True)
