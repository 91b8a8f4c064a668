"""Reference implementation of the FastEBM paper's formulas in plain NumPy.

Symbols follow the paper: T is the transition matrix, pi its stationary distribution, and N the
fundamental matrix. `z` has shape (n_scans, n_features).
"""

import numpy as np
from scipy.stats import rankdata


def compute_squared_distances(z):
    if not np.isnan(z).any():
        norms = (z**2).sum(1)
        return np.maximum(np.add.outer(norms, norms) - 2 * z @ z.T, 0) * (1 - np.eye(len(z)))
    differences = z[:, None] - z
    n_shared = (~np.isnan(differences)).sum(2)
    return np.nansum(differences**2, axis=2) * z.shape[1] / n_shared


def compute_transitions(z, neighbors=1):
    distances = compute_squared_distances(z)
    bandwidths = np.sort(distances, axis=1)[:, neighbors]  # column 0 is the scan itself
    S = np.exp(-distances / np.add.outer(bandwidths, bandwidths)) - np.eye(len(z))
    W = S / np.outer(S.sum(1), S.sum(1))
    return W / W.sum(1, keepdims=True)


def compute_stationary(T):
    return np.linalg.solve((np.eye(len(T)) - T + 1).T, np.ones(len(T)))


def compute_fundamental(T, pi=None):
    return np.linalg.inv(np.eye(len(T)) - T + (compute_stationary(T) if pi is None else pi))


def compute_scores(T, is_control, summarize=np.median, N=None):
    rows = (compute_fundamental(T) if N is None else N) - np.eye(len(T))
    distances = np.sqrt(((rows - summarize(rows[is_control], axis=0)) ** 2).sum(1))
    return (distances - distances.min()) / (distances.max() - distances.min())


def compute_passage_variances(T, N=None, pi=None):
    if N is None:
        N = compute_fundamental(T)
        pi = compute_stationary(T)
    M = (np.eye(len(T)) - N + np.diag(N)) / pi
    NM = N @ M
    W = M * (2 * np.diag(N) / pi - 1) + 2 * (NM - np.diag(NM))
    return (W - M**2) @ pi


def fit(values, is_control, n_draws):
    """Run the whole method on complete data; return each feature's mean rank over the draws."""
    z = (values - values[is_control].mean(0)) / values[is_control].std(0, ddof=1)
    T = compute_transitions(z)
    pi = compute_stationary(T)
    N = compute_fundamental(T, pi)
    scores = compute_scores(T, is_control, N=N)
    variances = compute_passage_variances(T, N, pi)
    window = int(np.ceil(np.sqrt(len(z))))
    sorted_scores = np.sort(scores)
    spacing = np.median(sorted_scores[window:] - sorted_scores[:-window])
    score_sd = spacing * np.sqrt(variances / np.median(variances))
    n_before = np.arange(2, len(z) - 1)
    weights = 1 / (n_before * (len(z) - n_before))[:, None]
    centred = z - z.mean(0)
    rng = np.random.default_rng(0)
    ranks = []
    for _ in range(n_draws):
        sums = centred[np.argsort(rng.normal(scores, score_sd))].cumsum(0)[1:-2]
        ranks.append(rankdata((sums**2 * weights).argmax(0)))
    return np.mean(ranks, axis=0)


def compute_split_errors(sequence):
    """Map each split position with at least two observations per side to its squared error."""
    observed_indices = np.flatnonzero(~np.isnan(sequence))
    errors = {}
    for n_before in range(2, len(observed_indices) - 1):
        before = sequence[observed_indices[:n_before]]
        after = sequence[observed_indices[n_before:]]
        position = observed_indices[n_before - 1] + 1 + observed_indices[n_before]
        errors[position] = before.var() * len(before) + after.var() * len(after)
    return errors
