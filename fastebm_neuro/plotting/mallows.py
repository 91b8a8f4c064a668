"""Plot the dispersion of a Mallows model."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting.canvas import AxesLike, Margins, create_chart
from fastebm_neuro.plotting.style import (
    CHART_OPTIONS,
    INTERVAL_COLOR,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)


@use_rc_params
def plot_spread(table: Model | pd.DataFrame | None, *, ax: AxesLike = None, **style: Any) -> Figure:
    """Draw the mean number of events that participants skip at each position of a Mallows model.

    Parameters
    ----------
    table
        A fitted model, or its `spread()` table.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    table = table.spread() if isinstance(table, Model) else table
    if table is None:
        raise UsageError("plot_spread needs a model fitted with method='mallows'.")
    options = resolve_style(style, CHART_OPTIONS, ax)
    canvas, axes = create_chart(ax, options.width, 2.2, Margins(0.55, 0.42, 0.15, 0.28))
    axes.fill_between(
        table.index,
        table["skip_low"],
        table["skip_high"],
        color=INTERVAL_COLOR,
        linewidth=0,
        step="mid",
        label="95% credible interval",
    )
    axes.plot(table.index, table["skip"], ".-", color=PALETTE[0], lw=0.8, ms=3, label="Median")
    axes.set(xlabel="Position in the order", ylabel="Mean events skipped", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    canvas.container.legend(loc="upper center", ncols=2, fontsize=SMALL_FONT_SIZE)
    if table.attrs.get("is_order_uncertain"):
        canvas.add_uncertainty_warning()
    return canvas.figure
