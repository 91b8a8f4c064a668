"""A table of text cells that reports errors by file, line and column."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.tables.limits import MAX_CELLS

MISSING_TEXTS = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", ".", "-"]
) | {"--", "\N{EN DASH}", "\N{EM DASH}"}
SAMPLE_ROW_COUNT = 40  # rows inspected to detect the separator, the header or a column's type

Rows = Iterator[tuple[int, list[str]]]  # (line number, cells)


class TableBody(NamedTuple):
    line_numbers: np.ndarray  # shape (n_rows,)
    cells: np.ndarray  # strings, shape (n_rows, n_columns)


class Table:
    """A table whose header is parsed on construction, and whose body on first access.

    Parameters
    ----------
    path
        The file that holds the table.
    iterate_rows
        Returns a new iterator over the non-empty rows.
    name
        The name in messages; by default the file's.
    row_count_bound
        An upper bound on the number of rows. Below a limit, it avoids counting them.
    """

    def __init__(
        self,
        path: Path,
        iterate_rows: Callable[[], Rows],
        name: str | None = None,
        row_count_bound: int = 0,
    ) -> None:
        self.files = [path]
        self.name = name or path.name
        self._iterate_rows = iterate_rows
        self._row_count_bound = row_count_bound

        sample = list(islice(iterate_rows(), SAMPLE_ROW_COUNT))
        if not sample:
            raise InputError(f"{self.name} is empty. Save or download it again.")
        rows = [cells for _, cells in sample]
        header_index = _find_header_row(rows)
        self.header_line = sample[header_index][0]
        self._body_start = header_index + 1
        self._file_headers = [" ".join(cell.split()) for cell in rows[header_index]]
        if _has_row_numbers(len(self._file_headers), rows[self._body_start :]):
            self._file_headers.insert(0, "")
        self._set_headers(self._file_headers)

    def _set_headers(self, headers: list[str]) -> None:
        self.headers = headers
        self._indices_by_header: dict[str, list[int]] = {}
        self._headers_by_key: dict[str, list[str]] = {}
        for index, header in enumerate(headers):
            self._indices_by_header.setdefault(header, []).append(index)
            self._headers_by_key.setdefault(normalize_label(header), []).append(header)

    def keep_columns(self, predicate: Callable[[str], bool]) -> None:
        """Drop the columns whose header fails `predicate`. Unread ones are then never loaded."""
        indices = [index for index, header in enumerate(self.headers) if predicate(header)]
        if "_body" in vars(self):
            self._body = TableBody(self._body.line_numbers, self._body.cells[:, indices])
        self._set_headers([self.headers[index] for index in indices])

    def find_header(self, *names: str) -> str | None:
        """Return the header of the first of `names` present, ignoring case and punctuation."""
        for name in filter(normalize_label, names):
            header, *duplicates = self._headers_by_key.get(normalize_label(name), [""])
            for duplicate in duplicates:
                if (self.get_cells([header]) != self.get_cells([duplicate])).any():
                    raise InputError(
                        f"{self.name}, line {self.header_line}: the columns {header} and "
                        f"{duplicate} differ. Remove or rename one."
                    )
            if header:
                return header
        return None

    def find_user_header(self, name: str) -> str | None:
        """As `find_header`, for a `name` from the settings: an exact match takes precedence."""
        return name if name and name in self._indices_by_header else self.find_header(name)

    def check_row_count(self, max_rows: int, limit_description: str) -> None:
        """Raise InputError if the table has over `max_rows` rows, without loading them."""
        if self._row_count_bound <= max_rows:
            return
        excess_rows = islice(self._iterate_rows(), self._body_start + max_rows, None)
        if next(excess_rows, None):
            raise InputError(
                f"{self.name} has over {max_rows:,} rows, the limit for {limit_description}. "
                "Split it, or remove the rows or columns that you do not need."
            )

    @cached_property
    def _body(self) -> TableBody:
        column_count = len(self.headers)
        self.check_row_count(MAX_CELLS // max(column_count, 1), f"{column_count:,} columns")
        headers = self._file_headers
        kept_indices = [i for i, header in enumerate(headers) if header in self._indices_by_header]
        keeps_all = len(kept_indices) == len(headers)
        line_numbers = []
        rows = []
        for line_number, cells in islice(self._iterate_rows(), self._body_start, None):
            if len(cells) != len(headers):
                cells = self._resize_row(line_number, cells)
            is_header = cells[0].strip() == headers[0] and list(map(str.strip, cells)) == headers
            if not is_header:  # concatenated files repeat it
                line_numbers.append(line_number)
                rows.append(cells if keeps_all else [cells[index] for index in kept_indices])
        if not rows:
            raise InputError(f"{self.name} has headers but no rows. Save or download it again.")
        return TableBody(np.array(line_numbers, int), np.array(rows, object))

    @cached_property
    def _min_row_length(self) -> int:
        """The number of columns up to the last one that has a header."""
        return 1 + max((i for i, header in enumerate(self._file_headers) if header), default=0)

    def _resize_row(self, line_number: int, cells: list[str]) -> list[str]:
        """Add or drop trailing empty cells. Raise InputError if data are missing or in excess."""
        width = len(self._file_headers)
        is_truncated = len(cells) < self._min_row_length and any(cells[1:])  # one cell is a note
        if is_truncated or "".join(cells[width:]).strip():
            raise InputError(
                f"{self.name}, line {line_number}: {len(cells)} cells under {width} headers. "
                "Look for a stray separator or quote, a truncated file, or row names without a "
                "header (in R, write with row.names = FALSE)."
            )
        return (cells + [""] * width)[:width]

    @property
    def line_numbers(self) -> np.ndarray:
        return self._body.line_numbers

    @property
    def row_count(self) -> int:
        return len(self._body.line_numbers)

    def sample_cells(self, header: str) -> list[str]:
        """Return the first non-missing cells of a column, for detecting its type."""
        cells = map(str.strip, self._body.cells[:, self._indices_by_header[header][0]])
        non_missing = (cell for cell in cells if cell.casefold() not in MISSING_TEXTS)
        return list(islice(non_missing, SAMPLE_ROW_COUNT))

    def get_cells(self, headers: list[str]) -> np.ndarray:
        """Return the unparsed strings, shape (n_rows, n_headers)."""
        cells = self._body.cells
        indices = []
        for header in headers:
            index, *duplicates = self._indices_by_header[header]
            if duplicates and any((cells[:, index] != cells[:, i]).any() for i in duplicates):
                raise InputError(
                    f"{self.name}, line {self.header_line}: two different columns are named "
                    f"{header}. Remove or rename one."
                )
            indices.append(index)
        return cells[:, indices]

    def create_cell_error(self, row: int, header: str, problem: str) -> InputError:
        """Return an error that gives the cell's location and text, followed by `problem`."""
        cell = self.get_cells([header])[row, 0].strip()[:40]
        return InputError(f"{self.format_location(row)}, column {header}: {cell!r} {problem}")

    def check_cells(self, header: str, is_invalid: np.ndarray | pd.Series, problem: str) -> None:
        """Raise InputError for the first row in the mask `is_invalid`, shape (n_rows,)."""
        if is_invalid.any():
            raise self.create_cell_error(int(np.argmax(is_invalid)), header, problem)

    def format_location(self, *rows: int) -> str:
        """Return the file name and the line numbers of the zero-based `rows`."""
        if len(rows) == 1:
            return self.locations[rows[0]]
        return f"{self.name}, lines {' and '.join(map(str, self.line_numbers[list(rows)]))}"

    @cached_property
    def locations(self) -> Sequence[str]:
        return [f"{self.name}, line {number}" for number in self.line_numbers.tolist()]


def _find_header_row(rows: list[list[str]]) -> int:
    """Return the index of the first row that is nearly full, which a title row is not."""
    # The first cell always counts, since a header leaves it blank above row numbers.
    filled_counts = [1 + sum(bool(cell.strip()) for cell in cells[1:]) for cells in rows]
    threshold = 0.75 * max(filled_counts)
    return next(index for index, count in enumerate(filled_counts) if count >= threshold)


def _has_row_numbers(header_count: int, rows: list[list[str]]) -> bool:
    """Whether each row starts with a row number that has no header, as R's write.table gives."""
    if not all(len(cells) == header_count + 1 and cells[0].isdecimal() for cells in rows):
        return False
    numbers = [int(cells[0]) for cells in rows]
    return any(cells[-1].strip() for cells in rows) and numbers == sorted(set(numbers))
