"""Select, among an input's tables, those that have a row for each scan."""

from pathlib import Path

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import is_amyloid, normalize_label, normalize_tracer
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.exceptions import (
    InputError,
    NoMatchError,
    format_option,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.io.columns.decoders import is_amyloid_table
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.patterns import list_available_markers
from fastebm_neuro.io.columns.roles import format_column_option
from fastebm_neuro.io.layouts.region_columns import (
    find_pvc_states,
    find_region_columns,
    get_requested_pvc_state,
)
from fastebm_neuro.io.request import FeatureRequest
from fastebm_neuro.io.tables.files import describe_unsupported_files


def select_scan_tables(
    path: Path, sources: list[MappedTable], settings: Settings, request: FeatureRequest
) -> list[MappedTable]:
    """Return one of `sources`, or several that hold disjoint regions. `path` is for messages."""
    candidates = _list_candidates(sources, settings, request)
    if not candidates:
        raise InputError(_explain_missing_regions(path, sources, settings.measure, request.atlas))
    if settings.table:
        candidates = _select_by_name(candidates, settings.table)
    if len(candidates) > 1:
        requests_amyloid = any(is_amyloid(normalize_tracer(name)) for name in settings.tracer)
        matches = [source for source in candidates if is_amyloid_table(source) == requests_amyloid]
        candidates = matches or candidates[:1]
    if settings.pvc and settings.measure == "suvr":
        accepted_states = {get_requested_pvc_state(settings), None}
        candidates = [source for source in candidates if find_pvc_states(source) & accepted_states]
        if not candidates:
            raise NoMatchError(
                f"{path} has no table for {format_option('pvc', settings.pvc)}. Remove the option."
            )
    if len(candidates) > 1 and not (
        request.regions and _are_disjoint(candidates, settings.measure)
    ):
        raise InputError(
            f"{path} holds several tables of scans, which cannot be mixed: "
            f"{_format_names(candidates)}. Select one with {format_option('table', 'NAME')}, or "
            "pool them by giving each as an input."
        )
    return candidates


def _list_candidates(
    sources: list[MappedTable], settings: Settings, request: FeatureRequest
) -> list[MappedTable]:
    """Return the tables with regions, or, for markers alone, those with the most of them."""
    if request.regions:
        return [source for source in sources if find_region_columns(source, settings.measure)]
    counts = [len(list_available_markers(request, source)) for source in sources]
    min_count = 0 if settings.table else max(counts, default=0)
    return [source for source, count in zip(sources, counts, strict=True) if count >= min_count]


def _select_by_name(sources: list[MappedTable], name: str) -> list[MappedTable]:
    matches = [source for source in sources if source.table.name == Path(name).name] or [
        source for source in sources if normalize_label(name) in normalize_label(source.table.name)
    ]
    if not matches:
        raise InputError(
            f"{format_option('table', name)} is none of the tables of scans: "
            f"{_format_names(sources)}."
        )
    return matches


def _are_disjoint(sources: list[MappedTable], measure: str) -> bool:
    region_sets = [
        {parsed.region for parsed in find_region_columns(source, measure).values()}
        for source in sources
    ]
    return len(set().union(*region_sets)) == sum(map(len, region_sets))


def _format_names(sources: list[MappedTable]) -> str:
    return format_truncated_list(source.table.name for source in sources)


def _explain_missing_regions(
    path: Path, sources: list[MappedTable], measure: str, atlas: Atlas
) -> str:
    headers = [header for source in sources for header in source.table.headers]
    parsed_headers = filter(None, (parse_region_header(header, atlas) for header in headers))
    measures = sorted({parsed.measure or "volume" for parsed in parsed_headers})
    if measures:
        return (
            f"{path} has no regional {measure}, but has {' and '.join(measures)}. Select it with "
            f"{format_option('measure', measures[0])}."
        )
    example = "ctx-lh-entorhinal" if atlas.is_builtin else atlas.cortex.index[0]
    suggestion = format_suggestion("ctx_lh_entorhinal_suvr", headers)
    suggestion = suggestion or format_suggestion("lh_entorhinal", headers)
    long_table_option = format_option("columns", {"region": "HEADER", "value": "HEADER"})
    return (
        f"{path} has no column for a region such as {example}{suggestion}. Give the table of "
        f"regional values, name its columns with {format_column_option('REGION')}, or fit other "
        f"columns with {format_option('markers')}. For another parcellation, give "
        f"{format_option('atlas')}. For a table with a row for each region, use "
        f"{long_table_option}.{describe_unsupported_files(path)}"
    )
