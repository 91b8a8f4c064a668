"""The legend of a brain map: a colour bar and labelled swatches. Lengths are in inches."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.patches import Patch

from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.canvas import Bounds, Canvas
from fastebm_neuro.plotting.style import FONT_SIZE, LINE_COLOR
from fastebm_neuro.plotting.text import truncate_text

MIN_WIDE_WIDTH = 5.5  # on a narrower canvas, the swatches go below the colour bar
LATER_SWATCH = {"Later event": brain.LATER_COLOR}
COMMON_SWATCHES = {"Not modelled": brain.NOT_MODELLED_COLOR, "Medial wall": brain.MEDIAL_WALL_COLOR}


@dataclass(frozen=True)
class Legend:
    swatches: dict[str, str]  # colours by label, shown before COMMON_SWATCHES
    scale: ScalarMappable | None = None  # None for no colour bar
    label: str = ""
    ticks: list[int] | None = None
    extend: str = "neither"  # which ends of the colour bar also stand for values beyond them

    def compute_colors(self, values: pd.Series) -> dict[Any, Any]:
        """Return the RGBA tuple of each of `values` on the colour bar, by index label."""
        assert self.scale
        colors = map(tuple, self.scale.to_rgba(values.to_numpy()))
        return dict(zip(values.index, colors, strict=True))

    def compute_height(self, canvas_width: float) -> float:
        if canvas_width >= MIN_WIDE_WIDTH:
            return 0.55 if self.scale else 0.3
        height = 0.85 if self.scale else 0.42
        has_extra_line = brain.NOT_REACHED_COLOR in self.swatches.values()
        return height + 0.12 if has_extra_line else height

    def draw(self, canvas: Canvas) -> None:
        """Draw along the bottom edge of `canvas`."""
        top = self.compute_height(canvas.width)
        is_narrow = canvas.width < MIN_WIDE_WIDTH
        if self.scale:
            bar_width = min(3.0, canvas.width - 0.5)
            canvas.figure.colorbar(
                self.scale,
                canvas.add_axes(Bounds(0.25, top - 0.19, bar_width, 0.09)),
                orientation="horizontal",
                ticks=self.ticks,
                extend=self.extend,
                label=truncate_text(self.label, bar_width, FONT_SIZE),
            )
        handles = [
            Patch(
                facecolor=color,
                edgecolor=LINE_COLOR,
                linewidth=0.3,
                label=label,
                hatch=brain.NOT_REACHED_HATCH if color == brain.NOT_REACHED_COLOR else "",
            )
            for label, color in (self.swatches | COMMON_SWATCHES).items()
        ]
        is_beside_bar = self.scale and not is_narrow
        needs_two_columns = len(handles) > 3 and (is_narrow or is_beside_bar)
        canvas.add_legend(
            handles,
            (canvas.width, top - 0.15) if is_beside_bar else (canvas.width / 2, 0),
            loc="center right" if is_beside_bar else "lower center",
            ncols=2 if needs_two_columns else len(handles),
            handlelength=1.2,
            columnspacing=1.2,
        )
