"""The conditions under which an option takes effect. Each field of `Settings` lists its own."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from fastebm_neuro.models.methods import METHODS

if TYPE_CHECKING:
    from fastebm_neuro.config.settings import Settings


class Policy(Enum):
    """The response to an option that has a non-default value and an unmet condition."""

    WARN = auto()  # job scripts pass the option to every command, which is harmless
    REFUSE_EXPLICIT = auto()  # refuse a flag or keyword; warn about a value in shared settings
    REFUSE = auto()  # the option asks for a different command


@dataclass(frozen=True, eq=False)
class Condition:
    """`description` completes "It applies only ...", with option names in braces.

    `is_met(level, settings)` is None for a condition on the data, which the code that has the
    data reports through `warn_unmet`.
    """

    description: str
    is_met: Callable[[str, "Settings"], bool] | None = None


GROUP_LEVEL = Condition("at the group level", lambda level, _: level == "group")
PARTICIPANT_LEVEL = Condition("at the participant level", lambda level, _: level == "participant")
NEW_FIT = Condition(
    "at the group level without {calibrate}",
    lambda level, settings: level == "group" and not settings.calibrate,
)
WITH_MODEL = Condition("with {model}", lambda _, settings: bool(settings.model))
WITH_FIT_OR_MODEL = Condition(
    "at the group level without {calibrate}, or with {model}",
    lambda level, settings: not settings.calibrate if level == "group" else bool(settings.model),
)
WITHOUT_MODEL = Condition(
    "without {model} or {calibrate}, whose file sets the features and covariates",
    lambda _, settings: not (settings.model or settings.calibrate),
)
GRAPH_METHOD = Condition(
    "with {method} " + " or ".join(name for name, method in METHODS.items() if method.uses_graph),
    lambda _, settings: METHODS[settings.method].uses_graph,
)
EARLY_STOPPING = Condition(
    "with {method} "
    + " or ".join(name for name, method in METHODS.items() if method.stops_early)
    + " and {draws} above 0",
    # A tolerance of None disables early stopping, which any method satisfies.
    lambda _, settings: (
        settings.tolerance is None or (METHODS[settings.method].stops_early and settings.draws > 0)
    ),
)
WITH_MERGING = Condition("with {merge_correlated}", lambda _, settings: settings.merge_correlated)
WITH_VALIDATION = Condition("with {validate}", lambda _, settings: settings.validate)
WITH_FIGURES = Condition("without {no_figures}", lambda _, settings: not settings.no_figures)

HAS_REGIONS = Condition("if regions are read, as opposed to {markers} alone")
HAS_AMYLOID_STATUS = Condition("if a scan has an amyloid status within that window")
HAS_TAU_CUTOFFS = Condition("if a model is fitted to regional SUVR, or has cut-offs for it")
HAS_ORDER = Condition("if the fit finds an event order")
HAS_TIMELINE = Condition("if repeat scans give a timeline")
HAS_MAPS = Condition("if the run has brain maps")
