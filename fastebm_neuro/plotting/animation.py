"""Animate the order of events on the brain."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from PIL import Image

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.estimators.event_table import get_cutoff_column, is_order_uncertain
from fastebm_neuro.estimators.model import Model, get_events_and_atlas
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting.brain import RegionCollection
from fastebm_neuro.plotting.export import render_image
from fastebm_neuro.plotting.legend import LATER_SWATCH
from fastebm_neuro.plotting.map_layout import MapRow, draw_maps
from fastebm_neuro.plotting.mapped_events import MappedEvents
from fastebm_neuro.plotting.measures import get_measure
from fastebm_neuro.plotting.style import ANIMATION_OPTIONS, resolve_style, use_rc_params

MAX_STEPS = 32  # frames after the first, which is at rank 0
FRAME_MILLISECONDS = 300
LAST_FRAME_MILLISECONDS = 1500
GIF_DPI = 140


class SpreadFrames(NamedTuple):
    figure: Figure
    set_cutoff: Callable[[int], list[Artist]]  # updates `figure`; returns the artists to redraw
    cutoffs: list[int]  # one for each frame


def animate_spread(
    events: Model | pd.DataFrame, *, atlas: Atlas | None = None, **style: Any
) -> FuncAnimation:
    """Animate a brain map that colours the regions in order of rank.

    Parameters
    ----------
    events
        A model, or its `events` table.
    atlas
        The atlas that defines the feature names. By default, the model's or the built-in one.
    **style
        `views`, `colormap` and `flat`; see `Settings`.

    Returns
    -------
    FuncAnimation
        Save it with any of matplotlib's writers.
    """
    figure, set_cutoff, cutoffs = create_spread_frames(events, atlas=atlas, **style)
    return FuncAnimation(figure, set_cutoff, cutoffs, interval=FRAME_MILLISECONDS)


@use_rc_params
def create_spread_frames(
    events: Model | pd.DataFrame, *, atlas: Atlas | None = None, **style: Any
) -> SpreadFrames:
    """Draw the figure of `animate_spread`, which documents the parameters."""
    options = replace(resolve_style(style, ANIMATION_OPTIONS), width="double")
    measure = get_measure(events)
    events, atlas = get_events_and_atlas(events, atlas)
    mapped = MappedEvents.from_events(events, atlas, get_cutoff_column(events))
    if atlas.parent:
        raise UsageError("animate_spread takes regions. For vertices, use plot_cumulative.")
    legend = mapped.create_rank_legend(options.colormap, LATER_SWATCH)
    colors = mapped.compute_colors(legend)
    # Captions would be hidden by the regions that each frame redraws.
    canvas = draw_maps(
        atlas, [MapRow(colors)], legend, options, measure=measure, show_captions=False
    )
    figure = canvas.figure
    panels = figure.findobj(RegionCollection)
    static_text_count = len(figure.texts)
    counter = canvas.add_text(canvas.width - 0.1, 0.06, "", ha="right", size=10)
    if is_order_uncertain(events):
        canvas.add_uncertainty_warning()
    quantity = "Rank" if mapped.column == "rank" else "Median rank"

    def set_cutoff(cutoff: int) -> list[Artist]:
        frame_colors = mapped.apply_cutoff(colors, cutoff)
        for panel in panels:
            panel.set_region_colors(frame_colors)
        counter.set_text(f"{quantity} ≤ {cutoff:,} of {mapped.last_rank:,}")
        return [*figure.artists, *figure.texts[static_text_count:]]

    cutoffs = np.linspace(0, mapped.last_rank, min(mapped.last_rank, MAX_STEPS) + 1)
    return SpreadFrames(figure, set_cutoff, cutoffs.round().astype(int).tolist())


@use_rc_params
def save_gif(frames: SpreadFrames, file: BinaryIO) -> None:
    """Write a GIF by blitting, with one palette: several times faster than matplotlib's writer."""
    figure, set_cutoff, cutoffs = frames
    figure.set_dpi(GIF_DPI)
    animated_artists = set_cutoff(cutoffs[-1])
    last_image = np.asarray(render_image(figure))
    set_cutoff(cutoffs[0])
    first_image = np.asarray(render_image(figure))
    all_colors = Image.fromarray(np.vstack([last_image, first_image]))
    palette = all_colors.quantize(255, Image.Quantize.FASTOCTREE)

    canvas: Any = figure.canvas
    for artist in animated_artists:
        artist.set_visible(False)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    images = []
    for cutoff in cutoffs:
        canvas.restore_region(background)
        for artist in set_cutoff(cutoff):
            artist.set_visible(True)
            figure.draw_artist(artist)
        image = render_image(figure, redraw=False)
        images.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
    durations = [FRAME_MILLISECONDS] * (len(images) - 1) + [LAST_FRAME_MILLISECONDS]
    images[0].save(
        file,
        "gif",
        save_all=True,
        append_images=images[1:],
        duration=durations,
        loop=0,
        optimize=False,
    )
