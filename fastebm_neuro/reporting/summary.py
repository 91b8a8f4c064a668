"""The main findings that open the report, as sentences for a manuscript."""

from collections.abc import Iterator, Sequence

import pandas as pd

from fastebm_neuro.data.titles import format_in_sentence
from fastebm_neuro.reporting.answers import GROUP_KINDS
from fastebm_neuro.reporting.findings import Findings
from fastebm_neuro.reporting.measurement_text import format_source_title, join_with_and
from fastebm_neuro.reporting.saved_run import SavedAnswer, SavedRun
from fastebm_neuro.validation import AnswerKind

MAX_EARLIEST_EVENTS = 6
MAX_LATEST_EVENTS = 3


def build_summary(run: SavedRun, findings: Findings) -> dict[str, str]:
    """Return a paragraph for each topic that applies to `run`, by its label."""
    order = [_summarize_order(run), findings.abnormality_summary, findings.uncertainty_summary]
    group_answers = [answer for answer in run.answers if answer.kind in GROUP_KINDS]
    sentences_by_label = {
        "Order": order,
        "Time": [*_summarize_span(run), *_summarize_clocks(run)],
        "Pooling": list(_summarize_pooling(run)),
        "Groups": [_summarize_answer(answer, answer.yes) for answer in group_answers],
        "Subtypes": list(_summarize_subtypes(run)),
        "Prognosis": findings.prognosis_summaries,
        "Spread": [findings.spread_summary],
    }
    paragraphs = {
        label: " ".join(filter(None, sentences)) for label, sentences in sentences_by_label.items()
    }
    return {label: text for label, text in paragraphs.items() if text}


def _summarize_order(run: SavedRun) -> str:
    names = run.reportable_order
    if not names:
        return ""
    count = min((len(names) + 1) // 2, MAX_EARLIEST_EVENTS)
    subject = "events were" if count > 1 else "event was"
    text = f"The earliest {subject} in {_list_features(run, names[:count])}"
    if latest_names := names[count:][-MAX_LATEST_EVENTS:]:
        text += f", and the latest in {_list_features(run, latest_names)}"
    return f"{text}."


def _list_features(run: SavedRun, names: Sequence[str]) -> str:
    titles = join_with_and([format_in_sentence(run.format_title(name)) for name in names])
    if not pd.Index(names).isin(run.atlas.regions.parcels.index).all():
        return titles
    return f"the {titles} {'regions' if len(names) > 1 else 'region'}"


def _summarize_span(run: SavedRun) -> Iterator[str]:
    timeline = run.model.timeline_parameters
    if not timeline or timeline.events["years"].count() < 2:
        return
    events = timeline.events.dropna(subset="years").sort_values("years")
    last = events.iloc[-1]
    yield (
        f"At a typical pace, the last event followed the first by {last['years']:.1f} years (95% "
        f"CI {last['years_low']:.1f} to {last['years_high']:.1f}; {timeline.follow_up_count:,} "
        "affected participants with follow-up)."
    )
    if extrapolated_count := len(events) - events["spanned"].sum():
        yield (
            f"The times of {extrapolated_count:,} of the {len(events):,} events were extrapolated."
        )


def _summarize_clocks(run: SavedRun) -> Iterator[str]:
    for name, clock in run.clocks.iterrows():
        if pd.notna(clock["first_event_years"]):
            years = clock["first_event_years"]
            limits = clock[["first_event_years_low", "first_event_years_high"]]
            low, high = sorted(-limits if years < 0 else limits)
            yield (
                f"The first event occurred {abs(years):.1f} years (95% CI {low:z.1f} to "
                f"{high:z.1f}) {'before' if years < 0 else 'after'} {run.format_title(name)} "
                f"crossed {clock['threshold']:g}."
            )


def _summarize_pooling(run: SavedRun) -> Iterator[str]:
    harmonization = run.model.harmonization
    if not harmonization or len(harmonization.source_names) < 2:
        return
    reference, *others = map(format_source_title, harmonization.source_names)
    yield f"Scans of {join_with_and(others)} were pooled on the scale of {reference}."
    for answer in run.select_answers(AnswerKind.SOURCES):
        yield _summarize_answer(answer, not answer.yes)


def _summarize_answer(answer: SavedAnswer, is_significant: bool) -> str:
    return answer.text if is_significant else answer.conclusion


def _summarize_subtypes(run: SavedRun) -> Iterator[str]:
    if run.has_multiple_subtypes:
        sizes = [f"{size:,.0f}" for size in run.read_table("subtypes")["people"]]
        yield f"There were {len(sizes)} subtypes, of {join_with_and(sizes)} participants."
    elif run.subtypes:
        yield "The data did not support more than one subtype."
