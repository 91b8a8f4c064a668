"""Longitudinal scans as arrays for the timeline, and the checks of `person` and `time`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.data.visits import MAX_FOLLOW_UP_YEARS
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.models.observations import Observations

MAX_VISITS = 60  # for one participant


@dataclass(frozen=True)
class Visits:
    """The scans that a model can stage, sorted by person and time. Arrays have a row per scan."""

    row_indices: np.ndarray  # into the input scans
    people: pd.Index  # the distinct ids
    person: np.ndarray  # indices into `people`
    time: np.ndarray  # years
    z: np.ndarray  # (n_scans, n_features)
    design: np.ndarray  # (n_scans, 1 + n_terms)
    subtype: np.ndarray  # NaN where the scan does not determine it
    calibration_index: np.ndarray  # into the model's calibrations; 0 on the reference's scale
    noise: np.ndarray  # the source's noise SD as a multiple of the model's

    @classmethod
    def from_scans(
        cls, model: StagingModel, scans: Scans, person: np.ndarray, time: np.ndarray
    ) -> "Visits":
        """Adjust and stage `scans`, and drop those that `model` flags."""
        z, design, _ = model.adjust_scans(scans)
        noise = model.get_noise_ratios(scans)
        if model.subtypes:
            stages = model.stager.stage(z, noise)
            misfit = stages.misfit
            subtype = stages.assign_subtypes()
        else:
            misfit = model.stager.compute_misfit(z, noise)
            subtype = np.full(len(z), np.nan)
        rows = find_stageable_rows(scans, misfit)
        person_indices, people = pd.factorize(person[rows], sort=True)
        calibration_index = np.zeros(len(z), int)
        if model.harmonization and not scans.harmonization:
            calibration_index = model.harmonization.find_indices(scans.info)
        # Of the scans at one time, the reference source's is the last, as in `TimedScans`.
        order = np.lexsort([-calibration_index[rows], time[rows], person_indices])
        rows = rows[order]
        return cls(
            row_indices=rows,
            people=pd.Index(people),
            person=person_indices[order],
            time=time[rows],
            z=z[rows].astype(float),
            design=design[rows],
            subtype=subtype[rows],
            calibration_index=calibration_index[rows],
            noise=noise[rows],
        )

    def to_observations(self, directions: np.ndarray) -> Observations:
        return Observations.from_visits(self.z * directions, self.person, self.time, self.noise)

    def average_by_person(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.person, values) / np.bincount(self.person)

    def get_person_subtypes(self) -> np.ndarray:
        """Return the subtype of each participant's last scan that has one, or else 0."""
        return pd.Series(self.subtype).groupby(self.person).last().fillna(0).to_numpy()

    def select_rows(self, mask: np.ndarray) -> "Visits":
        """Keep the scans in `mask`, and the people who have one."""
        retained_people, person = np.unique(self.person[mask], return_inverse=True)
        return Visits(
            row_indices=self.row_indices[mask],
            people=self.people[retained_people],
            person=person,
            time=self.time[mask],
            z=self.z[mask],
            design=self.design[mask],
            subtype=self.subtype[mask],
            calibration_index=self.calibration_index[mask],
            noise=self.noise[mask],
        )


def find_stageable_rows(scans: Scans, misfit: np.ndarray) -> np.ndarray:
    """Return the indices of the scans that fit a stage. Raise InputError if there is none."""
    rows = np.flatnonzero(misfit <= 1)
    if not len(rows):
        raise InputError(f"{scans.name}: no scan fits the model. See the flags from `stage`.")
    return rows


def check_person_and_time(
    person: Any, time: Any, values: Any, *, allow_equal_times: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Validate `person` and `time` (years), and return them in the row order of `values`."""
    if person is None or time is None:
        raise UsageError(
            "person and time are required: give each scan's participant id and its time in years."
        )
    ids = pd.Series(checks.align_rows(person, values, "person"))
    years = to_years(checks.align_rows(time, values, "time"), "time")
    if ids.isna().any():
        raise InputError(f"person is missing in row {ids.index[ids.isna()][0]}. Give it.")
    visits = pd.DataFrame({"person": ids.to_numpy(), "time": years})
    times = visits.groupby("person")["time"]
    is_duplicate = visits.duplicated() & (not allow_equal_times)
    for is_invalid, description in [
        (is_duplicate.groupby(visits["person"]).any(), "two scans at one time. Keep one"),
        (times.size() > MAX_VISITS, f"over {MAX_VISITS} scans, the limit. Use a subset"),
        (
            times.max() - times.min() > MAX_FOLLOW_UP_YEARS,
            f"scans over {MAX_FOLLOW_UP_YEARS} years apart. Give time in years",
        ),
    ]:
        if is_invalid.any():
            raise InputError(f"Person {is_invalid.idxmax()} has {description}.")
    return ids.to_numpy(), years


def to_years(values: Any, parameter: str) -> np.ndarray:
    """Convert `values` to floats. Raise InputError for one that is not a finite number."""
    series = pd.Series(values)
    years = pd.to_numeric(series.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    invalid = series[~np.isfinite(years)]
    if len(invalid):
        raise InputError(
            f"{parameter} is {invalid.iloc[0]} for {invalid.index[0]}. Give a number of years, "
            "such as the age."
        )
    return years
