"""Map the years from one measure's change to another's in the same regions."""

from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.canvas import AxesLike
from fastebm_neuro.plotting.legend import Legend
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.measures import locate_regional_markers
from fastebm_neuro.plotting.style import FIXED_COLOR_MAP_OPTIONS, resolve_style, use_rc_params

ROW_TITLES = {"lag": "Lag", "lag_low": "95% CI,\nlower", "lag_high": "95% CI,\nupper"}


@use_rc_params
def plot_lag_map(
    lags: pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Draw a row of maps for the lags, and one for each bound of their 95% intervals.

    Parameters
    ----------
    lags
        The result of `Timeline.compute_lags`, whose first features name regions.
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
    if not (isinstance(lags, pd.DataFrame) and set(ROW_TITLES) <= set(lags)):
        raise UsageError("lags takes the table from Timeline.compute_lags.")
    atlas = resolve_atlas(lags, atlas)
    markers = locate_regional_markers(lags.index, atlas)
    lags = lags.rename(index={name: region for name, (region, _) in markers.items()})
    if lags.index.has_duplicates:
        raise UsageError(
            "lags has several rows for one region. Map one pair of measures at a time."
        )
    atlas.check_mappable(lags.index)
    options = resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax)
    # The scale covers most upper bounds too; the widest few would flatten the map of the lags.
    limit = pd.Series([1.0, lags["lag"].abs().max(), lags["lag_high"].quantile(0.9)]).max()
    low = -limit if (lags["lag"] < 0).any() else 0
    has_undated = lags["lag"].isna().any()
    legend = Legend(
        swatches={"Not estimable": brain.NOT_REACHED_COLOR} if has_undated else {},
        scale=ScalarMappable(Normalize(low, limit), "RdBu_r" if low else "viridis"),
        label="Lag of the second measure, years",
        extend="both",
    )
    names = atlas.expand_composites(pd.Series(0, lags.index)).index
    undated = dict.fromkeys(names, brain.NOT_REACHED_COLOR)
    rows = [
        MapRow(undated | legend.compute_colors(atlas.expand_composites(lags[column])), title)
        for column, title in ROW_TITLES.items()
    ]
    return draw_maps(atlas, rows, legend, options, ax).figure
