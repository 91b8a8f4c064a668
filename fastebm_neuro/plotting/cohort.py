"""Plot the cohort: its stages by diagnosis, and the flow diagram of exclusions."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.summaries import count_stages
from fastebm_neuro.plotting.canvas import (
    AxesLike,
    Bounds,
    Canvas,
    Margins,
    create_chart,
    get_available_size,
)
from fastebm_neuro.plotting.style import (
    CHART_OPTIONS,
    INTERVAL_COLOR,
    LINE_COLOR,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)
from fastebm_neuro.plotting.text import truncate_text

CHARACTER_WIDTH = 0.055  # inches, in a tick label
FLOW_ROW_HEIGHT = 0.46  # inches


@use_rc_params
def plot_stages(counts: Model | pd.DataFrame, *, ax: AxesLike = None, **style: Any) -> Figure:
    """Draw the percentage of each group in each bin of stages.

    Parameters
    ----------
    counts
        The result of `count_stages`, shape (n_bins, n_groups); or a fitted model, whose groups
        are its controls and patients.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    options = resolve_style(style, CHART_OPTIONS, ax)
    if isinstance(counts, Model):
        groups = pd.Series(np.where(counts.preprocessed.input_is_control, "Controls", "Patients"))
        stages = counts.scans["stage"].reset_index(drop=True)
        counts = count_stages(stages, groups, counts.events["reached"].sum())
    if counts.shape[1] > len(PALETTE):
        other_counts = counts.iloc[:, len(PALETTE) - 1 :].sum(axis=1)
        counts = counts.iloc[:, : len(PALETTE) - 1].assign(**{"All others": other_counts})
    width, _ = get_available_size(ax, options.width)
    tick_labels = [str(label) for label in counts.index]
    is_crowded = sum(len(label) + 1 for label in tick_labels) * CHARACTER_WIDTH > width - 0.8
    margins = Margins(0.5, 0.95 if is_crowded else 0.42, 0.1, 0.1)
    canvas, axes = create_chart(ax, options.width, 2.5, margins)
    ticks = np.arange(len(counts))
    bar_width = 0.8 / counts.shape[1]
    handles = []  # an automatic legend would skip labels that start with _
    for index, (group, group_counts) in enumerate(counts.items()):
        label = f"{truncate_text(str(group), 1.4)} (n = {group_counts.sum():,})"
        percentages = 100 * group_counts / max(group_counts.sum(), 1)
        x = ticks - 0.4 + bar_width * (index + 0.5)
        handles.append(axes.bar(x, percentages, bar_width, color=PALETTE[index], label=label))
    rotation = 90 if is_crowded else 0
    axes.set_xticks(ticks, tick_labels, size=SMALL_FONT_SIZE, parse_math=False, rotation=rotation)
    axes.set(xlabel="Stage (number of events)", ylabel="Percentage of group")
    axes.legend(handles=handles, fontsize=SMALL_FONT_SIZE)
    return canvas.figure


@use_rc_params
def plot_flow(flow: pd.Series, *, ax: AxesLike = None, **style: Any) -> Figure:
    """Draw a flow diagram of the scans assessed, excluded at each step, and fitted.

    Parameters
    ----------
    flow
        The result of `cohort.flow()`: scan counts by step.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    options = resolve_style(style, CHART_OPTIONS, ax)
    width, _ = get_available_size(ax, options.width)
    height = FLOW_ROW_HEIGHT * len(flow)
    last_row = len(flow) - 1
    canvas = Canvas.from_axes(ax, width, height)
    axes = canvas.add_axes(Bounds(0, 0, width, height))
    axes.set(xlim=(0, width), ylim=(last_row + 0.5, -0.5))  # x in inches, y in rows
    axes.set_axis_off()
    x = width / 2 - 1.05
    _draw_box(axes, x, 0, f"{flow.iloc[0]:,} scans assessed", INTERVAL_COLOR, "center")
    _draw_arrow(axes, (x, 0.22), (x, last_row - 0.22))
    for row, (reason, count) in enumerate(flow.iloc[1:-1].items(), 1):
        _draw_arrow(axes, (x, row), (x + 0.4, row))
        text = textwrap.fill(f"{count:,} excluded: {reason}", 36, max_lines=2)
        _draw_box(axes, x + 0.45, row, text, "white", "left")
    _draw_box(axes, x, last_row, f"{flow.iloc[-1]:,} scans included", INTERVAL_COLOR, "center")
    return canvas.figure


def _draw_box(axes: Axes, x: float, y: float, text: str, color: str, alignment: str) -> None:
    box = {"boxstyle": "square,pad=0.5", "facecolor": color, "edgecolor": LINE_COLOR, "lw": 0.5}
    axes.text(x, y, text, ha=alignment, va="center", bbox=box)


def _draw_arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    arrow = {"arrowstyle": "-|>", "color": LINE_COLOR, "lw": 0.6, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=arrow)
