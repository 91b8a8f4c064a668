"""An image artist that resamples in 8 bits: `imshow` uses floats, which is slow at 300 dpi."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.transforms import Affine2D, BboxBase
from PIL import Image

ImageSize = tuple[int, ...]  # (width, height) in pixels


class ImageLayer(Artist):
    """An image that fills `box`, which is in display coordinates.

    `render(size)` returns uint8 RGBA of shape (height, width, 4), bottom row first. Raster formats
    call it with the size of `box`, and vector formats with `native_size`.
    """

    def __init__(
        self,
        render: Callable[[ImageSize], np.ndarray],
        native_size: ImageSize,
        box: BboxBase,
        zorder: int,
    ) -> None:
        super().__init__()
        self._render = render
        self._native_size = native_size
        self._box = box
        self.set_zorder(zorder)

    def draw(self, renderer: Any) -> None:
        if not self.get_visible():
            return
        box = self._box
        context = renderer.new_gc()
        context.set_clip_rectangle(self.get_clip_box() if self.get_clip_on() else None)
        if renderer.option_scale_image():
            transform = Affine2D().scale(box.width, box.height)
            renderer.draw_image(context, box.x0, box.y0, self._render(self._native_size), transform)
        else:
            image = self._render((round(box.width), round(box.height)))
            renderer.draw_image(context, round(box.x0), round(box.y0), image)
        context.restore()


def resize_image(image: np.ndarray, size: ImageSize, interpolate: bool = True) -> np.ndarray:
    """Resize a uint8 image bilinearly if `interpolate`, and otherwise by nearest neighbour."""
    resampling = Image.Resampling.BILINEAR if interpolate else Image.Resampling.NEAREST
    return np.array(Image.fromarray(image).resize(list(size), resampling))
