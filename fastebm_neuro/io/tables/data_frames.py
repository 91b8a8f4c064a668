"""Convert the typed columns of SPSS, Stata, SAS and R files to a `Table` of text cells."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.tables.table import Rows, Table


class LabelledCell(str):
    """A number with a value label. As text it is the label, and `float` gives the number."""

    code: float

    @classmethod
    def from_code(cls, code: float, label: str) -> Self:
        cell = cls(label)
        cell.code = code
        return cell

    def __float__(self) -> float:
        return self.code


def format_column(values: Any, value_labels: Mapping[Any, str] | None = None) -> np.ndarray:
    """Return text cells, shape (n_rows,), with "" for a missing value.

    `value_labels` apply if they cover most distinct values. Fewer only annotate a measurement.
    """
    codes, distinct_values = pd.factorize(pd.Series(values).array)
    cells = [
        str(value) if isinstance(value, str) else str(value).removesuffix(".0")
        for value in distinct_values
    ]
    labels = [(value_labels or {}).get(value) for value in distinct_values]
    if 2 * sum(map(bool, labels)) > len(labels):
        # Stata's `encode` of a column of numbers gives arbitrary codes, labelled with the numbers.
        has_numeric_labels = pd.to_numeric(pd.Series(labels), errors="coerce").notna().mean() > 0.5
        for index, (value, label) in enumerate(zip(distinct_values, labels, strict=True)):
            if label:
                is_text = has_numeric_labels or isinstance(value, str)
                cells[index] = label if is_text else LabelledCell.from_code(float(value), label)
    return np.array([*cells, ""], object)[codes]  # a missing value has code -1


def create_table(path: Path, name: str, columns: Mapping[str, np.ndarray]) -> Table:
    """Return a table of the results of `format_column`. Its line numbers are the row numbers."""

    def iterate_rows() -> Rows:
        for row_number, cells in enumerate(chain([columns], zip(*columns.values(), strict=True))):
            if any(cells):
                yield row_number, list(cells)

    return Table(path, iterate_rows, name)


@contextmanager
def translate_parser_errors(path: Path, program: str) -> Iterator[None]:
    """Raise InputError for any failure: the parsers raise many exception types on damaged files."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(
            f"Cannot read {path.name} as {program} data ({reason}). Download it again, or export "
            f"the table from {program} as CSV."
        ) from None
