"""Read the sheets of an .xlsx workbook."""

import io
import re
import zipfile
import zlib
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.tables.limits import MAX_CELLS, check_file_size
from fastebm_neuro.io.tables.table import Rows, Table

MAX_SPARSE_CELLS = 2_000_000  # a sheet may span this many cells, however few are filled
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]* )?r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')


def read_sheets(path: Path, data: bytes) -> list[Table]:
    """Return a table for each non-empty sheet in `data`, the content of `path`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_file_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                _check_sheet_extent(path, archive.read(name))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path.name} is not a workbook ({error}). Save it again.") from None

    names = [name for name, sheet in sheets.items() if sheet.height] or workbook.sheet_names[:1]
    return [
        Table(
            path,
            partial(_iterate_rows, sheets[name]),
            f"{path.name} (sheet {name})" if len(names) > 1 else path.name,
        )
        for name in names
    ]


def _iterate_rows(sheet: Any) -> Rows:
    for line_number, values in enumerate(sheet.to_python(skip_empty_area=False), 1):
        cells = list(map(_format_cell, values))
        if any(cells):
            yield line_number, cells


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.isoformat(" ") if isinstance(value, datetime) else str(value)


def _check_sheet_extent(path: Path, sheet_xml: bytes) -> None:
    """Limit memory use: calamine allocates every cell up to the last filled row and column."""
    filled_count = 0
    last_row = 0
    last_column = b"A"
    for match in _FILLED_CELL.finditer(sheet_xml):
        filled_count += 1
        last_row = max(last_row, int(match[2]))
        if (len(match[1]), match[1]) > (len(last_column), last_column):
            last_column = match[1]
    column_count = 0
    for letter in last_column:
        column_count = 26 * column_count + letter - ord("A") + 1
    if last_row * column_count > min(max(MAX_SPARSE_CELLS, 10 * filled_count), MAX_CELLS):
        raise InputError(
            f"{path.name} reaches row {last_row:,} and column {last_column.decode()}, which "
            f"exceeds the limit for a sheet with {filled_count:,} filled cells. Delete any stray "
            "cell there, or save the table as CSV."
        )
