"""One run of the participant level, in an output directory that other jobs may share."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.exceptions import OutputError
from fastebm_neuro.io.tables.files import read_json
from fastebm_neuro.io.writers.bids_paths import (
    PARTICIPANT_LOGS_PATH,
    PARTICIPANT_TABLES_PATH,
    build_scan_stems,
    compute_short_hash,
    format_entity,
)
from fastebm_neuro.io.writers.files import MISSING_TEXT, format_tsv, write_json, write_table
from fastebm_neuro.io.writers.scan_files import write_scan_files
from fastebm_neuro.io.writers.scan_tables import (
    EVENT_TABLE_DESCRIPTION,
    SCAN_TABLE_DESCRIPTION,
    build_event_probability_table,
    build_exclusion_table,
    build_probability_table,
)

ROSTER_NAME = "people.json"  # in each job's logs: its input path and participant IDs
SESSION_COLUMNS = ["participant_id", "session"]
TABLE_DESCRIPTIONS = {
    "excluded": "Unusable scans, with the reason.",
    "ignored_cells": "Impossible values and missing-value codes, which were treated as missing.",
    "stages": SCAN_TABLE_DESCRIPTION,
    "stage_probabilities": "Posterior probability of each stage (column) for each scan.",
    "event_probabilities": EVENT_TABLE_DESCRIPTION,
    "forecasts": "Forecast values, with 95% prediction intervals from `low` to `high`.",
}


@dataclass(frozen=True)
class ParticipantJob:
    """Writes one job's results, and decides which outputs of earlier jobs they replace.

    `staging` has a row for each usable scan and a `model` column, and is None without a model.
    The methods read `output_directory`, so call them while it is locked.
    """

    cohort: Cohort
    staging: StagingResult | None
    scan_table: pd.DataFrame | None  # from `build_scan_table`
    column_descriptions: dict[str, str]  # of its columns that the data dictionary lacks
    forecasts: pd.DataFrame | None
    input_path: Path
    output_directory: Path
    settings: Settings
    _unchanged_paths: set[str] = field(default_factory=set, init=False)

    @cached_property
    def log_path(self) -> str:
        """The relative directory of this job's logs, named after its participants or sessions."""
        first_directory, *other_directories = sorted(self._job_directories)
        name = first_directory.replace("/", "_")
        if other_directories:
            name += f"+{len(other_directories)}-{compute_short_hash(' '.join(other_directories))}"
        return f"{PARTICIPANT_LOGS_PATH}/{name}"

    def write_results(self, staging_directory: Path) -> None:
        """Write the roster, the shared tables and, unless disabled, each scan's files."""
        roster = {"input": str(self.input_path.resolve()), "people": list(self._subjects)}
        write_json(staging_directory / self.log_path / ROSTER_NAME, roster)
        tables = self._build_tables()
        for name, description in TABLE_DESCRIPTIONS.items():
            path = Path(PARTICIPANT_TABLES_PATH, f"{name}.tsv")
            other_rows = self._read_rows_of_other_jobs(self.output_directory / path)
            table = _merge_rows(other_rows, tables.get(name))
            if table is not None:
                write_table(
                    staging_directory / path,
                    table,
                    description,
                    columns=self.column_descriptions,
                    is_formatted=other_rows is not None,
                )
        if not self.settings.no_scan_files:
            stages = self.staging.table if self.staging else None
            self._unchanged_paths.update(
                write_scan_files(staging_directory, self.output_directory, self.cohort, stages)
            )

    def is_outdated(self, path: str) -> bool:
        """Whether this job's results replace the earlier file at this relative path."""
        if path in self._unchanged_paths:
            return False
        if path.startswith(PARTICIPANT_TABLES_PATH):
            return True
        if path.startswith(PARTICIPANT_LOGS_PATH):
            return path.startswith((f"{self.log_path}/", *self._superseded_jobs))
        if path in self._outdated_pages:
            return True
        depth = 2 if self._selects_sessions else 1
        return "/".join(path.split("/")[:depth]) in self._outdated_directories

    @property
    def _selects_sessions(self) -> bool:
        """Whether other jobs may have written other sessions of the same participants."""
        return bool(self.settings.session_label or self.settings.bids_filter_file)

    @cached_property
    def _subjects(self) -> dict[str, str]:
        """The sub-LABEL entity of each of this job's participant IDs."""
        participant_ids = sorted(self.cohort.table["participant_id"].dropna().unique())
        return {name: format_entity("sub", name) for name in participant_ids}

    @cached_property
    def _job_directories(self) -> set[str]:
        """The subject directories that this job covers, or else its session directories."""
        if not self._selects_sessions:
            return set(self._subjects.values())
        table = self.cohort.table
        # These include the sessions whose scans are unusable.
        named_sessions = {
            f"{self._subjects[participant_id]}/{format_entity('ses', session)}"
            for participant_id, session in table[SESSION_COLUMNS].dropna().to_numpy()
        }
        stems = build_scan_stems(self.cohort, table[table["usable"]])
        return named_sessions | {stem.split("/anat/")[0] for stem in stems}

    @cached_property
    def _superseded_jobs(self) -> dict[str, list[str]]:
        """The participant IDs of each earlier job on this cohort, by the prefix of its logs.

        Only a job that reads the whole input supersedes others. Participants who have since been
        removed from the input must not remain in the outputs, where they would be fitted.
        """
        if self._selects_sessions or self.settings.participant_label:
            return {}
        jobs = {}
        for path in self.output_directory.glob(f"{PARTICIPANT_LOGS_PATH}/*/{ROSTER_NAME}"):
            roster = read_json(path, OutputError)
            participant_ids = list(map(str, roster.get("people", [])))
            has_same_input = roster.get("input") == str(self.input_path.resolve())
            if has_same_input or self._subjects.keys() & participant_ids:
                jobs[f"{PARTICIPANT_LOGS_PATH}/{path.parent.name}/"] = participant_ids
        return jobs

    @cached_property
    def _superseded_subjects(self) -> dict[str, str]:
        """The sub-LABEL entity of each participant ID of the superseded jobs."""
        return {
            participant_id: format_entity("sub", participant_id)
            for participant_ids in self._superseded_jobs.values()
            for participant_id in participant_ids
        }

    @cached_property
    def _outdated_directories(self) -> set[str]:
        return self._job_directories | set(self._superseded_subjects.values())

    @cached_property
    def _outdated_pages(self) -> set[str]:
        """The participants' earlier pages, which would contradict the newer tables."""
        subjects = self._subjects | self._superseded_subjects
        return {f"{subject}.html" for subject in subjects.values()}

    def _build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Return this job's rows of the shared tables, by name."""
        tables = {
            "excluded": build_exclusion_table(self.cohort, self.cohort.table["usable"]),
            "ignored_cells": self.cohort.reader_output.ignored_cells,
            "forecasts": self.forecasts,
        }
        if staging := self.staging:
            tables["stages"] = self.scan_table
            tables["stage_probabilities"] = build_probability_table(
                self.cohort, staging.probabilities
            )
            tables["event_probabilities"] = build_event_probability_table(self.cohort, staging)
        return tables

    def _read_rows_of_other_jobs(self, path: Path) -> pd.DataFrame | None:
        """Return the rows of an existing shared table that this job does not replace, if any."""
        if not path.exists():
            return None
        try:
            table = _read_tsv_as_text(path)
            participant_ids = table["participant_id"].str.removeprefix("'")
        except (ValueError, KeyError):
            raise OutputError(f"{path} was changed and cannot be extended. Move it away.") from None
        replaced_ids = [*self._subjects, *self._superseded_subjects, MISSING_TEXT]
        is_replaced = participant_ids.isin(replaced_ids)
        if self._selects_sessions and "session" in table:
            job_sessions = self.cohort.table[SESSION_COLUMNS].fillna(MISSING_TEXT).to_numpy()
            row_sessions = pd.MultiIndex.from_arrays([participant_ids, table["session"]])
            is_replaced &= row_sessions.isin(list(map(tuple, job_sessions)))
        table = table[~is_replaced]
        if self.staging and set(table.get("model", [])) - set(self.staging.table["model"]):
            raise OutputError(
                f"{path} holds other participants' stages from another model. Stage everyone with "
                "this model in one run, or choose another output directory."
            )
        return table if len(table) else None


def _merge_rows(
    other_rows: pd.DataFrame | None, new_rows: pd.DataFrame | None
) -> pd.DataFrame | None:
    """Merge `new_rows` into the text of `other_rows`, sorted by participant and session."""
    if other_rows is None:
        return new_rows
    if new_rows is None:
        return other_rows
    new_text_rows = _read_tsv_as_text(io.StringIO(format_tsv(new_rows)))
    sort_columns = [column for column in SESSION_COLUMNS if column in new_rows]
    return pd.concat([other_rows, new_text_rows]).sort_values(sort_columns, kind="stable")


def _read_tsv_as_text(file: Path | io.StringIO) -> pd.DataFrame:
    return pd.read_csv(file, sep="\t", dtype=str, keep_default_na=False)
