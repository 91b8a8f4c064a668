"""Draw the epicentres, the observed against the predicted timing, and the residuals."""

from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.estimators.spread import Spread
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting.canvas import AxesLike, Margins, create_chart
from fastebm_neuro.plotting.legend import Legend
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.style import (
    BACKGROUND_LINE_COLOR,
    CHART_OPTIONS,
    FIXED_COLOR_MAP_OPTIONS,
    PALETTE,
    SMALL_FONT_SIZE,
    resolve_style,
    use_rc_params,
)

HEMISPHERE_STYLES: Any = {
    "L": {"label": "Left", "marker": "o", "color": PALETTE[0]},
    "R": {"label": "Right", "marker": "s", "color": PALETTE[1]},
}
N_LABELLED_REGIONS = 3  # with the largest residuals


@use_rc_params
def plot_epicentres(
    spread: Spread | dict[str, pd.DataFrame],
    *,
    atlas: Atlas | None = None,
    ax: AxesLike = None,
    **style: Any,
) -> Figure:
    """Map the probability that each region is an epicentre, for the cohort and each subtype.

    Parameters
    ----------
    spread
        The result of `fit_spread`, or tables like its `epicentres` by the title of their row.
    atlas
        The atlas that defines the region names. By default, the result's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    if isinstance(spread, Spread):
        atlas = atlas or spread.atlas
        spread = label_epicentre_tables(spread.epicentres, spread.subtypes)
    if not isinstance(spread, dict):
        raise UsageError(f"spread takes the result of fit_spread, not {type(spread).__name__}.")
    options = resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax)
    scale = ScalarMappable(Normalize(0, 1), "YlOrRd")
    legend = Legend({}, scale, "Bootstrap probability of being an epicentre")
    rows = []
    for title, table in spread.items():
        atlas = resolve_atlas(table, atlas)
        # A region is an epicentre alone, or together with its homologue.
        is_one_sided = table.index.isin(atlas.base_parcels.index)
        alone, paired = (
            atlas.expand_composites(table["probability"][x]) for x in (is_one_sided, ~is_one_sided)
        )
        rows.append(MapRow(legend.compute_colors(alone.add(paired, fill_value=0)), title))
    assert atlas
    return draw_maps(atlas, rows, legend, options, ax).figure


def label_epicentre_tables(
    cohort: pd.DataFrame, subtypes: dict[int, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    if len(subtypes) < 2:
        return {"": cohort}
    return {"Cohort": cohort} | {f"Subtype {label}": table for label, table in subtypes.items()}


@use_rc_params
def plot_predicted_timing(
    spread: Spread | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Plot each region's observed time against that predicted from the epicentre.

    Parameters
    ----------
    spread
        The result of `fit_spread`, or its `regions`.
    atlas, ax
        As for `plot_epicentres`.
    **style
        `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    regions, atlas = _get_regions_and_atlas(spread, atlas)
    options = resolve_style(style, CHART_OPTIONS, ax)
    canvas, axes = create_chart(ax, options.width, 3.2, Margins(0.5, 0.42, 0.1, 0.08))
    reached = regions.dropna(subset="observed")
    for hemisphere, table in reached.groupby(atlas.get_attribute(reached.index, "hemisphere")):
        axes.scatter(table["predicted"], table["observed"], 9, **HEMISPHERE_STYLES[hemisphere])
    censored = regions["predicted"][regions["observed"].isna()]
    if len(censored):
        limit = [reached["observed"].max()] * len(censored)
        axes.scatter(censored, limit, 12, "gray", marker="^", label="Not abnormal (censored)")
    center = reached["observed"].mean()
    axes.axline((center, center), slope=1, color=BACKGROUND_LINE_COLOR, linewidth=0.6, zorder=0)
    middle = sum(axes.get_xlim()) / 2
    names = reached["residual"].abs().sort_values(ascending=False).index
    # The labels of two homologues would overlap.
    for name in (
        atlas.get_attribute(names, "bilateral_name").drop_duplicates().index[:N_LABELLED_REGIONS]
    ):
        x, y = reached.loc[name, ["predicted", "observed"]]
        axes.annotate(
            atlas.get_title(name),
            (x, y),
            (4 if x < middle else -4, 0),
            textcoords="offset points",
            ha="left" if x < middle else "right",
            va="center",
            size=SMALL_FONT_SIZE,
        )
    axes.set(xlabel="Predicted disease time", ylabel="Observed disease time")
    axes.legend(fontsize=SMALL_FONT_SIZE, loc="lower right")
    return canvas.figure


@use_rc_params
def plot_timing_residuals(
    spread: Spread | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Map each region's observed minus predicted time.

    Parameters
    ----------
    spread
        The result of `fit_spread`, or its `regions`.
    atlas, ax, **style
        As for `plot_epicentres`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    regions, atlas = _get_regions_and_atlas(spread, atlas)
    options = resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax)
    limit = max(regions["residual"].abs().max(), regions["observed"].std())
    scale = ScalarMappable(Normalize(-limit, limit), "RdBu")
    legend = Legend({}, scale, "Disease time earlier (red) or later (blue) than predicted")
    rows = [MapRow(legend.compute_colors(regions["residual"]))]
    return draw_maps(atlas, rows, legend, options, ax).figure


def _get_regions_and_atlas(spread: Any, atlas: Atlas | None) -> tuple[pd.DataFrame, Atlas]:
    if isinstance(spread, Spread):
        return spread.regions, atlas or spread.atlas
    if not (isinstance(spread, pd.DataFrame) and "residual" in spread):
        raise UsageError("spread takes the result of fit_spread, or its table regions.")
    return spread, resolve_atlas(spread, atlas)
