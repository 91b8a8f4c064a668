"""When each scan was acquired. Selection, the timeline, forecasts and pages all use this result.

The functions take a frame with a row for each scan or record, and these columns: `person`,
`session`, `date` (a datetime), `days_since_baseline` and `stated_age` (years).
"""

import numpy as np
import pandas as pd

from fastebm_neuro.data.sessions import (
    DAYS_PER_YEAR,
    get_numbering_scheme,
    get_session_number,
    normalize_session,
    parse_session_days,
)
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list

# The clocks that can time a participant's scans, with their precision in years, finest first
CLOCK_PRECISIONS = {"date": 1 / DAYS_PER_YEAR, "elapsed": 1 / 12, "age": 0.1, "session": 0.25}
ROUNDED_AGE_STEP = 0.5  # years; ages on this grid order scans, but give no usable intervals
MIN_ROUNDED_FRACTION = 0.2  # of participants; below it, round ages are a coincidence
MAX_CLOCK_DISAGREEMENT_YEARS = 1.5
MAX_FOLLOW_UP_YEARS = 60

NO_TIME = "it has no date, time since baseline or age of its own"
SAME_AGE = "the participant's scans have the same age and no dates"
ROUNDED_AGE = "ages are rounded to whole or half years, and there are no dates"
INCONSISTENT = "the participant's dates and ages give different intervals"


def format_time_remedy() -> str:
    """Return the advice that follows a `time_error` in a message."""
    return (
        "Give each scan a date, an age with decimals, a time since baseline "
        f"({format_option('columns', {'years': 'HEADER'})}, or likewise months or days), or a "
        "session named by its time, such as m24."
    )


def resolve_scan_times(scans: pd.DataFrame) -> pd.DataFrame:
    """Time each participant's scans by the finest clock that distinguishes the most of them.

    Returns `time` and `time_precision` in years, and `time_error`, the cause where `time` is NaN.
    `time` is the age where one is known, and otherwise a calendar year or years since baseline.
    A participant's only scan always has a time, since no interval depends on it.
    """
    person = pd.factorize(scans["person"])[0]
    is_repeated = np.bincount(person + 1)[person + 1] > 1
    clocks = pd.DataFrame(
        {
            "date": 1970 + _convert_to_days(scans["date"]) / DAYS_PER_YEAR,
            "elapsed": scans["days_since_baseline"] / DAYS_PER_YEAR,
            "age": scans["stated_age"],
            "session": parse_session_days(scans["session"]) / DAYS_PER_YEAR,
        }
    )
    _check_date_ranges(scans, clocks["date"], person)
    has_rounded_age = _find_rounded_ages(clocks["age"], person, is_repeated)
    age_count = clocks["age"].groupby(person).transform("nunique")
    disagreement = _compute_ranges(clocks["date"] - clocks["age"], person)
    clocks["age"] = clocks["age"].mask(has_rounded_age)

    choice = clocks.groupby(person).transform("nunique").to_numpy().argmax(axis=1)
    clock_name = np.array(list(CLOCK_PRECISIONS))[choice]
    time = pd.Series(clocks.to_numpy()[np.arange(len(scans)), choice], scans.index)

    # Equal dates mean one day. Equal ages in different sessions may be the age at baseline.
    session = scans["session"].map(normalize_session, na_action="ignore")
    has_shared_age = session.groupby([person, scans["stated_age"]]).transform("nunique") > 1
    is_ambiguous = (has_shared_age & (clock_name == "age")).groupby(person).transform("any")
    is_inconsistent = (disagreement > MAX_CLOCK_DISAGREEMENT_YEARS) & (age_count > 1)
    error = np.select(
        [
            is_inconsistent & (clock_name == "date"),
            is_ambiguous | (time.isna() & has_shared_age & (age_count == 1)),
            time.isna() & has_rounded_age,
            time.isna(),
        ],
        [INCONSISTENT, SAME_AGE, ROUNDED_AGE, NO_TIME],
        "",
    )
    has_error = (error != "") & is_repeated
    time = time.fillna(0).mask(has_error)
    time += (scans["age"] - time).groupby(person).transform("mean").fillna(0)
    precision = np.array(list(CLOCK_PRECISIONS.values()))[choice]
    return pd.DataFrame(
        {
            "time": time,
            "time_precision": np.where(has_error, np.nan, precision),
            "time_error": pd.Series(error, scans.index, object).where(has_error),
        }
    )


def advance_repeated_ages(scans: pd.DataFrame) -> pd.Series:
    """Return the age at each scan, taking an age that all scans share as that at the first."""
    age = scans["stated_age"]
    time = resolve_scan_times(scans.assign(age=age))["time"]
    is_constant = age.groupby(scans["person"]).transform("nunique") == 1
    elapsed = time - time.groupby(scans["person"]).transform("min")
    return age + elapsed.where(is_constant).fillna(0).round(6)


def infer_days_since_baseline(visits: pd.DataFrame) -> pd.Series:
    """Fill `days_since_baseline` from dates and session names; NaN where neither gives it.

    The participant's first visit is the baseline, unless its name states a later time.
    """
    person = visits["person"]
    days = _convert_to_days(visits["date"])
    nominal_days = parse_session_days(visits["session"])
    number = visits["session"].fillna("").map(get_session_number).astype(float)
    is_first = number == number.groupby(person).transform("min")
    baseline = (days - nominal_days.fillna(0)).where(is_first).groupby(person).transform("min")
    elapsed = visits["days_since_baseline"].fillna(days - baseline).fillna(nominal_days)
    return elapsed.mask(elapsed.isna() & is_first, 0)


def sort_chronologically(scans: pd.DataFrame) -> pd.DataFrame:
    """Return the sort keys of `scans`, by participant and then from first to last.

    `scans` also has `time`, `age` and `tracer`.
    """
    number = scans["session"].map(get_session_number, na_action="ignore")
    scheme = scans["session"].map(get_numbering_scheme, na_action="ignore")
    has_mixed_schemes = scheme.groupby(scans["person"]).transform("nunique") > 1
    tracer_ranks = scans["tracer"].value_counts().sort_index().rank(ascending=False, method="first")
    # A scan without a time may be the first, which its age or its session then shows.
    clocks = scans[["time", "date"]]
    is_complete = clocks.notna().groupby(scans["person"]).transform("all")
    keys = pd.concat([scans["person"], clocks.where(is_complete), scans["age"]], axis=1).assign(
        session=number.mask(has_mixed_schemes & scheme.notna(), np.inf),
        tracer=scans["tracer"].map(tracer_ranks),
    )
    return keys.sort_values(list(keys))


def find_later_scans(scans: pd.DataFrame) -> pd.Series:
    """Mark every scan but each participant's first, among participants with several."""
    scans = scans[scans.duplicated("person", keep=False)]
    keys = sort_chronologically(scans)
    is_later = keys.duplicated("person")
    is_tied = keys.duplicated(keep=False) & ~is_later
    if is_tied.any():
        first = scans.loc[is_tied.idxmax()]
        sessions = scans["session"][scans["person"] == first["person"]].dropna()
        listed_sessions = f" ({format_truncated_list(sessions)})" if len(sessions) else ""
        raise InputError(
            f"{first['location']}: cannot tell which scan of {first['participant_id']} came first"
            f"{listed_sessions}. Add a date or an age at each scan, or number the sessions alike."
        )
    return is_later


def _convert_to_days(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, unit="s")).dt.days.astype(float)


def _compute_ranges(values: pd.Series, person: np.ndarray) -> pd.Series:
    """Return, for each row, the maximum minus the minimum of the participant's `values`."""
    groups = values.groupby(person)
    return groups.transform("max") - groups.transform("min")


def _find_rounded_ages(age: pd.Series, person: np.ndarray, is_repeated: np.ndarray) -> pd.Series:
    """Mark the scans of participants whose ages are all rounded, if that is common."""
    has_age = age.notna() & is_repeated
    is_rounded = ~(age % ROUNDED_AGE_STEP > 0).groupby(person).transform("any") & has_age
    return is_rounded & (is_rounded.sum() > MIN_ROUNDED_FRACTION * has_age.sum())


def _check_date_ranges(scans: pd.DataFrame, years: pd.Series, person: np.ndarray) -> None:
    """Refuse a placeholder such as 1900-01-01, which would be taken for the first scan."""
    is_too_long = (_compute_ranges(years, person) > MAX_FOLLOW_UP_YEARS) & (person >= 0)
    if is_too_long.any():
        scan = scans.loc[(years - years.median()).abs()[is_too_long].idxmax()]
        raise InputError(
            f"{scan['location']}: the date {scan['date']:%Y-%m-%d} is over {MAX_FOLLOW_UP_YEARS} "
            f"years from another scan of {scan['participant_id']}. Correct it or leave it empty."
        )
