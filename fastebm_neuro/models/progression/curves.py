"""The M step for the curves: a logistic curve, plus a smooth departure where the data ask for one.

Each function handles n_curves curves at once, from their statistics on the grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fastebm_neuro.models.progression.parameters import GRID, NODE_TIMES

WIDTH_QUANTILES = np.linspace(-2.4, 2.4, 9)  # of the prior of the log width, in SDs
WIDTH_RANGE = (0.4, 30.0)  # grid units
MIN_LOG_WIDTH_SD = 0.15
PRIOR_RELATIVE_SD = 0.5  # of widths and heights over features, with the weight of two features
DEPARTURE_SD_RANGE = (0.005, 0.3)  # as a share of the curve's level
DEPARTURE_SD_PRIOR = (0.2, 0.1)  # its median, and the SD of its log
SHARED_KNOTS = np.arange(-4, 6.1, 0.75, dtype=np.float32)  # in widths from a curve's midpoint
SHARED_DEPARTURE_SD = 0.1

_knots, _spacing = np.linspace(NODE_TIMES[0] - 5, NODE_TIMES[-1] + 5, 12, retstep=True)
DEPARTURE_BASIS = expit((GRID - _knots[:, None]) / (_spacing / 3)).astype(np.float32)


@dataclass(frozen=True)
class CurveStatistics:
    """(n_curves, len(GRID)) sums. The log-likelihood of f is sum(f * total - f^2 * weight / 2)."""

    weight: np.ndarray
    total: np.ndarray


@dataclass(frozen=True)
class CurvePrior:
    """What the curves share. It is learnt by empirical Bayes."""

    log_width_mean: float
    log_width_sd: float
    height_mean: np.ndarray  # (n_curves,)
    height_sd: np.ndarray
    departure_sd: float  # the least of its range stays so, and allows almost no departure

    @cached_property
    def library(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Unit logistic curves (n_candidates, len(GRID)), their log widths and log priors."""
        log_widths = self.log_width_mean + self.log_width_sd * WIDTH_QUANTILES
        widths = np.exp(log_widths).clip(*WIDTH_RANGE)
        midpoints = [
            np.arange(NODE_TIMES[0] - 4, NODE_TIMES[-1] - 6 + 2 * width, max(width / 5, 0.7))
            for width in widths
        ]
        counts = np.array([len(row) for row in midpoints])
        width = np.repeat(widths, counts).astype(np.float32)
        lag = (GRID - np.concatenate(midpoints).astype(np.float32)[:, None]) / width[:, None]
        log_prior = np.repeat(-(WIDTH_QUANTILES**2) / 2 - np.log(counts), counts)
        return 1 / (1 + np.exp(-lag.clip(-16, 16))), np.log(width), log_prior.astype(np.float32)


@dataclass(frozen=True)
class CurveFit:
    curves: np.ndarray  # (n_curves, len(GRID))
    prior: CurvePrior  # the one that was used
    candidate_probability: np.ndarray  # (n_curves, n_candidates)
    basis: np.ndarray  # (n_curves, n_basis, len(GRID)), of the corrections
    gram: np.ndarray  # (n_curves, n_basis, n_basis), their posterior precision
    next_prior: CurvePrior
    widths: np.ndarray  # (n_curves,) of the logistic part


def fit_curves(statistics: CurveStatistics, prior: CurvePrior, n_subtypes: int) -> CurveFit:
    """Average the library over its posterior, which is a global search, and then correct it."""
    shapes, log_widths, log_prior = prior.library
    height_mean = prior.height_mean[:, None].astype(np.float32)
    height_precision = prior.height_sd[:, None].astype(np.float32) ** -2
    precision = statistics.weight @ (shapes * shapes).T + height_precision
    projection = statistics.total @ shapes.T + height_mean * height_precision
    height = np.maximum(projection / precision, 0.05 * height_mean)
    log_weight = height * (projection - height * precision / 2) - np.log(precision) / 2 + log_prior
    probability = np.exp(np.maximum(log_weight - log_weight.max(axis=1, keepdims=True), -30))
    probability /= probability.sum(axis=1, keepdims=True)
    logistic = (probability * height) @ shapes

    mean_height = np.vecdot(probability, height)
    height_variance = np.vecdot(probability, (height - mean_height[:, None]) ** 2 + 1 / precision)
    width = np.exp(probability @ log_widths)
    basis = _build_basis(logistic, mean_height, width)
    center = logistic
    if prior.departure_sd > DEPARTURE_SD_RANGE[0]:
        center = logistic + _fit_shared_departure(statistics, logistic, basis[:, :3], width)
    correction, gram, departure_sd = _fit_corrections(statistics, center, basis, prior)

    shares = probability.mean(axis=0)
    log_width_mean = float(shares @ log_widths)
    log_width_variance = _shrink_variance(shares @ (log_widths - log_width_mean) ** 2, len(width))
    next_prior = CurvePrior(
        log_width_mean,
        max(float(np.sqrt(log_width_variance)), MIN_LOG_WIDTH_SD),
        *_update_height_prior(mean_height, height_variance, n_subtypes),
        departure_sd,
    )
    curves = _make_monotone(np.maximum(center + correction, logistic / 100))
    return CurveFit(curves, prior, probability, basis, gram, next_prior, width)


def _build_basis(logistic: np.ndarray, height: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Return three directions that fill the gaps in the library, and then the departures."""
    slope = np.gradient(logistic, axis=1)
    midpoint = (slope @ GRID) / slope.sum(axis=1).clip(1e-9)
    level = np.maximum(logistic[:, int(NODE_TIMES[-1])], 0.1 * height)
    refinements = [logistic, slope * width[:, None], slope * (GRID - midpoint[:, None])]
    return np.hstack([0.07 * np.stack(refinements, axis=1), level[:, None, None] * DEPARTURE_BASIS])


def _fit_shared_departure(
    statistics: CurveStatistics, logistic: np.ndarray, refinements: np.ndarray, width: np.ndarray
) -> np.ndarray:
    """Fit one departure to all curves, aligned at their midpoints and scaled by their widths.

    Each curve's `refinements` (n_curves, 3, len(GRID)) are integrated out.
    """
    height = logistic[:, -1]
    midpoint = (logistic < height[:, None] / 2).sum(axis=1)
    lag = ((GRID - midpoint[:, None]) / width[:, None]).astype(np.float32)
    steps = height[:, None, None] * expit(4 * (lag[:, None] - SHARED_KNOTS[:, None]))
    residual = statistics.total / statistics.weight.clip(1e-9) - logistic
    basis = np.hstack([refinements, steps, residual[:, None]])
    gram = ((basis * statistics.weight[:, None]) @ basis.swapaxes(1, 2)).astype(float)
    own = np.linalg.solve(gram[:, :3, :3] + np.eye(3), gram[:, :3, 3:])
    pooled = (gram[:, 3:, 3:] - gram[:, 3:, :3] @ own).sum(axis=0)
    ridge = np.eye(len(SHARED_KNOTS)) / SHARED_DEPARTURE_SD**2
    return np.linalg.solve(pooled[:-1, :-1] + ridge, pooled[:-1, -1]).astype(np.float32) @ steps


def _fit_corrections(
    statistics: CurveStatistics, logistic: np.ndarray, basis: np.ndarray, prior: CurvePrior
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit by ridge regression, with the SD of departures that has the most evidence nearby."""
    information = ((basis * statistics.weight[:, None]) @ basis.swapaxes(1, 2)).astype(float)
    score = (basis @ (statistics.total - statistics.weight * logistic)[..., None]).astype(float)
    candidates = []
    ratios = np.array([0.5, 1, 2] if prior.departure_sd > DEPARTURE_SD_RANGE[0] else [1])
    for sd in np.unique(np.clip(prior.departure_sd * ratios, *DEPARTURE_SD_RANGE)):
        precision = np.ones(basis.shape[1])
        precision[-len(DEPARTURE_BASIS) :] = sd**-2
        gram = information + np.diag(precision)
        coefficients = np.linalg.solve(gram, score)
        log_determinant = np.linalg.slogdet(gram)[1] - np.log(precision).sum()
        evidence = (coefficients * score).sum() - log_determinant.sum()
        evidence -= (np.log(sd / DEPARTURE_SD_PRIOR[0]) / DEPARTURE_SD_PRIOR[1]) ** 2
        candidates.append((evidence, float(sd), gram, coefficients))
    _, departure_sd, gram, coefficients = max(candidates, key=lambda candidate: candidate[0])
    correction = coefficients.astype(np.float32).swapaxes(1, 2) @ basis
    return correction[:, 0], gram, departure_sd


def _update_height_prior(
    mean: np.ndarray, variance: np.ndarray, n_subtypes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A feature's heights are drawn together over subtypes; with one subtype, over features."""
    center = mean.reshape(n_subtypes, -1).mean(axis=0 if n_subtypes > 1 else 1)
    center = np.resize(center, len(mean))
    relative_variance = np.mean(((mean - center) ** 2 + variance) / center**2)
    if n_subtypes == 1:
        relative_variance = _shrink_variance(relative_variance, len(mean))
    return center, center * np.sqrt(np.clip(relative_variance, 0.003, 4))


def _shrink_variance(variance: float, count: int) -> float:
    return (count * variance + 2 * PRIOR_RELATIVE_SD**2) / (count + 2)


def _make_monotone(curves: np.ndarray) -> np.ndarray:
    lower = np.minimum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    return (np.maximum.accumulate(curves, axis=1) + lower) / 2
