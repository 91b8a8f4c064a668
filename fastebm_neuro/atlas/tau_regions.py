"""The composite regions of the tau-PET literature, as weights on Desikan-Killiany regions."""

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.desikan import META_TEMPORAL, load_regions

MEDIAL_TEMPORAL = ("entorhinal", "amygdala", "parahippocampal")
TEMPOROPARIETAL = (
    "fusiform",
    "inferiortemporal",
    "middletemporal",
    "bankssts",
    "inferiorparietal",
    "precuneus",
)
BRAAK_STAGES = {"I": 1, "II": 2, "III": 3, "IV": 4, "V": 5, "VI": 6}
MIN_OBSERVED_WEIGHT = 0.5  # as a fraction of the total; exclusive
# The definitions of the meta-temporal SUVR that need the input's own columns, best first
INPUT_DEFINITIONS = ("supplied", "volume_weighted", "atlas_weighted", "volume_weighted_cortex")
FITTED_DEFINITION = "fitted_regions"


def get_meta_temporal_name(definition: str) -> str:
    """Return the name of a definition's column in `Scans.info`, and of its cut-off."""
    return f"meta_temporal_{definition}"


def get_meta_temporal_volumes() -> pd.Series:
    """Return the atlas's volume in mm³ of each of the ten meta-temporal regions."""
    regions = load_regions()
    return regions["volume"][regions["structure"].isin(META_TEMPORAL)]


def build_composite_weights(features: pd.Index) -> pd.DataFrame:
    """Return each feature's atlas volume in each composite, shape (n_features, n_composites).

    A feature is a region, a bilateral average or a Braak region. A composite that has none of
    `features` is omitted.
    """
    regions = load_regions()
    names = regions.index.to_series()
    names = names.where(names.isin(features), regions["bilateral_name"])
    structures = regions["structure"].where(names.isin(features))
    names = names.where(names.isin(features), "braak-" + regions["braak"])
    masks = {
        get_meta_temporal_name(FITTED_DEFINITION): structures.isin(META_TEMPORAL),
        "medial_temporal": structures.isin(MEDIAL_TEMPORAL),
        "temporoparietal": structures.isin(TEMPOROPARIETAL),
        **{f"braak_{number}": regions["braak"] == stage for stage, number in BRAAK_STAGES.items()},
    }
    weights = pd.DataFrame(masks).mul(regions["volume"], axis=0).groupby(names).sum()
    weights = weights.reindex(features, fill_value=0)
    return weights.loc[:, weights.any()]


def average_regions(values: pd.DataFrame, weights: pd.DataFrame) -> pd.DataFrame:
    """Average `values`, shape (n_scans, n_features), by each column of `weights`.

    An average is NaN unless the observed features have over half of its weight.
    """
    observed_weights = values.notna().astype(float) @ weights
    is_observed = observed_weights > MIN_OBSERVED_WEIGHT * weights.sum()
    return values.fillna(0) @ weights / observed_weights.where(is_observed)


def compute_laterality_index(values: pd.DataFrame) -> np.ndarray:
    """Return 100 (R - L) / (R + L) by scan, over the cortical regions observed on both sides.

    Both sides have the same weights, so that equal values give 0.
    """
    regions = load_regions()
    left_names = regions.index[regions.index.str.startswith("ctx-lh-")]
    right_names = left_names.str.replace("-lh-", "-rh-")
    left = values.reindex(columns=left_names).to_numpy(float)
    right = values.reindex(columns=right_names).to_numpy(float)
    weights = regions["volume"][left_names].to_numpy() + regions["volume"][right_names].to_numpy()
    totals = np.nan_to_num(right + left) @ weights
    return 100 * (np.nan_to_num(right - left) @ weights) / np.where(totals > 0, totals, np.nan)
