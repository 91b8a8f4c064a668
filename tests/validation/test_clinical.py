"""Association of stage with clinical measures."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from statsmodels.formula.api import ols

import fastebm_neuro as fe
from fastebm_neuro import validation


def test_auc_and_partial_correlation_match_scipy_and_statsmodels(tau_cohort, tau_model):
    rng = np.random.default_rng(1)
    people = tau_cohort.people.join(tau_model.scans)
    people["disease_score"] = rng.normal(30 - 8 * people["time"].clip(0), 2)
    people["age_score"] = rng.normal(people["age"], 1)
    scores = people[["disease_score", "age_score"]]
    answer = validation.stage_meaning(tau_model, people["diagnosis"], scores)
    assert answer.yes

    cases = people.query("diagnosis == 'MCI'")["stage"]
    controls = people.query("diagnosis == 'CN'")["stage"]
    expected_auc = mannwhitneyu(cases, controls)[0] / len(cases) / len(controls)
    estimates = answer.table["stage_estimate"]
    assert estimates["AUC, MCI against controls"] == pytest.approx(expected_auc)

    fit = ols("disease_score ~ stage + age + sex", people).fit()
    expected_r = fit.tvalues["stage"] / np.sqrt(fit.tvalues["stage"] ** 2 + fit.df_resid)
    assert estimates["Partial correlation with disease_score"] == pytest.approx(expected_r)
    age_row = answer.table.loc["Partial correlation with age_score"]
    assert age_row["low"] < 0 < age_row["high"]

    permuted_labels = rng.permutation(tau_cohort.is_control)
    null_model = fe.fit(tau_cohort.values, permuted_labels, direction=1, draws=0)
    assert not validation.stage_meaning(null_model).yes
