"""Subsampling and bootstrap resampling of rows."""

import numpy as np


def get_evenly_spaced_indices(n_items: int, max_indices: int) -> np.ndarray:
    """Return up to `max_indices` evenly spaced indices into `n_items` items.

    Preprocessing sorts scans by their values, so these indices span the cohort.
    """
    return np.linspace(0, n_items - 1, min(n_items, max_indices)).round().astype(int)


def draw_stratified_bootstrap(stratum_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Resample rows with replacement inside and outside `stratum_mask`; return sorted indices."""
    strata = np.flatnonzero(stratum_mask), np.flatnonzero(~stratum_mask)
    return np.sort(np.concatenate([rng.choice(rows, len(rows)) for rows in strata]))


def draw_bootstrap_counts(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the multiplicity of each row in one bootstrap resample, shape (n_rows,)."""
    return np.bincount(rng.integers(n_rows, size=n_rows), minlength=n_rows)
