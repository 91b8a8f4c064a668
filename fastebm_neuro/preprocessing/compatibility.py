"""Check that scans were acquired and processed as a model's were, so that it can stage them."""

from collections.abc import Collection, Mapping

import pandas as pd

from fastebm_neuro.data.labels import is_amyloid, may_be_tau, normalize_label
from fastebm_neuro.data.metadata import AcquisitionMetadata, build_metadata, is_window_different
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.data.sources import (
    Harmonization,
    Source,
    SourceCalibration,
    format_source,
    get_sources,
)
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list

# The metadata items that are compared, with their names in messages
ITEM_TITLES = {
    "measure": "measure",
    "tracer": "tracer",
    "reference": "reference",
    "pvc": "pvc",
    "frames": "frame window",
}
REQUIRED_ITEMS = ("tracer", "reference", "pvc")  # the model must record them if the scans do
MAX_LISTED_SOURCES = 9
ALREADY_CONVERTED_MESSAGE = (
    "the values were already converted by the links of a pooled fit. Use unconverted scans, as "
    "read_scans returns them."
)


def check_comparable(
    model_metadata: AcquisitionMetadata,
    harmonization: Harmonization | None,
    scans: Scans,
    assumed: Collection[str],
) -> None:
    """Refuse `scans` whose metadata differ from the model's, except in the `assumed` items."""
    if scans.harmonization:  # the values are on the scale of its reference source
        if harmonization and scans.harmonization.sources[0] != harmonization.sources[0]:
            raise InputError(f"{scans.name}: {ALREADY_CONVERTED_MESSAGE}")
        _compare_metadata(model_metadata, scans.effective_metadata, scans.name, assumed)
        return
    sources = get_sources(scans.info)
    for source in sources.unique():
        expected = model_metadata
        if harmonization:
            calibration = _select_calibration(harmonization, source, scans.name)
            check_features_linked(calibration, scans.values[sources.isin([source])])
            expected = build_metadata(
                measure=model_metadata.get("measure"), tracer=calibration.source[0]
            )
            expected |= calibration.metadata
        actual = scans.get_source_metadata(source) | build_metadata(tracer=source[0])
        _compare_metadata(expected, actual, scans.name, assumed)


def _select_calibration(
    harmonization: Harmonization, source: Source, input_name: str
) -> SourceCalibration:
    """Return the one calibration for `source`, or raise InputError with the cause and remedy."""
    index = harmonization.find_index(source)
    if index >= 0:
        return harmonization.calibrations[index]
    tracer, cohort = source
    candidates = harmonization.find_candidates(source)
    linked_cohorts = [
        linked_cohort or '""'
        for linked_tracer, linked_cohort in harmonization.sources
        if not tracer or linked_tracer == tracer
    ]
    calibrate_option = format_option("calibrate")
    if len(candidates) == 1:
        cohort_advice = f" with {format_option('cohort', candidates[0][1])}" if cohort else ""
        message = (
            f"the model has no link for {format_source(candidates[0])}, which was excluded from "
            f"its fit for having {harmonization.excluded_sources[candidates[0]]}. Estimate one "
            f"from more scans ({calibrate_option}{cohort_advice}), or remove these scans."
        )
    elif candidates:
        names = format_truncated_list(map(format_source, candidates), MAX_LISTED_SOURCES)
        message = (
            f"the link is ambiguous: these scans can be {names}. Select one with "
            f"{format_option('cohort')}, or estimate a link for a new cohort with "
            f"{calibrate_option}."
        )
    elif linked_cohorts and harmonization.find_candidates((tracer, "")):
        names = format_truncated_list(linked_cohorts, MAX_LISTED_SOURCES)
        message = (
            f"the model has no link for {format_source(source)}. Estimate one ({calibrate_option} "
            f"with {format_option('cohort', cohort)}); or, if the scans belong to a linked cohort "
            f"({names}), select it with {format_option('cohort')}."
        )
    else:
        names = format_truncated_list(harmonization.source_names, MAX_LISTED_SOURCES)
        message = (
            f"the model has links for {names}, and these scans have "
            f"{tracer or 'no stated tracer'}. State it with {format_option('tracer')}, or add it "
            f"to the model with {calibrate_option}."
        )
    raise InputError(f"{input_name}: {message}")


def check_features_linked(calibration: SourceCalibration, values: pd.DataFrame) -> None:
    """Refuse a source's `values` of the features for which its link was not estimated."""
    unlinked = values.loc[:, values.columns.map(str).isin(calibration.missing_features)]
    names = unlinked.columns[unlinked.notna().any()]
    if len(names):
        raise InputError(
            f"The link for {format_source(calibration.source)} was estimated from scans without "
            f"{format_truncated_list(names)}, so the level and units of such values are unknown. "
            "Leave them empty, or estimate the link from controls who have them."
        )


def check_calibrable(
    model_metadata: AcquisitionMetadata, model_tracers: list[str], scans: Scans
) -> None:
    """Refuse `scans` whose measure or tracer target differs from the model's."""
    if scans.harmonization:
        raise InputError(f"{scans.name}: {ALREADY_CONVERTED_MESSAGE}")
    _compare_metadata(model_metadata, scans.metadata, scans.name, assumed=ITEM_TITLES)
    if len(model_tracers) > 1 and not scans.tracers:
        raise InputError(
            f"{scans.name}: the scans have no stated tracer. State it with "
            f"{format_option('tracer')}."
        )
    targets = {(may_be_tau(name), is_amyloid(name)) for name in [*model_tracers, *scans.tracers]}
    if len(targets) > 1:
        raise InputError(
            f"{scans.name}: {format_truncated_list(scans.tracers)} has a different target from "
            f"the model's {format_truncated_list(model_tracers)}. Fit a model to these scans."
        )


def _compare_metadata(
    expected: Mapping[str, object],
    actual: Mapping[str, object],
    input_name: str,
    assumed: Collection[str],
) -> None:
    """Raise InputError for the first item that differs. The measure can never be `assumed`."""
    for name, title in ITEM_TITLES.items():
        is_assumed = name in assumed and name != "measure"
        if name in actual and not is_assumed and _is_item_different(name, expected, actual):
            remedy = "Use scans like the model's, or fit a model to these."
            if name == "measure":
                remedy += (
                    f" If the values are {expected[name]}, read them with "
                    f"{format_option('measure', expected[name])}."
                )
            else:
                remedy += (
                    f" Or add them to the model with {format_option('calibrate')}; or, if you know "
                    f"them to be comparable, pass {format_option('assume_comparable', [name])}."
                )
            raise InputError(
                f"{input_name}: the model's {title} is {expected.get(name, 'not known')}, and "
                f"these scans have {actual[name]}. {remedy}"
            )


def _is_item_different(
    name: str, expected: Mapping[str, object], actual: Mapping[str, object]
) -> bool:
    if name not in expected:
        return name in REQUIRED_ITEMS
    if name == "frames":
        return is_window_different(str(expected[name]), str(actual[name]))
    return normalize_label(expected[name]) != normalize_label(actual[name])
