"""Render report.html: one offline file, with no participant-level data."""

from base64 import b64encode
from functools import partial

import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.titles import format_group_label, replace_variable_headers
from fastebm_neuro.estimators import event_table
from fastebm_neuro.models.methods import SUBTYPE_METHOD
from fastebm_neuro.reporting.answers import (
    GROUP_KINDS,
    TABLE_NOTES,
    build_answer_table,
    format_answer_title,
)
from fastebm_neuro.reporting.brain import create_stage_slider
from fastebm_neuro.reporting.findings import Findings
from fastebm_neuro.reporting.heterogeneity import count_flagged_people, summarize_patterns
from fastebm_neuro.reporting.html import render_template
from fastebm_neuro.reporting.measurement_text import describe_measure, format_source_title
from fastebm_neuro.reporting.prognosis import list_prognosis_results
from fastebm_neuro.reporting.references import References
from fastebm_neuro.reporting.saved_run import FigurePreview, SavedRun
from fastebm_neuro.reporting.spread import (
    build_network_table,
    list_connectome_warnings,
    list_epicentres,
)
from fastebm_neuro.reporting.summary import build_summary
from fastebm_neuro.reporting.trials import format_entry_criterion

MAX_TABLE_ROWS = 2000
RANK_COLUMNS = ("rank", "rank_low", "rank_high", "rank_median", "rank_mean", "rank_sd")
DIAGNOSTIC_LABELS = {
    "neighbors": "Nearest neighbours that set the kernel bandwidth",
    "mixing_time": "Mixing time of the Markov chain, in steps",
    "unaffected": "Scans indistinguishable from controls (score of 0)",
    "landmarks": "Landmark scans in the Markov chain",
    "draws": "Draws",
    "iterations": "EM iterations of the mixed-effects model",
    "r_hat": "Maximum R-hat of the ranks (convergence threshold 1.2)",
    "chains_counts": "Modal number of subtypes in each chain",
    "clusters_r_hat": "Maximum R-hat of the subtypes' sizes",
    "clusters_converged": "Chains agreed on the subtypes",
    "converged": "Draws converged",
}


def render_report(
    run: SavedRun,
    findings: Findings,
    methods: tuple[str, References],
    previews: list[FigurePreview],
    settings: Settings,
) -> str:
    """Return the HTML. `methods` is from `build_methods_text`; `settings` styles the figures."""
    methods_text, references = methods
    diagnostics = dict(run.model.diagnostics)
    sections = _list_sections(run)
    return render_template(
        "report.html",
        run.atlas,
        run=run,
        title=f"Order of events in {describe_measure(run.model)}",
        sections=sections,
        findings=findings,
        summary=build_summary(run, findings),
        cohort_tables=_read_cohort_tables(run),
        source_table=_build_source_table(run),
        group_answers=[answer for answer in run.answers if answer.kind in GROUP_KINDS],
        validation_answers=[answer for answer in run.answers if answer.kind not in GROUP_KINDS],
        format_answer_title=format_answer_title,
        build_answer_table=build_answer_table,
        format_entry_criterion=format_entry_criterion,
        table_notes=TABLE_NOTES,
        connectome_warnings=list_connectome_warnings(run),
        event_time_table=_build_event_time_table(run),
        pattern_summaries=summarize_patterns(run),
        prognosis_results=list_prognosis_results(run),
        clock_table=_build_clock_table(run),
        flagged_counts=count_flagged_people(run),
        list_epicentres=list_epicentres,
        build_network_table=build_network_table,
        build_rank_table=_build_rank_table,
        slider=create_stage_slider(run, settings.colormap) if "spread" in sections else None,
        not_reached_label=event_table.NOT_REACHED_LABEL,
        uncertain_order_label=event_table.UNCERTAIN_ORDER_LABEL,
        max_rows=MAX_TABLE_ROWS,
        figures=[(preview, b64encode(preview.jpeg).decode()) for preview in previews],
        formats=settings.figure_formats,
        diagnostics={
            label: diagnostics[name]
            for name, label in DIAGNOSTIC_LABELS.items()
            if name in diagnostics
        },
        methods_paragraphs=methods_text.split("\n\n"),
        references=references,
    )


def _list_sections(run: SavedRun) -> dict[str, str]:
    """Return the titles of the sections that apply to `run`, by HTML id."""
    sections = [
        ("summary", "Summary", True),
        ("cohort", "Participants", True),
        ("spread", "Spread across the brain", run.is_mapped and run.n_reached),
        ("order", "Order of events", run.n_reached),
        ("patterns", "Patterns of regional timing", run.has_table("patterns")),
        ("scales", "Conventional tau-PET scales", run.has_table("region_positivity")),
        ("timeline", "Time in years", run.model.timeline_parameters),
        ("lags", "From tau to atrophy", run.has_table("timeline/lags")),
        ("clocks", "Threshold clocks", len(run.clocks)),
        ("subtypes", "Subtypes", run.subtypes),
        ("groups", "Group differences", any(x.kind in GROUP_KINDS for x in run.answers)),
        ("epicentres", "Epicentres and networks", run.has_table("spread/epicentres")),
        ("prognosis", "Prognosis", run.has_table("prognosis/answers")),
        ("validation", "Validation", run.answers),
        ("diagnostics", "Model diagnostics", True),
        ("methods", "Methods", True),
    ]
    return {section_id: title for section_id, title, applies in sections if applies}


def _read_cohort_tables(run: SavedRun) -> dict[str, pd.DataFrame]:
    """Return each cohort table other than by diagnosis, by its grouping variable."""
    names_by_label = {normalize_label(name): name for name in run.settings.groups}
    tables = {}
    for path in sorted(run.directory.glob("tables/cohort_by_*.tsv")):
        label = path.stem.removeprefix("cohort_by_")
        grouping = names_by_label.get(label, label)
        table = run.read_table(path.stem).rename(columns=partial(format_group_label, grouping))
        tables[replace_variable_headers(grouping)] = table
    return tables


def _build_source_table(run: SavedRun) -> pd.DataFrame | None:
    if not run.has_table("sources"):
        return None
    return run.read_table("sources").rename(index=format_source_title)


def _build_event_time_table(run: SavedRun) -> pd.DataFrame | None:
    """Return the timeline's events by time. Those that are not abnormal come last."""
    if not run.model.timeline_parameters:
        return None
    events = run.read_table("timeline/events").sort_values("years", kind="stable")
    table = events.filter(["years", "years_low", "years_high", "value", "spanned"])
    table["spanned"] = table["spanned"].where(table["years"].notna())
    table.attrs["normal_names"] = set(run.normal_names)
    return table[:MAX_TABLE_ROWS]


def _build_clock_table(run: SavedRun) -> pd.DataFrame:
    """Put each threshold in its row's name, since the markers' units share no precision."""
    names = [
        f"{run.format_title(name)} at {clock['threshold']:g}"
        for name, clock in run.clocks.iterrows()
    ]
    table = run.clocks.drop(columns=["label", "threshold", "visits", "crossed"], errors="ignore")
    return table.set_axis(pd.Index(names, name="clock"))


def _build_rank_table(run: SavedRun) -> pd.DataFrame:
    """Return the ranks and anatomy of the events. Unreached ones have ranks only as published."""
    events = run.region_events[:MAX_TABLE_ROWS]
    is_reached = events.index.isin(event_table.select_reached(events).index)
    table = events.filter(RANK_COLUMNS)
    if not run.settings.as_published:
        table = table[is_reached].reindex(table.index)
    if "refined_rank" in events and run.method_name != SUBTYPE_METHOD:  # else it equals `rank`
        table["refined_rank"] = _format_refined_ranks(events)
    table = table.join(events.filter(["lobe", "braak"]).dropna(axis=1, how="all"))
    table.attrs["normal_names"] = set(run.normal_names)
    return table.rename_axis("name")


def _format_refined_ranks(events: pd.DataFrame) -> pd.Series:
    """Return text such as "3 (2 to 5)" by feature, or "3" without an interval."""
    rank, low, high = (
        events[f"refined_rank{suffix}"].dropna().map("{:.0f}".format).astype(str)
        for suffix in ("", "_low", "_high")
    )
    intervals = " (" + low + " to " + high + ")"
    return rank + intervals.reindex(rank.index, fill_value="")
