"""Read markers, the features that are requested by column name."""

from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.io.clinical.matching import RecordMatcher
from fastebm_neuro.io.clinical.missing_codes import find_coded_cells
from fastebm_neuro.io.clinical.variables import create_column_variable, select_within_window
from fastebm_neuro.io.columns.decoders import read_measurements
from fastebm_neuro.io.columns.patterns import find_marker_headers
from fastebm_neuro.io.layouts.reference_columns import read_reference
from fastebm_neuro.io.plausibility import VALUE_BOUNDS
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.request import FeatureRequest

MIN_FRACTION_IN_BOUNDS = 0.9  # for a marker to be in the units of the measure that it names


@dataclass(frozen=True)
class Markers:
    values: pd.DataFrame  # shape (n_scans, n_markers)
    measures: dict[str, str]  # of the markers whose header names a region and a measure
    headers: list[str]
    reference: str | None  # by which the SUVR markers were divided

    def find_invalid_cells(self, missing_codes: dict[str, list[str]]) -> pd.DataFrame:
        """Mark a regional measure's implausible values, and other markers' missing-value codes."""
        is_invalid = find_coded_cells(self.values, missing_codes)
        for name, measure in self.measures.items():
            column = self.values[name]
            is_invalid[name] = ~column.between(*VALUE_BOUNDS[measure]) & column.notna()
        return is_invalid


def read_markers(
    raw: RawScanTable, request: FeatureRequest, matcher: RecordMatcher, window_days: int
) -> Markers:
    """Read each marker from the scan's own row, or else from the nearest visit in the window."""
    headers = find_marker_headers(request, matcher.sources)
    scan_source = raw.scan_source
    scan_headers = {
        name: header
        for name, header in headers.items()
        if scan_source and header in scan_source.table.headers
    }
    values = pd.DataFrame(index=raw.scans.index)
    if scan_source and scan_headers:
        row_values = read_measurements(scan_source, list(scan_headers.values()))
        by_row = pd.DataFrame(row_values, columns=list(scan_headers))
        values = raw.scans[["row"]].join(by_row, on="row")
    for name, header in headers.items():
        if name not in scan_headers:
            matches = matcher.require_records(
                create_column_variable(header, float, applies_qc=True)
            )
            values[name] = select_within_window(matches, window_days)
    values = values[list(headers)]

    measures = request.marker_measures
    if measures is None:
        measures = _infer_measures(values)
    measures = {name: measure for name, measure in measures.items() if name in values}
    suvr_names = [name for name in scan_headers if measures.get(name) == "suvr"]
    reference = None
    if scan_source and suvr_names:
        reference, reference_uptake = read_reference(scan_source, scan_headers[suvr_names[0]])
        values[suvr_names] = values[suvr_names].div(reference_uptake[raw.scans["row"]], axis=0)
    return Markers(values, measures, list(headers.values()), reference)


def _infer_measures(values: pd.DataFrame) -> dict[str, str]:
    """Return the measure that each header names, unless the values are in other units.

    Examples of other units are z-scores and fractions of intracranial volume.
    """
    measures = {}
    for name in values:
        parsed = parse_region_header(name)
        if parsed and parsed.measure:
            in_bounds_count = values[name].between(*VALUE_BOUNDS[parsed.measure]).sum()
            if in_bounds_count > MIN_FRACTION_IN_BOUNDS * values[name].count():
                measures[name] = parsed.measure
    return measures
