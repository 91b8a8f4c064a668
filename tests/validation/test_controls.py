"""Prevalence of disease in the control group."""

import numpy as np
import pytest

import fastebm_neuro as fe
from fastebm_neuro import validation
from tests.support.simulated import fit_cohort


@pytest.mark.parametrize(("affected_fraction", "expected_yes"), [(0.1, True), (0.45, False)])
def test_reference_group_estimates_affected_fraction(affected_fraction, expected_yes):
    cohort = fe.simulate.tau_cohort((300, 150, 80), affected_controls=affected_fraction)
    is_affected = np.isfinite(cohort.people["time"])
    answer = validation.reference_group(fit_cohort(cohort, draws=0), is_affected)
    fractions = answer.table["share"]
    assert answer.yes == expected_yes
    assert fractions["amyloid-negative"] < 0.05
    # About a quarter of the affected controls are too early to detect.
    assert fractions["all controls"] == pytest.approx(affected_fraction * 0.75, abs=0.1)
