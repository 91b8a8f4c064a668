"""ADNI's tables: their detection, codes and participant ids."""

import re

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.io.studies.study import Study
from fastebm_neuro.io.tables.cells import read_texts
from fastebm_neuro.io.tables.table import Table

MISSING_CODES = (-4, -1)
REFERENCE_HEADERS = (
    "INFERIORCEREBELLUM_SUVR",
    "INFERIOR_CEREBGM_SUVR",
    "INFERIORCEREBELLUM",
    "INFERIOR_CEREBGM",
    "CEREBELLUMGREYMATTER_SUVR",
    "CEREBELLUMGREYMATTER",
)
META_TEMPORAL_HEADER = "META_TEMPORAL_SUVR"
CENTILOID_HEADER = "CENTILOIDS"
NO_DIAGNOSIS_CODE = "10"
_CURRENT_CODES = {"1": "CN", "2": "MCI", "3": "Dementia"}
# DXCHANGE codes a transition between diagnoses; these are the diagnoses after it.
_CHANGE_CODES = (
    dict.fromkeys("179", "CN") | dict.fromkeys("248", "MCI") | dict.fromkeys("356", "Dementia")
)
_DIAGNOSIS_CODES = {
    "DIAGNOSIS": _CURRENT_CODES,
    "DXCURREN": _CURRENT_CODES,
    "DXCHANGE": _CHANGE_CODES,
}
_VISIT_HEADERS = ("VISCODE", "VISCODE2", "PHASE")
_PTID = re.compile(r"(?:sub-)?(?:adni)?(?P<site>\d{3})_?s_?(?P<rid>\d{4,5})", re.IGNORECASE)


def is_adni_table(table: Table) -> bool:
    """A PTID header alone is no evidence: other tools, such as pyebm, require it of any cohort."""
    has_visits = table.find_header(*_VISIT_HEADERS, "EXAMDATE", "SCANDATE", "PTGENDER")
    if table.find_header("ENRLDT"):
        return True
    return bool(has_visits and (table.find_header("RID") or _has_ptids(table)))


def _has_ptids(table: Table) -> bool:
    header = table.find_header("PTID")
    return any(map(_PTID.fullmatch, table.sample_cells(header))) if header else False


ADNI = Study(
    "ADNI",
    is_adni_table,
    # ADSL's diagnosis and age are those at ENRLDT. OVERALLQC is in the FreeSurfer tables.
    headers={"date": "SCANDATE EXAMDATE ENRLDT", "qc": "OVERALLQC"},
    codes={"PTGENDER": {"1": "M", "2": "F"}, "OVERALLQC": {"HIPPOCAMPUS ONLY": "fail"}},
    missing_codes={"": MISSING_CODES},
    ignored_headers=(
        *("TRACER_SUVR_WARNING", "HAS_QC_ERROR", "TEMPQC", "FRONTQC", "PARQC", "INSULAQC"),
        *("OCCQC", "BGQC", "CWMQC", "VENTQC", "HIPPOQC", "LHIPQC", "RHIPQC"),
    ),
)


def has_baseline_columns(table: Table) -> bool:
    """Whether it has columns such as Years_bl or DX_bl, which mark an extract of ADNIMERGE."""
    return any(header.casefold().endswith(("_bl", ".bl")) for header in table.headers)


def has_coded_diagnoses(table: Table, has_regions: bool) -> bool:
    """Whether ADNI's diagnosis codes apply.

    A table that also `has_regions` was merged by the user and may be recoded, so it needs two
    indicators of ADNI's layout.
    """
    if not is_adni_table(table) or not table.find_header(*_DIAGNOSIS_CODES):
        return False
    indicators = [
        table.find_header("RID"),
        _has_ptids(table),
        table.find_header(*_VISIT_HEADERS, "DXCURREN", "DXCHANGE"),
    ]
    return not has_regions or sum(map(bool, indicators)) >= 2


def is_clinical_table(table: Table) -> bool:
    """Whether it is DXSUM, PTDEMOG, ADNIMERGE or ADSL."""
    has_demographics = table.find_header("PTDOB", "PTDOBYY", "EXAMDATE_bl", "Years_bl", "ENRLDT")
    has_diagnoses = table.find_header(*_DIAGNOSIS_CODES) and table.find_header("EXAMDATE")
    return is_adni_table(table) and bool(has_demographics or has_diagnoses)


def decode_diagnoses(table: Table) -> pd.Series:
    """Return the diagnosis by row, from whichever column that row's study phase fills."""
    diagnoses = pd.Series(np.nan, range(table.row_count), object)
    for name, codes in _DIAGNOSIS_CODES.items():
        if header := table.find_header(name):
            cells = read_texts(table, header).replace(["-1", NO_DIAGNOSIS_CODE], np.nan)
            is_recoded = (cells == "0").any()  # ADNI has no code 0
            diagnoses = diagnoses.fillna(cells if is_recoded else cells.replace(codes))
    return diagnoses


def infer_tracer(table: Table) -> str | None:
    """Return the tracer of a table that predates the TRACER column, from its name or headers."""
    if is_adni_table(table) and "av1451" in normalize_label(table.name):
        return "FTP"
    keys = [normalize_label(header) for header in table.headers]
    if any(key.startswith(("braak", "inferiorcereb", "metatemporal")) for key in keys):
        return None
    has_summary_suvr = any(key.startswith("summarysuvr") for key in keys)
    if has_summary_suvr or (is_adni_table(table) and table.find_header(CENTILOID_HEADER)):
        return "AMYLOID"
    return None


def infer_pvc(table: Table) -> str | None:
    """Return "yes" for a partial-volume corrected table, "none" for another, or None if unknown.

    The corrected table lacks two columns of the other. Older releases differ only in file name.
    """
    if not is_adni_table(table):
        return None
    if table.find_header("qc_flag", "IMAGE_RESOLUTION"):
        return "none"
    has_current_layout = table.find_header("LONIUID") and table.find_header("TRACER")
    return "yes" if has_current_layout or "pvc" in normalize_label(table.name) else None


def format_bids_id(participant_id: str) -> str:
    """Convert a PTID such as 002_S_0295 to sub-ADNI002S0295. Other ids are unchanged."""
    match = _PTID.fullmatch(participant_id)
    return f"sub-ADNI{match['site']}S{match['rid']}" if match else participant_id


def extract_rid(participant_id: str) -> str | None:
    """Return the RID in a PTID, without leading zeros; None for other ids."""
    match = _PTID.fullmatch(participant_id)
    return str(int(match["rid"])) if match else None


def format_ptid(participant_id: str) -> str | None:
    """Convert an id such as sub-ADNI002S0295 to the PTID 002_S_0295; None for other ids."""
    match = _PTID.fullmatch(participant_id)
    return f"{match['site']}_S_{match['rid']}" if match else None
