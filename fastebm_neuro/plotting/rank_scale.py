"""The rank cutoffs and colour scale that figures, the report and surface files share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastebm_neuro.exceptions import UsageError, format_option, format_suggestion

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Colormap

DEFAULT_CUTOFF_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
MAX_CUTOFFS = 24


def choose_cutoffs(requested: Sequence[int], event_count: int) -> list[int]:
    """Validate and sort the `requested` rank cutoffs; if there are none, return the defaults."""
    if requested:
        cutoffs = sorted(set(requested))
    elif event_count > len(DEFAULT_CUTOFF_FRACTIONS):
        ranks = (round(fraction * event_count) for fraction in DEFAULT_CUTOFF_FRACTIONS)
        cutoffs = sorted({max(rank, 1) for rank in ranks})
    else:
        cutoffs = list(range(1, event_count + 1))
    if cutoffs[0] < 1 or cutoffs[-1] > event_count or len(cutoffs) > MAX_CUTOFFS:
        raise UsageError(
            f"{format_option('cutoffs')} takes up to {MAX_CUTOFFS} ranks from 1 to {event_count}, "
            f"the number of events, not {' '.join(map(str, cutoffs))}."
        )
    return cutoffs


def compute_color_ranks(events: "pd.DataFrame", column: str) -> "pd.Series":
    """Return `column`, averaged over events of equal median rank so that they share a colour."""
    if column != "rank" or "rank_median" not in events:
        return events[column]
    return events["rank"].groupby(events["rank_median"].fillna(-events["rank"])).transform("mean")


def get_colormap(name: str) -> "Colormap":
    """Return matplotlib's colormap `name`, or raise UsageError."""
    from matplotlib import colormaps

    if name not in colormaps:
        suggestion = format_suggestion(name, colormaps)
        raise UsageError(f"{format_option('colormap', name)} is unknown to matplotlib{suggestion}.")
    return colormaps[name]


def create_rank_scale(last_rank: int, colormap: str) -> "ScalarMappable":
    """Return a square-root colour scale, which gives the first eighth of ranks a third of it."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import PowerNorm

    return ScalarMappable(PowerNorm(0.5, 1, last_rank), get_colormap(colormap))
