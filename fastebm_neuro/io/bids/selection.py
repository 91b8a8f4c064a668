"""Select one file for each scan, all with the same tracer and processing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import ALL_TRACERS, may_be_tau, normalize_label, normalize_tracer
from fastebm_neuro.exceptions import InputError, NoMatchError, format_option, format_truncated_list
from fastebm_neuro.io.bids.scan_files import ScanFile, ScanKey

CORTICAL_SEGMENTATIONS = ("gtm", "aparcaseg")  # PETPrep's other segmentations have no cortex
# For these kinds the path, and no entity, distinguishes variants of processing.
PATH_VARIANT_KINDS = ("petsurfer", "segstats", "surface", "freesurfer")


@dataclass(frozen=True)
class FileSelection:
    files: list[ScanFile]
    unmatched_files: list[ScanFile]  # one for each scan that lacks the selected variant
    other_tracer_files: list[ScanFile]  # one for each scan of another tracer


def select_files(
    root: Path, files: list[ScanFile], settings: Settings, preferred_tracer: str | None
) -> FileSelection:
    """Narrow `files` by source, tracer and processing. An unresolved choice raises InputError."""
    if not settings.segmentation:
        files = [
            file
            for file in files
            if file.kind != "petprep" or file.entities["seg"] in CORTICAL_SEGMENTATIONS
        ] or files
    source_files = _select_group(root, files, "source", settings.source, lambda file: file.kind)
    tracer_files = _select_tracer(root, source_files, settings.tracer, preferred_tracer)
    selected = _select_processing(root, tracer_files, settings)

    selected_scans = _index_by_scan(selected)
    unmatched = {
        file.scan_key: file for file in tracer_files if file.scan_key not in selected_scans
    }
    other_tracer_files = {
        (file.scan_key, file.tracer): file
        for file in source_files
        if file.tracer != selected[0].tracer
    }
    return FileSelection(selected, list(unmatched.values()), list(other_tracer_files.values()))


def _select_tracer(
    root: Path, files: list[ScanFile], requested: tuple[str, ...], preferred: str | None
) -> list[ScanFile]:
    """Keep the first available of the `requested` tracers, else `preferred`, else the tau one."""
    available = {file.tracer for file in files}
    if available == {None}:
        return files
    names = list(map(normalize_tracer, requested))
    if ALL_TRACERS in names:
        names = sorted(filter(may_be_tau, filter(None, available)))
    if names:
        tracer: str | None = next((name for name in names if name in available), names[0])
    else:
        tracer = preferred if preferred in available else None
    if not tracer:
        files = [file for file in files if may_be_tau(file.tracer or "")] or files
        unlabelled = [file.name for file in files if not file.tracer]
        if 0 < len(unlabelled) < len(files):
            stated = sorted({file.tracer for file in files if file.tracer})
            raise InputError(
                f"{root} has scans of {format_truncated_list(stated)}, and no tracer is stated for "
                f"{format_truncated_list(unlabelled, 1)}. Give TracerName in their sidecars, or "
                f"exclude them with {format_option('tracer', stated[0])}."
            )
    alternative = f", or pool them with {format_option('tracer', 'all')}"
    return _select_group(
        root, files, "tracer", tracer, lambda file: file.tracer or "unstated", alternative
    )


def _select_processing(root: Path, files: list[ScanFile], settings: Settings) -> list[ScanFile]:
    """Keep one partial-volume correction, segmentation, reference and path variant."""
    files = _select_pvc(root, files, settings.pvc)
    kind = files[0].kind
    if kind == "petprep":
        files = _select_group(
            root, files, "segmentation", settings.segmentation, lambda file: file.entities["seg"]
        )
    if kind in ("clinica", "table"):
        reference = " ".join(settings.reference)
        files = _select_group(
            root, files, "reference", reference, lambda file: file.entities.get("suvr", "none")
        )
    if settings.table:
        # An exact variant comes first: pvc/gtm.stats.dat is a substring of nopvc/gtm.stats.dat.
        key = normalize_label(settings.table)
        matches = [file for file in files if normalize_label(_get_variant(file)) == key] or [
            file for file in files if settings.table.casefold() in file.name.casefold()
        ]
        return matches or _select_group(root, files, "table", settings.table, _get_variant)
    if kind in PATH_VARIANT_KINDS:
        return _select_group(root, files, "table", None, _get_variant)
    return files


def _select_pvc(root: Path, files: list[ScanFile], pvc: str | None) -> list[ScanFile]:
    def get_method(file: ScanFile) -> str:
        return file.entities.get("pvc", "none")

    corrected = [file for file in files if normalize_label(get_method(file)) != "none"]
    if pvc and normalize_label(pvc) == "yes" and corrected:
        return _select_group(root, corrected, "pvc", None, get_method)
    return _select_group(root, files, "pvc", pvc, get_method)


def _select_group(
    root: Path,
    files: Sequence[ScanFile],
    setting_name: str,
    requested: str | None,
    get_label: Callable[[ScanFile], str],
    alternative: str = "",
) -> list[ScanFile]:
    """Return the files whose label is `requested`. If none is requested, all must share a label.

    `alternative` is appended to the advice to choose one with the setting.
    """
    groups: dict[str, list[ScanFile]] = {}
    for file in files:
        groups.setdefault(normalize_label(get_label(file)), []).append(file)
    choices = format_truncated_list(
        f"{get_label(group[0])} ({len(group)} files)" for group in groups.values()
    )
    if requested and normalize_label(requested) not in groups:
        raise NoMatchError(
            f"{root} has nothing for {format_option(setting_name, requested)}. It offers {choices}."
        )
    if not requested and len(groups) > 1:
        raise InputError(
            f"{root} offers choices that cannot be mixed: {choices}. Select one with "
            f"{format_option(setting_name)}{alternative}."
        )
    return groups[normalize_label(requested)] if requested else list(files)


def _get_variant(file: ScanFile) -> str:
    """Return the relative path without its participant, session, date, tracer and run."""
    name = file.name.replace(file.participant_id, "")
    name = re.sub(r"_(trc|run)-[A-Za-z0-9]+", "", name)
    return re.sub(r"ses-[A-Za-z0-9]+|\d{4}[\d-]{4,}", "", name).strip("/_.")


def _index_by_scan(files: list[ScanFile]) -> dict[ScanKey, ScanFile]:
    """Index `files` by participant and session, which must be unique."""
    files_by_scan: dict[ScanKey, ScanFile] = {}
    for file in files:
        first = files_by_scan.setdefault(file.scan_key, file)
        if first is not file:
            raise InputError(
                f"{first.name} and {file.name} belong to one visit. Select one kind with "
                f"{format_option('bids_filter_file')}, or with {format_option('table')} and a part "
                "of its path. If they are separate visits, put each in a directory such as ses-01."
            )
    return files_by_scan
