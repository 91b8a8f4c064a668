"""Plot a marker against the years since it crossed a threshold."""

from typing import Any

import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.estimators.marker_clock import MarkerClock, format_clock_label
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting.canvas import AxesLike, Margins, create_chart
from fastebm_neuro.plotting.style import (
    BACKGROUND_LINE_COLOR,
    CHART_OPTIONS,
    INTERVAL_COLOR,
    LINE_COLOR,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)
from fastebm_neuro.plotting.text import truncate_text


@use_rc_params
def plot_clock(clock: MarkerClock, *, ax: AxesLike = None, **style: Any) -> Figure:
    """Draw a marker's typical curve, and each dated person's visits on their own clock.

    Parameters
    ----------
    clock
        The result of `fit_marker_clock`.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`. It shows participant-level data.
    """
    if not isinstance(clock, MarkerClock):
        raise UsageError(f"clock takes the result of fit_marker_clock, not {type(clock).__name__}.")
    visits = clock.visits.assign(years=clock.scans["years"].to_numpy()).dropna().sort_values("time")
    curve = clock.compute_curve()
    return plot_clock_curve(curve, clock.name, clock.threshold, visits, ax=ax, **style)


@use_rc_params
def plot_clock_curve(
    curve: pd.DataFrame,
    name: str,
    threshold: float,
    visits: pd.DataFrame | None = None,
    *,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Draw the result of `MarkerClock.compute_curve`, and any `visits` with their `years`."""
    options = resolve_style(style, CHART_OPTIONS, ax)
    canvas, axes = create_chart(ax, options.width, 3.0, Margins(0.55, 0.42, 0.1, 0.08))
    quartiles = curve["value_lower_quartile"], curve["value_upper_quartile"]
    axes.fill_between(
        curve.index,
        *quartiles,
        color=INTERVAL_COLOR,
        linewidth=0,
        label="Interquartile range of visits",
    )
    if visits is not None:
        lines = [table[["years", "value"]].to_numpy() for _, table in visits.groupby("person")]
        axes.add_collection(LineCollection(lines, colors=BACKGROUND_LINE_COLOR, linewidths=0.3))
        axes.plot(
            visits["years"], visits["value"], ".", color=LINE_COLOR, markersize=0.8, label="Visits"
        )
    axes.plot(curve["value"], color=PALETTE[0], linewidth=1.4, label="Typical participant")
    axes.axhline(threshold, color=LINE_COLOR, linewidth=0.5, linestyle="--", label="Threshold")
    axes.axvline(0, color=LINE_COLOR, linewidth=0.5, linestyle=":")
    name = truncate_text(replace_variable_headers(name), 1.6)
    axes.set(xlabel=format_clock_label(name, threshold), ylabel=name)
    is_rising = curve["value"].iloc[-1] > curve["value"].iloc[0]
    axes.legend(fontsize=SMALL_FONT_SIZE, loc="upper left" if is_rising else "lower left")
    return canvas.figure
