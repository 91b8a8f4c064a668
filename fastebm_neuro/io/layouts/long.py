"""Pivot a long table, with a row for each region of each scan, to a row for each scan."""

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.region_names import MEASURES
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.roles import LONG_TABLE_ROLES, SCAN_KEY_ROLES
from fastebm_neuro.io.tables.assembled import AssembledTable
from fastebm_neuro.io.tables.cells import read_texts
from fastebm_neuro.io.tables.table import Table

MAX_LABELS = 2000


def pivot_long_table(source: MappedTable) -> MappedTable:
    """Return the wide form of a long table, and any other table unchanged."""
    table = source.table
    if not source.get_header("region") or not source.get_header("id") or source.has_regions:
        return source
    label_indices, labels = pd.factorize(_read_region_labels(source))
    if not any(map(source.parse_region, labels)) or len(labels) > MAX_LABELS:
        return source

    value_header = source.require_header("value")
    key_headers = [header for role in SCAN_KEY_ROLES for header in source.get_headers(role)]
    keys = _read_normalized_cells(table, key_headers)
    scan_indices = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    first_rows = np.unique(scan_indices, return_index=True)[1]
    _check_unique_values(table, scan_indices * len(labels) + label_indices, value_header)

    headers = _find_scan_level_headers(source, first_rows[scan_indices])
    blocks = [table.get_cells(headers)[first_rows]]
    volume_header = table.find_header("volume", "volume_mm3")
    for header in dict.fromkeys([value_header, volume_header or value_header]):
        block = np.full((len(first_rows), len(labels)), "", object)
        block[scan_indices, label_indices] = table.get_cells([header])[:, 0]
        blocks.append(block)
        measure = next((name for name in MEASURES if name in normalize_label(header)), "")
        headers += [_format_region_header(source, label, measure) for label in labels]

    locations = [table.locations[row] for row in first_rows]
    wide_table = AssembledTable(table.name, headers, np.hstack(blocks), locations, table.files)
    pivoted = MappedTable(wide_table, source.settings, atlas=source.atlas)
    pivoted.file_headers = source.file_headers
    pivoted.is_pivoted = True
    return pivoted


def _read_region_labels(source: MappedTable) -> pd.Series:
    """Return each row's region label, prefixed with its hemisphere if it lacks one."""
    labels = source.read_role("region").fillna("")
    if not source.get_header("hemisphere"):
        return labels
    prefixed_labels = (source.read_role("hemisphere").fillna("") + " " + labels).str.strip()
    return labels.where(labels.map(source.parse_region).notna(), prefixed_labels)


def _find_scan_level_headers(source: MappedTable, scan_first_rows: np.ndarray) -> list[str]:
    """Return the columns that are constant within each scan, as sex and diagnosis must be.

    `scan_first_rows`, shape (n_rows,), gives for each row the first row of its scan.
    """
    table = source.table
    pivoted_headers = [source.get_header(role) for role in LONG_TABLE_ROLES]
    headers = [header for header in table.headers if header and header not in pivoted_headers]
    cells = _read_normalized_cells(table, headers).to_numpy()
    is_different = cells != cells[scan_first_rows]
    must_be_constant = np.isin(headers, source.get_headers("sex") + source.get_headers("diagnosis"))
    conflicts = np.argwhere(is_different & must_be_constant)
    if len(conflicts):
        row, column = conflicts[0]
        raise table.create_cell_error(
            row, headers[column], "differs from the scan's other rows. Correct it."
        )
    return np.array(headers, object)[~is_different.any(axis=0)].tolist()


def _read_normalized_cells(table: Table, headers: list[str]) -> pd.DataFrame:
    """Return the columns without differences in case, spacing or the text for missing."""
    columns = [read_texts(table, header).fillna("").str.casefold() for header in headers]
    return pd.DataFrame(dict(enumerate(columns)))


def _format_region_header(source: MappedTable, label: str, measure: str) -> str:
    parsed = source.parse_region(label)
    return label if parsed and parsed.measure else f"{label} {measure}".strip()


def _check_unique_values(table: Table, cell_indices: np.ndarray, value_header: str) -> None:
    """Raise InputError if rows with one flat index in the wide table have different values."""
    rows = pd.DataFrame({"cell": cell_indices, "value": table.get_cells([value_header])[:, 0]})
    rows = rows.drop_duplicates()
    conflicts = rows[rows.duplicated("cell", keep=False)].sort_values("cell", kind="stable")
    if len(conflicts):
        raise InputError(
            f"{table.format_location(*conflicts.index[:2])} give different values for one region "
            "of one scan. Keep one kind of row, or distinguish the scans with a date or session "
            "column."
        )
