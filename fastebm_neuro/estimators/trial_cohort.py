"""The fitted participants as a trial's candidates, and the change to expect in those who enter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.tau_regions import build_composite_weights
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.estimators.trial_endpoints import (
    COMPOSITE,
    DISEASE_TIME,
    META_TEMPORAL_SUVR,
    compute_model_endpoints,
)
from fastebm_neuro.estimators.visits import Visits
from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.timeline import MIN_FOLLOW_UP_YEARS
from fastebm_neuro.models.trial_power import (
    PROFILE_YEARS,
    ChangeComparison,
    ChangeProfile,
    EntryGroup,
)

N_STAGE_WINDOWS = 4  # ranges of stages at entry
N_ENTRANTS = 100  # simulated in each group


def list_stage_windows(last_stage: int) -> list[np.ndarray]:
    """Split the stages from 1 into consecutive ranges."""
    return np.array_split(np.arange(1, last_stage + 1), np.clip(last_stage, 1, N_STAGE_WINDOWS))


@dataclass(frozen=True)
class TrialCohort:
    """`people` is indexed by id, and has the `stage` and other variables of each fitted scan."""

    model: StagingModel
    parameters: TimelineParameters
    visits: Visits
    people: pd.DataFrame
    entry_rows: np.ndarray  # (n_people,) into `visits`: the fitted scan
    suvr: np.ndarray  # (n_scans,) the meta-temporal SUVR; NaN if it has none
    is_consistent: np.ndarray  # (n_scans,) False for a participant whose scans may be swapped
    is_member: np.ndarray | bool = True  # (n_people,) of a subtype; the others are not eligible

    def summarize_stage_windows(self) -> list[EntryGroup]:
        """Summarize each range of stages."""
        is_assessed = np.ones(len(self.people), bool)
        return [
            self._build_group(stages, is_assessed, is_eligible, comparisons)
            for stages, is_eligible, comparisons in self._stage_windows
        ]

    def summarize_group(self, is_assessed: np.ndarray, is_eligible: np.ndarray) -> EntryGroup:
        """Count the `people` in the two masks, and estimate the change in the eligible."""
        comparisons = self._compare_changes(is_eligible)
        return self._build_group("by criteria", is_assessed, is_eligible, comparisons)

    @cached_property
    def _stage_windows(self) -> list[tuple[str, np.ndarray, dict[str, ChangeComparison]]]:
        """The label, the mask of `people` and the comparisons of each range of stages."""
        windows = []
        for stages in filter(len, list_stage_windows(self.model.stager.last_stage)):
            mask = self.is_member & np.isin(self.people["stage"], stages)
            windows.append((f"{stages[0]}-{stages[-1]}", mask, self._compare_changes(mask)))
        return windows

    @cached_property
    def _endpoints(self) -> list[str]:
        has_suvr = self._suvr_weights.any() and not np.isnan(self.suvr).all()
        return [COMPOSITE, DISEASE_TIME, *([META_TEMPORAL_SUVR] if has_suvr else [])]

    def _compare_changes(self, is_eligible: np.ndarray) -> dict[str, ChangeComparison]:
        """Compare follow-up with the model, for each endpoint that five eligible people have."""
        visits = self.visits
        entrants = self.entry_rows[is_eligible]
        entry_rows = np.full(len(visits.people), -1)
        entry_rows[visits.person[entrants]] = entrants
        entry_rows = entry_rows[visits.person]
        years = visits.time - visits.time[entry_rows]
        is_follow_up = (entry_rows >= 0) & self.is_consistent
        is_follow_up &= (years >= MIN_FOLLOW_UP_YEARS) & (years <= PROFILE_YEARS[-1])
        rows = np.flatnonzero(is_follow_up)
        if not len(rows):
            return {}
        simulated = self._simulate_changes(entrants)
        observed = self._measure_changes(entry_rows[rows], rows)
        comparisons = {}
        for name in self._endpoints:
            is_known = ~np.isnan(observed[name])
            person = visits.person[rows[is_known]]
            if len(np.unique(person)) >= MIN_GROUP_SIZE:
                comparisons[name] = ChangeComparison.from_changes(
                    simulated[name], observed[name][is_known], years[rows[is_known]], person
                )
        return comparisons

    def _build_group(
        self,
        stages: str,
        is_assessed: np.ndarray,
        is_eligible: np.ndarray,
        comparisons: dict[str, ChangeComparison],
    ) -> EntryGroup:
        profiles: dict[str, ChangeProfile | None] = dict.fromkeys(self._endpoints)
        for name, comparison in comparisons.items():
            squares = [other[name].squares for *_, other in self._stage_windows if name in other]
            cohort_squares = np.concatenate(squares or [comparison.squares])
            profiles[name] = comparison.estimate_profile(cohort_squares)
        assessed_count = int(is_assessed.sum())
        count = int(is_eligible.sum())
        if count < MIN_GROUP_SIZE:
            return EntryGroup(stages, assessed_count, None, 0.0, None, profiles)
        is_disclosive = 0 < assessed_count - count < MIN_GROUP_SIZE
        shared_count = assessed_count - MIN_GROUP_SIZE if is_disclosive else count
        return EntryGroup(
            stages=stages,
            assessed_count=assessed_count,
            eligible_count=None if is_disclosive else count,
            eligible_share=max(shared_count, 1) / assessed_count,
            follow_up_count=len(comparisons[COMPOSITE].squares) if comparisons else None,
            profiles=profiles,
        )

    @cached_property
    def _suvr_weights(self) -> np.ndarray:
        """The (n_features,) map from signed z-scores to the fitted regions' SUVR."""
        adjustment = self.model.adjustment
        weights = build_composite_weights(pd.Index(map(str, adjustment.features)))
        volumes = weights.filter(like="meta_temporal").sum(axis=1).to_numpy(float)
        return volumes / max(volumes.sum(), 1) * adjustment.scale * self.parameters.signs

    def _simulate_changes(self, entrants: np.ndarray) -> dict[str, np.ndarray]:
        """Return each endpoint's (len(PROFILE_YEARS), N_ENTRANTS) changes under the model."""
        course = self.parameters.course
        assert isinstance(course, Course)
        z = self.visits.z[entrants] * self.parameters.signs
        # Sorted by content, so that the sample does not depend on the participants' ids.
        order = np.argsort(np.nanmean(z, axis=1))
        count = N_ENTRANTS // 2
        sample = order[((np.arange(count) + 0.5) * len(z) / count).astype(int)]
        entry = Observations.from_scans(z[sample], self.visits.noise[entrants[sample]])
        rng = np.random.default_rng(self.model.settings["seed"])
        later_scans = course.draw_later_scans(entry, PROFILE_YEARS, rng)
        scans = np.array([entry.values.repeat(2, axis=0), *later_scans])
        scans[:, np.isnan(scans[0])] = np.nan
        z = np.concatenate(scans)
        endpoints = compute_model_endpoints(self.parameters, z, np.arange(len(z)) % N_ENTRANTS)
        endpoints[META_TEMPORAL_SUVR] = np.nan_to_num(z) @ self._suvr_weights
        return {
            name: values[N_ENTRANTS:].reshape(-1, N_ENTRANTS) - values[:N_ENTRANTS]
            for name, values in endpoints.items()
        }

    def _measure_changes(self, entry_rows: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return each endpoint's change from the scans at `entry_rows` to those at `rows`."""
        parameters = self.parameters
        visits = self.visits
        entrants, entry_indices = np.unique(entry_rows, return_inverse=True)
        selected = np.r_[entrants, rows]
        endpoints = compute_model_endpoints(
            parameters,
            visits.z[selected] * parameters.signs,
            np.r_[np.arange(len(entrants)), entry_indices],
        )
        # The SUVR is not adjusted, and a treatment does not slow the covariates' part of it.
        covariate_effects = visits.design[selected] @ self.model.adjustment.coefficients
        covariate_z = covariate_effects / self.model.adjustment.scale * parameters.signs
        covariate_suvr = covariate_z @ self._suvr_weights
        endpoints[META_TEMPORAL_SUVR] = self.suvr[selected] - covariate_suvr
        return {
            name: values[len(entrants) :] - values[entry_indices]
            for name, values in endpoints.items()
        }
