"""Networks of regions, and the effective distance from each candidate epicentre."""

import numpy as np

# The weight of one step of a path, in a network whose mean strength is 1
STEP_WEIGHT = 0.05
MIN_PATH_WEIGHT = 1e-12  # so that a region with no path is late, and not infinitely late
DECAY_LENGTHS_MM = (4.0, 8.0, 16.0, 32.0)


def normalize_strength(weights: np.ndarray) -> np.ndarray:
    """Scale (..., n_regions, n_regions) `weights` to a mean strength, or row sum, of 1."""
    return weights / weights.sum(axis=-1, keepdims=True).mean(axis=-2, keepdims=True)


def build_proximity_networks(distances: np.ndarray) -> np.ndarray:
    """Return weights that decay with `distances` in mm, with one matrix for each decay length."""
    weights = np.exp(-distances / np.array(DECAY_LENGTHS_MM)[:, None, None])
    return normalize_strength(weights * (1 - np.eye(len(distances))))


def compute_effective_distances(weights: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return minus the log of the summed weight of all paths from each seed to each region.

    With local exponential growth and weak coupling, a region's arrival time is linear in this.
    `weights` has shape (..., n_regions, n_regions), `seeds` is a mask (n_seeds, n_regions), and the
    result has shape (..., n_seeds, n_regions).
    """
    weights = normalize_strength(weights)
    # The series over paths converges if each step's row sums are below 1.
    step = np.minimum(STEP_WEIGHT, 0.5 / weights.sum(axis=-1, keepdims=True).max(-2, keepdims=True))
    paths = np.linalg.inv(np.eye(weights.shape[-1]) - step * weights).astype(np.float32)
    return -np.log(np.maximum(seeds.astype(np.float32) @ paths, MIN_PATH_WEIGHT))
