"""Comparison of two runs."""

import fastebm_neuro as fe
from fastebm_neuro import validation
from tests.support.simulated import fit_baseline_study, fit_cohort


def test_compare_accepts_same_order_and_detects_changed_ranks(well_ordered_model, tmp_path):
    model = well_ordered_model
    cohort = fe.simulate.tau_cohort((240, 140, 70), seed=4)
    model.save(tmp_path / "model.json")
    assert validation.compare(model, tmp_path).yes
    subset_model = fit_cohort(cohort, cohort.values.iloc[:, 5:])
    assert not validation.compare(subset_model, tmp_path).text.startswith("The two orders differed")

    swap = {"ctx-lh-entorhinal": "ctx-lh-precentral", "ctx-lh-precentral": "ctx-lh-entorhinal"}
    table = validation.compare(model, fit_cohort(cohort, cohort.values.rename(columns=swap))).table
    assert set(table.query("intervals_disjoint").index) == set(swap)

    reversal = dict(zip(model.order, model.order[::-1], strict=True))
    reversed_model = fit_cohort(cohort, cohort.values.rename(columns=reversal))
    assert not validation.compare(model, reversed_model).yes


def test_compare_rejects_other_subtype_and_is_inconclusive_without_intervals():
    cohort = fe.simulate.tau_cohort(subtypes=2, seed=34)
    models = []
    for subtype in (0, 1):
        rows = cohort.people["subtype"] == subtype
        models.append(fe.fit(cohort.values[rows], cohort.is_control[rows], cohort.covariates[rows]))
    answer = validation.compare(*models)
    assert not answer.yes
    assert answer.text.startswith("The two orders differed. ")
    assert "occipital" in answer.text
    assert answer.table[["rank", "other_rank"]].corr("kendall").iloc[0, 1] > 0.7
    model_without_intervals, _ = fit_baseline_study()
    assert "inconclusive" in validation.compare(models[0], model_without_intervals).text
