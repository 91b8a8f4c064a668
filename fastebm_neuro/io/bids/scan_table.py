"""Build a dataset's table of scans, including those that have no usable values."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.metadata import is_window_different
from fastebm_neuro.data.sidecar_fields import ACQUISITION_FIELDS, SCAN_FIELDS
from fastebm_neuro.exceptions import format_option, format_truncated_list
from fastebm_neuro.io.bids.formats import RegionalValues
from fastebm_neuro.io.bids.frames import (
    DEFAULT_WINDOWS,
    MAX_SCAN_SECONDS,
    POST_INJECTION_SUFFIX,
    format_window,
)
from fastebm_neuro.io.bids.scan_files import ScanFile, mask_digits
from fastebm_neuro.io.bids.selection import FileSelection
from fastebm_neuro.io.bids.sidecars import tabulate_sidecars
from fastebm_neuro.io.columns.decoders import read_measurements, read_qc_flags
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.identifiers import normalize_id
from fastebm_neuro.io.studies import adni

log = logging.getLogger(__name__)

MAX_LISTED_WINDOWS = 6


def build_scan_table(
    root: Path,
    selection: FileSelection,
    results: list[RegionalValues],
    superseded_files: list[ScanFile],
    settings: Settings,
) -> tuple[pd.DataFrame, MappedTable | None]:
    """Return `RawScanTable.scans` and `RawScanTable.scan_source`.

    The first rows are `selection.files`, with their `results`. The scans and participants without
    a selected file follow.
    """
    files = [*selection.files, *selection.unmatched_files, *selection.other_tracer_files]
    error_reasons = [result.error_reason for result in results]
    error_reasons += ["no file of the chosen kind"] * len(selection.unmatched_files)
    windows = [result.window and result.window.label for result in results]
    scans = pd.DataFrame(
        {
            "participant_id": [file.participant_id for file in files],
            "session": [file.session and f"ses-{file.session}" for file in files],
            "tracer": [file.tracer for file in files],
            "location": [file.name for file in files],
        },
        dtype=object,
    ).assign(
        date=np.nan,
        qc=np.nan,
        error_reason=pd.Series(error_reasons, dtype=object),
        frames=pd.Series(windows, dtype=object),
    )
    scan_source = None
    if files[0].kind == "table":
        scan_source = MappedTable(tabulate_sidecars(files), settings)
        scans = _add_sidecar_fields(scans, files, scan_source)
    if not (settings.participant_label or settings.session_label or settings.bids_filter_file):
        scans = _append_empty_participants(scans, root, files + superseded_files)
    ids = scans["participant_id"].map(adni.format_bids_id).astype(object)
    return scans.assign(participant_id=ids, person=ids.map(normalize_id)), scan_source


def exclude_other_windows(
    scans: pd.DataFrame, tracer: str | None
) -> tuple[pd.DataFrame, str | None]:
    """Give an `error_reason` to the scans whose frames differ from the dataset's window.

    That is the most frequent window close to the tracer's default, or else the most frequent of
    all. Also return the windows that remain, as text.
    """
    counts = Counter(map(str, scans["frames"].dropna()))
    timed = [window for window, _ in counts.most_common() if window.endswith(POST_INJECTION_SUFFIX)]
    default = format_window(*DEFAULT_WINDOWS[tracer]) if tracer in DEFAULT_WINDOWS else ""
    near_default = [window for window in timed if not is_window_different(window, default)]
    selected = next(iter(near_default or timed), "")
    error_reasons = {
        window: f"frames at {window}, where the others are at {selected}; "
        f"see {format_option('frames')}"
        for window in counts
        if selected and (window not in timed or is_window_different(window, selected))
    }
    if error_reasons:
        log.warning(
            "Scans from other minutes after injection than %s are excluded: %s.",
            selected,
            format_truncated_list(error_reasons),
        )
    error_reason = scans["error_reason"].fillna(scans["frames"].map(error_reasons))
    remaining = sorted(counts.keys() - error_reasons.keys())[:MAX_LISTED_WINDOWS]
    return scans.assign(error_reason=error_reason), ", ".join(remaining) or None


def warn_about_frames(
    files: list[ScanFile], results: list[RegionalValues], settings: Settings
) -> None:
    """Warn if frame times were converted from milliseconds, or `settings.frames` found none."""
    windows = {
        file.name: result.window
        for file, result in zip(files, results, strict=True)
        if not result.error_reason
    }
    if converted := [name for name, window in windows.items() if window and window.is_converted]:
        log.warning(
            "Frame times and InjectionStart were read as milliseconds in %s, because as seconds "
            "the frames would span over %d hours.",
            format_truncated_list(converted, 1),
            MAX_SCAN_SECONDS // 3600,
        )
    if settings.frames and windows and not any(windows.values()):
        log.warning(
            "%s does not apply to %s, which has no frame times.",
            format_option("frames"),
            files[0].name,
        )


def _add_sidecar_fields(
    scans: pd.DataFrame, files: list[ScanFile], source: MappedTable
) -> pd.DataFrame:
    """Add what a participant-level run recorded in the sidecars, which `source` tabulates."""
    days_header = source.table.find_header("diagnosis_days")
    is_exported = [SCAN_FIELDS["participant_id"] in file.sidecar for file in files]
    return scans.assign(
        row=scans.index,
        session=source.sessions.where(is_exported, scans["session"]),
        date=source.dates,
        qc=read_qc_flags(source),
        diagnosis_days=read_measurements(source, [days_header])[:, 0] if days_header else np.nan,
        frames=[file.sidecar.get(ACQUISITION_FIELDS["frames"]) for file in files],
    )


def _append_empty_participants(
    scans: pd.DataFrame, root: Path, files: list[ScanFile]
) -> pd.DataFrame:
    """Append a row for each participant's directory that has none of `files`.

    Such a directory is named sub-*, or like one that has a scan, apart from its digits.
    """
    scan_directories = {file.top_directory for file in files}
    name_patterns = set(map(mask_digits, scan_directories))
    directories = {path.name for path in [*root.glob("*/"), *root.glob("subjects/*/")]}
    rows = [
        {
            "participant_id": name,
            "location": name,
            "error_reason": "no file with regional values",
            "tracer": files[0].tracer,
        }
        for name in sorted(directories - scan_directories)
        if name.startswith("sub-") or mask_digits(name) in name_patterns
    ]
    return pd.concat([scans, pd.DataFrame(rows)], ignore_index=True) if rows else scans
