"""The participant level: each scan's regional values and, given a model, its stage."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fastebm_neuro.config.settings import DEFAULTS, Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.model import Model, load
from fastebm_neuro.io.reader import read_scans
from fastebm_neuro.io.writers.bids_paths import format_entity
from fastebm_neuro.io.writers.clock_tables import build_clock_columns
from fastebm_neuro.io.writers.dataset import write_dataset_files, write_logs
from fastebm_neuro.io.writers.files import write_text
from fastebm_neuro.io.writers.manifest import compute_checksum
from fastebm_neuro.io.writers.output_directory import (
    check_output_directory,
    replace_outputs_atomically,
)
from fastebm_neuro.io.writers.participant_job import ParticipantJob
from fastebm_neuro.io.writers.scan_tables import build_scan_table
from fastebm_neuro.io.writers.trial_columns import build_endpoint_columns
from fastebm_neuro.preprocessing.applicability import check_options
from fastebm_neuro.preprocessing.compatibility import check_comparable
from fastebm_neuro.preprocessing.selection import select_usable_scans
from fastebm_neuro.utils.progress import track_progress
from fastebm_neuro.workflows.clocks import predict_clock_years
from fastebm_neuro.workflows.forecasts import compute_forecasts
from fastebm_neuro.workflows.run_log import log_exclusions, log_unstaged_scans, record_warnings
from fastebm_neuro.workflows.staged_visits import estimate_staged_visits

log = logging.getLogger(__name__)

MODEL_CHECKSUM_LENGTH = 12


@dataclass(frozen=True)
class ParticipantRun:
    """The results of `run_participants`. `stages` has a row for each usable scan, or is None."""

    cohort: Cohort
    stages: pd.DataFrame | None


def run_participants(
    source: str | Path, output: str | Path, settings: Settings = DEFAULTS
) -> ParticipantRun:
    """Write each usable scan's values and, given a model, its stage.

    Parameters
    ----------
    source
        A directory of downloads or derivatives, or one table.
    output
        The output directory. Runs for different participants may share it.
    settings
        The command's options.

    Returns
    -------
    ParticipantRun
        The `cohort`, and the `stages` if `settings.model` names a model.
    """
    input_path = Path(source)
    output_directory = Path(output)
    check_output_directory(output_directory, input_path)

    stages = None
    staging = None
    visits = None
    scan_table = None
    descriptions: dict[str, str] = {}
    with record_warnings() as warnings:
        cohort, model = read_usable_scans(source, settings)
        if model and settings.model:
            staging = model.stage_scans(cohort.usable, settings.assume_comparable)
            model_checksum = compute_checksum(settings.model)[:MODEL_CHECKSUM_LENGTH]
            stages = staging.table.assign(model=model_checksum)
            staging = replace(staging, table=stages)
            log_unstaged_scans(stages)
            visits = estimate_staged_visits(cohort, model.timeline, stages)
            scan_table = build_scan_table(
                cohort,
                staging,
                visits.years if visits else None,
                build_endpoint_columns(cohort, staging, model.timeline),
                _compute_tau_summaries(cohort, model, settings),
            )
            columns, descriptions = build_clock_columns(predict_clock_years(cohort, model.clocks))
            scan_table = scan_table.join(columns)
        forecasts = compute_forecasts(cohort, model, stages, visits, settings)
    pages: Iterable[tuple[str, str]] = []
    if settings.pages and model and staging:
        from fastebm_neuro.workflows.pages import build_participant_pages  # slow to import

        pages = build_participant_pages(cohort, model, staging, visits, forecasts)

    log.info("Writing %s", output)
    job = ParticipantJob(
        cohort, staging, scan_table, descriptions, forecasts, input_path, output_directory, settings
    )
    with replace_outputs_atomically(output_directory, job.is_outdated) as directory:
        write_dataset_files(directory)
        write_logs(directory / job.log_path, [input_path], settings, cohort.scans, warnings)
        job.write_results(directory)
        for participant_id, html in track_progress(pages, "Writing pages"):
            write_text(directory / f"{format_entity('sub', participant_id)}.html", html)
    return ParticipantRun(cohort, stages)


def read_usable_scans(source: str | Path, settings: Settings) -> tuple[Cohort, Model | None]:
    """Read and select the scans, and check them against the model of `settings.model`, if any."""
    model = load(settings.model) if settings.model else None
    scans = read_scans(source, settings, model=model, for_fit=False)
    check_options(scans, settings, "participant")
    cohort = select_usable_scans(scans, settings, model.tracers if model else [])
    if model:
        _check_comparable(model, cohort, settings)
    log_exclusions(cohort)
    return cohort, model


def _compute_tau_summaries(cohort: Cohort, model: Model, settings: Settings) -> pd.DataFrame | None:
    """Return None if the model has no cut-offs, unless `settings` has some: that is an error."""
    if not (model.tau_cutoffs or settings.tau_cutoffs):
        return None
    return model.compute_tau_summaries(
        cohort.usable,
        tau_cutoffs=settings.tau_cutoffs,
        assume_comparable=settings.assume_comparable,
    )


def _check_comparable(model: Model, cohort: Cohort, settings: Settings) -> None:
    check_comparable(model.data, model.harmonization, cohort.usable, settings.assume_comparable)
    if model.harmonization:  # each source was checked against its own calibration
        return
    model_metadata = dict(model.data)
    scan_metadata = dict(cohort.usable.effective_metadata)
    for name in ("tracer", "reference", "pvc"):
        if model_metadata.get(name) != scan_metadata.get(name):
            log.warning(
                "The model's %s is %s, and that of these scans is %s. The stages are valid only "
                "if the two are comparable.",
                name,
                model_metadata.get(name, "not stated"),
                scan_metadata.get(name, "not stated"),
            )
