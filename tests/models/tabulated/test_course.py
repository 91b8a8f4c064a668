"""`TabulatedCourse` on linear curves, whose answers have closed forms."""

import numpy as np
import pytest

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.tabulated.course import TabulatedCourse
from fastebm_neuro.models.tabulated.curves import TabulatedCurves
from fastebm_neuro.models.tabulated.visits import VisitModel

RATES = np.array([1.0, 2, 3])  # per year
LOADING = np.array([0.3, 0.2, 0.1])


def build_course(drift=0.0, unaffected_share=0.5):
    node_years = np.linspace(0, 30, 61)
    curves = TabulatedCurves(
        normal_mean=np.full(3, 0.1),
        trajectory=np.outer(node_years, RATES),
        noise_sd=np.full((61, 3), 0.5),
        loadings=LOADING[None],
        timing=np.zeros(3),
        amplitude_sd=0.0,
        prior=np.r_[unaffected_share, np.full(60, (1 - unaffected_share) / 60)],
        degrees_of_freedom=10,
    )
    model = VisitModel(
        curves=curves,
        node_years=node_years,
        log_pace_sd=0.3,
        base_variance=np.full(3, 0.25),
        variance_gain=np.ones(3),
        variance_growth=np.zeros(3),
        retest_variance=np.full(3, 0.01),
        retest_loading=np.full(3, 0.05),
        retest_growth=np.zeros(3),
        random_walk_variance=np.full(3, 0.002),
        drift=np.full(3, drift),
    )
    return TabulatedCourse(model, interval_scales=(1.2, 1.0))


def build_participant(values, years):
    return Observations(values, np.zeros(len(years), int), years, np.ones(len(years)))


def test_typical_values_rates_and_scan_years_follow_the_curves():
    course = build_course()
    years = np.array([5.2, 20])
    values = 0.1 + np.outer(years, RATES)

    np.testing.assert_allclose(course.compute_typical_values(years), values)
    np.testing.assert_allclose(course.compute_rates(np.array([5.2, 40])), [RATES, [0, 0, 0]])
    np.testing.assert_allclose(course.estimate_scan_years(values), years, atol=0.1)


def test_unaffected_forecast_matches_conditional_normal():
    course = build_course(drift=0.02, unaffected_share=1 - 1e-9)
    years = np.array([0, 1.5, 4])
    values = np.array([[0.3, -0.2, 0.1], [0.4, np.nan, 0.0]])
    covariance = (
        np.kron(np.ones((3, 3)), np.outer(LOADING, LOADING) + 0.24 * np.eye(3))
        + np.kron(np.eye(3), 0.05**2 + 0.01 * np.eye(3))
        + np.kron(np.minimum.outer(years, years), 0.002 * np.eye(3))
    )
    prior_mean = 0.1 + 0.02 * np.repeat(years - 0.75, 3)
    observed = np.flatnonzero(~np.isnan(values))
    weights = np.linalg.solve(covariance[observed][:, observed], covariance[observed, 6:]).T
    expected_mean = prior_mean[6:] + weights @ (values.ravel() - prior_mean[:6])[observed]
    expected_variance = np.diag(covariance[6:, 6:] - weights @ covariance[observed, 6:])

    mean, margin = course.forecast(build_participant(values, years[:2]), years[2:])

    np.testing.assert_allclose(mean[0], expected_mean, atol=1e-6)
    np.testing.assert_allclose(margin[0], 1.2 * 1.96 * np.sqrt(expected_variance), rtol=1e-4)


def test_affected_participant_has_true_years_pace_and_forecast():
    course = build_course()
    years = np.array([0.0, 2, 4])
    scans = build_participant(0.1 + np.outer(10 + 1.5 * years, RATES), years)

    estimates = course.estimate_people(scans)
    mean, _ = course.forecast(scans, np.array([6.0]))

    np.testing.assert_allclose(estimates.years, [10, 13, 16], atol=0.02)
    np.testing.assert_allclose(estimates.pace, [1.5], atol=0.01)
    np.testing.assert_allclose(mean[0], 0.1 + 19 * RATES, atol=0.05)


def test_unaffected_participant_has_no_years():
    estimates = build_course().estimate_people(Observations.from_scans(np.zeros((1, 3))))

    assert estimates.affected_probability[0] < 0.5
    assert np.isnan(estimates.years).all()


def test_treatment_removes_its_fraction_of_the_lognormal_pace():
    arms = build_course().draw_trial_arms(0.25, 2, np.random.default_rng(0))
    is_early = arms.entry[:, 0] < 20  # the curves are constant after year 30
    expected_change = 2 * np.exp(0.3**2 / 2) * RATES

    placebo_change = (arms.placebo - arms.entry)[is_early].mean(axis=0)
    effect = (arms.placebo - arms.treated)[is_early].mean(axis=0)

    assert placebo_change == pytest.approx(expected_change, rel=0.02)
    assert effect == pytest.approx(0.25 * expected_change, rel=0.02)
