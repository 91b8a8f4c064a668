"""Match each scan to the closest record of a clinical column, in whichever table holds it."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.sessions import normalize_session, parse_session_days
from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.exceptions import (
    InputError,
    format_option,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.roles import format_column_option
from fastebm_neuro.io.identifiers import match_people
from fastebm_neuro.io.studies import adni

log = logging.getLogger(__name__)

MATCH_COLUMNS = ["value", "priority", "days", "offset", "location"]
ADNI_TABLES = {"diagnosis": "DXSUM", "age": "PTDEMOG", "sex": "PTDEMOG", "apoe": "APOERES"}


class Priority(IntEnum):
    """How a record is linked to a scan. The lowest wins, and then the nearest in time."""

    SCAN_ROW = 0
    VISIT = 1  # the same session, or a time within the window
    DISTANT = 2  # any other known time, or the participant's baseline
    PARTICIPANT = 3


@dataclass(frozen=True)
class RecordColumn:
    """One table's values of a variable, by row."""

    header: str
    values: Any
    dates: Any = None  # days since 1970, where they are not the rows' own dates
    is_baseline: bool = False


@dataclass(frozen=True)
class Variable:
    """What to look up. `read` gives None for a table that lacks it.

    Attributes
    ----------
    is_invariant
        It never changes, so any row of the participant gives it.
    requires_time
        A record of another visit applies only if its time relative to the scan is known.
    """

    name: str
    read: Callable[[MappedTable], RecordColumn | None]
    is_invariant: bool = False
    requires_time: bool = False


class RecordMatcher:
    """Looks variables up in `scan_source`, which has a row for each scan, and in `other_sources`.

    `scans` comes from `resolve_visits`.

    Attributes
    ----------
    column_roles
        A description of each column that has supplied a variable.
    conflicts
        By scan, the location of records that disagree; NaN if there are none.
    """

    def __init__(
        self,
        scans: pd.DataFrame,
        scan_source: MappedTable | None,
        other_sources: list[MappedTable],
        window_days: int,
    ) -> None:
        self._scans = scans.reindex(columns=["person", "row", "timepoint", "baseline_offset"])
        self._scans = self._scans.assign(
            scan=scans.index, **_build_time_columns(scans["session"], scans["date"], scans)
        )
        self._scan_source = scan_source
        self._window_days = window_days
        self._rows: dict[MappedTable, pd.DataFrame] = {}
        self.sources = [*filter(None, [scan_source]), *other_sources]
        self._used_sources: dict[str, list[MappedTable]] = {}  # by variable name
        self.column_roles: list[str] = []
        self.conflicts = pd.Series(np.nan, scans.index, object)

    def find_records(self, variable: Variable) -> pd.DataFrame | None:
        """Return the closest record by scan, or None if no table has the variable.

        The columns are its `value`, `priority`, `location`, distance in `days`, and the `offset`
        in days from the record to the scan, which is NaN where no clock relates them.
        """
        columns = [(source, column) for source in self.sources if (column := variable.read(source))]
        if not columns:
            return None
        has_only_baseline = all(column.is_baseline for _, column in columns)
        candidates = pd.concat(
            self._score_records(source, column, variable, has_only_baseline).assign(source=index)
            for index, (source, column) in enumerate(columns)
        )
        sort_keys = ["scan", "priority", "days", "is_other_session", "source", "is_after_scan"]
        candidates = candidates.sort_values([*sort_keys, "source_row"], ignore_index=True)
        closest = candidates.drop_duplicates("scan").set_index("scan")
        if len(closest) < len(candidates):
            ties = candidates.merge(closest.reset_index(), on=sort_keys, suffixes=("", "_closest"))
            ties = ties[ties["value"] != ties["value_closest"]]
            ties = ties[
                ties["value"].map(_normalize_value) != ties["value_closest"].map(_normalize_value)
            ]
            for conflict in ties.drop_duplicates("scan").itertuples():
                self._record_conflict(columns[conflict.source][0], variable.name, conflict)
            closest = closest.drop(ties["scan"].unique())

        self._record_use(variable.name, [columns[i] for i in sorted(set(closest["source"]))])
        source_rows = closest[["source", "source_row"]].to_numpy(int).tolist()
        closest["location"] = [
            columns[index][0].table.locations[source_row] for index, source_row in source_rows
        ]
        return closest[MATCH_COLUMNS].reindex(self._scans.index)

    def require_records(self, variable: Variable, remedy: str = "") -> pd.DataFrame:
        """As `find_records`, but raise if no table has it. `remedy` extends the error's advice."""
        matches = self.find_records(variable)
        if matches is None:
            raise self.create_missing_error(variable.name, remedy)
        return matches

    def get_records(self, variable: Variable) -> pd.DataFrame:
        """As `find_records`, with NaN if no table has the variable."""
        matches = self.find_records(variable)
        if matches is None:
            return pd.DataFrame(np.nan, self._scans.index, MATCH_COLUMNS)
        return matches

    def get_optional_records(self, variable: Variable) -> pd.DataFrame:
        """As `get_records`, but an unreadable column gives NaN and a warning; no scan is lost."""
        conflicts = self.conflicts.copy()
        try:
            return self.get_records(variable)
        except InputError as error:
            log.warning("%s is not used. %s", variable.name, error)
            return pd.DataFrame(np.nan, self._scans.index, MATCH_COLUMNS)
        finally:
            self.conflicts = conflicts

    def list_used_sources(self, names: Iterable[str] | None = None) -> list[MappedTable]:
        """Return the tables that have supplied the variables `names`; by default, any variable."""
        names = self._used_sources if names is None else names
        return [source for name in names for source in self._used_sources.get(name, [])]

    def create_missing_error(self, name: str, remedy: str = "") -> InputError:
        headers = [header for source in self.sources for header in source.table.headers]
        demographics_option = format_option("demographics")
        advice = f"Add a table that has it with {demographics_option}"
        if name in ADNI_TABLES and any(adni.is_adni_table(source.table) for source in self.sources):
            advice = (
                f"Put ADNI's {ADNI_TABLES[name]} or ADNIMERGE table in the directory, or in "
                f"{demographics_option}"
            )
        elif name in (*ADNI_TABLES, "amyloid"):
            advice += f", or name it with {format_column_option(name)}"
        if remedy:
            advice += f", or {remedy}"
        location = (
            format_truncated_list((source.table.name for source in self.sources), 3) or "the input"
        )
        return InputError(
            f"No {name} column{format_suggestion(name, headers)} in {location}. {advice}."
        )

    def _score_records(
        self, source: MappedTable, column: RecordColumn, variable: Variable, has_only_baseline: bool
    ) -> pd.DataFrame:
        """Return the candidate (scan, record) pairs of one table."""
        records = self._get_rows(source).assign(value=column.values)
        if column.dates is not None:
            records["date"] = column.dates
        records = records.dropna(subset="value")
        scans = self._scans
        scored_pairs = []
        if source is self._scan_source:
            pairs = scans.merge(
                records, left_on="row", right_on="source_row", suffixes=("", "_record")
            )
            scored_pairs.append(
                _score_scan_rows(pairs, has_separate_dates=column.dates is not None)
            )
            # Exports such as REDCap's give a participant's constants on one row only.
            is_constant = records.groupby("person")["value"].nunique().le(1).all()
            can_use_other_rows = variable.is_invariant or variable.requires_time or is_constant
            scans = scans[~scans["scan"].isin(pairs["scan"]) & can_use_other_rows]
        # In most tables every scan has a value in its own row, and no scan remains.
        if len(scans) or not scored_pairs:
            records_with_id = records.dropna(subset="person")
            pairs = scans.merge(records_with_id, on="person", suffixes=("", "_record"))
            if variable.is_invariant:
                pairs = pairs.assign(priority=Priority.PARTICIPANT, offset=np.nan, days=0.0)
            elif column.is_baseline:
                pairs = _score_baseline(pairs, has_only_baseline)
            else:
                pairs = self._score_visits(pairs, records, source, variable)
            scored_pairs.append(pairs)
        pairs = pd.concat(scored_pairs)
        return pairs[["scan", "value", "source_row", "priority", "days", "offset"]].assign(
            is_after_scan=pairs["offset"] < 0,
            is_other_session=(pairs["visit"] != pairs["visit_record"])
            & pairs["date_record"].isna(),
        )

    def _score_visits(
        self, pairs: pd.DataFrame, records: pd.DataFrame, source: MappedTable, variable: Variable
    ) -> pd.DataFrame:
        """Relate the pairs by the best clock that the scans and the table have in common."""

        def is_common(clock: str) -> bool:
            return records[clock].notna().any() and self._scans[clock].notna().any()

        is_same_visit = pairs["visit"] == pairs["visit_record"]
        if is_common("date"):
            offset = pairs["date"] - pairs["date_record"]
            # ADNI's visit codes differ between its tables; a BIDS dataset's sessions do not.
            is_same_visit &= source.bids_level == "visits"
            unrelated_days = np.inf
        else:
            offset = pairs["elapsed"] - pairs["elapsed_record"]
            unrelated_days = np.inf if source is self._scan_source else 0.0
        days = offset.abs().mask(offset.isna() & is_same_visit, 0)
        priority = np.select(
            [days <= self._window_days, days.notna()],
            [Priority.VISIT, Priority.DISTANT],
            Priority.PARTICIPANT,
        )
        pairs = pairs.assign(priority=priority, offset=offset, days=days.fillna(unrelated_days))
        has_clock = source is self._scan_source or any(map(is_common, ["date", "elapsed", "visit"]))
        return pairs[days.notna()] if variable.requires_time and has_clock else pairs

    def _get_rows(self, source: MappedTable) -> pd.DataFrame:
        """Return each row's index (`source_row`), `person` among the scans' and time columns."""
        if source not in self._rows:
            scans = self._scans
            rows = pd.DataFrame(_build_time_columns(source.sessions, source.dates, source.visits))
            rows["person"] = match_people(source.people, scans["person"])
            # A table may name FreeSurfer's time point where the scans have TIMEPOINT.long.BASE.
            timepoints = scans.dropna(subset="timepoint").drop_duplicates("timepoint")
            if len(timepoints):
                matches = timepoints.set_index("timepoint").reindex(source.read_role("id"))
                rows.update(matches[["person", "visit"]].set_axis(rows.index))
            self._rows[source] = rows.assign(source_row=rows.index)
        return self._rows[source]

    def _record_use(self, name: str, columns: list[tuple[MappedTable, RecordColumn]]) -> None:
        self._used_sources[name] = [source for source, _ in columns]
        descriptions = dict.fromkeys(
            f"{column.header} in {source.table.name}" for source, column in columns
        )
        title = replace_variable_headers(name)
        role = f"{title}: {format_truncated_list(descriptions, 4) or 'no scan has one'}"
        if role not in self.column_roles:
            self.column_roles.append(role)
            log.info("  %s", role)

    def _record_conflict(self, source: MappedTable, name: str, conflict: Any) -> None:
        location = source.table.format_location(
            int(conflict.source_row_closest), int(conflict.source_row)
        )
        message = f"{location} disagree on {name}"
        # ADNI's downloads hold such rows, so they exclude a scan and do not stop the run.
        if not adni.is_clinical_table(source.table):
            raise InputError(
                f"{message} for one person. Remove one, or give the tables a date or session "
                "column."
            )
        self.conflicts[conflict.scan] = message


def _build_time_columns(sessions: pd.Series, dates: Any, visits: pd.DataFrame) -> dict[str, Any]:
    return {
        "visit": sessions.map(normalize_session, na_action="ignore").astype(object),
        "date": dates,
        "elapsed": visits["days_since_baseline"].fillna(parse_session_days(sessions)),
    }


def _score_scan_rows(pairs: pd.DataFrame, has_separate_dates: bool) -> pd.DataFrame:
    """A value in the scan's row holds at the scan, unless the row dates it separately."""
    offset = (pairs["date"] - pairs["date_record"]).where(np.full(len(pairs), has_separate_dates))
    days = offset.abs().fillna(np.inf if offset.notna().any() else 0)
    return pairs.assign(priority=Priority.SCAN_ROW, offset=offset, days=days)


def _score_baseline(pairs: pd.DataFrame, has_only_baseline: bool) -> pd.DataFrame:
    """A baseline value applies to a scan at an unknown later time only if nothing else exists."""
    offset = pairs["baseline_offset"]
    pairs = pairs.assign(priority=Priority.DISTANT, offset=offset, days=offset.abs().fillna(0))
    return pairs[offset.notna() | has_only_baseline]


def _normalize_value(value: Any) -> Any:
    return normalize_label(value) if isinstance(value, str) else round(value, 6)
