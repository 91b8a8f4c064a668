"""Find the markers that are a further measure of the atlas's regions, such as their thickness."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.estimators.model import Model

MIN_MAPPED_REGIONS = 5  # fewer are easier to read as squares
TITLE_BY_MEASURE = {"suvr": "SUVR", "thickness": "Thickness", "volume": "Volume"}


def get_measure(source: Model | pd.DataFrame) -> str | None:
    """Return the measure of the regions of a model or of a run's table, if it is known."""
    return (source.data if isinstance(source, Model) else source.attrs).get("measure")


def group_regional_markers(names: Iterable[Any], atlas: Atlas) -> dict[str, dict[str, Any]]:
    """Return, by the title of each measure that gets its own maps, the marker of each region."""
    groups: dict[str, dict[str, Any]] = {}
    for name, (region, title) in locate_regional_markers(names, atlas).items():
        groups.setdefault(title, {}).setdefault(region, name)
    return {title: group for title, group in groups.items() if len(group) >= MIN_MAPPED_REGIONS}


def locate_regional_markers(names: Iterable[Any], atlas: Atlas) -> dict[Any, tuple[str, str]]:
    """Return the region and the measure's title of each name like lh_entorhinal_thickness."""
    markers = [] if atlas.parent else [name for name in names if name not in atlas.parcels.index]
    headers = {name: parse_region_header(str(name), atlas) for name in markers}
    return {
        name: (header.region, TITLE_BY_MEASURE[header.measure])
        for name, header in headers.items()
        if header and header.measure
    }
