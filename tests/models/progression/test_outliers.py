"""Scans that fit no stage, in a model with known parameters."""

import numpy as np

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.outliers import Outliers
from tests.support.progression import build_parameters, compute_expected_values

PARAMETERS = build_parameters(np.linspace(50, 110, 30), 10, amplitude_sd=0.1)


def compute_misfit(values):
    scans = Observations.from_scans(values)
    return Outliers.from_mode(PARAMETERS, scans, run_e_step(PARAMETERS, scans, 2).mode).misfit


def test_scans_drawn_from_the_model_fit():
    rng = np.random.default_rng(0)
    trajectory = compute_expected_values(PARAMETERS, rng.uniform(30, 130, 500))
    values = trajectory * rng.lognormal(0, 0.1, (500, 1)) + rng.standard_t(12, trajectory.shape)
    assert (compute_misfit(values) < 1).all()


def test_each_kind_of_outlier_exceeds_the_limit():
    typical = compute_expected_values(PARAMETERS, [80])[0]
    one_feature = typical + 20 * (np.arange(30) == 29)
    every_feature = typical + np.resize([4, -4], 30)
    misfit = compute_misfit(np.array([one_feature, every_feature, 3 * typical, np.nan * typical]))
    assert (misfit[:3] > 1).all()
    assert np.isnan(misfit[3])
