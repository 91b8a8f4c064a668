"""Table 1: characteristics of the fitted participants by group, with significance tests."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.data.disclosure import DisclosureGuard
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.utils.text import format_p_value

NOT_AVAILABLE = "n/a"
P_VALUE_COLUMN = "p"
META_TEMPORAL_MEASURE = "Meta-temporal SUVR"
CDR_MEASURE = "CDR global"
DECIMALS_BY_MEASURE = {META_TEMPORAL_MEASURE: 2, CDR_MEASURE: 2}  # the others have 1
REQUIRED_MEASURES = ("Age", "Female")  # listed even if nobody has a value

Rows = dict[str, list[str]]  # formatted cells by row title


@dataclass(frozen=True)
class Grouping:
    """The columns of one table, in the order in which they first appear in `labels`."""

    labels: pd.Series  # by person; missing for people who are not in the table
    untested_labels: tuple[Hashable, ...] = ()  # shown, but not part of the tests
    omitted_measures: tuple[str, ...] = ()

    @property
    def names(self) -> list[Hashable]:
        return list(self.labels.dropna().unique())


def build_group_tables(measures: pd.DataFrame, groupings: Sequence[Grouping]) -> list[pd.DataFrame]:
    """Build a table for each grouping, such that all of them can be published together.

    `measures` has shape (n_people, n_measures), with float, boolean or categorical columns. Floats
    are tested by Kruskal-Wallis, and the others by chi-squared or, in a two-by-two table, by
    Fisher's test. A cell is suppressed if a statistic of under five people would follow from it
    and earlier cells.
    """
    tables: list[Rows] = []
    for grouping in groupings:
        sizes = [*grouping.labels.value_counts()[grouping.names], grouping.labels.count()]
        tables.append({"People": [*(f"{size:,}" for size in sizes), NOT_AVAILABLE]})
    flags = measures.select_dtypes("boolean").fillna(False)
    for title, measure in measures.items():
        values = measure.dropna()
        if values.empty and title not in REQUIRED_MEASURES:
            continue
        guard = DisclosureGuard(len(values))
        # The overall total is public in any case: a grouping by this measure has its counts.
        guard.try_publish(np.ones(len(values), bool))
        for table, grouping in zip(tables, groupings, strict=True):
            if title not in grouping.omitted_measures:
                table |= _build_measure_rows(str(title), values, grouping, guard)
            # A grouping by this measure gives its counts among the people who have each flag.
            if not pd.api.types.is_float_dtype(values):
                for is_flagged in flags.loc[values.index].to_numpy(bool).T:
                    guard.try_publish(is_flagged)
    return [
        pd.DataFrame.from_dict(
            table, "index", columns=[*grouping.names, "All", P_VALUE_COLUMN]
        ).rename_axis("measure")
        for table, grouping in zip(tables, groupings, strict=True)
    ]


def _build_measure_rows(
    title: str, values: pd.Series, grouping: Grouping, guard: DisclosureGuard
) -> Rows:
    """Return one measure's rows. `values` has the people for whom it is known."""
    labels = grouping.labels[values.index]
    names = grouping.names
    masks = [*((labels == name).to_numpy(bool) for name in names), labels.notna().to_numpy()]
    samples = [values[:0]] * len(masks)  # empty where suppressed
    for index in np.argsort([-mask.sum() for mask in masks], kind="stable"):
        if guard.try_publish(masks[index]):
            samples[index] = values[masks[index]]
    tested = [
        samples[index]
        for index, name in enumerate(names)
        if name not in grouping.untested_labels and masks[index].sum() >= MIN_GROUP_SIZE
    ]
    is_testable = len(tested) > 1 and all(map(len, tested)) and pd.concat(tested).nunique() > 1

    if pd.api.types.is_float_dtype(values):
        decimals = DECIMALS_BY_MEASURE.get(title, 1)
        cells = [
            f"{sample.mean():.{decimals}f} ({sample.std():.{decimals}f})"
            if len(sample)
            else NOT_AVAILABLE
            for sample in samples
        ]
        # Differences below the printed precision, such as a leap day, are not tested.
        is_testable = is_testable and pd.concat(tested).round(decimals).nunique() > 1
        p_value = scipy.stats.kruskal(*tested).pvalue if is_testable else np.nan
        return {f"{title}, mean (SD)": [*cells, format_p_value(p_value, NOT_AVAILABLE)]}
    if pd.api.types.is_bool_dtype(values):
        levels: dict[str, Hashable] = {title: True}
    else:  # a rare level's row would give the groups of its few people
        counts = values.value_counts().sort_index()
        levels = {f"{title}: {level}": level for level in counts.index[counts >= MIN_GROUP_SIZE]}
    rows: Rows = {}
    for row_name, level in levels.items():
        cells = [
            f"{(sample == level).sum():,} ({(sample == level).mean():.0%})"
            if len(sample)
            else NOT_AVAILABLE
            for sample in samples
        ]
        rows[row_name] = [
            *cells,
            _test_independence(tested) if is_testable and not rows else NOT_AVAILABLE,
        ]
    return rows


def _test_independence(groups: list[pd.Series]) -> str:
    """Return the formatted p-value of the test of group against level."""
    counts = pd.DataFrame([group.value_counts() for group in groups]).fillna(0).to_numpy(int)
    test = scipy.stats.fisher_exact if counts.shape == (2, 2) else scipy.stats.chi2_contingency
    return format_p_value(test(counts).pvalue)
