"""A figure to draw and encode, in a form that can be sent to a worker process."""

import gc
import io
from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.figure import Figure
from matplotlib.text import Text

from fastebm_neuro.config.style import Style
from fastebm_neuro.plotting.animation import SpreadFrames, save_gif
from fastebm_neuro.plotting.export import encode_preview, write_figure
from fastebm_neuro.plotting.style import use_rc_params


@dataclass(frozen=True)
class EncodedFigure:
    contents: dict[str, bytes]  # by format, such as "pdf"
    preview: bytes | None = None  # a JPEG for the report


@dataclass(frozen=True)
class FigureTask:
    plot: Callable[..., Figure | SpreadFrames]
    style: Style
    formats: tuple[str, ...]  # an animation is always a GIF
    title: str  # drawn in the corner, as the file may be seen outside its directory
    has_preview: bool  # an animation never has one

    def run(self) -> EncodedFigure:
        """Draw and encode. No file is written, so the output directory need not exist yet."""
        encoded = self._draw_and_encode()
        gc.collect(0)  # a figure has reference cycles; free it before drawing the next
        return encoded

    @use_rc_params
    def _draw_and_encode(self) -> EncodedFigure:
        result = self.plot(shared_style=self.style)
        if isinstance(result, SpreadFrames):
            buffer = io.BytesIO()
            save_gif(result, buffer)
            return EncodedFigure({"gif": buffer.getvalue()})
        if self.title:
            background = {"facecolor": "white", "linewidth": 0, "pad": 1}
            result.text(0.003, 1, self.title, va="top", bbox=background)
        for text in result.findobj(Text):
            # A PDF embeds the font a second time for a ligature, which also hinders editing.
            text.set_fontfeatures(["-liga"])
        buffers = {name: io.BytesIO() for name in self.formats}
        image = write_figure(result, {buffer: name for name, buffer in buffers.items()})
        contents = {name: buffer.getvalue() for name, buffer in buffers.items()}
        return EncodedFigure(contents, encode_preview(image) if self.has_preview else None)
