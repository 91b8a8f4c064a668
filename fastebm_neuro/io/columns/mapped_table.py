"""A table whose columns have roles, and whose rows have participants and visits."""

import re
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.region_names import RegionHeader, parse_region_header
from fastebm_neuro.data.sessions import DAYS_PER_UNIT
from fastebm_neuro.exceptions import InputError, format_suggestion, format_truncated_list
from fastebm_neuro.io.columns.roles import (
    BASELINE_HEADERS,
    ELAPSED_TIME_ROLES,
    ROLE_HEADERS,
    format_column_option,
)
from fastebm_neuro.io.identifiers import create_rid_key, match_people, normalize_id, split_scan_ids
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.studies.phc import PHC
from fastebm_neuro.io.studies.registry import STUDIES
from fastebm_neuro.io.studies.study import MISSING_LABEL
from fastebm_neuro.io.tables.cells import read_labels, read_numbers, read_texts
from fastebm_neuro.io.tables.dates import FIRST_UNSHIFTED_DAY, read_dates, read_split_dates
from fastebm_neuro.io.tables.table import Table

FREESURFER_ID_HEADER = re.compile(
    r"[lr]h\..+\.(thickness|volume|area)|[lr]h\.aparc\..+|measure:\w+", re.IGNORECASE
)
MAX_ROWS_PER_PERSON = 1000
# A table's only date is a placeholder if this many participants have several sessions on it.
MIN_SAME_DAY_PEOPLE = 3

BidsLevel = Literal["visits", "baseline"]


class MappedTable:
    """A `Table` with the column roles that the settings, its study and its headers give it.

    Attributes
    ----------
    bids_level
        In a BIDS dataset, "visits" if the table's sessions are those of the scans, and "baseline"
        for participants.tsv. None for any other table.
    has_session_dates
        Whether the table's dates also date the scans of the same sessions.
    file_headers
        The headers before any column was ignored, pivoted or joined.
    is_pivoted
        Whether the table was built from one with a row for each region.
    """

    def __init__(
        self,
        table: Table,
        settings: Settings,
        bids_level: BidsLevel | None = None,
        atlas: Atlas | None = None,
    ) -> None:
        self.table = table
        self.settings = settings
        self.bids_level = bids_level
        self.atlas = atlas
        self.file_headers = table.headers
        if ignored_keys := set(map(normalize_label, settings.ignore_columns)):
            table.keep_columns(lambda header: normalize_label(header) not in ignored_keys)
        self.studies = [study for study in STUDIES if study.matches_table(table)]
        self.has_session_dates = False
        self.is_pivoted = False
        if (
            bids_level == "baseline"
            and self.get_header("session")
            and self.people.duplicated().any()
        ):
            self.bids_level = "visits"
            self.has_session_dates = True

    def parse_region(self, header: str) -> RegionHeader | None:
        return parse_region_header(header, self.atlas)

    @property
    def has_regions(self) -> bool:
        return any(map(self.parse_region, self.table.headers))

    @property
    def has_dates(self) -> bool:
        return bool(self.get_header("date") or self.get_header("diagnosis_date"))

    def get_user_header(self, role: str) -> str | None:
        """Return the column to which `settings.columns` assigns `role`, if this table has it."""
        return self.table.find_user_header(self.settings.columns.get(role, ""))

    def get_headers(self, role: str) -> list[str]:
        """Return the columns with `role`: at most one, except for QC flags and a split date."""
        user_header = self.get_user_header(role)
        headers = [user_header] if user_header else []
        for name in self._list_candidate_names(role):
            if headers and role != "qc":
                break
            header = self.table.find_header(name)
            if header and header not in headers:
                headers.append(header)
        return headers or self._find_split_date_headers(role)

    def get_header(self, role: str) -> str | None:
        return next(iter(self.get_headers(role)), None)

    def require_header(self, role: str) -> str:
        header = self.get_header(role)
        if header is None:
            raise self.create_missing_error(role)
        return header

    def create_missing_error(self, role: str) -> InputError:
        headers = self.table.headers
        return InputError(
            f"{self.table.name} has no {role} column{format_suggestion(role, headers)}. Its first "
            f"columns are {format_truncated_list(headers)}. Name it with "
            f"{format_column_option(role)}."
        )

    def is_baseline_column(self, role: str) -> bool:
        """Whether the column with `role` describes the participant's first visit."""
        baseline_keys = map(normalize_label, BASELINE_HEADERS[role].split())
        header_key = normalize_label(self.get_header(role))
        return self.bids_level == "baseline" or header_key in baseline_keys

    def _list_candidate_names(self, role: str) -> list[str]:
        """List the headers that give `role` by default, in order of precedence."""
        names = [name for study in self.studies for name in study.headers.get(role, "").split()]
        names += ROLE_HEADERS[role].split()
        if self.bids_level == "baseline" or role == "age":
            names += BASELINE_HEADERS.get(role, "").split()
        if role == "id" and FREESURFER_ID_HEADER.fullmatch(self.table.headers[0]):
            names.append(self.table.headers[0])

        # A column that the user assigned to a role has no other, but an id may also be the RID.
        assigned_headers = [
            header
            for assigned_role, header in self.settings.columns.items()
            if {assigned_role, role} != {"id", "rid"}
        ]
        if role == "diagnosis_date":
            assigned_headers += self.get_headers("date")
        assigned_keys = set(map(normalize_label, assigned_headers))
        return [name for name in names if normalize_label(name) not in assigned_keys]

    def _find_split_date_headers(self, role: str) -> list[str]:
        for study in self.studies:
            names = study.split_date_headers.get(role, ())
            headers = list(filter(None, map(self.table.find_header, names)))
            if headers and len(headers) == len(names):
                return headers
        return []

    def decode_column(self, header: str, role: str) -> pd.Series:
        """Return a column as text, with the study's codes replaced by their labels."""
        read_column = read_labels if role == "diagnosis" else read_texts
        cells = read_column(self.table, header)
        for study in self.studies:
            codes_by_key = {normalize_label(name): codes for name, codes in study.codes.items()}
            if codes := codes_by_key.get(normalize_label(header)) or codes_by_key.get(role):
                break
        else:
            return cells
        labels = cells.map(lambda cell: codes.get(cell.upper(), cell), na_action="ignore")
        return labels.astype(object).mask(labels == MISSING_LABEL)

    def read_role(self, role: str) -> pd.Series:
        """Return the decoded column with `role`; all NaN if the table has none."""
        if header := self.get_header(role):
            return self.decode_column(header, role)
        return pd.Series(np.nan, range(self.table.row_count), object)

    def read_dates(self, headers: list[str], *, is_birth: bool = False) -> np.ndarray:
        """Return days since 1970, shape (n_rows,), from the result of `get_headers`."""
        if len(headers) > 1:
            return read_split_dates(self.table, headers)
        if not headers:
            return np.full(self.table.row_count, np.nan)
        return read_dates(self.table, headers[0], self.settings.date_order, is_birth=is_birth)

    @cached_property
    def ids(self) -> pd.Series:
        """By row, the participant id as written; for ADNI, in its BIDS form."""
        ids = self._id_components["participant_id"]
        if "id" not in self.settings.columns and (rid_header := self.get_header("rid")):
            ids = ids.fillna(read_texts(self.table, rid_header))
        row_counts = ids.value_counts()
        if row_counts.empty and (header := self.get_header("id")):
            raise InputError(
                f"{self.table.name}: column {header} is empty. Fill in the participants' ids, or "
                f"name another column with {format_column_option('id')}."
            )
        if len(row_counts) and row_counts.iloc[0] > MAX_ROWS_PER_PERSON:
            raise self.table.create_cell_error(
                int(np.argmax(ids == row_counts.index[0])),
                self.require_header("id"),
                f"is on over {MAX_ROWS_PER_PERSON} rows. Name the column that identifies "
                f"participants with {format_column_option('id')}.",
            )
        return ids.map(adni.format_bids_id, na_action="ignore").astype(object)

    @cached_property
    def people(self) -> pd.Series:
        """By row, the participant's key. A number is an ADNI RID only in the "rid" column."""
        id_header = self.get_header("id")
        rid_header = self.get_header("rid")
        keys = self.ids.map(normalize_id, na_action="ignore").astype(object)
        if PHC in self.studies and normalize_label(id_header) == "subjid":
            return "phc " + keys  # a number that is not the RID
        if rid_header is None:
            return keys
        is_from_rid_column = self.read_role("id").isna() | (id_header == rid_header)
        is_rid = keys.str.isdecimal().eq(True) & is_from_rid_column
        rid_keys = keys[is_rid].map(create_rid_key)
        ptid_keys = match_people(rid_keys, keys[~is_rid], allow_fuzzy=False)
        return keys.mask(is_rid, ptid_keys.fillna(rid_keys))

    @cached_property
    def sessions(self) -> pd.Series:
        """By row, the session from its column, or else from an id such as sub-01_ses-02."""
        if self.get_header("session"):
            return self.read_role("session")
        return self._id_components["session"]

    @cached_property
    def _id_components(self) -> pd.DataFrame:
        return split_scan_ids(self.read_role("id"))

    @cached_property
    def dates(self) -> np.ndarray:
        """By row, days since 1970. One date for every session is a placeholder, and gives NaN."""
        dates = pd.Series(self.read_dates(self.get_headers("date")))
        if dates.nunique() == 1:
            repeated_count = self.sessions.groupby(self.people).nunique().gt(1).sum()
            if repeated_count >= (1 if dates.max() < FIRST_UNSHIFTED_DAY else MIN_SAME_DAY_PEOPLE):
                return np.full(len(dates), np.nan)
        return dates.to_numpy()

    @cached_property
    def visits(self) -> pd.DataFrame:
        """By row: `session`, `date`, `days_since_baseline` and FreeSurfer's `timepoint`."""
        elapsed_days = pd.Series(np.nan, self.sessions.index)
        if baseline_header := self.table.find_header("EXAMDATE_bl"):
            elapsed_days = pd.Series(self.dates - self.read_dates([baseline_header]))
        for role in ELAPSED_TIME_ROLES:
            if header := self.get_header(role):
                days_per_unit = DAYS_PER_UNIT[role.removesuffix("s")]
                durations = read_numbers(self.table, [header], missing_codes=())[:, 0]
                elapsed_days = elapsed_days.fillna(pd.Series(durations * days_per_unit))
        return self._id_components[["timepoint"]].assign(
            session=self.sessions, date=self.dates, days_since_baseline=elapsed_days
        )
