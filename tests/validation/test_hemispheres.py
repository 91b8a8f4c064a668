"""The laterality test."""

import numpy as np
import pytest

import fastebm_neuro as fe
from fastebm_neuro import validation
from tests.support.simulated import fit_cohort


@pytest.mark.parametrize(
    ("left_lead", "conclusion"),
    [(0.06, "earlier in the left"), (0, "did not differ"), (-0.06, "earlier in the right")],
)
def test_laterality_detects_earlier_hemisphere(left_lead, conclusion):
    cohort = fe.simulate.tau_cohort(left_lead=left_lead, seed=5)
    is_missing = np.random.default_rng(0).random(cohort.values.shape) < 0.02
    model = fit_cohort(cohort, cohort.values.mask(is_missing))
    answer = validation.laterality(model)
    assert conclusion in answer.text
    assert answer.yes == (left_lead > 0)
    ranks = model.events["rank"]
    expected = ranks["ctx-lh-insula"] - ranks["ctx-rh-insula"]
    assert answer.table["left_minus_right_rank"]["ctx-insula"] == expected


def test_permutation_test_controls_false_positive_rate():
    p_values = np.empty(40)
    for seed in range(40):
        model = fit_cohort(fe.simulate.tau_cohort((80, 50, 30), seed=seed), draws=0, resamples=0)
        p_values[seed] = validation.laterality(model, 99).table["p_value"]["all"]
    assert np.mean(p_values <= 0.05) <= 0.125
    assert 0.35 < p_values.mean() < 0.65
