"""Regress regional timing on the effective distance from each candidate epicentre.

The regression is a Tobit model: a region that is not reached is only known to be later than the
last event. Slopes cannot be negative, and each fit takes the candidate with the least error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

N_CENSORED_ITERATIONS = 12
MIN_VARIANCE_FRACTION = 1e-6


@dataclass(frozen=True)
class TimingFit:
    """A batch of fits. `predicted` and `log_likelihood` are those of each one's best candidate."""

    r_squared: np.ndarray  # (n_fits, n_seeds)
    predicted: np.ndarray  # (n_fits, n_regions)
    expected: np.ndarray  # (n_fits, n_regions) the times, or their expected values if censored
    log_likelihood: np.ndarray  # (n_fits,)

    @property
    def best_seeds(self) -> np.ndarray:
        return self.r_squared.argmax(axis=1)


def fit_timing(
    times: np.ndarray, first: np.ndarray, second: np.ndarray, weights: np.ndarray | None = None
) -> TimingFit:
    """Fit `times` to two predictors, by expectation-maximization. Batch axes broadcast.

    Parameters
    ----------
    times : (n_fits, n_regions)
        Infinite where censored.
    first, second : (n_fits, n_seeds, n_regions)
        Effective distances. For one predictor, pass it twice.
    weights : (n_fits, n_regions)
        Of the regions. A weight of 0 holds a region out.
    """
    weights = np.ones(times.shape[-1]) if weights is None else weights
    shares = (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
    is_censored = np.isinf(times)
    limit = np.where(is_censored, -np.inf, times).max(axis=-1, keepdims=True)
    expected = np.minimum(times, limit)
    hidden_variance = np.zeros_like(limit)  # of the censored times about their expected values
    first, second = (x - x.mean(axis=-1, keepdims=True) for x in (first, second))

    def average(predictor: np.ndarray, factor: np.ndarray | float = 1) -> np.ndarray:
        return (predictor @ (shares * factor).astype(np.float32)[..., None])[..., 0].astype(float)

    means = average(first), average(second)
    sds = [
        np.sqrt((average(x * x) - m**2).clip(1e-9))
        for x, m in zip((first, second), means, strict=True)
    ]
    overlap = (average(first * second) - means[0] * means[1]) / (sds[0] * sds[1])
    for _ in range(N_CENSORED_ITERATIONS if is_censored.any() else 1):
        center = (shares * expected).sum(axis=-1, keepdims=True)
        variance = (shares * (expected - center) ** 2).sum(axis=-1, keepdims=True) + hidden_variance
        covariances = [
            average(x, expected - center) / sd for x, sd in zip((first, second), sds, strict=True)
        ]
        slopes = _solve_nonnegative(covariances[0], covariances[1], overlap)
        explained = slopes[0] * covariances[0] + slopes[1] * covariances[1]
        best = explained.argmax(axis=1)[:, None]
        predicted = center
        for predictor, slope, mean, sd in zip((first, second), slopes, means, sds, strict=True):
            values = np.take_along_axis(predictor, best[..., None], axis=1)[:, 0]
            slope, mean, sd = (np.take_along_axis(x, best, axis=1) for x in (slope, mean, sd))
            predicted = predicted + slope * (values - mean) / sd
        error = variance - explained.max(axis=1, keepdims=True)
        error_sd = np.sqrt(np.maximum(error, MIN_VARIANCE_FRACTION * variance + 1e-30))
        z = (np.minimum(times, limit) - predicted) / error_sd
        log_density = -(z**2 + np.log(2 * np.pi)) / 2
        log_survival = log_ndtr(-z * is_censored)
        hazard = np.exp(log_density - log_survival)
        expected = np.where(is_censored, predicted + error_sd * hazard, times)
        tail_variance = is_censored * error_sd**2 * (1 + z * hazard - hazard**2).clip(0)
        hidden_variance = (shares * tail_variance).sum(axis=-1, keepdims=True)
    terms = np.where(is_censored, log_survival, log_density - np.log(error_sd))
    return TimingFit(explained / (variance + 1e-30), predicted, expected, (weights * terms).sum(-1))


def _solve_nonnegative(
    first: np.ndarray, second: np.ndarray, overlap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two standardized predictors' slopes, from their covariances with the outcome."""
    determinant = 1 - overlap**2
    joint = [
        (a - overlap * b) / determinant.clip(1e-4) for a, b in ((first, second), (second, first))
    ]
    is_joint = (joint[0] > 0) & (joint[1] > 0) & (determinant > 1e-4)
    return (
        np.where(is_joint, joint[0], first.clip(0) * (first >= second)),
        np.where(is_joint, joint[1], second.clip(0) * (first < second)),
    )
