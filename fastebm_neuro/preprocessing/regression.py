"""Ridge regression of many features on one design matrix, with missing values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

BLOCK_SIZE = 1 << 17  # array elements that are processed at a time, to stay in the CPU cache
COLLINEARITY_TOLERANCE = 1e-8  # the smallest singular value of a design with unit columns


@dataclass(frozen=True)
class LeastSquaresSolver:
    """The factorization of one design matrix, which serves any number of features."""

    design: np.ndarray  # (n_scans, n_terms)
    pseudoinverse: np.ndarray  # (n_terms, n_scans)
    is_full_rank: bool

    @classmethod
    def from_design(cls, design: np.ndarray, penalties: np.ndarray) -> "LeastSquaresSolver":
        """Factorize `design` with a ridge penalty for each term, shape (n_terms,)."""
        augmented = np.vstack([design, np.diag(np.sqrt(penalties))[penalties > 0]])
        norms = np.maximum(np.linalg.norm(augmented, axis=0), 1e-300)
        normalized = augmented / norms
        rank = np.linalg.matrix_rank(normalized, tol=COLLINEARITY_TOLERANCE)
        pseudoinverse = np.linalg.pinv(normalized)[:, : len(design)] / norms[:, None]
        return cls(design, pseudoinverse, rank == design.shape[1])

    def fit_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n_terms, n_features) coefficients and each feature's residual SD.

        `values` has shape (n_scans, n_features). The SD has n_scans - 1 degrees of freedom.
        """
        coefficients = self.pseudoinverse @ values
        residuals = values.T - predict_values(coefficients, self.design)
        sums_of_squares = np.einsum("...i,...i", residuals, residuals)
        return coefficients, np.sqrt(sums_of_squares / (len(self.design) - 1))

    def compute_standard_errors(self, residual_sds: np.ndarray) -> np.ndarray:
        """Return (n_terms, n_features) standard errors, from the residual SDs of `fit_values`."""
        scan_count, term_count = self.design.shape
        correction = np.sqrt((scan_count - 1) / max(scan_count - term_count, 1))
        return np.outer(np.linalg.norm(self.pseudoinverse, axis=1) * correction, residual_sds)


def group_features(
    values: np.ndarray, is_complete: np.ndarray
) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """Yield the observed rows and the column indices of each group that can share a solver.

    `values` has shape (n_scans, n_features). The features in `is_complete` are one group, and any
    other feature is its own.
    """
    if is_complete.any():
        yield slice(None), np.flatnonzero(is_complete)
    for feature in np.flatnonzero(~is_complete):
        yield ~np.isnan(values[:, feature]), np.array([feature])


def find_complete_features(values: np.ndarray, has_term: np.ndarray) -> np.ndarray:
    """Mark the features with every value and every term in (n_terms, n_features) `has_term`."""
    return ~np.isnan(values.sum(0)) & has_term.all(0)


def predict_values(coefficients: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return shape (n_features, n_scans). For an intercept alone, `dot` is 3x as fast as `@`."""
    return np.dot(coefficients.T, design.T)


def split_columns(row_count: int, column_count: int) -> list[slice]:
    """Split the columns of an array into blocks of about `BLOCK_SIZE` elements."""
    step = max(BLOCK_SIZE // max(row_count, 1), 16)
    return [slice(start, start + step) for start in range(0, column_count, step)]
