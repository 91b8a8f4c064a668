"""Rank the epicentres, and test whether a connectome explains timing beyond distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastebm_neuro.models.spread.networks import (
    build_proximity_networks,
    compute_effective_distances,
)
from fastebm_neuro.models.spread.nulls import (
    draw_rewired_networks,
    draw_smooth_times,
    fit_spatial_model,
)
from fastebm_neuro.models.spread.regression import TimingFit, fit_timing

N_FOLDS = 8
BATCH_CELLS = 1 << 21  # effective distances that are held at once


@dataclass(frozen=True)
class Geometry:
    """`pairs` (n_regions,) numbers the regions from 0, with one number for two homologues."""

    centroids: np.ndarray  # (n_regions, 3) in mm, with the midline at x = 0
    pairs: np.ndarray
    seeds: np.ndarray  # (n_seeds, n_regions) mask of each candidate epicentre

    @cached_property
    def distances(self) -> np.ndarray:
        return np.linalg.norm(self.centroids[:, None] - self.centroids, axis=2)

    @cached_property
    def folded_distances(self) -> np.ndarray:
        """After reflecting the left hemisphere, and merging each pair of homologues."""
        points = np.column_stack([np.abs(self.centroids[:, 0]), self.centroids[:, 1:]])
        is_paired = self.pairs[:, None] == self.pairs
        points = is_paired @ points / is_paired.sum(axis=1, keepdims=True)
        return np.linalg.norm(points[:, None] - points, axis=2)

    @cached_property
    def proximity_networks(self) -> np.ndarray:
        return build_proximity_networks(self.distances)

    @cached_property
    def folds(self) -> np.ndarray:
        """(n_folds, n_regions) masks. Homologues share a fold, as either would reveal the other."""
        return self.pairs % N_FOLDS == np.arange(min(N_FOLDS, self.pairs.max() + 1))[:, None]


@dataclass(frozen=True)
class SpreadModel:
    """Timing as a function of the effective distances through space and through one network."""

    geometry: Geometry
    times: np.ndarray  # (n_regions,); infinite if censored
    network: np.ndarray  # (n_regions, n_regions) a connectome, or else the proximity network
    spatial: np.ndarray  # (1, n_seeds, n_regions)
    connected: np.ndarray  # likewise

    @classmethod
    def from_distance(cls, geometry: Geometry, times: np.ndarray) -> "SpreadModel":
        """Return the baseline, with the decay length that fits best."""
        spatial = compute_effective_distances(geometry.proximity_networks, geometry.seeds)
        best = fit_timing(times[None], spatial, spatial).log_likelihood.argmax()
        network = geometry.proximity_networks[best]
        return cls(geometry, times, network, spatial[best, None], spatial[best, None])

    def add_connectome(self, weights: np.ndarray) -> "SpreadModel":
        connected = compute_effective_distances(weights[None], self.geometry.seeds)
        return SpreadModel(self.geometry, self.times, weights, self.spatial, connected)

    @cached_property
    def fit(self) -> TimingFit:
        return fit_timing(self.times[None], self.spatial, self.connected)

    def compute_residuals(self, predicted: np.ndarray) -> np.ndarray:
        """Observed minus predicted. A censored region has one only if predicted too early."""
        limit = self.times[np.isfinite(self.times)].max()
        return np.where(np.isinf(self.times), (limit - predicted).clip(0), self.times - predicted)

    def compute_held_out_r_squared(self) -> float:
        """Predict each fold of regions from the epicentre and slopes that the others choose."""
        folds = self.geometry.folds
        constant = np.zeros_like(self.spatial[:, :1])
        errors = []
        for predictors in ((self.spatial, self.connected), (constant, constant)):
            predicted = fit_timing(self.times[None], *predictors, 1.0 * ~folds).predicted
            errors.append((self.compute_residuals((predicted * folds).sum(axis=0)) ** 2).sum())
        return float(1 - errors[0] / errors[1])

    def fit_resamples(self, errors: np.ndarray, weights: np.ndarray) -> TimingFit:
        """Refit with (n_resamples, n_regions) `errors` in the times and `weights` of regions."""
        return fit_timing(self.times + errors, self.spatial, self.connected, weights)

    def compute_p_values(self, count: int, rng: np.random.Generator) -> tuple[float, float]:
        """Test the connectome's gain in log-likelihood against `count` draws of each null model.

        Returns the p-values against rewired networks and against smooth random timing.
        """
        geometry = self.geometry
        baseline = fit_timing(self.times[None], self.spatial, self.spatial)
        gain = self.fit.log_likelihood - baseline.log_likelihood
        rewired_gains = []
        batch_size = max(BATCH_CELLS // geometry.seeds.size, 1)
        for networks in draw_rewired_networks(
            self.network, geometry.distances, count, batch_size, rng
        ):
            connected = compute_effective_distances(networks, geometry.seeds)
            rewired = fit_timing(self.times[None], self.spatial, connected)
            rewired_gains.append(rewired.log_likelihood - baseline.log_likelihood)

        process = fit_spatial_model(
            baseline.expected[0],
            baseline.predicted[0],
            geometry.distances,
            geometry.folded_distances,
        )
        smooth_times = draw_smooth_times(self.times, *process, count, rng)
        smooth_gains = fit_timing(smooth_times, self.spatial, self.connected).log_likelihood
        smooth_gains -= fit_timing(smooth_times, self.spatial, self.spatial).log_likelihood

        def compute_p_value(null_gains: np.ndarray) -> float:
            # A gain of 0 is common, and must tie with other zeros despite rounding.
            return float((1 + (null_gains >= gain - 1e-3).sum()) / (1 + count))

        return compute_p_value(np.concatenate(rewired_gains)), compute_p_value(smooth_gains)
