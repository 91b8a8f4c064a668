"""Build the feature values of `Scans` from the regions and markers, and describe them."""

from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.atlas.atlas import BILATERAL
from fastebm_neuro.atlas.composites import compute_composites
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.metadata import AcquisitionMetadata
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.data.scans import DIRECTION_BY_MEASURE
from fastebm_neuro.exceptions import InputError, UsageError, format_option, format_suggestion
from fastebm_neuro.io.clinical.markers import Markers
from fastebm_neuro.io.columns.patterns import match_pattern
from fastebm_neuro.io.plausibility import list_masked_cells, screen_regional_values
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.request import FeatureRequest


@dataclass(frozen=True)
class FeatureValues:
    """Values by scan, with NaN in place of invalid ones."""

    values: pd.DataFrame  # regions or their composites, and then markers
    regional_values: pd.DataFrame  # before regions are averaged into composites
    extra_regions: pd.DataFrame  # unscreened
    ignored_cells: pd.DataFrame  # a row for each invalid value
    error_reasons: pd.Series  # NaN for a usable scan


def build_feature_values(
    raw: RawScanTable, markers: Markers, request: FeatureRequest, settings: Settings
) -> FeatureValues:
    """Mask invalid values, average regions into composites, and append the markers."""
    extra_regions = raw.values.columns.intersection(request.extra_regions)
    regional_values = raw.values.drop(columns=extra_regions)
    is_invalid_marker = markers.find_invalid_cells(settings.missing_codes)
    is_implausible, error_reasons = screen_regional_values(
        regional_values, settings.measure, request.atlas, raw.name
    )
    ignored_regional_cells = list_masked_cells(regional_values, is_implausible, raw.scans)
    ignored_marker_cells = list_masked_cells(markers.values, is_invalid_marker, raw.scans)
    if len(ignored_regional_cells):  # masking is slow for vertices
        regional_values = regional_values.mask(is_implausible)
    marker_values = markers.values
    if len(ignored_marker_cells):
        marker_values = marker_values.mask(is_invalid_marker)

    values = regional_values
    if request.composite_kind:
        values = compute_composites(
            regional_values, raw.volumes, request.atlas, request.composite_kind, settings.measure
        )
    if duplicates := list(values.columns.intersection(marker_values.columns)):
        raise InputError(f"{duplicates[0]} is both a region and a marker. Request it once.")
    values = values.join(marker_values)

    error_reasons = raw.scans.get("error_reason", error_reasons).fillna(error_reasons)
    error_reasons[values.isna().all(axis=1) & error_reasons.isna()] = "no values"
    return FeatureValues(
        values=values,
        regional_values=regional_values,
        extra_regions=raw.values[extra_regions.intersection(request.sensitivity_regions)],
        ignored_cells=pd.concat([ignored_regional_cells, ignored_marker_cells]),
        error_reasons=error_reasons,
    )


def build_feature_metadata(
    raw: RawScanTable, markers: Markers, request: FeatureRequest, measure: str
) -> AcquisitionMetadata:
    """Return how the regions, their composites and the markers were measured."""
    metadata = AcquisitionMetadata()
    if request.regions:
        metadata = AcquisitionMetadata(measure=measure) | raw.metadata
    if raw.scan_source and raw.scan_source.studies:
        metadata["study"] = raw.scan_source.studies[0].name
    metadata["markers"] = list(markers.values)
    metadata["bilateral"] = BILATERAL in request.composite_kind
    if request.has_multiregion_composites:
        metadata["has_volumes"] = raw.volumes is not None
    if markers.measures:
        metadata["marker_measures"] = markers.measures
    if markers.reference:
        metadata.setdefault("reference", markers.reference)
    return metadata


def describe_features(
    names: list[str], metadata: AcquisitionMetadata, directions: dict[str, str]
) -> pd.DataFrame:
    """Return `Scans.features`. `directions` gives "up" or "down" by name or pattern."""
    markers = set(metadata["markers"])
    marker_measures = metadata.get("marker_measures", {})
    rows = dict.fromkeys(names, ("region", metadata.get("measure")))
    rows |= {name: ("marker", marker_measures.get(name)) for name in markers}
    features = pd.DataFrame(rows.values(), list(rows), ["kind", "measure"])
    marker_regions = {
        name: parsed.region for name in marker_measures if (parsed := parse_region_header(name))
    }
    features["region"] = [marker_regions.get(name) if name in markers else name for name in rows]
    is_suvr = features["measure"] == "suvr"
    for field in ("reference", "pvc"):
        features[field] = pd.Series(metadata.get(field), features.index, object).where(is_suvr)
    features["direction"] = features["measure"].map(DIRECTION_BY_MEASURE).fillna(0).astype(float)
    for pattern, direction in directions.items():
        matches = _require_matches("direction", pattern, names)
        features.loc[matches, "direction"] = 1 if direction == "up" else -1
    return features


def resolve_covariate_scopes(
    scopes: dict[str, list[str]], covariates: list[str], features: list[str]
) -> dict[str, list[str]]:
    """Expand the names and patterns in `scopes`, which is `Settings.covariate_for`."""
    resolved = {}
    for name, patterns in scopes.items():
        covariate = _require_matches("covariate_for", name, covariates)[0]
        resolved[covariate] = [
            feature
            for pattern in patterns
            for feature in _require_matches("covariate_for", pattern, features)
        ]
    return resolved


def _require_matches(setting_name: str, pattern: str, names: list[str]) -> list[str]:
    matches = match_pattern(pattern, names)
    if not matches:
        raise UsageError(
            f"{format_option(setting_name)}: {pattern} is not in the fit"
            f"{format_suggestion(pattern, names)}."
        )
    return matches
