"""A model of single scans, made linear at each scan's mode. Pooling and group tests build on it."""

from dataclasses import dataclass, replace

import numpy as np

FREE_TIME_SD = 1 / 6  # of the range of disease time: wide enough to leave a scan's time free


@dataclass(frozen=True)
class Linearization:
    """Arrays have shape (n_scans, n_features), unless stated. Disease time runs from 0 to 1."""

    time: np.ndarray  # (n_scans,); 0 if unaffected
    mean_square: np.ndarray  # (n_scans,) the squared Mahalanobis distance per observed value
    trajectory: np.ndarray
    slope: np.ndarray  # of the rise, by disease time
    residuals: np.ndarray  # about the rise at unit amplitude; 0 if missing
    precision: np.ndarray  # of each value's own effects; 0 if missing
    factors: np.ndarray  # (n_scans, n_features, n_factors) loadings, without the amplitude's
    amplitude_sd: float

    def select_scans(self, rows: np.ndarray) -> "Linearization":
        arrays = {name: value[rows] for name, value in vars(self).items() if np.ndim(value)}
        return replace(self, **arrays)

    def compute_low_rank_precision(self, amplitude_sd: float) -> np.ndarray:
        """Return F (n_scans, n_features, k): a scan's precision is diag(`precision`) - F F'."""
        factors = np.dstack([self.factors, amplitude_sd * self.trajectory])
        weighted = self.precision[..., None] * factors
        gram = weighted.swapaxes(1, 2) @ factors + np.eye(factors.shape[2])
        return weighted @ np.linalg.cholesky(np.linalg.inv(gram))

    def apply_precision(self, values: np.ndarray, low_rank: np.ndarray) -> np.ndarray:
        """Multiply each row of `values` by that scan's precision matrix."""
        return self.precision * values - np.vecdot(low_rank, values[:, None] @ low_rank)

    def compute_information(
        self, values: np.ndarray, low_rank: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Return the (n_features, n_features) information in `rows` on multiples of `values`."""
        shared = values[rows, :, None] * low_rank[rows]
        shared = shared.swapaxes(0, 1).reshape(values.shape[1], -1)
        return np.diag((values**2 * self.precision)[rows].sum(0)) - shared @ shared.T
