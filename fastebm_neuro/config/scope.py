"""Refuse or report the options that cannot take effect, by the conditions that they declare."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from fastebm_neuro.config.conditions import Condition, Policy
from fastebm_neuro.config.settings import DEFAULTS, OPTION_SPECS, Settings
from fastebm_neuro.exceptions import UsageError, format_option

log = logging.getLogger(__name__)


def format_condition(condition: Condition) -> str:
    return condition.description.format_map({name: format_option(name) for name in OPTION_SPECS})


def find_changed_options(settings: Settings) -> list[str]:
    """Return the names of the options whose value is not the default."""
    return [name for name in OPTION_SPECS if getattr(settings, name) != getattr(DEFAULTS, name)]


def check_explicit_options(settings: Settings, level: str, explicit_names: Collection[str]) -> None:
    """Raise UsageError for an inapplicable option that its `Policy` refuses.

    `explicit_names` were passed as flags or keywords. Those at their default value get a warning
    here, since `resolve_options` cannot tell them from unset ones.
    """
    changed_names = find_changed_options(settings)
    for condition, names in _group_by_unmet_condition(settings, level, changed_names).items():
        refused_names = [name for name in names if _is_refused(name, name in explicit_names)]
        if refused_names:
            pronoun = "it" if len(refused_names) == 1 else "them"
            message = _format_message(refused_names, condition)
            raise UsageError(f"{message} Remove {pronoun}, or meet that condition.")
    unchanged_names = [name for name in explicit_names if name not in changed_names]
    for condition, names in _group_by_unmet_condition(settings, level, unchanged_names).items():
        log.warning("%s", _format_message(names, condition))


def resolve_options(settings: Settings, level: str) -> Settings:
    """Warn about the inapplicable options of shared `settings`, and reset them in the result."""
    check_explicit_options(settings, level, ())
    unmet = _group_by_unmet_condition(settings, level, find_changed_options(settings))
    for condition, names in unmet.items():
        log.warning("%s", _format_message(names, condition))
    defaults = {name: getattr(DEFAULTS, name) for names in unmet.values() for name in names}
    return replace(settings, **defaults)


def warn_unmet(condition: Condition, settings: Settings, level: str = "group") -> None:
    """Warn about the otherwise applicable options that declare this condition on the data."""
    names = [
        name
        for name in find_changed_options(settings)
        if condition in OPTION_SPECS[name].conditions
        and not _find_unmet_condition(settings, level, name)
    ]
    if names:
        log.warning("%s", _format_message(names, condition))


def _is_refused(name: str, is_explicit: bool) -> bool:
    policy = OPTION_SPECS[name].policy
    return policy is Policy.REFUSE or (policy is Policy.REFUSE_EXPLICIT and is_explicit)


def _find_unmet_condition(settings: Settings, level: str, name: str) -> Condition | None:
    for condition in OPTION_SPECS[name].conditions:
        if condition.is_met and not condition.is_met(level, settings):
            return condition
    return None


def _group_by_unmet_condition(
    settings: Settings, level: str, names: Sequence[str]
) -> dict[Condition, list[str]]:
    groups = defaultdict(list)
    for name in names:
        if condition := _find_unmet_condition(settings, level, name):
            groups[condition].append(name)
    return groups


def _format_message(names: Sequence[str], condition: Condition) -> str:
    predicate = "has no effect: it applies" if len(names) == 1 else "have no effect: they apply"
    subject = ", ".join(map(format_option, names))
    return f"{subject} {predicate} only {format_condition(condition)}."
