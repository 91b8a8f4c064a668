"""Parse a table's cells as text or numbers, in any common locale or spreadsheet format."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.tables.table import MISSING_TEXTS, Table

DEFAULT_MISSING_CODE = -4  # ADNI's
_INTEGER_WITH_DECIMALS = re.compile(r"-?\d+[.,]0+")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_COMMA_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+(e[-+]?\d+)?")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)")
_CENSORING_SIGN = re.compile(r"^[<>\u2264\u2265]=?\s*|\s*\+$")


def read_texts(table: Table, header: str) -> pd.Series:
    """Return a column as trimmed text, with "2.0" as "2" and NaN for missing cells."""
    codes, distinct_cells = pd.factorize(table.get_cells([header])[:, 0])
    texts = np.array([_parse_text(cell) for cell in distinct_cells], object)
    return pd.Series(texts[codes], dtype=object)


def read_labels(table: Table, header: str) -> pd.Series:
    """As `read_texts`, for categories, among which "None" is a label and not a missing value."""
    labels = read_texts(table, header)
    cells = pd.Series(table.get_cells([header])[:, 0], dtype=object)[labels.isna()].str.strip()
    return labels.fillna(cells[cells.str.casefold() == "none"]).astype(object)


def is_numeric_column(table: Table, header: str) -> bool:
    """Whether most cells are numbers, so that a stray word is an error and not a category."""
    cells = read_texts(table, header).dropna()
    return cells.str.fullmatch(r"[<>=\s]*[-+]?[\d.,]+([eE][-+]?\d+)?\+?").mean() > 0.5


def read_numbers(
    table: Table,
    headers: list[str],
    *,
    allow_censored: bool = False,
    allow_thousands: bool = True,
    missing_codes: tuple[int, ...] = (DEFAULT_MISSING_CODE,),
) -> np.ndarray:
    """Return floats, shape (n_rows, n_headers). Each cell must be a finite number or missing.

    Parameters
    ----------
    allow_censored
        Read ">1700" and "89+" as their bounds.
    allow_thousands
        If False, the values are under 1000, so the comma in "1,234" is a decimal mark.
    missing_codes
        Numbers that become NaN in a column that has no other negative number.
    """
    cells = table.get_cells(headers)
    values = np.empty(cells.shape)
    unparsed_columns = []
    try:
        values[:] = cells
    except ValueError:
        for column in range(len(headers)):
            try:
                values[:, column] = np.where(cells[:, column] == "", "nan", cells[:, column])
            except ValueError:
                unparsed_columns.append(column)
    if unparsed_columns:
        values[:, unparsed_columns] = _parse_formatted_numbers(
            table, [headers[column] for column in unparsed_columns], allow_censored, allow_thousands
        )
    is_infinite = np.isinf(values)
    if is_infinite.any():
        row, column = np.argwhere(is_infinite)[0]
        raise table.create_cell_error(
            row, headers[column], "is not finite. Correct it or leave it empty."
        )
    if missing_codes:
        is_code = np.isin(values, missing_codes)
        has_negative_values = ((values < 0) & ~is_code).any(axis=0)
        values[is_code & ~has_negative_values] = np.nan
    return values


def _normalize_cell(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.split()).removeprefix("'")


@lru_cache(1 << 16)  # tables about the same participants repeat their ids and dates
def _parse_text(cell: str) -> str | float:
    text = _normalize_cell(cell)
    if _INTEGER_WITH_DECIMALS.fullmatch(text):
        text = text.rstrip("0")[:-1]
    is_missing = text.casefold() in MISSING_TEXTS or text == str(DEFAULT_MISSING_CODE)
    return np.nan if is_missing else text


def _parse_formatted_numbers(
    table: Table, headers: list[str], allow_censored: bool, allow_thousands: bool
) -> np.ndarray:
    """Parse the columns that `float` cannot: with separators, signs or words for missing."""
    cells = table.get_cells(headers)
    codes, distinct_cells = pd.factorize(cells.ravel())

    def create_error(index: int, problem: str) -> InputError:
        row, column = divmod(int(np.argmax(codes == index)), len(headers))
        return table.create_cell_error(row, headers[column], problem)

    texts = [_SPACED_THOUSANDS.sub("", _normalize_cell(cell).casefold()) for cell in distinct_cells]
    if allow_censored:
        texts = [_CENSORING_SIGN.sub("", text) or text for text in texts]

    # "1,234" fits both conventions. The unambiguous cells show which one the file follows.
    fits_decimal = np.array([bool(_DECIMAL_COMMA.fullmatch(text)) for text in texts])
    fits_thousands = np.array([bool(_COMMA_THOUSANDS.fullmatch(text)) for text in texts])
    fits_thousands &= allow_thousands
    uses_decimal = (fits_decimal & ~fits_thousands).any()
    uses_thousands = (fits_thousands & ~fits_decimal).any()
    is_ambiguous = fits_decimal & fits_thousands
    if is_ambiguous.any() and uses_decimal == uses_thousands:
        raise create_error(
            int(np.argmax(is_ambiguous)),
            "may hold a decimal comma or a thousands separator. Save the numbers with a decimal "
            "point and no thousands separator.",
        )

    values = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        if fits_thousands[index] and (uses_thousands or not fits_decimal[index]):
            text = text.replace(",", "")
        elif fits_decimal[index]:
            text = text.replace(".", "").replace(",", ".")
        if _NUMBER.fullmatch(text):
            values[index] = float(text)
        elif text not in MISSING_TEXTS:
            raise create_error(index, "is not a number. Correct it or leave it empty.")
    return values[codes].reshape(cells.shape)
