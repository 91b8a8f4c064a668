"""Read an SPSS, Stata or SAS data file with pyreadstat."""

import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from fastebm_neuro.io.tables import limits
from fastebm_neuro.io.tables.data_frames import create_table, format_column, translate_parser_errors
from fastebm_neuro.io.tables.table import Table

READSTAT_FORMATS = {  # the program, and pyreadstat's function
    ".sav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
}
STATA_DATE = re.compile(r"%-?t?d")
STATA_DATETIME = re.compile(r"%-?t[cC]")
HEADER_CHECK_SCRIPT = """
import contextlib, sys, pyreadstat
with contextlib.suppress(Exception):
    getattr(pyreadstat, sys.argv[1])(sys.argv[2], metadataonly=True, output_format="dict")
"""


def read_readstat_table(path: Path, data: bytes) -> Table:
    """Return the table in `data`, the content of `path`. User-defined missing values are empty."""
    import pyreadstat  # slow to import

    program, function_name = READSTAT_FORMATS[path.suffix.lower()]
    read_file = getattr(pyreadstat, function_name)
    with translate_parser_errors(path, program):
        _check_header(path, function_name)
        _, metadata = read_file(io.BytesIO(data), metadataonly=True)
        limits.check_cell_count(path, (metadata.number_rows or 0) * metadata.number_columns)
        # pyreadstat knows only a few of Stata's display formats for dates.
        formats = set(filter(None, metadata.original_variable_types.values()))
        frame, metadata = read_file(
            io.BytesIO(data),
            row_limit=limits.MAX_CELLS // metadata.number_columns + 1,  # the count may be absent
            extra_date_formats=[name for name in formats if STATA_DATE.match(name)],
            extra_datetime_formats=[name for name in formats if STATA_DATETIME.match(name)],
        )
        limits.check_cell_count(path, frame.size)
        columns = {}
        for header, values in frame.items():
            if metadata.readstat_variable_types[header] == "float" and values.dtype == float:
                values = values.astype(np.float32)  # prints as 1.234, not 1.2339999675750732
            columns[header] = format_column(values, metadata.variable_value_labels.get(header))
        return create_table(path, path.name, columns)


def _check_header(path: Path, function_name: str) -> None:
    """Parse the header in a child process: some damaged ones make pyreadstat segfault."""
    command = [sys.executable, "-P", "-c", HEADER_CHECK_SCRIPT, function_name, str(path)]
    if subprocess.run(command, capture_output=True).returncode not in (0, 1):  # 1: ImportError
        raise ValueError("its header is damaged")
