"""Kaplan-Meier curves with numbers at risk: exact, or with times pooled for publication."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from fastebm_neuro.data.disclosure import DisclosureGuard
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.validation.cox import SurvivalData

ESTIMATE_COLUMNS = ["at_risk", "survival", "survival_low", "survival_high"]
CURVE_COLUMNS = ["grouping", "group", "years", *ESTIMATE_COLUMNS, "is_tick", "is_pooled"]
MAX_TICK_INTERVALS = 7


class CountPublisher:
    """Decides which counts of people are shown. Unless `is_guarded`, all are."""

    def __init__(self, person_count: int, is_guarded: bool) -> None:
        self.is_guarded = is_guarded
        self._guard = DisclosureGuard(person_count)

    def try_publish(self, *masks: np.ndarray) -> bool:
        """Record all of `masks` or none. No published counts differ by one to four people."""
        if not self.is_guarded:
            return True
        guard = copy(self._guard)
        if not all(guard.try_publish(mask) for mask in masks if mask.any()):
            return False
        self._guard = guard
        return True

    def count_people(self, mask: np.ndarray) -> float:
        """Return the size of `mask`, or NaN if it is withheld."""
        return float(mask.sum()) if self.try_publish(mask) else np.nan


def tabulate_curves(
    data: SurvivalData, groups: dict[tuple[str, str], np.ndarray], publisher: CountPublisher
) -> pd.DataFrame:
    """Return `CURVE_COLUMNS` for the masks in `groups`, whose keys are (grouping, group).

    There is a row for each tick and each distinct time. If `publisher` is guarded, the times are
    pooled, and a group whose size or number of events is withheld has no curve.
    """
    tables = []
    for (grouping, group), mask in groups.items():
        if not publisher.try_publish(mask, mask & data.events):
            continue
        subset = data.select_rows(mask)
        if publisher.is_guarded:
            subset = _pool_durations(subset)
        ticks = _choose_ticks(data.durations.max())
        times = np.union1d(ticks, subset.durations)
        table = _estimate_survival(subset, times)
        table = table.assign(grouping=grouping, group=group, is_tick=np.isin(times, ticks))
        if publisher.is_guarded:  # one pooled step could take the curve to 0
            table.loc[table["at_risk"] < 2 * MIN_GROUP_SIZE, ESTIMATE_COLUMNS[1:]] = np.nan
        table["is_pooled"] = publisher.is_guarded
        tables.append(table[CURVE_COLUMNS])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=CURVE_COLUMNS)


def _pool_durations(data: SurvivalData) -> SurvivalData:
    """Give each five to nine consecutive events their median time, and likewise the censorings.

    No step of the curve or of the number at risk then rests on under five people. Withholding
    such steps instead would leave a small group's curve flat for years.
    """
    durations = data.durations.copy()
    order = np.argsort(durations)
    for rows in filter(len, [order[data.events[order]], order[~data.events[order]]]):
        for batch in np.array_split(rows, len(rows) // MIN_GROUP_SIZE):
            durations[batch] = np.median(durations[batch])
    return replace(data, durations=durations)


def _choose_ticks(max_duration: float) -> np.ndarray:
    """Return round times from 0 to at most `max_duration`."""
    max_duration = max_duration or 1
    steps = 10 ** np.floor(np.log10(max_duration / MAX_TICK_INTERVALS)) * np.array([1, 2, 5, 10])
    step = steps[max_duration // steps <= MAX_TICK_INTERVALS][0]
    return (step * np.arange(max_duration // step + 1)).round(9)


def _estimate_survival(data: SurvivalData, times: np.ndarray) -> pd.DataFrame:
    """Evaluate the curve at `times`, with a log-log 95% CI from Greenwood's variance."""
    from statsmodels.duration.survfunc import SurvfuncRight  # slow to import

    curve = SurvfuncRight(data.durations, data.events)
    steps = np.searchsorted(curve.surv_times, times, "right")
    at_risk = len(data.durations) - np.searchsorted(np.sort(data.durations), times)
    survival = np.where(at_risk > 0, np.r_[1, curve.surv_prob][steps], np.nan)
    interior = np.where((survival > 1e-12) & (survival < 1), survival, np.nan)
    errors = np.r_[0, curve.surv_prob_se][steps] / (interior * -np.log(interior))
    return pd.DataFrame(
        {
            "years": times,
            "at_risk": at_risk.astype(float),
            "survival": survival,
            "survival_low": interior ** np.exp(Z_CRITICAL_95 * errors),
            "survival_high": interior ** np.exp(-Z_CRITICAL_95 * errors),
        }
    )
