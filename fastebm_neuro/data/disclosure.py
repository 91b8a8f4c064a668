"""Prevent the derivation of statistics of under five people by differencing published ones."""

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import MIN_GROUP_SIZE

UNLABELLED = "no label"
MAX_LEVERAGE = 1 / (MIN_GROUP_SIZE - 1) - 1e-9


class DisclosureGuard:
    """Tracks the subsets of people for which one measure's sum has been published.

    A reader can compute the sum for any vector in the span of the subsets' indicators. If such a
    vector is zero outside k people, one of them has a leverage of at least 1 / k in that span, so
    bounding every leverage rules out all such derivations, within a table and between tables.
    """

    def __init__(self, person_count: int) -> None:
        self._basis = np.zeros((0, person_count))  # orthonormal rows
        self._leverage = np.zeros(person_count)

    def try_publish(self, is_member: np.ndarray) -> bool:
        """Record the subset and return True if its statistics are safe to publish."""
        if is_member.sum() < MIN_GROUP_SIZE:
            return False
        residual = is_member - (self._basis @ is_member) @ self._basis
        norm = np.linalg.norm(residual)
        if norm < 1e-6:
            return True
        leverage = self._leverage + (residual / norm) ** 2
        if leverage.max() > MAX_LEVERAGE:
            return False
        self._basis = np.vstack([self._basis, residual / norm])
        self._leverage = leverage
        return True


def merge_small_groups(labels: pd.Series) -> pd.Series:
    """Merge the small groups into the largest one if together they have under five people.

    Their statistics would follow from the total unless another whole group were suppressed. Under
    five people without a label count as a small group. The merged label lists the groups.
    """
    labels = labels.astype(object)
    if labels.isna().sum() < MIN_GROUP_SIZE:
        labels = labels.where(labels.notna(), UNLABELLED)
    sizes = labels.value_counts(sort=False)
    small_sizes = sizes[sizes < MIN_GROUP_SIZE]
    if not 0 < small_sizes.sum() < MIN_GROUP_SIZE or len(small_sizes) == len(sizes):
        return labels
    merged_labels = [sizes.idxmax(), *small_sizes.index]
    return labels.mask(labels.isin(merged_labels), " + ".join(map(str, merged_labels)))


def suppress_small_counts(counts: pd.Series) -> pd.Series:
    """Replace counts of one to four with NaN, and others until their total reveals none.

    The smallest other counts are suppressed until those suppressed total five or more.
    """
    ascending = counts[counts > 0].sort_values(kind="stable")
    is_small = ascending < MIN_GROUP_SIZE
    if not is_small.any():
        return counts
    is_needed = ascending.cumsum().shift(fill_value=0) < MIN_GROUP_SIZE
    return counts.mask(counts.index.isin(ascending.index[is_small | is_needed]))
