"""Inspect rendered matplotlib figures."""

import itertools

import numpy as np
from matplotlib.axis import Axis
from matplotlib.text import Text

from fastebm_neuro.estimators.event_table import UNCERTAIN_ORDER_LABEL
from fastebm_neuro.plotting.brain import RegionCollection
from fastebm_neuro.plotting.style import use_rc_params


@use_rc_params
def assert_legible(figure):
    """Assert that no label extends beyond `figure` or overlaps another."""
    figure.set_dpi(200)
    figure.canvas.draw()
    undrawn = set()
    for axis in figure.findobj(Axis):
        low, high = sorted(axis.get_view_interval())
        if not (axis.axes.axison and axis.get_visible()):
            undrawn.update(axis.findobj(Text))
        for tick in axis.majorTicks:
            if not low <= (tick.get_loc() or low) <= high:
                undrawn.add(tick.label1)
    labels = [
        (text.get_text(), text.get_window_extent())
        for text in figure.findobj(Text)
        # The warning overlaps other labels on purpose.
        if text.get_visible()
        and text not in undrawn
        and text.get_text() not in ("", UNCERTAIN_ORDER_LABEL)
    ]
    for label, box in labels:
        assert figure.bbox.padded(1).count_contains(box.corners()) == 4, label
    inner_boxes = [(label, box.padded(-1)) for label, box in labels]
    for (label, box), (other_label, other_box) in itertools.combinations(inner_boxes, 2):
        assert not box.overlaps(other_box), (label, other_label)


def render_panels(figure):
    """Return the RGB image of each panel of a one-row map, bottom row first, by its title."""
    figure.set_dpi(150)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3]
    title_centers = {
        text.get_text().replace("\n", " "): text.get_window_extent().intervalx.mean()
        for text in figure.texts
        if text.get_text().startswith(("Left", "Right"))
    }
    images = {}
    for panel in figure.findobj(RegionCollection):
        box = panel.box
        (title,) = [title for title, x in title_centers.items() if box.containsx(x)]
        images[title] = pixels[int(box.y0) + 1 : int(box.y1), int(box.x0) + 1 : int(box.x1)]
    return images


def find_colored_pixels(figure):
    """Return the (x, y) of the pixels that are not grey, by title of each panel that has any."""
    masks = {title: np.ptp(image, axis=2) > 60 for title, image in render_panels(figure).items()}
    return {title: np.argwhere(mask)[:, ::-1] for title, mask in masks.items() if mask.any()}
