"""Tests for a difference in event order between groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import ndtr

from fastebm_neuro.data.sources import get_sources
from fastebm_neuro.data.titles import format_feature_list, format_group_title
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.constants import MAX_TRAJECTORY_SCANS, Z_CRITICAL_95
from fastebm_neuro.models.group_timing import (
    GroupLeads,
    estimate_group_leads,
    estimate_group_levels,
)
from fastebm_neuro.models.progression.parameters import Parameters, normalize_time
from fastebm_neuro.models.progression.staging import linearize
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.preprocessing.covariates import build_design_matrix
from fastebm_neuro.validation.answer import SIGNIFICANCE_LEVEL, Answer, AnswerKind
from fastebm_neuro.validation.groups import (
    build_membership,
    format_test_result,
    normalize_group_labels,
    resolve_grouping_name,
    select_groups,
)
from fastebm_neuro.validation.inputs import align_to_scans, check_has_order

MAX_FEATURES = 500


@dataclass(frozen=True)
class _OrderComparison:
    table: pd.DataFrame
    p_value: float
    details: str  # the sentences that follow the test result


def group_order(model: FittedModel, labels: Any, name: str | None = None) -> Answer:
    """Test whether the event order differs between groups, matched on disease time.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    labels
        The group of each of the model's scans. Scans with a missing label are excluded.
    name
        The name of the grouping variable, for the answer's text. Defaults to `labels.name`.

    Returns
    -------
    Answer
        With a `p_value`. Its table has each feature's `lead`, in stages, in a `group` `against`
        another, with a 95% interval and a `q_value`.
    """
    name = resolve_grouping_name(labels, name)
    result = _compare_group_orders(model, labels, name)
    return Answer(
        AnswerKind.GROUP_ORDER,
        f"Does the order differ by {name}?",
        result.p_value <= SIGNIFICANCE_LEVEL,
        format_test_result("The order of events", f"by {name}", result.p_value) + result.details,
        result.table,
        result.p_value,
        grouping=name,
    )


def sources_agree(model: FittedModel) -> Answer:
    """Test whether a pooled model's tracers and cohorts give the same order.

    Parameters
    ----------
    model
        A pooled model, with its scans.

    Returns
    -------
    Answer
        As from `group_order`, except that `yes` means no significant difference.
    """
    harmonization = model.harmonization
    if not harmonization:
        raise InputError("The model has one tracer and one cohort, so no sources can be compared.")
    source_names = np.array([*harmonization.source_names, None])  # index -1 is an unknown source
    labels = source_names[harmonization.find_indices(model.preprocessed.scans.info)]
    result = _compare_group_orders(model, labels, "source")
    return Answer(
        AnswerKind.SOURCES,
        "Do the tracers and cohorts agree?",
        result.p_value > SIGNIFICANCE_LEVEL,
        format_test_result("The order of events", "between the pooled sources", result.p_value)
        + result.details,
        result.table,
        result.p_value,
    )


def _compare_group_orders(model: FittedModel, labels: Any, grouping: str) -> _OrderComparison:
    check_has_order(model)
    if len(model.events) > MAX_FEATURES:
        raise InputError(
            f"Groups can be compared on at most {MAX_FEATURES} features, but the model has "
            f"{len(model.events):,}. Fit regions instead of vertices."
        )
    data = model.preprocessed
    selection = data.feature_selection
    parameters = model.progression.parameters  # with subtypes too, those of the overall order
    subsample = get_evenly_spaced_indices(len(data.row_indices), MAX_TRAJECTORY_SCANS)
    input_rows = data.row_indices[subsample]
    z = selection.z[subsample]
    noise_ratios = model.get_noise_ratios(data.scans)[input_rows]
    linear = linearize(parameters, z, noise_ratios)
    labels = normalize_group_labels(align_to_scans(model, labels, "labels").iloc[input_rows])
    groups, note = select_groups(labels, linear.time > 0, "affected participants")
    is_included = labels.isin(groups).to_numpy()
    membership = build_membership(labels[is_included], groups)

    # A group-specific normal level would bias the disease times on which the test matches.
    levels = membership @ estimate_group_levels(linear.select_scans(is_included), membership)
    linear = linearize(parameters, z[is_included] - levels, noise_ratios[is_included])
    # Of two groups, the smaller is tested against the larger. Otherwise, each against the rest.
    reference = groups[0] if len(groups) == 2 else None
    tested_groups = [group for group in groups if group != reference]
    leads = estimate_group_leads(
        linear,
        build_membership(labels[is_included], tested_groups),
        _build_adjustment_design(model, input_rows[is_included]),
        selection.is_selected,
        parameters.timing_patterns,
        np.random.default_rng([model.settings["seed"], 3]),
    )

    table = _build_lead_table(model, parameters, leads, tested_groups, reference)
    table.attrs["grouping"] = grouping
    details = ""
    if leads.p_value <= SIGNIFICANCE_LEVEL:
        details = _describe_significant_leads(model, table, grouping, reference)
    elif significant_count := (table["q_value"] <= SIGNIFICANCE_LEVEL).sum():
        details = (
            f" In exploratory tests of single events, {significant_count:,} of {len(table):,} "
            "differences passed a false discovery rate of 5%."
        )
    margin = (table["high"] - table["lead"]).median()
    details += (
        f" The median half-width of the 95% CIs of the differences was {margin:.1f} stages.{note}"
    )
    return _OrderComparison(table, leads.p_value, details)


def _build_adjustment_design(model: FittedModel, rows: np.ndarray) -> np.ndarray:
    """Return the covariates' design and an indicator per pooled source: (len(rows), n_terms)."""
    scans = model.preprocessed.scans
    design = build_design_matrix(model.adjustment.covariates, scans.covariates.iloc[rows])
    source_index = get_sources(scans.info.iloc[rows]).factorize()[0]
    return np.hstack([design[:, 1:], source_index[:, None] == np.unique(source_index)[1:]])


def _build_lead_table(
    model: FittedModel,
    parameters: Parameters,
    leads: GroupLeads,
    tested_groups: list[str],
    reference: str | None,
) -> pd.DataFrame:
    """Convert `leads` to stages, with one row per tested group and abnormal feature."""
    is_selected = model.preprocessed.feature_selection.is_selected
    event_times = normalize_time(parameters.event_times[0, is_selected])
    stages_per_time = (len(event_times) - 1) / max(np.ptp(event_times), 0.01)
    features = pd.Index(model.adjustment.features, tupleize_cols=False)[is_selected]
    features_by_rank = model.ranked.query("reached").index
    group_tables = []
    for group, lead, error in zip(tested_groups, leads.leads, leads.standard_errors, strict=True):
        columns = {
            "group": group,
            "against": "the others" if reference is None else reference,
            "lead": stages_per_time * lead,
            "low": stages_per_time * (lead - Z_CRITICAL_95 * error),
            "high": stages_per_time * (lead + Z_CRITICAL_95 * error),
            "p_value": 2 * ndtr(-np.abs(lead) / error),
        }
        group_tables.append(pd.DataFrame(columns, features).loc[features_by_rank])
    table = pd.concat(group_tables).rename_axis("name")
    table["q_value"] = scipy.stats.false_discovery_control(table["p_value"])
    return model.attach_atlas(table)


def _describe_significant_leads(
    model: FittedModel, table: pd.DataFrame, grouping: str, reference: str | None
) -> str:
    significant = table[table["q_value"] <= SIGNIFICANCE_LEVEL].sort_values(
        "p_value", kind="stable"
    )
    directions = np.where(significant["lead"] > 0, "earlier", "later")
    comparator = "the others" if reference is None else format_group_title(grouping, reference)
    text = ""
    for (group, direction), rows in significant.groupby(["group", directions]):
        text += (
            f" Events that were {direction} in {format_group_title(grouping, str(group))} than in "
            f"{comparator} were: {format_feature_list(model.atlas, rows.index)}."
        )
    return text
