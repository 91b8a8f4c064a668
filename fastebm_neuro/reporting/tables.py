"""Format a table's headings and cells as text for an HTML page."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.utils.text import format_p_value

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
MAX_DECIMALS = 4
BOOLEAN_COLUMNS = (
    "spanned",
    "reached",
    "is_well_separated",
    "intervals_disjoint",
    "yes",
    "differs",
)
P_VALUE_COLUMNS = ("p_value", "q_value", "p_rewired", "p_smooth")
PROBABILITY_COLUMNS = (
    "probability",
    "affected_probability",
    "best_probability",
    "event_probability",
    "subtype_probability",
)
# By the name of the column of lower limits. Any other interval is a 95% CI.
INTERVAL_HEADINGS = {
    "braak_low": "Ranks expected from Braak stage",
    "difference_low": "Difference, 95% CI",
    "stage_low": "95% CrI",
}
HEADINGS = {
    "measure": "",
    "name": "Event",
    "people": "Participants",
    "share": "Proportion",
    "p": "p",
    "p_value": "p",
    "q_value": "q (FDR)",
    "rank_median": "Median",
    "rank_mean": "Mean",
    "rank_sd": "SD",
    "braak": "Braak stage",
    "braak_deviation": "Deviation from Braak stage",
    "left_minus_right_rank": "Left minus right rank",
    "spanned": "Within follow-up",
    "second": "Followed by",
    "lag": "Lag, years",
    "followed": "Affected, with follow-up",
    "median_age": "Median age at crossing",
    "first_event_years": "Years to first event",
    "outcome": "Endpoint",
    "per_arm": "Completers per arm",
    "to_enroll": "To enroll per arm",
    "with_follow_up": "Eligible, with follow-up",
    "infeasible": "Reason",
    "subtype_probability": "Mean probability",
    "is_well_separated": "Well separated",
    "tau": "Kendall's tau",
    "early_overlap": "Overlap of early events",
    "other_rank": "Rank in the other run",
    "published_rank": "Rank as published",
    "intervals_disjoint": "Disjoint intervals",
    "stage_estimate": "Stage",
    "meta_temporal_estimate": "Meta-temporal SUVR",
    "fraction_progressed": "Fraction progressed",
    "fraction_stable": "Fraction stable",
    "fraction_regressed": "Fraction regressed",
    "subtype_stability": "Subtype stability",
    "paired": "Participants with two tracers",
    "lead": "Stages earlier",
    "against": "Reference",
    "affected_probability": "Probability affected",
    "model_rank": "Rank in the model",
    "event_probability": "Probability of event",
    "refined_rank": "Mixed-model rank (95% CI)",
    "cutoff": "Cut-off, SUVR",
    "control_fraction": "Fraction of controls positive",
    "patient_fraction": "Fraction of patients positive",
    "r_squared": "R²",
    "held_out_r_squared": "Held-out R²",
    "best_probability": "Probability of best fit",
    "p_rewired": "p, rewired networks",
    "p_smooth": "p, smooth maps",
    "z_score": "Z-score",
    "years_since_first_event": "Years",
    "error": "Mean absolute error, SD",
    "carry_forward_error": "Error of carrying forward, SD",
    "stage_correlation": "Spearman's rho of stages",
    "stage_difference": "Mean absolute stage difference",
}


def format_table(
    table: pd.DataFrame, get_title: Callable[[Any], str], has_group_columns: bool = False
) -> tuple[list[str], list[tuple[str, ...]]]:
    """Return the headings and rows of `table`. The first column is `get_title` of its index.

    Adjacent columns of lower and upper limits become one. With `has_group_columns`, the column
    names are the user's group labels, and stay as they are.
    """
    headings = [_format_heading(table.index.name)]
    columns = [[get_title(name) for name in table.index]]
    upper_names = {} if has_group_columns else _find_intervals(table.columns)
    decimals = _choose_interval_decimals(table, upper_names)
    for name, column in table.items():
        if name in upper_names:
            headings.append(INTERVAL_HEADINGS.get(str(name), "95% CI"))
            limits = table[[name, upper_names[name]]].to_numpy(float)
            columns.append(_format_intervals(limits, decimals[name]))
        elif name not in upper_names.values():
            headings.append(str(name) if has_group_columns else _format_heading(name))
            columns.append(_format_column(column, decimals.get(name)))
    return headings, list(zip(*columns, strict=True))


def format_probability(probability: float) -> str:
    """Return two decimals, or a bound where they would claim certainty."""
    text = f"{probability:.2f}"
    return {"0.00": "<0.01", "1.00": ">0.99", "nan": MISSING}.get(text, text)


def format_minus_signs(text: str) -> str:
    """Replace the hyphen that starts each negative number in `text` by a minus sign."""
    return re.sub(r"(?<=[ (])-(?=\d)", MINUS, text)


def format_signed(value: float) -> str:
    return f"{value:+z.1f}".replace("-", MINUS)


def format_value(value: Any) -> str:
    """Format one value: a number gets three significant digits, or all of its integer part."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return MISSING
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else f"{value:.3g}"


def _format_heading(column_name: object) -> str:
    name = str(column_name or "")
    if name in HEADINGS:
        return HEADINGS[name]
    return name[:1].upper() + name[1:].replace("_", " ")


def _find_intervals(names: pd.Index) -> dict[Any, str]:
    """Return the name of each interval's column of upper limits, by that of its lower limits."""
    return {
        low: high
        for low, high in pairwise(map(str, names))
        if low.rpartition("_")[2] == "low" and high == low.removesuffix("low") + "high"
    }


def _choose_interval_decimals(table: pd.DataFrame, upper_names: dict[Any, str]) -> dict[Any, int]:
    """Return decimals by column name, equal for an interval and the estimate that precedes it."""
    decimals: dict[Any, int] = {}
    for previous, low in pairwise([None, *table.columns]):
        if low in upper_names:
            is_estimate = previous is not None and pd.api.types.is_numeric_dtype(table[previous])
            names = [previous, low] if is_estimate else [low]
            values = table[[*names, upper_names[low]]].to_numpy(float).ravel()
            decimals |= dict.fromkeys(names, _choose_decimals(values))
    return decimals


def _format_intervals(limits: np.ndarray, decimals: int) -> list[str]:
    """Format the rows of (n_rows, 2) `limits` as "low to high"."""
    texts = _format_numbers(limits.ravel(), decimals)
    return [
        MISSING if low == high == MISSING else f"{low} to {high}"
        for low, high in zip(texts[::2], texts[1::2], strict=True)
    ]


def _format_numbers(values: np.ndarray, decimals: int) -> list[str]:
    return [
        f"{value:z,.{decimals}f}".replace("-", MINUS) if np.isfinite(value) else MISSING
        for value in values
    ]


def _format_column(column: pd.Series, decimals: int | None) -> list[str]:
    if column.name in BOOLEAN_COLUMNS:
        return [MISSING if pd.isna(value) else format_value(bool(value)) for value in column]
    if not pd.api.types.is_numeric_dtype(column):
        return [format_value(value) for value in column]
    if column.name in P_VALUE_COLUMNS:
        return [format_p_value(value, MISSING) for value in column]
    values = column.to_numpy(float)
    if column.name in PROBABILITY_COLUMNS:
        return [format_probability(value) for value in values]
    if column.name == "cutoff":  # the digits that are applied
        return _format_numbers(values, 3)
    return _format_numbers(values, _choose_decimals(values) if decimals is None else decimals)


def _choose_decimals(values: np.ndarray) -> int:
    """Return the decimals that give the largest value three significant digits; 0 for integers."""
    magnitudes = np.abs(values[np.isfinite(values)])
    if not (magnitudes % 1).any():
        return 0
    largest = magnitudes.max()
    if 0.1 <= largest < 1:
        return 2  # enough for a proportion or a correlation
    return int(np.clip(2 - np.floor(np.log10(largest)), 0, MAX_DECIMALS))
