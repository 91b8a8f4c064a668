"""Samples of the event order: first-passage draws (section 2.1.6) and a participant bootstrap.

The scanner holds the scans by descending score, with unscored scans last. A scan's random numbers
therefore depend on its score, and not on its row in the input.
"""

import numpy as np

from fastebm_neuro.models.fastebm.changepoints import ChangePointScanner
from fastebm_neuro.models.rank_samples import RankSamples
from fastebm_neuro.models.resampling import draw_stratified_bootstrap
from fastebm_neuro.utils.progress import track_progress

BATCH_SIZE = 25  # draws
N_STABLE_BATCHES = 2  # consecutive batches within the tolerance that end the sampling


def rank_change_points(
    scanner: ChangePointScanner, orders: np.ndarray, row_counts: np.ndarray | None = None
) -> RankSamples:
    """Rank the features under each of `orders`; see `ChangePointScanner.find_splits`.

    Orders start at the highest score, so a later split is an earlier event.
    """
    return RankSamples.from_positions(2 * orders.shape[1] - scanner.find_splits(orders, row_counts))


def compute_score_sd(descending_scores: np.ndarray, passage_variances: np.ndarray) -> np.ndarray:
    """Return the SD of each score's perturbation, Delta_DPS sqrt(r_u), shape (n_scans,)."""
    window = int(np.ceil(np.sqrt(len(descending_scores))))
    spacing = np.median(descending_scores[:-window] - descending_scores[window:])
    return spacing * np.sqrt(passage_variances.clip(0) / np.median(passage_variances))


def sample_first_passage_ranks(
    scanner: ChangePointScanner,
    descending_scores: np.ndarray,
    score_sd: np.ndarray,
    max_draws: int,
    tolerance: float | None,
    rng: np.random.Generator,
) -> tuple[RankSamples, bool]:
    """Return ranks under perturbed scores, and whether the mean ranks converged.

    Sampling stops early once no mean rank changes by more than `tolerance` per batch.
    """
    sort_keys = -descending_scores.astype(np.float32)
    score_sd = score_sd.astype(np.float32)
    batches: list[RankSamples] = []
    mean_ranks = np.full(scanner.n_features, np.nan)
    n_stable = 0
    for n_drawn in track_progress(range(0, max_draws, BATCH_SIZE), "First-passage draws"):
        size = min(BATCH_SIZE, max_draws - n_drawn)
        # Antithetic sampling halves the number of random numbers.
        noise = score_sd * rng.standard_normal(((size + 1) // 2, len(sort_keys)), np.float32)
        perturbed_keys = np.vstack([sort_keys + noise, sort_keys - noise[: size // 2]])
        batches.append(rank_change_points(scanner, _argsort_rows(perturbed_keys)))
        if tolerance is not None:
            batch_mean = batches[-1].compute_mean()
            change = (batch_mean - mean_ranks) * size / (n_drawn + size)
            mean_ranks = mean_ranks + change if n_drawn else batch_mean
            n_stable = n_stable + 1 if np.abs(change).max() <= tolerance else 0
            if n_stable == N_STABLE_BATCHES:
                break
    return RankSamples.concatenate(batches), n_stable == N_STABLE_BATCHES


def _argsort_rows(values: np.ndarray) -> np.ndarray:
    """Return a stable argsort of float32 rows, by a faster sort of packed (value, index) keys."""
    bits = values.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(values.shape[1])
    keys.sort()
    return keys.astype(np.uint32)


def bootstrap_ranks(
    scanner: ChangePointScanner, n_scored: int, n_resamples: int, rng: np.random.Generator
) -> RankSamples:
    """Return ranks over bootstrap resamples, with fixed scores and a fixed number `n_scored`."""
    is_scored = np.arange(scanner.n_scans) < n_scored
    batches = []
    for n_drawn in track_progress(range(0, n_resamples, BATCH_SIZE), "Resampling participants"):
        size = min(BATCH_SIZE, n_resamples - n_drawn)
        resamples = np.array([draw_stratified_bootstrap(is_scored, rng) for _ in range(size)])
        row_counts = np.array([np.bincount(rows, minlength=scanner.n_scans) for rows in resamples])
        orders = resamples[:, :n_scored].astype(np.uint32)
        batches.append(rank_change_points(scanner, orders, row_counts))
    return RankSamples.concatenate(batches)
