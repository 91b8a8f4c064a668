"""Parse session names: their identity, their order and the time that they state."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label

DAYS_PER_YEAR = 365.25
BASELINE_NAMES = ("sc", "scr", "screening", "bl", "baseline")
FIRST_SESSION_NAMES = (*BASELINE_NAMES, "init", "pre")  # in chronological order
DAYS_PER_UNIT = {
    unit: days
    for units, days in [
        ("d day", 1),
        ("w wk week", 7),
        ("m mo month", DAYS_PER_YEAR / 12),
        ("y yr year", DAYS_PER_YEAR),
    ]
    for unit in units.split()
}


@lru_cache(1 << 12)
def normalize_session(session: str) -> str:
    """Return a key that is equal for ses-M006, M06 and m6."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", normalize_label(session.casefold().removeprefix("ses-")))


@lru_cache(1 << 12)
def _parse_days(session: str) -> float:
    """Return the days since baseline that a name such as m06, y1 or d0130 states, or NaN."""
    name = re.sub(r"^ses-|[\s_-]", "", session.casefold())
    if name in BASELINE_NAMES:
        return 0.0
    match = re.fullmatch(r"([a-z]*)(\d+(?:\.\d+)?)([a-z]*)", name)
    if not match:
        return np.nan
    return float(match[2]) * DAYS_PER_UNIT.get((match[1] + match[3]).removesuffix("s"), np.nan)


def parse_session_days(sessions: pd.Series) -> pd.Series:
    """Return the nominal days since baseline of each session name; NaN if it states none."""
    names = sessions.map(normalize_session, na_action="ignore").astype(object)
    days = sessions.map(_parse_days, na_action="ignore").astype(float)
    distinct_names = set(names.dropna())
    for letter in "dwm":
        # w1 and w2 number waves, and m1 and m2 measurements: no study scans at such intervals.
        if {f"{letter}1", f"{letter}2"} <= distinct_names:
            days = days.mask(names.str.fullmatch(rf"{letter}\d+").eq(True))
    return days


@lru_cache(1 << 12)
def get_session_number(session: str) -> float:
    """Return a sort key for sessions of one numbering scheme; infinity if the name has none."""
    name = normalize_label(session.casefold().removeprefix("ses-"))
    if name in FIRST_SESSION_NAMES:
        return FIRST_SESSION_NAMES.index(name) - len(FIRST_SESSION_NAMES)
    days = _parse_days(session)
    if not np.isnan(days):
        return days
    digits = re.sub(r"[^0-9]", "", name)
    return float(digits) if digits else np.inf


@lru_cache(1 << 12)
def get_numbering_scheme(session: str) -> str | None:
    """Return a key shared by sessions with comparable numbers; None if it precedes any other."""
    if get_session_number(session) <= 0:
        return None
    return "time" if _parse_days(session) >= 0 else re.sub(r"\d", "", normalize_label(session))
