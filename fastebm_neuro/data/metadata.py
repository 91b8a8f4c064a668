"""How the values were acquired and processed."""

import re
from typing import Any, TypedDict, cast

import numpy as np

MAX_WINDOW_SHIFT_MINUTES = 10


class AcquisitionMetadata(TypedDict, total=False):
    """Acquisition and processing metadata. An unknown item is absent. model.json has these keys."""

    measure: str  # this and the next three keys describe the regions, and not the markers
    reference: str
    pvc: str
    frames: str
    tracer: str
    source: str  # the input format
    study: str  # whose format the table of scans has, such as ADNI
    bilateral: bool
    has_volumes: bool  # whether composites were weighted by the input's volumes, not the atlas's
    markers: list[str]  # the features that were not read as regions
    marker_measures: dict[str, str]  # the measure of each marker that is a regional value
    has_qc: bool
    is_dated: bool


def build_metadata(**items: Any) -> AcquisitionMetadata:
    """Build metadata from the `items` that are not None, False or empty."""
    return cast(AcquisitionMetadata, {name: value for name, value in items.items() if value})


def is_window_different(first: str, second: str) -> bool:
    """Compare the midpoints of two windows such as "80-100 min", since SUVR changes with time."""
    first_bounds = _parse_window_bounds(first)
    second_bounds = _parse_window_bounds(second)
    if not (first_bounds.size and second_bounds.size):
        return False
    return abs(first_bounds.mean() - second_bounds.mean()) > MAX_WINDOW_SHIFT_MINUTES


def _parse_window_bounds(text: str) -> np.ndarray:
    """Return the start and end in minutes of each window in `text`, shape (n_windows, 2)."""
    return np.array(re.findall(r"([\d.]+)-([\d.]+) min", text), float)
