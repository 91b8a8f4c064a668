"""Read delimited text, workbooks, statistical data files and JSON, with limits on their size."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from fastebm_neuro.exceptions import InputError, MissingInputError, format_truncated_list
from fastebm_neuro.io.tables.limits import CHUNK_BYTES, check_file_size
from fastebm_neuro.io.tables.r_files import R_SUFFIXES, read_r_tables
from fastebm_neuro.io.tables.readstat_files import READSTAT_FORMATS, read_readstat_table
from fastebm_neuro.io.tables.table import SAMPLE_ROW_COUNT, Rows, Table
from fastebm_neuro.io.tables.workbooks import read_sheets

STATISTICAL_SUFFIXES = (*READSTAT_FORMATS, *R_SUFFIXES)
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".tab", ".table", ".xlsx"),
    *(".csv.gz", ".tsv.gz", ".txt.gz"),
    *STATISTICAL_SUFFIXES,
)


def read_tables(path: Path) -> list[Table]:
    """Return the table in a file, or one for each sheet of a workbook or data frame of R."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return read_sheets(path, _read_bytes(path))
    if suffix in READSTAT_FORMATS:
        return [read_readstat_table(path, _read_bytes(path))]
    if suffix in R_SUFFIXES or path.name.lower() == ".rdata":
        return read_r_tables(path, _read_bytes(path))
    data, encoding = _read_encoded_text(path)

    def open_lines() -> io.TextIOWrapper:  # decodes lazily, to save memory
        return io.TextIOWrapper(io.BytesIO(data), encoding)

    sample = [line[: 1 << 20] for line in islice(open_lines(), SAMPLE_ROW_COUNT)]
    separator = _detect_separator(sample)
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    return [
        Table(path, lambda: _parse_rows(path, open_lines(), separator), row_count_bound=line_count)
    ]


def read_text(path: Path) -> str:
    """Return the content of a text file in any common encoding."""
    data, encoding = _read_encoded_text(path)
    return data.decode(encoding)


def read_json(path: Path, error_type: type[InputError]) -> dict[str, Any]:
    """Return the JSON object in a file. Any other content raises `error_type`."""
    data = _read_bytes(path)
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise error_type(f"{path} is not JSON ({error}). Correct it.") from None
    if not isinstance(content, dict):
        raise error_type(f"{path} must hold a JSON object, with names and values. Correct it.")
    return content


def describe_unsupported_files(directory: Path) -> str:
    """Return a sentence for an error that lists the files without a table's suffix, or ""."""
    names = sorted(
        file.name
        for file in directory.glob("[!.]*")
        if file.is_file() and not file.name.lower().endswith(TABLE_SUFFIXES)
    )
    if not names:
        return ""
    return f" Not read, as only {' '.join(TABLE_SUFFIXES)} are: {format_truncated_list(names, 3)}."


def _read_encoded_text(path: Path) -> tuple[bytes, str]:
    """Return the bytes without a byte-order mark, and their encoding."""
    from bs4.dammit import UnicodeDammit  # slow to import

    data = _read_bytes(path)
    if not data:
        return data, "utf-8"
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{path.name} is not text. Save it as CSV in UTF-8, or as .xlsx.")
    return decoded.detector.markup, str(decoded.original_encoding)


def _read_bytes(path: Path) -> bytes:
    """Return the content of a file, decompressed if it is .gz."""
    try:
        check_file_size(path, path.stat().st_size)
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        buffer = io.BytesIO()
        with gzip.open(path) as file:
            while buffer.write(file.read(CHUNK_BYTES)):
                check_file_size(path, buffer.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is corrupt ({error}). Download it again.") from None
    except OSError as error:
        raise MissingInputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    return buffer.getvalue()


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits some line into the most words; by default a space.

    Only cells with letters count, so decimal commas do not favour the comma.
    """
    word_counts = {separator: _count_max_words(lines, separator) for separator in "\t;,|"}
    best_separator = max(word_counts, key=word_counts.__getitem__)
    return best_separator if word_counts[best_separator] > 1 else " "


def _count_max_words(lines: list[str], separator: str) -> int:
    rows = (line.split(separator) for line in lines if separator in line)
    return max((sum(cell.lower() != cell.upper() for cell in row) for row in rows), default=0)


def _parse_rows(path: Path, lines: Iterator[str], separator: str) -> Rows:
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=True,
    )
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {reader.line_num}: {error}. Look for an unclosed quote above it."
        ) from None
