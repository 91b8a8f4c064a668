"""Read connectomes: square tables of weights, with region names."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.io.tables.cells import is_numeric_column, read_numbers, read_texts
from fastebm_neuro.io.tables.files import read_tables

MAX_ROWS = 2000


def read_connectomes(paths: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Return each file's matrix, by the file's name."""
    names = [Path(path).name for path in paths]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two connectomes are called {name}. Give each file its own name.")
    return {name: read_connectome(path) for name, path in zip(names, paths, strict=True)}


def read_connectome(path: str | Path) -> pd.DataFrame:
    """Read a connectome for `fit_spread`.

    Parameters
    ----------
    path
        A square table of weights with region names in its header, and optionally in a first column.

    Returns
    -------
    DataFrame
        The weights, labelled as in the file. Without row names, its index is a range.
    """
    table, *other_tables = read_tables(Path(path))
    if other_tables:
        raise InputError(f"{Path(path).name} holds several tables. Save each in a file of its own.")
    table.check_row_count(MAX_ROWS, "a connectome")
    # A blank header is above row names, row numbers or nothing.
    filled_headers = filter(table.sample_cells, table.headers)
    text_headers = (header for header in filled_headers if not is_numeric_column(table, header))
    name_header = next(text_headers, None)
    headers = [header for header in table.headers if header not in ("", name_header)]
    if len(set(headers)) < max(len(headers), 2):
        raise InputError(
            f"{table.name}, line {table.header_line}: expected a header that names each region "
            "once, such as ctx-lh-entorhinal. Add one, in the order of the matrix."
        )
    frame = pd.DataFrame(read_numbers(table, headers, missing_codes=()), columns=headers)
    return frame if name_header is None else frame.set_axis(read_texts(table, name_header))
