"""Plot Kaplan-Meier curves above their numbers at risk."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fastebm_neuro.exceptions import UsageError, format_truncated_list
from fastebm_neuro.plotting.canvas import AxesLike, Bounds, Canvas, get_available_size
from fastebm_neuro.plotting.style import (
    CHART_OPTIONS,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)
from fastebm_neuro.validation.kaplan_meier import CURVE_COLUMNS

# In inches
LEFT_MARGIN = 0.95
ROW_HEIGHT = 0.14
AXIS_LABEL_HEIGHT = 0.42
CHART_HEIGHT = 2.4
COLORS = (PALETTE[0], PALETTE[3], PALETTE[1], PALETTE[2], *PALETTE[4:])


@use_rc_params
def plot_kaplan_meier(
    curves: pd.DataFrame, grouping: str = "stage", *, ax: AxesLike = None, **style: Any
) -> Figure:
    """Draw each group's fraction without conversion, with its 95% CI and numbers at risk.

    Parameters
    ----------
    curves
        The `curves` of `validation.assess_prognosis`, or tables/prognosis/kaplan_meier.tsv.
    grouping
        "stage" or "subtype".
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
    if not isinstance(curves, pd.DataFrame) or not set(CURVE_COLUMNS) <= set(curves):
        raise UsageError("curves takes the attribute curves of the result of assess_prognosis.")
    selected = curves[curves["grouping"] == grouping]
    if selected.empty:
        available = format_truncated_list(curves["grouping"].unique()) or "none (too few events)"
        raise UsageError(f"curves has no grouping {grouping!r}. It has {available}.")
    groups = selected.groupby("group", sort=False)
    table_height = ROW_HEIGHT * (len(groups) + 1.3)
    bottom = table_height + AXIS_LABEL_HEIGHT
    width, available_height = get_available_size(ax, options.width)
    height = bottom + CHART_HEIGHT if ax is None else max(available_height, bottom + 0.6)
    width = max(width, LEFT_MARGIN + 1)
    canvas = Canvas.from_axes(ax, width, height)
    axes_width = width - LEFT_MARGIN - 0.2
    axes = canvas.add_axes(Bounds(LEFT_MARGIN, bottom, axes_width, height - bottom - 0.08))
    max_years = 1.02 * selected["years"].max()
    title = "Number at risk" + (" (times pooled in fives)" if selected["is_pooled"].any() else "")
    canvas.add_text(0.05, table_height - ROW_HEIGHT, title, weight="bold")
    for row, ((label, table), color) in enumerate(zip(groups, cycle(COLORS), strict=False), 2):
        curve = table.dropna(subset="survival")
        bounds = curve["survival_low"], curve["survival_high"]
        axes.fill_between(curve["years"], *bounds, step="post", color=color, alpha=0.15, lw=0)
        axes.step(curve["years"], curve["survival"], where="post", color=color, lw=1.1, label=label)
        y = table_height - ROW_HEIGHT * row
        canvas.add_text(0.05, y, str(label), color=color, size=SMALL_FONT_SIZE)
        for years, count in table[table["is_tick"] == 1][["years", "at_risk"]].to_numpy():
            x = LEFT_MARGIN + axes_width * years / max_years
            canvas.add_text(x, y, f"{count:,.0f}", ha="center", size=SMALL_FONT_SIZE)
    axes.set(
        xticks=selected["years"][selected["is_tick"] == 1].unique(),
        xlim=(0, max_years),
        ylim=(0, 1.02),
        xlabel="Years since the baseline scan",
        ylabel="Fraction without conversion",
    )
    axes.legend(fontsize=SMALL_FONT_SIZE, loc="lower left")
    return canvas.figure
