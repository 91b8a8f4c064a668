"""Prediction of the annual change in clinical scores from the baseline scan."""

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.validation import baseline_predictors as baseline
from fastebm_neuro.validation.answer import (
    SIGNIFICANCE_LEVEL,
    Answer,
    AnswerKind,
    choose_interval_decimals,
    format_p_statement,
)
from fastebm_neuro.validation.inputs import check_values, convert_to_numbers
from fastebm_neuro.validation.mixed_slopes import fit_mixed_slopes

QUESTION = "Does baseline disease time predict change in clinical scores?"
MIN_PEOPLE = 20
MIN_PEOPLE_PER_TERM = 3
SLOPE_COLUMNS = ["slope", "slope_low", "slope_high"]
EFFECT_COLUMNS = ["slope_difference", "slope_difference_low", "slope_difference_high", "p_value"]
TABLE_COLUMNS = ["people", *SLOPE_COLUMNS, *EFFECT_COLUMNS]


def assess_score_slopes(model: FittedModel, scores: pd.DataFrame, years: pd.Series) -> Answer:
    """Relate each score's annual change to baseline disease time, stage band and subtype.

    Parameters
    ----------
    model
        A model that was fitted to the baseline scans. Slopes are adjusted for its covariates.
    scores
        A column for each score and a row for each visit, labelled by the person's fitted scan.
        NaN is missing. A score that is a feature or a covariate of `model` is not analysed.
    years
        The time of each visit since that scan, with the index of `scores`.

    Returns
    -------
    Answer
        `table` is indexed by `clinical_score` and `predictor`. `p_value` is the smallest for
        disease time, with Bonferroni's correction; None if no score has enough follow-up.
    """
    if not isinstance(scores, pd.DataFrame) or not isinstance(years, pd.Series):
        raise UsageError("scores takes a DataFrame and years a Series, with a row for each visit.")
    if not years.index.equals(scores.index):
        raise InputError("years and scores have different row labels. Give both the same index.")
    times = convert_to_numbers(years, "years")
    check_values(years, times.notna(), "years", "a finite number")
    predictors = baseline.build_predictors(model, scores.index, "scores")
    fitted_names = [*model.events.index, *model.preprocessed.scans.covariates]
    fitted_keys = set(map(normalize_label, fitted_names))
    rows: dict[tuple[object, str], dict[str, float]] = {}
    sentences = []
    for name, column in scores.items():
        if normalize_label(name) in fitted_keys:
            sentences.append(f"{name} was not an outcome, since the model was fitted to it.")
            continue
        values = convert_to_numbers(column, f"scores[{name!r}]")
        visits = times.to_frame("time").assign(value=values.to_numpy()).dropna()
        score_rows = _assess_score(model, predictors, visits[visits.index.isin(predictors.index)])
        rows |= {(name, predictor): row for predictor, row in score_rows.items()}
        sentences.append(_describe_score(str(name), score_rows.get("disease_time")))
    index = pd.MultiIndex.from_tuples(list(rows), names=["clinical_score", "predictor"])
    table = pd.DataFrame(list(rows.values()), index, TABLE_COLUMNS, float)
    p_values = table["p_value"][index.get_level_values("predictor") == "disease_time"].dropna()
    p_value = float(min(p_values.min() * len(p_values), 1)) if len(p_values) else None
    yes = p_value is not None and p_value <= SIGNIFICANCE_LEVEL
    conclusion = "Change in clinical scores was not assessed."
    if p_value is not None:
        verb = "predicted" if yes else "did not significantly predict"
        conclusion = (
            f"Baseline disease time {verb} change in clinical scores "
            f"({format_p_statement(p_value)})."
        )
    text = replace_variable_headers(" ".join([conclusion, *sentences]))
    return Answer(AnswerKind.SCORE_SLOPES, QUESTION, yes, text, table, p_value)


def _assess_score(
    model: FittedModel, predictors: pd.DataFrame, visits: pd.DataFrame
) -> dict[str, dict[str, float]]:
    """Return the rows of one score, from the people who have it at two or more times."""
    distinct_counts = visits.groupby(level=0).nunique().reindex(predictors.index)
    is_followed = distinct_counts["time"] > 1
    # A baseline value that a merge copied to every row has no slope.
    if (distinct_counts["value"][is_followed] > 1).sum() < MIN_GROUP_SIZE:
        return {}
    people = predictors[is_followed]
    rows = {}
    for name in baseline.CONTINUOUS_PREDICTORS:
        values = people[name].dropna().astype(float)
        if len(values):
            terms = values.to_frame().apply(baseline.standardize_values, raw=True)
            if fit := _fit_slopes(model, terms, visits):
                rows[name] = {"people": len(values)} | fit.tabulate_effect(0)
    for grouping in baseline.GROUPINGS:
        groups = baseline.assign_groups(people, grouping, np.ones(len(people), bool)).dropna()
        if groups.empty:
            continue
        terms = pd.get_dummies(groups, drop_first=True, dtype=float)
        if grouping == "subtype":
            disease_time = people["disease_time"][groups.index].to_numpy()
            terms["disease_time"] = baseline.standardize_values(disease_time)
        if fit := _fit_slopes(model, terms, visits):
            for index, (label, count) in enumerate(groups.value_counts(sort=False).items()):
                rows[label] = {"people": count} | fit.tabulate_group(index)
    return rows


class _SlopeFit:
    """Effects on the slope: that of the intercept, of each term, and then of the covariates."""

    def __init__(self, effects: np.ndarray, covariance: np.ndarray, person_count: int) -> None:
        self._effects = effects
        self._covariance = covariance
        self._degrees_of_freedom = person_count - len(effects)

    def tabulate_effect(self, term_index: int) -> dict[str, float]:
        return dict(zip(EFFECT_COLUMNS, self._test_sum([term_index + 1]), strict=True))

    def tabulate_group(self, group_index: int) -> dict[str, float]:
        """Return the group's slope at the mean covariates, and its difference from group 0."""
        slope = dict(zip(SLOPE_COLUMNS, self._test_sum([*{0, group_index}])[:3], strict=True))
        return slope | (self.tabulate_effect(group_index - 1) if group_index else {})

    def _test_sum(self, indices: list[int]) -> list[float]:
        """Return the sum of the effects at `indices`, its 95% CI and its p-value."""
        estimate = self._effects[indices].sum()
        error = np.sqrt(max(self._covariance[np.ix_(indices, indices)].sum(), 1e-300))
        margin = error * scipy.special.stdtrit(self._degrees_of_freedom, 0.975)
        p_value = 2 * scipy.special.stdtr(self._degrees_of_freedom, -abs(estimate) / error)
        return [estimate, estimate - margin, estimate + margin, p_value]


def _fit_slopes(model: FittedModel, terms: pd.DataFrame, visits: pd.DataFrame) -> _SlopeFit | None:
    """Fit the people in `terms`. Return None if they are too few, or there is no estimate."""
    covariates = baseline.build_covariate_basis(model, terms.index)
    design = np.column_stack([np.ones(len(terms)), terms, covariates])
    visits = visits[visits.index.isin(terms.index)]
    min_people = max(MIN_PEOPLE, MIN_PEOPLE_PER_TERM * design.shape[1])
    if len(terms) < min_people or visits["value"].nunique() < 2:
        return None
    effects, covariance = fit_mixed_slopes(
        terms.index.get_indexer(visits.index),
        visits["time"].to_numpy(),
        visits["value"].to_numpy(),
        design,
    )
    return None if np.isnan(effects).any() else _SlopeFit(effects, covariance, len(terms))


def _describe_score(name: str, row: dict[str, float] | None) -> str:
    if row is None:
        return (
            f"{name} had no estimate: too few participants had repeat values that changed, or the "
            "mixed model could not be fitted."
        )
    effect, low, high, _ = (row[column] for column in EFFECT_COLUMNS)
    spec = f"+z.{choose_interval_decimals(high - low)}f"
    return (
        f"Per SD of disease time, the annual change in {name} differed by {effect:{spec}} (95% CI "
        f"{low:{spec}} to {high:{spec}}; {row['people']:,} participants)."
    )
