"""Merge groups of correlated features into their first principal component (section 2.1.7)."""

import numpy as np
from scipy.linalg import eigh

from fastebm_neuro.exceptions import InputError, format_option
from fastebm_neuro.models.ordering_result import FeatureGroup

MAX_FEATURES = 10_000  # the correlation matrix is n_features x n_features
MIN_PAIRWISE_SCANS = 10  # a pair of features with fewer counts as uncorrelated
# Fisher's z is infinite for a duplicate feature, which would lift any group over the threshold.
MAX_CORRELATION = 0.99


def merge_correlated_features(
    z: np.ndarray, is_control: np.ndarray, threshold: float
) -> tuple[np.ndarray, list[FeatureGroup]]:
    """Merge the columns of `z` (n_scans, n_features) whose mean |r| exceeds `threshold`.

    Returns the unmerged columns followed by each group's component, z-scored against the controls;
    and the groups.
    """
    if z.shape[1] > MAX_FEATURES:
        option = format_option("merge_correlated")
        raise InputError(
            f"{option} supports at most {MAX_FEATURES:,} features, but got {z.shape[1]:,}. "
            f"Fit without {option}."
        )
    standardized = (z - np.nanmean(z, 0, dtype=float)) / np.nanstd(z, 0, dtype=float)
    correlations = _compute_pairwise_correlations(standardized.astype(np.float32))
    is_unmerged = np.ones(z.shape[1], bool)
    groups = []
    components = []
    for members, mean_correlation in _cluster_features(np.abs(correlations), threshold):
        largest = [len(members) - 1] * 2
        loadings = eigh(correlations[np.ix_(members, members)], subset_by_index=largest)[1][:, 0]
        loadings *= np.sign(loadings.sum()) or 1
        # Least squares on a scan's observed members, which is the projection if none is missing.
        squared_norms = ~np.isnan(standardized[:, members]) @ loadings**2
        projections = np.nan_to_num(standardized[:, members]) @ loadings
        scores = projections / np.where(squared_norms, squared_norms, np.nan)
        control_scores = scores[is_control]
        components.append((scores - np.nanmean(control_scores)) / np.nanstd(control_scores, ddof=1))
        groups.append(FeatureGroup(members, mean_correlation, loadings))
        is_unmerged[members] = False
    return np.column_stack([z[:, is_unmerged], *components]).astype(np.float32), groups


def _compute_pairwise_correlations(standardized: np.ndarray) -> np.ndarray:
    """Return Pearson correlations over pairwise-complete scans, shape (n_features, n_features)."""
    is_observed = ~np.isnan(standardized)
    if is_observed.all():
        return standardized.T @ standardized / np.float32(len(standardized))
    values = np.nan_to_num(standardized)
    observed_mask = is_observed.astype(np.float32)
    n_complete = np.maximum(observed_mask.T @ observed_mask, 1)
    mean = values.T @ observed_mask / n_complete
    variance = (values**2).T @ observed_mask / n_complete - mean**2
    covariance = values.T @ values / n_complete - mean * mean.T
    is_defined = (n_complete >= MIN_PAIRWISE_SCANS) & (np.minimum(variance, variance.T) > 1e-6)
    return covariance * is_defined / np.sqrt(np.where(is_defined, variance * variance.T, 1))


def _cluster_features(
    abs_correlations: np.ndarray, threshold: float
) -> list[tuple[np.ndarray, float]]:
    """Find the largest average-linkage clusters whose mean correlation exceeds `threshold`.

    Returns each cluster's feature indices and its Fisher-z mean correlation.
    """
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    tree = linkage(squareform((1 - abs_correlations).clip(0), checks=False), "average")
    leaves = leaves_list(tree)
    fisher_z = np.arctanh(abs_correlations[np.ix_(leaves, leaves)].clip(0, MAX_CORRELATION))
    # In leaf order a subtree is a range: (start, stop, sum of Fisher's z over its pairs).
    subtrees = [(start, start + 1, 0.0) for start in np.argsort(leaves)]
    accepted_by_start: dict[int, tuple[int, float]] = {}
    for left, right, height, size in tree:
        # A large, tight cluster would stay above the threshold with an unrelated feature added.
        if height > 2 * (1 - threshold):
            break
        start, middle, left_sum = subtrees[int(left)]
        _, stop, right_sum = subtrees[int(right)]
        pair_sum = left_sum + right_sum + fisher_z[start:middle, middle:stop].sum(dtype=float)
        subtrees.append((start, stop, pair_sum))
        mean_correlation = np.tanh(pair_sum / (size * (size - 1) / 2))
        if mean_correlation > threshold:
            accepted_by_start[start] = (stop, float(mean_correlation))
    clusters = []
    start = 0
    while start < len(leaves):
        stop, mean_correlation = accepted_by_start.get(start, (start + 1, 0))
        if stop > start + 1:
            clusters.append((np.sort(leaves[start:stop]), mean_correlation))
        start = stop
    return clusters
