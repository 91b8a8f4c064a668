"""Plot a timeline: maps of the events' years, and the features' curves over years."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastebm_neuro.data.titles import format_feature_title, replace_variable_headers
from fastebm_neuro.estimators.event_table import is_order_uncertain
from fastebm_neuro.estimators.marker_clock import MarkerClock, format_clock_label
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.canvas import AxesLike, Margins, create_chart, get_available_size
from fastebm_neuro.plotting.legend import LATER_SWATCH, Legend
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.measures import get_measure
from fastebm_neuro.plotting.rank_scale import get_colormap
from fastebm_neuro.plotting.style import (
    AXIS_LABELS,
    BACKGROUND_LINE_COLOR,
    CHART_OPTIONS,
    MAP_OPTIONS,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)
from fastebm_neuro.plotting.text import truncate_text

YEARS_LABEL = "Years after the first event"
UNDATED_SWATCH = {"Not abnormal, or extrapolated": brain.NOT_REACHED_COLOR}
MAX_HIGHLIGHTED_CURVES = 6
LEGEND_COLUMN_WIDTH = 2.3  # inches
LEGEND_ROW_HEIGHT = 0.13


@use_rc_params
def plot_years_map(
    timeline: Timeline | Model, *, cumulative: bool = False, ax: AxesLike = None, **style: Any
) -> Figure:
    """Colour each region by its event's years after the first event, if follow-up spans it.

    Parameters
    ----------
    timeline
        The result of `fit_timeline`, or a model that has a timeline.
    cumulative
        Draw a row for each of up to six round years, with the events that have occurred by then.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `colormap`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    timeline = _get_timeline(timeline)
    events = timeline.events
    atlas = timeline.model.atlas
    options = resolve_style(style, MAP_OPTIONS, ax)
    atlas.check_mappable(events.index)
    years = atlas.expand_composites(events["years"][events["spanned"]])
    all_names = atlas.expand_composites(events["spanned"]).index
    undated_names = all_names.difference(years.index, sort=False)
    max_years = max([1.0, *years])
    swatches = (LATER_SWATCH if cumulative else {}) | (UNDATED_SWATCH if len(undated_names) else {})
    scale = ScalarMappable(Normalize(0, max_years), get_colormap(options.colormap))
    legend = Legend(swatches, scale, YEARS_LABEL)
    colors = legend.compute_colors(years) | dict.fromkeys(undated_names, brain.NOT_REACHED_COLOR)
    if cumulative:
        rows = []
        for cutoff in MaxNLocator(6, steps=[1, 2, 3, 4, 5, 10]).tick_values(0, max_years)[1:]:
            later_colors = dict.fromkeys(years.index[years > cutoff], brain.LATER_COLOR)
            rows.append(MapRow(colors | later_colors, f"Year {cutoff:g}"))
    else:
        rows = [MapRow(colors)]
    canvas = draw_maps(atlas, rows, legend, options, ax, measure=get_measure(timeline.model))
    if is_order_uncertain(timeline.model.events):
        canvas.add_uncertainty_warning()
    return canvas.figure


@use_rc_params
def plot_timeline(
    timeline: Timeline | Model,
    *,
    clock: MarkerClock | tuple[str, float] | None = None,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Draw every feature's curve over the years of follow-up, and highlight up to six.

    Parameters
    ----------
    timeline
        The result of `fit_timeline`, or a model that has a timeline.
    clock
        Count the years from a marker's crossing: the result of `fit_marker_clock`, or an axis
        label and the clock's reading at the first event, as from `MarkerClock.compute_offset`.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    timeline = _get_timeline(timeline)
    model = timeline.model
    x_label, offset = _resolve_axis(timeline, clock)
    curves, y_label = _compute_comparable_curves(timeline)
    curves.index += offset
    options = resolve_style(style, CHART_OPTIONS, ax)
    width, _ = get_available_size(ax, options.width)
    column_count = max(int(width / LEGEND_COLUMN_WIDTH), 1)
    legend_height = 0.2 + LEGEND_ROW_HEIGHT * np.ceil(MAX_HIGHLIGHTED_CURVES / column_count)
    margins = Margins(0.5, 0.42, 0.1, legend_height)
    canvas, axes = create_chart(ax, options.width, 2.9 + legend_height, margins)
    lines = [np.column_stack([curves.index, curves[name]]) for name in curves]
    axes.add_collection(LineCollection(lines, colors=BACKGROUND_LINE_COLOR, linewidths=0.3))
    events = timeline.events[timeline.events["spanned"]].sort_values("years")
    events[["years", "years_low", "years_high"]] += offset
    highlighted = events.iloc[get_evenly_spaced_indices(len(events), MAX_HIGHLIGHTED_CURVES)]
    handles = []  # an automatic legend would skip labels that start with _
    for color, (name, event) in zip(PALETTE, highlighted.iterrows(), strict=False):
        decimals = 2 if abs(event["value"]) < 10 else 0
        title = truncate_text(format_feature_title(model.atlas, name), 1.7)
        label = f"{title} ({event['value']:,.{decimals}f})"
        handles += axes.plot(curves[name], color=color, linewidth=1.2, label=label)
        y = np.interp(event["years"], curves.index, curves[name])
        axes.plot([event["years_low"], event["years_high"]], [y, y], color=color, linewidth=0.7)
        axes.plot(event["years"], y, "o", color=color, markersize=3)
    x_limits = (min(curves.index[0], offset - 0.5), curves.index[-1])
    axes.set(xlabel=x_label, ylabel=y_label, xlim=x_limits)
    axes.legend(
        handles=handles,
        title="Event (value at the event)",
        fontsize=SMALL_FONT_SIZE,
        title_fontsize=SMALL_FONT_SIZE,
        ncols=column_count,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        borderaxespad=0,
        borderpad=0,
    )
    if is_order_uncertain(model.events):
        canvas.add_uncertainty_warning()
    return canvas.figure


def _resolve_axis(timeline: Timeline, clock: Any) -> tuple[str, float]:
    """Return the label of the time axis, and its value at the first event."""
    if isinstance(clock, MarkerClock):
        offset = clock.compute_offset(timeline)["years"]
        return format_clock_label(replace_variable_headers(clock.name), clock.threshold), offset
    if clock is None:
        return YEARS_LABEL, 0.0
    if not (isinstance(clock, tuple) and len(clock) == 2):
        raise UsageError(f"clock takes a MarkerClock or (label, years), not {clock!r:.80}.")
    return clock


def _compute_comparable_curves(timeline: Timeline) -> tuple[pd.DataFrame, str]:
    """Return curves of shape (n_times, n_features) in one unit, and that unit's axis label."""
    model = timeline.model
    curves = timeline.compute_curves()
    if len(curves) < 2:
        raise InputError("Follow-up spans none of the years around the first event.")
    label = AXIS_LABELS.get(str(model.data.get("measure")))
    if label and curves.columns.isin(model.atlas.parcels.index).all():
        return curves, label
    adjustment = model.adjustment
    control_mean = dict(zip(adjustment.features, adjustment.coefficients[0], strict=True))
    control_sd = dict(zip(adjustment.features, adjustment.scale, strict=True))
    z_scores = (curves - curves.columns.map(control_mean)) / curves.columns.map(control_sd)
    return z_scores, "Z-score relative to the controls"


def _get_timeline(source: Timeline | Model) -> Timeline:
    timeline = source.timeline if isinstance(source, Model) else source
    if not timeline:
        raise UsageError("This model has no timeline. Fit it to repeat scans with fit_timeline.")
    return timeline
