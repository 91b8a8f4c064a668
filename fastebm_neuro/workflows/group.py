"""The group level: fit a model to a cohort."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fastebm_neuro.config.conditions import HAS_ORDER, HAS_TAU_CUTOFFS, HAS_TIMELINE
from fastebm_neuro.config.scope import resolve_options, warn_unmet
from fastebm_neuro.config.settings import DEFAULTS, Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.exclusions import MISFIT_REASON
from fastebm_neuro.estimators.arguments import get_settings
from fastebm_neuro.estimators.fit import fit
from fastebm_neuro.estimators.fit_timeline import FittedTimeline, fit_cohort_time_scale
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.spread import Spread
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.estimators.subtypes import fit_subtypes
from fastebm_neuro.estimators.trial_entry import check_criteria
from fastebm_neuro.exceptions import InputError, UsageError, format_option, prefix_errors
from fastebm_neuro.io.reader import InputPaths, list_input_paths, read_scans
from fastebm_neuro.io.writers import tables
from fastebm_neuro.io.writers.bids_paths import PARTICIPANT_TABLES_PATH, is_participant_file
from fastebm_neuro.io.writers.clock_tables import add_clock_tables, build_lag_tables
from fastebm_neuro.io.writers.dataset import write_dataset_files, write_logs
from fastebm_neuro.io.writers.output_directory import (
    check_output_directory,
    replace_outputs_atomically,
)
from fastebm_neuro.io.writers.scale_tables import build_manuscript_table, build_scale_tables
from fastebm_neuro.io.writers.spread_tables import build_spread_tables
from fastebm_neuro.plotting.rank_scale import choose_cutoffs, get_colormap
from fastebm_neuro.preprocessing.applicability import check_options
from fastebm_neuro.preprocessing.pooling import pool_cohort
from fastebm_neuro.preprocessing.selection import count_people_with_other_tracers, select_cohort
from fastebm_neuro.reporting.findings import Findings
from fastebm_neuro.reporting.saved_run import PendingRun, SavedRun
from fastebm_neuro.utils.parallel import use_dask_cluster
from fastebm_neuro.utils.text import pluralize
from fastebm_neuro.validation import Answer
from fastebm_neuro.validation.comparison import load_run_model
from fastebm_neuro.workflows.analyses import get_group_file_labels, run_analyses
from fastebm_neuro.workflows.calibration import read_calibration_cohort
from fastebm_neuro.workflows.clocks import align_clocks, fit_cohort_clocks
from fastebm_neuro.workflows.presentation import (
    check_map_options,
    start_drawing_workers,
    start_order_figures,
    write_presentation,
)
from fastebm_neuro.workflows.prognosis import assess_cohort_prognosis
from fastebm_neuro.workflows.run_log import (
    log_count,
    log_exclusions,
    log_fitted_groups,
    record_warnings,
)
from fastebm_neuro.workflows.spread import load_connectomes, try_fit_spread

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupRun:
    """The results of `run_group`. `stages` has a row for each usable scan, fitted or not."""

    cohort: Cohort
    model: FittedModel
    stages: pd.DataFrame
    answers: dict[str, Answer]
    findings: Findings
    timeline: FittedTimeline | None
    spread: Spread | None


def run_group(source: InputPaths, output: str | Path, settings: Settings = DEFAULTS) -> GroupRun:
    """Read, select, adjust, fit and stage, then write the derivative.

    Parameters
    ----------
    source
        A directory of downloads or derivatives, or one table; or a list of them, each a cohort.
    output
        The output directory. An earlier run's files there are replaced atomically.
    settings
        The command's options.

    Returns
    -------
    GroupRun
        The `cohort`, `model`, `stages`, `answers` and `findings`, and any `timeline` and `spread`.
    """
    if settings.calibrate:
        raise UsageError("run_group does not take settings.calibrate. Call run_calibration.")
    input_paths = list_input_paths(source)
    output_directory = Path(output)
    for path in input_paths:
        # The participant level's output directory may be both the input and the output.
        is_participant_output = (path / PARTICIPANT_TABLES_PATH).is_dir()
        check_output_directory(output_directory, None if is_participant_output else path)

    with ExitStack() as stack:
        with record_warnings() as warnings:
            cohort = _read_cohort(source, settings)
            start_drawing_workers(settings)
            comparison_model = _check_options_before_fit(cohort, settings)
            connectomes = load_connectomes(cohort, settings)
            clocks = fit_cohort_clocks(cohort, settings)
            model = _fit_model(cohort)
            model_tables = _build_model_tables(model)
            pending_run = PendingRun(output_directory, model, settings, tables=model_tables)
            order_figures = stack.enter_context(start_order_figures(pending_run, settings))
            staging = _stage_usable_scans(model, cohort)
            timeline = _try_fit_timeline(model, cohort)
            _check_options_after_fit(model, timeline, settings)
            clocks = align_clocks(clocks, timeline)
            spread = try_fit_spread(model, connectomes, settings.seed)
            prognosis_tables = assess_cohort_prognosis(cohort, model, settings)
            with use_dask_cluster(settings.scheduler if settings.validate else None):
                answers = run_analyses(
                    cohort, model, staging.table, timeline, comparison_model, settings
                )
        if len(model.left_out):
            log_count(len(model.left_out), f"excluded: {MISFIT_REASON.text}")
            cohort = cohort.exclude_scans(model.left_out, MISFIT_REASON)

        log.info("Writing %s", output)
        saved_model = timeline.model if timeline else model
        if clocks:
            saved_model = saved_model.add_clocks(*(item.clock for item in clocks))
        output_tables = _build_tables(cohort, model, staging, timeline, answers, settings)
        output_tables |= model_tables
        output_tables |= build_spread_tables(cohort, spread)
        output_tables |= prognosis_tables
        output_tables |= build_lag_tables(cohort.scans.features, timeline)
        output_tables = add_clock_tables(output_tables, clocks)
        with replace_outputs_atomically(output_directory, _is_group_file) as directory:
            write_dataset_files(directory)
            write_logs(directory / "logs", input_paths, settings, cohort.scans, warnings)
            saved_model.save(directory / "model.json")
            tables.write_tables(directory / "tables", output_tables)
            run = SavedRun(directory, saved_model, settings)
            findings = write_presentation(run, directory, settings, order_figures)
    return GroupRun(cohort, model, staging.table, answers, findings, timeline, spread)


def preview_cohort(source: InputPaths, settings: Settings) -> Cohort:
    """Select the cohort and check the options as `run_group` or `run_calibration` would."""
    if settings.calibrate:
        cohort, _ = read_calibration_cohort(source, settings)
    else:
        cohort = _read_cohort(source, settings)
        _check_options_before_fit(cohort, settings)
        load_connectomes(cohort, settings)
    return cohort


def _read_cohort(source: InputPaths, settings: Settings) -> Cohort:
    """Read, select and pool the scans, and log the counts."""
    settings = resolve_options(settings, "group")
    scans = read_scans(source, settings)
    check_options(scans, settings, "group")
    cohort = select_cohort(scans, settings)
    with prefix_errors(cohort.scans.name):
        cohort = pool_cohort(cohort)
    log_exclusions(cohort)
    log_fitted_groups(cohort)
    unpooled_count = 0 if settings.tracer else count_people_with_other_tracers(cohort, settings)
    if unpooled_count:
        option = format_option("tracer", "all")
        noun = pluralize("participant", unpooled_count)
        log_count(unpooled_count, f"more {noun} with another tau tracer, which {option} would pool")
    return cohort


def _check_options_before_fit(cohort: Cohort, settings: Settings) -> Model | None:
    """Refuse the options that would fail after the fit, and load `settings.compare`, if set."""
    choose_cutoffs(settings.cutoffs, cohort.values.shape[1])
    get_colormap(settings.colormap)
    if settings.trial_entry:
        with prefix_errors(format_option("trial_entry")):
            check_criteria(cohort, settings.trial_entry)
    return load_run_model(settings.compare) if settings.compare else None


def _check_options_after_fit(
    model: FittedModel, timeline: FittedTimeline | None, settings: Settings
) -> None:
    """Warn about the options that need a result which the fit did not give."""
    if not model.order:
        warn_unmet(HAS_ORDER, settings)
    if not model.tau_cutoffs:
        warn_unmet(HAS_TAU_CUTOFFS, settings)
    if not timeline:
        warn_unmet(HAS_TIMELINE, settings)
    check_map_options(model, settings)


def _fit_model(cohort: Cohort) -> FittedModel:
    scan_count, feature_count = cohort.values.shape
    log.info("Fitting %s scans by %s features", f"{scan_count:,}", f"{feature_count:,}")
    settings = get_settings(cohort)
    fit_function = fit_subtypes if settings.requests_subtypes else fit
    with prefix_errors(cohort.scans.name):
        return fit_function(cohort, check_every_scan=not settings.as_published)


def _stage_usable_scans(model: FittedModel, cohort: Cohort) -> StagingResult:
    """Stage the fitted scans and the other usable ones. Only the fitted have a `score`."""
    is_unfitted = cohort.table["usable"] & ~cohort.table["in_fit"]
    unfitted_staging = model.stage_scans(cohort.scans.select_rows(is_unfitted.to_numpy()))
    staging = StagingResult.concatenate([model.staging_result, unfitted_staging])
    staging.table.insert(0, "score", model.scans["score"])
    return staging


def _try_fit_timeline(model: FittedModel, cohort: Cohort) -> FittedTimeline | None:
    """Fit the timeline in years, or return None if the repeat scans do not support one."""
    if not model.order:
        return None
    if cohort.table["person"][cohort.table["usable"]].is_unique:
        log.info("No timeline in years: no participant has a second scan.")
        return None
    try:
        timeline = fit_cohort_time_scale(model, cohort)
    except InputError as error:
        log.info("No timeline in years. %s", error)
        return None
    log_count(
        timeline.parameters.follow_up_count, "affected participants with follow-up in the timeline"
    )
    return timeline


def _build_model_tables(model: FittedModel) -> tables.Tables:
    """Build the tables that the figures of the order read."""
    return (
        tables.build_order_tables(model)
        | tables.build_feature_tables(model)
        | tables.build_subtype_tables(model)
    )


def _build_tables(
    cohort: Cohort,
    model: FittedModel,
    staging: StagingResult,
    timeline: FittedTimeline | None,
    answers: dict[str, Answer],
    settings: Settings,
) -> tables.Tables:
    return (
        tables.build_input_tables(cohort, model)
        | tables.build_cohort_tables(cohort, model, get_group_file_labels(settings))
        | tables.build_stage_tables(cohort, model, staging, timeline)
        | build_scale_tables(cohort, model)
        | build_manuscript_table(model, timeline)
        | tables.build_validation_tables(answers)
        | (tables.build_timeline_tables(cohort, timeline, settings) if timeline else {})
    )


def _is_group_file(path: str) -> bool:
    return not is_participant_file(path)
