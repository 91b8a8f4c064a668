"""Read the data frames in an R data file with rdata, which parses objects and evaluates none."""

import bz2
import gzip
import io
import logging
import lzma
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.io.tables.data_frames import create_table, format_column, translate_parser_errors
from fastebm_neuro.io.tables.limits import CHUNK_BYTES, check_cell_count, check_file_size
from fastebm_neuro.io.tables.table import Table

log = logging.getLogger(__name__)

R_SUFFIXES = (".rda", ".rdata", ".rds")
ROW_NAMES_HEADER = "row.names"
OPENERS_BY_MAGIC: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}

Attributes = Mapping[str, Any]


class NoDataFrameError(InputError):
    """An R file holds only other objects."""


@dataclass(frozen=True)
class RObject:
    """An object that has a class attribute, unconverted."""

    r_class: str
    values: Any
    attributes: Attributes


def read_r_tables(path: Path, data: bytes) -> list[Table]:
    """Return a table for each non-empty data frame in `data`, the content of `path`."""
    import rdata  # slow to import

    with translate_parser_errors(path, "R"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # rdata warns of each class that it has no constructor for
        parsed = rdata.parser.parse_data(
            _decompress(path, data),
            altrep_constructor_dict=_limit_sequences(path, rdata.parser.DEFAULT_ALTREP_MAP),
        )
        converter = rdata.conversion.SimpleConverter(
            {name: partial(RObject, name) for name in ("data.frame", *FORMATTERS_BY_CLASS)},
            default_encoding=parsed.extra.encoding or "utf-8",  # version 2 records none
        )
        # A workspace also holds functions and models, some of which rdata cannot convert.
        objects = _index_nodes(parsed.object, converter.convert)
        frames = {
            name: converter.convert(node)
            for name, node in objects.items()
            if _is_data_frame(node, converter.convert)
        }
        frames = {name: frame for name, frame in frames.items() if _count_cells(frame)}
        if not frames:
            raise NoDataFrameError(
                f"{path.name} holds no data frame with rows. In R, save one with "
                "saveRDS(as.data.frame(x), file)."
            )
        check_cell_count(path, sum(map(_count_cells, frames.values())))
        tables = []
        for name, frame in frames.items():
            table_name = f"{path.name} (object {name})" if len(frames) > 1 else path.name
            tables.append(create_table(path, table_name, _format_columns(table_name, frame)))
        return tables


def _decompress(path: Path, data: bytes) -> bytes:
    """Decompress within the size limit, which rdata would not apply."""
    if data[:2] not in OPENERS_BY_MAGIC:
        return data
    buffer = io.BytesIO()
    with OPENERS_BY_MAGIC[data[:2]](io.BytesIO(data)) as file:
        while buffer.write(file.read(CHUNK_BYTES)):
            check_file_size(path, buffer.tell())
    return _decompress(path, buffer.getvalue())


def _limit_sequences(path: Path, constructors: Mapping[bytes, Any]) -> dict[bytes, Any]:
    """Return rdata's ALTREP `constructors` with a size limit: R stores 1:n in a few bytes."""
    total_length = 0

    def expand_sequence(name: bytes, state: Any) -> Any:
        nonlocal total_length
        total_length += abs(int(state.value[0]))
        check_cell_count(path, total_length)
        return constructors[name](state)

    names = (b"compact_intseq", b"compact_realseq")
    return {**constructors, **{name: partial(expand_sequence, name) for name in names}}


def _index_nodes(node: Any, convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Return the parsed nodes of a pairlist by name. Any other node, as in .rds, has no name."""
    if node.info.type.name != "LIST":
        return {"": node}
    nodes = {}
    while node.info.type.name == "LIST":
        nodes[convert(node.tag)] = node.value[0]
        node = node.value[1]
    return nodes


def _is_data_frame(node: Any, convert: Callable[[Any], Any]) -> bool:
    if node.info.type.name != "VEC" or not node.info.object:
        return False
    return "data.frame" in convert(_index_nodes(node.attributes, convert)["class"])


def _count_rows(frame: RObject) -> int:
    row_names = frame.attributes["row.names"]
    is_compact = np.ma.is_masked(row_names)  # R stores 1:n as c(NA, -n)
    return abs(int(row_names[1])) if is_compact else len(row_names)


def _count_cells(frame: RObject) -> int:
    return _count_rows(frame) * len(frame.values)


def _format_columns(table_name: str, frame: RObject) -> dict[str, np.ndarray]:
    if len(frame.values) < len(frame.attributes["names"]):
        raise InputError(f"{table_name} has two columns with one name. Remove or rename one.")
    row_count = _count_rows(frame)
    columns = {}
    for header, column in frame.values.items():
        is_classed = isinstance(column, RObject)
        values = column.values if is_classed else column
        if not hasattr(values, "shape") or values.shape not in [(row_count,), (row_count, 1)]:
            log.warning("Not used: column %s of %s, which is not a vector.", header, table_name)
            continue
        vector = _convert_vector(values)
        columns[str(header)] = (
            FORMATTERS_BY_CLASS[column.r_class](vector, column.attributes)
            if is_classed
            else format_column(vector)
        )
    row_names = frame.attributes["row.names"]
    if row_names.dtype.kind == "U":
        columns.setdefault(ROW_NAMES_HEADER, format_column(row_names))
    return columns


def _convert_vector(values: Any) -> pd.Series:
    """Convert an array from rdata, in which an integer or logical NA is masked."""
    values = np.ma.asarray(values).ravel()
    vector = pd.Series(values.data).mask(np.ma.getmaskarray(values))
    if values.dtype.kind in "OS":  # rdata leaves text of an unknown encoding as bytes
        return vector.map(_decode_text)
    return vector


def _decode_text(value: Any) -> Any:
    return value.decode("cp1252") if isinstance(value, bytes) else value


def _format_factor(codes: pd.Series, attributes: Attributes) -> np.ndarray:
    return format_column(codes.map(dict(enumerate(_convert_vector(attributes["levels"]), 1))))


def _format_dates(days: pd.Series, attributes: Attributes) -> np.ndarray:
    return format_column(pd.to_datetime(days, unit="D"))


def _format_datetimes(seconds: pd.Series, attributes: Attributes) -> np.ndarray:
    time_zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    times = pd.to_datetime(seconds.round(), unit="s", utc=True)
    return format_column(times.dt.tz_convert(time_zone).dt.tz_localize(None))


def _format_integer64(bits: pd.Series, attributes: Attributes) -> np.ndarray:
    integers = pd.Series(bits.to_numpy().view(np.int64), dtype="Int64")
    return format_column(integers.mask(integers == np.iinfo(np.int64).min))


def _format_labelled(values: pd.Series, attributes: Attributes) -> np.ndarray:
    """Format a column that the R package haven has read from SPSS, Stata or SAS."""
    values = values.mask(values.isin(np.asarray(attributes.get("na_values", []))))
    if "na_range" in attributes:
        values = values.mask(values.between(*attributes["na_range"]))
    labels = attributes.get("labels", ())
    if not hasattr(labels, "coords"):  # rdata keeps the names of numeric vectors only
        return format_column(values)
    names = map(str, labels.coords[labels.dims[0]].values)
    return format_column(values, dict(zip(labels.values, names, strict=True)))


FORMATTERS_BY_CLASS = {
    "factor": _format_factor,
    "Date": _format_dates,
    "POSIXct": _format_datetimes,
    "integer64": _format_integer64,
    "haven_labelled": _format_labelled,
}
