"""Permutation test for a difference in rank between the hemispheres."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.estimators.event_table import select_reached
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.fastebm.changepoints import ChangePointScanner
from fastebm_neuro.models.fastebm.fit import fit_fastebm
from fastebm_neuro.models.fastebm.uncertainty import rank_change_points
from fastebm_neuro.models.feature_selection import select_abnormal_features
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.validation.answer import (
    SIGNIFICANCE_LEVEL,
    Answer,
    AnswerKind,
    format_p_statement,
)
from fastebm_neuro.validation.metrics import compute_percentile_interval, get_bootstrap_ranks

MAX_PERMUTED_SCANS = 3000  # larger cohorts are subsampled


def laterality(model: FittedModel, swaps: int = 499) -> Answer:
    """Test whether events are earlier in the left hemisphere.

    The permutation test swaps each person's hemispheres at random. It sorts people by the FastEBM
    score of their bilateral means, which swaps do not change, and compares change points along
    that order. The test is therefore the same for every method.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    swaps
        The number of permutations.

    Returns
    -------
    Answer
        Its table has the left minus right rank, overall and by region. A negative value means
        that the left is earlier.
    """
    pairs = _find_bilateral_pairs(model)
    left = pd.Index(pairs["L"])
    right = pd.Index(pairs["R"])
    ranks = model.events["rank"].rank()
    fitted_differences = ranks[left].to_numpy() - ranks[right].to_numpy()
    bootstrap_differences = get_bootstrap_ranks(model, left) - get_bootstrap_ranks(model, right)
    differences = _prepend_row_means(np.vstack([fitted_differences, bootstrap_differences]))
    statistics = _prepend_row_means(_compute_permuted_differences(model, left, right, swaps))
    p_values = (np.abs(statistics) >= np.abs(statistics[0]) - 1e-9).mean(0)
    low, high = compute_percentile_interval(differences[1:])
    table = pd.DataFrame(
        {
            "left_minus_right_rank": differences[0],
            "low": low,
            "high": high,
            "p_value": p_values,
            "q_value": [np.nan, *scipy.stats.false_discovery_control(p_values[1:])],
        },
        pd.Index(["all", *pairs.index], name="name"),
    )

    mean_difference = differences[0, 0]
    has_consistent_sign = mean_difference * statistics[0, 0] > 0
    is_significant = p_values[0] <= SIGNIFICANCE_LEVEL and has_consistent_sign
    is_left_earlier = bool(is_significant and mean_difference < 0)
    conclusion = "Event ranks did not differ significantly between the hemispheres"
    if is_significant:
        conclusion = (
            f"Events were earlier in the {'left' if is_left_earlier else 'right'} hemisphere"
        )
    interval = "" if np.isnan(low[0]) else f", 95% CI {low[0]:z.1f} to {high[0]:z.1f}"
    text = (
        f"{conclusion} (mean left minus right rank {mean_difference:z.1f}{interval}; "
        f"paired permutation test, {swaps:,} permutations, {format_p_statement(p_values[0])})."
    )
    question = "Are events earlier in the left hemisphere?"
    return Answer(AnswerKind.LATERALITY, question, is_left_earlier, text, table)


def _find_bilateral_pairs(model: FittedModel) -> pd.DataFrame:
    """Return feature names in columns L and R, for regions that are abnormal on either side."""
    regions = model.atlas.regions.parcels.filter(model.events.index, axis=0)
    pairs = regions.reset_index(names="name").pivot(
        index="bilateral_name", columns="hemisphere", values="name"
    )
    pairs = pairs.reindex(columns=["L", "R"]).dropna()
    pairs = pairs[pairs.isin(set(select_reached(model.events).index)).any(axis=1)]
    if len(pairs) < 2:
        raise InputError(
            "Laterality needs at least 2 abnormal regions that are measured in both hemispheres, "
            f"but the model has {len(pairs)}."
        )
    return pairs


def _prepend_row_means(differences: np.ndarray) -> np.ndarray:
    return np.column_stack([differences.mean(1), differences])


def _compute_permuted_differences(
    model: FittedModel, left: pd.Index, right: pd.Index, n_permutations: int
) -> np.ndarray:
    """Return left minus right ranks, shape (1 + n_permutations, n_pairs). Row 0 is unpermuted."""
    data = model.preprocessed
    features = pd.Index(model.adjustment.features)
    rows = get_evenly_spaced_indices(len(data.z), MAX_PERMUTED_SCANS)
    z = data.feature_selection.z[rows]
    left_z = z[:, features.get_indexer(left)]
    right_z = z[:, features.get_indexer(right)]
    sorted_rows, n_scored = _sort_by_bilateral_score(
        left_z, right_z, data.is_control[rows], data.design[rows]
    )
    n_scans = len(sorted_rows)
    # The scanner holds every scan twice: as measured, then with its hemispheres swapped.
    stacked_z = np.vstack(
        [np.hstack([left_z, right_z])[sorted_rows], np.hstack([right_z, left_z])[sorted_rows]]
    )
    scanner = ChangePointScanner(stacked_z, np.arange(len(stacked_z)), n_scans)
    rng = np.random.default_rng([model.settings["seed"], 3])
    is_swapped = rng.integers(2, size=(1 + n_permutations, n_scans), dtype=np.uint32)
    is_swapped[0] = 0
    orders = is_swapped * n_scans + np.arange(n_scans, dtype=np.uint32)
    row_counts = np.hstack([1 - is_swapped, is_swapped])
    ranks = rank_change_points(scanner, np.ascontiguousarray(orders[:, :n_scored]), row_counts)
    midranks = (ranks.min_ranks + ranks.max_ranks) / 2
    return midranks[:, : len(left)] - midranks[:, len(left) :]


def _sort_by_bilateral_score(
    left_z: np.ndarray, right_z: np.ndarray, is_control: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return row indices by descending score of the bilateral means, and the number scored."""
    mean_z = np.where(np.isnan(right_z), left_z, (left_z + right_z) / 2)
    mean_z = np.where(np.isnan(left_z), right_z, mean_z)
    rows = np.flatnonzero(~np.isnan(mean_z).all(1))
    n_pairs = mean_z.shape[1]
    selection = select_abnormal_features(
        mean_z[rows], is_control[rows], design[rows], np.ones(n_pairs)
    )
    # The pairs are already selected, so the tests must not drop any.
    selection = replace(
        selection, is_significant=np.ones(n_pairs, bool), effect_sizes=np.full(n_pairs, np.inf)
    )
    scores = fit_fastebm(selection, FitOptions(draws=0, resamples=0)).scores
    return rows[np.lexsort([-scores, ~selection.is_affected])], int(selection.is_affected.sum())
