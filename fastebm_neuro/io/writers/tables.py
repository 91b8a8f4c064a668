"""The tables of a group run. Each `build_*_tables` returns them by path, without an extension."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.data.table_one import Grouping
from fastebm_neuro.estimators.arguments import get_settings
from fastebm_neuro.estimators.fit_timeline import FittedTimeline
from fastebm_neuro.estimators.fitted_model import MAX_TABULATED_RANKS, FittedModel
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.estimators.subtypes import FittedSubtypes
from fastebm_neuro.estimators.summaries import aggregate_by_region, count_stages
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.io.writers.files import write_table
from fastebm_neuro.io.writers.scan_tables import (
    EVENT_TABLE_DESCRIPTION,
    SCAN_ID_COLUMNS,
    SCAN_TABLE_DESCRIPTION,
    build_event_probability_table,
    build_exclusion_table,
    build_probability_table,
    build_scan_table,
    sort_usable_scans,
)
from fastebm_neuro.io.writers.trial_columns import build_endpoint_columns
from fastebm_neuro.validation import Answer
from fastebm_neuro.validation.groups import MAX_GROUPS

NO_SUBTYPE_LABEL = "Undetermined"


class OutputTable(NamedTuple):
    data: pd.DataFrame  # written without its index
    description: str  # for the JSON sidecar
    columns: dict[str, str] | None = None  # descriptions that precede the data dictionary's


Tables = dict[str, OutputTable]


def write_tables(directory: Path, tables: Tables) -> None:
    for name, table in tables.items():
        write_table(directory / f"{name}.tsv", table.data, table.description, columns=table.columns)


def build_input_tables(cohort: Cohort, model: Model) -> Tables:
    """Tabulate the selection of scans, the ignored cells and any pooled tracers and cohorts."""
    data_problems = [reason.text for reason in cohort.reasons if reason.is_data_problem]
    flow = cohort.flow().reset_index()
    flow["is_fault"] = flow["step"].isin(data_problems)
    tables = {
        "excluded": _build_excluded_table(cohort),
        "flow": OutputTable(flow, "Number of scans read, excluded for each reason, and fitted."),
        "ignored_cells": OutputTable(
            cohort.reader_output.ignored_cells,
            "Impossible values and missing-value codes, which were treated as missing.",
        ),
    }
    if len(model.sources) > 1:
        tables["sources"] = _build_sources_table(model)
    return tables


def build_calibration_tables(cohort: Cohort, model: Model) -> Tables:
    return {"excluded": _build_excluded_table(cohort), "sources": _build_sources_table(model)}


def get_shareable_diagnoses(cohort: Cohort) -> pd.Series:
    """Return each fitted scan's diagnosis; missing if under five people have it."""
    diagnoses = cohort.diagnostic_groups
    return diagnoses.where(diagnoses.map(diagnoses.value_counts()) >= MIN_GROUP_SIZE)


def build_stage_tables(
    cohort: Cohort, model: FittedModel, staging: StagingResult, timeline: FittedTimeline | None
) -> Tables:
    """Tabulate the stages, events and tau summaries. `staging` has a row for each usable scan."""
    stage_counts = count_stages(
        model.scans["stage"].drop(model.left_out),
        get_shareable_diagnoses(cohort),
        model.events["reached"].sum(),
    )
    scans = build_scan_table(
        cohort,
        staging,
        timeline.scans if timeline else None,
        build_endpoint_columns(cohort, staging, timeline),
        model.compute_tau_summaries(cohort.usable) if model.tau_cutoffs else None,
        get_settings(cohort).clinical,
    )
    tables = {
        "scans": OutputTable(scans, SCAN_TABLE_DESCRIPTION),
        "stage_probabilities": OutputTable(
            build_probability_table(cohort, staging.probabilities),
            "Posterior probability of each stage (column) for each scan.",
        ),
        "event_probabilities": OutputTable(
            build_event_probability_table(cohort, staging), EVENT_TABLE_DESCRIPTION
        ),
        "stage_counts": OutputTable(
            stage_counts.reset_index(),
            "Number of fitted participants by range of stages (row) and by diagnosis (column), "
            "for diagnoses with at least five.",
        ),
    }
    posteriors = model.stage_posteriors()
    if posteriors is not None:
        tables["stage_posteriors"] = OutputTable(
            build_probability_table(cohort, posteriors.dropna()),
            "Posterior probability of each stage (column) for each fitted scan, under the fitted "
            "densities.",
        )
    return tables


def build_feature_tables(model: FittedModel) -> Tables:
    """Tabulate each feature's abnormality, trajectory, covariate effects, leads and group."""
    tables = {
        "changes": OutputTable(
            _reset_name_index(model.changes()),
            "Welch's t-test of patients against controls on the z-scores, and the test for "
            "abnormality.",
        ),
        "trajectories": OutputTable(
            model.trajectories(),
            "Values of the fitted scans in quantile bins of the progression score. Any bin at "
            "percentile 0 holds the unaffected scans.",
        ),
    }
    if len(model.events) <= MAX_TABULATED_RANKS:
        tables["covariate_effects"] = OutputTable(
            model.covariate_effects(),
            "Ordinary least squares regression of each feature on the covariates, in controls.",
        )
    patterns = model.patterns
    if patterns.notna().any(axis=None):
        tables["patterns"] = OutputTable(
            _reset_name_index(patterns.loc[model.ranked.index.intersection(patterns.index)]),
            "Continuous patterns of regional timing: the lead of each feature's event, in stages, "
            "for a score of +1. Missing if the feature is not abnormal in this cohort.",
        )
    if model.settings["merge_correlated"]:
        tables["feature_groups"] = OutputTable(
            model.groups, "The correlated features that were merged."
        )
    return tables


def build_order_tables(model: FittedModel, *, is_subtype: bool = False) -> Tables:
    """Tabulate the event order and its uncertainty. A subtype's `rank` is already refined."""
    events = model.ranked
    atlas = model.atlas
    table = _add_atlas_columns(events if is_subtype else _add_refined_ranks(model), atlas)
    tables = {atlas.parcel_type: OutputTable(table, "The order of events, earliest first.")}
    if atlas.parent:
        tables["regions"] = OutputTable(
            _add_atlas_columns(aggregate_by_region(events, atlas), atlas.parent),
            "Regions ordered by their vertices' ranks, to which all columns but `rank` refer.",
        )
    if model.order and len(events) <= MAX_TABULATED_RANKS:
        tables["positional_variance"] = _build_positional_variance_table(model, resampled=False)
        if model.options.resamples:
            tables["positional_variance_resampled"] = _build_positional_variance_table(
                model, resampled=True
            )
    spread = model.spread()
    if spread is not None:
        tables["mallows_spread"] = OutputTable(
            spread.reset_index(), "Dispersion of individual orders, by position."
        )
    return tables


def build_subtype_tables(model: FittedModel) -> Tables:
    """Tabulate the subtypes and each one's order, if `model` has any."""
    if not (isinstance(model, FittedSubtypes) and model.models):
        return {}
    tables = {
        "subtypes": OutputTable(
            model.build_summary().reset_index(), "The fitted participants in each subtype."
        )
    }
    if len(model.counts):
        tables["subtype_counts"] = OutputTable(
            model.counts, "Model selection statistics for each number of subtypes."
        )
    for subtype, subtype_model in model.models.items():
        order_tables = build_order_tables(subtype_model, is_subtype=True)
        tables |= _add_prefix(f"subtype-{subtype}", order_tables)
    return tables


def build_cohort_tables(cohort: Cohort, model: FittedModel, file_labels: dict[str, str]) -> Tables:
    """Build Table 1 by diagnosis, by subtype and by each grouping variable of `file_labels`."""
    groupings = {}  # by table name and variable name
    if model.subtypes:
        labels = model.scans["subtype"].map("Subtype {:.0f}".format, na_action="ignore")
        # Participants without a subtype are mostly at stage 0, so they differ from every subtype.
        groupings["cohort_by_subtype", "subtype"] = Grouping(
            labels.astype(object).fillna(NO_SUBTYPE_LABEL), untested_labels=(NO_SUBTYPE_LABEL,)
        )
    for variable, file_label in file_labels.items():
        labels = cohort.get_group_labels(variable)
        if 0 < labels[cohort.table["in_fit"]].nunique() <= MAX_GROUPS:
            groupings[f"cohort_by_{file_label}", variable] = Grouping(labels)
    meta_temporal = model.tau_summaries["meta_temporal_suvr"] if model.tau_cutoffs else None
    summaries = cohort.build_summaries(list(groupings.values()), meta_temporal)
    keys = [("cohort", "diagnosis"), *groupings]
    return {
        name: OutputTable(summary.reset_index(), f"Participant characteristics, by {variable}.")
        for (name, variable), summary in zip(keys, summaries, strict=True)
    }


def build_timeline_tables(cohort: Cohort, timeline: FittedTimeline, settings: Settings) -> Tables:
    """Tabulate the timeline in years, each subtype's, and the sample sizes of a trial."""
    scans = sort_usable_scans(cohort)[SCAN_ID_COLUMNS].join(timeline.scans, how="inner")
    tables = _build_curve_tables(timeline) | {
        "scans": OutputTable(
            scans,
            "Disease time of each scan with a known time, for affected participants in the fit.",
        ),
        "people": OutputTable(
            timeline.people.rename_axis("participant_id").reset_index(),
            "Pace and onset of each affected participant. One with a flag has no onset.",
        ),
        "trials": OutputTable(
            timeline.plan_trial(
                settings.trial_slowing,
                settings.trial_years,
                settings.trial_power,
                dropout=settings.trial_dropout,
                entry=settings.trial_entry,
            ),
            f"Sample sizes to detect a slowing of {settings.trial_slowing:.0%} over "
            f"{settings.trial_years:g} years at {settings.trial_power:.0%} power, with "
            f"{settings.trial_dropout:.0%} dropout.",
        ),
    }
    tables = _add_prefix("timeline", tables)
    for subtype, subtype_timeline in timeline.subtypes.items():
        tables |= _add_prefix(f"subtype-{subtype}/timeline", _build_curve_tables(subtype_timeline))
    return tables


def build_validation_tables(answers: dict[str, Answer]) -> Tables:
    """Tabulate the summary of the validation analyses, and the details of each."""
    rows = [
        (name, answer.question, answer.yes, answer.text, answer.kind.value, answer.grouping)
        for name, answer in answers.items()
    ]
    summary = pd.DataFrame(rows, columns=["table", "question", "yes", "answer", "kind", "grouping"])
    tables = {"answers": OutputTable(summary, "Summary of the validation analyses.")}
    for name, answer in answers.items():
        tables[name] = OutputTable(answer.table.reset_index(), answer.question)
    return _add_prefix("validation", tables)


def _build_excluded_table(cohort: Cohort) -> OutputTable:
    return OutputTable(
        build_exclusion_table(cohort, cohort.table["in_fit"]),
        "Scans excluded from the fit, and rows that are not scans, with the reason.",
    )


def _build_sources_table(model: Model) -> OutputTable:
    return OutputTable(
        model.sources.reset_index(), "Calibration of each tracer and cohort to the first."
    )


def _build_curve_tables(timeline: Timeline) -> Tables:
    return {
        "events": OutputTable(
            _add_atlas_columns(timeline.events.sort_values("years"), timeline.model.atlas),
            "Disease time at which each feature has completed half of its change.",
            {"value": "Typical value at the event, in the feature's units."},
        ),
        "curves": OutputTable(
            timeline.compute_curves().reset_index(),
            "Typical trajectory of each feature (column), by year.",
        ),
    }


def _build_positional_variance_table(model: FittedModel, resampled: bool) -> OutputTable:
    frequencies = model.positional_variance(resampled=resampled)
    sample_kind = frequencies.attrs["kind"]
    return OutputTable(
        _reset_name_index(frequencies),
        f"The proportion of {sample_kind} in which each feature (row) has each rank (column).",
    )


def _add_refined_ranks(model: FittedModel) -> pd.DataFrame:
    """Return `model.ranked` with the progression model's ranks, if it has any."""
    refined = model.compute_refined_ranks().add_prefix("refined_")
    return model.ranked.join(refined) if refined.notna().any(axis=None) else model.ranked


def _add_prefix(directory: str, tables: Tables) -> Tables:
    return {f"{directory}/{name}": table for name, table in tables.items()}


def _add_atlas_columns(events: pd.DataFrame, atlas: Atlas) -> pd.DataFrame:
    atlas_columns = atlas.parcels[list(atlas.table_columns)].reindex(events.index)
    return _reset_name_index(atlas_columns.join(events))


def _reset_name_index(table: pd.DataFrame) -> pd.DataFrame:
    """Move the index of feature names into a column called name."""
    return table.rename_axis("name").reset_index()
