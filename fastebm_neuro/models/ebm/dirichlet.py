"""A Dirichlet-process mixture of Mallows event-based models, with one theta per cluster.

With q = exp(-theta), the probability that a person's first k events are a given set is
q^(sum of their central ranks) / e_k(1, q, q^2, ...), where e_k is the elementary symmetric
polynomial. So the sampler needs only that set, not the person's order, and draws it exactly.

The kernels update these arrays in place:

- `has_occurred` (n_scans, n_events): each person's set of events.
- `labels` (n_scans,) and `sizes` (MAX_CLUSTERS,): cluster membership.
- `ranks` (MAX_CLUSTERS, n_events): zero-based ranks in each cluster's central order.
- `theta_indices` (MAX_CLUSTERS,): indices into THETA_GRID.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastebm_neuro.models.ebm.mallows import draw_categorical
from fastebm_neuro.models.jit import compile_kernel, compile_subroutine

THETA_GRID = np.geomspace(0.05, 5, 24)  # with a uniform prior
MAX_CLUSTERS = 64
THINNING_INTERVAL = 10
UNDERFLOW_FLOOR = 1e-280


@dataclass(frozen=True)
class ClusterTrace:
    labels: np.ndarray  # (n_samples, n_scans)
    ranks: np.ndarray  # (n_samples, MAX_CLUSTERS, n_events)
    thetas: np.ndarray  # (n_samples,), of the first scan's cluster


@lru_cache(2)
def _build_subset_tables(n_events: int) -> tuple[np.ndarray, np.ndarray]:
    """Return log e_k, shape (n_thetas, n_events + 1), and the inclusion probabilities.

    Entry [theta, i, k] of the latter is P(rank i is in a set of k among the ranks 0 to i).
    """
    log_normalizers = np.full((len(THETA_GRID), n_events + 1), -np.inf)
    log_normalizers[:, 0] = 0
    inclusion = np.zeros((len(THETA_GRID), n_events, n_events + 1))
    for rank in range(n_events):
        sizes = slice(1, rank + 2)
        log_included = log_normalizers[:, : rank + 1] - THETA_GRID[:, None] * rank
        log_normalizers[:, sizes] = np.logaddexp(log_normalizers[:, sizes], log_included)
        inclusion[:, rank, sizes] = np.exp(log_included - log_normalizers[:, sizes])
    return log_normalizers, inclusion


def sample_clusters(
    log_ratios: np.ndarray,
    initial_labels: np.ndarray,
    n_samples: int,
    concentration: float,
    rng: np.random.Generator,
) -> ClusterTrace:
    """Run the Gibbs sampler from `initial_labels`. A `concentration` of 0 adds no cluster."""
    from scipy.special import gammaln

    n_scans, n_events = log_ratios.shape
    labels = initial_labels.astype(np.int64)
    has_occurred = np.ascontiguousarray(log_ratios > 0)
    sizes = np.bincount(labels, minlength=MAX_CLUSTERS)
    membership = np.eye(MAX_CLUSTERS)[labels].T
    ranks = np.argsort(np.argsort(-membership @ has_occurred, axis=1), axis=1)
    theta_indices = np.full(MAX_CLUSTERS, len(THETA_GRID) // 2)
    state = (has_occurred, labels, sizes, ranks, theta_indices)
    # Under a new cluster's uniform prior, a set of k events has probability 1 / C(n_events, k).
    set_sizes = np.arange(n_events + 1)
    new_cluster_weights = concentration * np.exp(
        gammaln(set_sizes + 1) + gammaln(n_events - set_sizes + 1) - gammaln(n_events + 1)
    )
    ratios = np.exp(log_ratios, order="C")
    log_normalizers, inclusion = _build_subset_tables(n_events)
    trace = ClusterTrace(
        labels=np.empty((n_samples, n_scans), np.int8),
        ranks=np.empty((n_samples, *ranks.shape), np.int16),
        thetas=np.empty(n_samples),
    )
    for sample in range(n_samples):
        for _ in range(THINNING_INTERVAL):
            _update_people(
                ratios, *state, THETA_GRID, log_normalizers, inclusion, new_cluster_weights, rng
            )
            _update_clusters(*state, THETA_GRID, log_normalizers, rng)
        trace.labels[sample] = labels
        trace.ranks[sample] = ranks
        trace.thetas[sample] = THETA_GRID[theta_indices[labels[0]]]
    return trace


@compile_subroutine
def _draw_rank_subset(
    ratios: np.ndarray,
    inclusion: np.ndarray,
    set_size: int,
    table: np.ndarray,
    is_included: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw a set of ranks into `is_included`, by forward filtering and backward sampling.

    `ratios` holds likelihood ratios by rank. If `set_size` is negative, it is drawn too. The buffer
    `table[i, k]` is proportional to the mean likelihood of the sets of k among the first i ranks.
    """
    n_events = len(ratios)
    table[0, 0] = 1.0
    scale = 1.0
    for rank in range(n_events):
        ratio = ratios[rank]
        table[rank, rank + 1] = 0.0
        table[rank + 1, 0] = table[rank, 0] * scale + UNDERFLOW_FLOOR
        total = table[rank + 1, 0]
        for k in range(rank + 1):
            probability = inclusion[rank, k + 1]
            mean = (1 - probability) * table[rank, k + 1] + probability * ratio * table[rank, k]
            table[rank + 1, k + 1] = mean * scale + UNDERFLOW_FLOOR
            total += mean * scale
        scale = 1 / total if rank % 8 == 7 else 1.0
    if set_size < 0:
        set_size = draw_categorical(table[n_events], n_events + 1, rng)
    for rank in range(n_events - 1, -1, -1):
        included = 0.0
        if set_size:
            included = inclusion[rank, set_size] * ratios[rank] * table[rank, set_size - 1]
        excluded = (1 - inclusion[rank, set_size]) * table[rank, set_size]
        is_included[rank] = set_size > rank or rng.random() * (included + excluded) < included
        set_size -= is_included[rank]


@compile_kernel
def _update_people(
    ratios: np.ndarray,
    has_occurred: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    ranks: np.ndarray,
    theta_indices: np.ndarray,
    theta_grid: np.ndarray,
    log_normalizers: np.ndarray,
    inclusion: np.ndarray,
    new_cluster_weights: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each person's set of events, then their cluster (Neal's algorithm 2)."""
    n_events = ratios.shape[1]
    n_clusters = len(sizes)
    table = np.empty((n_events + 1, n_events + 1))
    ratios_by_rank = np.empty(n_events)
    is_included = np.empty(n_events, np.bool_)
    weights = np.empty(n_clusters)
    for scan in range(len(ratios)):
        label = labels[scan]
        for event in range(n_events):
            ratios_by_rank[ranks[label, event]] = ratios[scan, event]
        cluster_inclusion = inclusion[theta_indices[label]]
        _draw_rank_subset(ratios_by_rank, cluster_inclusion, -1, table, is_included, rng)
        set_size = 0
        for event in range(n_events):
            has_occurred[scan, event] = is_included[ranks[label, event]]
            set_size += has_occurred[scan, event]
        sizes[label] -= 1
        new_cluster = -1
        for cluster in range(n_clusters):
            weights[cluster] = 0.0
            if sizes[cluster]:
                rank_sum = 0
                for event in range(n_events):
                    rank_sum += ranks[cluster, event] * has_occurred[scan, event]
                index = theta_indices[cluster]
                log_probability = -theta_grid[index] * rank_sum - log_normalizers[index, set_size]
                weights[cluster] = sizes[cluster] * np.exp(max(log_probability, -600.0))
            elif new_cluster < 0:
                new_cluster = cluster
                weights[cluster] = new_cluster_weights[set_size]
        label = draw_categorical(weights, n_clusters, rng)
        if label == new_cluster:
            theta_indices[label] = int(rng.random() * len(theta_grid))
            ratios_by_rank[:] = 1.0
            cluster_inclusion = inclusion[theta_indices[label]]
            _draw_rank_subset(ratios_by_rank, cluster_inclusion, set_size, table, is_included, rng)
            _assign_random_ranks(has_occurred[scan], is_included, ranks[label], rng)
        labels[scan] = label
        sizes[label] += 1


@compile_kernel
def _assign_random_ranks(
    has_occurred: np.ndarray, is_included: np.ndarray, ranks: np.ndarray, rng: np.random.Generator
) -> None:
    """Fill `ranks` with a random permutation that gives the occurred events the included ranks."""
    is_available = np.empty(len(ranks))
    for status in (False, True):
        for rank in range(len(ranks)):
            is_available[rank] = is_included[rank] == status
        for event in range(len(ranks)):
            if has_occurred[event] == status:
                ranks[event] = draw_categorical(is_available, len(ranks), rng)
                is_available[ranks[event]] = 0.0


@compile_kernel
def _update_clusters(
    has_occurred: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    ranks: np.ndarray,
    theta_indices: np.ndarray,
    theta_grid: np.ndarray,
    log_normalizers: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Update each cluster's central order by Metropolis swaps of event pairs, then draw theta."""
    n_events = has_occurred.shape[1]
    n_thetas = len(theta_grid)
    event_counts = np.zeros((len(sizes), n_events))
    log_weights = np.zeros((len(sizes), n_thetas))
    for scan in range(len(labels)):
        set_size = 0
        for event in range(n_events):
            event_counts[labels[scan], event] += has_occurred[scan, event]
            set_size += has_occurred[scan, event]
        for index in range(n_thetas):
            log_weights[labels[scan], index] -= log_normalizers[index, set_size]
    for cluster in range(len(sizes)):
        if not sizes[cluster]:
            continue
        rank = ranks[cluster]
        count = event_counts[cluster]
        theta = theta_grid[theta_indices[cluster]]
        for _ in range(n_events * n_events // 4):
            event_a = int(rng.random() * n_events)
            event_b = int(rng.random() * n_events)
            cost = theta * (count[event_a] - count[event_b]) * (rank[event_b] - rank[event_a])
            if cost < 30 and cost < rng.standard_exponential():
                rank[event_a], rank[event_b] = rank[event_b], rank[event_a]
        rank_sum = 0.0
        for event in range(n_events):
            rank_sum += count[event] * rank[event]
        weights = log_weights[cluster]  # exponentiated in place
        for index in range(n_thetas):
            weights[index] -= theta_grid[index] * rank_sum
        max_log_weight = weights.max()
        for index in range(n_thetas):
            weights[index] = np.exp(weights[index] - max_log_weight)
        theta_indices[cluster] = draw_categorical(weights, n_thetas, rng)
