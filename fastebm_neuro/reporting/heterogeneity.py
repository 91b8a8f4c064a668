"""Summarize how participants depart from the typical course: patterns, and flagged follow-up."""

from typing import NamedTuple

from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.data.titles import format_in_sentence
from fastebm_neuro.estimators.person_tables import (
    EXTRAPOLATED_FLAG,
    INCONSISTENT_FLAG,
    STALLED_FLAG,
)
from fastebm_neuro.reporting.saved_run import SavedRun

MAX_NAMED_FEATURES = 3  # in each direction
MIN_NAMED_LEAD = 0.05  # in stages; a smaller one would be printed as 0.0
FLAG_DESCRIPTIONS = {
    STALLED_FLAG: "No progression (stable or decreasing values, as under treatment)",
    INCONSISTENT_FLAG: "Inconsistent scans (possibly swapped or mislabelled)",
    EXTRAPOLATED_FLAG: "Onset extrapolated beyond the range of follow-up",
}


class PatternSummary(NamedTuple):
    """The features that a score of +1 shifts most, as "title (stages)", largest shift first."""

    earlier: list[str]
    later: list[str]


def summarize_patterns(run: SavedRun) -> list[PatternSummary]:
    """Return a summary for each pattern. Vertices are averaged by region."""
    if not run.has_table("patterns"):
        return []
    patterns = run.read_table("patterns")
    if run.atlas.parent:
        patterns = patterns.groupby(run.atlas.parcels["region"]).mean()
    summaries = []
    for _, leads in patterns.items():
        earlier, later = (
            [
                f"{format_in_sentence(run.format_title(name))} ({shift:,.1f})"
                for name, shift in shifts.nlargest(MAX_NAMED_FEATURES).items()
                if shift >= MIN_NAMED_LEAD
            ]
            for shifts in (leads, -leads)
        )
        summaries.append(PatternSummary(earlier, later))
    return summaries


def count_flagged_people(run: SavedRun) -> dict[str, str]:
    """Return the formatted number of the timeline's people with each flag, by its description."""
    if not run.model.timeline_parameters:
        return {}
    flags = run.read_table("timeline/people")["flag"]
    return {
        description: _format_count(int((flags == flag).sum()))
        for flag, description in FLAG_DESCRIPTIONS.items()
    }


def _format_count(count: int) -> str:
    return f"<{MIN_GROUP_SIZE}" if 0 < count < MIN_GROUP_SIZE else f"{count:,}"
