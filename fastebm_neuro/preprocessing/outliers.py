"""Find values far outside the range of the other scans, such as those in other units."""

import numpy as np

from fastebm_neuro.models.resampling import get_evenly_spaced_indices

MAX_FEATURES = 500  # more are subsampled
# Pairs of the fraction of scans that is trimmed from each end of a feature's range, and the margin
# beyond it as a multiple of that range. The second finds gross errors in many scans.
FENCES = ((0.01, 2.0), (0.15, 40.0))
MIN_TRIMMED_SCANS = 3
REFERENCE_SCAN_COUNT = 2000  # among more scans, only a larger error can distort the fit


def find_out_of_range_scans(z: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of (n_scans, n_features) `z`, in which disease is positive."""
    z = z[:, get_evenly_spaced_indices(z.shape[1], MAX_FEATURES)]
    ordered = np.sort(z.T)  # NaN last
    counts = (~np.isnan(ordered)).sum(axis=1)
    is_outside = np.zeros(z.shape, bool)
    for fraction, base_margin in FENCES:
        margin = base_margin * max(np.sqrt(len(z) / REFERENCE_SCAN_COUNT), 1)
        trimmed = np.maximum(MIN_TRIMMED_SCANS, (fraction * counts).astype(int))
        indices = np.array([trimmed, counts // 2, counts - 1 - trimmed])
        low, median, high = ordered[np.arange(len(ordered)), indices]
        # Disease widens only the upper half of the range. A score at its floor has no range.
        is_outside |= (z < low - margin * (median - low)) & (low < median)
        is_outside |= (z > high + margin * (high - low)) & (low < high)
    return is_outside.sum(axis=1) > 0
