"""A protocol's entry criteria, applied to the fitted participants."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.estimators.tau_summaries import get_amyloid_positivity
from fastebm_neuro.estimators.trial_endpoints import META_TEMPORAL_SUVR
from fastebm_neuro.exceptions import UsageError, format_option, format_truncated_list


def tabulate_characteristics(cohort: Cohort) -> pd.DataFrame:
    """Return by scan the variables that a criterion can name, other than the model's results."""
    table = cohort.table.reindex(columns=["diagnosis", "age", "sex", "centiloids", "amyloid"])
    status = pd.Series(np.where(get_amyloid_positivity(table), "positive", "negative"), table.index)
    table["amyloid"] = status.where(table[["centiloids", "amyloid"]].notna().any(axis=1))
    reader_output = cohort.reader_output
    tables = [table, reader_output.demographics, reader_output.clinical]
    return pd.concat(tables, axis=1).dropna(axis=1, how="all")


def check_criteria(cohort: Cohort, criteria: Mapping[str, Any]) -> None:
    """Raise UsageError for a criterion that no fit of `cohort` could apply."""
    people = tabulate_characteristics(cohort)[cohort.table["in_fit"]]
    apply_criteria(people.assign(stage=np.nan, **{META_TEMPORAL_SUVR: np.nan}), criteria)


def apply_criteria(
    people: pd.DataFrame, criteria: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks of `people`: every criterion is known, and every criterion is met."""
    keys = people.columns.map(str).map(normalize_label)
    is_assessed = np.ones(len(people), bool)
    is_eligible = np.ones(len(people), bool)
    for name, criterion in criteria.items():
        matches = np.flatnonzero(keys == normalize_label(str(name)))
        if not len(matches):
            raise UsageError(
                f"The entry criterion {name} is not known for the fitted people. Use any of "
                f"{', '.join(map(str, people.columns[~keys.duplicated()]))}, or read another score "
                f"with {format_option('clinical')}."
            )
        values = people.iloc[:, matches[0]].infer_objects()
        is_numeric = pd.api.types.is_numeric_dtype(values)
        match_values = _match_ranges if is_numeric else _match_labels
        items = criterion.split(",") if isinstance(criterion, str) else criterion
        items = items if isinstance(items, list) else [items]
        is_assessed &= values.notna().to_numpy()
        is_eligible &= match_values(values, items, f"The entry criterion {name}")
    return is_assessed, is_assessed & is_eligible


def _match_labels(values: pd.Series, items: list[Any], location: str) -> np.ndarray:
    labels = values.astype(object).map(str).map(normalize_label)
    requested = [normalize_label(str(item)) for item in items]
    unknown = [item for item, label in zip(items, requested, strict=True) if label not in {*labels}]
    if unknown:
        raise UsageError(
            f"{location} is {unknown[0]} for no fitted person. Use any of "
            f"{format_truncated_list(sorted(map(str, values.dropna().unique())))}."
        )
    return labels.isin(requested).to_numpy()


def _match_ranges(values: pd.Series, items: list[Any], location: str) -> np.ndarray:
    numbers = values.to_numpy(float, na_value=np.nan)
    is_match = np.zeros(len(numbers), bool)
    for item in items:
        low, high = _parse_range(item, location)
        is_match |= (low <= numbers) & (numbers <= high)
    return is_match


def _parse_range(item: Any, location: str) -> tuple[float, float]:
    """Parse a number, "LOW:HIGH" or (low, high). An empty or None bound is open."""
    bounds = item.split(":") if isinstance(item, str) else item
    bounds = bounds if isinstance(bounds, list | tuple) else [bounds]
    try:
        low = -np.inf if bounds[0] in ("", None) else float(bounds[0])
        high = np.inf if bounds[-1] in ("", None) else float(bounds[-1])
    except (ValueError, TypeError, IndexError):
        low = high = np.nan
    if len(bounds) > 2 or not low <= high or np.isinf([low, high]).all():
        raise UsageError(
            f"{location} takes a number or a range LOW:HIGH, such as 20:28 or 1.3:, not {item!r}."
        )
    return low, high
