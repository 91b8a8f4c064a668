"""Helpers for tests on simulated cohorts."""

import numpy as np

import fastebm_neuro as fe

QUICK_FIT_OPTIONS = {"draws": 50, "resamples": 25, "n_jobs": 1}
SINGLE_ORDER_METHODS = ["fastebm", "refined", "gmm", "kde", "mallows"]


def fit_cohort(cohort, values=None, **options):
    """Fit a simulated cohort, with `values` replacing its own if given."""
    values = cohort.values if values is None else values
    return fe.fit(values, cohort.is_control, cohort.covariates, **options)


def fit_cohort_quickly(cohort, values=None, **options):
    return fit_cohort(cohort, values, **QUICK_FIT_OPTIONS | options)


def fit_baseline_study(groups=(652, 389, 124), **simulation_options):
    """Return a model of a study with one scan per person, and each scan's carrier status."""
    study = fe.simulate.follow_up_cohort(groups, staying=0, **simulation_options)
    return fit_cohort(study, resamples=0), study.people["carrier"]


def simulate_preclinical_cohort():
    return fe.simulate.tau_cohort((400, 250, 100), latest=0.4, seed=3)


def draw_correlated_noise(rng, n_scans, n_features=40):
    """Draw noise from 12 factors with heavy tails and skew."""
    factors = rng.standard_t(5, (n_scans, 12)) + rng.exponential(size=(n_scans, 12)) - 1
    loadings = rng.normal(size=(12, n_features)) * 0.75 ** np.arange(12)[:, None]
    loadings[0] = rng.uniform(0.7, 1.3, n_features)
    return factors @ loadings + rng.normal(size=(n_scans, n_features))
