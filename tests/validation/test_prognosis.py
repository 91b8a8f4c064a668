"""Prognosis against partial likelihoods, product limits and pair counts worked out here."""

import numpy as np
import pandas as pd
import pytest
import scipy
from statsmodels.regression.mixed_linear_model import MixedLM

import fastebm_neuro as fe
from fastebm_neuro.validation import (
    assess_prognosis,
    assess_score_slopes,
    baseline_predictors,
    cox,
    prognosis,
)
from fastebm_neuro.validation.mixed_slopes import fit_mixed_slopes


@pytest.fixture(scope="module")
def people(well_ordered_model):
    """Staged scans with outcomes whose hazard increases with the stage."""
    table = well_ordered_model.scans.join(well_ordered_model.preprocessed.scans.covariates)
    table = table.dropna(subset=["stage", "score"])[:300]
    rng = np.random.default_rng(0)
    event_years = rng.exponential(9, len(table)) / np.exp(table["stage_mean"] / 30)
    end_years = rng.uniform(1, 6, len(table))
    return table.assign(
        years=np.minimum(event_years, end_years),
        event=event_years <= end_years,
        stratum=rng.integers(2, size=len(table)),
        male=table["sex"] == "M",
        z=scipy.stats.zscore(table["stage_mean"]),
    )


@pytest.fixture(scope="module")
def result(well_ordered_model, people):
    return assess_prognosis(
        well_ordered_model, people["years"], people["event"], strata=people["stratum"]
    )


def maximize_partial_likelihood(people, design, ridge=0):
    """Return the coefficients and their standard errors, for untied times."""
    years, strata, events = (people[name].to_numpy() for name in ("years", "stratum", "event"))
    is_at_risk = (years >= years[events, None]) & (strata == strata[events, None])
    design = np.asarray(design, float)
    beta = np.zeros(design.shape[1])
    for _ in range(15):
        weights = is_at_risk * np.exp(design @ beta)
        weights /= weights.sum(1, keepdims=True)
        means = weights @ design
        information = (design.T * weights.sum(0)) @ design - means.T @ means
        covariance = np.linalg.inv(information + ridge * np.eye(len(beta)))
        beta += 0.7 * covariance @ ((design[events] - means).sum(0) - ridge * beta)
    return beta, np.sqrt(np.diag(covariance))


def select_band(people, label):
    bounds = list(map(int, label.split()[1].split("\N{EN DASH}")))
    return people["stage"].between(bounds[0], bounds[-1])


def test_hazard_ratios_maximize_the_partial_likelihood(result, people):
    columns = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]
    bands = result.table.filter(like="Stage", axis=0).index
    assert len(bands) > 2
    for rows, terms in [
        (["disease_time"], [people["z"]]),
        (bands[1:], [select_band(people, label) for label in bands[1:]]),
    ]:
        design = np.column_stack([*terms, people["age"] - 70, people["male"]])
        beta, errors = maximize_partial_likelihood(people, design)
        expected = np.exp(beta[:-2, None] + 1.96 * np.outer(errors[:-2], [0, -1, 1]))
        np.testing.assert_allclose(result.table.loc[rows, columns], expected, rtol=1e-3)
    assert result.yes
    assert "was higher than that of the covariates alone" in result.text


def test_curves_are_product_limits(result, people):
    for label, curve in result.curves.dropna(subset="survival").groupby("group"):
        group = people[select_band(people, label)]
        event_years = group["years"][group["event"]].to_numpy()
        at_risk = (group["years"].to_numpy() >= event_years[:, None]).sum(1)
        for row in curve.itertuples():
            counts = at_risk[event_years <= row.years]
            assert row.at_risk == (group["years"] >= row.years).sum()
            assert row.survival == pytest.approx(np.prod(1 - 1 / counts))
            if 0 < row.survival < 1:
                error = np.sqrt(np.sum(1 / counts / (counts - 1))) / -np.log(row.survival)
                assert row.survival_low == pytest.approx(row.survival ** np.exp(1.96 * error), 1e-3)


def test_concordance_counts_held_out_pairs(people):
    design = np.column_stack([people["z"], people["male"]])
    data = cox.SurvivalData(*(people[name].to_numpy() for name in ("years", "event", "stratum")))
    folds = cox.assign_folds(data.events)[:2]
    risks = cox.predict_held_out_risks(data, design, folds)
    scores = [[], []]
    for repeat, fold in np.ndindex(2, cox.N_FOLDS):
        is_test = folds[repeat] == fold
        beta, _ = maximize_partial_likelihood(people[~is_test], design[~is_test], cox.RIDGE)
        np.testing.assert_allclose(risks[repeat, is_test], design[is_test] @ beta, atol=1e-3)
        test = people[["years", "event", "stratum"]].assign(risk=risks[repeat])[is_test]
        pairs = test[test["event"]].merge(test, on="stratum").query("years_x < years_y")
        scores[repeat] += list(
            (pairs["risk_x"] > pairs["risk_y"]) + (pairs["risk_x"] == pairs["risk_y"]) / 2
        )
    estimates = cox.compute_concordance(data, risks, folds).estimates
    np.testing.assert_allclose(estimates, list(map(np.mean, scores)))


def test_shareable_curves_have_no_step_under_five_people(well_ordered_model, people, result):
    shuffled = people.sample(frac=1, random_state=0)
    shared = assess_prognosis(
        well_ordered_model,
        shuffled["years"],
        people["event"],
        strata=people["stratum"],
        shareable=True,
    )
    pd.testing.assert_frame_equal(shared.table, result.table)
    assert shared.curves["group"].nunique() > 2
    for label, curve in shared.curves.groupby("group"):
        exit_counts = -np.diff([*curve["at_risk"], 0])
        event_counts = (curve["at_risk"] * -curve["survival"].pct_change()).round(6)
        for counts in (exit_counts, event_counts, exit_counts - event_counts):
            assert not ((counts > 0) & (counts < 5)).any()
        exact = result.curves[result.curves["is_tick"] & (result.curves["group"] == label)]
        errors = curve["at_risk"][curve["is_tick"]].to_numpy() - exact["at_risk"]
        assert errors.abs().max() <= 8
    figure = fe.plot_kaplan_meier(shared.curves)
    assert len(figure.axes[0].lines) == shared.curves["group"].nunique()
    assert f"{shared.table['people']['Stage 0']:.0f}" in [text.get_text() for text in figure.texts]


def test_better_suvr_is_reported_as_such(well_ordered_model, people):
    suvr = well_ordered_model.tau_summaries["meta_temporal_suvr"][people.index]
    years = np.random.default_rng(0).exponential(size=len(suvr)) / np.exp(8 * suvr.clip(upper=1.6))
    answer = assess_prognosis(well_ordered_model, years, years < years.median())
    assert "was lower than that of the meta-temporal SUVR" in answer.text


def test_few_events_and_separation_give_no_hazard_ratio(well_ordered_model, people):
    few = assess_prognosis(
        well_ordered_model, people["years"], people["event"] & (people["event"].cumsum() < 10)
    )
    assert "too few conversions" in few.text
    assert few.p_value is None
    assert few.table.isna().all(axis=None)
    is_advanced = people["stage_mean"].rank(ascending=False, method="first") <= 12
    years = (100 - people["stage_mean"]).where(is_advanced, 200)
    separated = assess_prognosis(well_ordered_model, years, is_advanced)
    assert separated.p_value is None
    assert separated.table.loc["disease_time", prognosis.HAZARD_COLUMNS].isna().all()


def test_separation_by_a_covariate_leaves_the_hazard_ratio(well_ordered_model, people):
    answer = assess_prognosis(well_ordered_model, people["years"], people["event"] & people["male"])
    men = people[people["male"]].assign(stratum=0)
    beta, _ = maximize_partial_likelihood(men, np.column_stack([men["z"], men["age"] - 70]))
    assert answer.table["hazard_ratio"]["disease_time"] == pytest.approx(np.exp(beta[0]), 1e-3)


def test_subtypes_are_compared_at_equal_disease_time(well_ordered_model, people, monkeypatch):
    subtype = (1.0 + (people["stage"] + 40 * people["stratum"] > 45)).where(people["stage"] > 0)
    build_predictors = baseline_predictors.build_predictors
    monkeypatch.setattr(
        baseline_predictors,
        "build_predictors",
        lambda *arguments: build_predictors(*arguments).assign(subtype=subtype),
    )
    answer = assess_prognosis(well_ordered_model, people["years"], people["event"])
    typed = people.assign(stratum=0, second=subtype == 2, age=people["age"] - 70)[subtype.notna()]
    beta, _ = maximize_partial_likelihood(typed, typed[["second", "z", "age", "male"]])
    assert answer.table["hazard_ratio"]["Subtype 2"] == pytest.approx(np.exp(beta[0]), 1e-3)
    assert len(fe.plot_kaplan_meier(answer.curves, "subtype").axes[0].lines) == 2


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda years, events: (years.to_numpy(), events), "durations takes a Series"),
        (lambda years, events: (-years, events), "0 or more"),
        (lambda years, events: (years.where(events), events), "durations is nan"),
        (lambda years, events: (years, events * 2), "events is 2"),
        (lambda years, events: (years, events[1:]), "different row labels"),
        (lambda years, events: (years.rename(str), events.rename(str)), "model.scans lacks"),
    ],
)
def test_invalid_outcomes_raise_input_error(well_ordered_model, people, transform, message):
    with pytest.raises(fe.InputError, match=message):
        assess_prognosis(well_ordered_model, *transform(people["years"], people["event"]))


def test_mixed_slopes_match_mixedlm_and_a_jackknife():
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(30), rng.normal(size=30)])
    person = np.repeat(np.arange(30), rng.integers(2, 6, 30))
    times = rng.uniform(0, 4, len(person))
    effects = rng.normal(design[:, [1]] * [1, -0.5], [2, 1])[person]
    values = rng.normal(effects[:, 0] + effects[:, 1] * times, 0.7)
    slopes, covariance = fit_mixed_slopes(person, times, values, design)

    fixed = np.hstack([design[person], design[person] * times[:, None]])
    random = fixed[:, [0, 2]]
    expected = MixedLM(values, fixed, person, random).fit()
    np.testing.assert_allclose(slopes, expected.fe_params[2:], atol=1e-3)
    variance = random @ expected.cov_re @ random.T * (person[:, None] == person)
    precision = np.linalg.inv(variance + expected.scale * np.eye(len(person)))
    shifts = []
    for index in range(30):
        weighted = fixed.T @ precision * (person != index)
        shifts.append(
            (np.linalg.solve(weighted @ fixed, weighted @ values) - expected.fe_params)[2:]
        )
    np.testing.assert_allclose(covariance, np.transpose(shifts) @ shifts, rtol=0.01, atol=1e-5)


def test_score_slopes_match_least_squares_of_balanced_visits(well_ordered_model, people):
    """With the same visits for everyone, the estimates are a regression of personal slopes."""
    rng = np.random.default_rng(2)
    years = np.arange(4.0)
    values = rng.normal(28 + np.outer(rng.normal(-0.4 * people["z"], 0.3), years))
    feature = well_ordered_model.order[0]
    scores = pd.DataFrame(
        {"MMSE": values.ravel(), feature: values.ravel(), "copied": values[:, 0].repeat(4)},
        people.index.repeat(4),
    )
    times = pd.Series(np.tile(years, len(people)), scores.index)
    answer = assess_score_slopes(well_ordered_model, scores, times)
    assert set(answer.table.index.get_level_values(0)) == {"MMSE"}
    assert f"{feature} was not an outcome" in answer.text
    assert "copied had no estimate" in answer.text
    assert answer.yes

    table = answer.table.loc["MMSE"]
    slopes = np.polyfit(years, values.T, 1)[0]
    covariates = scipy.stats.zscore(people[["age", "male"]].to_numpy(float))
    design = np.column_stack([people["z"], np.ones(len(people)), covariates])
    expected = np.linalg.lstsq(design, slopes)[0][0]
    assert table["slope_difference"]["disease_time"] == pytest.approx(expected)
    bands = table.filter(like="Stage", axis=0)
    design = np.column_stack([*(select_band(people, label) for label in bands.index), covariates])
    np.testing.assert_allclose(bands["slope"], np.linalg.lstsq(design, slopes)[0][:-2], atol=1e-8)
