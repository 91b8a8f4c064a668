"""The Markov chain's fundamental matrix and its statistics (sections 2.1.3, 2.1.4 and 2.1.6).

T is the transition matrix, pi its stationary distribution, and N = inv(I - T + pi).
"""

from dataclasses import dataclass

import numpy as np

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.fastebm.graph import (
    SimilarityGraph,
    build_symmetric_transitions,
    compute_squared_distances,
    iter_row_blocks,
)
from fastebm_neuro.models.fastebm.inverse import invert_shifted_in_place
from fastebm_neuro.utils.progress import track_progress

# Rounding errors grow with the mixing time. Above the float64 limit the graph is effectively
# disconnected, and N describes its components instead of disease progression.
MAX_MIXING_TIME_BY_DTYPE = {np.float32: 500.0, np.float64: 1e5}
BATCH_SIZE = 512  # scans


@dataclass(frozen=True)
class TransitionChain:
    """The random walk on a similarity graph."""

    # (n_scans, n_scans): N - I, symmetrised as sqrt(pi_u) (N - I)_uv / sqrt(pi_v)
    excess_visits: np.ndarray
    graph: SimilarityGraph
    squared_row_norms: np.ndarray  # (n_scans,), of `excess_visits`

    @property
    def stationary(self) -> np.ndarray:
        return self.graph.stationary

    @property
    def neighbors(self) -> int:
        return self.graph.neighbors

    @property
    def mixing_time(self) -> float:
        """The Frobenius norm of `excess_visits`: at least the relaxation time in steps, minus 1."""
        return float(np.sqrt(self.squared_row_norms.sum()))


def build_chain(z: np.ndarray, neighbors: int) -> TransitionChain:
    """Build the chain over `z` (n_scans, n_features), doubling `neighbors` until it mixes."""
    max_neighbors = len(z) - 1
    neighbors = min(neighbors, max_neighbors)
    while True:
        for dtype, max_mixing_time in MAX_MIXING_TIME_BY_DTYPE.items():
            chain = _try_build_chain(z.astype(dtype, copy=False), neighbors)
            if chain is not None and chain.mixing_time <= max_mixing_time:
                return chain
        if neighbors == max_neighbors:
            raise InputError(
                f"The similarity graph of the {len(z):,} scans is not connected at any bandwidth. "
                "Check that all scans' values have the same units."
            )
        neighbors = min(2 * neighbors, max_neighbors)


def _try_build_chain(z: np.ndarray, neighbors: int) -> TransitionChain | None:
    """Return the chain, or None if I - T + pi is numerically singular."""
    matrix, graph = build_symmetric_transitions(compute_squared_distances(z, z), neighbors)
    sqrt_pi = np.sqrt(graph.stationary).astype(matrix.dtype)
    for rows in iter_row_blocks(len(z)):
        np.subtract(sqrt_pi[rows, None] * sqrt_pi, matrix[rows], out=matrix[rows])
    try:
        invert_shifted_in_place(matrix)
    except np.linalg.LinAlgError:
        return None
    with np.errstate(over="ignore"):
        squared_row_norms = np.einsum("ij,ij->i", matrix, matrix).astype(float)
    return TransitionChain(matrix, graph, squared_row_norms)


def compute_template_row(
    chain: TransitionChain, is_control: np.ndarray, template: str
) -> np.ndarray:
    """Return the controls' "median" or "mean" row of N - I divided by sqrt(pi): (n_scans,)."""
    sqrt_pi = np.sqrt(chain.stationary).astype(chain.excess_visits.dtype)
    control_indices = np.flatnonzero(is_control)
    median_indices = [(len(control_indices) - 1) // 2, len(control_indices) // 2]
    template_row = np.empty_like(sqrt_pi)
    for rows in iter_row_blocks(len(is_control)):
        block = chain.excess_visits[rows].take(control_indices, axis=1)  # columns equal rows
        block /= sqrt_pi[control_indices]
        if template == "median":
            block.sort()
            block = block[:, median_indices]
        template_row[rows] = block.mean(1)
    return template_row


def compute_template_distances(chain: TransitionChain, template_row: np.ndarray) -> np.ndarray:
    """Return each row of N - I's distance from the template: the unscaled progression score."""
    sqrt_pi = np.sqrt(chain.stationary).astype(template_row.dtype)
    distances = np.empty(len(template_row))
    for rows in iter_row_blocks(len(template_row)):
        differences = chain.excess_visits[rows] / sqrt_pi[rows, None]
        differences -= template_row
        differences *= sqrt_pi
        distances[rows] = np.sqrt(np.einsum("ij,ij->i", differences, differences))
    return distances


def compute_passage_variances(chain: TransitionChain) -> np.ndarray:
    """Return sigma_u^2 (n_scans,): the first-passage time variance from u, averaged under pi.

    This is a closed form of the paper's V pi, which needs none of its matrices M, W and V:
    sum_v (N_vv^2 - (N - I)_uv^2) / pi_v + 2 tr(N N) - 3 tr(N).
    """
    return _compute_variance_offset(chain) - chain.squared_row_norms / chain.stationary


def _compute_variance_offset(chain: TransitionChain) -> float:
    """Return the terms of sigma_u^2 that do not depend on u."""
    diagonal = chain.excess_visits.diagonal().astype(float) + 1
    trace_of_square = chain.squared_row_norms.sum() + (2 * diagonal - 1).sum()
    return (diagonal**2 / chain.stationary).sum() + 2 * trace_of_square - 3 * diagonal.sum()


def extend_to_new_scans(
    chain: TransitionChain, template_row: np.ndarray, chain_z: np.ndarray, new_z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return template distances and passage variances for the rows of `new_z`, each (n_new,).

    `chain` was built from `chain_z`. A scan's row of N - I equals t N - pi, where t holds its
    transition probabilities, so no further inversion is needed.
    """
    sqrt_pi = np.sqrt(chain.stationary).astype(np.float32)
    identity = np.eye(len(sqrt_pi), dtype=np.float32)
    fundamental = (chain.excess_visits + identity).astype(np.float32)
    fundamental = fundamental / sqrt_pi[:, None] - sqrt_pi  # (N - pi) / sqrt(pi)
    distances, squared_norms = np.empty((2, len(new_z)))
    for start in track_progress(range(0, len(new_z), BATCH_SIZE), "Scoring scans"):
        rows = slice(start, start + BATCH_SIZE)
        transitions = chain.graph.compute_transitions(
            compute_squared_distances(new_z[rows], chain_z)
        )
        excess_visits = np.maximum(transitions, 1e-20, out=transitions) @ fundamental
        squared_norms[rows] = np.einsum("ij,ij->i", excess_visits, excess_visits)
        differences = (excess_visits - template_row.astype(np.float32)) * sqrt_pi
        distances[rows] = np.sqrt(np.einsum("ij,ij->i", differences, differences))
    return distances, _compute_variance_offset(chain) - squared_norms
