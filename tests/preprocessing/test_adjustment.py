"""Covariate adjustment against least squares and statsmodels."""

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.formula.api import ols

import fastebm_neuro as fe


def test_adjustment_matches_least_squares_on_controls(small_cohort):
    values = small_cohort.values.iloc[:, :4].copy()
    values.iloc[::7, 1] = np.nan
    site = pd.Series(np.resize(["b", "a", "c"], len(values)))
    model = fe.fit(values, small_cohort.is_control, small_cohort.covariates.assign(site=site))
    design = np.column_stack(
        [
            np.ones(len(site)),
            small_cohort.people["age"],
            small_cohort.people["sex"] == "M",
            site == "b",
            site == "c",
        ]
    )
    effects = model.covariate_effects()
    for name, column in values.items():
        is_used = small_cohort.is_control & column.notna()
        beta, (error,), *_ = np.linalg.lstsq(design[is_used], column[is_used])
        residuals = column - design @ beta
        np.testing.assert_allclose(
            model.zscores[name], residuals / residuals[is_used].std(), atol=1e-5
        )
        degrees = is_used.sum() - 5
        standard_errors = np.sqrt(
            np.diag(np.linalg.inv(design[is_used].T @ design[is_used])) * error / degrees
        )
        actual = effects[effects["name"] == name]
        assert actual["term"].tolist() == ["age", "sex: M - F", "site: b - a", "site: c - a"]
        np.testing.assert_allclose(actual["effect"], beta[1:], atol=1e-7)
        high = beta + stats.t.ppf(0.975, degrees) * standard_errors
        np.testing.assert_allclose(actual["high"], high[1:], atol=1e-7)


def test_covariate_effects_match_statsmodels(small_cohort):
    values = small_cohort.values.iloc[:, :3].set_axis(["whole", "gaps", "without_age"], axis=1)
    values.loc[::7, "gaps"] = np.nan
    scope = {"age": ["whole", "gaps"]}
    model = fe.fit(
        values, small_cohort.is_control, small_cohort.covariates, covariate_for=scope, draws=0
    )
    controls = values.join(small_cohort.covariates)[small_cohort.is_control]
    for name, actual in model.covariate_effects().groupby("name"):
        terms = "sex + age" if name in scope["age"] else "sex"
        ols_result = ols(f"{name} ~ {terms}", controls).fit()
        expected = np.column_stack(
            [ols_result.params, ols_result.bse, ols_result.conf_int(), ols_result.pvalues]
        )[:0:-1]
        np.testing.assert_allclose(actual.loc[:, "effect":"p_value"], expected, rtol=1e-5)
        assert (actual["controls"] == ols_result.nobs).all()
    assert len(model.covariate_effects()) == 5


def test_constant_covariate_does_not_change_fit(small_cohort):
    constant = pd.DataFrame({"sex": "F", "field": 3.0}, small_cohort.values.index)
    actual, expected = (
        fe.fit(small_cohort.values, small_cohort.is_control, covariates)
        for covariates in (constant, None)
    )
    pd.testing.assert_frame_equal(actual.events, expected.events)
