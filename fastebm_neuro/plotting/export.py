"""Render figures and save them at print resolution."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from fastebm_neuro.plotting.style import use_rc_params

PRINT_DPI = 300
PREVIEW_REDUCTION = 2  # to 150 dpi, which is about the report's width in pixels
PREVIEW_QUALITY = 80  # of JPEG
# Without dates, equal figures give equal files.
UNDATED_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@use_rc_params
def save_figure(figure: Figure, *names: str | Path) -> None:
    """Save a figure at 300 dpi, with editable text in vector formats.

    Parameters
    ----------
    figure
        The result of any `plot_*` function.
    *names
        File paths. Each suffix selects the format.
    """
    paths = [Path(name) if Path(name).suffix else Path(f"{name}.png") for name in names]
    write_figure(figure, {path: path.suffix[1:] for path in paths})


def write_figure(figure: Figure, formats: Mapping[Path | BinaryIO, str]) -> Image.Image:
    """Write `figure` to each file in its format, such as "pdf". Return it as an RGB image."""
    for file, name in formats.items():
        if name != "png":
            figure.savefig(file, format=name, dpi=PRINT_DPI, metadata=UNDATED_METADATA.get(name))
    figure.set_dpi(PRINT_DPI)
    image = render_image(figure)
    for file, name in formats.items():
        if name == "png":
            image.save(file, name, dpi=(PRINT_DPI, PRINT_DPI), compress_level=2)
    return image


def render_image(figure: Figure, *, redraw: bool = True) -> Image.Image:
    """Return `figure` as an RGB image at its current dpi; without `redraw`, as last drawn."""
    canvas: Any = figure.canvas
    if not isinstance(canvas, FigureCanvasAgg):  # a user's figure may have another backend
        canvas = FigureCanvasAgg(figure)
    if redraw:
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def encode_preview(image: Image.Image) -> bytes:
    """Return `image` as a JPEG of reduced resolution. WebP is four times slower to encode."""
    buffer = io.BytesIO()
    image.reduce(PREVIEW_REDUCTION).save(buffer, "jpeg", quality=PREVIEW_QUALITY, optimize=True)
    return buffer.getvalue()
