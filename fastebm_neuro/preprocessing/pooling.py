"""Convert the scans of several tracers or cohorts to the scale of one reference source."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.data.sources import Harmonization, format_source_names, get_sources
from fastebm_neuro.models.feature_selection import infer_directions, select_abnormal_features
from fastebm_neuro.models.harmonization.estimation import estimate_normal_range, update_transforms
from fastebm_neuro.models.harmonization.scale_transform import ScaleTransform
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.progression.em import TrainingSet, run_em
from fastebm_neuro.models.progression.fit import N_WARM_UP_ITERATIONS, start_fit
from fastebm_neuro.models.progression.initialization import add_patterns
from fastebm_neuro.models.progression.staging import linearize
from fastebm_neuro.preprocessing.adjustment import fit_adjustment
from fastebm_neuro.preprocessing.calibration_sample import (
    FEW_AFFECTED_REASON,
    FEW_CONTROLS_REASON,
    MAX_LOG_GAIN_SD,
    MIN_SOURCE_CONTROLS,
    CalibrationSample,
    check_sources,
)
from fastebm_neuro.preprocessing.compatibility import check_features_linked
from fastebm_neuro.preprocessing.covariates import build_design_matrix, fit_covariate_encodings
from fastebm_neuro.preprocessing.overlap import check_shared_scans
from fastebm_neuro.preprocessing.selection import exclude_sources
from fastebm_neuro.utils.parallel import limit_blas_threads

log = logging.getLogger(__name__)

N_ITERATIONS = 6  # updates of the transforms
N_EM_ITERATIONS = 2  # of the progression model, before each of those


def pool_scans(
    scans: Scans, is_control: np.ndarray, person: np.ndarray, is_training: np.ndarray | None = None
) -> Scans:
    """Convert `scans` to the units of the source with the most participants.

    The arrays have shape (n_scans,). The transforms are estimated from the scans in `is_training`,
    by default all. Scans of one source, or that are pooled already, are returned unchanged.
    """
    label_names = [name for name in ("tracer", "cohort") if name in scans.info]
    has_one_source = all(
        scans.info[name].astype(object).fillna("").nunique() < 2 for name in label_names
    )
    if scans.harmonization or has_one_source:
        return scans
    if is_training is None:
        is_training = np.ones(len(person), bool)
    # Sorted columns make the Monte Carlo error independent of the input's order.
    names = scans.values.columns[np.argsort(scans.values.columns.map(str))]
    ordered = replace(scans, values=scans.values[names], features=scans.features.loc[names])
    sample = _sample_sources(
        ordered.select_rows(is_training), is_control[is_training], person[is_training]
    )
    with limit_blas_threads():
        calibrations = sample.build_calibrations(_fit_transforms(sample))

    unsampled_sources = get_sources(scans.info).unique().difference(sample.sources)
    excluded_sources = dict.fromkeys(unsampled_sources, FEW_CONTROLS_REASON)
    for calibration in calibrations:
        if calibration.transform.log_gain_sd > MAX_LOG_GAIN_SD:
            excluded_sources[calibration.source] = FEW_AFFECTED_REASON
    source_names = format_source_names([*excluded_sources, *sample.sources])
    for name, reason in zip(source_names, excluded_sources.values(), strict=False):
        log.warning("%s is excluded: it has %s.", name, reason)

    harmonization = Harmonization(
        features=tuple(map(str, names)),
        calibrations=tuple(item for item in calibrations if item.source not in excluded_sources),
        excluded_sources=excluded_sources,
    )
    calibration_indices = harmonization.find_indices(scans.info)
    for index, calibration in enumerate(harmonization.calibrations):
        check_features_linked(calibration, scans.values[calibration_indices == index])
    values = harmonization.convert_values(scans.values, calibration_indices)
    return replace(scans, values=values, harmonization=harmonization)


def pool_cohort(cohort: Cohort) -> Cohort:
    """Convert the usable scans to one scale, and exclude the sources that get no link."""
    usable = cohort.table[cohort.table["usable"]]
    if cohort.scans.harmonization or len(get_sources(usable).unique()) < 2:
        return cohort
    pooled = pool_scans(
        cohort.usable,
        usable["is_control"].to_numpy(bool),
        usable["person"].to_numpy(),
        cohort.is_eligible[usable.index].to_numpy(),
    )
    assert pooled.harmonization
    values = pooled.values.reindex(cohort.table.index)
    scans = replace(cohort.scans, values=values, harmonization=pooled.harmonization)
    return exclude_sources(replace(cohort, scans=scans), pooled.harmonization)


def _sample_sources(scans: Scans, is_control: np.ndarray, person: np.ndarray) -> CalibrationSample:
    """Sample the sources that have enough controls, the largest first."""
    ids = pd.DataFrame({"people": person, "controls": pd.Series(person).where(is_control)})
    sizes = ids.set_axis(get_sources(scans.info)).groupby(level=[0, 1]).nunique()
    check_sources(scans, len(sizes))
    check_shared_scans(scans)
    control_counts = sizes.sort_values("people", ascending=False, kind="stable")["controls"]
    sources = list(control_counts.index[control_counts >= MIN_SOURCE_CONTROLS])
    return CalibrationSample.from_scans(
        scans, is_control, person, sources or [control_counts.idxmax()]
    )


def _initialize_transforms(sample: CalibrationSample) -> tuple[list[ScaleTransform], np.ndarray]:
    """Return transforms that match the controls of the first source, and the directions."""
    reference_controls = sample.values[sample.is_control & (sample.source_indices == 0)]
    level = np.nanmedian(reference_controls, 0)
    sd = np.nanstd(reference_controls, 0)
    sd = np.where(sd > 0, sd, np.nanstd(sample.values, 0) + 1e-9)
    z = (sample.convert_values(sample.initialize_transforms(level, sd)) - level) / sd
    stated_directions = sample.scans.features["direction"].to_numpy()
    inferred_directions = infer_directions(np.nan_to_num(z[~sample.is_control]))
    directions = np.where(stated_directions, stated_directions, inferred_directions)
    spread = estimate_normal_range(reference_controls, directions)[1]
    transforms = sample.initialize_transforms(level, directions * np.where(spread > 0, spread, sd))
    transforms[0] = replace(transforms[0], gain=np.ones(len(level)), typical_gain=1.0)
    return transforms, directions


def _fit_transforms(sample: CalibrationSample) -> list[ScaleTransform]:
    """Alternate between fitting the shared disease curves and updating every source's transform."""
    sample.check_control_counts(has_reference=True)
    transforms, directions = _initialize_transforms(sample)
    if len(transforms) == 1:
        return transforms

    scans = sample.scans
    is_control = sample.is_control
    reference_tracer = sample.sources[0][0]
    source_design = sample.build_design(transforms, [reference_tracer], has_reference=True)
    sample.check_floor_units(sample.compute_step_ratios(transforms), source_design)
    covariates = fit_covariate_encodings(scans.covariates, is_control)
    design = build_design_matrix(covariates, scans.covariates)
    state = None
    rng = np.random.default_rng(0)
    for _ in range(N_ITERATIONS):
        values = sample.convert_values(transforms)
        adjustment = fit_adjustment(
            values, design, is_control.sum(), covariates, scans.values.columns, scans.covariate_for
        )
        z = adjustment.compute_zscores(values, design)
        signed_z = z * directions
        if state is None:
            fixed_design = design[:, adjustment.is_fixed_effect]
            selection = select_abnormal_features(z, is_control, fixed_design, directions)
            if selection.is_selected.sum() < 2:  # without disease, no gain can be estimated
                return transforms
            state = start_fit(selection, FitOptions())[0]
            data = TrainingSet.from_selection(selection)
            state = add_patterns(run_em(state, data, rng, N_WARM_UP_ITERATIONS), data, rng)
        data = TrainingSet(Observations.from_scans(signed_z), is_control, selection.is_normal)
        state = run_em(state, data.subsample(), rng, N_EM_ITERATIONS)
        linear = linearize(state.parameters, signed_z, sample.get_noise_ratios(transforms))
        scale = directions * adjustment.scale
        transforms = update_transforms(transforms, linear, source_design, scale)
    return transforms
