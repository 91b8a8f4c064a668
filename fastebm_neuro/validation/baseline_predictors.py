"""The predictors of later outcomes. Each is computed from the fitted baseline scan alone."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError, UsageError, format_truncated_list
from fastebm_neuro.validation.inputs import check_has_order

CONTINUOUS_PREDICTORS = ("disease_time", "meta_temporal")
GROUPINGS = ("stage", "subtype")


def build_predictors(model: FittedModel, labels: pd.Index, parameter: str) -> pd.DataFrame:
    """Return the predictors of the scans `labels`, without those that are unfitted or unstaged.

    `disease_time` is the posterior mean stage, and `band` numbers stage 0 and the tertiles of
    the fitted stages above it. `meta_temporal` and `subtype` are NaN if the model has none.
    """
    if not isinstance(model, FittedModel):
        raise UsageError(f"model takes the result of fit, not {type(model).__name__}.")
    check_has_order(model)
    scans = model.scans
    if not scans.index.is_unique:
        raise InputError("The model's scans have duplicate row labels. Fit with a unique index.")
    unknown_labels = labels[~labels.isin(scans.index)].unique()
    if len(unknown_labels):
        raise InputError(
            f"{parameter} has row labels that model.scans lacks: "
            f"{format_truncated_list(unknown_labels)}. Index it like the fitted scans."
        )
    stage = scans["stage"].where(model.preprocessed.is_fitted)
    tertiles = stage[stage > 0].quantile([1 / 3, 2 / 3], interpolation="lower").dropna()
    table = scans.reindex(columns=["subtype"]).assign(
        disease_time=scans["stage_mean"],
        meta_temporal=model.tau_summaries["meta_temporal_suvr"] if model.tau_cutoffs else np.nan,
        band=np.searchsorted([0, *tertiles], stage),
    )
    upper_bounds = np.array([0, *tertiles, model.stager.last_stage], int)
    bands = table["band"].clip(upper=len(upper_bounds) - 1)
    table["band_start"] = np.r_[0, upper_bounds + 1][bands]
    table["band_end"] = upper_bounds[bands]
    return table[stage.notna() & scans.index.isin(labels)]


def build_covariate_basis(model: FittedModel, labels: pd.Index) -> np.ndarray:
    """Return uncorrelated z-scores that span the covariates, shape (len(labels), rank)."""
    data = model.preprocessed
    design = data.to_scan_frame(data.design).loc[labels].to_numpy(float)
    if not len(design):
        return design[:, :0]
    vectors, singular_values, _ = np.linalg.svd(design - design.mean(0), full_matrices=False)
    is_spanned = singular_values > 1e-6 * max(singular_values[0], 1e-3)
    return vectors[:, is_spanned] * len(design) ** 0.5


def standardize_values(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def assign_groups(predictors: pd.DataFrame, grouping: str, outcomes: np.ndarray) -> pd.Series:
    """Return the ordered categorical of `grouping`; all NaN if it has under two groups.

    Each group has at least `MIN_GROUP_SIZE` rows of each of the `outcomes` that so many rows
    have. A smaller stage band is merged with an adjacent one, and a smaller subtype is NaN.
    """
    indicators = pd.get_dummies(outcomes).set_axis(predictors.index)
    indicators = indicators.loc[:, indicators.sum() >= MIN_GROUP_SIZE]

    def is_large(mask: pd.Series) -> bool:
        return bool((indicators[mask].sum() >= MIN_GROUP_SIZE).all())

    if grouping == "subtype":
        subtypes = predictors["subtype"]
        masks = {f"Subtype {k:.0f}": subtypes == k for k in sorted(subtypes.dropna().unique())}
        masks = {label: mask for label, mask in masks.items() if is_large(mask)}
    else:
        masks = _merge_stage_bands(predictors, is_large)
    if len(masks) < 2:
        masks = {}
    labels = pd.Series(np.nan, predictors.index, object)
    for label, mask in masks.items():
        labels[mask] = label
    return labels.astype(pd.CategoricalDtype(list(masks), ordered=True))


def _merge_stage_bands(
    predictors: pd.DataFrame, is_large: Callable[[pd.Series], bool]
) -> dict[str, pd.Series]:
    bands = predictors["band"]
    edges = [0]
    for band in np.unique(bands)[1:]:
        if is_large(bands.between(edges[-1], band, inclusive="left")) and is_large(bands >= band):
            edges.append(band)
    masks = {}
    for first, stop in pairwise([*edges, np.inf]):
        mask = bands.between(first, stop, inclusive="left")
        start = predictors["band_start"][mask].min()
        end = predictors["band_end"][mask].max()
        masks[f"Stage {start}" if start == end else f"Stages {start}\N{EN DASH}{end}"] = mask
    return masks
