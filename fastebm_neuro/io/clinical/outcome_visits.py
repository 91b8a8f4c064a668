"""Read the diagnosis and the clinical scores at every visit, whether or not it has a scan."""

import logging

import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.clinical.marker_visits import MarkerVisits, tabulate_visits
from fastebm_neuro.io.clinical.matching import Variable
from fastebm_neuro.io.clinical.missing_codes import find_coded_cells
from fastebm_neuro.io.clinical.variables import DIAGNOSIS, create_column_variable
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.tables.dates import convert_to_datetime

log = logging.getLogger(__name__)


def read_outcome_visits(
    raw: RawScanTable,
    diagnosis_sources: list[MappedTable],
    score_sources: list[MappedTable],
    score_names: list[str],
    settings: Settings,
) -> MarkerVisits | None:
    """Read each outcome of which someone has several values; None if there is no such outcome.

    The table has the column `is_diagnosis` too. A diagnosis is a label, and a score a number.
    """
    outcomes = [(DIAGNOSIS, diagnosis_sources)]
    outcomes += [(create_column_variable(name, float), score_sources) for name in score_names]
    tables: list[pd.DataFrame] = []
    used_sources: list[MappedTable] = []
    for variable, sources in outcomes:
        try:
            by_source = _read_outcome(variable, sources, raw.scans["person"], settings)
        except InputError as error:
            log.warning("%s is not used for prognosis. %s", variable.name, error)
        else:
            tables += by_source.values()
            used_sources += by_source
    if not tables:
        return None
    return MarkerVisits.from_tables(tables, used_sources, raw.scans["person"], raw.files[0])


def _read_outcome(
    variable: Variable, sources: list[MappedTable], people: pd.Series, settings: Settings
) -> dict[MappedTable, pd.DataFrame]:
    columns = {source: column for source in sources if (column := variable.read(source))}
    if len(columns) == 1 and next(iter(columns)).people.is_unique:
        return {}
    is_diagnosis = variable is DIAGNOSIS
    tables = {}
    for source, column in columns.items():
        if column.is_baseline or source.bids_level == "baseline":
            continue
        values = pd.Series(column.values, name=variable.name)
        if not is_diagnosis:
            is_code = find_coded_cells(values.to_frame(), settings.missing_codes)[variable.name]
            values = values.mask(is_code)
        table = tabulate_visits(values.astype(object), source, people)
        if column.dates is not None:  # the clinical visit's date, beside that of the scan
            table["date"] = convert_to_datetime(pd.Series(column.dates))
        table = table[table["person"].isin(people)]
        if len(table):
            tables[source] = table.assign(is_diagnosis=is_diagnosis)
    return tables
