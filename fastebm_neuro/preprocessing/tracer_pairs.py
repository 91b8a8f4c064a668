"""Select the scans of participants who have both a model's tracer and a new one."""

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.exclusions import ExclusionReason
from fastebm_neuro.preprocessing.calibration_sample import MIN_SOURCE_CONTROLS

MAX_PAIR_YEARS = 0.25  # progression in a longer interval would be taken for the tracer's gain
UNPAIRED_REASON = ExclusionReason(
    "not in a person's closest pair of two tracers within 3 months", is_data_problem=False
)


def needs_pairs(cohort: Cohort, model_tracers: list[str]) -> bool:
    """Whether a new tracer has too few controls, and the cohort also has one of the model's."""
    table = cohort.table[cohort.table["usable"]]
    is_known = table["tracer"].isin(model_tracers)
    new = table[~is_known]
    counts = new["person"].where(new["is_control"]).groupby(new["tracer"]).nunique()
    return bool(is_known.any() and (counts < MIN_SOURCE_CONTROLS).any())


def select_pairs(cohort: Cohort, model_tracers: list[str]) -> Cohort:
    """Return the cohort in which each participant's closest pair of scans is `in_fit`.

    Scans without a time are a pair only if they are of one session.
    """
    table = cohort.table
    scans = table.loc[table["usable"], ["person", "tracer", "time", "session"]]
    scans = scans.reset_index(names="scan")
    is_known = scans["tracer"].isin(model_tracers)
    pairs = scans[~is_known].merge(scans[is_known], on="person", suffixes=("", "_known"))
    years = (pairs["time"] - pairs["time_known"]).abs()
    pairs["years"] = years.mask(years.isna() & (pairs["session"] == pairs["session_known"]), 0)
    pairs = pairs[pairs["years"] <= MAX_PAIR_YEARS]
    pairs = pairs.sort_values(["years", "time", "session"]).drop_duplicates("person")
    is_paired = table.index.isin(pd.concat([pairs["scan"], pairs["scan_known"]]))
    reasons = table["reason"].mask(table["usable"], UNPAIRED_REASON.text).mask(is_paired)
    table = table.assign(
        in_fit=is_paired, reason=reasons, detail=table["detail"].mask(table["usable"])
    )
    return Cohort(cohort.scans, table, tuple(dict.fromkeys([*cohort.reasons, UNPAIRED_REASON])))
