"""Fit a timeline to all of each person's scans."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.data.timed_scans import TimedScans
from fastebm_neuro.data.visits import format_time_remedy
from fastebm_neuro.estimators.arguments import (
    INHERIT,
    build_fit_scans,
    get_settings,
    pop_fit_keywords,
    resolve_fit_settings,
)
from fastebm_neuro.estimators.fit import apply_directions, fit
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.person_tables import (
    INCONSISTENT_FLAG,
    MIN_ADULT_AGE,
    STALLED_FLAG,
    build_interval_frame,
    tabulate_people,
    tabulate_scan_years,
)
from fastebm_neuro.estimators.subtypes import FittedSubtypes, fit_subtypes
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.estimators.trial_cohort import TrialCohort
from fastebm_neuro.estimators.trial_endpoints import META_TEMPORAL_SUVR
from fastebm_neuro.estimators.trial_entry import apply_criteria, tabulate_characteristics
from fastebm_neuro.estimators.visits import Visits, check_person_and_time
from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.feature_selection import select_abnormal_features
from fastebm_neuro.models.longitudinal import PersonEstimates
from fastebm_neuro.models.progression.em import State, TrainingSet
from fastebm_neuro.models.progression.timeline import date_events, fit_follow_up
from fastebm_neuro.models.trial_power import EntryGroup
from fastebm_neuro.preprocessing.covariates import find_unadjusted_follow_up
from fastebm_neuro.preprocessing.pooling import pool_cohort, pool_scans
from fastebm_neuro.utils.parallel import limit_blas_threads
from fastebm_neuro.utils.text import format_count

log = logging.getLogger(__name__)

MAX_FEATURES = 500


def fit_timeline(
    values: Any,
    is_control: Any = None,
    covariates: Any = None,
    *,
    person: Any = None,
    time: Any = None,
    subtypes: int | str | None = INHERIT,
    seed: int = INHERIT,
    **options: Any,
) -> "FittedTimeline":
    """Estimate the times of the events in years, from repeat scans.

    Parameters
    ----------
    values
        A `Cohort` from `select_cohort`, which brings its own controls, covariates, participants
        and times, and gives the command's result. Otherwise as for `fit`, with a row for every
        scan; the adjustment and the order are fitted to each participant's first.
    is_control, covariates
        As for `fit`. Omit them for a `Cohort`.
    person, time
        For each scan: the participant's id, and the acquisition time in years, such as the age.
        Omit them for a `Cohort`.
    subtypes
        As for `fit_subtypes`. Each then has a timeline of its own too. None fits one order, as does
        the default unless the settings of `values` ask for subtypes.
    seed, **options
        As for `fit`. For a `Cohort`, `check_every_scan` has the command's default.

    Returns
    -------
    FittedTimeline
        With the years in `events`, `scans` and `people`.

    Examples
    --------
    >>> study = fe.simulate.follow_up_cohort()
    >>> ids, age = study.people["person"], study.people["age"]
    >>> fe.fit_timeline(study.values, study.is_control, study.covariates, person=ids, time=age)
    """
    keywords = pop_fit_keywords(options) | {"subtypes": subtypes or None, "seed": seed}
    settings = resolve_fit_settings(get_settings(values), keywords)
    fit_model: Any = fit_subtypes if settings.requests_subtypes else fit
    if isinstance(values, Cohort):
        checks.check_no_controls(is_control)
        _check_cohort_arguments(options, covariates=covariates, person=person, time=time)
        cohort = pool_cohort(replace(values, scans=replace(values.scans, settings=settings)))
        options.setdefault("check_every_scan", not settings.as_published)
        return fit_cohort_time_scale(fit_model(cohort, **options), cohort)

    scans = build_fit_scans(
        values, covariates, options.pop("tracer", None), options.pop("cohort", None)
    )
    is_control = checks.to_control_mask(is_control, values)
    person, time = check_person_and_time(person, time, values)
    if (time % 1 == 0).all() and time.min() > MIN_ADULT_AGE:
        log.warning(
            "time holds whole years. If they are rounded ages or calendar years, the intervals "
            "are wrong by up to a year: give decimals."
        )
    scans = pool_scans(apply_directions(scans, options.get("direction")), is_control, person)
    observed_times = pd.Series(time)[scans.values.notna().any(axis=1).to_numpy()]
    first_rows = observed_times.groupby(person[observed_times.index]).idxmin().to_numpy()
    first_scans = replace(scans.select_rows(first_rows), settings=settings)
    model = fit_model(first_scans, is_control[first_rows], **options)
    return fit_time_scale(model, scans, person, time, first_rows)


def _check_cohort_arguments(options: dict[str, Any], **per_scan_arguments: Any) -> None:
    """Refuse per-scan arguments beside a `Cohort`, which chooses the follow-up scans itself."""
    names = [name for name, value in per_scan_arguments.items() if value is not None]
    names += [name for name in ("tracer", "cohort") if np.ndim(options.get(name, ""))]
    if names:
        raise UsageError(
            f"fit_timeline takes no per-scan {', '.join(names)} beside a Cohort, which has its "
            "own. Omit the argument, and choose the columns in the settings of read_scans."
        )


def fit_cohort_time_scale(model: FittedModel, cohort: Cohort) -> "FittedTimeline":
    """Fit the timeline of `model` to the follow-up in `cohort`, which must already be pooled."""
    for cause, scans in cohort.table[cohort.table["usable"]].groupby("time_error"):
        log.warning(
            "The timeline omits %s with no time, such as %s: %s. %s",
            format_count(len(scans), "repeat scan"),
            scans["location"].iloc[0],
            cause,
            format_time_remedy(),
        )
    timed = TimedScans.from_fitted_participants(cohort)
    first_rows = timed.table.index.get_indexer(model.preprocessed.values.index)
    characteristics = tabulate_characteristics(cohort).loc[model.preprocessed.values.index]
    person = timed.person.to_numpy()
    time = timed.time.to_numpy()
    return fit_time_scale(model, timed.scans, person, time, first_rows, characteristics)


def fit_time_scale(
    model: FittedModel,
    scans: Scans,
    person: np.ndarray,
    time: np.ndarray,
    first: np.ndarray,
    characteristics: pd.DataFrame | None = None,
) -> "FittedTimeline":
    """Fit the timeline of `model` to `scans`. `first` indexes the rows that it was fitted to.

    `characteristics` has a row for each of `first`, with variables for a trial's entry criteria.
    """
    if len(model.events) > MAX_FEATURES:
        raise InputError(f"A timeline takes up to {MAX_FEATURES:,} features. Use regions.")
    is_unadjusted = find_unadjusted_follow_up(
        model.adjustment.covariates, scans.covariates, person, first
    )
    for name, count in is_unadjusted.sum().items():
        if count:
            log.warning(
                "The timeline omits %s whose %s changed to or from a value that no control's "
                "first scan has, so its effect cannot be estimated.",
                format_count(count, "repeat scan"),
                name,
            )
    visits = Visits.from_scans(model, scans, person, time)
    visits = visits.select_rows(~is_unadjusted.any(axis=1).to_numpy()[visits.row_indices])
    with limit_blas_threads():
        parameters = _fit_parameters(model, visits, first[model.preprocessed.row_indices])
    estimates = parameters.course.estimate_people(visits.to_observations(parameters.signs))
    suvr = np.full(len(person), np.nan)
    if model.tau_cutoffs:
        suvr = model.compute_tau_summaries(scans)[META_TEMPORAL_SUVR].to_numpy(float)
    people = pd.DataFrame(characteristics, model.scans.index).set_axis(person[first])
    people["stage"] = model.scans["stage"].to_numpy(float, na_value=np.nan)
    if model.tau_cutoffs:
        people[META_TEMPORAL_SUVR] = suvr[first]
    entry_rows = pd.Index(visits.row_indices).get_indexer(first)
    is_staged = (entry_rows >= 0) & people["stage"].notna().to_numpy()
    trial_cohort = TrialCohort(
        model=model,
        parameters=parameters,
        visits=visits,
        people=people[is_staged],
        entry_rows=entry_rows[is_staged],
        suvr=suvr[visits.row_indices],
        is_consistent=~estimates.is_inconsistent[visits.person],
    )
    model_with_timeline = model.replace_fields(timeline_parameters=_add_entry_groups(trial_cohort))
    timeline = FittedTimeline(model_with_timeline, trial_cohort, estimates, scans.values.index)
    _log_flagged_people(timeline.people["flag"])
    if parameters.events["spanned"].sum() < 2:
        log.warning(
            "Too few people were followed near the first event, so the years of all later events "
            "are extrapolated, and the timeline has no curves. Add follow-up of early patients."
        )
    return timeline


def _add_entry_groups(cohort: TrialCohort) -> TimelineParameters:
    """Return the parameters with the summaries from which a saved timeline plans trials."""
    labels = cohort.visits.get_person_subtypes()[cohort.visits.person[cohort.entry_rows]]
    subtypes = {}
    for label, parameters in cohort.parameters.subtypes.items():
        members = replace(cohort, parameters=parameters, is_member=labels == label)
        subtypes[label] = replace(parameters, entry_groups=members.summarize_stage_windows())
    groups = cohort.summarize_stage_windows()
    return replace(cohort.parameters, entry_groups=groups, subtypes=subtypes)


def _log_flagged_people(flags: pd.Series) -> None:
    descriptions = {
        STALLED_FLAG: "no progression or a decrease over time, as under treatment",
        INCONSISTENT_FLAG: "inconsistent scans, which may be swapped or mislabelled",
    }
    for flag, description in descriptions.items():
        ids = flags.index[flags == flag]
        if len(ids):
            log.warning(
                "Flagged %d of %s participants for %s. Flagged participants are excluded from the "
                "fit of the timeline's curves.",
                len(ids),
                f"{len(flags):,}",
                description,
            )


def _fit_parameters(model: FittedModel, visits: Visits, fitted: np.ndarray) -> TimelineParameters:
    """`fitted` gives the input row of each of the scans that `model` was fitted to."""
    selection = model.preprocessed.feature_selection
    control_rows = fitted[selection.is_control]
    reached = selection.is_selected | _find_features_reached_later(model, visits, control_rows)
    if reached.sum() < 2 or not selection.is_selected.any():
        raise InputError("A timeline needs two features that the cohort has reached.")
    is_control, is_normal = (
        visits.average_by_person(np.isin(visits.row_indices, rows)) > 0
        for rows in (control_rows, fitted[selection.is_normal])
    )
    observations = visits.to_observations(selection.directions)
    data = TrainingSet(observations, is_control, is_normal).subsample()
    rng = np.random.default_rng(model.options.seed)
    state = fit_follow_up(model.progression, data, reached, rng)
    parameters = _summarize_state(model, state, visits, rng)
    if isinstance(model, FittedSubtypes) and model.subtype_progression:
        state = fit_follow_up(model.subtype_progression, data, reached, rng)
        labels = visits.get_person_subtypes()[visits.person]
        for label in model.subtypes:
            members = visits.select_rows(labels == label)
            subtype = state.select_subtypes([label - 1])
            try:
                parameters.subtypes[label] = _summarize_state(model, subtype, members, rng)
            except InputError as error:
                log.warning("Subtype %d has only the whole cohort's timeline. %s", label, error)
    return parameters


def _summarize_state(
    model: FittedModel, state: State, visits: Visits, rng: np.random.Generator
) -> TimelineParameters:
    directions = model.preprocessed.feature_selection.directions
    scans = visits.to_observations(directions)
    fit = date_events(state, scans, rng)
    years = fit.event_years
    margin = Z_CRITICAL_95 * fit.event_years_sd
    events = build_interval_frame("years", years, (years - margin).clip(0), years + margin)
    events["spanned"] = years <= fit.spanned_years[1]
    design_change = (visits.design[scans.last_rows] - visits.design[scans.first_rows]).sum(axis=0)
    drift = design_change @ model.adjustment.coefficients / scans.durations.sum()
    return TimelineParameters(
        events=model.preprocessed.to_feature_frame(events),
        course=fit.course,
        signs=directions,
        annual_covariate_drift=drift,
        spanned_years=fit.spanned_years,
        log_scale_sd=fit.log_scale_sd,
        follow_up_count=fit.follow_up_count,
        subtypes={},
    )


def _find_features_reached_later(
    model: FittedModel, visits: Visits, controls: np.ndarray
) -> np.ndarray:
    """By feature: whether the patients' last scans show a rise over the `controls`' scans."""
    is_control = np.isin(visits.row_indices, controls)
    is_last = np.diff(visits.person, append=-1) != 0
    is_patient = is_last & ~np.isin(visits.person, visits.person[is_control])
    rows = np.r_[np.flatnonzero(is_control), np.flatnonzero(is_patient)]
    z = visits.z[rows].astype(np.float32)
    design = visits.design[rows][:, model.adjustment.is_fixed_effect]
    return select_abnormal_features(
        z, is_control[rows], design, model.preprocessed.feature_selection.directions
    ).is_selected


class FittedTimeline(Timeline):
    """The result of `fit_timeline`: a `Timeline` that also holds the fitted scans.

    Attributes
    ----------
    scans
        By scan: the columns of `predict_years`.
    people
        By person: `pace` (1 is typical) and `onset`, the time of their first event, with 95%
        intervals. With one scan, the pace is the typical one and its interval everyone's. A person
        with a `flag` has no onset.
    """

    model: Model

    def __init__(
        self, model: Model, trial_cohort: TrialCohort, estimates: PersonEstimates, index: pd.Index
    ) -> None:
        assert model.timeline_parameters
        super().__init__(model, model.timeline_parameters)
        self.visits = trial_cohort.visits
        self._trial_cohort = trial_cohort
        self.scans = tabulate_scan_years(self.parameters, self.visits, estimates, index)
        self.people = tabulate_people(self.parameters, self.visits, estimates)

    def _select_entrants(
        self, entry: Mapping[str, Any], characteristics: pd.DataFrame | None
    ) -> EntryGroup:
        people = self._trial_cohort.people
        if characteristics is not None:
            ids = characteristics.index
            if ids.has_duplicates or not ids.isin(people.index).any():
                raise InputError(
                    "characteristics has duplicate ids, or none of a fitted person. Index it by "
                    "person, with one row for each."
                )
            people = pd.concat([people, characteristics.reindex(people.index)], axis=1)
        is_assessed, is_eligible = apply_criteria(people, entry)
        return self._trial_cohort.summarize_group(is_assessed, is_eligible)
