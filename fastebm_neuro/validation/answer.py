"""The result type of every validation analysis."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from fastebm_neuro.utils.text import MIN_PRINTED_P_VALUE, format_p_value

SIGNIFICANCE_LEVEL = 0.05


class AnswerKind(StrEnum):
    """The analysis that produced an `Answer`: the `kind` column of answers.tsv."""

    AS_PUBLISHED = "as_published"
    BOOTSTRAP = "bootstrap"
    BRAAK = "braak"
    COMPARISON = "comparison"
    FOLLOW_UP = "follow_up"
    FORECASTS = "forecasts"
    GROUP_ORDER = "group_order"
    GROUP_PACE = "group_pace"
    HELD_OUT = "held_out"
    LATERALITY = "laterality"
    PROGNOSIS = "prognosis"
    REFERENCE = "reference"
    SCORE_SLOPES = "score_slopes"
    SENSITIVITY = "sensitivity"
    SITES = "sites"
    SOURCES = "sources"
    STAGE_MEANING = "stage_meaning"


@dataclass(frozen=True)
class Answer:
    """The result of one validation analysis.

    Attributes
    ----------
    kind
        The analysis that produced it.
    question
        The yes-or-no question that the analysis addresses.
    yes
        The conclusion.
    text
        The conclusion and its main statistics, in sentences that do not need the question.
    table
        The detailed results.
    p_value
        The p-value of a test between groups, or of prognosis; otherwise None.
    grouping
        The name of the grouping variable in `group_order` and `group_pace`; otherwise None.
    """

    kind: AnswerKind
    question: str
    yes: bool
    text: str
    table: pd.DataFrame
    p_value: float | None = None
    grouping: str | None = None

    def __str__(self) -> str:
        return f"{self.question} {self.text}"


def choose_interval_decimals(width: float) -> int:
    """Return the decimals that give two significant digits to an interval's `width`."""
    return int(np.clip(1 - np.floor(np.log10(width)), 0, 6)) if 0 < width < np.inf else 2


def format_p_statement(p_value: float) -> str:
    """Return "p = 0.012" or "p < 0.001"."""
    if p_value < MIN_PRINTED_P_VALUE:
        return f"p < {MIN_PRINTED_P_VALUE}"
    return f"p = {format_p_value(p_value)}"
