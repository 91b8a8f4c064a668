"""A first guess of each participant's mode, by a coarse global search that Newton steps refine."""

import numpy as np

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.parameters import GRID, NODE_TIMES, Parameters

RELATIVE_SD = 0.2  # of a rise, for the effects that the search ignores
ATYPICAL_SCORE = 3.0  # is tried on each pattern, with either sign
TIMES = NODE_TIMES[::3]


def guess_modes(
    parameters: Parameters, scans: Observations, n_latents: int, is_searched: np.ndarray
) -> np.ndarray:
    """Return (n_scans, n_subtypes + 1, n_latents) vectors, the last for the unaffected state.

    In each subtype, the time and the scores are those whose scaled curves fit the first scan best.
    `is_searched` is by participant, and False for those who cannot be affected.
    """
    identity = np.eye(parameters.n_patterns)
    scores = ATYPICAL_SCORE * np.vstack([np.zeros(len(identity)), identity, -identity])
    candidates = np.column_stack([np.tile(TIMES, len(scores)), scores.repeat(len(TIMES), axis=0)])
    times = candidates[:, 0] - parameters.timing_patterns.T @ candidates[:, 1:].T
    indices = times.round().clip(0, GRID[-1]).astype(int)
    curves = np.take_along_axis(parameters.curves, indices[None], axis=2)
    weighted = parameters.apply_normal_precision(curves, (RELATIVE_SD * parameters.levels) ** 2)

    dtype = parameters.curves.dtype
    rows = scans.first_rows[is_searched]
    observed = scans.arrays.observed[rows].astype(dtype)
    values = observed * (scans.arrays.values[rows] - parameters.normal_mean).astype(dtype)
    projection = values @ weighted.astype(dtype)
    square = (observed @ (curves * weighted).astype(dtype)).clip(0)
    precision = max(parameters.amplitude_sd, RELATIVE_SD) ** -2
    gain = ((projection + precision) / (square + precision)).clip(0.1)
    distance = gain * (gain * square - 2 * projection) + precision * np.log(gain) ** 2
    distance += (candidates[:, 1:] ** 2).sum(axis=1, dtype=dtype)

    modes = np.zeros((len(is_searched), parameters.n_subtypes + 1, n_latents), np.float32)
    modes[..., parameters.layout.time] = TIMES[0]
    modes[is_searched, :-1, : parameters.layout.amplitude] = candidates[distance.argmin(axis=2).T]
    return modes[scans.person]
