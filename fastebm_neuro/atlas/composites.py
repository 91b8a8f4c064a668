"""Combine regions into composites: bilateral averages, lobes or Braak regions."""

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import BILATERAL, Atlas

MIN_OBSERVED_FRACTION = 0.5  # of the volume of a lobe or a Braak region; exclusive


def average_hemispheres(values: pd.DataFrame, volumes: pd.DataFrame | None = None) -> pd.DataFrame:
    """Average each pair of columns, such as ctx-lh-insula and ctx-rh-insula into ctx-insula.

    Parameters
    ----------
    values
        Shape (n_scans, n_features). If one hemisphere is NaN, the other's value is used.
    volumes
        The regions' volumes, labelled like `values`. They weight the hemispheres of a scan that
        has both volumes; otherwise the weights are equal.

    Returns
    -------
    DataFrame
        The averages. Columns that are not regions are unchanged.
    """
    return _average_members(values, volumes, desikan.load_regions()["bilateral_name"], 1)


def compute_composites(
    values: pd.DataFrame, volumes: pd.DataFrame | None, atlas: Atlas, kind: str, measure: str
) -> pd.DataFrame:
    """Combine `values`, shape (n_scans, n_regions), into `atlas.composites[kind]`.

    For lobes and Braak regions, volumes are summed and other measures are averaged by volume. A
    scan without `volumes` uses the atlas's.
    """
    membership = atlas.composites[kind]
    if kind == BILATERAL:
        return _average_members(values, volumes, membership, 1)
    values = values.reindex(columns=membership.index)
    if measure == "volume":
        return values.T.groupby(membership, sort=False).sum(skipna=False).T
    return _average_members(
        values, volumes, membership, atlas.parcels["volume"], MIN_OBSERVED_FRACTION
    )


def _average_members(
    values: pd.DataFrame,
    volumes: pd.DataFrame | None,
    membership: pd.Series,
    default_volumes: pd.Series | float,
    min_observed_fraction: float = 0,
) -> pd.DataFrame:
    """Return each composite's volume-weighted mean, shape (n_scans, n_composites).

    It is NaN unless the observed members exceed `min_observed_fraction` of the volume.
    """
    members_by_composite: dict[object, list[object]] = {}
    for name in values:
        members_by_composite.setdefault(membership.get(name, name), []).append(name)
    volumes = pd.DataFrame() if volumes is None else volumes
    volumes = volumes.reindex(index=values.index, columns=values.columns).astype(float)
    defaults = pd.Series(default_volumes, values.columns, float)
    averages = {}
    for composite, members in members_by_composite.items():
        member_values = values[members].to_numpy(float)
        member_volumes = volumes[members].to_numpy()
        has_all_volumes = (member_volumes > 0).all(axis=1, keepdims=True)
        member_volumes = np.where(has_all_volumes, member_volumes, defaults[members])
        weights = member_volumes * ~np.isnan(member_values)
        total_weight = weights.sum(axis=1)
        total_weight[total_weight <= min_observed_fraction * member_volumes.sum(axis=1)] = np.nan
        averages[composite] = np.nansum(member_values * weights, axis=1) / total_weight
    table = pd.DataFrame(averages, values.index)
    table.attrs = values.attrs  # the tracer and the reference region are unchanged
    return table
