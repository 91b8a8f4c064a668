"""Detect whether an input holds tables of scans or a file for each scan, and read it."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import (
    InputError,
    MissingInputError,
    UsageError,
    format_option,
    format_truncated_list,
)
from fastebm_neuro.io.bids.dataset import find_dataset, read_dataset
from fastebm_neuro.io.bids.participant_tables import read_participant_tables
from fastebm_neuro.io.bids.scan_files import IMAGE_NAMING_ADVICE, detect_file_kind, list_images
from fastebm_neuro.io.columns.mapped_table import BidsLevel, MappedTable
from fastebm_neuro.io.columns.patterns import match_pattern
from fastebm_neuro.io.columns.roles import ROLE_HEADERS
from fastebm_neuro.io.filters import list_filtered_entities, match_labels
from fastebm_neuro.io.layouts.freesurfer import join_region_tables
from fastebm_neuro.io.layouts.long import pivot_long_table
from fastebm_neuro.io.layouts.region_columns import find_region_columns
from fastebm_neuro.io.layouts.selection import select_scan_tables
from fastebm_neuro.io.layouts.wide import read_wide_table
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.request import DEFAULT_SCORE_HEADERS, FeatureRequest
from fastebm_neuro.io.tables.files import (
    STATISTICAL_SUFFIXES,
    TABLE_SUFFIXES,
    describe_unsupported_files,
    read_tables,
)
from fastebm_neuro.io.tables.r_files import NoDataFrameError
from fastebm_neuro.io.tables.table import Table

log = logging.getLogger(__name__)

MAX_TABLES = 500
MAX_UNPRUNED_COLUMNS = 200
NEVER_PRUNED_HEADERS = (
    *("NACCID", "PTID", "LONIUID"),
    *("EXAMDATE_bl", "PROCESSDATE", "DXCURREN", "DXCHANGE"),
)
UCSF_HEADER = re.compile(r"ST\d{1,3}(TA|CV|SV)", re.IGNORECASE)


def read_raw_scans(path: Path, settings: Settings, request: FeatureRequest) -> RawScanTable:
    """Read the regional values in `path`: a table, a directory of tables, or a dataset."""
    sources = [
        pivot_long_table(_map_table(table, settings, request)) for table in _open_tables(path)
    ]
    sources_with_ids = [source for source in sources if source.get_header("id")]
    if request.is_vertexwise and not path.is_dir():
        raise UsageError(
            f"{format_option('regions', 'vertices')} needs a directory with each scan's surface "
            "files, not a table."
        )
    has_region_table = not request.is_vertexwise and any(
        source.has_regions for source in sources_with_ids
    )
    needs_scan_files = bool(request.regions) and not has_region_table
    if needs_scan_files and path.is_dir() and (dataset := find_dataset(path)):
        root, files = dataset
        return read_dataset(root, files, settings, request, sources_with_ids)
    if (
        request.regions
        and not request.is_vertexwise
        and not any(find_region_columns(source, settings.measure) for source in sources)
    ):
        _check_ucsf_headers(sources)
        if not has_region_table and path.is_dir():
            _check_image_names(path)
    if not sources or (needs_scan_files and any(path.glob("sub-*/"))):
        raise MissingInputError(
            f"{path} holds no table of regions, no regional file of PETPrep, PetSurfer, "
            "mri_segstats or Clinica, and no PET image with an aparc+aseg. Check the path."
            + describe_unsupported_files(path)
        )
    if settings.bids_filter_file:
        raise UsageError(
            f"{format_option('bids_filter_file')} needs a file for each scan, and {path} holds "
            "tables."
        )
    scan_sources = select_scan_tables(path, sources, settings, request)
    scan_source = scan_sources[0] if len(scan_sources) == 1 else join_region_tables(scan_sources)
    other_sources = [source for source in sources_with_ids if source not in scan_sources]
    return _filter_scans(read_wide_table(scan_source, request, other_sources), settings)


def read_demographics(settings: Settings, request: FeatureRequest) -> list[MappedTable]:
    """Read the tables and raw BIDS datasets in `settings.demographics`. Each must have ids."""
    sources = []
    for path in map(Path, settings.demographics):
        if not path.is_dir():
            level: BidsLevel | None = "baseline" if path.name == "participants.tsv" else None
            sources += [_map_table(table, settings, request, level) for table in read_tables(path)]
        elif dataset_sources := read_participant_tables(path, settings):
            sources += dataset_sources
        else:
            raise MissingInputError(
                f"{path} has no participants.tsv. Give {format_option('demographics')} a table."
            )
    for source in sources:
        source.require_header("id")
    return sources


def _check_ucsf_headers(sources: list[MappedTable]) -> None:
    """Raise InputError for a table of ADNI's UCSFFSX codes, which do not name their regions."""
    for source in sources:
        if headers := list(filter(UCSF_HEADER.fullmatch, source.table.headers)):
            column_option = format_option("columns", {"ctx-lh-entorhinal": "HEADER"})
            raise InputError(
                f"{source.table.name} has UCSFFSX codes ({format_truncated_list(headers, 3)}) "
                "instead of region names. Look them up in ADNI's data dictionary, name each "
                f"region's column as in {column_option}, and give "
                f"{format_option('measure', 'thickness')} or {format_option('measure', 'volume')}. "
                f"Or fit the columns under their codes with {format_option('markers')}."
            )


def _check_image_names(directory: Path) -> None:
    """Raise InputError if `directory`, in which no scans were found, holds images."""
    if names := list_images(directory):
        raise MissingInputError(
            f"{directory} holds no table of regions, and no PET image with an aparc+aseg is "
            f"recognised among {format_truncated_list(names, 3)}. {IMAGE_NAMING_ADVICE}"
        )


def _open_tables(path: Path) -> list[Table]:
    """Open the tables in a file, or at the top of a directory, except the files of one scan."""
    if not path.is_dir():
        return read_tables(path)
    files = sorted(
        file
        for file in path.iterdir()
        if file.name.lower().endswith(TABLE_SUFFIXES)
        and not file.name.startswith((".", "~$"))
        and not detect_file_kind(path, file.name)
    )
    if len(files) > MAX_TABLES:
        raise InputError(f"{path} holds over {MAX_TABLES} tables. Move the ones to use elsewhere.")
    tables = []
    for file in _drop_converted_copies(files):
        try:
            tables += read_tables(file)
        except InputError as error:
            # A .txt file is often a note, and an R file a fitted model.
            if file.suffix.lower() != ".txt" and not isinstance(error, NoDataFrameError):
                raise
            log.warning("Not used: %s", error)
    _warn_about_equal_headers(tables)
    return tables


def _is_statistical_file(file: Path) -> bool:
    return file.suffix.lower() in STATISTICAL_SUFFIXES


def _drop_converted_copies(files: list[Path]) -> list[Path]:
    """Drop, with a warning, each statistical file that has the stem of another table's file."""
    files_by_stem: dict[str, Path] = {}
    copies = []
    for file in sorted(files, key=_is_statistical_file):
        if file.suffix.lower() == ".txt":  # may be the notes on a statistical file
            continue
        stem = Path(file.name.lower().removesuffix(".gz")).stem
        original = files_by_stem.setdefault(stem, file)
        if original != file and _is_statistical_file(file):
            copies.append(file)
            log.warning(
                "Not used: %s, taken for a copy of %s. If it is another table, rename it.",
                file.name,
                original.name,
            )
    return [file for file in files if file not in copies]


def _warn_about_equal_headers(tables: list[Table]) -> None:
    """Warn of a statistical file that may be a copy of a table under another name."""
    tables_by_headers: dict[frozenset[str], Table] = {}
    for table in sorted(tables, key=lambda table: _is_statistical_file(table.files[0])):
        keys = frozenset(filter(None, map(normalize_label, table.headers)))
        original = tables_by_headers.setdefault(keys, table)
        if original is not table and _is_statistical_file(table.files[0]):
            log.warning(
                "%s and %s have the same columns. If one is a copy, remove it.",
                original.name,
                table.name,
            )


def _map_table(
    table: Table, settings: Settings, request: FeatureRequest, bids_level: BidsLevel | None = None
) -> MappedTable:
    """Assign roles. A study's very wide clinical table, such as NACC's, loses unused columns."""
    source = MappedTable(table, settings, bids_level, request.atlas)
    is_clinical = source.studies and not source.has_regions
    if is_clinical and len(table.headers) > MAX_UNPRUNED_COLUMNS:
        patterns = [
            *request.covariates,
            *request.markers,
            *settings.clinical,
            *settings.groups,
            *DEFAULT_SCORE_HEADERS,
            *NEVER_PRUNED_HEADERS,
        ]
        used = {header for pattern in patterns for header in match_pattern(pattern, table.headers)}
        used |= {header for role in ROLE_HEADERS for header in source.get_headers(role)}
        table.keep_columns(used.__contains__)
    return source


def _filter_scans(raw: RawScanTable, settings: Settings) -> RawScanTable:
    """Keep the scans of the requested participants and sessions."""
    for entity in list_filtered_entities(settings):
        column = {"sub": "participant_id", "ses": "session"}[entity]
        mask = match_labels(entity, list(raw.scans[column]), settings, raw.name)
        volumes = None if raw.volumes is None else raw.volumes[mask]
        raw = replace(raw, scans=raw.scans[mask], values=raw.values[mask], volumes=volumes)
    return raw
