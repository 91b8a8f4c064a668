"""The conventional summaries of a tau-PET scan, and their cut-offs in SUVR."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fastebm_neuro.atlas import tau_regions
from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.atlas.tau_regions import FITTED_DEFINITION, get_meta_temporal_name
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.exceptions import UsageError, format_option, format_suggestion

Cutoffs = dict[str, float]  # in SUVR, by the name of a composite or of a region

CUTOFF_SD_COUNT = 2.5  # above the unaffected controls' mean
MIN_POSITIVE_CENTILOIDS = 25
NORMAL_SUVR_BOUNDS = (0.5, 2.0)  # of the controls' median, for values that state no measure
HIGH_CUTOFF_NAME = "temporoparietal_high"
MIN_MIXTURE_SIZE = 20
N_MIXTURE_ITERATIONS = 200
META_TEMPORAL_DEFINITIONS = {
    get_meta_temporal_name(definition): definition
    for definition in (*tau_regions.INPUT_DEFINITIONS, FITTED_DEFINITION)
}
REQUIRED_BRAAK_STAGES = (1, 3, 4, 5, 6)  # II is the hippocampus, which is seldom fitted
SUMMARY_COLUMNS = [
    "meta_temporal_suvr",
    "meta_temporal_definition",
    "is_tau_positive",
    "braak_stage",
    "positive_region_count",
    "laterality_index",
    "biological_stage",
]


def select_tau_regions(features: pd.Index, atlas: Atlas, metadata: Mapping[str, Any]) -> pd.Index:
    """Return the `features` that are regions, unless they are vertices or are not in SUVR."""
    if atlas.parent or metadata.get("measure", "suvr") != "suvr":
        return features[:0]
    is_region = features.isin(atlas.parcels.index) & ~features.isin(metadata.get("markers", []))
    return features[is_region]


def compute_composite_suvrs(values: pd.DataFrame, info: pd.DataFrame) -> pd.DataFrame:
    """Return each composite's SUVR by scan. `info` may have the input's meta-temporal SUVRs."""
    weights = tau_regions.build_composite_weights(values.columns)
    composites = tau_regions.average_regions(values, weights)
    for name in info.columns.intersection(list(META_TEMPORAL_DEFINITIONS)):
        composites[name] = info[name].to_numpy(float)
    return composites


def learn_cutoffs(
    values: pd.DataFrame, info: pd.DataFrame, is_normal: np.ndarray, is_stated_suvr: bool
) -> Cutoffs:
    """Learn the cut-offs from the fitted scans' regional `values`, shape (n_scans, n_regions).

    `is_normal` marks the unaffected controls. The result is empty if the values are not SUVR.
    """
    min_median, max_median = NORMAL_SUVR_BOUNDS
    if values.empty:
        return {}
    if not (is_stated_suvr or min_median < values[is_normal].median().median() < max_median):
        return {}
    composites = compute_composite_suvrs(values, info)
    normal = pd.concat([composites[is_normal], values[is_normal]], axis=1)
    limits = normal.mean() + CUTOFF_SD_COUNT * normal.std()
    # Rounded, so that a printed cut-off is the one that is applied.
    cutoffs = limits[normal.count() >= MIN_GROUP_SIZE].round(3).sort_index().to_dict()
    if "temporoparietal" in cutoffs:
        suvr = composites["temporoparietal"]
        high_cutoff = _split_mixture(suvr[suvr > cutoffs["temporoparietal"]].to_numpy())
        if high_cutoff:
            cutoffs[HIGH_CUTOFF_NAME] = round(high_cutoff, 3)
    return cutoffs


def _split_mixture(suvr: np.ndarray) -> float | None:
    """Return the midpoint of the means of two Gaussians with one variance, fitted by EM.

    It is None if there are too few scans in all, or on either side.
    """
    if len(suvr) < MIN_MIXTURE_SIZE or not suvr.min() <= np.median(suvr) < suvr.max():
        return None
    high_probability = (suvr > np.median(suvr)).astype(float)
    for _ in range(N_MIXTURE_ITERATIONS):
        weights = np.array([1 - high_probability, high_probability])
        sizes = weights.sum(1)
        means = weights @ suvr / sizes
        variance = (weights * (suvr - means[:, None]) ** 2).sum() / len(suvr) + 1e-12
        log_odds = (means[1] - means[0]) * (suvr - means.mean()) / variance
        high_probability = expit(log_odds + np.log(sizes[1] / sizes[0]))
    high_count = (suvr > means.mean()).sum()
    is_shareable = min(high_count, len(suvr) - high_count) >= MIN_GROUP_SIZE
    return float(means.mean()) if is_shareable else None


def override_cutoffs(cutoffs: Cutoffs, overrides: Any, regions: pd.Index) -> Cutoffs:
    """Apply the user's `overrides`. "meta_temporal" and "regions" each set several cut-offs."""
    overrides = Settings(tau_cutoffs=overrides).tau_cutoffs
    groups = {
        "meta_temporal": list(META_TEMPORAL_DEFINITIONS)
        if cutoffs.keys() & META_TEMPORAL_DEFINITIONS.keys()
        else [],
        "regions": list(regions),
        HIGH_CUTOFF_NAME: [HIGH_CUTOFF_NAME] if "temporoparietal" in cutoffs else [],
    }
    targets = {name: names for name, names in groups.items() if names}
    targets |= {name: [name] for name in cutoffs}
    option = format_option("tau_cutoffs")
    unknown_names = [name for name in overrides if name not in targets]
    if unknown_names:
        raise UsageError(
            f"{option} names {unknown_names[0]}, for which the model has no cut-off"
            f"{format_suggestion(unknown_names[0], targets)}. Use a name such as "
            f"{next(iter(targets))}, or a fitted region."
        )
    result = dict(cutoffs)
    for name in sorted(overrides, key=lambda name: -len(targets[name])):  # the specific one wins
        result |= dict.fromkeys(targets[name], overrides[name])
    if result.get(HIGH_CUTOFF_NAME, np.inf) <= result.get("temporoparietal", 0):
        raise UsageError(
            f"{option}: {HIGH_CUTOFF_NAME} ({result[HIGH_CUTOFF_NAME]:g}) must exceed "
            f"temporoparietal ({result['temporoparietal']:g}). Set both."
        )
    return result


def compare_with_cutoffs(values: pd.DataFrame, cutoffs: Cutoffs) -> pd.DataFrame:
    """Return 1 where a value exceeds its column's cut-off, 0 where not; NaN if one is missing."""
    excess = values - pd.Series(cutoffs, dtype=float).reindex(values.columns)
    return (excess > 0).astype(float).where(excess.notna())


def get_amyloid_positivity(info: pd.DataFrame) -> np.ndarray:
    """By scan: whether it has 25 centiloids or more or, without any, a positive amyloid status."""
    table = info.reindex(columns=["centiloids", "amyloid"]).astype(float)
    centiloids = table["centiloids"]
    return np.where(centiloids.isna(), table["amyloid"] == 1, centiloids >= MIN_POSITIVE_CENTILOIDS)


def summarize_scans(
    values: pd.DataFrame, info: pd.DataFrame, cutoffs: Cutoffs, is_amyloid_positive: np.ndarray
) -> pd.DataFrame:
    """Implement `Model.compute_tau_summaries` for regional `values` on the model's scale."""
    composites = compute_composite_suvrs(values, info)
    positivity = compare_with_cutoffs(composites, cutoffs)

    names = list(META_TEMPORAL_DEFINITIONS)
    meta_positivity = positivity.reindex(columns=names).to_numpy()
    is_available = ~np.isnan(meta_positivity)
    has_any = is_available.any(1)
    rows = np.arange(len(values))
    best = is_available.argmax(1)
    suvr = composites.reindex(columns=names).to_numpy()[rows, best]
    definitions = np.array(list(META_TEMPORAL_DEFINITIONS.values()), object)[best]
    region_counts = compare_with_cutoffs(values, cutoffs).sum(axis=1, min_count=1)
    biological_stages = _assign_biological_stages(composites, positivity, cutoffs)
    columns = {
        "meta_temporal_suvr": np.where(has_any, suvr, np.nan),
        "meta_temporal_definition": pd.Series(definitions, values.index, "str").where(has_any),
        "is_tau_positive": pd.array(meta_positivity[rows, best], "boolean"),
        "braak_stage": _assign_braak_stages(positivity),
        "positive_region_count": region_counts.to_numpy(),
        "laterality_index": tau_regions.compute_laterality_index(values),
        "biological_stage": pd.Series(biological_stages, values.index, "str").where(
            is_amyloid_positive
        ),
    }
    return pd.DataFrame(columns, values.index)


def _assign_braak_stages(positivity: pd.DataFrame) -> np.ndarray:
    """Return the latest positive Braak region; NaN if a later one has no value."""
    stages = np.zeros(len(positivity))
    for number in tau_regions.BRAAK_STAGES.values():
        name = f"braak_{number}"
        if name in positivity:
            stages[positivity[name].isna().to_numpy()] = np.nan
            stages[(positivity[name] == 1).to_numpy()] = number
        elif number in REQUIRED_BRAAK_STAGES:
            return np.full(len(positivity), np.nan)
    return stages


def _assign_biological_stages(
    composites: pd.DataFrame, positivity: pd.DataFrame, cutoffs: Cutoffs
) -> np.ndarray:
    """Return the stage that each scan has if it is amyloid-positive; None if not determined."""
    medial, neocortical = (
        positivity.reindex(columns=["medial_temporal", "temporoparietal"]).to_numpy().T
    )
    stages = np.full(len(positivity), None, object)
    stages[(neocortical == 0) & (medial == 0)] = "A"
    stages[(neocortical == 0) & (medial == 1)] = "B"
    if HIGH_CUTOFF_NAME in cutoffs:
        stages[neocortical == 1] = "C"
        stages[composites["temporoparietal"].to_numpy() > cutoffs[HIGH_CUTOFF_NAME]] = "D"
    else:
        stages[neocortical == 1] = "C or D"
    return stages
