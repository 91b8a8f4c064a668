"""Test for a difference between groups in the pace of progression and in its onset."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.input_checks import align_rows
from fastebm_neuro.data.titles import format_group_title
from fastebm_neuro.estimators.fit_timeline import FittedTimeline
from fastebm_neuro.estimators.person_tables import MIN_PACE
from fastebm_neuro.estimators.visits import Visits
from fastebm_neuro.models.constants import MAX_TRAJECTORY_SCANS
from fastebm_neuro.models.group_timing import assign_time_bins, estimate_group_levels
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.outliers import PACE_RANGE
from fastebm_neuro.models.progression.staging import linearize
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.validation.answer import (
    SIGNIFICANCE_LEVEL,
    Answer,
    AnswerKind,
    format_p_statement,
)
from fastebm_neuro.validation.groups import (
    build_membership,
    format_test_result,
    normalize_group_labels,
    resolve_grouping_name,
    select_groups,
)

MIN_INFORMATION_FRACTION = 0.05  # of a person's pace, for them to count towards a group's size


def group_pace(timeline: FittedTimeline, labels: Any, name: str | None = None) -> Answer:
    """Test whether the pace differs between groups, matched on disease time, and compare onsets.

    Parameters
    ----------
    timeline
        The result of `fit_timeline`.
    labels
        The group of each of the timeline's scans. A person's first scan determines their group.
    name
        The name of the grouping variable, for the answer's text. Defaults to `labels.name`.

    Returns
    -------
    Answer
        With the `p_value` of the pace. Its table has the ratio of paces and the difference in
        onset, in the units of `time`, each with a 95% interval and a p-value.
    """
    name = resolve_grouping_name(labels, name)
    scan_labels = normalize_group_labels(pd.Series(align_rows(labels, timeline.scans, "labels")))
    paces = _tabulate_paces(timeline, timeline.visits)
    groups, note = select_groups(
        scan_labels.iloc[paces["row"]],
        paces["information_fraction"].to_numpy() > MIN_INFORMATION_FRACTION,
        "affected participants with follow-up",
    )
    paces = _tabulate_paces(timeline, _remove_group_levels(timeline, scan_labels, groups))
    person_labels = scan_labels.iloc[paces["row"]]
    is_included = person_labels.isin(groups).to_numpy()
    paces = paces[is_included]
    membership = build_membership(person_labels[is_included], groups)
    pace_table, pace_p_value = _compare_paces(paces, membership)
    onset_table, onset_p_value = _compare_onsets(paces, membership)

    reference, *other_groups = groups
    table = pd.concat({"pace": pace_table, "onset": onset_table}, names=["measure"]).droplevel(1)
    table.insert(0, "group", other_groups * 2)
    table.insert(1, "against", reference)
    text = format_test_result("The pace of progression", f"by {name}", pace_p_value)
    for index, group in enumerate(other_groups):
        pace = pace_table.iloc[index]
        onset = onset_table.iloc[index]
        direction = "earlier" if onset["estimate"] < 0 else "later"
        text += (
            f" In {format_group_title(name, group)} relative to "
            f"{format_group_title(name, reference)}, the pace ratio was {pace['estimate']:.2f} "
            f"(95% CI {pace['low']:.2f} to {pace['high']:.2f}), and onset was "
            f"{abs(onset['estimate']):.1f} years {direction} (95% CI of the difference "
            f"{onset['low']:+.1f} to {onset['high']:+.1f})."
        )
    text += (
        f" The comparison of onsets ({format_p_statement(onset_p_value)}) is subject to selection "
        f"bias.{note}"
    )
    return Answer(
        AnswerKind.GROUP_PACE,
        f"Does the pace differ by {name}?",
        pace_p_value <= SIGNIFICANCE_LEVEL,
        text,
        table,
        pace_p_value,
        grouping=name,
    )


def _tabulate_paces(timeline: FittedTimeline, visits: Visits) -> pd.DataFrame:
    """By affected, consistent participant: their first scan's `row`, and means over their scans."""
    people = timeline.estimate_people(visits)
    columns = {
        "row": visits.row_indices[np.diff(visits.person, prepend=-1) > 0],
        "time": visits.average_by_person(visits.time),
        "years": visits.average_by_person(people.years),
        "excess": people.pace - 1,
        "information_fraction": people.pace_information,
        "is_stalled": people.is_stalled,
    }
    return pd.DataFrame(columns)[(people.affected_probability > 0.5) & ~people.is_inconsistent]


def _compare_paces(paces: pd.DataFrame, membership: np.ndarray) -> tuple[pd.DataFrame, float]:
    """Return each group's pace ratio to the first, within disease time bins, and the p-value."""
    information = paces["information_fraction"].to_numpy()
    bin_index = assign_time_bins(paces["years"].to_numpy())
    # Dividing by the information fraction undoes the shrinkage towards the typical pace.
    unshrunk = 1 + paces["excess"].to_numpy() / information
    table, p_value = _regress_on_groups(
        unshrunk, information, membership, bin_index[:, None] == np.unique(bin_index)
    )
    reference_pace = np.average(unshrunk, weights=information * membership[:, 0])
    columns = ["estimate", "low", "high"]
    table[columns] = 1 + table[columns] / max(reference_pace, MIN_PACE)
    return table, p_value


def _compare_onsets(paces: pd.DataFrame, membership: np.ndarray) -> tuple[pd.DataFrame, float]:
    """Return each group's mean onset minus that of the first, in years, and the p-value.

    A participant who does not progress, as under treatment, counts as having had a typical pace.
    """
    is_progressing = ~paces["is_stalled"].to_numpy()
    information = paces["information_fraction"].to_numpy() * is_progressing
    excess = paces["excess"].to_numpy() * is_progressing
    # Shrink each pace towards that of the person's group, instead of the overall one.
    group_excess = membership @ (excess @ membership / (1 + information @ membership))
    person_paces = (1 + excess + (1 - information) * group_excess).clip(PACE_RANGE[0])
    onsets = paces["time"].to_numpy() - paces["years"].to_numpy() / person_paces
    return _regress_on_groups(onsets, np.ones(len(onsets)), membership, np.ones((len(onsets), 1)))


def _remove_group_levels(
    timeline: FittedTimeline, scan_labels: pd.Series, groups: list[str]
) -> Visits:
    """Return the visits with each group's normal level subtracted from its z-scores.

    An error in a covariate's coefficients shifts a whole group's level, and with it their paces.
    """
    visits = timeline.visits
    course = timeline.parameters.course
    assert isinstance(course, Course)
    signs = timeline.parameters.signs
    first_rows = visits.row_indices[np.diff(visits.person, prepend=-1) > 0]
    membership = build_membership(scan_labels.iloc[first_rows[visits.person]], groups)
    rows = get_evenly_spaced_indices(len(membership), MAX_TRAJECTORY_SCANS)
    linear = linearize(course.parameters, visits.z[rows] * signs, visits.noise[rows])
    levels = membership @ estimate_group_levels(linear, membership[rows])
    return replace(visits, z=visits.z - levels * signs)


def _regress_on_groups(
    outcome: np.ndarray, weights: np.ndarray, membership: np.ndarray, covariates: np.ndarray
) -> tuple[pd.DataFrame, float]:
    """Contrast each group with the first, by weighted least squares with HC3 standard errors.

    `covariates` must span the intercept. Returns one row per contrast, and the joint F test's
    p-value.
    """
    from statsmodels.regression.linear_model import WLS  # slow to import

    n_contrasts = membership.shape[1] - 1
    design = np.column_stack([membership[:, 1:], covariates]).astype(float)
    fit = WLS(outcome, design, weights).fit(cov_type="HC3", use_t=True)
    contrasts = np.column_stack([fit.params, fit.conf_int(), fit.pvalues])[:n_contrasts]
    p_value = fit.f_test(np.eye(design.shape[1])[:n_contrasts]).pvalue
    return pd.DataFrame(contrasts, columns=["estimate", "low", "high", "p_value"]), float(p_value)
