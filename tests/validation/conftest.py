"""Fixtures of the validation tests."""

import pytest

import fastebm_neuro as fe
from tests.support.simulated import fit_cohort


@pytest.fixture(scope="session")
def well_ordered_model():
    return fit_cohort(fe.simulate.tau_cohort((240, 140, 70), seed=3), draws=50)
