"""Reject the reading options that would have no effect on the input."""

import logging

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.exceptions import (
    UsageError,
    format_option,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.roles import LONG_TABLE_ROLES, ROLE_HEADERS, format_column_option
from fastebm_neuro.io.raw_scans import OpenedInput
from fastebm_neuro.io.reference import NO_REFERENCE

log = logging.getLogger(__name__)


def check_column_roles(settings: Settings, atlas: Atlas) -> None:
    """Check that each key of `settings.columns` is a role or a region."""
    for role in settings.columns:
        if role not in ROLE_HEADERS and not parse_region_header(role, atlas):
            raise UsageError(
                f"{format_option('columns')} takes {format_truncated_list(ROLE_HEADERS, 30)} or a "
                f"region, not {role}."
            )


def check_reader_options(settings: Settings, opened: OpenedInput) -> None:
    """Raise UsageError for an option that does not apply to the input."""
    sources = opened.sources
    _check_user_headers(settings, sources)

    def has_role(*roles: str) -> bool:
        return any(source.get_header(role) for source in sources for role in roles)

    has_scan_files = "source" in opened.raw.metadata
    is_suvr = settings.measure == "suvr"
    qc_requirement = f"a QC column ({format_column_option('qc')})"
    sex_requirement = f"a sex column ({format_column_option('sex')})"
    has_reference = normalize_label(settings.reference) not in ("", NO_REFERENCE)
    # The setting, whether it is given, whether it applies, and what it requires.
    requirements = [
        ("frames", settings.frames, has_scan_files, "a file for each scan"),
        ("segmentation", settings.segmentation, has_scan_files, "PETPrep's files"),
        ("source", settings.source not in (None, "table"), has_scan_files, "a file for each scan"),
        ("pvc", settings.pvc, is_suvr, "SUVR"),
        ("reference", has_reference, is_suvr, "SUVR"),
        ("qc_codes", settings.qc_codes, has_role("qc"), qc_requirement),
        ("qc", settings.qc == "pass", has_role("qc"), qc_requirement),
        ("sex_codes", settings.sex_codes, has_role("sex"), sex_requirement),
    ]
    for name, is_given, is_applicable, requirement in requirements:
        if is_given and not is_applicable:
            option = format_option(name, settings.qc if name == "qc" else None)
            raise UsageError(
                f"{option} has no effect on {opened.raw.name}: it needs {requirement}. Remove the "
                "option."
            )


def check_missing_codes(settings: Settings, used_columns: list[str]) -> None:
    """Check that each key of `settings.missing_codes` is one of `used_columns`."""
    used_keys = set(map(normalize_label, used_columns))
    for name in settings.missing_codes:
        if normalize_label(name) not in used_keys:
            raise UsageError(
                f"{format_option('missing_codes')}: {name} is not a covariate, marker or score of "
                f"this run{format_suggestion(name, used_columns)}. Correct or remove it."
            )


def _check_user_headers(settings: Settings, sources: list[MappedTable]) -> None:
    """Check the headers in `settings.ignore_columns` and `settings.columns`."""
    headers = [
        header for source in sources for header in (*source.table.headers, *source.file_headers)
    ]
    header_keys = set(map(normalize_label, headers))
    table_names = format_truncated_list(source.table.name for source in sources)
    for header in settings.ignore_columns:
        if normalize_label(header) not in header_keys:
            option = format_option("ignore_columns", header)
            log.warning("%s: no such column%s.", option, format_suggestion(header, headers))
    for role, header in settings.columns.items():
        option = format_column_option(role, header)
        if normalize_label(header) not in header_keys:
            raise UsageError(
                f"{option}: no such column{format_suggestion(header, headers)} in {table_names}."
            )
        if role in LONG_TABLE_ROLES and not any(source.is_pivoted for source in sources):
            raise UsageError(
                f"{option} is for a table with a row for each region, and {table_names} has none. "
                "Remove it."
            )
