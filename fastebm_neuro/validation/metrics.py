"""Statistics that several validation analyses share."""

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.estimators.model import Model

MIN_AGREEMENT_TAU = 0.7  # two orders agree if Kendall's tau is at least this


def compute_order_agreement(first: pd.Series, second: pd.Series) -> dict[str, float]:
    """Compare two rank Series over their shared features, as one row of a table.

    Returns Kendall's `tau`, the `early_overlap` of their first quartiles, and the `largest_shift`
    in rank. All are NaN if fewer than two features can be compared.
    """
    shared = first.index.intersection(second.index, sort=False)
    # Features that are abnormal in neither cohort tie for last in both, which is not agreement.
    shared = shared[~(_find_unordered(first)[shared] & _find_unordered(second)[shared])]
    if len(shared) < 2:
        return dict.fromkeys(["tau", "early_overlap", "largest_shift"], np.nan)
    first_ranks = first[shared].rank().to_numpy()
    second_ranks = second[shared].rank().to_numpy()
    is_early_first = first_ranks <= max(len(shared) / 4, first_ranks.min())
    is_early_second = second_ranks <= max(len(shared) / 4, second_ranks.min())
    n_early = max(is_early_first.sum(), is_early_second.sum())
    tau = scipy.stats.kendalltau(first_ranks, second_ranks)[0]
    return {
        "tau": float(np.nan_to_num(tau)),  # 0 if all ranks of an order are tied
        "early_overlap": (is_early_first & is_early_second).sum() / n_early,
        "largest_shift": np.abs(first_ranks - second_ranks).max(),
    }


def _find_unordered(ranks: pd.Series) -> pd.Series:
    """Return a mask of the features that tie for the last rank."""
    return ranks.eq(len(ranks)) & ranks.duplicated(keep=False)


def compute_percentile_interval(samples: np.ndarray) -> np.ndarray:
    """Return the 2.5th and 97.5th percentiles along the first axis, shape (2, ...)."""
    return np.quantile(samples, [0.025, 0.975], axis=0)


def get_bootstrap_ranks(model: Model, features: pd.Index) -> np.ndarray:
    """Return bootstrap midranks (n_resamples, n_features), or one row of NaN if there are none."""
    ranks = model.ordering.resampled_ranks if isinstance(model, FittedModel) else None
    if ranks is None:
        return np.full((1, len(features)), np.nan)
    columns = pd.Index(model.adjustment.features).get_indexer(features)
    return (ranks.min_ranks + ranks.max_ranks)[:, columns] / 2
