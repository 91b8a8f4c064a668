"""Check the options whose effect depends on the scans that were read."""

import logging
from dataclasses import replace

from fastebm_neuro.config.conditions import HAS_AMYLOID_STATUS, HAS_REGIONS
from fastebm_neuro.config.scope import (
    find_changed_options,
    resolve_options,
    warn_unmet,
)
from fastebm_neuro.config.settings import (
    DEFAULTS,
    FIT_OPTIONS,
    READING_AND_FEATURE_OPTIONS,
    Settings,
)
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.exceptions import (
    UsageError,
    format_option,
    format_suggestion,
    format_truncated_list,
)

log = logging.getLogger(__name__)

# The options that only `read_scans` can apply
READER_OPTIONS = {
    *READING_AND_FEATURE_OPTIONS,
    *("participant_label", "session_label", "bids_filter_file", "cohort", "amyloid_window"),
}


def check_options(scans: Scans, settings: Settings, level: str) -> None:
    """Refuse or report every option that has no effect at this `level` or on these `scans`."""
    settings = resolve_options(settings, level)
    _check_categorical(scans, settings)
    if "measure" not in scans.metadata:
        warn_unmet(HAS_REGIONS, settings, level)
    if "amyloid" not in scans.info or scans.info["amyloid"].isna().all():
        warn_unmet(HAS_AMYLOID_STATUS, settings, level)


def attach_settings(scans: Scans, settings: Settings) -> tuple[Scans, Settings]:
    """Return `scans` with the settings for selection and fitting, and those settings.

    `settings` replace the ones that `scans` carry, unless the argument was omitted (`DEFAULTS`).
    """
    if scans.settings and settings is DEFAULTS:
        settings = scans.settings
    elif scans.settings:
        _check_replacement(scans.settings, settings)
    if not (settings.model or settings.calibrate):  # otherwise the model sets the covariates
        _check_categorical(scans, settings)
    return replace(scans, settings=settings), settings


def _check_replacement(previous: Settings, settings: Settings) -> None:
    changed_names = find_changed_options(settings)
    late_names = [
        name
        for name in changed_names
        if name in READER_OPTIONS and getattr(settings, name) != getattr(previous, name)
    ]
    if late_names:
        raise UsageError(
            f"settings changes {format_truncated_list(late_names)}, which only read_scans applies. "
            "Pass the same settings to read_scans."
        )
    reset_names = [
        name
        for name in find_changed_options(previous)
        if name in FIT_OPTIONS and name not in changed_names
    ]
    if reset_names:
        log.warning(
            "The settings passed to select_cohort reset %s to the default.",
            format_truncated_list(reset_names, 12),
        )


def _check_categorical(scans: Scans, settings: Settings) -> None:
    covariate_names = list(scans.covariates.columns)
    option = format_option("categorical")
    for name in settings.categorical:
        if normalize_label(name) not in map(normalize_label, covariate_names):
            raise UsageError(
                f"{option} names {name}, which is not a covariate"
                f"{format_suggestion(name, covariate_names)}. Add it to "
                f"{format_option('covariates')}, or remove it from {option}."
            )
        if normalize_label(name) == "age":
            raise UsageError(
                f"{option} names {name}, which is always numeric. For age bands, give their "
                "column another name."
            )
