"""Brain maps of events up to each cutoff (FastEBM's Figure 9), rank, uncertainty or any values."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.config.style import STYLE_OPTIONS
from fastebm_neuro.estimators.event_table import get_cutoff_column, is_order_uncertain
from fastebm_neuro.estimators.model import Model, get_events_and_atlas
from fastebm_neuro.exceptions import InputError, UsageError, format_suggestion
from fastebm_neuro.plotting.canvas import AxesLike
from fastebm_neuro.plotting.legend import LATER_SWATCH, Legend
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.mapped_events import MappedEvents
from fastebm_neuro.plotting.measures import get_measure
from fastebm_neuro.plotting.rank_scale import choose_cutoffs, get_colormap
from fastebm_neuro.plotting.style import (
    FIXED_COLOR_MAP_OPTIONS,
    MAP_OPTIONS,
    PALETTE,
    resolve_style,
    use_rc_params,
)

# For coloring="new": events after the previous row's cutoff, and those up to it
NEW_COLOR = PALETTE[2]
EARLIER_COLOR = PALETTE[5]


@use_rc_params
def plot_cumulative(
    events: Model | pd.DataFrame,
    cutoffs: Sequence[int] = (),
    *,
    atlas: Atlas | None = None,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Draw a row of maps for each cutoff, colouring the reached regions up to that rank.

    Parameters
    ----------
    events
        A model, or its `events` table.
    cutoffs
        Ranks. By default six, from a sixteenth of the events to all. For a model fitted with
        `as_published=True`, they apply to the median rank.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `coloring`, `colormap`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    measure = get_measure(events)
    events, atlas = get_events_and_atlas(events, atlas)
    options = resolve_style(style, STYLE_OPTIONS, ax)
    mapped = MappedEvents.from_events(events, atlas, get_cutoff_column(events))
    legend = mapped.create_rank_legend(options.colormap, LATER_SWATCH)
    colors = mapped.compute_colors(legend)
    if options.coloring == "new":
        swatches = {"New event": NEW_COLOR, "Earlier event": EARLIER_COLOR}
        legend = Legend(swatches | legend.swatches)
    quantity = "Rank" if mapped.column == "rank" else "Median"
    cutoffs = choose_cutoffs(cutoffs, len(events))
    rows = []
    previous_cutoff = 0
    for cutoff in sorted({min(cutoff, mapped.last_rank) for cutoff in cutoffs}):
        if options.coloring == "new":
            colors = {
                name: NEW_COLOR if rank > previous_cutoff else EARLIER_COLOR
                for name, rank in mapped.parcel_values.items()
            }
        row_colors = mapped.apply_cutoff(colors, cutoff)
        rows.append(MapRow(row_colors, f"{quantity} ≤ {cutoff:,}", mapped.format_extent(cutoff)))
        previous_cutoff = cutoff
    canvas = draw_maps(atlas, rows, legend, options, ax, measure=measure)
    if is_order_uncertain(events):
        canvas.add_uncertainty_warning()
    return canvas.figure


@use_rc_params
def plot_rank_map(
    events: Model | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Colour each reached region by its rank.

    Parameters
    ----------
    events
        A model, or its `events` table.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `colormap`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    measure = get_measure(events)
    events, atlas = get_events_and_atlas(events, atlas)
    options = resolve_style(style, MAP_OPTIONS, ax)
    mapped = MappedEvents.from_events(events, atlas, "rank")
    legend = mapped.create_rank_legend(options.colormap, {})
    canvas = draw_maps(
        atlas, [MapRow(mapped.compute_colors(legend))], legend, options, ax, measure=measure
    )
    if is_order_uncertain(events):
        canvas.add_uncertainty_warning()
    return canvas.figure


@use_rc_params
def plot_uncertainty_map(
    events: Model | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Colour each reached region by the width of its 95% interval, in ranks.

    Parameters
    ----------
    events
        A model, or its `events` table.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    measure = get_measure(events)
    events, atlas = get_events_and_atlas(events, atlas)
    if events["rank_low"].isna().all():
        raise UsageError("This model has no rank intervals. Fit it with resamples above 0.")
    options = resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax)
    events = events.assign(interval_width=events["rank_high"] - events["rank_low"] + 1)
    mapped = MappedEvents.from_events(events, atlas, "interval_width")
    scale = ScalarMappable(Normalize(1, max([2, *mapped.parcel_values])), "YlGnBu")
    legend = Legend(mapped.swatches, scale, "Width of the 95% CI, in ranks")
    canvas = draw_maps(
        atlas, [MapRow(mapped.compute_colors(legend))], legend, options, ax, measure=measure
    )
    if is_order_uncertain(events):
        canvas.add_uncertainty_warning()
    return canvas.figure


@use_rc_params
def plot_regions(
    values: Mapping[str, float] | pd.Series,
    label: str = "",
    *,
    limits: tuple[float, float] | None = None,
    atlas: Atlas | None = None,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Colour the regions by arbitrary values. A region without one is drawn as not modelled.

    Parameters
    ----------
    values
        By region name, such as ctx-lh-entorhinal.
    label
        The colour bar's label.
    limits
        The colour bar's (minimum, maximum). By default, the range of `values`.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `colormap`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    options = resolve_style({"colormap": "viridis"} | style, MAP_OPTIONS, ax)
    values = values if isinstance(values, pd.Series) else pd.Series(values)
    atlas = resolve_atlas(values, atlas)
    # A misspelt region would otherwise look like one that was not modelled.
    unknown_names = values.index.difference(atlas.parcels.index)
    if len(unknown_names):
        suggestion = format_suggestion(str(unknown_names[0]), atlas.regions.parcels.index)
        raise InputError(
            f"{unknown_names[0]} is not a region{suggestion}. Index values by names such as "
            f"{atlas.cortex.index[0]}."
        )
    atlas.check_mappable(values.dropna().index)
    values = atlas.expand_composites(values)
    limits = limits or (values.min(), values.max())
    legend = Legend({}, ScalarMappable(Normalize(*limits), get_colormap(options.colormap)), label)
    return draw_maps(atlas, [MapRow(legend.compute_colors(values))], legend, options, ax).figure
