"""Forecasts, years and trial arms of a model with known parameters."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression import course as course_module
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.parameters import RESIDUAL_DOF
from tests.support.progression import (
    build_full_parameters,
    build_parameters,
    build_variances,
    compute_expected_values,
    evaluate_equations,
)


@pytest.fixture(scope="module")
def course():
    """30 features with little noise. The first event is at 50, and a year is 4 grid units."""
    variances = build_variances(30, normal_noise=0.05, abnormal_noise=0.05, offset=0.05)
    return Course(build_parameters(np.linspace(50, 110, 30), variances=variances, rate=4.0), 50.0)


def build_scans(course, disease_years, years):
    """Return noise-free scans, from (n_people, n_visits) `disease_years` and common `years`."""
    n_people, n_visits = np.shape(disease_years)
    values = compute_expected_values(course.parameters, 50 + 4 * np.ravel(disease_years))
    person = np.arange(n_people).repeat(n_visits)
    return Observations(values, person, np.tile(years, n_people), np.ones(len(values)))


@pytest.mark.parametrize("has_factors", [False, True])
def test_forecast_of_unaffected_participant_matches_conditional_normal(has_factors):
    """Without factors the result is exact. With them, Student t weights and draws enter."""
    parameters = build_full_parameters(unaffected_share=1.0).select_subtypes([0])
    if not has_factors:
        parameters = replace(parameters, loadings=np.zeros((0, 5)), visit_loadings=np.zeros((2, 5)))
    years = np.array([0, 1.5, 4])
    latents = np.zeros((1, parameters.layout.pace + 4))
    by_feature = evaluate_equations(parameters, None, latents, years, np.ones(3))["covariance"][0]
    covariance = np.einsum("jvw,jk->vjwk", by_feature, np.eye(5)).reshape(15, 15)
    covariance += np.kron(np.ones((3, 3)), parameters.loadings.T @ parameters.loadings)
    covariance += np.kron(np.eye(3), np.outer(*parameters.visit_loadings[[0, 0]]))
    residuals = np.random.default_rng(0).multivariate_normal(np.zeros(15), covariance)[:10]
    residuals[[0, 7]] = np.nan
    observed = np.flatnonzero(~np.isnan(residuals))
    cross = covariance[10:, observed]
    weights = cross @ np.linalg.inv(covariance[np.ix_(observed, observed)])
    expected_mean = parameters.normal_mean + weights @ residuals[observed]
    expected_sd = np.sqrt(np.diag(covariance[10:, 10:] - weights @ cross.T))
    values = parameters.normal_mean + residuals.reshape(2, 5)
    scans = Observations(values, np.zeros(2, int), years[:2], np.ones(2))

    mean, margin = Course(parameters, 50.0).forecast(scans, years[2:])

    tolerance = 0.03 if has_factors else 1e-5
    np.testing.assert_allclose(mean[0], expected_mean, atol=tolerance)
    sd = margin[0] / stats.t.ppf(0.975, RESIDUAL_DOF)
    np.testing.assert_allclose(sd, expected_sd, atol=tolerance)


@pytest.mark.parametrize("target_years", [-2, 1, 5])
def test_forecast_follows_each_participants_pace(course, target_years):
    first_years = np.array([2, 6])
    pace = np.array([1.4, 0.7])
    years = np.array([0, 1.5, 3])
    scans = build_scans(course, first_years[:, None] + np.outer(pace, years), years)
    mean, margin = course.forecast(scans, np.full(2, target_years))
    expected = compute_expected_values(
        course.parameters, 50 + 4 * (first_years + pace * target_years)
    )
    np.testing.assert_allclose(mean, expected, atol=0.05)
    assert (margin > 2 * np.sqrt(0.05)).all()


def test_forecast_is_independent_of_chunk_size(course, monkeypatch):
    scans = build_scans(course, [[1, 3], [5, 8], [9, 10]], [0, 2.0])
    expected = course.forecast(scans, np.array([3, 4, 5.0]))
    monkeypatch.setattr(course_module, "CHUNK_CELLS", 2000)
    np.testing.assert_array_equal(course.forecast(scans, np.array([3, 4, 5.0])), expected)


def test_years_and_pace_are_recovered_from_noise_free_scans(course):
    disease_years = np.array([[1, 4], [5, 9.5], [9, 10.5]])
    people = course.estimate_people(build_scans(course, disease_years, [0, 3.0]))
    np.testing.assert_allclose(people.years, disease_years.ravel(), atol=0.1)
    np.testing.assert_allclose(people.pace, [1, 1.5, 0.5], atol=0.03)
    assert (people.pace_information > 0.9).all()
    assert not (people.is_stalled | people.is_inconsistent).any()


def test_single_scan_keeps_the_prior_of_the_pace(course):
    people = course.estimate_people(build_scans(course, [[6]], [0.0]))
    assert people.pace[0] == pytest.approx(1)
    assert people.pace_sd[0] == pytest.approx(0.3, rel=0.15)
    assert people.pace_information[0] < 0.05


def test_stalled_and_inconsistent_participants_are_flagged(course):
    scans = build_scans(course, [[6, 8], [6, 6], [6, 5], [2, 13], [13, 2]], [0, 2.0])
    people = course.estimate_people(scans)
    assert people.is_stalled.tolist() == [False, True, True, False, False]
    assert people.is_inconsistent.tolist() == [False, False, False, True, True]
    np.testing.assert_allclose(people.years[6:], [2, 13, 13, 2], atol=0.1)
    # An inconsistent participant continues from the last scan, at the typical pace.
    expected = compute_expected_values(course.parameters, 50 + 4 * np.array([14, 3]))
    np.testing.assert_allclose(course.forecast(scans, np.full(5, 3.0))[0][3:], expected, atol=0.1)


def test_later_scans_continue_from_the_entry_scan(course):
    times = np.linspace(50, 110, 300)
    expected = [compute_expected_values(course.parameters, times + 4 * years) for years in (0, 3)]
    entry = Observations.from_scans(expected[0])
    scans = course.draw_later_scans(entry, np.array([0, 3]), np.random.default_rng(0))
    changes = scans[1] - scans[0]
    assert scans[0].mean() == pytest.approx(expected[0].mean(), abs=0.05)
    assert changes.mean() == pytest.approx((expected[1] - expected[0]).mean(), rel=0.05)
