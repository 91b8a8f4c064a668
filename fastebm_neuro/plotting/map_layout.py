"""Lay out rows of brain views, their markers and a legend. Lengths are in inches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastebm_neuro.atlas.atlas import HEMISPHERES, Atlas, View
from fastebm_neuro.config.style import Style
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.canvas import AxesLike, Bounds, Canvas, get_available_size
from fastebm_neuro.plotting.legend import MIN_WIDE_WIDTH, Legend
from fastebm_neuro.plotting.markers import MarkerLayout
from fastebm_neuro.plotting.measures import TITLE_BY_MEASURE, group_regional_markers
from fastebm_neuro.plotting.style import SMALL_FONT_SIZE

ROW_LABEL_WIDTH = 0.7
MARGIN = 0.04
MIN_PANEL_WIDTH = 0.2
MIN_LARGE_PANEL_WIDTH = 0.9  # a larger panel has a one-line title, and subcortical captions
Panel = tuple[str, str]  # hemisphere and view name


class MapRow(NamedTuple):
    """One colouring of every view. `subtitle` is omitted if the row is too low for it."""

    colors: brain.Colors
    title: str = ""
    subtitle: str = ""
    features: dict[str, Any] | None = None  # in a row of a further measure, the marker by region


def draw_maps(
    atlas: Atlas,
    rows: Sequence[MapRow],
    legend: Legend,
    style: Style,
    ax: AxesLike = None,
    *,
    measure: str | None = None,
    show_captions: bool = True,
) -> Canvas:
    """Draw a line of views for each of `rows`. Views that do not fit wrap into further blocks.

    `measure` is that of the regions, and labels their rows if a further measure is mapped too.
    """
    rows = _split_rows_by_measure(rows, atlas, TITLE_BY_MEASURE.get(str(measure), "Regions"))
    names = list(dict.fromkeys(name for row in rows for name in row.colors))
    width, max_height = get_available_size(ax, style.width)
    left = ROW_LABEL_WIDTH if rows[0].title else MARGIN
    blocks = _wrap_panels(atlas.list_panels(style.views, names), width, len(rows))
    block_views = [[atlas.load_view(*panel) for panel in block] for block in blocks]
    aspects = [max(view.height / view.width for view in views) for views in block_views]
    marker_names = [name for name in names if name not in atlas.parcels.index]
    markers = MarkerLayout.from_names(marker_names, atlas, width - left)

    fixed_height = (
        legend.compute_height(width) + sum(not row.features for row in rows) * markers.height
    )
    width_limit = (width - left - MARGIN) / len(blocks[0])
    height_limit = (max_height - fixed_height - 0.3) / len(rows) / sum(aspects)
    panel_width = min(width_limit, max(height_limit, MIN_PANEL_WIDTH))
    is_large = panel_width > MIN_LARGE_PANEL_WIDTH
    title_height = 0.18 if is_large else 0.28
    height = fixed_height + len(blocks) * title_height + len(rows) * panel_width * sum(aspects)

    canvas = Canvas.from_axes(ax, width, height)
    y = height
    for block, views, aspect in zip(blocks, block_views, aspects, strict=True):
        y -= title_height
        for column, panel in enumerate(block):
            title = _format_panel_title(panel, panel_width)
            canvas.add_text(left + (column + 0.5) * panel_width, y + 0.03, title, ha="center")
        row_height = panel_width * aspect
        for row_index, row in enumerate(rows):
            y -= row_height
            for column, view in enumerate(views):
                cell = Bounds(left + column * panel_width, y, panel_width, row_height)
                bounds = _center_view(view, cell)
                regions = brain.draw_view(canvas, bounds, atlas, view, row.colors, flat=style.flat)
                regions.features = row.features
                if show_captions and is_large and row_index == 0:
                    brain.draw_captions(canvas, bounds, view, row.colors)
            if row.title:
                _draw_row_label(canvas, row, y, row_height)
            if block is blocks[-1] and not row.features:
                y -= markers.height
                markers.draw(canvas, left, y, row.colors)
    legend.draw(canvas)
    return canvas


def _split_rows_by_measure(
    rows: Sequence[MapRow], atlas: Atlas, first_title: str
) -> Sequence[MapRow]:
    """Follow each row with one for each further measure of the regions, such as thickness."""
    measures = group_regional_markers(dict.fromkeys(n for row in rows for n in row.colors), atlas)
    if not measures:
        return rows
    mapped_names = {name for markers in measures.values() for name in markers.values()}
    split_rows = []
    for row in rows:
        colors = {name: color for name, color in row.colors.items() if name not in mapped_names}
        split_rows.append(MapRow(colors, f"{row.title}\n{first_title}".strip(), row.subtitle))
        split_rows += [
            MapRow(brain.select_measure_colors(row.colors, features), title, "", features)
            for title, features in measures.items()
        ]
    return split_rows


def _wrap_panels(panels: list[Panel], width: float, row_count: int) -> list[list[Panel]]:
    """Split `panels` into blocks that each fit across `width`."""
    column_count = 2 if width < MIN_WIDE_WIDTH else 4
    if row_count > 1:
        column_count *= 2
    if len(panels) <= 1.5 * column_count:
        return [panels]
    return [panels[start : start + column_count] for start in range(0, len(panels), column_count)]


def _center_view(view: View, cell: Bounds) -> Bounds:
    height = cell.width * view.height / view.width
    return Bounds(cell.left, cell.bottom + (cell.height - height) / 2, cell.width, height)


def _format_panel_title(panel: Panel, panel_width: float) -> str:
    hemisphere, view_name = panel
    if panel_width <= 0.05 * len(view_name) + 0.06:
        return f"{hemisphere}\n{view_name[:3]}."
    separator = " " if panel_width > MIN_LARGE_PANEL_WIDTH else "\n"
    return f"{HEMISPHERES[hemisphere].capitalize()}{separator}{view_name}"


def _draw_row_label(canvas: Canvas, row: MapRow, bottom: float, height: float) -> None:
    has_subtitle = row.subtitle and height > 0.2
    label = f"{row.title}\n{row.subtitle}" if has_subtitle else row.title
    size = SMALL_FONT_SIZE if len(label) > 21 or height < 0.3 else None
    canvas.add_text(0.02, bottom + height / 2, label, va="center", size=size)
