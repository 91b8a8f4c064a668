"""Decode and validate the columns of a `MappedTable`. Each function returns a value by row."""

import numpy as np
import pandas as pd

from fastebm_neuro.data import labels
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import format_option
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.studies.study import MISSING_LABEL
from fastebm_neuro.io.tables.cells import DEFAULT_MISSING_CODE, read_numbers, read_texts

MAX_AGE_YEARS = 120
QC_NOT_ASSESSED = -1


def read_measurements(source: MappedTable, headers: list[str]) -> np.ndarray:
    """Return floats, shape (n_rows, n_headers), with NaN for the study's missing-value codes."""
    codes_by_key = {
        normalize_label(name): codes
        for study in source.studies
        for name, codes in study.missing_codes.items()
    }
    common_codes = codes_by_key.get("", (DEFAULT_MISSING_CODE,))
    values = read_numbers(source.table, headers, allow_censored=True, missing_codes=common_codes)
    for column, header in enumerate(headers):
        if codes := codes_by_key.get(normalize_label(header)):
            values[np.isin(values[:, column], codes), column] = np.nan
    return values


def read_qc_flags(source: MappedTable) -> np.ndarray:
    """Return the lowest flag of the QC columns, coded as ADNI's qc_flag.

    An empty cell gives `QC_NOT_ASSESSED`. Without a QC column, every flag is NaN.
    """
    flags = [_read_qc_column(source, header) for header in source.get_headers("qc")]
    return np.min(flags, axis=0) if flags else np.full(source.table.row_count, np.nan)


def _read_qc_column(source: MappedTable, header: str) -> np.ndarray:
    cells = source.decode_column(header, "qc").str.casefold()
    flags_by_code = dict(labels.QC_FLAGS)
    if user_codes := source.settings.qc_codes:
        flags_by_code |= {code.casefold(): labels.QC_FLAGS[qc] for code, qc in user_codes.items()}
    elif normalize_label(header) == "qcflag" or header == source.get_user_header("qc"):
        flags_by_code |= {str(flag): flag for flag in range(-2, 3)}
    flags = cells.map(
        lambda cell: flags_by_code.get(cell, labels.QC_FLAGS.get(normalize_label(cell))),
        na_action="ignore",
    )
    source.table.check_cells(
        header,
        flags.isna() & cells.notna(),
        "is not a known QC result, and codes differ between labs. Define them, as in "
        f"{format_option('qc_codes', {'1': 'pass', '0': 'fail'})}, or ignore the column with "
        f"{format_option('ignore_columns', header)}.",
    )
    return flags.astype(float).fillna(QC_NOT_ASSESSED).to_numpy()


def read_ages(source: MappedTable, header: str) -> np.ndarray:
    """Return ages in years."""
    ages = read_numbers(
        source.table,
        [header],
        allow_censored=True,
        allow_thousands=False,
        missing_codes=adni.MISSING_CODES,
    )[:, 0]
    source.table.check_cells(
        header,
        (ages <= 0) | (ages > MAX_AGE_YEARS),
        f"is not an age in years, above 0 and up to {MAX_AGE_YEARS}. Correct it or leave it empty.",
    )
    return ages


def read_sexes(source: MappedTable) -> pd.Series:
    """Return "F", "M", "O" or NaN. `settings.sex_codes` overrides the study's codes."""
    header = source.require_header("sex")
    user_codes = source.settings.sex_codes
    cells = read_texts(source.table, header) if user_codes else source.decode_column(header, "sex")
    cells = cells.replace("-1", np.nan)
    sexes_by_key = labels.SEXES | {
        normalize_label(code): labels.SEXES.get(normalize_label(sex), MISSING_LABEL)
        for code, sex in user_codes.items()
    }
    sexes = cells.map(lambda cell: sexes_by_key.get(normalize_label(cell)), na_action="ignore")
    source.table.check_cells(
        header,
        sexes.isna() & cells.notna(),
        "is not a known sex, and codes differ between cohorts. Define them, as in "
        f"{format_option('sex_codes', {'1': 'M', '2': 'F', '9': 'n/a'})}.",
    )
    return sexes.astype(object).replace(MISSING_LABEL, np.nan)


def read_amyloid_status(source: MappedTable) -> np.ndarray:
    """Return 1 for positive, 0 for negative, and NaN if the status is missing or failed QC."""
    header = source.require_header("amyloid")
    cells = source.read_role("amyloid")
    if (cells == "+").any():  # then "-" means negative, and not missing
        raw_cells = source.table.get_cells([header])[:, 0].astype(str)
        cells[np.char.strip(raw_cells) == "-"] = "0"
    status = cells.map(lambda cell: labels.AMYLOID_STATUS.get(cell.casefold()), na_action="ignore")
    if source.settings.amyloid:
        is_invalid = status.isna() & cells.notna()
        source.table.check_cells(header, is_invalid, "is not an amyloid status. Write 1 or 0.")
    return np.where(read_qc_flags(source) < 1, np.nan, status.astype(float))


def read_diagnoses(source: MappedTable) -> pd.Series:
    has_adni_codes = adni.has_coded_diagnoses(source.table, source.has_regions)
    if has_adni_codes and "diagnosis" not in source.settings.columns:
        return adni.decode_diagnoses(source.table)
    return source.read_role("diagnosis")


def read_tracers(source: MappedTable, *, allow_inferred: bool = True) -> pd.Series:
    """Return normalized tracer names. Without a column, ADNI's layout may imply the tracer."""
    tracers = source.read_role("tracer")
    if source.get_header("tracer"):
        return tracers.map(labels.normalize_tracer, na_action="ignore").astype(object)
    inferred_tracer = adni.infer_tracer(source.table) if allow_inferred else None
    return tracers.fillna(inferred_tracer or np.nan).astype(object)


def is_amyloid_table(source: MappedTable) -> bool:
    """Whether the table states tracers, and all of them are amyloid tracers."""
    tracers = read_tracers(source).dropna().unique()
    return bool(len(tracers)) and all(map(labels.is_amyloid, tracers))
