"""Check the arguments of the Python API, and combine them with what the scans carry."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from fastebm_neuro.config.scope import check_explicit_options, resolve_options
from fastebm_neuro.config.settings import DEFAULTS, FIT_OPTIONS, Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.exceptions import UsageError, format_truncated_list


class _Inherit:
    def __repr__(self) -> str:
        return "<from settings>"


# The default of a keyword that the scans' settings supply. None is a valid value for several.
INHERIT: Any = _Inherit()


def get_settings(values: Any) -> Settings:
    """Return the settings that a `Cohort` or `Scans` carries, or else the defaults."""
    scans = values.scans if isinstance(values, Cohort) else values
    return (isinstance(scans, Scans) and scans.settings) or DEFAULTS


def resolve_fit_settings(inherited: Settings, keywords: Mapping[str, Any]) -> Settings:
    """Override the `FIT_OPTIONS` of `inherited` with `keywords`, and check that each applies."""
    explicit = {name: value for name, value in keywords.items() if value is not INHERIT}
    settings = Settings(**{name: getattr(inherited, name) for name in FIT_OPTIONS} | explicit)
    # Wrappers such as the estimator pass every keyword, so a default value is not reported.
    changed_names = [name for name in explicit if explicit[name] != getattr(DEFAULTS, name)]
    check_explicit_options(settings, "group", changed_names)
    return resolve_options(settings, "group")


def pop_fit_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the `FIT_OPTIONS` from `options`, and return them."""
    return {name: options.pop(name) for name in FIT_OPTIONS if name in options}


def parse_assumptions(assume_comparable: str | Iterable[str]) -> tuple[str, ...]:
    """Validate `assume_comparable` as the command's option is validated."""
    names = [assume_comparable] if isinstance(assume_comparable, str) else assume_comparable
    return Settings(assume_comparable=tuple(names)).assume_comparable


def build_fit_scans(values: Any, covariates: Any, tracer: Any, cohort: Any) -> Scans:
    """Call `Scans.of`, and refuse `covariates` that are a strict subset of the scans' own.

    The caller would expect such a subset to narrow the adjustment, which it does not.
    """
    scans = Scans.of(values, covariates, tracer, cohort)
    if isinstance(values, Scans) and covariates is not None:
        given_keys = set(map(normalize_label, pd.DataFrame(covariates).columns))
        if given_keys < set(map(normalize_label, values.covariates)):
            omitted_names = [
                name for name in values.covariates if normalize_label(name) not in given_keys
            ]
            raise UsageError(
                f"covariates omits {format_truncated_list(omitted_names)}, which {values.name} has "
                "and a fit would adjust for. Choose the covariates in the settings of read_scans."
            )
    return scans
