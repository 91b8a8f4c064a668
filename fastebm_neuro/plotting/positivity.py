"""A brain map of how often each region is tau-positive."""

from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.plotting.canvas import AxesLike
from fastebm_neuro.plotting.maps import plot_regions
from fastebm_neuro.plotting.style import FIXED_COLOR_MAP_OPTIONS, resolve_style


def plot_positivity(
    fractions: pd.Series, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Colour each region by the percentage of scans in which it is positive.

    Parameters
    ----------
    fractions
        From 0 to 1 by region, such as `model.compute_region_positivity(values).mean()`.
    atlas
        The atlas that defines the feature names. By default, the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    options = replace(resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax), colormap="YlOrRd")
    return plot_regions(
        100 * fractions,
        "Tau-positive, %",
        limits=(0, 100),
        atlas=atlas,
        ax=ax,
        shared_style=options,
    )
