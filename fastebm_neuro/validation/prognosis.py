"""Prediction of the time to an event, such as conversion to dementia, from the baseline scan."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.validation import baseline_predictors as baseline
from fastebm_neuro.validation import cox
from fastebm_neuro.validation.answer import (
    SIGNIFICANCE_LEVEL,
    Answer,
    AnswerKind,
    format_p_statement,
)
from fastebm_neuro.validation.inputs import check_values, convert_to_numbers
from fastebm_neuro.validation.kaplan_meier import CountPublisher, tabulate_curves

QUESTION = "Does baseline disease time predict conversion?"
MIN_EVENTS = 10
MIN_EVENTS_PER_TERM = 3
HAZARD_COLUMNS = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high", "p_value"]
GAIN_COLUMNS = ["concordance_gain", "concordance_gain_low", "concordance_gain_high"]
TABLE_COLUMNS = ["people", "events", *HAZARD_COLUMNS, "concordance", *GAIN_COLUMNS]
COMPARATORS = {"covariates": "the covariates alone", "meta_temporal": "the meta-temporal SUVR"}

Rows = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Prognosis(Answer):
    """An `Answer` whose `curves` are the Kaplan-Meier estimates by stage band and by subtype."""

    curves: pd.DataFrame = field(kw_only=True)


def assess_prognosis(
    model: FittedModel,
    durations: pd.Series,
    events: pd.Series,
    *,
    strata: pd.Series | None = None,
    shareable: bool = False,
) -> Prognosis:
    """Relate the time to an event to baseline disease time, stage band and subtype.

    Parameters
    ----------
    model
        A model that was fitted to the baseline scans. Cox models are adjusted for its covariates.
    durations
        Years from the scan to the event or to censoring, indexed like the fitted scans at risk.
    events
        True for an event, and False for censoring, with the same row labels.
    strata
        Labels, such as the baseline diagnosis, that each have their own baseline hazard.
    shareable
        Withhold counts that would disclose under five people, and pool the curves' times in fives.

    Returns
    -------
    Prognosis
        `p_value` is Wald's, for disease time; None if there are too few events or no finite
        estimate. `table` has hazard ratios and held-out concordances, and `curves` the
        Kaplan-Meier estimates.
    """
    outcomes = _check_outcomes(durations, events, strata)
    people = baseline.build_predictors(model, outcomes.index, "durations").join(outcomes)
    # The fit's canonical order makes the folds independent of the input's row order.
    fitted_labels = model.scans.index[model.preprocessed.row_indices]
    people = people.loc[fitted_labels[fitted_labels.isin(people.index)]]
    data = cox.SurvivalData(*(people[name].to_numpy() for name in outcomes))
    covariates = baseline.build_covariate_basis(model, people.index)
    publisher = CountPublisher(len(people), shareable)
    min_events = _get_min_events(covariates.shape[1] + 1)
    if data.events.sum() < min_events:
        rows: Rows = {"disease_time": {}}
        text = (
            f"Prognosis was not assessed: there were too few conversions (fewer than {min_events}) "
            "among the participants at risk with follow-up."
        )
        curves = tabulate_curves(data, {}, publisher)
        return Prognosis(
            AnswerKind.PROGNOSIS, QUESTION, False, text, _tabulate(rows), curves=curves
        )

    rows = _assess_continuous_predictors(people, data, covariates, publisher)
    group_masks: dict[tuple[str, str], np.ndarray] = {}
    for grouping in baseline.GROUPINGS:
        groups = baseline.assign_groups(people, grouping, data.events)
        masks = {label: (groups == label).to_numpy() for label in groups.cat.categories}
        group_masks |= {(grouping, label): mask for label, mask in masks.items()}
        # Subtypes differ in how advanced their members are, which is not an effect of subtype.
        confounders = people[["disease_time"] if grouping == "subtype" else []].to_numpy(float)
        adjustment = np.column_stack([covariates, *map(baseline.standardize_values, confounders.T)])
        rows |= _assess_groups(masks, data, adjustment, publisher)
    table = _tabulate(rows)
    result = table.loc["disease_time"]
    yes = bool(result["p_value"] <= SIGNIFICANCE_LEVEL and result["hazard_ratio"] > 1)
    text = _describe_results(table, yes, people["disease_time"].std(ddof=0))
    if len(people) < len(outcomes):
        text += " Scans that were not fitted or had no stage were excluded."
    p_value = None if np.isnan(result["p_value"]) else float(result["p_value"])
    curves = tabulate_curves(data, group_masks, publisher)
    return Prognosis(AnswerKind.PROGNOSIS, QUESTION, yes, text, table, p_value, curves=curves)


def _check_outcomes(durations: Any, events: Any, strata: Any) -> pd.DataFrame:
    """Return the columns `duration`, `event` and `stratum` (an integer code), by scan."""
    arguments = {"durations": durations, "events": events}
    if strata is not None:
        arguments["strata"] = strata
    for parameter, values in arguments.items():
        if not isinstance(values, pd.Series):
            raise UsageError(
                f"{parameter} takes a Series indexed like the fitted scans at risk, not "
                f"{type(values).__name__}."
            )
        if not values.index.is_unique:
            raise InputError(f"{parameter} has duplicate row labels. Give one row for each scan.")
        if len(values) != len(durations) or not values.index.isin(durations.index).all():
            raise InputError(
                f"{parameter} and durations have different row labels. Give both the same index."
            )
    years = convert_to_numbers(durations, "durations")
    check_values(durations, years >= 0, "durations", "a number of years, 0 or more")
    check_values(events, events.isin([True, False]), "events", "True or False")
    if strata is None:
        strata = pd.Series(0, durations.index)
    check_values(strata, strata.notna(), "strata", "a label")
    codes = pd.Series(pd.factorize(strata.astype(str), sort=True)[0], strata.index)
    return pd.DataFrame({"duration": years, "event": events.astype(bool), "stratum": codes})


def _get_min_events(term_count: int) -> int:
    return max(MIN_EVENTS, MIN_EVENTS_PER_TERM * term_count)


def _tabulate(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="predictor"), TABLE_COLUMNS, float)


def _count_outcomes(
    mask: np.ndarray, data: cox.SurvivalData, publisher: CountPublisher
) -> dict[str, float]:
    return {
        "people": publisher.count_people(mask),
        "events": publisher.count_people(mask & data.events),
    }


def _format_hazard_ratio(coefficient: float, error: float) -> dict[str, float]:
    ratios = np.exp(coefficient + Z_CRITICAL_95 * error * np.array([0, -1, 1]))
    p_value = 2 * scipy.special.ndtr(-abs(coefficient / error))
    return dict(zip(HAZARD_COLUMNS, [*ratios, p_value], strict=True))


def _assess_continuous_predictors(
    people: pd.DataFrame, data: cox.SurvivalData, covariates: np.ndarray, publisher: CountPublisher
) -> Rows:
    """Return hazard ratios per SD, concordances, and the gain of disease time over each row."""
    folds = cox.assign_folds(data.events)
    rows = {}
    risks = {}
    for name in [*baseline.CONTINUOUS_PREDICTORS, "covariates"]:
        values = people.filter([name]).to_numpy(float)  # no column for the covariates alone
        mask = ~np.isnan(values).any(axis=1)
        if data.events[mask].sum() < _get_min_events(covariates.shape[1] + 1):
            continue
        subset = data.select_rows(mask)
        standardized = map(baseline.standardize_values, values[mask].T)
        design = np.column_stack([*standardized, covariates[mask]])
        row = _count_outcomes(mask, data, publisher)
        if values.size:
            coefficients, errors = cox.fit_cox(subset, design)
            row |= _format_hazard_ratio(coefficients[0], errors[0])
        risks[name] = cox.predict_held_out_risks(subset, design, folds[:, mask])
        concordance = cox.compute_concordance(subset, risks[name], folds[:, mask])
        row["concordance"] = concordance.estimates.mean()
        if name in COMPARATORS:
            time_risks = risks["disease_time"][:, mask]
            time_concordance = cox.compute_concordance(subset, time_risks, folds[:, mask])
            gain, error = time_concordance.compute_difference(concordance)
            gains = gain + Z_CRITICAL_95 * error * np.array([0, -1, 1])
            row |= dict(zip(GAIN_COLUMNS, gains, strict=True))
        rows[name] = row
    return rows


def _assess_groups(
    masks: dict[str, np.ndarray],
    data: cox.SurvivalData,
    adjustment: np.ndarray,
    publisher: CountPublisher,
) -> Rows:
    """Return each group's hazard ratio against the first, whose own is 1 without an interval."""
    if not masks:
        return {}
    rows = {label: _count_outcomes(mask, data, publisher) for label, mask in masks.items()}
    indicators = np.column_stack(list(masks.values()))
    is_member = indicators.sum(axis=1) > 0
    design = np.column_stack([indicators[:, 1:], adjustment])[is_member]
    if data.events[is_member].sum() >= _get_min_events(design.shape[1]):
        reference, *labels = masks
        rows[reference]["hazard_ratio"] = 1
        coefficients, errors = cox.fit_cox(data.select_rows(is_member), design)
        for index, label in enumerate(labels):
            rows[label] |= _format_hazard_ratio(coefficients[index], errors[index])
    return rows


def _describe_results(table: pd.DataFrame, yes: bool, stage_sd: float) -> str:
    result = table.loc["disease_time"]
    if np.isnan(result["hazard_ratio"]):
        text = (
            "No hazard ratio could be estimated: disease time was constant or separated converters "
            "from the rest, or the Cox model did not converge."
        )
    else:
        ratio, low, high, p_value = result[HAZARD_COLUMNS]
        verb = "predicted" if yes else "did not significantly predict"
        text = (
            f"Later baseline disease time {verb} conversion (adjusted hazard ratio {ratio:.2f} per "
            f"SD of {stage_sd:.1f} stages, 95% CI {low:.2f} to {high:.2f}; "
            f"{format_p_statement(p_value)})."
        )
    comparisons = []
    for name, description in COMPARATORS.items():
        row = table.reindex([name]).iloc[0]
        gain, low, high = row[GAIN_COLUMNS]
        if np.isnan(gain):
            continue
        relation = "did not differ significantly from"
        if low > 0 or high < 0:
            relation = "was higher than" if low > 0 else "was lower than"
        comparisons.append(
            f"{relation} that of {description} ({row['concordance']:.2f}; difference "
            f"{gain:+z.3f}, 95% CI {low:+z.3f} to {high:+z.3f})"
        )
    if comparisons:
        text += f" Held-out concordance, {result['concordance']:.2f}, {', and '.join(comparisons)}."
    return text
