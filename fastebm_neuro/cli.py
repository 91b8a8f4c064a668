"""The commands: run a workflow, print its summary, and report an InputError in one line.

Workflows are imported inside functions, so that --help loads no scientific library.
"""

import io
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fastebm_neuro.config.command_line import (
    LEVELS,
    NO_OP_FLAGS,
    build_figures_parser,
    build_parser,
    format_flag,
    parse_options,
)
from fastebm_neuro.config.scope import check_explicit_options, find_changed_options
from fastebm_neuro.config.settings import DEFAULTS, Settings
from fastebm_neuro.config.settings_file import load_settings
from fastebm_neuro.exceptions import InputError, UnknownLevelError, UsageError, name_command_options
from fastebm_neuro.utils.interrupts import handle_interrupts
from fastebm_neuro.utils.parallel import configure_process
from fastebm_neuro.utils.text import format_count

if TYPE_CHECKING:
    from fastebm_neuro.estimators.model import Model
    from fastebm_neuro.workflows.group import GroupRun
    from fastebm_neuro.workflows.participant import ParticipantRun

log = logging.getLogger(__name__)

PRINTED_EVENT_COUNT = 8
INTERRUPTED_EXIT_CODE = 130


def run_command(argv: Sequence[str] | None) -> Any:
    """Run `fastebm-neuro`, and return the result of its workflow, or None for a dry run."""
    arguments = vars(build_parser().parse_args(argv))
    input_paths = arguments["input"]
    output_directory = arguments["output"]
    level = arguments["level"]
    base_settings = load_settings(arguments["config"]) if "config" in arguments else DEFAULTS
    explicit_options = parse_options(arguments)
    settings = replace(base_settings, **explicit_options)
    if level not in LEVELS:
        raise UnknownLevelError(f"LEVEL is group or participant, not {level!r}.")
    if level == "participant" and len(input_paths) > 1:
        raise UsageError(f"The participant level takes one INPUT, not {len(input_paths)}.")
    check_explicit_options(settings, level, explicit_options)
    _log_options(arguments, settings)

    if "dry_run" in arguments:
        return _print_dry_run(input_paths, level, settings)
    if level == "participant":
        return _run_participant_level(input_paths[0], output_directory, settings)
    if settings.calibrate:
        return _run_calibration(input_paths, output_directory, settings)
    return _run_group_level(input_paths, output_directory, settings)


def _log_options(arguments: dict[str, Any], settings: Settings) -> None:
    for name, flag in NO_OP_FLAGS.items():
        if name in arguments:
            log.info("%s has no effect: %s.", format_flag(name), flag.reason)
    if "verbose" in arguments:
        for name in find_changed_options(settings):
            log.info("%s = %r", format_flag(name), getattr(settings, name))


def _print_dry_run(input_paths: list[str], level: str, settings: Settings) -> None:
    from fastebm_neuro.workflows.group import preview_cohort
    from fastebm_neuro.workflows.participant import read_usable_scans

    if level == "group":
        cohort = preview_cohort(input_paths, settings)
        print(f"\n{cohort.build_summary().to_string()}")
    else:
        cohort, _ = read_usable_scans(input_paths[0], settings)
        print(f"{cohort.table['usable'].sum():7,} usable")
    print("\nThis was a dry run: nothing is fitted or written.")


def _run_participant_level(
    input_path: str, output_directory: str, settings: Settings
) -> "ParticipantRun":
    from fastebm_neuro.workflows.participant import run_participants

    result = run_participants(input_path, output_directory, settings)
    scans = format_count(result.cohort.table["usable"].sum(), "scan")
    print(f"\nWrote {scans} to {output_directory}.")
    if result.stages is not None:
        print("The stages are in tables/participants/stages.tsv.")
    if settings.pages:
        print("Each participant's page is sub-*.html.")
    return result


def _run_calibration(input_paths: list[str], output_directory: str, settings: Settings) -> "Model":
    from fastebm_neuro.workflows.calibration import run_calibration

    model = run_calibration(input_paths, output_directory, settings)
    print(f"\n{model.sources.round(2).to_string()}")
    print(f"\nThe new model is {output_directory}/model.json.")
    return model


def _run_group_level(
    input_paths: list[str], output_directory: str, settings: Settings
) -> "GroupRun":
    from fastebm_neuro.workflows.group import run_group

    result = run_group(input_paths, output_directory, settings)
    findings = result.findings
    if findings.no_order_reason:
        print(f"\n{findings.no_order_reason}")
    else:
        _print_first_events(result.model)
    summary_lines = [
        findings.abnormality_summary,
        findings.uncertainty_summary,
        *findings.subtype_summaries.values(),
        findings.unassigned_summary,
        findings.spread_summary,
        *findings.prognosis_summaries,
        *(str(answer) for answer in result.answers.values() if answer.grouping is not None),
        *(f"Warning: {warning}" for warning in findings.warnings),
    ]
    for line in filter(None, summary_lines):
        print(line)
    order_hint = "" if findings.no_order_reason else "; the order is in tables/regions.tsv"
    print(f"\nOutputs are in {output_directory}. Open report.html{order_hint}.")
    return result


def _print_first_events(model: "Model") -> None:
    from fastebm_neuro.data.titles import format_feature_title
    from fastebm_neuro.estimators.event_table import select_reached
    from fastebm_neuro.estimators.summaries import aggregate_by_region

    events = select_reached(aggregate_by_region(model.ranked, model.atlas))
    has_intervals = "rank_low" in events and events["rank_low"].notna().all()
    print("\nFirst events, with 95% rank intervals:" if has_intervals else "\nFirst events:")
    for name, event in events.head(PRINTED_EVENT_COUNT).iterrows():
        interval = f"{event['rank_low']:.0f} to {event['rank_high']:.0f}" if has_intervals else ""
        title = format_feature_title(model.atlas, name)
        print(f"{event['rank']:7.0f} {title:36} {interval}".rstrip())


def _run_figures_command(argv: Sequence[str] | None) -> None:
    arguments = vars(build_figures_parser().parse_args(argv))
    from fastebm_neuro.workflows.presentation import redraw

    redraw(arguments["output"], **parse_options(arguments))


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), flush=True)


@contextmanager
def _log_to_console() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("fastebm_neuro")
    previous_level = logger.level
    handler = _ConsoleHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def run_with_exit_code(command: Callable[[], object]) -> int:
    """Call `command` with its log on stdout, and turn an expected error into a line and a code."""
    configure_process()
    # joblib replaces a worker whose memory has grown, and no task is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    try:
        with handle_interrupts(), _log_to_console(), name_command_options():
            command()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_code
    except (MemoryError, BrokenExecutor):  # the latter if the system killed a worker
        print(
            "Error: Out of memory, or a worker process was killed. Request more memory, lower "
            "--n-jobs, or use a subset of the data.",
            file=sys.stderr,
        )
        return InputError.exit_code
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return INTERRUPTED_EXIT_CODE
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    return run_with_exit_code(lambda: run_command(argv))


def main_figures(argv: Sequence[str] | None = None) -> int:
    return run_with_exit_code(lambda: _run_figures_command(argv))
