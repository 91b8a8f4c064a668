"""Summarise Dirichlet-process chains as a number of subtypes and membership probabilities."""

from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.convergence import MAX_R_HAT, compute_r_hat
from fastebm_neuro.models.ebm.dirichlet import MAX_CLUSTERS, sample_clusters
from fastebm_neuro.models.ordering_result import Diagnostics
from fastebm_neuro.models.rank_samples import compute_discordant_fractions
from fastebm_neuro.utils.parallel import map_parallel

CONCENTRATION = 1.0
# A Dirichlet process always has some tiny clusters, which do not count as subtypes.
MIN_CLUSTER_FRACTION = 0.08
MIN_CLUSTER_SIZE = 8
MERGE_THRESHOLD = 0.15  # clusters with a smaller fraction of discordant event pairs are merged
MIN_SAMPLES_PER_CHAIN = 4
R_HAT_SCALE = 20  # one unit of `compute_r_hat` is then 5% of the scans


@dataclass(frozen=True)
class Clusters:
    probability: np.ndarray  # (n_scans, n_clusters); the remainder of a row is in tiny clusters
    counts: dict[str, list[float]]  # table columns: the posterior of the number of subtypes
    diagnostics: Diagnostics


def find_clusters(
    log_ratios: np.ndarray,
    initial_labels: list[np.ndarray],
    n_draws: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Clusters:
    """Run one chain from each of `initial_labels`, and keep the modal number of clusters."""
    n_scans = len(log_ratios)
    n_chains = len(initial_labels)
    n_samples = max(n_draws // n_chains, MIN_SAMPLES_PER_CHAIN)
    tasks = [
        (log_ratios, chain_labels, n_samples, chain_rng)
        for chain_labels, chain_rng in zip(initial_labels, rng.spawn(n_chains), strict=True)
    ]
    labels = np.vstack(map_parallel(_run_chain, tasks, "Sampling clusters", n_jobs))
    sizes = np.array([np.bincount(sample, minlength=MAX_CLUSTERS) for sample in labels])
    min_size = max(MIN_CLUSTER_FRACTION * n_scans, MIN_CLUSTER_SIZE)
    cluster_counts = (sizes >= min_size).sum(1).clip(1)
    count_posterior = np.bincount(cluster_counts) / len(cluster_counts)
    n_clusters = int(count_posterior.argmax())
    chain_modes = [
        int(np.bincount(counts).argmax()) for counts in cluster_counts.reshape(n_chains, -1)
    ]
    largest_fractions = np.sort(sizes)[:, ::-1][:, :n_clusters] / n_scans
    r_hat = compute_r_hat(R_HAT_SCALE * largest_fractions.reshape(n_chains, n_samples, -1))
    return Clusters(
        probability=compute_memberships(labels[cluster_counts == n_clusters], n_clusters),
        counts={
            "subtypes": list(range(1, len(count_posterior))),
            "probability": count_posterior[1:].tolist(),
        },
        diagnostics={
            "chains_counts": " ".join(map(str, chain_modes)),
            "clusters_r_hat": r_hat,
            "clusters_converged": len(set(chain_modes)) == 1 and r_hat <= MAX_R_HAT,
        },
    )


def _run_chain(task: tuple[np.ndarray, np.ndarray, int, np.random.Generator]) -> np.ndarray:
    """Return labels (n_samples, n_scans), with similar clusters merged into the largest of them."""
    log_ratios, initial_labels, n_samples, rng = task
    n_burn_in = n_samples // 3
    trace = sample_clusters(log_ratios, initial_labels, n_burn_in + n_samples, CONCENTRATION, rng)
    merged_labels = []
    for labels, ranks in zip(trace.labels[n_burn_in:], trace.ranks[n_burn_in:], strict=True):
        sizes = np.bincount(labels, minlength=MAX_CLUSTERS)
        clusters_by_size = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        is_similar = compute_discordant_fractions(ranks[clusters_by_size]) < MERGE_THRESHOLD
        label_map = np.arange(MAX_CLUSTERS)
        for index, cluster in enumerate(clusters_by_size):
            label_map[cluster] = label_map[clusters_by_size[is_similar[index].argmax()]]
        merged_labels.append(label_map[labels])
    return np.array(merged_labels)


def compute_memberships(labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return membership probabilities (n_scans, n_clusters) from `labels` (n_samples, n_scans).

    To undo label switching, each sample's clusters are matched to the current estimate by overlap.
    """
    from scipy.optimize import linear_sum_assignment

    first_sizes = np.bincount(labels[0], minlength=MAX_CLUSTERS)
    largest_clusters = np.argsort(-first_sizes, kind="stable")[:n_clusters]
    probabilities = (labels[0][:, None] == largest_clusters).astype(float)
    for _ in range(2):
        counts = np.zeros_like(probabilities)
        for sample in labels:
            membership = sample[:, None] == np.arange(MAX_CLUSTERS)
            _, matched = linear_sum_assignment(probabilities.T @ membership, maximize=True)
            counts += membership[:, matched]
        probabilities = counts / len(labels)
    return probabilities
