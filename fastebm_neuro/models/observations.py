"""The scans that a progression model is given, grouped by participant."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

MAX_VALUE = 1e6  # larger z-scores are clipped, so that their squares stay finite


class ScanArrays(NamedTuple):
    """`Observations` in the form that compiled code takes. `values` is 0 where `observed` is 0."""

    values: np.ndarray
    observed: np.ndarray
    years: np.ndarray
    noise_scale: np.ndarray
    first_rows: np.ndarray
    visit_counts: np.ndarray


@dataclass(frozen=True)
class Observations:
    """Scans sorted by participant and then by time.

    Attributes
    ----------
    values : (n_scans, n_features)
        z-scores that rise with disease; NaN is missing.
    person : (n_scans,)
        Consecutive indices from 0.
    years : (n_scans,)
        Since the participant's first scan.
    noise_scale : (n_scans,)
        The scan's normal variation, as a multiple of the model's.
    """

    values: np.ndarray
    person: np.ndarray
    years: np.ndarray
    noise_scale: np.ndarray

    @classmethod
    def from_scans(cls, values: np.ndarray, noise_scale: np.ndarray | float = 1) -> "Observations":
        """Treat each scan as the only one of its participant."""
        count = len(values)
        return cls(values, np.arange(count), np.zeros(count), np.broadcast_to(noise_scale, count))

    @classmethod
    def from_visits(
        cls, values: np.ndarray, person: np.ndarray, time: np.ndarray, noise_scale: np.ndarray
    ) -> "Observations":
        """`time` is in years, and `person` any sorted labels."""
        _, first_rows, person = np.unique(person, return_index=True, return_inverse=True)
        return cls(values, person, time - time[first_rows[person]], noise_scale)

    @cached_property
    def visit_counts(self) -> np.ndarray:
        return np.bincount(self.person)

    @cached_property
    def last_rows(self) -> np.ndarray:
        return self.visit_counts.cumsum() - 1

    @cached_property
    def first_rows(self) -> np.ndarray:
        return self.last_rows - self.visit_counts + 1

    @property
    def durations(self) -> np.ndarray:
        """(n_people,) years of follow-up."""
        return self.years[self.last_rows]

    def select_scans(self, rows: np.ndarray) -> "Observations":
        """`rows` is a mask, or sorted indices."""
        return Observations.from_visits(
            self.values[rows], self.person[rows], self.years[rows], self.noise_scale[rows]
        )

    def split_people(self, max_values: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the participants and the rows of batches with about `max_values` values."""
        batch = self.first_rows * self.values.shape[1] // max_values
        starts = np.flatnonzero(np.diff(batch)) + 1
        people = np.split(np.arange(len(batch)), starts)
        rows = np.split(np.arange(len(self.person)), self.first_rows[starts])
        return list(zip(people, rows, strict=True))

    def append_visit(self, years: np.ndarray) -> "Observations":
        """Give each participant a last scan of zeros, (n_people,) `years` after their first."""
        ends = self.last_rows + 1
        return Observations(
            np.insert(self.values, ends, 0, axis=0),
            np.insert(self.person, ends, np.arange(len(ends))),
            np.insert(self.years, ends, years),
            np.insert(self.noise_scale, ends, self.noise_scale[self.last_rows]),
        )

    @cached_property
    def arrays(self) -> ScanArrays:
        is_observed = ~np.isnan(self.values)
        values = np.where(is_observed, self.values.clip(-MAX_VALUE, MAX_VALUE), 0)
        arrays = (values, is_observed, self.years, self.noise_scale)
        single = (array.astype(np.float32, "C") for array in arrays)
        return ScanArrays._make([*single, self.first_rows, self.visit_counts])
