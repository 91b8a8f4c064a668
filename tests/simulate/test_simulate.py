"""The simulators and their metrics."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

from fastebm_neuro import simulate
from fastebm_neuro.exceptions import UsageError


def test_misordered_matches_kendalls_tau():
    cohort = simulate.sigmoid_cohort(20, 12, 0.1)
    ranks = pd.Series(np.random.default_rng(0).permutation(12), cohort.onset.index)
    expected = kendalltau(ranks, cohort.onset).statistic
    assert 1 - 2 * cohort.misordered(ranks) == pytest.approx(expected)


def test_coverage_accepts_any_tied_rank():
    cohort = simulate.Simulated(None, None, pd.Series([1.0, 1, 2, 3]))
    events = pd.DataFrame({"rank_low": [2, 3, 3, 1], "rank_high": [2, 4, 3, 3]})
    assert cohort.compute_coverage(events) == 0.5


def test_sigmoid_cohort_is_seeded_and_its_columns_do_not_leak_the_order():
    cohort = simulate.sigmoid_cohort(100, 200, 0.2, seed=1)
    assert cohort.values.equals(simulate.sigmoid_cohort(100, 200, 0.2, seed=1).values)
    assert not cohort.values.equals(simulate.sigmoid_cohort(100, 200, 0.2, seed=2).values)
    for names in (cohort.values.columns, sorted(cohort.values)):
        assert cohort.misordered(pd.Series(range(200), names)) == pytest.approx(0.5, abs=0.1)
    assert cohort.values[cohort.is_control].stack().std() == pytest.approx(0.2, rel=0.05)


def test_copies_have_published_correlation_range():
    values = simulate.with_correlated_copies(simulate.sigmoid_cohort(4000, 50, 0.4)).values
    copies = values.filter(like="copy")
    correlations = [copy.corr(values[name.split("_")[0]]) for name, copy in copies.items()]
    assert values.shape[1] == 100
    assert 0.15 < min(correlations) < 0.3
    assert 0.85 < max(correlations) < 0.96


def test_tau_cohort_has_requested_group_sizes_and_left_lead():
    cohort = simulate.tau_cohort(left_lead=0.04)
    assert cohort.people["diagnosis"].value_counts().tolist() == [652, 389, 124]
    assert cohort.onset["ctx-rh-insula"] - cohort.onset["ctx-lh-insula"] == pytest.approx(0.04)
    assert cohort.onset.idxmin() == "ctx-lh-entorhinal"


@pytest.mark.parametrize(
    ("name", "value"), [("curve", "step"), ("regions", "aal"), ("subtypes", 5)]
)
def test_invalid_tau_cohort_argument_is_named_in_error(name, value):
    with pytest.raises(UsageError, match=f"{name} must be .*, got {value!r}"):
        simulate.tau_cohort(**{name: value})


def test_network_spread_starts_at_epicentre_and_reaches_neighbors_first():
    cohort = simulate.network_cohort((300, 300, 200), epicentre="cuneus")
    onset = cohort.onset.groupby(cohort.onset.index.str[7:]).mean().sort_values()
    assert onset.index[0] == "cuneus"
    assert onset["pericalcarine"] < onset["parsorbitalis"]
    time = cohort.people["time"]
    values = cohort.values["ctx-lh-lingual"]
    is_at_onset = (time - cohort.onset["ctx-lh-lingual"]).abs() < 0.03
    levels = [values[np.isinf(time)].mean(), values[time > 0.85].mean()]
    assert np.interp(values[is_at_onset].mean(), levels, [0, 1]) == pytest.approx(0.5, abs=0.15)


def test_late_regions_are_normal_in_preclinical_cohort():
    cohort = simulate.tau_cohort(latest=0.35)
    group_difference = cohort.values.groupby(cohort.is_control).mean().diff(-1).iloc[0]
    assert cohort.people["time"].max() < 0.35
    assert (cohort.onset == 0.35).sum() > 30
    assert group_difference["ctx-lh-entorhinal"] > 0.1
    assert abs(group_difference["ctx-lh-cuneus"]) < 0.02
