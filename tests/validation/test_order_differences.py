"""The test for a difference in order between groups."""

import numpy as np
import pytest

import fastebm_neuro as fe
from fastebm_neuro import validation
from fastebm_neuro.atlas import desikan
from tests.support.simulated import fit_baseline_study, fit_cohort


def test_leads_are_localized_and_plotted():
    answer = validation.group_order(*fit_baseline_study(carriers_lead=1, seed=31))
    table = answer.table
    has_true_lead = desikan.load_regions()["lobe"][table.index] == "parietal"
    is_significant = table["q_value"] <= 0.05
    assert answer.yes
    assert answer.p_value < 0.01
    assert is_significant[has_true_lead].mean() > 0.7
    assert is_significant[~has_true_lead].mean() < 0.1
    # One year is 63 / 15.6 stages in this study.
    assert table["lead"][has_true_lead].mean() == pytest.approx(4, abs=1)
    assert abs(table["lead"][~has_true_lead].mean()) < 0.5
    assert (answer.kind, answer.grouping) == (validation.AnswerKind.GROUP_ORDER, "carrier")
    assert (
        "earlier in the carrier-positive group than in the carrier-negative group were: "
        in answer.text
    )
    assert "carrier\npositive\nFDR 5%" in [text.get_text() for text in fe.plot_leads(answer).texts]


def test_lead_that_is_fitted_as_pattern_is_significant():
    study = fe.simulate.follow_up_cohort((400, 300, 100), staying=0, carriers_lead=3, seed=5)
    model = fe.fit(study.values, study.is_control, study.covariates, resamples=0)
    assert model.patterns.shape[1]
    assert validation.group_order(model, study.people["carrier"]).p_value < 0.005


def test_more_advanced_group_gives_null_p_values():
    p_values = np.empty(12)
    for seed in range(12):
        model, is_carrier = fit_baseline_study((200, 120, 60), carriers_advance=4, seed=seed)
        p_values[seed] = validation.group_order(model, is_carrier).p_value
    assert np.mean(p_values <= 0.05) <= 2 / 12
    assert 0.3 < p_values.mean() < 0.7


@pytest.mark.parametrize("grouping", ["sex", "age"])
def test_error_in_covariate_coefficients_does_not_become_lead(grouping):
    study = fe.simulate.follow_up_cohort((200, 120, 60), staying=0, seed=35)
    model = fit_cohort(study, resamples=0)
    labels = study.people["sex"] if grouping == "sex" else study.people["age"] > 75
    expected = validation.group_order(model, labels)

    # Errors of about twice the coefficients' standard errors, in the z-scores of every scan
    terms = model.preprocessed.design[:, 1:]
    errors = np.random.default_rng(0).normal(0, 2 / np.sqrt(200), (terms.shape[1], 64))
    z = model.preprocessed.feature_selection.z
    z += (terms - terms.mean(0)) / terms.std(0) @ errors
    actual = validation.group_order(model, labels)

    margin = expected.table["high"] - expected.table["lead"]
    assert ((actual.table["lead"] - expected.table["lead"]) / margin).std() < 0.15
    assert actual.p_value > 0.05


def test_three_groups_with_missing_labels_and_invalid_group_counts():
    model, is_carrier = fit_baseline_study(carriers_lead=1, seed=32)
    rows = is_carrier.index
    labels = is_carrier.map({True: "c", False: "a"}).mask(~is_carrier & (rows % 2 == 0), "b")
    answer = validation.group_order(model, labels.mask(rows < 50).sample(frac=1, random_state=0))
    leads = answer.table.loc["ctx-lh-precuneus"].set_index("group")["lead"]
    assert answer.yes
    assert leads.idxmax() == "c"
    assert "had no label" in answer.text
    with pytest.raises(fe.InputError, match="up to 12 groups"):
        validation.group_order(model, rows)
    with pytest.raises(fe.InputError, match="needs 2 groups"):
        validation.group_order(model, rows < 5)
