"""Summarize the results and warnings of a run, for both the terminal and the report."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.data.titles import format_feature_list
from fastebm_neuro.estimators.event_table import (
    UNCERTAIN_ORDER_LABEL,
    compute_median_interval_width,
    find_distinctive_features,
)
from fastebm_neuro.exceptions import format_option, format_truncated_list
from fastebm_neuro.reporting.answers import ANSWER_TITLES
from fastebm_neuro.reporting.prognosis import summarize_prognosis
from fastebm_neuro.reporting.saved_run import SavedAnswer, SavedRun
from fastebm_neuro.reporting.spread import list_connectome_warnings, summarize_spread
from fastebm_neuro.validation import AnswerKind

MAX_REVERSED_Q_VALUE = 0.05  # for a change opposite to the direction of disease
MIN_CONTROLS = 30
MAX_DISCARDED_FRACTION = 0.2  # of the scans that were fitted or excluded for data errors
# Either answer to these is a result, and so gives no warning.
DESCRIPTIVE_KINDS = (
    AnswerKind.AS_PUBLISHED,
    AnswerKind.BRAAK,
    AnswerKind.GROUP_ORDER,
    AnswerKind.GROUP_PACE,
    AnswerKind.LATERALITY,
)


@dataclass(frozen=True)
class Findings:
    """Sentences for a reader. Each is empty where it does not apply."""

    no_order_reason: str  # why no order is reported
    abnormality_summary: str  # how many features are reached, if only some are
    uncertainty_summary: str
    warnings: list[str]
    subtype_summaries: dict[int, str]  # by subtype label
    unassigned_summary: str  # how many participants have no subtype
    spread_summary: str
    prognosis_summaries: list[str]


def summarize_findings(run: SavedRun) -> Findings:
    return Findings(
        no_order_reason=_explain_missing_order(run),
        abnormality_summary=_summarize_abnormality(run),
        uncertainty_summary=_summarize_uncertainty(run),
        warnings=[*_check_order(run), *_check_subtypes(run), *_check_data(run)],
        subtype_summaries=dict(_summarize_subtypes(run)),
        unassigned_summary=_summarize_unassigned(run),
        spread_summary=summarize_spread(run),
        prognosis_summaries=summarize_prognosis(run),
    )


def _explain_missing_order(run: SavedRun) -> str:
    if not run.n_reached:
        return (
            f"No progression was found: none of the {len(run.events):,} {run.feature_noun} was "
            "abnormal in this cohort. No order was estimated, and all scans were at stage 0."
        )
    if run.is_order_uncertain:
        return f"{UNCERTAIN_ORDER_LABEL}. The ranks should not be interpreted as a sequence."
    return ""


def _summarize_abnormality(run: SavedRun) -> str:
    if not 0 < run.n_reached < len(run.events):
        return ""
    return (
        f"Of the {len(run.events):,} {run.feature_noun}, {run.n_reached:,} were abnormal in this "
        "cohort; the others showed no significant change."
    )


def _summarize_uncertainty(run: SavedRun) -> str:
    if not run.n_reached:
        return ""
    width = compute_median_interval_width(run.events)
    if pd.isna(width):
        return "No CIs were computed, so the precision of the order is unknown."
    return f"The median 95% CI spanned {width:,.0f} of the {run.n_reached:,} ranks."


def _summarize_subtypes(run: SavedRun) -> Iterator[tuple[int, str]]:
    for label, subtype_run in zip(run.model.subtypes, run.subtypes, strict=True):
        size = run.read_table("subtypes")["people"][label]
        subject = f"Subtype {label} (n = {size:,.0f})"
        if not subtype_run.reportable_order:
            yield label, f"{subject} had no well-determined order."
            continue
        first_titles = format_feature_list(run.atlas, subtype_run.reportable_order[:3])
        summary = f"{subject} began with: {first_titles}."
        for direction, names in find_distinctive_features(run.model.subtypes, label).items():
            if names:
                titles = format_feature_list(run.atlas, names)
                summary += f" Events {direction} than in the other subtypes were: {titles}."
        yield label, summary


def _summarize_unassigned(run: SavedRun) -> str:
    if not run.subtypes:
        return ""
    count = run.n_fitted - run.read_table("subtypes")["people"].sum()
    return (
        f"No subtype was assigned to {count:,.0f} participants, whose scans were at stage 0 or did "
        "not discriminate between the subtypes."
    )


def _check_order(run: SavedRun) -> Iterator[str]:
    unreached_count = len(run.events) - run.n_reached
    if run.settings.as_published and unreached_count:
        yield (
            f"As published, {unreached_count:,} {run.feature_noun} that show no change are ranked "
            "too. They follow noise and can spoil the whole order. Drop "
            f"{format_option('as_published')}."
        )
    changes = run.read_table("changes", "difference", "q_value", "direction")
    is_reversed = changes["difference"] * changes["direction"] < 0
    reversed_names = changes.index[is_reversed & (changes["q_value"] <= MAX_REVERSED_Q_VALUE)]
    if len(reversed_names):
        titles = format_truncated_list(map(run.format_title, reversed_names), 4)
        yield (
            f"In {len(reversed_names):,} of the {run.feature_noun}, patients lie on the healthy "
            f"side of controls: {titles}. Check the groups' labels and {format_option('measure')}."
        )
    for answer in run.answers:
        if not answer.yes and answer.kind not in DESCRIPTIVE_KINDS:
            yield f"{ANSWER_TITLES[answer.kind]}: {answer.text}{_suggest_remedy(run, answer)}"
    if run.model.diagnostics.get("converged") is False:
        yield (
            f"The {run.method.sample_description} had not converged. Allow more with "
            f"{format_option('draws')}."
        )


def _suggest_remedy(run: SavedRun, answer: SavedAnswer) -> str:
    is_pet = run.model.data.get("measure") == "suvr"
    if answer.kind == AnswerKind.REFERENCE and is_pet and not run.settings.amyloid:
        return f" Consider {format_option('amyloid', 'controls')}."
    return ""


def _check_subtypes(run: SavedRun) -> Iterator[str]:
    if run.has_multiple_subtypes:
        yield (
            f"The cohort has {len(run.subtypes)} subtypes. Its overall order is an average of "
            "theirs, "
            "which may describe no participant."
        )
    if run.model.diagnostics.get("clusters_converged") is False:
        yield (
            "The chains disagree on the subtypes (each mostly had "
            f"{run.model.diagnostics['chains_counts']}). Take them as tentative, and raise "
            f"{format_option('draws')}."
        )


def _check_data(run: SavedRun) -> Iterator[str]:
    control_count = run.model.data["controls"]
    if control_count < MIN_CONTROLS:
        yield f"With only {control_count} controls, z-scores and order are unreliable."
    flow = run.read_table("flow", "scans").reindex(columns=["scans", "is_fault"])
    discarded_count = flow["scans"][flow["is_fault"] == 1].sum()
    if discarded_count > MAX_DISCARDED_FRACTION * (discarded_count + run.n_fitted):
        yield (
            f"{discarded_count:,} scans were excluded for invalid or missing data, against "
            f"{run.n_fitted:,} fitted."
        )
    yield from list_connectome_warnings(run)
    if run.logged_warnings:
        yield f"The run gave warnings ({len(run.logged_warnings):,}); see logs/warnings.txt."
    if flagged_count := run.read_table("scans")["flag"].notna().sum():
        yield (
            f"Some scans were not staged ({flagged_count:,}); see the flag column of "
            "tables/scans.tsv."
        )
