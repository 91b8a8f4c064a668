"""Draw one view of a hemisphere from the atlas's precomputed outlines."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.path import Path
from matplotlib.transforms import Bbox, BboxBase, BboxTransform
from matplotlib.typing import ColorType

from fastebm_neuro.atlas.atlas import Atlas, View
from fastebm_neuro.plotting.canvas import Bounds, Canvas
from fastebm_neuro.plotting.image_layer import ImageLayer, ImageSize, resize_image
from fastebm_neuro.plotting.style import LINE_COLOR

MEDIAL_WALL_COLOR = "#ffffff"
LATER_COLOR = "#e6e6e6"  # the event comes after the cutoff
NOT_REACHED_COLOR = "#bcbcbc"  # the cohort does not show the event
NOT_MODELLED_COLOR = "#8a8a8a"
NOT_REACHED_HATCH = "//////"  # shading makes the greys alone hard to tell apart
LUMA_WEIGHTS = (0.3, 0.59, 0.11)
SHADING_QUANTUM = 3  # of 255 opacity levels: invisible, and makes a PNG much smaller
Colors = Mapping[Any, ColorType]  # by name of base parcel or marker


class RegionCollection(PathCollection):
    """The filled outlines of a view, scaled to the display `box`. It is faster than an Axes."""

    def __init__(self, view: View, box: BboxBase, colors: Colors, linewidth: float) -> None:
        paths = [Path(*outline) for outline in view.outlines.values()]
        transform = BboxTransform(Bbox.from_bounds(0, 0, view.width, view.height), box)
        super().__init__(paths, edgecolors=LINE_COLOR, linewidths=linewidth, transform=transform)
        self.view = view
        self.box = box
        # For a further measure of the regions, the feature whose colour each takes
        self.features: Mapping[str, Any] | None = None
        self.set_region_colors(colors)

    def set_region_colors(self, colors: Colors) -> None:
        if self.features is not None:
            colors = select_measure_colors(colors, self.features)
        self.set_facecolor([_get_color(name, colors) for name in self.view.outlines])


def select_measure_colors(colors: Colors, features: Mapping[str, Any]) -> Colors:
    """Return the colour of each region's marker in `features`, by region."""
    return {region: colors[name] for region, name in features.items() if name in colors}


def draw_view(
    canvas: Canvas, bounds: Bounds, atlas: Atlas, view: View, colors: Colors, *, flat: bool
) -> RegionCollection:
    """Draw `view` within `bounds`, with shading unless `flat`."""
    box = canvas.get_display_box(bounds)
    image_size = view.shading.shape[::-1]
    linewidth = float(np.clip(0.19 * bounds.width, 0.15, 0.5))
    regions = RegionCollection(view, box, colors, linewidth)
    if atlas.parent:
        regions.set_facecolor("none")
        render_vertices = partial(resize_image, _render_vertex_colors(atlas, view, colors))
        canvas.add_artist(ImageLayer(render_vertices, image_size, box, zorder=0))
    add_regions(canvas, regions, colors)
    if not flat:
        canvas.add_artist(ImageLayer(partial(_render_shading, view), image_size, box, zorder=2))
    return regions


def draw_captions(canvas: Canvas, bounds: Bounds, view: View, colors: Colors) -> None:
    """Label each subcortical structure of `view` with two letters, such as Hi."""
    inches_per_mm = bounds.width / view.width
    for name, (x, y) in view.caption_positions.items():
        is_dark = np.dot(to_rgb(_get_color(name, colors)), LUMA_WEIGHTS) < 0.45
        structure = name.split("-")[1]  # of a FreeSurfer name, such as Left-Hippocampus
        canvas.add_text(
            bounds.left + inches_per_mm * x,
            bounds.bottom + inches_per_mm * y,
            structure[:2],
            size=5,
            ha="center",
            va="center",
            color="white" if is_dark else "black",
        )


def add_regions(canvas: Canvas, regions: RegionCollection, colors: Colors) -> None:
    """Add `regions` to `canvas`, and hatch those whose colour is NOT_REACHED_COLOR."""
    canvas.add_artist(regions)
    hatched_paths = [
        Path(*outline)
        for name, outline in regions.view.outlines.items()
        if colors.get(name) == NOT_REACHED_COLOR
    ]
    if hatched_paths:
        hatching = PathCollection(
            hatched_paths,
            transform=regions.get_transform(),
            facecolors="none",
            edgecolors=LINE_COLOR,
            linewidths=0,
            hatch=NOT_REACHED_HATCH,
        )
        canvas.add_artist(hatching)


def _get_color(name: Any, colors: Colors) -> ColorType:
    return MEDIAL_WALL_COLOR if name == "" else colors.get(name, NOT_MODELLED_COLOR)


@lru_cache(16)
def _render_shading(view: View, size: ImageSize) -> np.ndarray:
    """Return translucent black RGBA. The rows of a figure share it through the cache."""
    opacity = resize_image(view.shading, size) // SHADING_QUANTUM * SHADING_QUANTUM
    return np.pad(opacity[..., None], [(0, 0), (0, 0), (3, 0)])


def _render_vertex_colors(atlas: Atlas, view: View, colors: Colors) -> np.ndarray:
    """Return the uint8 RGBA colour of the nearest vertex at each pixel of `view.shading`."""
    names = pd.Series(atlas.get_vertex_labels(view.hemisphere))
    indices, unique_colors = names.map(partial(_get_color, colors=colors)).factorize()
    transparent = np.zeros(4)  # selected by the vertex index -1, outside the cortex
    vertex_colors = np.vstack([to_rgba_array(list(unique_colors))[indices], transparent])
    return np.round(255 * vertex_colors).astype(np.uint8)[view.nearest_vertices]
