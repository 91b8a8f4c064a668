"""The result type that every ordering method returns."""

from dataclasses import dataclass, field, replace
from typing import TypedDict

import numpy as np

from fastebm_neuro.models.progression.em import State
from fastebm_neuro.models.rank_samples import RankSamples, compute_consensus_ranks


class Diagnostics(TypedDict, total=False):
    """Fit diagnostics, saved under these keys in model.json. A method sets those that apply."""

    draws: int
    converged: bool | None  # None if no convergence criterion applies
    r_hat: float
    neighbors: int  # k of the k-th nearest neighbour that set the kernel bandwidths
    mixing_time: float
    unaffected: int  # number of scans that were assigned a score of 0
    iterations: int  # of the progression model's EM
    log_likelihood: float  # its final objective, per participant
    landmarks: int
    chains_counts: str  # the modal number of clusters in each Dirichlet-process chain
    clusters_r_hat: float
    clusters_converged: bool


@dataclass(frozen=True)
class FeatureGroup:
    """Correlated features that were merged into their first principal component."""

    members: np.ndarray  # feature indices, (n_members,)
    correlation: float  # Fisher-z mean of |r|
    loadings: np.ndarray  # (n_members,)


@dataclass(frozen=True)
class OrderingResult:
    """An event order with its uncertainty, and each scan's progression score."""

    scores: np.ndarray  # (n_scans,), from 0 to 1
    positions: np.ndarray  # (n_features,) score at each event; NaN if the feature is not ordered
    ranks: RankSamples  # the method's draws, or its single order
    resampled_ranks: RankSamples | None  # from bootstrap resamples of participants
    diagnostics: Diagnostics
    merged_groups: list[FeatureGroup] = field(default_factory=list)
    sort_keys: np.ndarray | None = None  # (n_features,); if None, sort by median and mean rank
    progression: State | None = None  # set if the method has already fitted that model
    stage_posteriors: np.ndarray | None = None  # (n_scans, n_ordered + 1)
    # (n_ordered - 1, 4): theta, then the mean number of skipped events and its 95% interval
    mallows_spread: np.ndarray | None = None

    @classmethod
    def create_empty(cls, n_scans: int, has_intervals: bool) -> "OrderingResult":
        """Return the result of ordering no features."""
        ranks = RankSamples.from_positions(np.zeros((1, 0)))
        return cls(
            scores=np.zeros(n_scans),
            positions=np.zeros(0),
            ranks=ranks,
            resampled_ranks=ranks if has_intervals else None,
            diagnostics=Diagnostics(draws=0, converged=None),
        )

    def expand_features(self, is_ordered: np.ndarray) -> "OrderingResult":
        """Add the features for which `is_ordered` is False. These tie for the last rank."""
        ordered_indices = np.flatnonzero(is_ordered)

        def pad_with_nan(values: np.ndarray) -> np.ndarray:
            padded = np.full(len(is_ordered), np.nan)
            padded[ordered_indices] = values
            return padded

        resampled = self.resampled_ranks
        return replace(
            self,
            positions=pad_with_nan(self.positions),
            ranks=self.ranks.expand_features(is_ordered),
            resampled_ranks=resampled.expand_features(is_ordered) if resampled else resampled,
            merged_groups=[
                replace(group, members=ordered_indices[group.members])
                for group in self.merged_groups
            ],
            sort_keys=None if self.sort_keys is None else pad_with_nan(self.sort_keys),
        )

    def summarize_ranks(self) -> dict[str, np.ndarray]:
        """Return the rank and position columns of `model.events`, each of shape (n_features,)."""
        n_features = len(self.positions)
        mean = self.ranks.compute_mean()
        median, sd = self.ranks.compute_median_and_sd()
        if self.sort_keys is None:
            rank = compute_consensus_ranks(median, mean)
        else:
            rank = compute_consensus_ranks(self.sort_keys, np.zeros(n_features))
        is_unordered = np.isnan(self.positions)
        for column in (rank, median, mean):
            column[is_unordered] = n_features
        sd[is_unordered] = np.nan
        low = high = np.full(n_features, np.nan)
        if self.resampled_ranks is not None:
            # The interval includes the point estimate, or all tied ranks of an unordered feature.
            min_rank = np.where(is_unordered, (~is_unordered).sum() + 1, rank)
            low = np.minimum(self.resampled_ranks.compute_quantile(0.025), min_rank)
            high = np.maximum(self.resampled_ranks.compute_quantile(0.975), rank)
        return {
            "rank": rank,
            "rank_median": median,
            "rank_mean": mean,
            "rank_sd": sd,
            "rank_low": low,
            "rank_high": high,
            "position": self.positions,
        }
