"""Two null models: rewired networks, and random timing that is as smooth as the observed."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import scipy

from fastebm_neuro.models.jit import compile_kernel

N_LENGTH_BINS = 10
MIN_BIN_EDGES = 8
SWAPS_PER_EDGE = 20  # attempts, between one network of the chain and the next
N_BURN_IN = 30  # networks
N_SCALING_ITERATIONS = 12
COVARIANCE_GRID = (
    (1.0, 10.0, 17.0, 28.0, 45.0, 75.0),  # the kernel's length in mm
    (0.005, 0.03, 0.12, 0.4),  # the fraction of the variance that no neighbour shares
    (0.0, 0.5, 0.85, 0.97, 0.998),  # the fraction that the hemispheres share
)


def draw_rewired_networks(
    weights: np.ndarray,
    distances: np.ndarray,
    count: int,
    batch_size: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield `count` networks in batches, with the degrees, strengths and edge lengths of `weights`.

    Pairs of edges exchange their ends, and then edges exchange their weights, both within bins of
    length. The weights are last rescaled towards each region's strength.
    """
    edges = np.argwhere(np.triu(weights, 1))
    lengths = distances[tuple(edges.T)]
    n_bins = int(np.clip(len(edges) // MIN_BIN_EDGES, 1, N_LENGTH_BINS))
    bins = np.digitize(distances, np.quantile(lengths, np.arange(1, n_bins) / n_bins))
    edges = edges[lengths.argsort(kind="stable")]
    bounds = np.searchsorted(bins[tuple(edges.T)], np.arange(n_bins + 1))
    values = weights[tuple(edges.T)]
    strength = weights.sum(axis=1, keepdims=True).astype(np.float32)

    def advance_chain(n_networks: int) -> np.ndarray:
        networks = np.zeros((n_networks, *weights.shape), np.float32)
        _rewire(edges, values, bins, bounds, networks, rng)
        return networks

    advance_chain(N_BURN_IN)
    for start in range(0, count, batch_size):
        networks = advance_chain(min(batch_size, count - start))
        scale = np.ones((len(networks), len(weights), 1), np.float32)
        for _ in range(N_SCALING_ITERATIONS):
            scale = np.sqrt(scale * strength / (networks @ scale + 1e-30))
        yield networks * scale * scale.swapaxes(1, 2)


@compile_kernel
def _rewire(
    edges: np.ndarray,
    values: np.ndarray,
    bins: np.ndarray,
    bounds: np.ndarray,
    networks: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill `networks`, and update `edges` and `values`. Those of bin k start at `bounds[k]`."""
    n_edges = len(edges)
    is_linked = np.eye(len(bins), dtype=np.bool_)
    for a, b in edges:
        is_linked[a, b] = is_linked[b, a] = True
    n_absent = (~is_linked).sum() // 2
    for network in networks:
        for _ in range(SWAPS_PER_EDGE * min(n_edges, n_absent)):
            first = int(rng.random() * n_edges)
            position = int(rng.random() * 2 * n_edges)
            second = position // 2
            a, b = edges[first, 0], edges[first, 1]
            c, d = edges[second, position % 2], edges[second, 1 - position % 2]
            if bins[a, d] != bins[a, b] or bins[c, b] != bins[c, d]:
                continue
            if not (is_linked[a, d] or is_linked[c, b]):
                is_linked[a, b] = is_linked[b, a] = is_linked[c, d] = is_linked[d, c] = False
                is_linked[a, d] = is_linked[d, a] = is_linked[c, b] = is_linked[b, c] = True
                edges[first, 1] = d
                edges[second, 1 - position % 2] = b
        for edge in range(n_edges):
            a, b = edges[edge, 0], edges[edge, 1]
            other = edge + int(rng.random() * (bounds[bins[a, b] + 1] - edge))
            values[edge], values[other] = values[other], values[edge]
            network[a, b] = network[b, a] = values[edge]


def fit_spatial_model(
    times: np.ndarray, trend: np.ndarray, distances: np.ndarray, folded_distances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit (n_regions,) `times` as a multiple of `trend` plus a Gaussian process.

    Returns the mean, and the Cholesky factor of the covariance with the highest restricted
    likelihood. The candidates mix a Gaussian kernel with local noise. Both have a part that the
    hemispheres share, through `folded_distances`, in which a region and its homologue coincide.
    """
    design = np.column_stack([np.ones(len(times)), trend - trend.mean()])
    dof = len(times) - design.shape[1]
    pair = np.array([folded_distances, distances])
    fits = []
    for length, local, symmetric in product(*COVARIANCE_GRID):
        shared, separate = (1 - local) * np.exp(-((pair / length) ** 2) / 2) + local * (pair == 0)
        factor = np.linalg.cholesky(symmetric * shared + (1 - symmetric) * separate)
        white = scipy.linalg.solve_triangular(factor, np.column_stack([design, times]), lower=True)
        gram = white[:, :-1].T @ white[:, :-1] + 1e-9 * np.eye(2)
        coefficients = np.linalg.solve(gram, white[:, :-1].T @ white[:, -1])
        variance = ((white[:, -1] - white[:, :-1] @ coefficients) ** 2).sum() / dof + 1e-30
        deviance = dof * np.log(variance) + np.linalg.slogdet(gram)[1]
        deviance += 2 * np.log(factor.diagonal()).sum()
        fits.append((deviance, design @ coefficients, np.sqrt(variance) * factor))
        fits = [min(fits, key=lambda fit: fit[0])]
    return fits[0][1:]


def draw_smooth_times(
    times: np.ndarray, mean: np.ndarray, factor: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `count` permutations of `times`, in the order of draws from `fit_spatial_model`."""
    drawn = mean + rng.standard_normal((count, len(times))) @ factor.T
    return np.sort(times)[drawn.argsort().argsort()]
