"""Tables built in memory, whose rows keep their locations in the input files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.io.tables.table import Table, TableBody

Record = dict[str, str]  # one row's cells by header


class AssembledTable(Table):
    """A `Table` of `cells`, shape (n_rows, n_headers), with one of `locations` for each row."""

    def __init__(
        self,
        name: str,
        headers: list[str],
        cells: np.ndarray,
        locations: Sequence[str],
        files: list[Path],
    ) -> None:
        self.name = name
        self.files = files
        self.header_line = 1
        self.locations = locations
        self._body = TableBody(np.arange(1, len(cells) + 1), cells)
        self._row_count_bound = 0
        self._set_headers(headers)

    @classmethod
    def from_records(
        cls, name: str, records: Sequence[Record], locations: Sequence[str], files: list[Path]
    ) -> "AssembledTable":
        """Stack `records`. Headers that differ only in case or punctuation become one column."""
        spellings = list(dict.fromkeys(header for record in records for header in record))
        headers_by_key: dict[str, str] = {}
        for spelling in spellings:
            headers_by_key.setdefault(normalize_label(spelling), spelling)
        keys = list(headers_by_key)
        column_indices = {spelling: keys.index(normalize_label(spelling)) for spelling in spellings}
        cells = np.full((len(records), len(keys)), "", object)
        for row, record in enumerate(records):
            cells[row, [column_indices[header] for header in record]] = list(record.values())
        return cls(name, list(headers_by_key.values()), cells, locations, files)

    def format_location(self, *rows: int) -> str:
        return " and ".join(self.locations[row] for row in rows)


def list_records(table: Table) -> list[Record]:
    """Return each row's cells in the columns that have a header."""
    headers = list(filter(None, map(table.find_header, table.headers)))
    return [dict(zip(headers, row, strict=True)) for row in table.get_cells(headers).tolist()]
