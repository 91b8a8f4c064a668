"""Estimate a linear scale transform from participants who have a scan with each of two tracers."""

from dataclasses import replace

import numpy as np

from fastebm_neuro.models.harmonization.estimation import FEATURE_GAIN_PRIOR_SD, KNEE_Z_SCORE
from fastebm_neuro.models.harmonization.scale_transform import ScaleTransform


def estimate_paired_transform(
    values: np.ndarray,
    reference: np.ndarray,
    signal: np.ndarray,
    reference_level: np.ndarray,
    scale: np.ndarray,
    is_imaged: np.ndarray,
) -> ScaleTransform:
    """Regress `values` on `reference`, with `signal` as the instrumental variable.

    All three have shape (n_pairs, n_features). `signal` is the model's estimate of the disease
    signal in `reference`. Least squares would shrink each gain, since both scans have noise.
    `scale` is the reference controls' SD by feature, negative where disease decreases the values.
    Features outside `is_imaged` do not depend on the tracer, and keep their scale.
    """
    is_paired = ~np.isnan(values + reference) & is_imaged
    counts = is_paired.sum(axis=0).clip(1)

    def average(array: np.ndarray) -> np.ndarray:
        return np.where(is_paired, array, 0).sum(axis=0) / counts

    y, x, instrument = (
        np.where(is_paired, array - average(array), 0) for array in (values, reference, signal)
    )
    covariances = (instrument * x).sum(axis=0)
    numerator = (instrument * y).sum()
    knee = KNEE_Z_SCORE * np.sign(scale) * np.median(np.abs(scale[is_imaged]))
    identity = ScaleTransform(reference_level, knee, reference_level, np.ones(len(knee)), is_imaged)
    if min(covariances.sum(), numerator) <= 0:
        return replace(identity, log_gain_sd=np.inf)

    gain = numerator / covariances.sum()
    residuals = y - gain * x
    scores = instrument * residuals
    # Each feature's own gain is shrunk to the common one.
    error_variance = (residuals**2).sum(axis=0) / counts * (instrument**2).sum(axis=0)
    prior_variance = (FEATURE_GAIN_PRIOR_SD * gain) ** 2
    weights = covariances / (covariances**2 + error_variance / prior_variance + 1e-12)
    gains = np.where(is_imaged, (gain + weights * scores.sum(axis=0)).clip(gain / 3), 1)
    level = average(values) - gains * (average(reference) - reference_level)
    # The jackknife over participants, since a few advanced ones can determine the gain
    leverage = ((instrument * x).sum(axis=1) / covariances.sum()).clip(None, 0.99)
    log_gain_sd = np.linalg.norm(scores.sum(axis=1) / (1 - leverage)) / numerator
    return replace(
        identity,
        level=np.where(is_paired.any(axis=0), level, reference_level),
        gain=gains,
        typical_gain=float(np.exp(np.log(gains[is_imaged]).mean())),
        log_gain_sd=float(log_gain_sd),
    )
