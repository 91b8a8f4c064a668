"""Heterogeneous and treated patients in the longitudinal simulator."""

import numpy as np
import pandas as pd
import pytest

from fastebm_neuro.atlas import desikan
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.simulate import follow_up_cohort
from fastebm_neuro.simulate.heterogeneity import draw_heterogeneity


@pytest.fixture(scope="module")
def study():
    return follow_up_cohort((500, 2000, 2000), heterogeneous=True, staying=0)


@pytest.mark.parametrize("options", [{"heterogeneous": True}, {"treated": 0.5}])
def test_options_do_not_change_event_times_or_unaffected_scans(options):
    default = follow_up_cohort((60, 40, 30))
    modified = follow_up_cohort((60, 40, 30), **options)
    is_unaffected = np.isinf(default.people["time"])
    pd.testing.assert_series_equal(modified.onset, default.onset)
    pd.testing.assert_frame_equal(modified.values[is_unaffected], default.values[is_unaffected])
    assert not modified.passed[is_unaffected].any(axis=None)
    assert not np.allclose(modified.values, default.values)


def test_passed_events_match_half_rise_of_values(study):
    is_unaffected = np.isinf(study.people["time"])
    normal = study.values[is_unaffected].mean()
    plateau = study.values[study.people["time"] > 19].mean()
    is_above_half = study.values > (normal + plateau) / 2
    is_mid_stage = study.people["time"].between(4, 12)
    by_group_order = study.people[["time"]].to_numpy() >= study.onset[study.values.columns].values
    mismatch = (is_above_half != study.passed)[is_mid_stage].mean(axis=None)
    assert mismatch < 0.15
    assert mismatch < (is_above_half != by_group_order)[is_mid_stage].mean(axis=None) - 0.03


@pytest.mark.parametrize(
    ("score", "earlier", "later"),
    [
        ("neocortical_score", "precuneus", "fusiform"),
        ("posterior_score", "lateraloccipital", "middlefrontal"),
        ("left_score", "-lh-", "-rh-"),
    ],
)
def test_score_predicts_regional_contrast(study, score, earlier, later):
    contrast = study.values.filter(like=earlier).mean(axis=1)
    contrast -= study.values.filter(like=later).mean(axis=1)
    is_selected = study.people["time"].between(3, 9) & (study.people["variant"] == "typical")
    assert contrast[is_selected].corr(study.people[score]) > 0.4


def test_variants_are_a_young_minority_with_leads_of_many_years():
    rng = np.random.default_rng(0)
    regions = desikan.load_regions().loc[desikan.get_region_set("dk64")]
    age = rng.normal(72, 8, 5000)
    traits, leads = draw_heterogeneity(age, regions, rng)
    mean_leads = pd.DataFrame(leads, columns=regions.index).groupby(traits["variant"]).mean()
    is_atypical = traits["variant"] != "typical"
    assert is_atypical.mean() == pytest.approx(0.15, abs=0.02)
    assert age[is_atypical].mean() < age[~is_atypical].mean() - 4
    assert mean_leads.loc["typical"].abs().max() < 0.3
    assert mean_leads.loc["visual", "ctx-rh-cuneus"] > 6
    logopenic = mean_leads.loc["logopenic"]
    assert logopenic["ctx-lh-middletemporal"] > logopenic["ctx-rh-middletemporal"] + 4
    assert (traits[["neocortical_score", "posterior_score"]].skew() > 0.8).all()
    assert leads.mean(1) == pytest.approx(0, abs=1e-9)


def test_younger_patients_reach_higher_values(study):
    advanced = study.values[study.passed.all(axis=1)].mean(axis=1)
    assert advanced.corr(study.people["age"]) < -0.3


def test_treated_people_are_stable_or_decline():
    study = follow_up_cohort((100, 500, 1000), treated=0.4, staying=1, gap=(1, 1))
    scans = study.people.assign(suvr=study.values.mean(axis=1)).set_index("person")
    first = scans.query("visit == 0 and 5 < time < 12")
    last = scans.query("visit == 3").loc[first.index]
    change = (last["suvr"] - first["suvr"]).groupby(first["response"]).mean()
    fractions = scans["response"].value_counts(normalize=True)
    assert fractions[["stable", "declining"]].tolist() == pytest.approx([0.2, 0.2], abs=0.03)
    assert (last["time"] == first["time"]).equals(first["response"] != "untreated")
    assert change["untreated"] > 0.1
    assert change["stable"] == pytest.approx(0, abs=0.02)
    assert change["declining"] < -0.05


@pytest.mark.parametrize("treated", [-0.1, 15, np.nan])
def test_invalid_treated_fraction_raises_usage_error(treated):
    with pytest.raises(UsageError, match="treated must be a fraction"):
        follow_up_cohort(treated=treated)
