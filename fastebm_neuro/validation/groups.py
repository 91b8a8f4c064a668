"""Choose and describe the groups in a between-group test."""

from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.preprocessing.covariates import normalize_levels
from fastebm_neuro.validation.answer import SIGNIFICANCE_LEVEL, format_p_statement

MAX_GROUPS = 12
MIN_AFFECTED_PER_GROUP = 10


def resolve_grouping_name(labels: Any, name: str | None) -> str:
    """Return `name`, or else the name of the `labels` Series, or else "group"."""
    return name or str(getattr(labels, "name", None) or "group")


def normalize_group_labels(labels: pd.Series) -> pd.Series:
    """Return `labels` as strings, with missing values preserved."""
    return normalize_levels(labels).where(labels.notna())


def select_groups(
    labels: pd.Series, is_informative: np.ndarray, population: str
) -> tuple[list[str], str]:
    """Return the groups with enough `is_informative` rows, largest first, and a note on the rest.

    `labels` is from `normalize_group_labels`. `population` describes the informative rows.
    """
    if labels.nunique() > MAX_GROUPS:
        raise InputError(
            f"The labels have {labels.nunique():,} distinct values, but up to {MAX_GROUPS} groups "
            "can be compared. Use a categorical column."
        )
    sizes = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    counts = labels[is_informative].value_counts().reindex(sizes.index, fill_value=0)
    groups = list(counts.index[counts >= MIN_AFFECTED_PER_GROUP])
    small_groups = list(counts.index[counts < MIN_AFFECTED_PER_GROUP])
    if len(groups) < 2:
        raise InputError(
            f"The comparison needs 2 groups with at least {MIN_AFFECTED_PER_GROUP} {population} "
            f"each, but has {len(groups)}. Add people, or merge groups."
        )
    note = ""
    if small_groups:
        note += f" Groups excluded for too few {population}: {format_truncated_list(small_groups)}."
    n_unlabelled = labels[is_informative].isna().sum()
    if n_unlabelled:
        note += f" {n_unlabelled:,} {population} had no label and were excluded."
    return groups, note


def build_membership(labels: pd.Series, groups: list[str]) -> np.ndarray:
    """Return a boolean indicator matrix, shape (len(labels), len(groups))."""
    return labels.to_numpy(str)[:, None] == np.array(groups)


def format_test_result(subject: str, comparison: str, p_value: float) -> str:
    """Return the first sentence of an answer. `comparison` is a phrase such as "by sex"."""
    verb = "differed" if p_value <= SIGNIFICANCE_LEVEL else "did not differ significantly"
    return (
        f"{subject} {verb} {comparison} (matched on disease time; {format_p_statement(p_value)})."
    )
