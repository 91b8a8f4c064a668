"""The log messages of a run, and the record of its warnings."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.exclusions import NO_SCAN_REASON
from fastebm_neuro.utils.text import format_count, pluralize

log = logging.getLogger(__name__)


class _WarningRecorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self.messages:
            self.messages.append(record.getMessage())


@contextmanager
def record_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the package's distinct warnings, to save with the outputs."""
    logger = logging.getLogger("fastebm_neuro")
    recorder = _WarningRecorder()
    logger.addHandler(recorder)
    try:
        yield recorder.messages
    finally:
        logger.removeHandler(recorder)


def log_count(count: int, description: str) -> None:
    """Log a right-aligned count, so that consecutive lines form a table."""
    log.info("%7s %s", f"{count:,}", description)


def log_exclusions(cohort: Cohort) -> None:
    """Log the number of scans read, of those excluded for each reason, and of ignored cells."""
    counts = cohort.count_exclusions()
    if row_count := counts.pop(NO_SCAN_REASON, 0):
        log_count(row_count, f"{pluralize('row', row_count)} with {NO_SCAN_REASON.text}")
    scan_count = len(cohort.table) - row_count
    log_count(scan_count, f"{pluralize('scan', scan_count)} read")
    for reason, count in counts.items():
        log_count(count, f"excluded: {reason.text}")
    ignored_count = len(cohort.reader_output.ignored_cells)
    if ignored_count:
        log.warning(
            "Impossible values and missing-value codes are treated as missing (%d). They are "
            "listed in ignored_cells.tsv.",
            ignored_count,
        )


def log_fitted_groups(cohort: Cohort) -> None:
    """Log the number of fitted controls and patients, by diagnosis."""
    groups = cohort.diagnostic_groups
    controls = _format_group_sizes(groups[cohort.is_control])
    patients = _format_group_sizes(groups[~cohort.is_control])
    log_count(len(groups), f"in the fit (controls: {controls}; patients: {patients})")


def log_unstaged_scans(stages: pd.DataFrame) -> None:
    for flag, count in stages["flag"].value_counts().items():
        log.warning("No stage for %d of %s: %s.", count, format_count(len(stages), "scan"), flag)


def _format_group_sizes(groups: pd.Series) -> str:
    return ", ".join(f"{size:,} {name}" for name, size in groups.value_counts().items()) or "none"
