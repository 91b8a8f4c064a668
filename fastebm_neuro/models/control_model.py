"""A factor model of unaffected controls, and discriminants that detect affected scans."""

from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.factor_analysis import compute_factor_scores, estimate_factor_loadings
from fastebm_neuro.models.missing_values import split_values_and_mask
from fastebm_neuro.models.resampling import get_evenly_spaced_indices

AFFECTED_THRESHOLD = 2.0  # discriminant score, in SDs of the unaffected controls
N_ITERATIONS = 6
MAX_FEATURES = 500  # more are subsampled
MAX_CONTROLS = 2000  # more are subsampled
MIN_AFFECTED_PATIENTS = 5  # so that there are always scans to order
OUTLIER_RATIO = 6.0  # scans above this multiple of the median squared norm are downweighted
MIN_UNIQUE_VARIANCE_FRACTION = 0.05
BLOCK_SIZE = 1 << 20  # array elements


@dataclass(frozen=True)
class ControlFactorModel:
    """z = mean + factors @ loadings + independent noise, with standard normal factors."""

    mean: np.ndarray  # (n_features,)
    loadings: np.ndarray  # (n_factors, n_features)
    noise_sd: np.ndarray  # (n_features,)

    @classmethod
    def from_controls(
        cls, z: np.ndarray, initial: "ControlFactorModel | None" = None, scans_per_factor: int = 20
    ) -> "ControlFactorModel":
        """Fit `z` (n_scans, n_features) in one iteration from `initial`, or in two without it."""
        return cls._update(z, initial or cls._update(z, None, scans_per_factor), scans_per_factor)

    @classmethod
    def _update(
        cls, z: np.ndarray, previous: "ControlFactorModel | None", scans_per_factor: int
    ) -> "ControlFactorModel":
        if len(z) > MAX_CONTROLS:
            z = z[get_evenly_spaced_indices(len(z), MAX_CONTROLS)]
        values, observed_mask = split_values_and_mask(z)
        # Downweight outliers, so that a single scan cannot create a factor.
        squared_norms = np.vecdot(values, values) + 1e-6
        weights = np.minimum(OUTLIER_RATIO * np.median(squared_norms) / squared_norms, 1) ** 2
        n_observed = np.maximum(weights @ observed_mask, 2)
        mean = weights @ values / n_observed
        centred = values - mean * observed_mask
        variance = weights @ centred**2 / (n_observed - 1)
        variance[variance < 1e-6] = 1  # such as a test score with nearly all controls at ceiling
        noise_sd = previous.noise_sd if previous else np.sqrt(variance)
        loadings = estimate_factor_loadings(
            centred, observed_mask, weights, noise_sd, scans_per_factor
        )
        unique_variance = np.maximum(
            variance - (loadings**2).sum(0), MIN_UNIQUE_VARIANCE_FRACTION * variance
        )
        return cls(mean, loadings.astype(z.dtype), np.sqrt(unique_variance).astype(z.dtype))

    def compute_discriminants(self, patterns: np.ndarray) -> np.ndarray:
        """Return the linear discriminant weights `patterns @ inv(covariance)`.

        `patterns` and the result have shape (n_patterns, n_features).
        """
        precision = self.noise_sd[None] ** -2
        shared = compute_factor_scores(patterns, precision, self.loadings)[0] @ self.loadings
        return (patterns - shared) * precision


def compute_discriminant_scores(
    z: np.ndarray, is_control: np.ndarray, is_selected: np.ndarray
) -> np.ndarray:
    """Return two discriminant scores per scan, shape (2, n_scans), in SDs of the controls.

    `z` (n_scans, n_features) increases with disease, and `is_selected` marks abnormal features.
    The first score targets the patients' mean pattern, and the second that of mildly affected
    scans. Controls classified as affected are excluded from the next iteration's control model.
    """
    columns = np.concatenate(
        [
            indices[get_evenly_spaced_indices(len(indices), MAX_FEATURES)]
            for indices in (np.flatnonzero(is_selected), np.flatnonzero(~is_selected))
        ]
    )
    z = z[:, columns]
    is_selected = is_selected[columns]
    values, observed_mask = split_values_and_mask(z)
    weights = (~is_control)[None].astype(z.dtype)
    control_model = None
    is_affected = np.zeros(len(z), bool)
    for _ in range(N_ITERATIONS):
        control_model = ControlFactorModel.from_controls(
            z[is_control & ~is_affected], control_model
        )
        centred = values - control_model.mean * observed_mask
        patterns = (weights @ centred / (weights @ observed_mask + 1e-9)).clip(0) * is_selected
        scores = centred @ control_model.compute_discriminants(patterns).T
        scores -= np.median(scores[is_control], axis=0)
        # Disease only increases a score, so the SD is estimated from the controls' lower half.
        scores /= np.sqrt(2 * (scores[is_control].clip(None, 0) ** 2).mean(0)) + 1e-6
        is_affected = classify_affected(scores.T, is_control)
        weights = np.array([~is_control, is_affected / scores.max(1).clip(1) ** 2], z.dtype)
    return scores.T


def classify_affected(scores: np.ndarray, is_control: np.ndarray) -> np.ndarray:
    """Return a mask (n_scans,) of scans with any of `scores` (2, n_scans) above the threshold."""
    max_scores = scores.max(0)
    top_patient_scores = np.sort(max_scores[~is_control])[-MIN_AFFECTED_PATIENTS:]
    patient_threshold = min(AFFECTED_THRESHOLD, top_patient_scores[0])
    return max_scores >= np.where(is_control, AFFECTED_THRESHOLD, patient_threshold)


def remove_shared_noise(
    z: np.ndarray, is_normal: np.ndarray, is_selected: np.ndarray
) -> np.ndarray:
    """Subtract from the selected features the factors estimated from the unselected ones.

    `is_normal` marks the scans that fit the factor model. Returns shape (n_scans, n_selected).
    """
    if is_selected.all():
        return z
    control_model = ControlFactorModel.from_controls(z[is_normal])
    is_unselected = ~is_selected
    residuals, observed_mask = split_values_and_mask(
        z.compress(is_unselected, axis=1) - control_model.mean[is_unselected]
    )
    precision = observed_mask / control_model.noise_sd[is_unselected] ** 2
    scores, _ = compute_factor_scores(
        residuals, precision, control_model.loadings[:, is_unselected]
    )
    scores = scores.astype(z.dtype)
    loadings = control_model.loadings[:, is_selected]
    denoised = z.compress(is_selected, axis=1)
    for rows in np.array_split(np.arange(len(z)), z.size // BLOCK_SIZE + 1):  # bounds memory
        denoised[rows] -= scores[rows] @ loadings
    return denoised
