"""Find a dataset with a file for each scan, and read it into a `RawScanTable`."""

import logging
from itertools import chain, compress
from pathlib import Path

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.metadata import build_metadata
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.exceptions import InputError, NoMatchError, format_option, format_truncated_list
from fastebm_neuro.io.bids.formats import RegionalValues
from fastebm_neuro.io.bids.participant_tables import list_dataset_roots, read_participant_tables
from fastebm_neuro.io.bids.pipelines import (
    select_atlas_files,
    select_pipeline,
    split_longitudinal_files,
)
from fastebm_neuro.io.bids.scan_files import (
    AUXILIARY_KINDS,
    IMAGE_NAMING_ADVICE,
    ScanFile,
    find_scan_files,
)
from fastebm_neuro.io.bids.scan_table import (
    build_scan_table,
    exclude_other_windows,
    warn_about_frames,
)
from fastebm_neuro.io.bids.selection import select_files
from fastebm_neuro.io.bids.sidecars import SidecarReader
from fastebm_neuro.io.bids.surface import compute_parcel_means
from fastebm_neuro.io.bids.uptake import ScanReader
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.filters import list_filtered_entities, match_labels, read_entity_filter
from fastebm_neuro.io.identifiers import normalize_id, split_scan_ids
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.request import FeatureRequest
from fastebm_neuro.utils.parallel import map_parallel

log = logging.getLogger(__name__)

PET_TABLE_KINDS = ("table", "petprep", "clinica", "petsurfer", "segstats")


def find_dataset(path: Path) -> tuple[Path, list[ScanFile]] | None:
    """Return the directory that holds the scans, and its files; None if there are none.

    It may be the only pipeline under derivatives/. With several, this returns `path` and the files
    of all, and `read_dataset` selects one by the settings.
    """
    files_by_root = {path: find_scan_files(path)}
    if not any(file.kind in PET_TABLE_KINDS for file in files_by_root[path]):
        pipelines = sorted(path.glob("derivatives/[!.]*/"))
        files_by_root |= {directory: find_scan_files(directory) for directory in pipelines}
    files_by_root = {root: files for root, files in files_by_root.items() if _has_values(files)}
    if len(files_by_root) > 1:
        return path, list(chain(*files_by_root.values()))
    return next(iter(files_by_root.items()), None)


def read_dataset(
    root: Path,
    files: list[ScanFile],
    settings: Settings,
    request: FeatureRequest,
    top_level_sources: list[MappedTable],
) -> RawScanTable:
    """Read the result of `find_dataset`. `top_level_sources` are the input's tables with ids."""
    root, candidates = select_pipeline(root, files, request, settings)
    candidates, superseded_files = split_longitudinal_files(candidates)
    dataset_roots = list_dataset_roots(root, settings)
    candidates = _filter_files(root, candidates, dataset_roots, settings)
    candidates = select_atlas_files(candidates, request.atlas, settings)
    selection = select_files(root, candidates, settings, request.preferred_tracer)
    first_file = selection.files[0]

    auxiliary_files = [file for file in files if file.kind in AUXILIARY_KINDS and file.root == root]
    if first_file.kind == "image":
        _check_label_names(root, files)
    reader = ScanReader(selection.files, auxiliary_files, settings, bool(request.composite_kind))
    n_jobs = settings.n_jobs if first_file.kind == "image" else 1
    results = map_parallel(reader.read_scan, selection.files, "Reading scans", n_jobs)
    warn_about_frames(selection.files, results, settings)
    usable = {row: result for row, result in enumerate(results) if not result.error_reason}
    if not request.atlas.is_builtin:
        usable = {row: _map_to_parcels(result, request.atlas) for row, result in usable.items()}

    scans, scan_source = build_scan_table(root, selection, results, superseded_files, settings)
    other_sources = _read_other_sources(dataset_roots, scans, top_level_sources, settings)
    regions = [] if request.is_vertexwise else _list_available_regions(root, request, usable)
    scans, frames = exclude_other_windows(scans, first_file.tracer)

    def stack_regions(rows: list[dict[str, float]]) -> pd.DataFrame:
        data = [[row.get(region, np.nan) for region in regions] for row in rows]
        return pd.DataFrame(data, list(usable), regions, float).reindex(scans.index)

    if request.is_vertexwise:
        values = _stack_vertices(usable, request, scans.index)
    else:
        values = stack_regions([result.values for result in usable.values()])
    volumes = stack_regions([result.volumes for result in usable.values()])
    sidecar_files = scan_source.table.files if scan_source else []
    unread_tracers = {file.tracer for file in selection.other_tracer_files if file.tracer}
    return RawScanTable(
        name=str(root),
        scans=scans,
        values=values,
        volumes=volumes if volumes.notna().any(axis=None) else None,
        metadata=build_metadata(
            source=first_file.kind,
            reference=reader.reference,
            frames=frames,
            pvc=_infer_pvc(first_file),
        ),
        files=[*sorted(set(reader.used_files)), *sidecar_files],
        scan_source=scan_source,
        other_sources=other_sources,
        unread_tracers=tuple(sorted(unread_tracers)),
    )


def _has_values(files: list[ScanFile]) -> bool:
    kinds = {file.kind for file in files}
    return bool(kinds - {*AUXILIARY_KINDS, "image"}) or kinds >= {"image", "labels"}


def _check_label_names(root: Path, files: list[ScanFile]) -> None:
    """Raise InputError if no PET image has the participant id of a label image."""
    image_ids = {file.participant_id for file in files if file.kind == "image"}
    if not any(file.participant_id in image_ids for file in files if file.kind == "labels"):
        raise InputError(
            f"In {root}, no PET image is named for the same participant as an aparc+aseg. "
            + IMAGE_NAMING_ADVICE
        )


def _filter_files(
    root: Path, files: list[ScanFile], dataset_roots: list[Path], settings: Settings
) -> list[ScanFile]:
    """Apply the participant, session and entity filters, and load the files' sidecars."""
    for entity in list_filtered_entities(settings):
        mask = match_labels(entity, _list_labels(files, entity), settings, str(root))
        files = list(compress(files, mask))
    if not settings.source and any(file.kind != "image" for file in files):
        files = [file for file in files if file.kind != "image"]  # the tables derive from them
    sidecar_reader = SidecarReader(dataset_roots)
    for file in files:
        sidecar_reader.annotate_file(file)
    is_allowed = read_entity_filter(settings.bids_filter_file)
    allowed_files = [file for file in files if is_allowed(file.entities)]
    if not allowed_files:
        raise NoMatchError(
            f"{settings.bids_filter_file} matches no scan in {root}, where names are like "
            f"{files[0].path.name}. Relax the filter."
        )
    return allowed_files


def _list_labels(files: list[ScanFile], entity: str) -> list[object]:
    """Return each file's sub or ses label, which a name such as P1_MR2.long.P1 holds too."""
    components = split_scan_ids(pd.Series([file.entities["sub"] for file in files]))
    if entity == "sub":
        return list(components["participant_id"])
    sessions = zip(files, components["session"], strict=True)
    return [file.entities.get("ses", session) for file, session in sessions]


def _read_other_sources(
    dataset_roots: list[Path],
    scans: pd.DataFrame,
    top_level_sources: list[MappedTable],
    settings: Settings,
) -> list[MappedTable]:
    """Return the datasets' participant tables, then the `top_level_sources` not among them."""
    people = None
    if settings.participant_label:
        people = set(split_scan_ids(scans["participant_id"])["participant_id"].map(normalize_id))
    sources = [
        source
        for root in dataset_roots
        for source in read_participant_tables(root, settings, people)
    ]
    files = {file for source in sources for file in source.table.files}
    return sources + [
        source for source in top_level_sources if files.isdisjoint(source.table.files)
    ]


def _infer_pvc(file: ScanFile) -> str | None:
    if file.kind in ("petprep", "clinica") or "pvc" in file.entities:
        return file.entities.get("pvc", "none").lower()
    if file.kind == "petsurfer" and not file.is_kinetic_table:
        # mri_gtmpvc corrects by default; only the directory's name can show otherwise.
        return "none" if "nopvc" in normalize_label(file.name) else "gtm"
    return None


def _map_to_parcels(result: RegionalValues, atlas: Atlas) -> RegionalValues:
    """Rename labels to the parcels of a user's atlas, or average vertices within them."""
    if result.vertices is not None:
        return RegionalValues(compute_parcel_means(result.vertices, atlas))

    def rename_labels(values: dict[str, float]) -> dict[str, float]:
        return {
            parsed.region: value
            for label, value in values.items()
            if (parsed := parse_region_header(label, atlas))
        }

    return RegionalValues(
        rename_labels(result.values), rename_labels(result.volumes), result.window
    )


def _list_available_regions(
    root: Path, request: FeatureRequest, results: dict[int, RegionalValues]
) -> list[str]:
    """Return the requested regions that some scan has. Raise InputError for a required other."""
    requested = [*request.regions, *request.extra_regions]
    if not results:
        return requested
    available = {region for result in results.values() for region in result.values}
    missing = [region for region in request.regions if region not in available]
    if missing and (not request.allow_missing or missing == request.regions):
        regions_option = format_option("regions")
        if not request.composite_kind and set(missing) <= set(request.atlas.subcortex.index):
            remedy = f"Remove them from {format_option('subcortical')} and {regions_option}."
        else:
            remedy = request.suggest_region_remedy(missing)
            remedy = (
                remedy or f"Use a {request.atlas.name} segmentation, or change {regions_option}."
            )
        raise InputError(f"No file in {root} has {format_truncated_list(missing, 4)}. {remedy}")
    return [region for region in requested if region in available]


def _stack_vertices(
    results: dict[int, RegionalValues], request: FeatureRequest, index: pd.Index
) -> pd.DataFrame:
    """Return float32 values, shape (n_scans, n_vertices), from the `results` by row."""
    values = np.full((len(index), len(request.atlas.parcels)), np.nan, np.float32)
    for row, result in results.items():
        values[row] = result.vertices
    is_unsampled = (values == 0) | np.isinf(values)  # as surface tools mark such vertices
    values[is_unsampled] = np.nan
    table = pd.DataFrame(values, index, request.atlas.parcels.index, copy=False)
    if request.allow_missing:
        return table[request.regions]
    is_sampled = table.count() > len(results) / 2
    if is_sampled.all():
        return table
    log.warning("Vertices with no value in most scans are excluded (%d).", (~is_sampled).sum())
    return table.loc[:, is_sampled]
