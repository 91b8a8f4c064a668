"""Plot each feature's trajectory over disease progression, with its change point."""

import math
import re
import textwrap
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.data.titles import format_feature_title
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.plotting.canvas import AxesLike, Bounds, Canvas, Margins, get_available_size
from fastebm_neuro.plotting.style import (
    AXIS_LABELS,
    BACKGROUND_LINE_COLOR,
    CHART_OPTIONS,
    INTERVAL_COLOR,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)
from fastebm_neuro.plotting.text import POINTS_PER_INCH, truncate_text

# In inches
MARGINS = Margins(left=0.45, bottom=0.36, right=0.12, top=0.25)
MIN_PANEL_WIDTH = 0.66
PANEL_HEIGHT = 0.58
TITLE_BASELINE = 0.62  # above the bottom of the panel
ROW_HEIGHT = 0.82  # a panel and its title
SHARED_Y_GAP = 0.09  # between columns
SEPARATE_Y_GAP = 0.36  # likewise, where each panel has y tick labels

MAX_ROWS = 9
TITLE_FONT_SIZE = 5.5
MEAN_CHARACTER_WIDTH = 0.56  # em
FRAME_STYLE: Any = {"color": "black", "linewidth": 0.5, "zorder": 2.5}
GRID_STYLE: Any = {"color": BACKGROUND_LINE_COLOR, "linewidth": 0.2, "zorder": 0.5}
MEAN_STYLE: Any = {"color": PALETTE[0], "linewidth": 0.9}
CHANGE_POINT_STYLE: Any = {"color": PALETTE[2], "linewidth": 0.7}


@use_rc_params
def plot_trajectories(
    table: Model | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Draw a panel for each feature: its adjusted values over disease progression.

    If there are too many features for a page, those shown are evenly spaced in rank.

    Parameters
    ----------
    table
        A fitted model, or its `trajectories()` table.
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
    table = table.trajectories() if isinstance(table, Model) else table
    atlas = resolve_atlas(table.set_index("name"), atlas)
    options = resolve_style(style, CHART_OPTIONS, ax)
    features = list(table.groupby("name", sort=False))
    if not features:
        raise InputError(
            "No feature is abnormal in this cohort, so there is no trajectory to plot."
        )
    measure = table.attrs.get("measure")
    share_y = measure != "volume" and table["name"].isin(atlas.parcels.index).all()
    width, _ = get_available_size(ax, options.width)
    gap = SHARED_Y_GAP if share_y else SEPARATE_Y_GAP
    canvas, grid = _create_grid(ax, width, gap, len(features))
    shown = [features[index] for index in get_evenly_spaced_indices(len(features), len(grid))]
    column_count = sum(bounds.bottom == grid[0].bottom for bounds in grid)
    shared_limits = _get_y_limits(table)
    # An Axes is slow to create and to draw, so the panels of a row that share a y axis share one.
    panels_per_axes = column_count if share_y else 1
    for start in range(0, len(grid), panels_per_axes):
        panel_bounds = grid[start : start + panels_per_axes]
        tables = [rows for _, rows in shown[start : start + panels_per_axes]]
        y_limits = shared_limits if share_y else _get_y_limits(tables[0])
        axes, x_offsets = _create_panel_axes(canvas, panel_bounds, y_limits)
        if panel_bounds[0].bottom == grid[-1].bottom:
            _set_x_ticks(axes, x_offsets)
        _draw_trajectories(axes, tables, x_offsets)
    for (name, rows), bounds in zip(shown, grid, strict=True):
        title = _format_title(atlas, name, rows["rank"].iloc[0], bounds.width + SHARED_Y_GAP / 2)
        canvas.add_text(bounds.left, bounds.bottom + TITLE_BASELINE, title, size=TITLE_FONT_SIZE)

    notes = []
    if table["percentile"].min() == 0:
        notes.append("0: unaffected")
    if len(shown) < len(features):
        notes.append(f"{len(shown)} panels, evenly sampled")
    quantity = AXIS_LABELS.get(str(measure), "Value") if share_y else "Value"
    _add_shared_labels(canvas, notes, f"{quantity}, adjusted")
    if table.attrs.get("is_order_uncertain"):
        canvas.add_uncertainty_warning()
    return canvas.figure


def _create_grid(
    ax: AxesLike, width: float, gap: float, feature_count: int
) -> tuple[Canvas, list[Bounds]]:
    """Return a canvas, and the bounds of up to `feature_count` panels in reading order."""
    max_columns = (width - MARGINS.left) // (MIN_PANEL_WIDTH + gap)
    column_count = int(np.clip(max_columns, 1, feature_count))
    panel_count = min(feature_count, column_count * MAX_ROWS)
    row_count = math.ceil(panel_count / column_count)
    column_width = (width - MARGINS.left - MARGINS.right + gap) / column_count
    grid = []
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        left = MARGINS.left + column * column_width
        bottom = MARGINS.bottom + (row_count - 1 - row) * ROW_HEIGHT
        grid.append(Bounds(left, bottom, column_width - gap, PANEL_HEIGHT))
    height = MARGINS.top + MARGINS.bottom + row_count * ROW_HEIGHT
    return Canvas.from_axes(ax, width, height), grid


def _get_y_limits(rows: pd.DataFrame) -> tuple[float, float]:
    low = rows["value_lower_quartile"].min()
    high = rows["value_upper_quartile"].max()
    return MaxNLocator().nonsingular(low, high)


def _create_panel_axes(
    canvas: Canvas, panel_bounds: list[Bounds], y_limits: tuple[float, float]
) -> tuple[Axes, np.ndarray]:
    """Return one Axes that spans a row of panels, and the x of percentile 0 in each panel."""
    first = panel_bounds[0]
    offsets = np.array([bounds.left - first.left for bounds in panel_bounds])
    axes = canvas.add_axes(first._replace(width=offsets[-1] + first.width))
    x_offsets = 100 * offsets / first.width
    low, high = y_limits
    y_ticks = [y for y in MaxNLocator(3).tick_values(low, high) if low <= y <= high]
    axes.tick_params(length=1.5, pad=1, labelsize=SMALL_FONT_SIZE)
    axes.set(xlim=(0, x_offsets[-1] + 100), ylim=y_limits, xticks=[], yticks=y_ticks)
    axes.yaxis.set_major_formatter(_format_tick)
    axes.set_frame_on(False)
    frames = [[(x, high), (x, low), (x + 100, low)] for x in x_offsets]
    grid_lines = [[(x, y), (x + 100, y)] for x in x_offsets for y in y_ticks]
    axes.add_collection(LineCollection(frames, clip_on=False, **FRAME_STYLE))
    axes.add_collection(LineCollection(grid_lines, **GRID_STYLE))
    return axes, x_offsets


def _set_x_ticks(axes: Axes, x_offsets: np.ndarray) -> None:
    """Label both ends of each panel, inwards, to stay clear of the neighbouring panels' labels."""
    axes.set_xticks(np.add.outer(x_offsets, [0, 100]).ravel(), ["0", "100"] * len(x_offsets))
    for label, alignment in zip(axes.get_xticklabels(), cycle(["left", "right"])):
        label.set(horizontalalignment=alignment)


def _draw_trajectories(axes: Axes, tables: list[pd.DataFrame], x_offsets: np.ndarray) -> None:
    """Draw each of `tables`, the rows of one feature, in the panel that starts at its offset."""
    for rows, x_offset in zip(tables, x_offsets, strict=True):
        x = x_offset + rows["percentile"].to_numpy()
        axes.plot(x, rows["value_mean"].to_numpy(), **MEAN_STYLE)
        change_point = x_offset + rows["change_point"].iloc[0]
        axes.axvline(change_point, clip_on=False, zorder=3, **CHANGE_POINT_STYLE)
        lower = rows["value_lower_quartile"].to_numpy()
        upper = rows["value_upper_quartile"].to_numpy()
        axes.fill_between(x, lower, upper, color=INTERVAL_COLOR, linewidth=0)


def _format_tick(value: float, _position: float) -> str:
    return f"{value / 1000:.4g}k" if abs(value) >= 10_000 else f"{value:.4g}"


def _format_title(atlas: Atlas, name: Any, rank: float, width: float) -> str:
    """Return "RANK. TITLE" on up to two lines of `width` inches."""
    title = re.sub(r"^(?:(L)eft|(R)ight) ", r"\1\2 ", format_feature_title(atlas, name))
    if atlas.parent:
        title = name  # a vertex's title also names its region, and is too long
    line_length = int(width * POINTS_PER_INCH / TITLE_FONT_SIZE / MEAN_CHARACTER_WIDTH)
    first_line, *other_lines = textwrap.wrap(f"{rank:.0f}. {title}", line_length)
    lines = filter(None, [first_line, " ".join(other_lines)])
    return "\n".join(truncate_text(line, width, TITLE_FONT_SIZE) for line in lines)


def _add_shared_labels(canvas: Canvas, notes: list[str], y_label: str) -> None:
    """Add the axis labels and the legend that apply to all panels."""
    is_wide = canvas.width > 5
    x_label = (
        "Disease progression, percentile of affected scans"
        if is_wide
        else "Percentile of the affected"
    )
    if notes:
        x_label += f" ({'; '.join(notes)})"
    size = None if is_wide else SMALL_FONT_SIZE
    canvas.add_text(canvas.width / 2, 0.06, x_label, ha="center", size=size)
    canvas.add_text(0.02, canvas.height / 2, y_label, rotation=90, va="center")
    handles = [
        Line2D([], [], label="Mean", **MEAN_STYLE),
        Patch(facecolor=INTERVAL_COLOR, label="Interquartile range"),
        Line2D([], [], label="Change point", **CHANGE_POINT_STYLE),
    ]
    canvas.add_legend(
        handles,
        (canvas.width / 2, canvas.height),
        loc="upper center",
        ncols=3,
        fontsize=SMALL_FONT_SIZE,
        borderaxespad=0.1,
    )
