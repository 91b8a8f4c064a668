"""List the figures of a run with their captions, and draw them from its tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.config.style import Style
from fastebm_neuro.estimators.marker_clock import format_clock_label
from fastebm_neuro.plotting.animation import create_spread_frames
from fastebm_neuro.plotting.clock import plot_clock_curve
from fastebm_neuro.plotting.cohort import plot_flow, plot_stages
from fastebm_neuro.plotting.kaplan_meier import plot_kaplan_meier
from fastebm_neuro.plotting.lags import plot_lag_map
from fastebm_neuro.plotting.leads import plot_leads
from fastebm_neuro.plotting.mallows import plot_spread
from fastebm_neuro.plotting.maps import plot_cumulative, plot_rank_map, plot_uncertainty_map
from fastebm_neuro.plotting.patterns import plot_patterns
from fastebm_neuro.plotting.positivity import plot_positivity
from fastebm_neuro.plotting.ranks import plot_positional_variance, plot_ranks
from fastebm_neuro.plotting.spread import (
    label_epicentre_tables,
    plot_epicentres,
    plot_predicted_timing,
    plot_timing_residuals,
)
from fastebm_neuro.plotting.subtypes import plot_subtypes
from fastebm_neuro.plotting.task import EncodedFigure, FigureTask
from fastebm_neuro.plotting.timeline import plot_timeline, plot_years_map
from fastebm_neuro.plotting.trajectories import plot_trajectories
from fastebm_neuro.reporting.saved_run import DrawnFigure, FigurePreview, SavedRun
from fastebm_neuro.utils.parallel import map_in_background
from fastebm_neuro.validation import AnswerKind

# The only figures of a subtype that the report embeds; all would make it too large.
SUBTYPE_PREVIEWS = ("mallows_spread", "years_map")
SUBCORTICAL_CAPTION = (
    "Subcortical structures are enlarged and seen from the side: thalamus (Th), caudate (Ca), "
    "putamen (Pu), pallidum (Pa), accumbens (Ac), hippocampus (Hi) and amygdala (Am)."
)


@dataclass(frozen=True)
class FigureSpec:
    name: str  # the file's stem
    section: str  # id of the report's section, or the name of the answer that it illustrates
    table_name: str  # of the table that has its numbers
    caption: str
    plot: Callable[..., Any]  # takes only style keywords


@contextmanager
def start_figures(
    run: SavedRun,
    settings: Settings,
    list_specs: Callable[[SavedRun, Settings], Iterator[FigureSpec]],
) -> Iterator[Iterator[DrawnFigure]]:
    """Start to draw `list_specs` of the cohort and of each subtype, styled by `settings`.

    Yields an iterator that waits for each figure.
    """
    figures = [
        (order, spec) for order in [run, *run.subtypes] for spec in list_specs(order, settings)
    ]
    tasks = [
        FigureTask(
            plot=spec.plot,
            style=Style.from_settings(settings),
            formats=settings.figure_formats,
            title=f"Subtype {order.subtype}" if order.subtype else "",
            has_preview=not order.subtype or spec.name in SUBTYPE_PREVIEWS,
        )
        for order, spec in figures
    ]
    with map_in_background(FigureTask.run, tasks, "Drawing", settings.n_jobs) as results:
        yield (
            _label_figure(order, spec, encoded)
            for (order, spec), encoded in zip(figures, results, strict=True)
        )


def _label_figure(run: SavedRun, spec: FigureSpec, encoded: EncodedFigure) -> DrawnFigure:
    name = run.prefix + spec.name
    files = {f"{name}.{extension}": content for extension, content in encoded.contents.items()}
    if encoded.preview is None:
        return DrawnFigure(files, None)
    preview = FigurePreview(
        name=name,
        caption=spec.caption,
        table_name=run.prefix + spec.table_name,
        subtype=run.subtype,
        section=spec.section,
        jpeg=encoded.preview,
    )
    return DrawnFigure(files, preview)


def list_order_figures(run: SavedRun, settings: Settings) -> Iterator[FigureSpec]:
    """List the figures that read only the tables of the order, the features and the subtypes."""
    if run.n_reached:
        if run.is_mapped:
            yield from _list_order_maps(run, settings.cutoffs)
        yield from _list_order_charts(run)


def list_other_figures(run: SavedRun, _settings: Settings) -> Iterator[FigureSpec]:
    yield from _list_clock_figures(run)
    if run.n_reached:
        yield from _list_timeline_figures(run)
    if not run.subtype:
        if run.is_mapped:
            yield from _list_comparison_maps(run)
        yield from _list_cohort_figures(run)
        yield from _list_spread_figures(run)
        yield from _list_prognosis_figures(run)


def _list_order_maps(run: SavedRun, cutoffs: tuple[int, ...]) -> Iterator[FigureSpec]:
    def create_spec(name: str, caption: str, plot: Callable[..., Any]) -> FigureSpec:
        plot = partial(plot, run.events, atlas=run.atlas)
        return FigureSpec(name, "spread", run.atlas.parcel_type, caption, plot)

    quantity = "median rank, as published," if run.settings.as_published else "rank"
    caption = (
        f"Cumulative maps of the {run.feature_noun} whose {quantity} is at or below each cut-off."
    )
    parcel_names = run.atlas.expand_composites(run.events["rank"]).index
    if parcel_names.isin(run.atlas.subcortex.index).any():
        caption += f" {SUBCORTICAL_CAPTION}"
    yield create_spec("cumulative", caption, partial(plot_cumulative, cutoffs=cutoffs))
    if not run.atlas.parent and not run.subtype:
        yield create_spec("spread", "", create_spread_frames)
    caption = f"Event ranks of the {run.feature_noun}. Those of equal median rank share a colour."
    yield create_spec("rank_map", caption, plot_rank_map)
    if run.events["rank_low"].notna().all():
        caption = "Uncertainty of the order: the width of the 95% CI of each event rank."
        yield create_spec("uncertainty_map", caption, plot_uncertainty_map)


def _list_order_charts(run: SavedRun) -> Iterator[FigureSpec]:
    if not run.atlas.parent:
        caption = "Event ranks with 95% CIs (bands). The SD is not a standard error."
        plot = partial(plot_ranks, run.events, run.method_name, atlas=run.atlas)
        yield FigureSpec("ranks", "order", "regions", caption, plot)
    table_name = "positional_variance_resampled"
    samples = run.method.interval_description
    if not run.has_table(table_name):
        table_name = "positional_variance"
        samples = run.method.sample_description
    if run.has_table(table_name):
        caption = f"Positional variance diagram: the frequency of each rank over {samples}."
        table = _read_chart_table(run, table_name)
        plot = partial(plot_positional_variance, table, samples, atlas=run.atlas)
        yield FigureSpec("positional_variance", "order", table_name, caption, plot)
    if run.has_table("mallows_spread"):
        caption = "Dispersion of participants' orders about the central order, by position."
        plot = partial(plot_spread, _read_chart_table(run, "mallows_spread"))
        yield FigureSpec("mallows_spread", "order", "mallows_spread", caption, plot)
    if run.has_table("trajectories"):
        caption = "Covariate-adjusted values against disease progression, in order of rank."
        table = _read_chart_table(run, "trajectories").reset_index()
        plot = partial(plot_trajectories, table, atlas=run.atlas)
        yield FigureSpec("trajectories", "order", "trajectories", caption, plot)


def _read_chart_table(run: SavedRun, name: str) -> pd.DataFrame:
    """Read a table and restore the `attrs` that a fitted model would have given it."""
    table = run.read_table(name)
    table.attrs["is_order_uncertain"] = run.is_order_uncertain
    return table


def _list_timeline_figures(run: SavedRun) -> Iterator[FigureSpec]:
    timeline = run.model.timeline
    if timeline and run.subtype:
        timeline = timeline.subtypes.get(run.subtype)
    if not timeline or len(timeline.compute_curves()) < 2:
        return
    caption = (
        "Trajectories of a typical participant. Up to six are highlighted, with their event times "
        "(dots) and 95% CIs; the others are grey."
    )
    plot = partial(plot_timeline, timeline)
    yield FigureSpec("timeline", "timeline", "timeline/curves", caption, plot)
    for name, clock in run.clocks.iterrows():
        if pd.notna(clock["first_event_years"]):
            title = run.format_title(name)
            caption = (
                f"Trajectories of a typical participant against years since {title} crossed "
                f"{clock['threshold']:g}. The 95% CIs exclude the uncertainty of that alignment."
            )
            axis = (format_clock_label(title, clock["threshold"]), clock["first_event_years"])
            plot = partial(plot_timeline, timeline, clock=axis)
            yield FigureSpec(f"timeline_{clock['label']}", "clocks", "clocks", caption, plot)
    if run.is_mapped and run.has_table("timeline/lags"):
        caption = "Regional lag from tau to atrophy, in years, with the limits of its 95% CI."
        plot = partial(plot_lag_map, run.read_table("timeline/lags"), atlas=run.atlas)
        yield FigureSpec("lags", "lags", "timeline/lags", caption, plot)
    if run.is_mapped:
        caption = "Regional event times, in years after the first event at a typical pace."
        plot = partial(plot_years_map, timeline)
        yield FigureSpec("years_map", "timeline", "timeline/events", caption, plot)
        caption = "Cumulative maps of the regions whose event has occurred by each year."
        plot = partial(plot_years_map, timeline, cumulative=True)
        yield FigureSpec("years_cumulative", "timeline", "timeline/events", caption, plot)


def _list_clock_figures(run: SavedRun) -> Iterator[FigureSpec]:
    for name, clock in run.clocks.iterrows():
        table_name = f"clocks/{clock['label']}_curve"
        caption = (
            f"Trajectory of {run.format_title(name)} against years since it crossed "
            f"{clock['threshold']:g}."
        )
        plot = partial(plot_clock_curve, run.read_table(table_name), str(name), clock["threshold"])
        yield FigureSpec(f"clock_{clock['label']}", "clocks", table_name, caption, plot)


def _list_prognosis_figures(run: SavedRun) -> Iterator[FigureSpec]:
    table_name = "prognosis/kaplan_meier"
    if not run.has_table(table_name):
        return
    curves = run.read_table(table_name).reset_index()
    for grouping in curves.dropna(subset="survival")["grouping"].unique():
        caption = (
            f"Kaplan-Meier curves by baseline {grouping}, with 95% CIs. To prevent identification, "
            "each "
            "five to nine consecutive conversions share their median time, as do censorings, so "
            "the curves and numbers at risk are approximate. Curves end below ten at risk."
        )
        plot = partial(plot_kaplan_meier, curves, grouping)
        yield FigureSpec(f"kaplan_meier_{grouping}", "prognosis", table_name, caption, plot)


def _list_comparison_maps(run: SavedRun) -> Iterator[FigureSpec]:
    if run.has_table("patterns") and run.model.stager.columns is None:
        caption = "Shift of each event, in stages, for a score of +1 on each timing pattern."
        plot = partial(plot_patterns, run.read_table("patterns"), atlas=run.atlas)
        yield FigureSpec("patterns", "patterns", "patterns", caption, plot)
    if run.n_reached and run.has_table("region_positivity"):
        caption = "Percentage of patients in whom each region exceeded its positivity cut-off."
        fractions = run.read_table("region_positivity")["patient_fraction"]
        plot = partial(plot_positivity, fractions, atlas=run.atlas)
        yield FigureSpec("positivity", "scales", "region_positivity", caption, plot)
    if run.has_multiple_subtypes:
        caption = "Event ranks in each subtype, on a common colour scale."
        plot = partial(plot_subtypes, run.model)
        yield FigureSpec("subtypes", "subtypes", "subtypes", caption, plot)
    for answer in run.select_answers(AnswerKind.GROUP_ORDER):
        caption = (
            f"Differences in event timing by {answer.grouping}, in stages: all estimates, and "
            "those significant at a false discovery rate (FDR) of 5%."
        )
        table = run.read_table(answer.table_name)
        table.attrs["grouping"] = answer.grouping
        plot = partial(plot_leads, table, atlas=run.atlas)
        yield FigureSpec(answer.name, answer.name, answer.table_name, caption, plot)


def _list_spread_figures(run: SavedRun) -> Iterator[FigureSpec]:
    name = "spread/epicentres"
    if not run.has_table(name):
        return
    subtypes = {x.subtype or 0: x.read_table(name) for x in run.subtypes if x.has_table(name)}
    tables = label_epicentre_tables(run.read_table(name), subtypes)
    caption = "Bootstrap probability that each region is an epicentre, alone or with its homologue."
    plot = partial(plot_epicentres, tables, atlas=run.atlas)
    yield FigureSpec("epicentres", "epicentres", name, caption, plot)
    regions = run.read_table("spread/regions")
    caption = "Regional event times against those predicted from the best-fitting epicentre."
    plot = partial(plot_predicted_timing, regions, atlas=run.atlas)
    yield FigureSpec("predicted_timing", "epicentres", "spread/regions", caption, plot)
    caption = "Observed minus predicted regional event times."
    plot = partial(plot_timing_residuals, regions, atlas=run.atlas)
    yield FigureSpec("timing_residuals", "epicentres", "spread/regions", caption, plot)


def _list_cohort_figures(run: SavedRun) -> Iterator[FigureSpec]:
    plot = partial(plot_stages, run.read_table("stage_counts"))
    yield FigureSpec(
        "stages", "cohort", "stage_counts", "Distribution of stages by diagnosis.", plot
    )
    plot = partial(plot_flow, run.flow)
    yield FigureSpec("flow", "cohort", "flow", "Flow diagram of the selection of scans.", plot)
