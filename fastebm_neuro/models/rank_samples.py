"""Samples of an event order with ties, and their summaries."""

from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.resampling import get_evenly_spaced_indices

MAX_PAIRWISE_EVENTS = 100  # longer orders are subsampled for pairwise comparisons


@dataclass(frozen=True)
class RankSamples:
    """One-based ranks. Tied events share the ranks from `min_ranks` to `max_ranks`."""

    min_ranks: np.ndarray  # (n_samples, n_events)
    max_ranks: np.ndarray  # (n_samples, n_events)

    @classmethod
    def from_positions(cls, positions: np.ndarray) -> "RankSamples":
        """Rank each row of `positions`: small non-negative integers, (n_samples, n_events)."""
        from fastebm_neuro.models.rank_counting import count_ranks

        positions = np.ascontiguousarray(positions, np.int32)
        min_ranks, max_ranks = np.empty((2, *positions.shape), np.int32)
        buffer = np.empty(positions.max(initial=0) + 2, np.int32)
        count_ranks(positions, buffer, min_ranks, max_ranks)
        return cls(min_ranks, max_ranks)

    @classmethod
    def concatenate(cls, batches: list["RankSamples"]) -> "RankSamples":
        """Stack `batches` along the sample axis."""
        return cls(
            np.vstack([batch.min_ranks for batch in batches]),
            np.vstack([batch.max_ranks for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.min_ranks)

    def expand_features(self, is_ordered: np.ndarray) -> "RankSamples":
        """Add a column for each False entry of `is_ordered`. These tie for the last ranks."""
        if is_ordered.all():
            return self
        min_ranks, max_ranks = np.empty((2, len(self), len(is_ordered)), np.int32)
        min_ranks[:] = is_ordered.sum() + 1
        max_ranks[:] = len(is_ordered)
        min_ranks[:, is_ordered] = self.min_ranks
        max_ranks[:, is_ordered] = self.max_ranks
        return RankSamples(min_ranks, max_ranks)

    def compute_mean(self) -> np.ndarray:
        """Return the mean midrank, shape (n_events,)."""
        return (self.min_ranks.sum(0) + self.max_ranks.sum(0)) / (2 * len(self))

    def compute_median_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the median and SD of the midranks, each (n_events,). One sample has SD NaN."""
        n_samples = len(self)
        doubled_ranks = np.ascontiguousarray((self.min_ranks + self.max_ranks).T)
        doubled_ranks.sort()
        median = (doubled_ranks[:, (n_samples - 1) // 2] + doubled_ranks[:, n_samples // 2]) / 4
        if n_samples == 1:
            return median, np.full(len(median), np.nan)
        return median, doubled_ranks.std(1, ddof=1) / 2

    def compute_quantile(self, probability: float) -> np.ndarray:
        """Return each event's smallest rank with cumulative probability >= `probability`.

        A tie is spread uniformly over its ranks. The search is a bisection.
        """
        low = self.min_ranks.min(0)
        high = self.max_ranks.max(0)
        tie_sizes = (self.max_ranks - self.min_ranks + 1).astype(np.float32)
        while (low < high).any():
            middle = (low + high) // 2
            cumulative = ((middle + 1 - self.min_ranks).astype(np.float32) / tie_sizes).clip(0, 1)
            is_upper_bound = cumulative.mean(0, dtype=float) >= probability - 1e-7
            low = np.where(is_upper_bound, low, middle + 1)
            high = np.where(is_upper_bound, middle, high)
        return low

    def compute_rank_probabilities(self) -> np.ndarray:
        """Return P(event has rank), shape (n_events, n_ranks). Ties are spread uniformly."""
        n_events = self.min_ranks.shape[1]
        row_offsets = np.arange(n_events) * (n_events + 1)
        weights = (1 / (self.max_ranks - self.min_ranks + 1) / len(self)).ravel()
        # A difference array: add the weight where a tie starts, and subtract it after its end.
        starts = (row_offsets + self.min_ranks - 1).ravel()
        stops = (row_offsets + self.max_ranks).ravel()
        probabilities = np.bincount(
            np.r_[starts, stops], np.r_[weights, -weights], n_events * (n_events + 1)
        ).reshape(n_events, -1)
        probabilities.cumsum(1, out=probabilities).round(12, out=probabilities)
        return np.abs(probabilities, out=probabilities)[:, :-1]


def compute_discordant_fractions(ranks: np.ndarray) -> np.ndarray:
    """Return the fraction of discordant event pairs between orders, shape (n_orders, n_orders).

    `ranks` has shape (n_orders, n_events).
    """
    ranks = ranks[:, get_evenly_spaced_indices(ranks.shape[1], MAX_PAIRWISE_EVENTS)]
    n_orders, n_events = ranks.shape
    signs = np.sign(ranks[:, :, None] - ranks[:, None]).reshape(n_orders, -1).astype(np.float32)
    return (np.abs(signs) @ np.abs(signs).T - signs @ signs.T) / (2 * n_events * (n_events - 1))


def compute_consensus_ranks(median: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Rank events from 1 by `median`, then by `mean`. Ties in both get the lower rank."""
    keys = median + 1j * mean  # complex numbers sort by real part, then imaginary part
    return np.searchsorted(np.sort(keys), keys) + 1
