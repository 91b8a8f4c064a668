"""Run the validation analyses that a group run's data and settings allow."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from fastebm_neuro import validation
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.timed_scans import TimedScans
from fastebm_neuro.estimators.fit_timeline import FittedTimeline
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.preprocessing.covariates import find_unadjusted_follow_up
from fastebm_neuro.validation import Answer

log = logging.getLogger(__name__)

Analyses = dict[str, Callable[[], Answer]]  # by the name of their table
MAX_FILE_LABEL_LENGTH = 40


def run_analyses(
    cohort: Cohort,
    model: FittedModel,
    stages: pd.DataFrame,
    timeline: FittedTimeline | None,
    comparison_model: Model | None,
    settings: Settings,
) -> dict[str, Answer]:
    """Return the answers by table name. `stages` has a row for each usable scan.

    An analysis that the data do not support is skipped, with a warning unless it is a default one.
    """
    if not model.order:
        return {}
    answers = {}
    for name, run_analysis in _list_default_analyses(cohort, model, stages).items():
        with suppress(InputError):
            answers[name] = run_analysis()
    requested_analyses = _list_group_comparisons(cohort, model, timeline, settings)
    if settings.validate:
        log.info("Validating")
        requested_analyses |= _list_refit_analyses(cohort, model, timeline, settings)
    if comparison_model:
        requested_analyses["comparison"] = partial(validation.compare, model, comparison_model)
    for name, run_analysis in requested_analyses.items():
        try:
            answers[name] = run_analysis()
        except InputError as error:
            log.warning("Skipped the analysis %s: %s", name, error)
    return answers


def get_group_file_labels(settings: Settings) -> dict[str, str]:
    """Map each grouping variable of `settings.groups` to its label in file names."""
    return {
        variable: normalize_label(variable)[:MAX_FILE_LABEL_LENGTH] or "group"
        for variable in settings.groups
    }


def _list_default_analyses(cohort: Cohort, model: FittedModel, stages: pd.DataFrame) -> Analyses:
    fitted_scans = cohort.table[cohort.table["in_fit"]]
    staged_scans = cohort.table.loc[stages.index]
    is_unadjusted = find_unadjusted_follow_up(
        model.adjustment.covariates,
        cohort.scans.covariates.loc[staged_scans.index],
        staged_scans["person"].to_numpy(),
        np.flatnonzero(staged_scans["in_fit"]),
    )
    # As in Table 1 and the timeline, follow-up is that of the fitted participants.
    is_fitted_person = staged_scans["person"].isin(fitted_scans["person"].drop(model.left_out))
    times = staged_scans["time"].where(is_fitted_person & ~is_unadjusted.any(axis=1))
    clinical_scores = cohort.reader_output.clinical.loc[fitted_scans.index]
    analyses: Analyses = {
        "reference": partial(validation.reference_group, model, fitted_scans["amyloid"]),
        "follow_up": partial(validation.follow_up, stages, staged_scans["person"], times),
        "stage_meaning": partial(
            validation.stage_meaning, model, cohort.diagnostic_groups, clinical_scores
        ),
        "laterality": partial(validation.laterality, model),
    }
    if model.data.get("measure") == "suvr":
        analyses["braak"] = partial(validation.braak, model)
    return analyses


def _list_group_comparisons(
    cohort: Cohort, model: FittedModel, timeline: FittedTimeline | None, settings: Settings
) -> Analyses:
    fitted_scans = cohort.table[cohort.table["in_fit"]]
    analyses: Analyses = {}
    if len(model.sources) > 1:
        analyses["sources"] = partial(validation.sources_agree, model)
    for variable, file_label in get_group_file_labels(settings).items():
        labels = cohort.get_group_labels(variable)[fitted_scans.index]
        analyses[f"order_by_{file_label}"] = partial(
            validation.group_order, model, labels, variable
        )
        if timeline:
            # Every follow-up scan takes the label of the participant's fitted scan.
            labels_by_person = labels.set_axis(fitted_scans["person"])
            visit_labels = labels_by_person.reindex(cohort.table["person"][timeline.scans.index])
            analyses[f"pace_by_{file_label}"] = partial(
                validation.group_pace, timeline, visit_labels.to_numpy(), variable
            )
    return analyses


def _list_refit_analyses(
    cohort: Cohort, model: FittedModel, timeline: FittedTimeline | None, settings: Settings
) -> Analyses:
    n_jobs = settings.n_jobs
    # The regions outside the fit are not harmonized across sources.
    extra_regions = None if model.harmonization else cohort.reader_output.extra_regions
    analyses: Analyses = {
        "bootstrap": partial(validation.bootstrap, model, settings.bootstraps, n_jobs=n_jobs),
        "held_out": partial(validation.held_out, model, n_jobs=n_jobs),
        "as_published": partial(validation.against_published, model),
        "sensitivity": partial(validation.sensitivity, model, extra_regions, n_jobs=n_jobs),
    }
    sites = cohort.table["site"][cohort.table["in_fit"]]
    if sites.nunique() > 1:
        analyses["sites"] = partial(validation.leave_site_out, model, sites, n_jobs=n_jobs)
    if timeline:
        analyses["forecasts"] = partial(_validate_forecasts, cohort, settings.seed)
    return analyses


def _validate_forecasts(cohort: Cohort, seed: int) -> Answer:
    timed_scans = TimedScans.from_fitted_participants(cohort)
    table = timed_scans.table
    is_fitted_control = table["is_control"] & table["in_fit"]
    return validation.held_out_forecasts(
        timed_scans.scans,
        is_fitted_control.groupby(table["person"]).transform("any"),
        person=timed_scans.person,
        time=timed_scans.time,
        seed=seed,
    )
