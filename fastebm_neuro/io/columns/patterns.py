"""Match the names and wildcard patterns of the settings to headers."""

from dataclasses import replace
from fnmatch import fnmatchcase

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import (
    InputError,
    format_option,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.roles import ROLE_HEADERS
from fastebm_neuro.io.request import FeatureRequest

MARKER_ROLES = ("value", "apoe", "education")  # a column with such a role may also be a marker


def match_pattern(pattern: str, names: list[str]) -> list[str]:
    """Return the `names` that a pattern with * matches, or the one name equal to `pattern`."""
    if pattern in names:
        return [pattern]
    if "*" in pattern:
        escaped = pattern.casefold().replace("[", "[[]").replace("?", "[?]")
        return [name for name in names if fnmatchcase(name.casefold(), escaped)]
    return [name for name in names if normalize_label(name) == normalize_label(pattern)][:1]


def find_marker_headers(request: FeatureRequest, sources: list[MappedTable]) -> dict[str, str]:
    """Return the header by marker name. A wildcard skips ids, dates, covariates and the like."""
    headers = list(dict.fromkeys(header for source in sources for header in source.table.headers))
    role_headers = [
        header
        for source in sources
        for role in ROLE_HEADERS
        if role not in MARKER_ROLES
        for header in source.get_headers(role)
    ]
    reserved_names = [*request.covariates, *role_headers, "", "RID", "PTID"]
    reserved_keys = set(map(normalize_label, reserved_names))
    free_headers = [header for header in headers if normalize_label(header) not in reserved_keys]

    headers_by_marker = {}
    for pattern in request.markers:
        is_wildcard = "*" in pattern
        matches = match_pattern(pattern, free_headers if is_wildcard else headers)
        if not matches and not request.allow_missing:
            table_names = format_truncated_list((source.table.name for source in sources), 3)
            raise InputError(
                f"No column {pattern}{format_suggestion(pattern, headers)} in {table_names}. "
                f"Correct {format_option('markers')}."
            )
        keeps_spelling = request.allow_missing and not is_wildcard  # a model needs its own names
        for header in matches:
            headers_by_marker[pattern if keeps_spelling else header] = header
    return headers_by_marker


def list_available_markers(request: FeatureRequest, source: MappedTable) -> list[str]:
    """Return the headers of those requested markers that `source` has."""
    return list(find_marker_headers(replace(request, allow_missing=True), [source]).values())
