"""The columns of a wide table that hold the reference region's uptake."""

import numpy as np

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import InputError, format_option, format_suggestion
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.reference import (
    NO_REFERENCE,
    average_uptake,
    normalize_region_label,
    resolve_reference_labels,
)
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.tables.cells import read_numbers

# Required to regress regional on reference uptake.
MIN_SCANS = 10
MIN_LOG_REFERENCE_SD = 0.005


def read_reference(source: MappedTable, region_header: str) -> tuple[str | None, np.ndarray]:
    """Return the reference's name and uptake, shape (n_rows,); None and ones if there is none.

    `region_header` is any one of the columns to be divided.
    """
    table = source.table
    headers = _find_reference_headers(source, region_header)
    if not headers:
        return None, np.ones(table.row_count)
    uptake = read_numbers(table, headers, allow_thousands=False)
    volume_headers = [
        table.find_header(normalize_label(header).removesuffix("suvr") + "volume")
        for header in headers
    ]
    if len(headers) == 1 or None in volume_headers:
        volumes = np.ones_like(uptake)
    else:
        volumes = read_numbers(table, list(filter(None, volume_headers)))
    return " ".join(headers), average_uptake(uptake, volumes)


def _find_reference_headers(source: MappedTable, region_header: str) -> list[str]:
    table = source.table
    requested = source.settings.reference
    if normalize_label(" ".join(requested)) == NO_REFERENCE:
        return []
    if not requested and (adni_header := table.find_header(*adni.REFERENCE_HEADERS)):
        return [adni_header]
    parsed = source.parse_region(region_header)
    if not requested and (not parsed or parsed.measure):
        return []  # the header states that the values are SUVR

    headers_by_label = {normalize_region_label(header): header for header in table.headers}
    labels = resolve_reference_labels(requested)
    prefix = "pvc" if parsed and parsed.has_pvc else "mean"
    headers = [
        headers_by_label.get(label) or table.find_header(f"{prefix} {label}", f"{label} suvr")
        for label in labels
    ]
    if None in headers and (requested or any(headers)):
        label = labels[headers.index(None)]
        raise InputError(
            f"{table.name} has no column for {format_option('reference', label)}"
            f"{format_suggestion(label, table.headers)}. Name the columns to divide by, or give "
            f"{format_option('reference', NO_REFERENCE)}."
        )
    return list(filter(None, headers))


def check_not_normalized(
    source: MappedTable, values: np.ndarray, reference_uptake: np.ndarray, reference: str | None
) -> None:
    """Raise InputError if `values` are already divided by the default reference.

    `values` has shape (n_scans, n_regions). Raw uptake is proportional to `reference_uptake`, so
    its log-log slope is 1, where that of SUVR is 0.
    """
    is_observed = (reference_uptake > 0) & (values > 0).any(axis=1)
    if source.settings.reference or is_observed.sum() < MIN_SCANS:
        return
    sorted_values = np.sort(np.where(values > 0, values, np.nan)[is_observed])
    log_decile = np.log(sorted_values[:, values.shape[1] // 10])  # the first: least affected
    has_decile = ~np.isnan(log_decile)
    log_reference = np.log(reference_uptake[is_observed])[has_decile]
    if len(log_reference) < MIN_SCANS or log_reference.std() < MIN_LOG_REFERENCE_SD:
        return
    (slope, _), covariance = np.polyfit(log_reference, log_decile[has_decile], 1, cov=True)
    if slope < min(0.5, 1 - 3 * np.sqrt(covariance[0, 0])):
        raise InputError(
            f"{source.table.name}: the regions do not increase with {reference}, so they seem to "
            f"have been divided by it already. If so, give "
            f"{format_option('reference', NO_REFERENCE)}. To divide them anyway, give "
            f"{format_option('reference', str(reference).split())}."
        )
