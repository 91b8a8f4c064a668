"""The shareable tables of tau positivity, and the event order as a manuscript would print it."""

import pandas as pd

from fastebm_neuro.atlas.tau_regions import BRAAK_STAGES
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.disclosure import merge_small_groups, suppress_small_counts
from fastebm_neuro.data.table_one import Grouping, build_group_tables
from fastebm_neuro.estimators.event_table import is_order_uncertain, select_reached
from fastebm_neuro.estimators.fit_timeline import FittedTimeline
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.summaries import aggregate_by_region, bin_stages
from fastebm_neuro.estimators.tau_summaries import META_TEMPORAL_DEFINITIONS
from fastebm_neuro.io.writers.tables import OutputTable, Tables, get_shareable_diagnoses

COMPOSITE_DESCRIPTIONS = {
    "meta_temporal_supplied": "Meta-temporal, as supplied in META_TEMPORAL_SUVR",
    "meta_temporal_volume_weighted": "Meta-temporal with amygdala, by each scan's volumes",
    "meta_temporal_atlas_weighted": "Meta-temporal with amygdala, by the atlas's volumes",
    "meta_temporal_volume_weighted_cortex": "Meta-temporal cortex, by each scan's volumes",
    "meta_temporal_fitted_regions": "Fitted meta-temporal regions, by the atlas's volumes",
    **{f"braak_{number}": f"Braak {stage}" for stage, number in BRAAK_STAGES.items()},
    "medial_temporal": "Medial temporal: biological stage B",
    "temporoparietal": "Temporoparietal: biological stage C",
    "temporoparietal_high": "Temporoparietal: biological stage D, by default from a mixture",
}
POSITIVITY_LABELS = {True: "positive", False: "negative"}
BRAAK_LABELS = {0: "0"} | {number: stage for stage, number in BRAAK_STAGES.items()}


def build_scale_tables(cohort: Cohort, model: FittedModel) -> Tables:
    """Tabulate the cut-offs, each region's positivity, and the tau summaries by stage."""
    if not model.tau_cutoffs:
        return {}
    tables = {
        "region_positivity": OutputTable(
            _tabulate_region_positivity(cohort, model).rename_axis("name").reset_index(),
            "Each region's cut-off, and how often the fitted scans exceed it.",
        )
    }
    cutoffs = _tabulate_cutoffs(model)
    if len(cutoffs):
        tables["tau_cutoffs"] = OutputTable(cutoffs, "The cut-off of each composite region.")
    if model.order and get_shareable_diagnoses(cohort).notna().any():
        tables["scales_by_stage"] = OutputTable(
            _cross_tabulate_scales(cohort, model).reset_index(),
            "Tau summaries of the fitted participants, by range of stages (column).",
        )
    return tables


def build_manuscript_table(model: FittedModel, timeline: FittedTimeline | None) -> Tables:
    """Format the reached features in their order, with headings and intervals as text."""
    if not model.order or is_order_uncertain(model.events):
        return {}
    events = model.ranked
    atlas = model.atlas
    if atlas.parent:  # the ranks of a region's vertices give no interval for its own rank
        events = aggregate_by_region(events, atlas)[["rank", "reached"]]
        atlas = atlas.parent
    events = select_reached(events)
    parcels = atlas.parcels.reindex(index=events.index, columns=["lobe", "braak"])
    columns = {
        "Rank": events["rank"],
        "Event": pd.Series(map(atlas.get_title, events.index), events.index),
        "Rank, 95% CI": _format_intervals(events, "rank", "{low:.0f}\N{EN DASH}{high:.0f}"),
        "Lobe": parcels["lobe"],
        "Braak region": parcels["braak"],
        "Positivity cut-off, SUVR": pd.Series(model.tau_cutoffs).map("{:.3f}".format),
    }
    if timeline:
        template = "{value:z.1f} ({low:z.1f} to {high:z.1f})"
        years = _format_intervals(timeline.events, "years", template)
        columns["Years (95% CI)"] = years.astype(str).str.replace("-", "\N{MINUS SIGN}")
        columns["Value at the event"] = timeline.events["value"].dropna().map("{:.4g}".format)
    table = pd.DataFrame(columns).reindex(events.index).dropna(axis=1, how="all")
    description = "The abnormal features in their order, formatted for a manuscript."
    return {"manuscript_ranks": OutputTable(table, description)}


def _format_intervals(events: pd.DataFrame, name: str, template: str) -> pd.Series:
    """Format the columns NAME, NAME_low and NAME_high of the rows that have all three."""
    rows = events.reindex(columns=[name, f"{name}_low", f"{name}_high"]).dropna()
    texts = [template.format(value=value, low=low, high=high) for value, low, high in rows.values]
    return pd.Series(texts, rows.index, object)


def _tabulate_cutoffs(model: FittedModel) -> pd.DataFrame:
    """List the composites' cut-offs; of the meta-temporal ones, those that a fitted scan uses."""
    used_definitions = set(model.tau_summaries["meta_temporal_definition"])
    unused_names = [
        name
        for name, definition in META_TEMPORAL_DEFINITIONS.items()
        if definition not in used_definitions
    ]
    rows = [
        (description, model.tau_cutoffs[name], name)
        for name, description in COMPOSITE_DESCRIPTIONS.items()
        if name in model.tau_cutoffs and name not in unused_names
    ]
    return pd.DataFrame(rows, columns=["description", "cutoff", "cutoff_name"])


def _tabulate_region_positivity(cohort: Cohort, model: FittedModel) -> pd.DataFrame:
    positivity = model.compute_region_positivity(cohort.fitted)
    columns = {
        "cutoff": pd.Series(model.tau_cutoffs),
        "control_fraction": positivity[cohort.is_control].mean(),
        "patient_fraction": positivity[~cohort.is_control].mean(),
    }
    return pd.DataFrame(columns, model.ranked.index.intersection(positivity.columns, sort=False))


def _cross_tabulate_scales(cohort: Cohort, model: FittedModel) -> pd.DataFrame:
    """Tabulate the people of stage_counts.tsv, so that the two tables differ by nobody."""
    diagnoses = get_shareable_diagnoses(cohort)
    stages = model.scans["stage"][diagnoses.dropna().index].dropna().sort_values(kind="stable")
    summaries = model.tau_summaries.loc[stages.index]
    ranges = merge_small_groups(bin_stages(stages, model.events["reached"].sum()))
    region_counts = summaries[["positive_region_count"]].set_axis(["Positive regions"], axis=1)
    (table,) = build_group_tables(region_counts, [Grouping(ranges)])
    table = table[ranges.unique()]  # a row's total would give its suppressed cells
    scales = {
        "Meta-temporal": summaries["is_tau_positive"].astype(object).map(POSITIVITY_LABELS),
        "PET Braak stage": summaries["braak_stage"].map(BRAAK_LABELS),
    }
    # Otherwise Table 1's count of the amyloid-positive would give the omitted people's status.
    if diagnoses.notna().all():
        scales["Biological stage"] = summaries["biological_stage"]
    for title, levels in scales.items():
        counts = pd.crosstab(levels, ranges).reindex(columns=table.columns, fill_value=0)
        for level, row in counts.apply(suppress_small_counts).iterrows():
            table.loc[f"{title}: {level}"] = row.map("{:,.0f}".format, na_action="ignore").astype(
                object
            )
    return table
