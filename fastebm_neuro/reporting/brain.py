"""The data of an SVG brain map in an HTML page: outlines, colours and a colour bar."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import HEMISPHERES, Atlas
from fastebm_neuro.atlas.outlines import CLOSEPOLY, MOVETO, Outline
from fastebm_neuro.estimators import event_table
from fastebm_neuro.plotting.measures import group_regional_markers
from fastebm_neuro.plotting.rank_scale import choose_cutoffs, compute_color_ranks, create_rank_scale
from fastebm_neuro.reporting.saved_run import SavedRun

MAX_MARKERS = 60
N_GRADIENT_STOPS = 12


@dataclass(frozen=True)
class RegionStyle:
    fill: str | None  # a hex colour; None if the cohort has not reached the region
    tooltip: str
    min_stage: float = 0  # the slider position from which it is coloured


@dataclass(frozen=True)
class SvgView:
    title: str
    width: float
    height: float
    paths: dict[str, str]  # SVG path data by region name


@dataclass(frozen=True)
class SvgLayout:
    views: list[SvgView]
    markers: list[Any]  # the features that are not parcels


@dataclass(frozen=True)
class Colorbar:
    colors: list[str]  # evenly spaced gradient stops
    ticks: dict[float, float]  # position in percent, by value


@dataclass(frozen=True)
class BrainMap:
    layout: SvgLayout
    styles: dict[Any, RegionStyle]  # by name of base parcel or marker
    colorbar: Colorbar
    stage: int = 0


@dataclass(frozen=True)
class StageSlider:
    initial_map: BrainMap
    styles_by_order: dict[str, dict[Any, dict[str, Any]]]  # as JSON, by the order's menu label
    last_stage: int
    uses_median_rank: bool


def create_layout(atlas: Atlas, names: Iterable[Any]) -> SvgLayout:
    """Return the views and markers that show the base parcels and markers in `names`."""
    names = list(names)
    views = []
    panels = atlas.list_panels(["lateral", "medial"], names)
    for hemisphere, view_name in panels:
        view = atlas.load_view(hemisphere, view_name)
        paths = {name: _format_path(line, view.height) for name, line in view.outlines.items()}
        title = f"{HEMISPHERES[hemisphere].capitalize()} {view_name}"
        views.append(SvgView(title, view.width, view.height, paths))
    markers = [name for name in names if name not in atlas.parcels.index]
    for measure, features in group_regional_markers(markers, atlas).items():
        markers = [name for name in markers if name not in features.values()]
        for primary in views[: len(panels)]:
            paths = {
                features.get(name, name and f"{atlas.get_title(name)}, {measure.lower()}"): path
                for name, path in primary.paths.items()
            }
            views.append(replace(primary, title=f"{primary.title}: {measure.lower()}", paths=paths))
    return SvgLayout(views, markers[:MAX_MARKERS])


def _format_path(outline: Outline, height: float) -> str:
    points, codes = outline
    flipped = np.round([0, height] + points * [1, -1], 1)  # SVG's y axis points down
    return "".join(
        "Z" if code == CLOSEPOLY else f"{'M' if code == MOVETO else 'L'}{x:g} {y:g}"
        for (x, y), code in zip(flipped.tolist(), codes.tolist(), strict=True)
    )


def compute_hex_colors(scale: Any, values: Iterable[float]) -> list[str]:
    """Return the colour of each of `values` on `scale`, a matplotlib ScalarMappable."""
    colors = scale.to_rgba(np.fromiter(values, float), bytes=True)
    return ["#" + bytes(color[:3]).hex() for color in np.asarray(colors)]


def create_colorbar(scale: Any, ticks: Iterable[float]) -> Colorbar:
    colors = compute_hex_colors(scale, scale.norm.inverse(np.linspace(0, 1, N_GRADIENT_STOPS)))
    return Colorbar(colors, {tick: round(100 * float(scale.norm(tick)), 1) for tick in ticks})


def locate_feature_rows(atlas: Atlas, features: pd.Index) -> pd.Series:
    """Return the position in `features` of the feature that covers each base parcel or marker."""
    return atlas.expand_composites(pd.Series(np.arange(len(features)), features)).astype(int)


def create_stage_slider(run: SavedRun, colormap: str) -> StageSlider:
    """Colour the whole cohort's order and each subtype's on one scale."""
    runs_by_label = {"Whole cohort": run}
    if run.has_multiple_subtypes:
        for subtype_run in run.subtypes:
            if subtype_run.n_reached:
                runs_by_label[f"Subtype {subtype_run.subtype}"] = subtype_run
    last_stage = max(event_table.get_last_rank(order.events) for order in runs_by_label.values())
    scale = create_rank_scale(max(last_stage, 2), colormap)
    styles_by_order = {
        label: {name: asdict(style) for name, style in _compute_rank_styles(order, scale).items()}
        for label, order in runs_by_label.items()
    }
    styles = _compute_rank_styles(run, scale)
    ticks = sorted({1, *choose_cutoffs((), last_stage)[1:]})
    initial_map = BrainMap(
        layout=create_layout(run.atlas.regions, styles),
        styles=styles,
        colorbar=create_colorbar(scale, ticks),
        stage=math.ceil(last_stage / 4),
    )
    return StageSlider(initial_map, styles_by_order, last_stage, _get_cutoff_column(run) != "rank")


def _get_cutoff_column(run: SavedRun) -> str:
    """In a vertex-wise order, a region is coloured from the median rank of its vertices."""
    return "rank_median" if run.atlas.parent else event_table.get_cutoff_column(run.region_events)


def _compute_rank_styles(run: SavedRun, scale: Any) -> dict[Any, RegionStyle]:
    events = run.region_events
    atlas = run.atlas.regions
    column = _get_cutoff_column(run)
    reached_events = event_table.select_reached(events)
    color_ranks = compute_color_ranks(reached_events, column)
    fills = dict(zip(color_ranks.index, compute_hex_colors(scale, color_ranks), strict=True))
    styles = []
    for name, event in events.to_dict("index").items():
        title = run.format_title(name)
        if name not in fills:
            styles.append(RegionStyle(None, f"{title}: {event_table.NOT_REACHED_LABEL.lower()}"))
            continue
        tooltip = f"{title}: rank {event['rank']:,.0f}"
        if pd.notna(event.get("rank_low")):
            tooltip += f" (95% CI {event['rank_low']:,.0f} to {event['rank_high']:,.0f})"
        styles.append(RegionStyle(fills[name], tooltip, event[column]))
    return {name: styles[row] for name, row in locate_feature_rows(atlas, events.index).items()}
