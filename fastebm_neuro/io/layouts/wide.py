"""Read a wide table, with a row for each scan and a column for each region."""

from itertools import chain, takewhile

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.tau_regions import get_meta_temporal_name
from fastebm_neuro.data.metadata import build_metadata
from fastebm_neuro.data.scans import MAX_SCANS
from fastebm_neuro.exceptions import (
    InputError,
    format_option,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.io.columns.decoders import read_qc_flags, read_tracers
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.patterns import list_available_markers
from fastebm_neuro.io.columns.roles import ROLE_HEADERS, format_column_option
from fastebm_neuro.io.identifiers import has_visit_suffixes
from fastebm_neuro.io.layouts.reference_columns import check_not_normalized, read_reference
from fastebm_neuro.io.layouts.region_columns import (
    find_pvc_states,
    get_requested_pvc_state,
    group_headers_by_region,
)
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.request import FeatureRequest
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.tables.cells import read_numbers
from fastebm_neuro.io.tables.table import Table

MAX_NEGATIVE_FRACTION = 0.1  # of the values; more suggest z-scores
MAX_LISTED_REGIONS = 4  # in an error message


def read_wide_table(
    source: MappedTable, request: FeatureRequest, other_sources: list[MappedTable]
) -> RawScanTable:
    """Read the requested regions from `source`, divided by its reference if they are uptake."""
    table = source.table
    measure = source.settings.measure
    table.check_row_count(MAX_SCANS, "a table of scans")
    headers_by_region = group_headers_by_region(source, measure) if request.regions else {}
    regions = [region for region in request.regions if region in headers_by_region]
    if not (request.allow_missing and regions):
        _check_regions_present(source, request, headers_by_region)
    extra_regions = [region for region in request.extra_regions if region in headers_by_region]
    values = _read_values(table, headers_by_region, regions + extra_regions, measure)
    region_headers = [headers_by_region[region][0] for region in regions]
    _check_not_z_scores(source, values, region_headers)

    is_pet = measure == "suvr" and bool(regions)
    metadata = build_metadata()
    supplied_columns = {}
    if is_pet:
        pvc_states = find_pvc_states(source)
        stated_pvc = pvc_states.pop() if len(pvc_states) == 1 else None
        reference, reference_uptake = read_reference(source, region_headers[0])
        check_not_normalized(source, values[:, : len(regions)], reference_uptake, reference)
        values /= reference_uptake[:, None]
        meta_temporal_header = table.find_header(adni.META_TEMPORAL_HEADER)
        # Beside columns with and without PVC, it is unknown to which kind this one belongs.
        if request.needs_meta_temporal and meta_temporal_header and not pvc_states:
            uptake = read_numbers(table, [meta_temporal_header], allow_thousands=False)[:, 0]
            supplied_columns[get_meta_temporal_name("supplied")] = uptake / reference_uptake
        pvc = stated_pvc or get_requested_pvc_state(source.settings)
        metadata = build_metadata(pvc=pvc, reference=reference)

    requested_headers = {
        *chain(*headers_by_region.values()),
        *list_available_markers(request, source),
        *map(table.find_header, request.covariates),
    }
    ids = _read_ids(source, requested_headers)
    has_tracers = is_pet or request.markers
    scans = pd.DataFrame(
        {
            "participant_id": ids,
            "person": source.people if source.get_header("id") else ids,
            "session": source.sessions,
            "date": source.dates,
            "tracer": read_tracers(source, allow_inferred=is_pet) if has_tracers else np.nan,
            "qc": read_qc_flags(source),
            "cohort": source.read_role("cohort"),
            "location": table.locations,
            "row": range(len(ids)),
            "is_superseded": _find_superseded_rows(source),
            **supplied_columns,
        }
    )
    needs_volumes = request.composite_kind or request.allow_missing
    return RawScanTable(
        name=table.name,
        scans=scans,
        values=pd.DataFrame(values, columns=regions + extra_regions),
        volumes=read_volumes(source, regions) if needs_volumes else None,
        metadata=metadata,
        files=table.files,
        scan_source=source,
        other_sources=other_sources,
    )


def _read_values(
    table: Table, headers_by_region: dict[str, list[str]], regions: list[str], measure: str
) -> np.ndarray:
    """Return the values, shape (n_rows, n_regions), merging a region's duplicate columns.

    Tables stacked from several FreeSurfer releases give a renamed region two columns.
    """
    is_volume = measure == "volume"
    first_headers = [headers_by_region[region][0] for region in regions]
    values = read_numbers(table, first_headers, allow_thousands=is_volume)
    for column, region in enumerate(regions):
        for header in headers_by_region[region][1:]:
            duplicate = read_numbers(table, [header], allow_thousands=is_volume)[:, 0]
            conflicting_rows = np.flatnonzero(np.abs(values[:, column] - duplicate) > 0)
            if len(conflicting_rows):
                raise InputError(
                    f"{table.format_location(conflicting_rows[0])} has two columns for {region} "
                    f"that differ: {first_headers[column]} and {header}. Remove one."
                )
            values[:, column] = np.fmax(values[:, column], duplicate)
    return values


def read_volumes(source: MappedTable, regions: list[str]) -> pd.DataFrame | None:
    """Return the volumes by which `regions` are weighted; None unless all of them have one."""
    if source.settings.measure == "volume":
        return None
    headers_by_region = group_headers_by_region(source, "volume")
    if not regions or not all(region in headers_by_region for region in regions):
        return None
    volumes = _read_values(source.table, headers_by_region, regions, "volume")
    return pd.DataFrame(volumes, columns=regions)


def _read_ids(source: MappedTable, requested_headers: set[str | None]) -> pd.Series:
    """Return the participant ids, or line numbers if no column can be the id."""
    if header := source.get_header("id"):
        if not source.get_user_header("id") and has_visit_suffixes(source.ids):
            examples = format_truncated_list(source.ids.dropna().sort_values()[:2])
            raise InputError(
                f"{source.table.name}: column {header} has ids that differ only in a suffix, such "
                f"as {examples}. If they are visits, give the participant and the session a "
                "column each. If they are different participants, give "
                f"{format_column_option('id', header)}."
            )
        return source.ids
    role_headers = {header for role in ROLE_HEADERS for header in source.get_headers(role)}
    # An unused column might be the id, and one participant's scans would then count as several.
    unused_headers = set(source.table.headers) - requested_headers - role_headers - {""}
    has_follow_up = source.visits[["session", "days_since_baseline"]].nunique().max() > 1
    if has_follow_up or unused_headers:
        raise source.create_missing_error("id")
    return pd.Series([f"line-{number}" for number in source.table.line_numbers], dtype=object)


def _find_superseded_rows(source: MappedTable) -> np.ndarray:
    """Mark the rows of a scan that has another row with a later PROCESSDATE."""
    header = source.table.find_header("PROCESSDATE")
    if not header:
        return np.zeros(source.table.row_count, bool)
    keys = source.visits[["session", "date"]].assign(
        person=source.people, tracer=read_tracers(source)
    )
    if not keys.duplicated().any():
        return np.zeros(len(keys), bool)
    process_dates = pd.Series(source.read_dates([header]))
    by_scan = process_dates.groupby([keys[name] for name in keys], dropna=False)
    return (process_dates < by_scan.transform("max")).to_numpy()


def _check_not_z_scores(source: MappedTable, values: np.ndarray, headers: list[str]) -> None:
    negative_count = ((values < 0) & (values % 1 != 0)).sum()  # an integer is a missing-value code
    if negative_count <= MAX_NEGATIVE_FRACTION * (~np.isnan(values)).sum():
        return
    common_suffix = _find_common_prefix([header[::-1] for header in headers])[::-1]
    pattern = f"{_find_common_prefix(headers)}*{common_suffix}"
    raise InputError(
        f"{source.table.name}: many values are negative, as z-scores are. Give the raw "
        f"{source.settings.measure}, which is adjusted and z-scored here, or fit these unchanged "
        f"with {format_option('markers', pattern)} {format_option('covariates', [])}."
    )


def _find_common_prefix(texts: list[str]) -> str:
    columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in columns)


def _check_regions_present(
    source: MappedTable, request: FeatureRequest, headers_by_region: dict[str, list[str]]
) -> None:
    missing_regions = [region for region in request.regions if region not in headers_by_region]
    if not missing_regions:
        return
    other_headers = [header for header in source.table.headers if not source.parse_region(header)]
    example_region, example_headers = next(iter(headers_by_region.items()), ("", [""]))
    example_structure = example_region.split("-")[-1]
    descriptions = []
    for region in missing_regions[:MAX_LISTED_REGIONS]:
        # The header that this region would have in the table's naming convention.
        spelling = example_headers[0].lower().replace(example_structure, region.split("-")[-1])
        suggestions = [format_suggestion(name, other_headers) for name in (region, spelling)]
        descriptions.append(region + (suggestions[0] or suggestions[1]))
    descriptions += missing_regions[MAX_LISTED_REGIONS:]
    remedy = request.suggest_region_remedy(missing_regions) or (
        f"Rename the columns, name them with {format_column_option('REGION')}, or change "
        f"{format_option('regions')}."
    )
    raise InputError(
        f"{source.table.name} lacks {len(missing_regions)} of the regions: "
        f"{format_truncated_list(descriptions, MAX_LISTED_REGIONS)}. {remedy}"
    )
