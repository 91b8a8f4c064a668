"""The similarity graph over scans (section 2.1.2). Its n x n matrices are modified in place."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# Smaller similarities are negligible, and their products would be slow subnormal numbers.
MIN_LOG_SIMILARITY = -30.0
BLOCK_SIZE = 1 << 16  # matrix elements that stay in cache
# NumPy's routine for a matrix times its own transpose is faster only above this width.
SYMMETRIC_PRODUCT_THRESHOLD = 200


@dataclass(frozen=True)
class SimilarityGraph:
    """The graph's node statistics, each of shape (n_scans,)."""

    neighbors: int  # the k-th nearest neighbour sets a scan's bandwidth
    squared_bandwidths: np.ndarray
    density: np.ndarray  # the sum of a scan's similarities
    stationary: np.ndarray  # pi, the stationary distribution of the random walk

    def compute_transitions(self, distances: np.ndarray) -> np.ndarray:
        """Convert squared `distances` (n_new_scans, n_scans) to transition probabilities."""
        new_bandwidths = _compute_squared_bandwidths(distances, self.neighbors)
        _apply_kernel(distances, new_bandwidths, self.squared_bandwidths)
        distances /= self.density.astype(distances.dtype)
        distances /= distances.sum(1, keepdims=True)
        return distances


def iter_row_blocks(n_rows: int) -> Iterator[slice]:
    """Yield slices of a square matrix's rows that stay in cache over several passes."""
    step = max(BLOCK_SIZE // n_rows, 8)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def compute_squared_distances(z: np.ndarray, other_z: np.ndarray) -> np.ndarray:
    """Return squared distances between rows, shape (len(z), len(other_z)).

    They are Euclidean, or Dixon's if values are missing. If `other_z is z`, the diagonal is inf.
    """
    norms = np.einsum("ij,ij->i", z, z)
    other_norms = norms if other_z is z else np.einsum("ij,ij->i", other_z, other_z)
    if np.isnan(norms).any() or np.isnan(other_norms).any():
        distances = _compute_dixon_distances(z, other_z)
    else:
        is_wide = z.shape[1] > SYMMETRIC_PRODUCT_THRESHOLD
        distances = z @ (other_z.T if is_wide else other_z.T.copy())
        for rows in iter_row_blocks(len(z)):
            block = distances[rows]
            block *= -2
            block += norms[rows, None] + other_norms
            np.maximum(block, 0, out=block)
    if other_z is z:
        np.fill_diagonal(distances, np.inf)
    return distances


def build_symmetric_transitions(
    distances: np.ndarray, neighbors: int
) -> tuple[np.ndarray, SimilarityGraph]:
    """Convert squared `distances` (n_scans, n_scans) to sqrt(pi_u) T_uv / sqrt(pi_v), in place.

    T is the transition matrix. Returns the symmetric matrix and the graph.
    """
    matrix = distances
    n_scans = len(matrix)
    squared_bandwidths = _compute_squared_bandwidths(matrix, neighbors)
    density = np.empty(n_scans, matrix.dtype)
    for rows in iter_row_blocks(n_scans):
        block = matrix[rows]
        _apply_kernel(block, squared_bandwidths[rows], squared_bandwidths)
        np.fill_diagonal(block[:, rows], 0)
        density[rows] = block.sum(1)
    degree = matrix @ (1 / density) / density
    scale = 1 / (density * np.sqrt(degree))
    for rows in iter_row_blocks(n_scans):
        matrix[rows] *= scale[rows, None] * scale
    stationary = degree / degree.sum(dtype=float)
    return matrix, SimilarityGraph(neighbors, squared_bandwidths, density, stationary)


def _compute_dixon_distances(z: np.ndarray, other_z: np.ndarray) -> np.ndarray:
    """Return squared distances over jointly observed features, rescaled to all features."""
    mask = np.isfinite(z).astype(z.dtype)
    values = np.nan_to_num(z)
    other_mask = np.isfinite(other_z).astype(other_z.dtype)
    other_values = np.nan_to_num(other_z)
    norms = values**2 @ other_mask.T
    distances = norms + (norms.T if other_z is z else mask @ (other_values**2).T)
    distances -= 2 * (values @ other_values.T)
    n_shared = mask @ other_mask.T
    np.maximum(distances, 0, out=distances)
    distances *= z.shape[1] / np.maximum(n_shared, 1)
    # Scans without a shared feature have no evidence of similarity.
    distances[n_shared == 0] = distances.max()
    return distances


def _compute_squared_bandwidths(distances: np.ndarray, neighbors: int) -> np.ndarray:
    """Return the `neighbors`-th smallest entry in each row of `distances`."""
    if neighbors == 1:
        nearest = distances.min(1)
    else:
        kth = neighbors - 1
        nearest = np.concatenate(
            [np.partition(distances[rows], kth)[:, kth] for rows in iter_row_blocks(len(distances))]
        )
    return np.maximum(nearest, 1e-12)  # duplicate scans are at distance 0


def _apply_kernel(
    distances: np.ndarray, row_bandwidths: np.ndarray, column_bandwidths: np.ndarray
) -> None:
    """Convert squared `distances` to Gaussian similarities in place, given squared bandwidths."""
    distances /= -row_bandwidths[:, None] - column_bandwidths
    np.maximum(distances, MIN_LOG_SIMILARITY, out=distances)
    np.exp(distances, out=distances)
