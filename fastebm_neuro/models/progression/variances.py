"""The M step for the variances of each region's own effects."""

from functools import reduce

import numpy as np

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.m_step import Sample
from fastebm_neuro.models.progression.parameters import (
    ABNORMAL_NOISE,
    HEIGHT,
    NORMAL_NOISE,
    OFFSET,
    RANDOM_WALK,
    RESIDUAL_DOF,
    TIMING,
    Parameters,
)

# By row of the variances: the weight, in observations, of the value that all features share
PRIOR_COUNTS = np.array([1.0, 6.0, 30.0, 60.0, 1.0, 10.0])
# A factor could explain two copies of a feature wholly. So the noise's share of a feature's normal
# variance is at least this multiple of the median share.
MIN_NOISE_RATIO = 0.15


def update_variances(
    parameters: Parameters, observations: Observations, sample: Sample
) -> np.ndarray:
    """Scale each component by the observed over the expected squares that it contributes to.

    The squares are those of the residuals, and of their differences between a participant's visits,
    which separate the persistent effects from the noise.
    """
    variances = parameters.variances
    years = observations.years[sample.rows].astype(variances.dtype)
    scale = sample.noise_scale**2
    abnormal = scale * sample.abnormality
    terms = {
        NORMAL_NOISE: scale - abnormal,
        ABNORMAL_NOISE: abnormal,
        HEIGHT: sample.trajectory**2,
        TIMING: sample.slope**2,
    }
    if parameters.rate:
        terms |= {OFFSET: scale, RANDOM_WALK: years}
    sums = _sum_squares(terms, sample.residual, sample.variance, sample.share)
    if parameters.rate:
        later, earlier = _pair_visits(observations, sample.rows)

        def subtract(values: np.ndarray) -> np.ndarray:
            return values[..., later] - values[..., earlier]

        terms = {
            row: terms[row][..., later] + terms[row][..., earlier]
            for row in (NORMAL_NOISE, ABNORMAL_NOISE)
        } | {
            HEIGHT: subtract(sample.trajectory) ** 2,
            TIMING: subtract(sample.slope) ** 2,
            RANDOM_WALK: subtract(years),
        }
        variance = reduce(np.add, (variances[row, :, None] * x for row, x in terms.items()))
        share = 2 * np.minimum(sample.share[..., later], sample.share[..., earlier])
        sums += _sum_squares(terms, subtract(sample.residual), variance, share)
    return _shrink_ratios(parameters, *(sums * variances + 1e-9))


def _pair_visits(observations: Observations, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each later visit's draws in turn with the previous visit and with the first."""
    n_draws = len(rows) // len(observations.person)
    visit = rows - observations.first_rows[observations.person[rows]]
    later = np.flatnonzero(visit)
    return later, later - n_draws * np.where(later % 2, visit[later], 1)


def _sum_squares(
    terms: dict[int, np.ndarray], residual: np.ndarray, variance: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """Return the (2, 6, n_features) observed and expected squares, per unit of each component."""
    square = residual**2 / variance
    expected = share / variance
    observed = expected * square * (RESIDUAL_DOF + 1) / (RESIDUAL_DOF + square)
    sums = np.zeros((2, len(PRIOR_COUNTS), len(residual)))
    for row, term in terms.items():
        term = np.broadcast_to(term, residual.shape)
        sums[:, row] = [np.einsum("fn,fn->f", weight, term) for weight in (observed, expected)]
    return sums


def _shrink_ratios(
    parameters: Parameters, observed: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    variances = parameters.variances.astype(float).clip(1e-12)
    unit = np.tile(parameters.normal_variance, (len(variances), 1))
    unit[[HEIGHT, TIMING]] = 1
    unit[ABNORMAL_NOISE] = variances[NORMAL_NOISE]
    shared = unit * np.exp(np.average(np.log(variances / unit), 1, expected, keepdims=True))
    counts = PRIOR_COUNTS[:, None]
    ratio = (observed + counts * shared / variances) / (expected + counts)
    # The shared level follows the data alone. Small components move slowly, and take two steps.
    overall = observed.sum(axis=1) / expected.sum(axis=1)
    overall[[HEIGHT, TIMING, RANDOM_WALK]] **= 2
    ratio *= (overall / np.average(ratio, 1, expected))[:, None]
    updated = parameters.variances * ratio.clip(1 / 3, 3)
    total = parameters.normal_sd**2
    floor = MIN_NOISE_RATIO * np.median(updated[NORMAL_NOISE] / total) * total + 1e-5
    updated[[NORMAL_NOISE, ABNORMAL_NOISE]] = updated[[NORMAL_NOISE, ABNORMAL_NOISE]].clip(floor)
    return updated
