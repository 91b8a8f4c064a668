"""Reject an unused column that resembles a tracer, a QC flag or a date.

Such a column could determine which scans are fitted, so the user must assign or ignore it.
"""

import re
from collections.abc import Callable

import numpy as np

from fastebm_neuro.data.labels import is_known_tracer, normalize_label, normalize_tracer
from fastebm_neuro.exceptions import InputError, format_option
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.roles import ROLE_HEADERS, format_column_option
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.tables.dates import is_date_like

ROLE_DESCRIPTIONS = {"tracer": "a tracer", "qc": "a QC flag", "date": "a date"}
HEADER_PATTERNS = {
    "tracer": re.compile(r"tracer|ligand|radiopharm|\btrc\b"),
    "qc": re.compile(
        r"\b(q[ac]|quality(?! of life)|pass(ed)?|fail(ed)?|exclud\w*|usable)\b|qc\b|\bqc"
    ),
    "date": re.compile(r"(?<!up)date\b|\b(dt|year|yr)\b"),
}
QC_RESULTS = ("pass", "passed", "fail", "failed")
_HEADER_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def check_unmapped_columns(
    raw: RawScanTable,
    other_sources: list[MappedTable],
    diagnosis_sources: list[MappedTable],
    marker_sources: list[MappedTable],
    used_columns: list[str],
) -> None:
    """Check the table of scans and `other_sources` for the roles that matter in each.

    `diagnosis_sources` and `marker_sources` supplied those values. `used_columns` are the
    covariates, markers, scores and groups.
    """
    lacks_tracer = raw.scans["tracer"].isna().all()
    for source in [*filter(None, [raw.scan_source]), *other_sources]:
        is_scan_source = source is raw.scan_source
        supplies_scans = is_scan_source or bool({*source.table.files} & {*raw.files})
        used_roles = [
            role for role in ROLE_HEADERS if supplies_scans or role not in ("tracer", "qc")
        ]
        if source in marker_sources:
            used_roles.append("qc")
        used_headers = [header for role in used_roles for header in source.get_headers(role)]

        # A study's other tables describe other scans, and its other dates are administrative.
        describes_scans = is_scan_source or not (source.studies or source.has_regions)
        is_matched_by_date = is_scan_source or source in [*diagnosis_sources, *marker_sources]
        is_pet = source.settings.measure == "suvr"
        checked_roles = []
        if describes_scans and is_pet and (is_scan_source or lacks_tracer):
            checked_roles.append("tracer")
        if describes_scans or source in marker_sources:
            checked_roles.append("qc")
        if (is_matched_by_date and not source.has_dates) or (is_scan_source and not source.studies):
            checked_roles.append("date")
        if checked_roles:
            _check_table(source, used_headers + used_columns, checked_roles)


def _check_table(source: MappedTable, used_headers: list[str], roles: list[str]) -> None:
    ignored_headers = [header for study in source.studies for header in study.ignored_headers]
    skipped_keys = set(map(normalize_label, used_headers + ignored_headers))
    for header in source.table.headers:
        if not header or normalize_label(header) in skipped_keys or source.parse_region(header):
            continue
        cells = source.table.sample_cells(header)
        for role in roles:
            if cells and _resembles_role(role, header, cells):
                options = format_column_option(role, header)
                if role == "date":
                    options += f" or {format_column_option('diagnosis_date', header)}"
                raise InputError(
                    f"{source.table.name}: column {header} looks like {ROLE_DESCRIPTIONS[role]}, "
                    "which determines the scans that are fitted, but its header is not "
                    f"recognised. Use it with {options}, or ignore it with "
                    f"{format_option('ignore_columns', header)}."
                )


def _resembles_role(role: str, header: str, cells: list[str]) -> bool:
    def is_true_of_most(predicate: Callable[[str], bool]) -> bool:
        return bool(np.mean([predicate(cell) for cell in cells]) > 0.5)

    words = " ".join(_HEADER_WORD.findall(header)).casefold()
    header_matches = bool(HEADER_PATTERNS[role].search(words))
    if role == "date":
        return is_true_of_most(lambda cell: is_date_like(cell, header_matches))
    if header_matches:
        return True
    if role == "tracer":
        return is_true_of_most(lambda cell: is_known_tracer(normalize_tracer(cell)))
    return is_true_of_most(lambda cell: normalize_label(cell) in QC_RESULTS)
