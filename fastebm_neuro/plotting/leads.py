"""Map the differences in event timing between groups."""

from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.desikan import resolve_atlas
from fastebm_neuro.data.titles import (
    format_group_label,
    format_group_title,
    replace_variable_headers,
)
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.canvas import AxesLike
from fastebm_neuro.plotting.legend import Legend
from fastebm_neuro.plotting.map_layout import ROW_LABEL_WIDTH, MapRow, draw_maps
from fastebm_neuro.plotting.measures import get_measure
from fastebm_neuro.plotting.style import FIXED_COLOR_MAP_OPTIONS, resolve_style, use_rc_params
from fastebm_neuro.plotting.text import truncate_text
from fastebm_neuro.validation.answer import SIGNIFICANCE_LEVEL, Answer

MIN_COLOR_LIMIT = 4.0  # in median standard errors, so that noise stays pale
NOT_SIGNIFICANT_COLOR = brain.LATER_COLOR


@use_rc_params
def plot_leads(
    leads: Answer | pd.DataFrame, *, atlas: Atlas | None = None, ax: AxesLike = None, **style: Any
) -> Figure:
    """Draw two rows of maps for each group: all of its leads, and the significant ones.

    Parameters
    ----------
    leads
        The result of `validation.group_order`, or its table. Leads are in stages.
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
    table = leads.table if isinstance(leads, Answer) else leads
    atlas = resolve_atlas(table, atlas)
    atlas.check_mappable(table.index.unique())
    options = resolve_style(style, FIXED_COLOR_MAP_OPTIONS, ax)
    standard_error = (table["high"] - table["lead"]).median() / 2
    limit = max(table["lead"].abs().max(), MIN_COLOR_LIMIT * standard_error)
    grouping = table.attrs.get("grouping", "group")
    reference = table["against"].iloc[0]
    if table["group"].nunique() == 1:
        reference = format_group_title(grouping, str(reference))
    legend = Legend(
        swatches={"Not significant": NOT_SIGNIFICANT_COLOR},
        scale=ScalarMappable(Normalize(-limit, limit), "RdBu_r"),
        label=f"Stages earlier than in {reference}",
    )
    rows = []
    for group, group_table in table.groupby("group"):
        lines = [replace_variable_headers(grouping), format_group_label(grouping, str(group))]
        title = "\n".join(truncate_text(line, ROW_LABEL_WIDTH - 0.08) for line in lines)
        colors = legend.compute_colors(atlas.expand_composites(group_table["lead"]))
        q_values = atlas.expand_composites(group_table["q_value"])
        mask = dict.fromkeys(q_values.index[q_values > SIGNIFICANCE_LEVEL], NOT_SIGNIFICANT_COLOR)
        rows.append(MapRow(colors, title, "estimate"))
        rows.append(MapRow(colors | mask, title, f"FDR {SIGNIFICANCE_LEVEL:.0%}"))
    return draw_maps(atlas, rows, legend, options, ax, measure=get_measure(table)).figure
