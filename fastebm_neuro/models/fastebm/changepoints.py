"""Least-squares change points of every feature, under many orders of the scans (section 2.1.5).

A split position counts half-steps along the order: a split after t scans has position 2t. If a
feature is missing next to its split, the position is the middle of the missing run. An order may
omit scans. These then count as following it, and no split falls among them.
"""

import numpy as np

from fastebm_neuro.models.jit import compile_kernel

MIN_SEGMENT_LENGTH = 2
BLOCK_WIDTH = 128  # features scanned together, so that their rows stay in cache
VECTOR_WIDTH = 32  # blocks are padded to a multiple of this, which the compiler vectorises


class ChangePointScanner:
    """Holds `z[rows]`, shape (n_rows, n_features), in cache-sized blocks. NaN is missing.

    `n_scans` is the size of each sample, if that is smaller than `len(rows)`.
    """

    def __init__(self, z: np.ndarray, rows: np.ndarray, n_scans: int | None = None) -> None:
        self.n_scans = n_scans or len(rows)
        self.n_features = z.shape[1]
        self._blocks = [
            _FeatureBlock(z[rows, start : start + BLOCK_WIDTH])
            for start in range(0, self.n_features, BLOCK_WIDTH)
        ]
        n_before = np.arange(1, self.n_scans + 4)  # padded for the unrolled loop
        n_after = self.n_scans - n_before
        is_allowed = np.minimum(n_before, n_after) >= MIN_SEGMENT_LENGTH
        weights = np.where(is_allowed, 1 / np.maximum(n_before * n_after, 1), np.nan)
        self._split_weights = weights.astype(np.float32)

    def find_splits(self, orders: np.ndarray, row_counts: np.ndarray | None = None) -> np.ndarray:
        """Return the best split positions, shape (n_orders, n_features).

        `orders` holds row indices, shape (n_orders, n_ordered_scans). `row_counts` is each row's
        multiplicity in each sample, shape (n_orders, n_rows), and defaults to 1.
        """
        if row_counts is not None:
            row_counts = row_counts.astype(np.float32)
        weights = self._split_weights.copy()
        weights[orders.shape[1] :] = np.nan
        splits = [
            block.find_splits(orders, row_counts, weights, self.n_scans) for block in self._blocks
        ]
        return np.hstack(splits)[:, : self.n_features]


class _FeatureBlock:
    """Up to BLOCK_WIDTH features as zero-padded float32, with a mask if any value is missing."""

    def __init__(self, z: np.ndarray) -> None:
        width = z.shape[1]
        padded_width = width + -width % VECTOR_WIDTH
        self.values = np.zeros((len(z), padded_width), np.float32)
        self.values[:, :width] = z
        self.observed_mask = None
        self.sums = self.values.sum(0)
        if np.isnan(self.sums).any():
            self.observed_mask = np.isfinite(self.values).astype(np.float32)
            np.nan_to_num(self.values, copy=False)
            self.sums = self.values.sum(0)

    def find_splits(
        self, orders: np.ndarray, row_counts: np.ndarray | None, weights: np.ndarray, n_scans: int
    ) -> np.ndarray:
        repeats = (len(orders), 1)
        sums = np.tile(self.sums, repeats) if row_counts is None else row_counts @ self.values
        splits = np.empty(sums.shape, np.int32)
        buffers = np.empty((3, sums.shape[1]), np.float32)
        mask = self.observed_mask
        if mask is None:
            _scan_complete(self.values, orders, sums / n_scans, weights, buffers, splits)
            return splits
        n_observed = np.tile(mask.sum(0), repeats) if row_counts is None else row_counts @ mask
        means = sums / np.maximum(n_observed, 1)
        _scan_incomplete(self.values, mask, orders, means, n_observed, buffers, splits)
        return splits


@compile_kernel
def _scan_complete(
    values: np.ndarray,
    orders: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    buffers: np.ndarray,
    splits: np.ndarray,
) -> None:
    """Fill `splits` by maximising the gain (centred cumulative sum)^2 / (t (n - t)) over t.

    Shapes: `values` (n_rows, width); `orders` (n_orders, n_ordered); `means` and `splits`
    (n_orders, width); `buffers`, scratch memory, (3, width). `weights[t - 1]` is 1 / (t (n - t)),
    or NaN where no split is allowed.
    """
    n_ordered = orders.shape[1]
    width = values.shape[1]
    cumulative_sums = buffers[0]
    best_gains = buffers[1]
    for draw in range(len(orders)):
        order = orders[draw]
        draw_means = means[draw]
        best_splits = splits[draw]
        for j in range(width):
            cumulative_sums[j] = 0
            best_gains[j] = -1
            best_splits[j] = n_ordered
        # Unrolling by four keeps the state in registers. Weights past the end are NaN.
        for t in range(0, n_ordered, 4):
            row0 = order[t]
            row1 = order[min(t + 1, n_ordered - 1)]
            row2 = order[min(t + 2, n_ordered - 1)]
            row3 = order[min(t + 3, n_ordered - 1)]
            weight0 = weights[t]
            weight1 = weights[t + 1]
            weight2 = weights[t + 2]
            weight3 = weights[t + 3]
            for j in range(width):
                gain = best_gains[j]
                split = best_splits[j]
                mean = draw_means[j]
                total = cumulative_sums[j] + (values[row0, j] - mean)
                gain, split = _update_best_split(total, weight0, gain, split, t + 1)
                total += values[row1, j] - mean
                gain, split = _update_best_split(total, weight1, gain, split, t + 2)
                total += values[row2, j] - mean
                gain, split = _update_best_split(total, weight2, gain, split, t + 3)
                total += values[row3, j] - mean
                gain, split = _update_best_split(total, weight3, gain, split, t + 4)
                cumulative_sums[j] = total
                best_gains[j] = gain
                best_splits[j] = split


@compile_kernel
def _update_best_split(
    cumulative_sum: float, weight: float, best_gain: float, best_split: int, n_before: int
) -> tuple[float, np.int32]:
    """Return the best gain and split position, after trying the split after `n_before` scans."""
    gain = cumulative_sum * cumulative_sum * weight
    is_better = gain > best_gain
    return (
        gain if is_better else best_gain,
        np.int32(2 * n_before) if is_better else np.int32(best_split),
    )


@compile_kernel
def _scan_incomplete(
    values: np.ndarray,
    observed_mask: np.ndarray,
    orders: np.ndarray,
    means: np.ndarray,
    n_observed: np.ndarray,
    buffers: np.ndarray,
    splits: np.ndarray,
) -> None:
    """Fill `splits` like `_scan_complete`, with t and n counting observed values only."""
    n_ordered = orders.shape[1]
    width = values.shape[1]
    cumulative_sums = buffers[0]
    best_gains = buffers[1]
    cumulative_counts = buffers[2]
    for draw in range(len(orders)):
        order = orders[draw]
        draw_means = means[draw]
        draw_counts = n_observed[draw]
        best_splits = splits[draw]
        for j in range(width):
            cumulative_sums[j] = 0
            best_gains[j] = -1
            cumulative_counts[j] = 0
            best_splits[j] = n_ordered
        for t in range(n_ordered):
            row = order[t]
            for j in range(width):
                n_before = cumulative_counts[j] + observed_mask[row, j]
                n_after = draw_counts[j] - n_before
                is_allowed = (n_before >= MIN_SEGMENT_LENGTH) & (n_after >= MIN_SEGMENT_LENGTH)
                weight = np.float32(1) / (n_before * n_after) if is_allowed else np.float32(np.nan)
                centred = values[row, j] - draw_means[j] * observed_mask[row, j]
                total = cumulative_sums[j] + centred
                best_gains[j], best_splits[j] = _update_best_split(
                    total, weight, best_gains[j], best_splits[j], t + 1
                )
                cumulative_sums[j] = total
                cumulative_counts[j] = n_before
        # Move each split to the middle of the run of missing values that follows it.
        for j in range(width):
            t = best_splits[j] // 2
            while best_gains[j] >= 0 and t < n_ordered and not observed_mask[order[t], j]:
                best_splits[j] += 1
                t += 1
