"""A simulated cohort with its ground truth, and metrics against that truth."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastebm_neuro.models.resampling import get_evenly_spaced_indices

MAX_PAIRWISE_FEATURES = 2000  # more are subsampled


@dataclass(frozen=True)
class Simulated:
    """A cohort of invented people.

    Attributes
    ----------
    values
        One row per scan and one column per feature.
    people
        One row per scan: `diagnosis`, the true disease `time` (-inf if unaffected) and covariates.
    onset
        The true event time of each feature.
    onsets
        The true event times, with one column per value of `people["subtype"]`; or None.
    passed
        Like `values`: whether the scan has passed the person's own event of that feature; or None.
    """

    values: pd.DataFrame
    people: pd.DataFrame
    onset: pd.Series
    onsets: pd.DataFrame | None = None
    passed: pd.DataFrame | None = None

    @property
    def is_control(self) -> pd.Series:
        return self.people["diagnosis"] == "CN"

    @property
    def covariates(self) -> pd.DataFrame:
        return self.people.filter(["age", "sex"])

    def shuffle_axes(self, rng: np.random.Generator) -> "Simulated":
        """Return a copy with permuted rows and columns, so that their order leaks no truth."""
        rows = rng.permutation(len(self.values))
        columns = rng.permutation(self.values.shape[1])
        values = self.values.iloc[rows, columns].reset_index(drop=True)
        people = self.people.iloc[rows].reset_index(drop=True)
        passed = self.passed
        if passed is not None:
            passed = passed.iloc[rows, columns].reset_index(drop=True)
        return replace(self, values=values, people=people, passed=passed)

    def misordered(self, rank: pd.Series) -> float:
        """Return the fraction of feature pairs that `rank` misorders. A tie counts one half.

        This is (1 - Kendall's tau) / 2. Features without a true onset are ignored.
        """
        onset = self.onset[self.onset.index.isin(rank.index)]
        onset = onset.iloc[get_evenly_spaced_indices(len(onset), MAX_PAIRWISE_FEATURES)]
        true_times = onset.to_numpy()
        ranks = rank[onset.index].to_numpy(float)
        earlier, later = np.nonzero(true_times[:, None] < true_times)
        return float(np.mean(0.5 - np.sign(ranks[later] - ranks[earlier]) / 2))

    def compute_coverage(self, events: pd.DataFrame) -> float:
        """Return the fraction of rank intervals that contain the true rank, or any tied rank."""
        onset = self.onset[events.index]
        is_low_valid = events["rank_low"] <= onset.rank(method="max")
        is_high_valid = events["rank_high"] >= onset.rank(method="min")
        return float((is_low_valid & is_high_valid).mean())
