"""Write text, JSON, and TSV with its JSON sidecar."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.io.writers.data_dictionary import (
    COLUMN_DESCRIPTIONS,
    FEATURE_COLUMN_DESCRIPTIONS,
)
from fastebm_neuro.io.writers.scan_tables import SCAN_ID_COLUMNS

MISSING_TEXT = "n/a"
FORMULA_PREFIXES = ("=", "+", "-", "@")  # a spreadsheet evaluates text that starts with one
_NEEDS_QUOTES = re.compile('[\t\r\n"]')


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_table(
    path: Path,
    table: pd.DataFrame,
    description: str,
    sidecar_fields: dict[str, str] | None = None,
    *,
    is_formatted: bool = False,
    columns: dict[str, str] | None = None,
) -> None:
    """Write `table` without its index, and a sidecar that describes it and each known column."""
    write_text(path, format_tsv(table, is_formatted=is_formatted))
    descriptions = COLUMN_DESCRIPTIONS | (columns or {})
    if path.stem in FEATURE_COLUMN_DESCRIPTIONS:
        features = table.columns.difference(SCAN_ID_COLUMNS)
        descriptions = descriptions | dict.fromkeys(
            features, FEATURE_COLUMN_DESCRIPTIONS[path.stem]
        )
    entries = {name: {"Description": descriptions[name]} for name in table if name in descriptions}
    write_json(
        path.with_suffix(".json"), {"Description": description} | (sidecar_fields or {}) | entries
    )


def format_tsv(table: pd.DataFrame, *, is_formatted: bool = False) -> str:
    """Format `table` by BIDS's conventions, without its index and with 6 significant digits.

    With `is_formatted`, the cells are text from an earlier call. They are not escaped again, which
    would treat a negative number as a formula.
    """
    format_cell = _quote_text if is_formatted else _format_cell
    cells = np.empty(table.shape, object)
    dtype_names = table.dtypes.map(str).to_numpy()
    for dtype_name in set(dtype_names):
        column_mask = dtype_names == dtype_name
        cells[:, column_mask] = format_array(table.loc[:, column_mask].to_numpy(), format_cell)
    header = list(map(_format_cell, table.columns))
    return "".join("\t".join(row) + "\n" for row in [header, *cells.tolist()])


def format_array(values: np.ndarray, format_value: Callable[[Any], str]) -> np.ndarray:
    """Return strings in the shape of `values`. Each distinct value is formatted only once."""
    codes, distinct_values = pd.factorize(values.ravel())
    # A missing value has the code -1, which selects the last text.
    texts = np.array([*map(format_value, pd.Index(distinct_values).tolist()), MISSING_TEXT], object)
    return texts[codes].reshape(values.shape)


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, bool):
        return str(int(value))
    if not isinstance(value, str):
        return str(value)
    return _quote_text(f"'{value}" if value.lstrip().startswith(FORMULA_PREFIXES) else value)


def _quote_text(text: str) -> str:
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text
