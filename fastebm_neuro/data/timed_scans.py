"""The scans of a cohort that have a time, in the order that the timeline takes."""

from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.scans import Scans


@dataclass(frozen=True)
class TimedScans:
    """Scans with their rows of the cohort's table, sorted by participant and time."""

    scans: Scans
    table: pd.DataFrame

    @classmethod
    def from_rows(cls, cohort: Cohort, table: pd.DataFrame) -> "TimedScans":
        """`table` has the rows of `cohort.table` to use, each with a `time`."""
        # Of two scans on one day, the result must not depend on which row comes first.
        harmonization = cohort.scans.harmonization
        calibration_index = harmonization.find_indices(table) if harmonization else 0
        table = table.assign(calibration_index=calibration_index).sort_values(
            ["person", "time", "calibration_index", "tracer", "session"],
            ascending=[True, True, False, False, True],
        )
        return cls(cohort.scans.select_rows(cohort.table.index.get_indexer(table.index)), table)

    @classmethod
    def from_fitted_participants(cls, cohort: Cohort) -> "TimedScans":
        """Take each fitted scan, with the participant's other scans whose interval is known."""
        table = cohort.table
        fitted = table[table["in_fit"]]
        timed_people = fitted["person"][fitted["time"].notna()]
        is_follow_up = table["usable"] & table["time"].notna() & table["person"].isin(timed_people)
        table = table[table["in_fit"] | is_follow_up]
        return cls.from_rows(
            cohort, table.assign(time=table["time"].fillna(table["age"]).fillna(0))
        )

    @property
    def person(self) -> pd.Series:
        """One spelling of each participant's id."""
        return self.table["participant_id"].groupby(self.table["person"]).transform("first")

    @property
    def time(self) -> pd.Series:
        """Each scan's time in years."""
        return self.table["time"]
