"""Estimate each source's scale transform from its scans' residuals about the shared trajectories.

The set of abnormal features determines a scan's disease time, and their magnitude its amplitude.
Gains equalise the amplitudes, so a more advanced cohort is not mistaken for a stronger tracer.
A source's parameter vector holds each feature's log gain, followed by power - 1.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import chdtri

from fastebm_neuro.models.constants import BASELINE_WEIGHT_SCALE
from fastebm_neuro.models.harmonization.scale_transform import (
    ScaleTransform,
    compute_power_derivative,
)
from fastebm_neuro.models.linearization import Linearization

KNEE_Z_SCORE = 2.0  # in the controls' median SD
# Prior SDs, set on simulated cohorts
POWER_PRIOR_SD = 0.3
FEATURE_GAIN_PRIOR_SD = 0.1  # an imaged feature's log gain, about that of the others
SCAN_AMPLITUDE_PRIOR_SD = 0.05  # a scan's amplitude, about that of its person
MISFIT_PRIOR_SD = 1.0  # the trajectories' error that is common to all sources
MARKER_GAIN_PRIOR_SD = 0.3  # another feature's log gain, about the log ratio of control SDs
# Curvature is confounded with disease time, so the power stays 1 unless this many SDs from it.
MIN_POWER_Z_SCORE = 3.0
EARLY_TIME = 0.1  # of the range of disease time; earlier scans give a source's noise
MIN_AFFECTED_SCANS = 5
MAX_STEP = 0.4
POWER_BOUNDS = (0.4, 2.0)
MAX_AMPLITUDE_Z_SCORE = 3.0


@dataclass(frozen=True)
class HarmonizationDesign:
    """The assignment of scans to sources and people, and the priors of the transforms."""

    source_index: np.ndarray  # (n_scans,)
    person_index: np.ndarray  # (n_scans,); a person has at most one scan per source
    log_gain_priors: np.ndarray  # (n_sources, 2): mean and SD of the imaged features' log gain
    marker_log_gains: np.ndarray  # (n_sources, n_features): prior means for the other features
    is_at_floor: np.ndarray  # (n_sources, n_features): most controls share one extreme value
    has_reference: bool  # if True, source 0 sets the scale; otherwise the trajectories do


def initialize_transform(
    values: np.ndarray,
    is_control: np.ndarray,
    reference_level: np.ndarray,
    scale: np.ndarray,
    is_imaged: np.ndarray,
) -> ScaleTransform:
    """Return the linear transform that matches a source's controls to the reference's.

    `values` has shape (n_scans, n_features). `scale` is the reference controls' SD by feature,
    negative where disease decreases the values. Imaged features share one gain. Each other feature
    has a separate gain, since its units may differ.
    """
    level, control_sd = estimate_normal_range(values[is_control], np.sign(scale))
    sd_ratios = np.where(control_sd > 0, control_sd / np.abs(scale), 1)
    is_summarized = is_imaged | ~is_imaged.any()
    gain = np.median(sd_ratios[is_summarized & (control_sd > 0)].tolist() or 1)
    knee = KNEE_Z_SCORE * np.sign(scale) * np.median(np.abs(scale[is_summarized]))
    gains = np.where(is_imaged, gain, sd_ratios)
    return ScaleTransform(reference_level, knee, level, gains, is_imaged, typical_gain=gain)


def estimate_normal_range(
    control_values: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's median, and its SD estimated from the side opposite to disease."""
    level = np.nanmedian(control_values, axis=0)
    healthy_deviations = ((control_values - level) * directions).clip(None, 0)
    return level, np.sqrt(2 * np.nanmean(healthy_deviations**2, axis=0))


def update_transforms(
    transforms: list[ScaleTransform],
    linear: Linearization,
    design: HarmonizationDesign,
    scale: np.ndarray,
) -> list[ScaleTransform]:
    """Update every source's level, gains, power and noise by one iteration.

    `scale` (n_features,) converts the z-scores in `linear` to signed reference units.
    """
    level_shifts = _estimate_level_shifts(linear, design, len(transforms))
    n_observed = np.count_nonzero(linear.precision, axis=1).clip(1)
    # Scaled so that the median is 1 under the chi-squared distribution.
    variance_ratios = linear.mean_square * n_observed / chdtri(n_observed, 0.5)
    is_imaged = transforms[0].is_imaged
    is_summarized = transforms[0].is_summarized
    heights = (linear.trajectory.max(0) * scale / transforms[0].knee).clip(1e-6)
    steps, covariances = _compute_scoring_steps(transforms, heights, linear, design)
    # The linear map from a source's parameters to log(typical_gain)
    summary_weights = np.r_[is_summarized, is_imaged @ compute_power_derivative(heights)]
    summary_weights = summary_weights / is_summarized.sum()

    updated = []
    for index, transform in enumerate(transforms):
        is_early = (design.source_index == index) & (linear.time < EARLY_TIME)
        noise_ratio = np.sqrt(np.median(variance_ratios[is_early])) if is_early.any() else 1
        noise = transform.noise * float(noise_ratio)
        if design.has_reference and index == 0:
            updated.append(replace(transform, noise=noise))
            continue
        log_gain_sd = float(np.sqrt(summary_weights @ covariances[index] @ summary_weights))
        # Earlier scans may be unaffected ones that a wrong gain makes look affected.
        informative_count = (linear.time[design.source_index == index] > 2 * EARLY_TIME).sum()
        log_gain_steps = steps[index, :-1]
        gain = transform.gain * np.exp(log_gain_steps)
        power = float(np.clip(transform.power + steps[index, -1], *POWER_BOUNDS))
        updated.append(
            replace(
                transform,
                level=transform.level + level_shifts[index] * scale * transform.gain,
                gain=gain,
                power=power,
                noise=noise / float(np.exp(log_gain_steps[is_summarized].mean())),
                typical_gain=float(np.exp(summary_weights @ np.r_[np.log(gain), power - 1])),
                log_gain_sd=log_gain_sd if informative_count >= MIN_AFFECTED_SCANS else np.inf,
            )
        )
    return updated


def _estimate_level_shifts(
    linear: Linearization, design: HarmonizationDesign, n_sources: int
) -> np.ndarray:
    """Return the mean residual of pre-event values as z-scores, shape (n_sources, n_features)."""
    membership = (design.source_index == np.arange(n_sources)[:, None]).astype(float)
    weights = linear.precision * np.exp(-((linear.trajectory / BASELINE_WEIGHT_SCALE) ** 2))
    shifts = membership @ (weights * linear.residuals) / (membership @ weights + 1e-9)
    if design.has_reference:
        shifts = shifts - shifts[0]
    shifts[design.is_at_floor] = 0
    return shifts


def _compute_scoring_steps(
    transforms: list[ScaleTransform],
    heights: np.ndarray,
    linear: Linearization,
    design: HarmonizationDesign,
) -> tuple[np.ndarray, np.ndarray]:
    """Return Fisher scoring steps (n_sources, n_parameters) and each source's covariance matrix.

    `heights` is each trajectory's maximum in knees, shape (n_features,).
    """
    current = np.array([[*np.log(source.gain), source.power - 1] for source in transforms])
    n_sources, n_parameters = current.shape
    is_imaged = transforms[0].is_imaged
    score, information = _compute_score(is_imaged, heights, n_sources, linear, design)
    independent = np.diag(np.where(is_imaged, FEATURE_GAIN_PRIOR_SD, MARKER_GAIN_PRIOR_SD) ** 2)
    prior_covariances = [
        scipy.linalg.block_diag(
            sd**2 * np.outer(is_imaged, is_imaged) + independent, POWER_PRIOR_SD**2
        )
        for _, sd in design.log_gain_priors
    ]
    if design.has_reference:
        # Source 0's parameters become the trajectories' misfit, to which the others' are added.
        jacobian = np.eye(current.size)
        jacobian[:, :n_parameters] = np.tile(np.eye(n_parameters), (n_sources, 1))
        score = jacobian.T @ score
        information = jacobian.T @ information @ jacobian
        prior_covariances[0] = MISFIT_PRIOR_SD**2 * np.eye(n_parameters)
    prior_precision = scipy.linalg.block_diag(*np.linalg.inv(prior_covariances))
    prior_log_gains = np.where(is_imaged, design.log_gain_priors[:, :1], design.marker_log_gains)
    prior_means = np.column_stack([prior_log_gains, np.zeros(n_sources)])
    covariance = np.linalg.inv(information + prior_precision)
    steps = covariance @ (score + prior_precision @ (prior_means - current).ravel())

    # Condition on power = 1 for each source whose power is not significantly different.
    powers = np.arange(n_parameters - 1, current.size, n_parameters)[int(design.has_reference) :]
    power_offsets = (current.ravel() + steps)[powers]
    is_linear = np.abs(power_offsets) < MIN_POWER_Z_SCORE * np.sqrt(covariance[powers, powers])
    fixed = powers[is_linear]
    coefficients = np.linalg.solve(covariance[np.ix_(fixed, fixed)], covariance[fixed])
    steps = (steps - power_offsets[is_linear] @ coefficients).reshape(current.shape)
    covariance = (covariance - covariance[:, fixed] @ coefficients).reshape(current.shape * 2)
    return steps.clip(-MAX_STEP, MAX_STEP), covariance[range(n_sources), :, range(n_sources)]


def _compute_score(
    is_imaged: np.ndarray,
    heights: np.ndarray,
    n_sources: int,
    linear: Linearization,
    design: HarmonizationDesign,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-likelihood's gradient and information matrix over all sources' parameters.

    A person's scans share an amplitude, so paired scans compare two tracers directly. The power is
    identified by how gain varies with height, and by the variance of amplitudes. The shape of a
    trajectory is not used, since its curvature is confounded with disease time.
    """
    n_features = len(is_imaged)
    expected = linear.trajectory
    factors = linear.compute_low_rank_precision(SCAN_AMPLITUDE_PRIOR_SD)
    weighted_residuals = linear.apply_precision(linear.residuals, factors)
    weighted_expected = linear.apply_precision(expected, factors)
    amplitude_scores = np.vecdot(weighted_expected, linear.residuals)
    amplitude_information = np.vecdot(weighted_expected, expected)
    amplitude_precision = linear.amplitude_sd**-2
    power_derivatives = compute_power_derivative(heights)
    jacobian = np.column_stack([np.eye(n_features), is_imaged * power_derivatives])
    scores = (expected * weighted_residuals) @ jacobian
    cross_information = (expected * weighted_expected) @ jacobian

    # The power also scales the variance of the amplitudes.
    reliability = amplitude_information / (amplitude_information + amplitude_precision)
    log_sd_derivatives = (
        reliability
        * (is_imaged @ (np.log1p(heights) - power_derivatives))
        / max(is_imaged.sum(), 1)
    )
    squared_z = amplitude_scores**2 / (amplitude_information + 1e-9) * (1 - reliability)
    scores[:, -1] += log_sd_derivatives * (squared_z.clip(None, MAX_AMPLITUDE_Z_SCORE**2) - 1)
    blocks = []
    for index in range(n_sources):
        rows = design.source_index == index
        block = jacobian.T @ linear.compute_information(expected, factors, rows) @ jacobian
        block[-1, -1] += 2 * (log_sd_derivatives[rows] ** 2).sum()
        blocks.append(block)

    # Marginalise over each person's amplitude.
    person_index = design.person_index
    n_people = person_index.max() + 1
    by_person = np.zeros((2, n_people, n_sources, n_features + 1))
    by_person[:, person_index, design.source_index] = (scores, cross_information)
    person_scores, person_cross = by_person.reshape(2, n_people, -1)
    person_precision = np.bincount(person_index, amplitude_information) + amplitude_precision
    projection = person_cross.T / person_precision
    return (
        person_scores.sum(0) - projection @ np.bincount(person_index, amplitude_scores),
        scipy.linalg.block_diag(*blocks) - projection @ person_cross,
    )
