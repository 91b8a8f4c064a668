"""Charts with a row for each event: ranks (FastEBM's Figure 10) and positional variance."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.titles import format_feature_title
from fastebm_neuro.estimators import event_table
from fastebm_neuro.estimators.model import Model, get_events_and_atlas
from fastebm_neuro.models.methods import METHODS, Method
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.plotting.canvas import (
    AxesLike,
    Bounds,
    Canvas,
    Margins,
    create_chart,
    get_available_size,
)
from fastebm_neuro.plotting.image_layer import ImageLayer, resize_image
from fastebm_neuro.plotting.style import (
    CHART_OPTIONS,
    FONT_SIZE,
    INTERVAL_COLOR,
    LINE_COLOR,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)
from fastebm_neuro.plotting.text import POINTS_PER_INCH, measure_text_width, truncate_text

# In inches
MIN_LABEL_SPACING = 0.1
MAX_ROW_HEIGHT = 0.2
PREFERRED_AXES_HEIGHT = 6.9
MAX_AXES_HEIGHT = 7.6


@use_rc_params
def plot_ranks(
    events: Model | pd.DataFrame,
    method: str | None = None,
    *,
    atlas: Atlas | None = None,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Draw each reached event's mean rank ± 1 SD, its median rank and its 95% interval.

    Parameters
    ----------
    events
        A model, or its `events` table.
    method
        The fitting method, which names the samples in the legend. By default, the model's.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    events, atlas = get_events_and_atlas(events, atlas)
    settings = Settings(method=method or events.attrs.get("method", FitOptions.method))
    last_rank = event_table.get_last_rank(events)
    reached = event_table.select_reached(events).sort_index(key=lambda names: names.astype(str))
    reached = reached.sort_values("rank", kind="stable")
    options = resolve_style(style, CHART_OPTIONS, ax)
    titles = [format_feature_title(atlas, name) for name in reached.index]
    max_rank = max([last_rank, *reached["rank_high"].dropna()])
    canvas, axes, row_height = _create_event_axes(titles, max_rank, options.width, ax, 0.42)
    bar_width = min(0.7 * row_height * POINTS_PER_INCH, 6)
    handles = _draw_rank_statistics(axes, reached, METHODS[settings.method], bar_width)
    _set_rank_label(axes, len(events) - len(reached))
    canvas.container.legend(
        handles=handles,
        loc="upper right" if ax else "upper center",
        ncols=1 if ax else 2,
        fontsize=SMALL_FONT_SIZE,
    )
    if event_table.is_order_uncertain(reached):
        canvas.add_uncertainty_warning()
    return canvas.figure


def _draw_rank_statistics(
    axes: Axes, events: pd.DataFrame, method: Method, bar_width: float
) -> list[Line2D]:
    """Draw with intervals of `bar_width` points, and return legend handles of a fixed size."""
    rows = np.arange(len(events))
    mean = events["rank_mean"]
    sd = events["rank_sd"]
    create_handle = partial(Line2D, [], [], solid_capstyle="butt", markersize=4)
    handles = []
    if events["rank_low"].notna().any():
        low = events["rank_low"] - 0.5
        high = events["rank_high"] + 0.5
        axes.hlines(rows, low, high, INTERVAL_COLOR, linewidth=bar_width)
        label = f"95% CI ({method.interval_description})"
        handles.append(create_handle(color=INTERVAL_COLOR, linewidth=5, label=label))
    if sd.notna().any():
        axes.hlines(rows, mean - sd, mean + sd, PALETTE[0], linewidth=bar_width / 6)
        label = f"± 1 SD of {method.sample_description}"
        handles.append(create_handle(color=PALETTE[0], linewidth=1, label=label))
    marker_size = max(bar_width, 1.5)
    mean_style: Any = {"marker": "o", "color": PALETTE[0], "mew": 0, "linestyle": ""}
    median_style: Any = {"marker": "|", "color": PALETTE[1], "mew": 1, "linestyle": ""}
    axes.plot(mean, rows, markersize=marker_size / 2, **mean_style)
    axes.plot(events["rank_median"], rows, markersize=marker_size, **median_style)
    handles.append(create_handle(label="Mean", **mean_style))
    handles.append(create_handle(label="Median", **median_style))
    return handles


@use_rc_params
def plot_positional_variance(
    table: Model | pd.DataFrame,
    kind: str | None = None,
    *,
    atlas: Atlas | None = None,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Draw a heat map of how often each event takes each rank.

    Parameters
    ----------
    table
        A fitted model, or its `positional_variance()`: proportions of shape (n_events, n_ranks).
    kind
        What the proportions are of, such as "MCMC samples". By default, the model's samples.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    table = table.positional_variance() if isinstance(table, Model) else table
    atlas = resolve_atlas(table, atlas)
    kind = kind or table.attrs.get("kind", "samples")
    options = resolve_style(style, CHART_OPTIONS, ax)
    unreached_count = table.shape[1] - len(table)
    is_up_to_last_used_rank = table.any()[::-1].cummax()[::-1]
    table = table.loc[:, is_up_to_last_used_rank]
    event_count, rank_count = table.shape
    titles = [format_feature_title(atlas, name) for name in table.index]
    canvas, axes, _ = _create_event_axes(titles, rank_count, options.width, ax, 0.55)
    scale = ScalarMappable(PowerNorm(0.5, 0, table.max(axis=None)), "Blues")
    image = np.asarray(scale.to_rgba(table.to_numpy(float)[::-1], bytes=True))
    box = TransformedBbox(Bbox.from_bounds(0.5, -0.5, rank_count, event_count), axes.transData)
    render = partial(resize_image, image, interpolate=False)
    axes.add_artist(ImageLayer(render, (rank_count, event_count), box, zorder=0))
    _set_rank_label(axes, unreached_count)

    bar_width = min(2.5, canvas.width - 0.4)
    top = canvas.height + 0.5 if ax else canvas.height  # a user's axes have no top margin
    bar_axes = canvas.add_axes(Bounds(canvas.width - 0.2 - bar_width, top - 0.27, bar_width, 0.08))
    canvas.figure.colorbar(scale, bar_axes, orientation="horizontal", ticks=MaxNLocator(3))
    label = truncate_text(f"Fraction of {kind}", canvas.width - 1.1) + " (square-root scale)"
    bar_axes.set_title(label, loc="right", pad=3.5, size=SMALL_FONT_SIZE)
    if table.attrs.get("is_order_uncertain"):
        canvas.add_uncertainty_warning()
    return canvas.figure


def _set_rank_label(axes: Axes, unreached_count: int) -> None:
    """Label the x axis. A label wider than `axes` extends left, under the row labels."""
    label = "Event rank"
    if unreached_count:
        label += f" ({unreached_count:,} {event_table.NOT_REACHED_LABEL.lower()})"
    axes_width = axes.bbox.width / axes.figure.dpi
    is_too_wide = measure_text_width(label, FONT_SIZE) > axes_width
    axes.set_xlabel(label, loc="right" if is_too_wide else "center")


def _create_event_axes(
    titles: Sequence[str], max_rank: float, width_name: str, ax: AxesLike, top_margin: float
) -> tuple[Canvas, Axes, float]:
    """Create axes with ranks on x and a row for each of `titles`, from the top down.

    If the labels would overlap, only every n-th row has one. Also returns the row height in inches.
    """
    row_count = len(titles)
    if ax:
        max_height = 0.8 * get_available_size(ax, width_name)[1]
        row_height = max_height / row_count
    else:
        max_height = MAX_AXES_HEIGHT
        row_height = max(PREFERRED_AXES_HEIGHT / row_count, MIN_LABEL_SPACING)
        row_height = min(row_height, MAX_ROW_HEIGHT, max_height / row_count)
    max_labels = max(int(max_height / MIN_LABEL_SPACING), 1)
    stride = math.ceil(row_count / max_labels)
    ticks = range(0, row_count, stride)
    labels = [truncate_text(title, 1.6) for title in titles[::stride]]
    left_margin = max(map(measure_text_width, labels)) + (0.25 if stride > 1 else 0.1)
    margins = Margins(left_margin, 0.42, 0.18, top_margin)
    height = margins.bottom + margins.top + row_count * row_height
    canvas, axes = create_chart(ax, width_name, height, margins)
    axes.tick_params(axis="y", length=1.5, pad=1.5)
    axes.grid(axis="y", color=LINE_COLOR, linewidth=0.2, alpha=0.2)
    axes.set_axisbelow(True)
    axes.set_yticks(ticks, labels, size=SMALL_FONT_SIZE, parse_math=False)
    if stride > 1:
        axes.set_ylabel(f"One row in {stride} is named", size=SMALL_FONT_SIZE)
    axes.set(xlim=(0.5, max_rank + 0.5), ylim=(row_count - 0.5, -0.5))
    axes.set_autoscale_on(False)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return canvas, axes, row_height
