"""Read every visit of the clocks' markers, whether or not it has a scan."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label, normalize_tracer
from fastebm_neuro.exceptions import InputError, format_option
from fastebm_neuro.io.clinical.matching import RecordMatcher
from fastebm_neuro.io.clinical.missing_codes import find_coded_cells
from fastebm_neuro.io.clinical.variables import create_column_variable
from fastebm_neuro.io.clinical.visits import read_visit_ages
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.identifiers import match_people
from fastebm_neuro.io.tables.dates import convert_to_datetime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MarkerVisits:
    """`table` has a row for each value: its `marker`, `person`, `tracer`, `location` and times."""

    table: pd.DataFrame
    scan_people: pd.Series  # by scan, the `person` in `table`
    sources: list[MappedTable]

    @classmethod
    def from_tables(
        cls, tables: list[pd.DataFrame], sources: list[MappedTable], people: pd.Series, path: Path
    ) -> "MarkerVisits":
        """Concatenate `tables`. Ids are prefixed with `path`, since two inputs can share one."""
        prefix = f"{path}/"
        table = pd.concat(tables, ignore_index=True)
        return cls(table.assign(person=prefix + table["person"]), prefix + people, sources)


def read_marker_visits(
    scans: pd.DataFrame,
    matcher: RecordMatcher,
    names: list[str],
    settings: Settings,
    is_required: bool,
) -> MarkerVisits | None:
    """Read each marker from every table that has it. Failed QC and missing codes are left out.

    Unless `is_required`, a marker that cannot be read gives a warning. Returns None without any.
    """
    tables: list[pd.DataFrame] = []
    sources: list[MappedTable] = []
    for name in names:
        try:
            by_source = _read_marker(name, scans, matcher, settings, is_required)
        except InputError as error:
            if is_required:
                raise
            log.warning("The model's clock of %s gives no years. %s", name, error)
        else:
            tables += by_source.values()
            sources += by_source
    if not sources:
        return None
    return MarkerVisits.from_tables(tables, sources, scans["person"], sources[0].table.files[0])


def _read_marker(
    name: str, scans: pd.DataFrame, matcher: RecordMatcher, settings: Settings, is_option: bool
) -> dict[MappedTable, pd.DataFrame]:
    """Return the visits in each table that has the column. `is_option` if the user named it."""
    variable = create_column_variable(name, float, applies_qc=True)
    tables = {}
    for source in matcher.sources:
        if column := variable.read(source):
            values = pd.DataFrame({name: column.values})
            values = values.mask(find_coded_cells(values, settings.missing_codes))[name]
            tables[source] = tabulate_visits(values, source, scans["person"])
            log.info("  clock: %s in %s", column.header, source.table.name)
    option = format_option("clock")
    if not tables:
        raise matcher.create_missing_error(name, f"correct {option}" if is_option else "")
    if all(table.empty for table in tables.values()):
        remedy = f"Correct {option}." if is_option else "Check its cells and its table's QC."
        raise InputError(f"Column {name} has no usable value. {remedy}")
    return tables


def tabulate_visits(values: pd.Series, source: MappedTable, people: pd.Series) -> pd.DataFrame:
    """Return the rows of `source` that have one of `values`, matched to the scans' `people`."""
    table = source.visits[["session", "days_since_baseline"]].assign(
        marker=values.name,
        value=values,
        person=match_people(source.people, people).fillna(source.people),
        participant_id=source.ids,
        date=convert_to_datetime(source.visits["date"]),
        stated_age=np.asarray(read_visit_ages(source), float),
        location=source.table.locations,
        tracer=None,
    )
    if "suvr" in normalize_label(str(values.name)):  # its scale depends on the tracer
        table["tracer"] = source.read_role("tracer").map(normalize_tracer, na_action="ignore")
    return table.dropna(subset=["value", "person"])
