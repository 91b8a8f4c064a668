"""Agreement with Braak staging."""

import re

import pytest
from scipy.stats import somersd

from fastebm_neuro import simulate, validation
from fastebm_neuro.atlas import desikan
from fastebm_neuro.validation.braak_agreement import BRAAK_STAGE_NUMBERS
from tests.support.simulated import fit_cohort


def test_somers_d_matches_scipy(tau_model):
    answer = validation.braak(tau_model)
    stages = desikan.load_regions()["braak"][tau_model.events.index].map(BRAAK_STAGE_NUMBERS)
    assert answer.yes
    assert f"D = {somersd(stages, tau_model.events['rank']).statistic:.2f}," in answer.text
    assert answer.table["braak_deviation"]["ctx-lh-lingual"] == "later"


def test_normal_regions_have_no_rank_and_are_late_only_if_their_stage_is_complete():
    model = fit_cohort(simulate.tau_cohort((150, 80, 20), latest=0.4, seed=1), resamples=25)
    table = validation.braak(model).table
    normal = table[~model.events["reached"][table.index]]
    assert normal[["rank", "rank_low", "rank_high"]].isna().all(axis=None)
    assert set(normal.query("braak == 'VI'")["braak_deviation"]) == {"no"}
    n_abnormal = model.events["reached"].sum()
    assert (normal["braak_deviation"] == "later").equals(normal["braak_high"] <= n_abnormal)


@pytest.mark.parametrize("seed", [9, 12])  # their percentile intervals miss both
def test_interval_contains_the_estimate_and_the_true_value(seed):
    cohort = simulate.tau_cohort(seed=seed)
    text = validation.braak(fit_cohort(cohort)).text
    estimate, low, high = map(float, re.findall(r"\d\.\d\d", text))
    stages = desikan.load_regions()["braak"][cohort.onset.index].map(BRAAK_STAGE_NUMBERS)
    assert low < estimate < high
    assert low < somersd(stages, cohort.onset).statistic < high


def test_reversed_order_does_not_agree(tau_cohort, tau_model):
    reversal = dict(zip(tau_model.order, tau_model.order[::-1], strict=True))
    reversed_model = fit_cohort(tau_cohort, tau_cohort.values.rename(columns=reversal))
    assert not validation.braak(reversed_model).yes
