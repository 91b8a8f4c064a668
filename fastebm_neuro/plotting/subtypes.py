"""Map the event ranks of all subtypes in one figure."""

from typing import Any

from matplotlib.figure import Figure

from fastebm_neuro.estimators.event_table import is_order_uncertain
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting.canvas import AxesLike
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.mapped_events import MappedEvents
from fastebm_neuro.plotting.measures import get_measure
from fastebm_neuro.plotting.style import MAP_OPTIONS, resolve_style, use_rc_params


@use_rc_params
def plot_subtypes(model: Model, *, ax: AxesLike = None, **style: Any) -> Figure:
    """Draw a row of rank maps for each subtype, on a common colour scale.

    Parameters
    ----------
    model
        A model with subtypes.
    ax
        Axes or a subfigure to draw in. By default, a new figure at print size.
    **style
        `views`, `colormap`, `flat` and `width`; see `Settings`.

    Returns
    -------
    Figure
        The root figure, for `save_figure`.
    """
    if not model.subtypes:
        raise UsageError("This model has no subtypes. Fit it with fit_subtypes.")
    options = resolve_style(style, MAP_OPTIONS, ax)
    orders = {}
    swatches: dict[str, str] = {}
    for label, events in model.subtypes.items():
        orders[label] = MappedEvents.from_events(events, model.atlas, "rank")
        swatches |= orders[label].swatches
    longest_order = max(orders.values(), key=lambda order: order.last_rank)
    legend = longest_order.create_rank_legend(options.colormap, swatches)
    rows = []
    for label, events in model.subtypes.items():
        subtitle = "uncertain" if is_order_uncertain(events) else ""
        rows.append(MapRow(orders[label].compute_colors(legend), f"Subtype {label}", subtitle))
    canvas = draw_maps(model.atlas, rows, legend, options, ax, measure=get_measure(model))
    if all(map(is_order_uncertain, model.subtypes.values())):
        canvas.add_uncertainty_warning()
    return canvas.figure
