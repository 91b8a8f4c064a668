"""Fit network diffusion and Fisher-KPP dynamics to a regional map."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.spread.networks import normalize_strength

DIFFUSION_TIMES = np.geomspace(0.1, 30, 20)  # in units of 1 / the mean strength
SPREAD_RATIOS = (0.003, 0.03, 0.3)  # of the rate of diffusion to that of growth
INITIAL_LOAD = 0.01  # in the seed, as a fraction of capacity
TIME_STEP = 0.25  # in units of 1 / the rate of growth
N_STEPS = 120
STEPS_PER_MAP = 3


@dataclass(frozen=True)
class MapFit:
    seed: int
    r_squared: float
    held_out_r_squared: float


def simulate_diffusion(weights: np.ndarray, seeds: np.ndarray) -> Iterator[np.ndarray]:
    """Solve dx/dt = -L x for the graph Laplacian L; yield (n_seeds, n_regions) at each time."""
    rates, modes = np.linalg.eigh(_build_laplacian(weights))
    for time in DIFFUSION_TIMES:
        yield (seeds @ modes * np.exp(-rates * time)) @ modes.T


def simulate_fisher_kpp(weights: np.ndarray, seeds: np.ndarray) -> Iterator[np.ndarray]:
    """Solve dx/dt = x (1 - x) - ratio L x likewise. Each term is exact within a split step."""
    rates, modes = np.linalg.eigh(_build_laplacian(weights))
    growth = np.exp(TIME_STEP)
    for ratio in SPREAD_RATIOS:
        propagator = (modes * np.exp(-rates * ratio * TIME_STEP)) @ modes.T
        load = INITIAL_LOAD * seeds
        for step in range(1, N_STEPS + 1):
            load = (growth * load / (1 + (growth - 1) * load)) @ propagator
            if step % STEPS_PER_MAP == 0:
                yield load


def fit_map(values: np.ndarray, maps: Iterator[np.ndarray], folds: np.ndarray) -> MapFit:
    """Regress (n_regions,) `values` on the best of the simulated `maps`, with a positive slope.

    `folds` is a mask (n_folds, n_regions). Each is predicted by the seed, the time and the line
    that the other regions choose.
    """
    is_training = np.vstack([np.ones_like(folds[0]), ~folds])
    shares = is_training / is_training.sum(axis=1, keepdims=True)
    center = shares @ values
    best = np.full(len(shares), -np.inf)
    seeds = np.zeros(len(shares), int)
    predicted = np.zeros(shares.shape)
    for candidates in maps:
        mean = candidates @ shares.T
        variance = candidates**2 @ shares.T - mean**2 + 1e-12
        covariance = (candidates @ (shares * (values - center[:, None])).T).clip(0)
        explained = covariance**2 / variance
        for fit in np.flatnonzero(explained.max(axis=0) > best):
            seeds[fit] = seed = explained[:, fit].argmax()
            best[fit] = explained[seed, fit]
            slope = covariance[seed, fit] / variance[seed, fit]
            predicted[fit] = center[fit] + slope * (candidates[seed] - mean[seed, fit])
    # A held-out seed can be predicted far outside the range of the data.
    held_out = (predicted[1:] * folds).sum(axis=0).clip(values.min(), values.max())
    variance = values.var()
    return MapFit(
        int(seeds[0]), best[0] / variance, 1 - np.mean((values - held_out) ** 2) / variance
    )


def _build_laplacian(weights: np.ndarray) -> np.ndarray:
    weights = normalize_strength(weights)
    return np.diag(weights.sum(axis=1)) - weights


DYNAMICS = {"network diffusion": simulate_diffusion, "Fisher-KPP": simulate_fisher_kpp}
