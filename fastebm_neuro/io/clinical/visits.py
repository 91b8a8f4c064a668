"""Resolve each scan's participant, date and age from the tables."""

import logging
import re
from functools import partial

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.sessions import DAYS_PER_YEAR, normalize_session
from fastebm_neuro.data.visits import advance_repeated_ages, infer_days_since_baseline
from fastebm_neuro.exceptions import format_truncated_list
from fastebm_neuro.io.clinical.matching import Priority, RecordColumn, RecordMatcher, Variable
from fastebm_neuro.io.columns.decoders import MAX_AGE_YEARS, read_ages
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.roles import format_column_option
from fastebm_neuro.io.identifiers import match_people, normalize_id, split_scan_ids
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.tables.dates import FIRST_UNSHIFTED_DAY, convert_to_datetime
from fastebm_neuro.utils.text import format_count

log = logging.getLogger(__name__)

FIRST_UNSHIFTED_BIRTH_DAY = (1900 - 1970) * DAYS_PER_YEAR
AGE_HEADER = re.compile(r"(?<![a-z])[Aa]ge(?![a-z])|(?<![A-Z])AGE|Age(?![a-z])")


def resolve_visits(raw: RawScanTable, sources: list[MappedTable]) -> pd.DataFrame:
    """Return `raw.scans` with the participant, session and date of each scan completed.

    `date` is in days since 1970. The added columns are `days_since_baseline` (as stated by the
    input), `baseline_offset` (days since baseline, stated or inferred) and `timepoint`
    (FreeSurfer's name for the scan).
    """
    scans = raw.scans.assign(days_since_baseline=np.nan, timepoint=np.nan)
    if raw.scan_source:
        stated = raw.scan_source.visits.reindex(scans["row"]).set_axis(scans.index)
        scans = scans.assign(**stated[["days_since_baseline", "timepoint"]])
    else:
        components = split_scan_ids(scans["participant_id"])
        scans = scans.assign(
            participant_id=components["participant_id"],
            person=components["participant_id"].map(normalize_id).astype(object),
            session=scans["session"].fillna(components["session"]).astype(object),
            timepoint=components["timepoint"],
        )
    listed_visits = [
        source.visits.assign(person=match_people(source.people, scans["person"]))
        for source in sources
        if source.has_session_dates
    ]
    time_columns = ["date", "days_since_baseline"]
    visits = pd.concat(
        [scans[["person", "session", *time_columns]], *listed_visits], ignore_index=True
    )
    visits["session"] = visits["session"].astype(object)
    sessions = visits["session"].fillna("").map(normalize_session)
    visits[time_columns] = visits[time_columns].astype(float)
    # A scan without a time takes that of any other row of the same participant and session.
    visits[time_columns] = visits[time_columns].fillna(
        visits[time_columns].groupby([visits["person"], sessions]).transform("first")
    )
    visits["baseline_offset"] = infer_days_since_baseline(
        visits.assign(date=convert_to_datetime(visits["date"]))
    )
    scan_times = visits[[*time_columns, "baseline_offset"]][: len(scans)]
    return scans.assign(**scan_times.set_axis(scans.index))


def resolve_ages(scans: pd.DataFrame, matcher: RecordMatcher) -> pd.DataFrame | None:
    """Return `age` at each scan and `stated_age`, in years; None if no table gives an age.

    The scan's own row comes first, then a birth date, the nearest visit's age, a birth year, and
    an age that is tied to no visit. A `stated_age` that is repeated is advanced to give `age`.
    """
    matches = matcher.find_records(Variable("age", _read_age, requires_time=True))
    age = pd.Series(np.nan, scans.index)
    priority = pd.Series(np.inf, scans.index)
    if matches is not None:
        age = matches["value"].astype(float) + matches["offset"].fillna(0) / DAYS_PER_YEAR
        priority = matches["priority"].fillna(np.inf)
    has_source = matches is not None
    # A birth date or year replaces each age whose priority is `min_replaced_priority` or worse.
    for role, min_replaced_priority in [
        ("birth", Priority.VISIT),
        ("birth_year", Priority.DISTANT),
    ]:
        is_replaceable = priority >= min_replaced_priority
        if role == "birth_year" and matches is not None:
            is_replaceable &= matches["offset"].isna()
        if not is_replaceable.any():
            continue
        births = matcher.find_records(Variable(role, partial(_read_birth, role), is_invariant=True))
        if births is not None:
            has_source = True
            from_birth = _compute_age(scans["date"], births["value"].astype(float))
            is_replaced = is_replaceable & from_birth.notna()
            age = age.mask(is_replaced, from_birth)
            priority = priority.mask(is_replaced, Priority.SCAN_ROW)
    if not has_source:
        return None
    scans = scans.assign(
        date=convert_to_datetime(scans["date"]), stated_age=age.where(age.between(0, MAX_AGE_YEARS))
    )
    scans["age"] = advance_repeated_ages(scans)
    _warn_of_baseline_ages(scans, matcher.sources)
    return scans[["age", "stated_age"]]


def read_visit_ages(source: MappedTable) -> pd.Series:
    """Return the age in years by row; NaN if the table gives none, or only that at baseline."""
    column = _read_age(source)
    if column is None or column.is_baseline:
        return pd.Series(np.nan, range(source.table.row_count))
    return column.values


def _read_age(source: MappedTable) -> RecordColumn | None:
    """Read the age at each row's visit, or at baseline from a table with a row a participant."""
    header = source.get_header("age")
    if not header:
        return None
    age = pd.Series(read_ages(source, header))
    visits = source.visits.assign(person=source.people)
    is_baseline = source.is_baseline_column("age")
    if visits[["session", "date", "days_since_baseline"]].isna().all(axis=None):
        return RecordColumn(header, age, is_baseline=is_baseline)
    by_person = age.groupby(source.people)
    if by_person.nunique().max() > 1:
        return RecordColumn(header, age)

    # Each participant has one age for all rows. If the rows span over a year, it cannot be the age
    # at each visit, so it is advanced from baseline or from the first row that states it.
    elapsed = infer_days_since_baseline(visits.assign(date=convert_to_datetime(visits["date"])))
    since_first_row = elapsed - elapsed.where(age.notna()).groupby(source.people).transform("min")
    is_repeated = (since_first_row[age.notna()] > DAYS_PER_YEAR).any()
    if adni.is_adni_table(source.table) and normalize_label(header) == "age":  # as in ADNIMERGE
        is_baseline |= is_repeated or adni.has_baseline_columns(source.table)
    elif is_repeated:
        is_baseline |= visits["days_since_baseline"].notna().any()
    if is_baseline or is_repeated:
        age += (elapsed if is_baseline else since_first_row).fillna(0) / DAYS_PER_YEAR
        header += " plus the time since baseline"
    return RecordColumn(header, age)


def _read_birth(role: str, source: MappedTable) -> RecordColumn | None:
    headers = source.get_headers(role)
    if not headers:
        return None
    return RecordColumn(" ".join(headers), source.read_dates(headers, is_birth=True))


def _compute_age(scan_day: pd.Series, birth_day: pd.Series) -> pd.Series:
    """Return years. Scan dates that were shifted for privacy give none with a true birth date."""
    is_shifted = (scan_day < FIRST_UNSHIFTED_DAY) & (birth_day >= FIRST_UNSHIFTED_BIRTH_DAY)
    age = (scan_day - birth_day) / DAYS_PER_YEAR
    return age.where(~is_shifted & age.between(0, MAX_AGE_YEARS))


def _warn_of_baseline_ages(scans: pd.DataFrame, sources: list[MappedTable]) -> None:
    is_undated = scans["date"].isna() & scans["days_since_baseline"].isna() & scans["age"].notna()
    by_person = scans[is_undated].groupby("person")
    count = ((by_person["age"].nunique() == 1) & (by_person["session"].nunique() > 1)).sum()
    if not count:
        return
    unused_headers = [
        header
        for source in sources
        for header in source.table.headers
        if AGE_HEADER.search(header) and header != source.get_header("age")
    ]
    hint = ""
    if unused_headers:
        hint = (
            f" ({format_column_option('age')}; {format_truncated_list(unused_headers)} is not used)"
        )
    log.warning(
        "All sessions have the same age for %s, which may be the age at baseline. Give the age "
        "at each scan%s, or the scans' dates.",
        format_count(count, "participant"),
        hint,
    )
