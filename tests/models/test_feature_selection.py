"""Feature selection in early cohorts and in cohorts without disease."""

import numpy as np
import pytest

import fastebm_neuro as fe
from fastebm_neuro.models.feature_selection import infer_directions
from tests.support.simulated import (
    QUICK_FIT_OPTIONS,
    SINGLE_ORDER_METHODS,
    draw_correlated_noise,
    fit_cohort_quickly,
    simulate_preclinical_cohort,
)


@pytest.fixture(scope="module")
def preclinical_cohort():
    return simulate_preclinical_cohort()


@pytest.fixture(scope="module")
def unaffected_regions():
    """Regions in which nobody in the preclinical cohort has 1% of the full increase."""
    onset = fe.simulate.tau_cohort((400, 250, 100), seed=3).onset
    return onset.index[onset > 0.65]


@pytest.mark.parametrize("method", SINGLE_ORDER_METHODS)
def test_unaffected_regions_tie_for_last_rank(preclinical_cohort, unaffected_regions, method):
    model = fit_cohort_quickly(preclinical_cohort, method=method)
    events = model.events
    n_selected = events["reached"].sum()
    assert len(unaffected_regions) > 10
    assert not events["reached"][unaffected_regions].any()
    assert events["reached"][preclinical_cohort.onset < 0.3].all()
    unselected = events.query("not reached")[["rank", "rank_low", "rank_high"]]
    assert (unselected == [64, n_selected + 1, 64]).all(axis=None)
    assert events.query("reached")["rank_high"].max() <= n_selected
    assert model.scans["stage"].max() <= n_selected
    assert preclinical_cohort.misordered(events["rank"]) < 0.06


@pytest.mark.parametrize("seed", range(2))
def test_default_outperforms_published_method_on_network_spread(seed):
    cohort = fe.simulate.network_cohort(latest=0.6, seed=seed)
    model = fit_cohort_quickly(cohort)
    published_events = fit_cohort_quickly(cohort, as_published=True).events
    default_error = cohort.misordered(model.events["rank"])
    assert default_error < 0.1
    assert cohort.misordered(published_events["rank"]) > 2 * default_error
    assert published_events["reached"].equals(model.events["reached"])
    assert not fe.validation.against_published(model).yes


def test_default_matches_published_method_on_advanced_cohort(tau_cohort, tau_model):
    published_model = fit_cohort_quickly(tau_cohort, as_published=True)
    published_error = tau_cohort.misordered(published_model.events["rank"])
    assert tau_cohort.misordered(tau_model.events["rank"]) <= published_error
    assert tau_model.events["reached"].all()
    assert not len(tau_model.left_out)
    assert fe.validation.against_published(tau_model).yes
    assert fe.validation.against_published(published_model).yes


def test_small_group_offset_does_not_select_features(preclinical_cohort, unaffected_regions):
    values = preclinical_cohort.values.add(0.02 * ~preclinical_cohort.is_control, axis=0)
    events = fit_cohort_quickly(preclinical_cohort, values).events
    assert events["reached"][unaffected_regions].mean() < 0.1
    assert preclinical_cohort.misordered(events["rank"]) < 0.08


@pytest.mark.parametrize(
    ("n_controls", "patient_age_offset", "patient_noise_ratio"),
    [(100, 0, 1), (100, 15, 1), (100, 0, 1.4), (20, 0, 1)],
    ids=["balanced", "older patients", "noisier patients", "few controls"],
)
def test_false_positive_rate_without_disease(n_controls, patient_age_offset, patient_noise_ratio):
    is_control = np.arange(200) < n_controls
    noise_scale = np.where(is_control, 1, patient_noise_ratio)[:, None]
    n_false_positives = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        age = rng.normal(70 + patient_age_offset * ~is_control, 5)
        values = draw_correlated_noise(rng, 200) * noise_scale + 0.05 * age[:, None]
        model = fe.fit(values, is_control, age, direction=1, draws=0, resamples=0)
        n_false_positives += model.events["reached"].any()
    assert n_false_positives <= 2


@pytest.mark.parametrize("method", SINGLE_ORDER_METHODS)
def test_empty_selection_gives_no_order_and_stage_zero(method, tmp_path):
    values = draw_correlated_noise(np.random.default_rng(1), 300)
    path = tmp_path / "model.json"
    fe.fit_subtypes(values, np.arange(300) < 150, method=method, **QUICK_FIT_OPTIONS).save(path)
    model = fe.load(path)
    assert model.order == []
    assert model.ranks.empty
    assert (model.events["rank"] == 40).all()
    stages = model.stage(values + 0.5).dropna(subset="stage")
    assert len(stages) > 290
    assert not stages[["stage_high", "affected_probability"]].any(axis=None)
    with pytest.raises(fe.InputError, match="no order"):
        fe.plot_ranks(model.events)


@pytest.mark.parametrize("method", SINGLE_ORDER_METHODS)
def test_single_abnormal_feature_is_ordered_and_staged(method):
    is_control = np.arange(200) < 100
    values = np.random.default_rng(0).normal(size=(200, 6))
    values[150:, 2] += 6
    options = QUICK_FIT_OPTIONS | {"merge_correlated": method in ("fastebm", "refined")}
    model = fe.fit(values, is_control, method=method, **options)
    assert model.events["rank"].tolist() == [6, 6, 1, 6, 6, 6]
    assert (model.scans["stage"] == (np.arange(200) >= 150)).mean() > 0.95


def test_direction_of_late_feature_is_inferred_from_advanced_patients():
    rng = np.random.default_rng(0)
    time = rng.uniform(0, 1, 100)
    directions = rng.choice([-1, 1], 200)
    onsets = np.r_[np.linspace(0, 0.9, 100), np.full(100, np.sort(time)[-9])]
    z = directions * (2.5 * (time[:, None] > onsets) + rng.normal(size=(100, 200)))
    z[:, -20:] -= 0.25 * directions[-20:]  # an error in the controls' mean
    assert (np.sign(z.sum(0)) != directions).sum() > 5
    assert (infer_directions(z) != directions).sum() <= 2
