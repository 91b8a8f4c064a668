"""Queries on a table of events: which features are reached, and how certain their order is."""

from typing import Any

import pandas as pd

from fastebm_neuro.exceptions import InputError

MAX_INTERVAL_FRACTION = 0.5  # median 95% interval width over the number of reached events
NOT_REACHED_LABEL = "Not abnormal in this cohort"
UNCERTAIN_ORDER_LABEL = "These data do not determine the order"


def select_reached(events: pd.DataFrame) -> pd.DataFrame:
    """Select the features that are abnormal in the cohort.

    Every model has the column `reached`. A table that a user passes to a plot can lack it, and is
    then returned whole.
    """
    return events[events["reached"].astype(bool)] if "reached" in events else events


def get_last_rank(events: pd.DataFrame) -> int:
    """Return the order's last rank: the number of reached events, unless fitted `as_published`."""
    reached = select_reached(events)
    if reached.empty:
        raise InputError("No feature is reached in this cohort, so there is no order to show.")
    return max(len(reached), int(reached["rank"].max()))


def compute_median_interval_width(events: pd.DataFrame) -> float:
    """Return the reached events' median 95% interval width in ranks; NaN without intervals."""
    bounds = select_reached(events).reindex(columns=["rank_low", "rank_high"])
    return float((bounds["rank_high"] - bounds["rank_low"] + 1).median())


def is_order_uncertain(events: pd.DataFrame) -> bool:
    """Whether the rank intervals are too wide to read the order as a sequence."""
    max_width = max(MAX_INTERVAL_FRACTION * len(select_reached(events)), 1)
    return compute_median_interval_width(events) > max_width


def get_cutoff_column(events: pd.DataFrame) -> str:
    """Return the column that cumulative maps threshold. The FastEBM paper uses the median rank."""
    return "rank_median" if events.attrs.get("as_published") else "rank"


def find_distinctive_features(
    subtypes: dict[int, pd.DataFrame], label: int
) -> dict[str, list[Any]]:
    """List the features that are `earlier` and `later` in subtype `label` than in the others.

    Their rank interval does not overlap the others' median interval. The largest gap comes first.
    """
    others = [events for other_label, events in subtypes.items() if other_label != label]
    if not others:
        return {"earlier": [], "later": []}

    def compute_median_bound(column: str) -> pd.Series:
        return pd.concat([_get_bound(events, column) for events in others], axis=1).median(axis=1)

    gaps = {
        "earlier": compute_median_bound("rank_low") - _get_bound(subtypes[label], "rank_high"),
        "later": _get_bound(subtypes[label], "rank_low") - compute_median_bound("rank_high"),
    }
    return {
        direction: list(gap[gap > 0].sort_values(ascending=False, kind="stable").index)
        for direction, gap in gaps.items()
    }


def _get_bound(events: pd.DataFrame, column: str) -> pd.Series:
    """Return one end of the rank intervals, or the rank where there is no interval."""
    return events[column].fillna(events["rank"])
