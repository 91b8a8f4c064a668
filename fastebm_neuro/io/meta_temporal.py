"""Compute the meta-temporal SUVR by each definition that the input's columns allow."""

import pandas as pd

from fastebm_neuro.atlas.desikan import load_cortex
from fastebm_neuro.atlas.tau_regions import get_meta_temporal_name, get_meta_temporal_volumes
from fastebm_neuro.io.layouts.wide import read_volumes
from fastebm_neuro.io.plausibility import VALUE_BOUNDS
from fastebm_neuro.io.raw_scans import RawScanTable


def compute_meta_temporal(raw: RawScanTable, regional_values: pd.DataFrame) -> pd.DataFrame:
    """Return a column for each of `INPUT_DEFINITIONS`; NaN where a scan lacks one of its inputs.

    `regional_values` are the screened values of the features' regions, which override `raw`'s.
    """
    atlas_volumes = get_meta_temporal_volumes()
    regions = atlas_volumes.index
    cortex = regions.intersection(load_cortex().index)
    values = raw.values.reindex(columns=regions)
    screened_regions = regions.intersection(regional_values.columns)
    values[screened_regions] = regional_values[screened_regions]
    values = _mask_implausible(values)
    volumes = _collect_volumes(raw, regions, cortex)

    def average(names: pd.Index, weights: pd.DataFrame) -> pd.Series:
        return (values[names] * weights[names]).sum(axis=1, skipna=False) / weights[names].sum(
            axis=1
        )

    columns = {
        "supplied": raw.scans.get(get_meta_temporal_name("supplied"), float("nan")),
        "volume_weighted": average(regions, volumes),
        "atlas_weighted": average(regions, pd.DataFrame(atlas_volumes.to_dict(), values.index)),
        "volume_weighted_cortex": average(cortex, volumes),
    }
    return _mask_implausible(pd.DataFrame(columns)).rename(columns=get_meta_temporal_name)


def _mask_implausible(values: pd.DataFrame) -> pd.DataFrame:
    min_value, max_value = VALUE_BOUNDS["suvr"]
    return values.where((values >= min_value) & (values <= max_value))


def _collect_volumes(raw: RawScanTable, regions: pd.Index, cortex: pd.Index) -> pd.DataFrame:
    """Return the volumes of `regions` by scan; NaN where the input has no positive one."""
    volumes = pd.DataFrame(raw.volumes, raw.scans.index, regions, float)
    if raw.scan_source:  # a wide table's volumes are otherwise read only for composites
        for names in (cortex, regions.difference(cortex)):
            table = read_volumes(raw.scan_source, list(names))
            if table is not None:
                volumes[names] = table.reindex(raw.scans["row"]).to_numpy()
    return volumes.where(volumes > 0)
