"""Add a tracer or cohort to a fitted model, whose curves stay fixed."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import MIN_GROUP_SIZE, Scans
from fastebm_neuro.data.sources import (
    FITTED_COHORT,
    Harmonization,
    Source,
    SourceCalibration,
    format_source_names,
    get_sources,
)
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list
from fastebm_neuro.models.harmonization.estimation import update_transforms
from fastebm_neuro.models.harmonization.paired import estimate_paired_transform
from fastebm_neuro.models.harmonization.scale_transform import ScaleTransform
from fastebm_neuro.preprocessing.calibration_sample import (
    FEW_AFFECTED_REASON,
    MAX_LOG_GAIN_SD,
    MIN_SOURCE_CONTROLS,
    CalibrationSample,
    check_sources,
    select_processing_items,
)
from fastebm_neuro.preprocessing.compatibility import check_comparable
from fastebm_neuro.preprocessing.covariates import build_design_matrix, build_design_with_errors
from fastebm_neuro.preprocessing.overlap import get_region_mask
from fastebm_neuro.utils.parallel import limit_blas_threads
from fastebm_neuro.utils.text import format_count

log = logging.getLogger(__name__)

N_ITERATIONS = 8  # updates of the transforms
MIN_PAIRS = 15  # people with both tracers


def calibrate_sources(model: StagingModel, scans: Scans, is_control: np.ndarray) -> Harmonization:
    """Return the model's harmonization with a calibration for each source of `scans`.

    `scans` has one row for each participant, and the columns of `model.adjustment.features`.
    """
    sources = list(get_sources(scans.info).unique().sort_values())
    check_sources(scans, len(sources))
    if not model.order:
        raise InputError("The model found no progression, so there is nothing to calibrate to.")
    error_reasons = build_design_with_errors(model.adjustment.covariates, scans.covariates)[1]
    rows = np.flatnonzero(pd.isna(error_reasons))
    if len(rows) < len(error_reasons):
        log.warning(
            "Excluded %s that cannot be adjusted for the model's covariates.",
            format_count(len(error_reasons) - len(rows), "scan"),
        )
    sample = CalibrationSample.from_scans(scans.select_rows(rows), is_control[rows], rows, sources)
    names = format_source_names(sources)
    for index, name in enumerate(names):
        control_count = sample.is_control[sample.source_indices == index].sum()
        if control_count < MIN_SOURCE_CONTROLS:
            raise InputError(
                f"{name} has {control_count} controls, and calibration needs "
                f"{MIN_SOURCE_CONTROLS}. Add scans of controls. Without controls, as in a trial, "
                f"it needs {MIN_PAIRS} people who were scanned with both this tracer and one of "
                f"the model's within 3 months: give both scans, with "
                f"{format_option('tracer', 'all')} for files or person= for frames."
            )
    sample.check_control_counts(has_reference=False)
    transforms = _fit_transforms(model, sample)
    for name, transform in zip(names, transforms, strict=True):
        if transform.log_gain_sd > MAX_LOG_GAIN_SD:
            raise InputError(f"{name} has {FEW_AFFECTED_REASON}. Add scans of patients.")
    return _merge_calibrations(model, sample.build_calibrations(transforms))


def calibrate_from_pairs(model: StagingModel, scans: Scans, person: np.ndarray) -> Harmonization:
    """Return the model's harmonization with a calibration for the new tracer of `scans`.

    Each participant has a scan with it and one with a tracer of the model. No controls are needed.
    """
    check_sources(scans, 1)
    if not model.order:
        raise InputError("The model found no progression, so there is nothing to calibrate to.")
    source, new_rows, known_rows = _match_pairs(model, scans, person)
    known = scans.select_rows(known_rows)
    check_comparable(model.data, model.harmonization, known, ())
    z, design, error_reasons = model.adjust_scans(known)
    noise = model.get_noise_ratios(known)
    is_usable = pd.isna(error_reasons) & (model.stager.compute_misfit(z, noise) <= 1)
    if not is_usable.all():
        log.warning(
            "Excluded %s that the model cannot stage.", format_count((~is_usable).sum(), "pair")
        )
    _check_pair_count(is_usable.sum())
    new = scans.select_rows(new_rows[is_usable])
    values = checks.to_numeric_array(new.values)
    checks.check_cells(new.values, np.isinf(values), "is not finite")
    is_sparse = (~np.isnan(values + z[is_usable])).sum(axis=0) < MIN_GROUP_SIZE
    is_region = get_region_mask(new)
    is_imaged = is_region | ~is_region.any()
    transform = _fit_paired_transform(
        model,
        np.where(is_sparse, np.nan, values),
        z[is_usable],
        design[is_usable],
        noise[is_usable],
        is_imaged,
    )
    if transform.log_gain_sd > MAX_LOG_GAIN_SD:
        raise InputError(
            f"{source[0]} has {FEW_AFFECTED_REASON}. Add pairs of scans with low and high uptake."
        )
    calibration = SourceCalibration(
        source=source,
        transform=transform,
        metadata=select_processing_items(new.get_source_metadata(source)),
        person_count=len(values),
        control_count=0,
        paired_count=len(values),
        missing_features=tuple(map(str, new.values.columns[is_sparse & is_imaged])),
    )
    return _merge_calibrations(model, [calibration])


def _match_pairs(
    model: StagingModel, scans: Scans, person: np.ndarray
) -> tuple[Source, np.ndarray, np.ndarray]:
    """Return the new source, and each pair's row with it and with a tracer of the model."""
    if not model.tracers:
        raise InputError(
            "The model does not record its tracer, so pairs cannot be matched. Fit it with "
            f"{format_option('tracer')}."
        )
    is_known = scans.info["tracer"].isin(model.tracers).to_numpy()
    rows = pd.DataFrame({"person": person, "is_known": is_known, "row": np.arange(len(person))})
    if rows["person"].isna().any() or rows.duplicated(["person", "is_known"]).any():
        raise InputError(
            "person must have an id for every scan, and each id at most one scan with a tracer of "
            f"the model ({format_truncated_list(model.tracers)}) and one with the new tracer."
        )
    pairs = rows[~is_known].merge(rows[is_known], on="person", suffixes=("", "_known"))
    _check_pair_count(len(pairs))
    if 2 * len(pairs) < len(rows):
        log.warning("Excluded %s.", format_count(len(rows) - 2 * len(pairs), "unpaired scan"))
    sources = get_sources(scans.info)[pairs["row"]].unique()
    if len(sources) > 1:
        raise InputError(
            "Pairs calibrate one new tracer in one cohort at a time, but there are "
            f"{format_truncated_list(format_source_names(list(sources)))}. Select one."
        )
    return sources[0], pairs["row"].to_numpy(), pairs["row_known"].to_numpy()


def _check_pair_count(count: int) -> None:
    if count < MIN_PAIRS:
        raise InputError(
            f"Calibration without {MIN_SOURCE_CONTROLS} controls needs {MIN_PAIRS} people who were "
            "scanned with both the new tracer and one of the model's within 3 months, and there "
            f"are {count}. Add such pairs, or scans of controls."
        )


def _fit_paired_transform(
    model: StagingModel,
    values: np.ndarray,
    z: np.ndarray,
    design: np.ndarray,
    noise: np.ndarray,
    is_imaged: np.ndarray,
) -> ScaleTransform:
    """`z`, `design` and `noise` are of the scans with the model's tracer, paired with `values`."""
    adjustment = model.adjustment
    stager = model.stager
    scale = stager.directions * adjustment.scale
    with limit_blas_threads():
        linear = stager.linearize(z, noise)
        transform = estimate_paired_transform(
            values,
            reference=design @ adjustment.coefficients + z * adjustment.scale,
            signal=linear.trajectory * scale,
            reference_level=adjustment.coefficients[0] + scale * stager.normal_mean,
            scale=scale * stager.normal_sd,
            is_imaged=is_imaged,
        )
        new_z = adjustment.compute_zscores(transform.to_reference(values), design)
        ratio = 1.0
        for _ in range(N_ITERATIONS):  # until both tracers' residuals fit the model equally well
            mean_square = stager.linearize(new_z, np.full(len(z), ratio)).mean_square
            ratio *= float(np.sqrt(np.median(mean_square / linear.mean_square)))
    return replace(transform, noise=ratio)


def _fit_transforms(model: StagingModel, sample: CalibrationSample) -> list[ScaleTransform]:
    adjustment = model.adjustment
    stager = model.stager
    design = build_design_matrix(adjustment.covariates, sample.scans.covariates)
    scale = stager.directions * adjustment.scale
    normal_level = adjustment.coefficients[0] + scale * stager.normal_mean
    transforms = sample.initialize_transforms(normal_level, scale * stager.normal_sd)
    source_design = sample.build_design(transforms, model.tracers, has_reference=False)
    with limit_blas_threads():
        for _ in range(N_ITERATIONS):
            z = adjustment.compute_zscores(sample.convert_values(transforms), design)
            linear = stager.linearize(z, sample.get_noise_ratios(transforms))
            transforms = update_transforms(transforms, linear, source_design, scale)
    sample.check_floor_units(np.array([transform.gain for transform in transforms]), source_design)
    return transforms


def _merge_calibrations(model: StagingModel, added: list[SourceCalibration]) -> Harmonization:
    """Append `added` to the model's calibrations, replacing those of the same sources."""
    features = tuple(map(str, model.adjustment.features))
    if model.harmonization:
        order = pd.Index(model.harmonization.features).get_indexer(features)
        existing = [
            replace(calibration, transform=calibration.transform.select_features(order))
            for calibration in model.harmonization.calibrations
        ]
        excluded_sources = model.harmonization.excluded_sources
    else:
        existing = [_build_identity_calibration(model, added[0].transform)]
        excluded_sources = {}
    replaced_keys = {_normalize_source(calibration.source) for calibration in added}

    def is_retained(source: Source) -> bool:
        return _normalize_source(source) not in replaced_keys

    return Harmonization(
        features,
        (*(calibration for calibration in existing if is_retained(calibration.source)), *added),
        {source: reason for source, reason in excluded_sources.items() if is_retained(source)},
    )


def _build_identity_calibration(model: StagingModel, template: ScaleTransform) -> SourceCalibration:
    """Describe the fitted cohort of a model that was not pooled, as the reference source."""
    level = template.reference_level
    gain = np.ones(len(level))
    return SourceCalibration(
        source=(model.data.get("tracer", ""), FITTED_COHORT),
        transform=ScaleTransform(level, template.knee, level, gain, template.is_imaged),
        metadata=select_processing_items(model.data),
        person_count=model.data["controls"] + model.data["patients"],
        control_count=model.data["controls"],
    )


def _normalize_source(source: Source) -> Source:
    tracer, cohort = source
    return tracer, normalize_label(cohort)
