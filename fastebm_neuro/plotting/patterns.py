"""Map the continuous patterns along which participants' regional timing differs."""

from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.estimators.event_table import NOT_REACHED_LABEL
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.canvas import AxesLike
from fastebm_neuro.plotting.legend import Legend
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.measures import get_measure
from fastebm_neuro.plotting.style import FIXED_COLOR_MAP_OPTIONS, resolve_style, use_rc_params

MIN_COLOR_LIMIT = 1.0  # in stages, so that a negligible pattern stays pale


@use_rc_params
def plot_patterns(
    patterns: Model | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Draw a row of maps for each pattern of regional timing, on a common scale centred on 0.

    Parameters
    ----------
    patterns
        A model, or any columns of its `patterns`: the leads in stages for a score of +1.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    measure = get_measure(patterns)
    if isinstance(patterns, Model):
        atlas = atlas or patterns.atlas
        patterns = _get_complete_patterns(patterns)
    if patterns.isna().all(axis=None):
        raise UsageError("This model has no patterns to map: model.patterns is empty.")
    atlas = resolve_atlas(patterns, atlas)
    atlas.check_mappable(patterns.index)
    options = resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax)
    all_names = atlas.expand_composites(pd.Series(0, patterns.index)).index
    limit = max(patterns.abs().max(axis=None), MIN_COLOR_LIMIT)
    has_unreached = patterns.isna().any(axis=None)
    legend = Legend(
        swatches={NOT_REACHED_LABEL: brain.NOT_REACHED_COLOR} if has_unreached else {},
        scale=ScalarMappable(Normalize(-limit, limit), "RdBu_r"),
        label="Stages later (blue) or earlier (red) for a score of +1",
    )
    rows = []
    for name, leads in patterns.items():
        colors = dict.fromkeys(all_names, brain.NOT_REACHED_COLOR)
        colors |= legend.compute_colors(atlas.expand_composites(leads))
        rows.append(MapRow(colors, str(name).replace("pattern_", "Pattern ")))
    return draw_maps(atlas, rows, legend, options, ax, measure=measure).figure


def _get_complete_patterns(model: Model) -> pd.DataFrame:
    """Return `model.patterns`, unless they cover only a sample of the features."""
    patterns = model.patterns
    if len(patterns.columns) and len(patterns) < len(model.events):
        raise UsageError(
            f"Cannot map the patterns: they cover a sample of {len(patterns):,} of the model's "
            f"{len(model.events):,} features. Read model.patterns, or fit regions."
        )
    return patterns
