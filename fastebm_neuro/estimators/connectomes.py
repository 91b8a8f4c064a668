"""Match a connectome's regions to a model's, and make its weights symmetric and non-negative."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.exceptions import InputError, UsageError, format_truncated_list, prefix_errors
from fastebm_neuro.utils.text import format_count

log = logging.getLogger(__name__)

DISTANCE_LABEL = "distance"
MAX_CONNECTOMES = 8


def resolve_region_names(labels: pd.Index, atlas: Atlas) -> pd.Index:
    """Respell the `labels` that name a region of `atlas`, as the readers of tables do."""
    headers = (parse_region_header(str(label), atlas) for label in labels)
    names = pd.Index(
        [
            header.region if header else str(label)
            for label, header in zip(labels, headers, strict=True)
        ]
    )
    if names.has_duplicates:
        repeated = labels[names == names[names.duplicated()][0]]
        raise InputError(
            f"{' and '.join(map(str, repeated[:2]))} name the same region. Remove or rename one."
        )
    return names


def prepare_connectomes(
    connectome: Any, regions: pd.Index, atlas: Atlas
) -> dict[str, pd.DataFrame]:
    """Return each connectome by label, with a row and a column for each of `regions`."""
    if connectome is None:
        return {}
    frames = connectome if isinstance(connectome, Mapping) else {"connectome": connectome}
    if len(frames) > MAX_CONNECTOMES or DISTANCE_LABEL in frames:
        raise UsageError(
            f"At most {MAX_CONNECTOMES} connectomes are compared, and none may be called "
            f"{DISTANCE_LABEL}, which is the baseline. Got {format_truncated_list(frames)}."
        )
    matrices = {}
    for label, frame in frames.items():
        with prefix_errors(str(label)):
            matrices[str(label)] = _clean_weights(
                _align_regions(frame, regions, atlas, label), label
            )
    return matrices


def drop_isolated_regions(matrices: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Drop from all `matrices` each region that one of them does not connect."""
    isolated = pd.Index([])
    for label, matrix in matrices.items():
        names = matrix.index[~matrix.any()]
        if len(names):
            log.warning(
                "%s connects %s to no other region. Each is excluded from the analysis of spread.",
                label,
                format_truncated_list(names),
            )
        isolated = isolated.union(names)
    return {
        label: matrix.drop(index=isolated, columns=isolated) for label, matrix in matrices.items()
    }


def _align_regions(frame: Any, regions: pd.Index, atlas: Atlas, label: object) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise UsageError(
            f"Expected a DataFrame with region names as its columns, not {type(frame).__name__}."
        )
    columns = resolve_region_names(frame.columns, atlas)
    if not columns.isin(atlas.parcels.index).any():
        raise InputError(
            f"No column names a region of the {atlas.name} atlas; the first is {columns[0]}. Add a "
            f"header of names such as {regions[0]}."
        )
    if len(frame) != frame.shape[1]:
        raise InputError(
            f"The matrix has {len(frame)} rows and {frame.shape[1]} columns of weights. It must be "
            "square, with a row and a column for each region."
        )
    has_row_names = not frame.index.equals(pd.RangeIndex(len(frame)))
    rows = resolve_region_names(frame.index, atlas) if has_row_names else columns
    for axis, names in (("column", columns), ("row", rows)):
        missing = regions.difference(names)
        if len(missing):
            raise InputError(
                f"The matrix has no {axis} for {len(missing)} of the fitted regions: "
                f"{format_truncated_list(missing, 4)}. Add them, or fit without them."
            )
    unused = columns.difference(regions)
    if len(unused):
        log.info("%s: not fitted, so not used: %s.", label, format_truncated_list(unused, 4))
    return frame.set_axis(rows).set_axis(columns, axis=1).loc[regions, regions]


def _clean_weights(frame: pd.DataFrame, label: object) -> pd.DataFrame:
    """A weight that is missing in one direction takes the other's, so a triangle is enough."""
    weights = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, copy=True)
    is_invalid = frame.notna().to_numpy() & ~np.isfinite(weights)
    is_invalid |= np.isnan(weights) & np.isnan(weights.T)
    np.fill_diagonal(is_invalid, False)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise InputError(
            f"The weight between {frame.index[row]} and {frame.index[column]} is "
            f"{frame.iloc[row, column]}. Give a finite number, which is 0 for no connection."
        )
    np.fill_diagonal(weights, 0)
    weights = np.where(np.isnan(weights), weights.T, weights)
    if not np.allclose(weights, weights.T, rtol=1e-3, atol=0):
        log.warning("%s is not symmetric. The two directions are averaged.", label)
    weights = (weights + weights.T) / 2
    negative_count = int((weights < 0).sum() // 2)
    if negative_count:
        log.warning(
            "%s has %s. Negative weights are set to 0.",
            label,
            format_count(negative_count, "negative weight"),
        )
    if not (weights > 0).any():
        raise InputError("No two regions have a positive weight. Give connection strengths.")
    return pd.DataFrame(weights.clip(0) / weights.max(), frame.index, frame.columns)
