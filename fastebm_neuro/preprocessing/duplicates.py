"""Rows that describe the same scan, and scans that were copied between participants."""

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.data.sessions import normalize_session
from fastebm_neuro.exceptions import InputError, format_truncated_list

MIN_DISTINCT_VALUES = 8  # fewer values, such as a few scores, can be equal by chance


def find_repeated_rows(scans: Scans, is_candidate: pd.Series) -> pd.Series:
    """Mark copies of an earlier row. Refuse rows that identify one scan but differ in content."""
    info = scans.info[is_candidate]
    info = info[info.duplicated("person", keep=False)]
    session = info["session"].map(normalize_session, na_action="ignore")
    has_time = info[["date", "days_since_baseline"]].notna().any(axis=1)
    acquisition = info[["person", "date", "days_since_baseline", "tracer"]]
    content = [
        info["diagnosis"].map(normalize_label),
        info[["age", "sex"]],
        scans.values,
        scans.covariates,
    ]
    # One dated scan can be listed under two visit codes.
    columns = [acquisition, session.mask(has_time), *content]
    is_copy = pd.concat(columns, axis=1, join="inner", ignore_index=True).duplicated()

    identifiers = acquisition.assign(session=session, age=info["age"].where(session.isna()))
    conflicts = info[~is_copy][identifiers[~is_copy].duplicated(keep=False)]
    if len(conflicts):
        conflicts = conflicts[conflicts["person"] == conflicts["person"].iloc[0]]
        raise InputError(
            f"{' and '.join(conflicts['location'].iloc[:2])} give different values for one scan of "
            f"{conflicts['participant_id'].iloc[0]}. Remove one, or distinguish two scans with a "
            "date or session column."
        )
    return is_copy


def find_copied_scans(scans: Scans, is_candidate: pd.Series) -> pd.Series:
    """For each scan whose values another participant also has, give the locations of both."""
    values = scans.values.to_numpy()
    rows_by_hash: dict[int, list[int]] = {}
    for row in np.flatnonzero(is_candidate).tolist():
        # fmax replaces NaN, whose bit pattern varies.
        rows_by_hash.setdefault(hash(np.fmax(values[row], -np.inf).tobytes()), []).append(row)
    locations = pd.Series(np.nan, is_candidate.index, object)
    for rows in rows_by_hash.values():
        if len(rows) > 1 and pd.Series(values[rows[0]]).nunique() >= MIN_DISTINCT_VALUES:
            copies = scans.info.iloc[rows]
            if copies["person"].nunique() > 1:
                locations.iloc[rows] = format_truncated_list(copies["location"], 3)
    return locations
