"""Read one scan's values by label from each tool's table format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.io.bids.frames import FrameSelector, Window
from fastebm_neuro.io.reference import normalize_region_label
from fastebm_neuro.io.tables.cells import read_numbers
from fastebm_neuro.io.tables.files import read_tables, read_text
from fastebm_neuro.io.tables.table import Table

GTM_HEADERS = ["Index", "SegId", "StructName", "Tissue", "NVoxels", "VRF", "Mean", "StdDev"]


@dataclass(frozen=True)
class RegionalValues:
    """One scan's values and volumes by label, or the reason it has none."""

    values: dict[str, float]
    volumes: dict[str, float] = field(default_factory=dict)  # in mm3 or voxels
    window: Window | None = None  # of the frames that were averaged
    vertices: np.ndarray | None = None  # shape (n_vertices,), in the vertex atlas's order
    error_reason: str | None = None


def read_tacs(path: Path, frame_selector: FrameSelector) -> RegionalValues:
    """Average PETPrep's time-activity curves, which have a row for each frame."""
    table = _open_table(path)
    time_headers = [
        _require_header(table, "frame_start", "FrameTimesStart"),
        _require_header(table, "frame_end", "FrameTimesEnd"),
    ]
    label_headers = [header for header in table.headers if header and header not in time_headers]
    data = read_numbers(table, time_headers + label_headers, missing_codes=())
    weights, window = frame_selector.compute_weights(data[:, 0], data[:, 1], table.name)
    means = weights[weights > 0] @ data[weights > 0, 2:]
    labels = map(normalize_region_label, label_headers)
    return RegionalValues(dict(zip(labels, means.tolist(), strict=True)), window=window)


def read_morph_volumes(path: Path) -> dict[str, float]:
    """Read volumes (mm3) from PETPrep's *_morph.tsv."""
    return _read_by_label(_open_table(path), ["name"], "volume-mm3")


def read_clinica_statistics(path: Path) -> RegionalValues:
    """Read Clinica's atlas statistics, whose `index` is a row number and not a label id."""
    return RegionalValues(_read_by_label(_open_table(path), ["label_name"], "mean_scalar"))


def read_kinetic_table(path: Path) -> RegionalValues:
    """Read a PETsurfer-BIDS table of the SUVR model, which has a row for each region."""
    return RegionalValues(_read_by_label(_open_table(path), ["ROI"], "SUVR"))


def read_anatomical_stats(left_path: Path, right_path: Path, measure: str) -> RegionalValues:
    """Read thickness (mm) or volume (mm3) from FreeSurfer's ?h.aparc.stats or the like."""
    thickness: dict[str, float] = {}
    volumes: dict[str, float] = {}
    for hemisphere, path in [("lh", left_path), ("rh", right_path)]:
        table = _open_stats(path)
        prefix = f"ctx-{hemisphere}-"
        thickness |= _read_by_label(table, ["StructName"], "ThickAvg", prefix=prefix)
        volumes |= _read_by_label(table, ["StructName"], "GrayVol", prefix=prefix)
    return RegionalValues(thickness, volumes) if measure == "thickness" else RegionalValues(volumes)


def read_subcortical_volumes(path: Path) -> dict[str, float]:
    """Read volumes (mm3) from FreeSurfer's aseg.stats."""
    return _read_by_label(_open_stats(path), ["SegId"], "Volume_mm3")


def read_dseg_table(path: Path, measure: str) -> RegionalValues:
    """Read a *_dseg.tsv, as the participant level writes it."""
    table = _open_table(path)
    is_volume = measure == "volume"
    label_columns = [table.find_header("name") or "index"]
    values = _read_by_label(table, label_columns, measure, allow_thousands=is_volume)
    if is_volume or not table.find_header("volume"):
        return RegionalValues(values)
    return RegionalValues(values, _read_by_label(table, label_columns, "volume"))


def read_segmentation_stats(
    path: Path, read_means: Callable[[int], tuple[np.ndarray, Window | None]] | None = None
) -> RegionalValues:
    """Read an mri_segstats summary, or PetSurfer's gtm.stats.dat, which has no header.

    `read_means(n_rows)` returns values that replace the Mean column, and their window.
    """
    lines = _read_stats_lines(path)
    window = None
    if read_means:
        (_, headers), *rows = lines
        means, window = read_means(len(rows))
        for (_, cells), mean in zip(rows, means.tolist(), strict=True):
            cells[headers.index("Mean")] = repr(mean)
    table = Table(path, lambda: iter(lines), str(path))
    label_columns = ["SegId", "StructName"]  # a name may be Seg1006, or from another colour table
    volume_header = table.find_header("Volume_mm3", "NVoxels")
    values = _read_by_label(table, label_columns, "Mean")
    volumes = _read_by_label(table, label_columns, volume_header) if volume_header else {}
    return RegionalValues(values, volumes, window)


def _open_stats(path: Path) -> Table:
    lines = _read_stats_lines(path)
    return Table(path, lambda: iter(lines), str(path))


def _read_stats_lines(path: Path) -> list[tuple[int, list[str]]]:
    """Return the line number and cells of the header and of each row of a FreeSurfer table."""
    lines = list(enumerate(map(str.split, read_text(path).splitlines()), 1))
    rows = [(number, cells) for number, cells in lines if cells and not cells[0].startswith("#")]
    if not rows:
        raise InputError(f"{path} has no values. Regenerate it, or move it out of the input.")
    header_line, headers = next(
        ((number, cells[2:]) for number, cells in lines if cells[:2] == ["#", "ColHeaders"]),
        (0, GTM_HEADERS),
    )
    for number, cells in rows:
        if len(cells) != len(headers):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells where {len(headers)} are expected. "
                "The file may be truncated: regenerate it."
            )
    return [(header_line, headers), *rows]


def _open_table(path: Path) -> Table:
    table = read_tables(path)[0]
    table.name = str(path)
    return table


def _require_header(table: Table, *names: str) -> str:
    if header := table.find_header(*names):
        return header
    raise InputError(
        f"{table.name} has no {names[0]} column. Its first columns are "
        f"{format_truncated_list(table.headers)}. Regenerate the file, or move it out of the input."
    )


def _read_by_label(
    table: Table,
    label_columns: list[str],
    value_column: str,
    *,
    allow_thousands: bool = True,
    prefix: str = "",
) -> dict[str, float]:
    """Index `value_column` by the labels of each of `label_columns`; the first takes precedence."""
    value_header = _require_header(table, value_column)
    values = read_numbers(table, [value_header], allow_thousands=allow_thousands, missing_codes=())
    row_values = values[:, 0].tolist()
    values_by_label: dict[str, float] = {}
    for column in reversed(label_columns):
        header = _require_header(table, column)
        labels = [normalize_region_label(prefix + cell) for cell in table.get_cells([header])[:, 0]]
        values_by_label |= zip(labels, row_values, strict=True)
    if len(set(labels)) < len(labels):
        for row, label in enumerate(labels):
            if not np.array_equal(values_by_label[label], row_values[row], equal_nan=True):
                raise table.create_cell_error(
                    row, header, "occurs twice with different values. Remove one row."
                )
    return values_by_label
