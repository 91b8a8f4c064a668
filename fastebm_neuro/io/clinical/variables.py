"""Define how each clinical variable is read from a table."""

import logging
from functools import partial

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import MIN_QC_FLAGS
from fastebm_neuro.io.clinical.apoe import read_carrier_status
from fastebm_neuro.io.clinical.matching import RecordColumn, Variable
from fastebm_neuro.io.columns.decoders import (
    read_amyloid_status,
    read_diagnoses,
    read_measurements,
    read_qc_flags,
    read_sexes,
)
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.tables.cells import is_numeric_column, read_labels
from fastebm_neuro.utils.text import format_count

log = logging.getLogger(__name__)


def _read_sex(source: MappedTable) -> RecordColumn | None:
    header = source.get_header("sex")
    return RecordColumn(header, read_sexes(source)) if header else None


def _read_diagnosis(source: MappedTable) -> RecordColumn | None:
    header = source.get_header("diagnosis")
    if not header:
        return None
    # A merged table keeps the date of the clinical visit beside that of the scan.
    date_headers = source.get_headers("diagnosis_date")
    dates = source.read_dates(date_headers) if date_headers else None
    return RecordColumn(
        header, read_diagnoses(source), dates, source.is_baseline_column("diagnosis")
    )


def _read_study_diagnosis(source: MappedTable) -> RecordColumn | None:
    for study in source.studies:
        if diagnosis := study.default_diagnosis:
            return RecordColumn(f"{diagnosis}, as for all of {study.name},", diagnosis)
    return None


def _read_amyloid(source: MappedTable) -> RecordColumn | None:
    header = source.get_header("amyloid")
    return RecordColumn(header, read_amyloid_status(source)) if header else None


def _read_apoe(source: MappedTable) -> RecordColumn | None:
    header = source.get_header("apoe")
    return RecordColumn(header, read_carrier_status(source.table, header)) if header else None


def _read_education(source: MappedTable) -> RecordColumn | None:
    header = source.get_header("education")
    if not header or not is_numeric_column(source.table, header):
        return None
    return RecordColumn(header, read_measurements(source, [header])[:, 0])


SEX = Variable("sex", _read_sex, is_invariant=True)
DIAGNOSIS = Variable("diagnosis", _read_diagnosis, requires_time=True)
STUDY_DIAGNOSIS = Variable("diagnosis", _read_study_diagnosis, is_invariant=True)
AMYLOID = Variable("amyloid", _read_amyloid)
APOE = Variable("apoe", _read_apoe, is_invariant=True)
EDUCATION = Variable("education", _read_education)


def create_column_variable(name: str, dtype: type | None, applies_qc: bool = False) -> Variable:
    """Describe the column `name`: numbers (float), categories (str), or by its cells (None).

    If it `applies_qc`, rows that do not pass their table's QC have no value.
    """
    return Variable(name, partial(_read_column, name=name, dtype=dtype, applies_qc=applies_qc))


def _read_column(
    source: MappedTable, name: str, dtype: type | None, applies_qc: bool
) -> RecordColumn | None:
    header = source.table.find_user_header(name)
    if not header:
        return None
    if dtype is float or (dtype is None and is_numeric_column(source.table, header)):
        values = pd.Series(read_measurements(source, [header])[:, 0])
    else:
        values = _read_levels(source, header)
    if applies_qc:
        has_failed = (read_qc_flags(source) < MIN_QC_FLAGS[source.settings.qc]) & values.notna()
        if has_failed.any():
            log.warning(
                "Excluded %s of %s in %s: QC (%s) is not passed.",
                format_count(has_failed.sum(), "value"),
                header,
                source.table.name,
                " ".join(source.get_headers("qc")),
            )
        values = values.mask(has_failed)
    return RecordColumn(header, values)


def _read_levels(source: MappedTable, header: str) -> pd.Series:
    """Give categories that differ only in case their most frequent spelling."""
    cells = read_labels(source.table, header)
    counts = sorted(cells.value_counts().items(), key=lambda item: (item[1], item[0]))
    spellings = {spelling.casefold(): spelling for spelling, _ in counts}
    return cells.map(lambda cell: spellings[cell.casefold()], na_action="ignore").astype(object)


def select_within_window(matches: pd.DataFrame, window_days: int) -> pd.Series:
    """Return the numbers from `RecordMatcher.find_records`; NaN past `window_days` of the scan."""
    return matches["value"].where(matches["days"] <= window_days, np.nan).astype(float)
