"""The years from one feature's rise to another's, such as from tau to atrophy in one region."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.estimators.person_tables import build_interval_frame
from fastebm_neuro.exceptions import InputError, UsageError, format_suggestion
from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.timeline import TYPICAL_SCORE_SD

N_YEARS = 400  # points on which the curves are tabulated
N_ITERATIONS = 15
# The first half of a rise depends least on its height, which is uncertain until it levels off.
RISE_FRACTIONS = np.linspace(0.1, 0.5, 5)
NORMAL_YEAR = -1000.0  # before any curve rises
MAX_INFLATION = 4.0  # of the standard error; beyond it, a delay and a smaller rise look alike


def tabulate_lags(parameters: TimelineParameters, features: pd.Index, pairs: Any) -> pd.DataFrame:
    """Implement `Timeline.compute_lags`. `features` are in the order of the course's arrays."""
    pairs = _check_pairs(pairs, features)
    events = parameters.events.reindex(features)
    event_years = events["years"].where(events["spanned"].astype(bool)).to_numpy(float)
    start, end = parameters.spanned_years
    years = np.linspace(start - (end - start), end, N_YEARS)
    values = parameters.course.compute_typical_values(np.r_[NORMAL_YEAR, years])
    increases = (values[1:] - values[0]).T
    last_year = _find_advanced_year(years, increases, event_years)

    def compute_axis_variance(duration: Any) -> Any:
        return parameters.log_scale_sd**2 * (end - start) * np.abs(duration)

    delays = np.zeros((0, len(features)))  # in years, for one SD of each typical pattern score
    if isinstance(parameters.course, Course):
        model = parameters.course.parameters
        delays = TYPICAL_SCORE_SD * model.timing_patterns / model.rate

    def compute_pattern_variance(first: Any, second: Any) -> Any:
        return ((delays.T[second] - delays.T[first]) ** 2).sum(axis=-1)

    # The errors of the time axis and of the typical pattern scores are common to both events, so
    # only that between them remains. That of a curve's form is not: two measures differ in form.
    variance = ((events["years_high"] - events["years"]).to_numpy(float) / Z_CRITICAL_95) ** 2
    first_event = np.nanargmin(events["years"].to_numpy(float))
    variance = (variance - compute_pattern_variance(first_event, slice(None))).clip(0)
    own_variance = np.maximum(variance - compute_axis_variance(event_years), variance / 4)
    indices = np.column_stack([features.get_indexer(x) for x in (pairs.keys(), pairs.values())])
    lag = np.full(len(pairs), np.nan)
    sd = lag.copy()
    for row, pair in enumerate(indices):
        if not np.isnan(event_years[pair]).any():
            lag[row], inflation = _solve_lag(years, increases[pair], last_year)
            common_variance = compute_axis_variance(lag[row]) + compute_pattern_variance(*pair)
            sd[row] = np.sqrt(inflation**2 * own_variance[pair].sum() + common_variance)
    table = build_interval_frame("lag", lag, lag - Z_CRITICAL_95 * sd, lag + Z_CRITICAL_95 * sd)
    table.insert(0, "second", list(pairs.values()))
    return table.set_axis(pd.Index(list(pairs), name="name", tupleize_cols=False))


def _check_pairs(pairs: Any, features: pd.Index) -> dict[Any, Any]:
    if not isinstance(pairs, Mapping | pd.Series) or not len(pairs):
        raise UsageError(
            "pairs takes a mapping from each first feature to its second, such as "
            f"{{'ctx-lh-entorhinal': 'lh_entorhinal_thickness'}}, not {pairs!r:.80}."
        )
    pairs = dict(pairs)
    unknown = [name for name in [*pairs, *pairs.values()] if name not in list(features)]
    if unknown:
        raise InputError(
            f"pairs names {unknown[0]}, which is no feature of this timeline"
            f"{format_suggestion(str(unknown[0]), features.map(str))}. Fit both measures together."
        )
    return pairs


def _find_advanced_year(years: np.ndarray, increases: np.ndarray, event_years: np.ndarray) -> float:
    """Return the year of the most advanced scans, when the rises are twice those at the events."""
    distance = np.zeros(len(years))
    for trajectory, event_year in zip(increases, event_years, strict=True):
        if not np.isnan(event_year):
            distance += (trajectory / max(np.interp(event_year, years, trajectory), 1e-9) - 2) ** 2
    return float(years[distance.argmin()])


def _solve_lag(years: np.ndarray, increases: np.ndarray, last_year: float) -> tuple[float, float]:
    """Return the lag between two (2, len(years)) `rises`, and the inflation of its error.

    The later curve is read up to `last_year`, and the earlier one up to the lag before that, so
    that both have made the same part of their course. The lag is their mean distance at
    RISE_FRACTIONS of what they have then risen.
    """

    def update_lag(lag: float) -> float:
        ends = last_year - np.array([max(lag, 0), max(-lag, 0)])
        first, second = (
            np.interp(np.interp(end, years, trajectory) * RISE_FRACTIONS, trajectory, years).mean()
            for end, trajectory in zip(ends, increases, strict=True)
        )
        return float(second - first)

    lag = update_lag(0.0)
    for _ in range(N_ITERATIONS):
        feedback = update_lag(lag + 0.5) - update_lag(lag - 0.5)
        if feedback > 1 - 1 / MAX_INFLATION:
            return np.nan, np.nan
        lag = update_lag(lag)
    return lag, 1 / (1 - feedback)
