"""Draw the features that are not parcels as labelled squares, coloured like regions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.path import Path

from fastebm_neuro.atlas.atlas import Atlas, View
from fastebm_neuro.data.titles import format_feature_title
from fastebm_neuro.plotting.brain import Colors, RegionCollection, add_regions
from fastebm_neuro.plotting.canvas import Bounds, Canvas
from fastebm_neuro.plotting.style import SMALL_FONT_SIZE
from fastebm_neuro.plotting.text import measure_text_width, truncate_text

MAX_MARKERS = 24
LINE_HEIGHT = 0.12  # inches


@dataclass(frozen=True)
class MarkerLayout:
    """Squares and labels that wrap like text, in inches from the block's lower left corner."""

    view: View  # its outlines are the squares
    labels: list[tuple[float, float, str]]  # (x, y, text)

    @classmethod
    def from_names(cls, names: list[Any], atlas: Atlas, width: float) -> "MarkerLayout":
        shown_names = names[:MAX_MARKERS]
        texts = [
            truncate_text(format_feature_title(atlas, name), min(1.6, width / 2))
            for name in shown_names
        ]
        if len(names) > MAX_MARKERS:
            texts.append(f"and {len(names) - MAX_MARKERS:,} more")
        x = 0.0
        line_count = 1
        offsets = []  # from the upper left corner
        for text in texts:
            entry_width = measure_text_width(text) + 2.2 * LINE_HEIGHT
            if x + entry_width > width:
                x = 0
                line_count += 1
            offsets.append((x, -LINE_HEIGHT * line_count))
            x += entry_width
        height = LINE_HEIGHT * (line_count + 0.3) if names else 0
        corners = np.reshape(offsets, (-1, 2)) + np.array([0, height])
        square = Path.unit_rectangle()
        outlines: Any = {
            name: (corner + 0.7 * LINE_HEIGHT * np.asarray(square.vertices), square.codes)
            for name, corner in zip(shown_names, corners, strict=False)
        }
        labels = [
            (x + LINE_HEIGHT, y + 0.01, text) for (x, y), text in zip(corners, texts, strict=True)
        ]
        return cls(View(width, height, outlines, np.empty(0), "", np.empty(0)), labels)

    @property
    def height(self) -> float:
        return self.view.height

    def draw(self, canvas: Canvas, left: float, bottom: float, colors: Colors) -> None:
        if not self.labels:
            return
        box = canvas.get_display_box(Bounds(left, bottom, self.view.width, self.height))
        add_regions(canvas, RegionCollection(self.view, box, colors, linewidth=0.3), colors)
        for x, y, text in self.labels:
            canvas.add_text(left + x, bottom + y, text, size=SMALL_FONT_SIZE)
