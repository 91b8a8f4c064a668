"""The drawing area of a plot: a new figure at print size, or a user's axes or subfigure."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import Bbox, BboxTransform, Transform, TransformedBbox

from fastebm_neuro.estimators.event_table import UNCERTAIN_ORDER_LABEL
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.plotting.style import FIGURE_WIDTHS, MAX_FIGURE_HEIGHT, PALETTE, use_rc_params

AxesLike = Axes | SubFigure | Figure | None  # the `ax` parameter of every plot
NOTEBOOK_DPI = 130


class Bounds(NamedTuple):
    """A rectangle, in inches from the lower left corner of a canvas."""

    left: float
    bottom: float
    width: float
    height: float


class Margins(NamedTuple):
    """The space around a chart's axes, in inches."""

    left: float
    bottom: float
    right: float
    top: float


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot has not been imported."""

    @use_rc_params
    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=NOTEBOOK_DPI)
        return buffer.getvalue()


@dataclass(frozen=True)
class Canvas:
    """An area on which artists are positioned in inches from the lower left corner."""

    container: Any  # the new Figure, or the user's Axes
    transform: Transform  # from inches to display coordinates
    width: float
    height: float

    @classmethod
    def from_axes(cls, ax: AxesLike, width: float, height: float) -> "Canvas":
        """Create a new figure of this size if `ax` is None; otherwise scale the canvas to `ax`."""
        axes = _resolve_axes(ax)
        if axes is None:
            figure = NotebookFigure((width, height))
            FigureCanvasAgg(figure)
            return cls(figure, figure.dpi_scale_trans, width, height)
        axes.set(xlim=(0, width), ylim=(0, height), aspect="equal")
        axes.set_axis_off()
        return cls(axes, axes.transData, width, height)

    @property
    def figure(self) -> Figure:
        return self.container.get_figure(root=True)

    def get_display_box(self, bounds: Bounds) -> TransformedBbox:
        return TransformedBbox(Bbox.from_bounds(*bounds), self.transform)

    def add_artist(self, artist: Artist) -> None:
        self.container.add_artist(artist).set(clip_on=False, in_layout=False)

    def add_text(self, x: float, y: float, text: str, **options: Any) -> Text:
        return self.container.text(x, y, text, transform=self.transform, **options)

    def add_axes(self, bounds: Bounds) -> Axes:
        fractions = (
            bounds.left / self.width,
            bounds.bottom / self.height,
            bounds.width / self.width,
            bounds.height / self.height,
        )
        if isinstance(self.container, Figure):
            return self.container.add_axes(fractions)
        return self.container.inset_axes(fractions)

    def add_legend(self, handles: list[Any], anchor: tuple[float, float], **options: Any) -> Legend:
        return self.container.legend(
            handles=handles, bbox_to_anchor=anchor, bbox_transform=self.transform, **options
        )

    def add_uncertainty_warning(self) -> None:
        """Overlay the warning of an uncertain order, as a figure may be seen without its report."""
        self.add_text(
            self.width / 2,
            self.height / 2,
            UNCERTAIN_ORDER_LABEL,
            size=min(14, 3 * self.width),
            ha="center",
            va="center",
            zorder=9,
            bbox={"facecolor": "white", "edgecolor": PALETTE[2], "alpha": 0.9},
        )


def get_available_size(ax: AxesLike, width_name: str) -> tuple[float, float]:
    """Return the (width, height) in inches of `ax`, or the maximum for a new figure."""
    if not isinstance(ax, Axes | SubFigure | Figure):
        return FIGURE_WIDTHS[width_name], MAX_FIGURE_HEIGHT
    container: Any = ax
    dpi = container.figure.dpi
    return container.bbox.width / dpi, container.bbox.height / dpi


def create_chart(
    ax: AxesLike, width_name: str, height: float, margins: Margins
) -> tuple[Canvas, Axes]:
    """Return a chart's canvas and axes. The size and `margins` apply only if `ax` is None."""
    if axes := _resolve_axes(ax):
        width, height = get_available_size(axes, width_name)
        transform = BboxTransform(Bbox.from_bounds(0, 0, width, height), axes.bbox)
        return Canvas(axes, transform, width, height), axes
    canvas = Canvas.from_axes(None, FIGURE_WIDTHS[width_name], height)
    axes_width = canvas.width - margins.left - margins.right
    axes_height = height - margins.bottom - margins.top
    return canvas, canvas.add_axes(Bounds(margins.left, margins.bottom, axes_width, axes_height))


def _resolve_axes(ax: AxesLike) -> Axes | None:
    if isinstance(ax, SubFigure | Figure):
        return ax.add_subplot()
    if ax is not None and not isinstance(ax, Axes):
        raise UsageError(f"ax takes one Axes or a SubFigure, not {type(ax).__name__}.")
    return ax
