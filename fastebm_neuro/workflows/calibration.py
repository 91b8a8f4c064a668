"""The group level with --calibrate: extend a saved model to the input's tracer or scanner."""

import logging
from dataclasses import replace
from pathlib import Path

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.model import Model, load
from fastebm_neuro.exceptions import OutputError, UsageError, format_option, prefix_errors
from fastebm_neuro.io.reader import InputPaths, list_input_paths, read_scans
from fastebm_neuro.io.writers.dataset import write_dataset_files, write_logs
from fastebm_neuro.io.writers.output_directory import (
    check_output_directory,
    replace_outputs_atomically,
)
from fastebm_neuro.io.writers.tables import build_calibration_tables, write_tables
from fastebm_neuro.preprocessing.applicability import check_options
from fastebm_neuro.preprocessing.selection import select_cohort
from fastebm_neuro.preprocessing.tracer_pairs import needs_pairs, select_pairs
from fastebm_neuro.workflows.run_log import log_exclusions, record_warnings

log = logging.getLogger(__name__)


def run_calibration(source: InputPaths, output: str | Path, settings: Settings) -> Model:
    """Write a model that also stages the input's tracer or scanner.

    Parameters
    ----------
    source
        As for `run_group`, with controls and patients, or with people who have both the new
        tracer and the model's.
    output
        The directory for the new model.json. It must not hold a fitted run.
    settings
        The command's options, of which `calibrate` names the model.

    Returns
    -------
    Model
        Its `sources` table gives the estimated calibration.
    """
    if not settings.calibrate:
        raise UsageError(f"{format_option('calibrate')} must name a model.json.")
    input_paths = list_input_paths(source)
    output_directory = Path(output)
    for path in input_paths:
        check_output_directory(output_directory, path)
    _check_no_model_is_lost(output_directory, Path(settings.calibrate))

    with record_warnings() as warnings:
        cohort, model = read_calibration_cohort(input_paths, settings)
        # One cohort without a name gets a calibration that serves all of the tracer's scans.
        if not settings.cohort and len(input_paths) == 1 and cohort.table["cohort"].nunique() < 2:
            cohort = _remove_cohort_name(cohort)
        with prefix_errors(cohort.scans.name):
            model = model.calibrate(cohort)

    log.info("Writing %s", output_directory)
    with replace_outputs_atomically(output_directory, is_outdated=lambda path: False) as directory:
        write_dataset_files(directory)
        write_logs(directory / "logs", input_paths, settings, cohort.scans, warnings)
        model.save(directory / "model.json")
        write_tables(directory / "tables", build_calibration_tables(cohort, model))
    return model


def read_calibration_cohort(source: InputPaths, settings: Settings) -> tuple[Cohort, Model]:
    """Load the model of `settings.calibrate`, and read and select the scans to calibrate it on."""
    assert settings.calibrate
    model = load(settings.calibrate)
    scans = read_scans(source, settings, model=model, needs_diagnosis=True)
    cohort = select_cohort(scans, settings)
    check_options(cohort.scans, settings, "group")
    if needs_pairs(cohort, model.tracers):
        cohort = select_pairs(cohort, model.tracers)
    log_exclusions(cohort)
    return cohort, model


def _check_no_model_is_lost(output_directory: Path, model_path: Path) -> None:
    has_fitted_run = (output_directory / "tables/regions.tsv").exists()
    if has_fitted_run or (output_directory / "model.json").resolve() == model_path.resolve():
        raise OutputError(
            f"{output_directory} holds a model that would be lost. Choose another output directory."
        )


def _remove_cohort_name(cohort: Cohort) -> Cohort:
    scans = cohort.scans
    source_metadata = {
        (tracer, ""): metadata for (tracer, _), metadata in scans.source_metadata.items()
    }
    scans = replace(scans, info=scans.info.assign(cohort=None), source_metadata=source_metadata)
    return replace(cohort, scans=scans)
