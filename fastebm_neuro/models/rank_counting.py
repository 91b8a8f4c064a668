"""Ranking by counting sort. A separate module, so that loading a model does not import numba."""

import numpy as np

from fastebm_neuro.models.jit import compile_kernel


@compile_kernel
def count_ranks(
    positions: np.ndarray, n_below: np.ndarray, min_ranks: np.ndarray, max_ranks: np.ndarray
) -> None:
    """Write the one-based rank range of each entry of `positions` to `min_ranks` and `max_ranks`.

    All three have shape (n_samples, n_events). `n_below` is a buffer of size max(positions) + 2.
    """
    for sample in range(positions.shape[0]):
        for position in range(len(n_below)):
            n_below[position] = 0
        for event in range(positions.shape[1]):
            n_below[positions[sample, event] + 1] += 1
        total = 0
        for position in range(len(n_below)):
            total += n_below[position]
            n_below[position] = total
        for event in range(positions.shape[1]):
            min_ranks[sample, event] = n_below[positions[sample, event]] + 1
            max_ranks[sample, event] = n_below[positions[sample, event] + 1]
