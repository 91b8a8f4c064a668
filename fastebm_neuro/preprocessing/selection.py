"""Select the scans to fit, and record the exclusion reason of every other scan."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import DEFAULTS, Settings
from fastebm_neuro.data import labels
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.exclusions import (
    LATER_SCAN_REASON,
    NO_SCAN_REASON,
    ExclusionLog,
    ExclusionReason,
)
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.data.sources import Harmonization, format_source_names, get_sources
from fastebm_neuro.data.visits import find_later_scans, resolve_scan_times
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list
from fastebm_neuro.preprocessing.applicability import attach_settings
from fastebm_neuro.preprocessing.diagnoses import classify_diagnoses
from fastebm_neuro.preprocessing.duplicates import find_copied_scans, find_repeated_rows
from fastebm_neuro.preprocessing.tracers import select_tracers

QC_DESCRIPTIONS = {1: "partial pass", 0: "failed", -1: "not assessed", -2: "could not be processed"}
OTHER_DIAGNOSIS_REASON = ExclusionReason("another diagnosis", is_data_problem=False)
POSITIVE_CONTROL_REASON = ExclusionReason("an amyloid-positive control", is_data_problem=False)
NEGATIVE_PATIENT_REASON = ExclusionReason("an amyloid-negative patient", is_data_problem=False)
SUPERSEDED_REASON = ExclusionReason("an earlier processing of a scan", is_data_problem=False)
REPEATED_ROW_REASON = ExclusionReason("a repeated row", is_data_problem=False)


def select_cohort(scans: Scans, settings: Settings = DEFAULTS) -> Cohort:
    """Apply the paper's rule: QC passed, one tracer, each person's first scan with a diagnosis.

    Parameters
    ----------
    scans
        From `read_scans`.
    settings
        The cohort options apply. By default, those with which `scans` were read.

    Returns
    -------
    Cohort
        For `fit`. Its `table` gives `in_fit` for every scan, and the `reason` for each exclusion.
    """
    scans, settings = attach_settings(scans, settings)
    tracers = select_tracers(scans, settings.tracer)
    exclusions = _exclude_unusable_scans(scans, settings, tracers)
    for name, values in scans.covariates.items():
        reason = ExclusionReason(f"no {name}")
        exclusions.exclude_scans(values.isna(), reason, scans.info["conflict"])
    is_usable = exclusions.is_included
    info = scans.info.join(resolve_scan_times(scans.info[is_usable]))

    is_within_window = info["diagnosis_days"] <= settings.window
    exclusions.exclude_scans(
        info["diagnosis"].isna(), ExclusionReason("no diagnosis"), info["conflict"]
    )
    exclusions.exclude_scans(
        ~is_within_window,
        ExclusionReason(f"no diagnosis within {settings.window} days"),
        _format_diagnosis_gaps(info["diagnosis_days"]),
    )
    diagnosis, is_control, is_patient = classify_diagnoses(info, exclusions.is_included, settings)
    exclusions.exclude_scans(~is_control & ~is_patient, OTHER_DIAGNOSIS_REASON, diagnosis)
    if settings.amyloid:
        is_control = _apply_amyloid_criteria(info["amyloid"], is_control, settings, exclusions)
    if settings.patient_label:
        exclusions.exclude_scans(~is_control & ~is_patient, POSITIVE_CONTROL_REASON)
    exclusions.exclude_scans(find_later_scans(info[exclusions.is_included]), LATER_SCAN_REASON)

    table = info.assign(
        diagnosis=diagnosis.where(is_within_window),
        is_control=is_control & is_within_window,
        in_fit=exclusions.is_included,
        usable=is_usable,
    )
    return _build_cohort(scans, table, tracers, exclusions)


def select_usable_scans(scans: Scans, settings: Settings, known_tracers: list[str]) -> Cohort:
    """Select every scan that passes QC and has values, for staging. No scan is `in_fit`."""
    present = tuple(tracer for tracer in known_tracers if tracer in scans.tracers)
    tracers = select_tracers(scans, settings.tracer or present)
    exclusions = _exclude_unusable_scans(scans, settings, tracers)
    info = scans.info.join(resolve_scan_times(scans.info[exclusions.is_included]))
    table = info.assign(in_fit=False, usable=exclusions.is_included)
    return _build_cohort(scans, table, tracers, exclusions)


def count_people_with_other_tracers(cohort: Cohort, settings: Settings) -> int:
    """Count the additional participants who would be fitted if all tau tracers were pooled."""
    table = cohort.table
    fitted = table[table["in_fit"]]
    is_tau = table["tracer"].map(labels.may_be_tau, na_action="ignore").eq(True)
    is_other_tracer = is_tau & ~table["tracer"].isin(fitted["tracer"])
    if not (is_other_tracer & ~table["person"].isin(fitted["person"])).any():
        return 0
    try:
        pooled = select_cohort(cohort.scans, replace(settings, tracer=(labels.ALL_TRACERS,)))
    except InputError:  # the error is in scans that this run does not use
        return 0
    return int(pooled.table["in_fit"].sum() - len(fitted))


def exclude_sources(cohort: Cohort, harmonization: Harmonization) -> Cohort:
    """Exclude the scans whose source has no link. A person's next eligible scan is fitted."""
    table = cohort.table.copy()
    reasons = list(cohort.reasons)
    sources = get_sources(table)
    excluded_sources = harmonization.excluded_sources
    names = format_source_names([*excluded_sources, *harmonization.sources])
    for (source, cause), name in zip(excluded_sources.items(), names, strict=False):
        reason = ExclusionReason(f"{name}, which has {cause}", is_data_problem=False)
        reasons.append(reason)
        in_source = sources.isin([source])
        table.loc[in_source & cohort.is_eligible, "reason"] = reason.text
        table["usable"] &= ~in_source
    is_eligible = cohort.is_eligible & table["usable"]
    is_later = find_later_scans(table[is_eligible]).reindex(table.index, fill_value=False)
    table["in_fit"] = is_eligible & ~is_later
    table["reason"] = table["reason"].mask(table["in_fit"])
    return Cohort(cohort.scans, table, tuple(reasons))


def _exclude_unusable_scans(scans: Scans, settings: Settings, tracers: list[str]) -> ExclusionLog:
    """Apply the criteria that fitting and staging share."""
    info = scans.info
    exclusions = ExclusionLog(info.index)
    exclusions.exclude_scans(info["is_clinical_only"], NO_SCAN_REASON)
    exclusions.exclude_scans(info["person"].isna(), ExclusionReason("no participant id"))
    if info["tracer"].notna().any():
        exclusions.exclude_scans(info["tracer"].isna(), ExclusionReason("no tracer"))
        exclusions.exclude_scans(
            ~info["tracer"].isin(tracers),
            ExclusionReason(f"a tracer other than {' or '.join(tracers)}", is_data_problem=False),
            info["tracer"],
        )
    if "is_superseded" in info:
        exclusions.exclude_scans(info["is_superseded"].eq(True), SUPERSEDED_REASON)
    exclusions.exclude_scans(
        info["qc"] < labels.MIN_QC_FLAGS[settings.qc],
        ExclusionReason("QC not passed"),
        info["qc"].map(QC_DESCRIPTIONS),
    )
    exclusions.exclude_scans(
        info["error_reason"].notna(), ExclusionReason("unusable values"), info["error_reason"]
    )
    exclusions.exclude_scans(find_repeated_rows(scans, exclusions.is_included), REPEATED_ROW_REASON)
    copy_locations = find_copied_scans(scans, exclusions.is_included)
    exclusions.exclude_scans(
        copy_locations.notna(), ExclusionReason("the same values as another person"), copy_locations
    )
    return exclusions


def _format_diagnosis_gaps(days: pd.Series) -> pd.Series:
    descriptions = days.map("the nearest is {:.0f} days away".format)
    return descriptions.mask(np.isinf(days), "a date is missing")


def _apply_amyloid_criteria(
    status: pd.Series, is_control: pd.Series, settings: Settings, exclusions: ExclusionLog
) -> pd.Series:
    """Exclude scans by amyloid `status` (1, 0 or NaN), and return the new control mask.

    If patients are defined by amyloid, a positive participant with a control diagnosis is one.
    """
    applies_to_controls = settings.amyloid != "patients"
    applies_to_patients = settings.amyloid != "controls"
    needs_status = (is_control & applies_to_controls) | (~is_control & applies_to_patients)
    exclusions.exclude_scans(
        needs_status & status.isna(),
        ExclusionReason(f"no amyloid status within {settings.amyloid_window} days"),
    )
    exclusions.exclude_scans(
        is_control & (status == 1) & (not applies_to_patients), POSITIVE_CONTROL_REASON
    )
    exclusions.exclude_scans(
        ~is_control & (status == 0) & applies_to_patients, NEGATIVE_PATIENT_REASON
    )
    return is_control & (status != 1)


def _build_cohort(
    scans: Scans, table: pd.DataFrame, tracers: list[str], exclusions: ExclusionLog
) -> Cohort:
    """Add the exclusions to `table`. Raise InputError if every scan is excluded."""
    if tracers and not scans.tracers:  # only the settings state the tracer
        scans = replace(scans, info=scans.info.assign(tracer=tracers[0]))
        table = table.assign(tracer=tracers[0])
    reason_texts = exclusions.reason_texts
    table = table.assign(reason=reason_texts, detail=exclusions.details)
    cohort = Cohort(scans, table, tuple(exclusions.reasons))
    if not exclusions.is_included.any():
        counts = format_truncated_list(
            f"{count} with {reason.text}" for reason, count in cohort.count_exclusions().items()
        )
        details = exclusions.details[reason_texts.isin(reason_texts.mode())].dropna()
        example = f"; for one, {details.iloc[-1]}" if len(details) else ""
        raise InputError(
            f"{scans.name}: no scan is left ({counts}{example}). Check that the tables have the "
            f"same participant ids, and the options {format_option('qc')}, "
            f"{format_option('window')} and {format_option('covariates')}."
        )
    return cohort
