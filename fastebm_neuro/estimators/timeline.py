"""A model's events in years, and forecasts from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import Scans
from fastebm_neuro.estimators.lags import tabulate_lags
from fastebm_neuro.estimators.person_tables import tabulate_people, tabulate_scan_years
from fastebm_neuro.estimators.staging_model import StagingModel
from fastebm_neuro.estimators.tabulated_trials import plan_tabulated_trial
from fastebm_neuro.estimators.trial_endpoints import tabulate_endpoints
from fastebm_neuro.estimators.trials import TrialDesign, tabulate_trials
from fastebm_neuro.estimators.visits import (
    Visits,
    check_person_and_time,
    find_stageable_rows,
    to_years,
)
from fastebm_neuro.exceptions import InputError, UsageError, format_truncated_list
from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.models.longitudinal import PersonEstimates
from fastebm_neuro.models.tabulated.course import TabulatedCourse
from fastebm_neuro.models.trial_power import EntryGroup

MAX_FORECAST_YEARS = 30  # from a participant's last scan


@dataclass(frozen=True)
class Forecast:
    """The mean and 95% prediction interval, each (n_people, n_features), in the values' units."""

    mean: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame


class Timeline:
    """A model's curves on a scale of years. It holds no participant-level data.

    Attributes
    ----------
    events
        By feature: the `years` after the first event at which a person of typical pace has made
        half its rise, the 95% interval `years_low` to `years_high`, and whether follow-up has
        `spanned` those years. `value` is the feature's value then, in its own units and at the
        controls' mean covariates. They are missing for a feature that is not reached.
    subtypes
        By label, the timeline of each subtype that has enough follow-up.
    model
        The order and stages, from each person's first scan.
    """

    def __init__(self, model: StagingModel, parameters: TimelineParameters) -> None:
        self.model = model
        self.parameters = parameters
        years = parameters.events["years"]
        values = np.diag(self._compute_typical_values(years.fillna(0).to_numpy(float)))
        self.events = parameters.events.assign(value=np.where(years.notna(), values, np.nan))
        self.subtypes = {
            label: Timeline(model, subtype_parameters)
            for label, subtype_parameters in parameters.subtypes.items()
        }

    def __repr__(self) -> str:
        return (
            f"<timeline of {len(self.events)} over {self.events['years'].max():.1f} years, from "
            f"{self.parameters.follow_up_count} people>"
        )

    def save(self, path: str | Path) -> None:
        """Write the model with its timeline, which `load(path).timeline` gives back.

        Parameters
        ----------
        path
            The file.
        """
        self.model.save(path)

    def compute_curves(self) -> pd.DataFrame:
        """Return a typical participant's values in each quarter of the spanned years."""
        start, end = self.parameters.spanned_years
        return self._compute_typical_values(np.arange(np.ceil(start * 4), end * 4) / 4)

    def compute_lags(self, pairs: Mapping[Any, Any]) -> pd.DataFrame:
        """Estimate the years by which one feature's curve follows another's, at a typical pace.

        Unlike a difference of `events`, it allows for one curve having levelled off and the other
        not.

        Parameters
        ----------
        pairs
            From each first feature to its second, such as a region's tau to its thickness.

        Returns
        -------
        DataFrame
            By first feature: the `second`, the `lag`, negative if the second leads, and its 95%
            interval `lag_low` to `lag_high`. They are missing if either feature is not reached, or
            if follow-up covers too little of the later one's curve.
        """
        features = pd.Index(self.model.adjustment.features, tupleize_cols=False)
        return tabulate_lags(self.parameters, features, pairs)

    def _compute_typical_values(self, years: np.ndarray) -> pd.DataFrame:
        adjustment = self.model.adjustment
        z = self.parameters.course.compute_typical_values(years)
        values = adjustment.coefficients[0] + z * self.parameters.signs * adjustment.scale
        return self._label_features(values, pd.Index(years, name="years"))

    def forecast(
        self,
        values: Any,
        covariates: Any = None,
        *,
        person: Any,
        time: Any,
        at: Any,
        tracer: Any = None,
        cohort: Any = None,
        assume_comparable: Sequence[str] = (),
    ) -> Forecast:
        """Predict participants' values at another time, from any number of their scans.

        A participant follows the timeline of the subtype of their last scan that has one.

        Parameters
        ----------
        values, covariates, tracer, cohort, assume_comparable
            As for `Model.stage`. A scan that it would flag is not used.
        person, time
            For each scan: the participant's id, and the acquisition time in years. A participant
            may have several scans at one time, such as those of two tracers.
        at
            A Series of times on the scale of `time`, indexed by person.

        Returns
        -------
        Forecast
            With a row for each of `at`, which is missing if none of their scans can be used.
            It is for the tracer of their last scan.
        """
        scans, person, time = self._prepare_scans(
            values, covariates, person, time, tracer, cohort, assume_comparable
        )
        at = pd.Series(at)
        is_invalid = ~at.index.isin(person) | at.index.duplicated()
        if is_invalid.any():
            raise InputError(
                f"at has duplicate ids, or ids without a scan: "
                f"{format_truncated_list(at.index[is_invalid])}. Index it by person, with one "
                "time for each."
            )
        visits = Visits.from_scans(self.model, scans, person, time)
        result = self.forecast_visits(visits, pd.Series(to_years(at, "at"), at.index))
        tables = (result.mean, result.low, result.high)
        return Forecast(*(table.reindex(at.index) for table in tables))

    def forecast_visits(self, visits: Visits, at: pd.Series) -> Forecast:
        """Forecast each of `visits.people` at their time in `at`, or else at their last scan."""
        last_rows = np.flatnonzero(np.diff(visits.person, append=-1))
        last_time = pd.Series(visits.time[last_rows], visits.people)
        target_time = at.reindex(visits.people).fillna(last_time)
        horizon = target_time - last_time
        is_too_far = horizon.abs() > MAX_FORECAST_YEARS
        if is_too_far.any():
            raise InputError(
                f"at is over {MAX_FORECAST_YEARS} years from the last scan of "
                f"{format_truncated_list(horizon.index[is_too_far])}. Give it on the scale of time."
            )
        z, margin = np.empty((2, len(last_rows), visits.z.shape[1]))
        labels = visits.get_person_subtypes()
        for label in np.unique(labels):
            parameters = self.parameters.subtypes.get(label, self.parameters)
            is_member = labels == label
            scans = visits.select_rows(is_member[visits.person]).to_observations(parameters.signs)
            years = scans.durations + horizon.to_numpy()[is_member]
            z[is_member], margin[is_member] = parameters.course.forecast(scans, years)
        adjustment = self.model.adjustment
        covariate_drift = np.outer(horizon, self.parameters.annual_covariate_drift)
        mean = visits.design[last_rows] @ adjustment.coefficients
        mean += covariate_drift + z * self.parameters.signs * adjustment.scale
        margin *= adjustment.scale
        tables = [
            self._label_features(values, visits.people)
            for values in (mean, mean - margin, mean + margin)
        ]
        harmonization = self.model.harmonization
        if harmonization:
            indices = visits.calibration_index[last_rows]
            tables = [harmonization.convert_values(item, indices, inverse=True) for item in tables]
        return Forecast(*tables)

    def predict_years(
        self,
        values: Any,
        covariates: Any = None,
        *,
        person: Any,
        time: Any,
        tracer: Any = None,
        cohort: Any = None,
        assume_comparable: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Estimate each scan's years since the first event, from all of its participant's scans.

        Parameters
        ----------
        values, covariates, person, time, tracer, cohort, assume_comparable
            As for `forecast`.

        Returns
        -------
        DataFrame
            By scan: `years` at a typical pace, its 95% interval `years_low` to `years_high`, and
            whether the fitted follow-up has `spanned` them. They are missing for a participant who
            is probably unaffected, and for a scan that fits no stage.
        """
        scans, person, time = self._prepare_scans(
            values, covariates, person, time, tracer, cohort, assume_comparable
        )
        visits = Visits.from_scans(self.model, scans, person, time)
        return self.tabulate_visits(visits, scans.values.index)[0]

    def tabulate_visits(self, visits: Visits, index: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return tables like `FittedTimeline.scans`, for the scans of `index`, and `people`."""
        people = self.estimate_people(visits)
        return (
            tabulate_scan_years(self.parameters, visits, people, index),
            tabulate_people(self.parameters, visits, people),
        )

    def estimate_people(self, visits: Visits) -> PersonEstimates:
        return self.parameters.course.estimate_people(visits.to_observations(self.parameters.signs))

    def _prepare_scans(
        self, values: Any, covariates: Any, person: Any, time: Any, *options: Any
    ) -> tuple[Scans, np.ndarray, np.ndarray]:
        """Validate the arguments of a prediction. `options` go to `prepare_comparable_scans`."""
        scans = self.model.prepare_comparable_scans(values, covariates, *options)
        return scans, *check_person_and_time(person, time, values, allow_equal_times=True)

    def compute_endpoints(
        self,
        values: Any,
        covariates: Any = None,
        *,
        person: Any,
        time: Any,
        tracer: Any = None,
        cohort: Any = None,
        assume_comparable: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Compute the endpoints of `plan_trial` that depend on the timeline.

        Parameters
        ----------
        values, covariates, person, time, tracer, cohort, assume_comparable
            As for `forecast`. Each participant's first scan is taken as their entry; of several at
            that time, the first row.

        Returns
        -------
        DataFrame
            By scan: `stage_weighted_composite` and `single_scan_years`. They are missing for a scan
            that fits no stage. `Model.compute_tau_summaries` gives `meta_temporal_suvr`.
        """
        scans, person, time = self._prepare_scans(
            values, covariates, person, time, tracer, cohort, assume_comparable
        )
        z = self.model.adjust_scans(scans)[0]
        misfit = self.model.stager.compute_misfit(z, self.model.get_noise_ratios(scans))
        rows = find_stageable_rows(scans, misfit)
        table = tabulate_endpoints(self.parameters, z[rows], person[rows], time[rows])
        return table.set_axis(rows).reindex(range(len(time))).set_axis(scans.values.index)

    def plan_trial(
        self,
        slowing: float = 0.25,
        years: float = 2,
        power: float = 0.8,
        *,
        dropout: float = 0,
        entry: Mapping[str, Any] | None = None,
        characteristics: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Tabulate the people needed for a two-arm trial with a scan at entry and one at the end.

        Parameters
        ----------
        slowing
            The fraction of everyone's pace that the treatment removes.
        years, power
            The trial's duration, and its power in a two-sided t test at the 5% level.
        dropout
            The fraction of the enrolled who have no scan at the end.
        entry
            Criteria that entrants must all meet: a label, a list of labels or an inclusive range,
            as in {"diagnosis": ["MCI"], "stage": (1, 16), "meta_temporal_suvr": (1.3, None)}. They
            need the result of `fit_timeline`. By default, each quarter of the stages is a trial.
        characteristics
            Further variables for `entry`, at the first scan and indexed by person. A `Cohort`
            brings its diagnosis, amyloid status, demographics and clinical scores.

        Returns
        -------
        DataFrame
            By `stages` at entry and `outcome`: the completers `per_arm`, with a 95% interval, the
            number `to_enroll` in each arm, and the number `to_screen` for both, given that
            `eligible` of `assessed` fitted people meet the criteria. `endpoint` names the column
            of the per-scan table. A row without sizes has the reason in `infeasible`.
        """
        design = TrialDesign(slowing, years, power, dropout)
        if entry:
            return tabulate_trials([self._select_entrants(entry, characteristics)], design)
        if characteristics is not None:
            raise UsageError("characteristics has no effect without entry. Give the criteria.")
        if isinstance(self.parameters.course, TabulatedCourse):
            return plan_tabulated_trial(self.model, self.parameters, design)
        return tabulate_trials(self.parameters.entry_groups, design)

    def _select_entrants(
        self, entry: Mapping[str, Any], characteristics: pd.DataFrame | None
    ) -> EntryGroup:
        raise UsageError(
            "entry needs the fitted people, whom a saved or a subtype's timeline does not hold. "
            "Call plan_trial on the result of fit_timeline."
        )

    def _label_features(self, table: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Label columns that follow the adjustment's features, and order them as `events`."""
        features = pd.Index(self.model.adjustment.features, tupleize_cols=False)
        return pd.DataFrame(table, index, features)[self.parameters.events.index]
