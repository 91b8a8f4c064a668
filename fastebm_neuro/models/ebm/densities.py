"""Each feature's normal and abnormal densities, and their log ratio at every value."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

N_BINS = 128
MAX_Z_SCORE = 12.0  # values are clipped, so that an outlier cannot distort a density
MAX_LOG_RATIO = 10.0
MIN_VARIANCE = 0.05
PRIOR_WEIGHT = 1.0  # in scans
ABNORMAL_PRIOR_MEAN = 2.0  # z-score; that of the normal density is 0
# For heavier tails, the kernel is a mixture that includes a wider Gaussian.
TAIL_KERNEL_WEIGHT = 0.1
TAIL_BANDWIDTH_RATIO = 3.0
MIN_INFORMATIVE_SCANS = 10


class _Moments(NamedTuple):
    """Weighted moments of one mixture component, each of shape (n_features,)."""

    mean: np.ndarray
    variance: np.ndarray
    total_weight: np.ndarray


@dataclass(frozen=True)
class EventDensities:
    """The data from which the two densities of each feature are estimated."""

    z: np.ndarray  # (n_scans, n_features), increasing with disease; 0 if missing
    observed_mask: np.ndarray
    kind: str  # "gmm" for two Gaussians, or "kde" for two kernel density estimates

    @classmethod
    def from_zscores(cls, z: np.ndarray, is_control: np.ndarray, kind: str) -> "EventDensities":
        upper_limits = np.fmax(MAX_Z_SCORE, np.nanquantile(z[~is_control], 0.95, axis=0))
        clipped = np.nan_to_num(z).clip(-MAX_Z_SCORE / 2, upper_limits)
        return cls(clipped.astype(np.float32), ~np.isnan(z), kind)

    def initialize_responsibilities(self, is_control: np.ndarray) -> np.ndarray:
        """Return an initial P(abnormal) for each value, shape (n_scans, n_features)."""
        return expit(3 * (self.z - 1.5)) * np.where(is_control, 0.2, 1)[:, None]

    def compute_log_ratios(
        self, responsibilities: np.ndarray, scan_weights: np.ndarray
    ) -> np.ndarray:
        """Fit the densities; return log p(z | event) - log p(z | no event), 0 where missing.

        `responsibilities` is P(abnormal). It and the result have shape (n_scans, n_features).
        """
        weights = (self.observed_mask * scan_weights[:, None]).astype(np.float32)
        abnormal_weights = weights * responsibilities.astype(np.float32)
        normal_weights = weights - abnormal_weights
        normal = self._compute_moments(normal_weights, 0)
        abnormal = self._compute_moments(abnormal_weights, ABNORMAL_PRIOR_MEAN)
        if self.kind == "gmm":
            log_ratios = self._compute_gaussian_log_ratios(normal, abnormal)
        else:
            log_ratios = self._compute_kde_log_ratios(
                normal_weights, normal, abnormal_weights, abnormal
            )
        return (log_ratios.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO) * self.observed_mask).astype(float)

    def compute_split_evidence(self, sorted_rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each event time: (n_sorted + 1, n_features).

        Row i makes `sorted_rows[i:]` abnormal and all other scans normal. Each side's mean and
        variance are integrated out. `counts` is each scan's multiplicity.
        """
        weights = self.observed_mask * counts[:, None]
        statistics = np.array([weights, weights * self.z, weights * self.z**2])
        suffix_sums = statistics[:, sorted_rows[::-1]].cumsum(1)[:, ::-1]
        abnormal_sums = np.pad(suffix_sums, [(0, 0), (0, 1), (0, 0)])
        normal_sums = statistics.sum(1, keepdims=True) - abnormal_sums
        normal_mean, normal_evidence = _compute_gaussian_evidence(normal_sums, 0)
        abnormal_mean, abnormal_evidence = _compute_gaussian_evidence(
            abnormal_sums, ABNORMAL_PRIOR_MEAN
        )
        evidence = normal_evidence + abnormal_evidence
        return np.where(abnormal_mean > normal_mean, evidence, evidence - MAX_LOG_RATIO)

    def _compute_moments(self, weights: np.ndarray, prior_mean: float) -> _Moments:
        total_weight = weights.sum(0) + PRIOR_WEIGHT
        weighted = weights * self.z
        mean = (weighted.sum(0) + PRIOR_WEIGHT * prior_mean) / total_weight
        squares = np.einsum("ij,ij->j", weighted, self.z) + PRIOR_WEIGHT * (prior_mean**2 + 1)
        variance = np.maximum(squares / total_weight - mean**2, MIN_VARIANCE)
        return _Moments(mean, variance, total_weight)

    def _compute_gaussian_log_ratios(self, normal: _Moments, abnormal: _Moments) -> np.ndarray:
        abnormal_mean = np.maximum(abnormal.mean, normal.mean + 0.1)
        # The log ratio is a parabola. Clipping z at its vertex makes it monotonic.
        variance_difference = abnormal.variance - normal.variance
        denominator = np.where(variance_difference == 0, 1e-6, variance_difference)
        vertex = normal.mean - (abnormal_mean - normal.mean) * normal.variance / denominator
        is_convex = variance_difference >= 0
        z = self.z.clip(np.where(is_convex, vertex, -np.inf), np.where(is_convex, np.inf, vertex))
        return (
            (z - normal.mean) ** 2 / normal.variance
            - (z - abnormal_mean) ** 2 / abnormal.variance
            + np.log(normal.variance / abnormal.variance)
        ) / 2

    @cached_property
    def _bin_widths(self) -> np.ndarray:
        return np.ptp(self.z, axis=0) / (N_BINS - 1) + 1e-6

    @cached_property
    def _bin_indices(self) -> np.ndarray:
        """Each value's flat index into an array of shape (n_features, N_BINS)."""
        indices = ((self.z - self.z.min(0)) / self._bin_widths).round().astype(int)
        return indices + N_BINS * np.arange(self.z.shape[1])

    def _smooth_histograms(self, weights: np.ndarray, moments: _Moments) -> np.ndarray:
        """Convolve each feature's weighted histogram with the kernel: (n_features, N_BINS)."""
        histograms = np.bincount(
            self._bin_indices.ravel(), weights.ravel(), N_BINS * self.z.shape[1]
        ).reshape(-1, N_BINS)
        scott_bandwidths = np.sqrt(moments.variance) * moments.total_weight**-0.2
        bandwidths = np.maximum(scott_bandwidths / self._bin_widths, 1)
        exponents = -2 * (np.pi * bandwidths[:, None] * np.fft.rfftfreq(2 * N_BINS)) ** 2
        spectrum = (1 - TAIL_KERNEL_WEIGHT) * np.exp(exponents)
        spectrum += TAIL_KERNEL_WEIGHT * np.exp(TAIL_BANDWIDTH_RATIO**2 * exponents)
        return np.fft.irfft(np.fft.rfft(histograms, 2 * N_BINS) * spectrum)[:, :N_BINS]

    def _compute_kde_log_ratios(
        self,
        normal_weights: np.ndarray,
        normal: _Moments,
        abnormal_weights: np.ndarray,
        abnormal: _Moments,
    ) -> np.ndarray:
        normal_histograms = self._smooth_histograms(normal_weights, normal)
        abnormal_histograms = self._smooth_histograms(abnormal_weights, abnormal)
        log_ratios = _compute_log_density(abnormal_histograms, abnormal)
        log_ratios -= _compute_log_density(normal_histograms, normal)
        # Make the log ratio monotonic, outwards from the mode of the normal density.
        modes = normal_histograms.argmax(1)[:, None]
        bins = np.arange(N_BINS)
        upper = np.maximum.accumulate(np.where(bins >= modes, log_ratios, -np.inf), axis=1)
        reversed_lower = np.where(bins <= modes, log_ratios, np.inf)[:, ::-1]
        lower = np.minimum.accumulate(reversed_lower, axis=1)[:, ::-1]
        return np.where(bins >= modes, upper, lower).ravel()[self._bin_indices]


def _compute_log_density(histograms: np.ndarray, moments: _Moments) -> np.ndarray:
    return np.log((histograms.clip(0) + 0.1 / N_BINS) / moments.total_weight[:, None])


def _compute_gaussian_evidence(
    sums: np.ndarray, prior_mean: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and log marginal likelihood, from sums of 1, z and z^2."""
    count = sums[0] + PRIOR_WEIGHT
    mean = (sums[1] + PRIOR_WEIGHT * prior_mean) / count
    variance = (sums[2] + PRIOR_WEIGHT * (prior_mean**2 + 1)) / count - mean**2
    return mean, -(count * np.log(variance.clip(MIN_VARIANCE)) + 2 * np.log(count)) / 2


def find_informative_scans(log_ratios: np.ndarray) -> np.ndarray:
    """Return a mask of scans with both normal and abnormal values, or of all if those are few."""
    is_mixed = (log_ratios.max(1) > 0) & (log_ratios.min(1) < 0)
    return is_mixed if is_mixed.sum() >= MIN_INFORMATIVE_SCANS else np.ones(len(log_ratios), bool)
