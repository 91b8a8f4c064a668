"""The M step: update the parameters from posterior draws of the latent variables.

The mean parameters treat a participant's visits as independent, with less weight each. That is
consistent, and the visits' covariance still shapes the draws.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.curves import (
    CurveFit,
    CurvePrior,
    CurveStatistics,
    fit_curves,
)
from fastebm_neuro.models.progression.e_step import Posterior
from fastebm_neuro.models.progression.equations import Latents, compute_cells
from fastebm_neuro.models.progression.laplace import compute_t_weights
from fastebm_neuro.models.progression.parameters import GRID, RESIDUAL_DOF, Parameters

VISIT_WEIGHT_POWER = 0.8  # each of n visits has the weight n ** -power
TIMING_PATTERN_SD = 2.0  # grid units; the prior of each loading
HEIGHT_PATTERN_SD = 0.04
AMPLITUDE_SD_RANGE = (0.01, 0.6)
TREND_PRECISIONS = (1e-3, 0.5, 0.5)  # of a constant, a linear and a quadratic term


@dataclass(frozen=True)
class Sample:
    """A column for each draw of each scan: (n_features, n) arrays, unless stated.

    The updates subtract their changes from `residual` in place, so each sees the earlier ones.
    """

    latents: Latents
    rows: np.ndarray  # (n,) the scan
    columns: np.ndarray  # (n,) the index among all the draws
    noise_scale: np.ndarray  # (n,)
    time: np.ndarray
    gain: np.ndarray
    trajectory: np.ndarray
    slope: np.ndarray
    abnormality: np.ndarray
    residual: np.ndarray
    variance: np.ndarray
    share: np.ndarray  # of one independent observation; 0 if missing
    weight: np.ndarray  # that share over the variance, less for an outlier

    @classmethod
    def from_latents(
        cls,
        parameters: Parameters,
        observations: Observations,
        latents: Latents,
        person_weight: np.ndarray,
    ) -> "Sample":
        n_scans = len(observations.person)
        n_draws = len(latents.subtype) // n_scans
        rows = np.repeat(np.arange(n_scans), n_draws)
        cells = compute_cells(parameters, observations, latents)
        scan_weight = person_weight * observations.visit_counts**-VISIT_WEIGHT_POWER / n_draws
        share = observations.arrays.observed * scan_weight[observations.person, None]
        share = share.astype(np.float32)[rows].T
        return cls(
            latents,
            rows,
            np.arange(len(rows)),
            observations.noise_scale[rows].astype(np.float32),
            cells.time,
            cells.gain,
            cells.trajectory,
            cells.slope,
            cells.abnormality,
            cells.residual,
            cells.variance,
            share,
            share * (RESIDUAL_DOF + 1) / (RESIDUAL_DOF * cells.variance + cells.residual**2),
        )

    def select(self, indices: np.ndarray) -> "Sample":
        latents, *arrays = vars(self).values()
        return Sample(latents.select(indices), *(x[..., indices] for x in arrays))


def center_latents(parameters: Parameters, posterior: Posterior, weight: np.ndarray) -> Latents:
    """Remove any trend with time from the amplitudes and the pattern scores, within each subtype.

    The curves then take the trend up. This parameter expansion saves plain EM hundreds of
    iterations along the directions in which a curve and the latent variables can stand in for each
    other. Follow-up tells amplitude from time, so only the amplitudes' mean is then removed.
    `weight` is by draw.
    """
    layout = parameters.layout
    draws = posterior.draws
    vector = draws.vector.copy()
    score_weight = compute_t_weights(posterior.mode.vector[layout.patterns])
    score_weight = weight * score_weight.repeat(posterior.n_draws)
    for subtype in range(parameters.n_subtypes):
        members = np.flatnonzero(draws.is_affected & (draws.subtype == subtype))
        time = (vector[layout.time, members] - GRID.mean()) / GRID.std()
        for rows, row_weight, n_terms in [
            (layout.patterns, score_weight, 3),
            (slice(layout.amplitude, layout.amplitude + 1), weight, 1 if parameters.rate else 3),
        ]:
            design = np.vander(time, n_terms, increasing=True).T
            weighted = design * row_weight[members]
            gram = weighted @ design.T + np.diag(TREND_PRECISIONS[:n_terms])
            trend = np.linalg.solve(gram, weighted @ vector[rows, members].T)
            vector[rows, members] -= trend.T @ design
    return replace(draws, vector=vector)


def update_curves(
    parameters: Parameters, affected: Sample, prior: CurvePrior
) -> tuple[np.ndarray, CurveFit]:
    """Return the new curves, and the fit of those that are reached, by subtype and then feature."""
    curves = parameters.curves
    n_features = curves.shape[1]
    time = affected.time
    below = time.astype(np.intp)
    fraction = time - below.astype(time.dtype)
    below += len(GRID) * (n_features * affected.latents.subtype[:, None] + np.arange(n_features)).T
    indices = below.ravel("F")  # the order in memory

    def accumulate(values: np.ndarray) -> np.ndarray:
        upper = np.bincount(indices, (values * fraction).ravel("F"), curves.size)
        sums = np.bincount(indices, values.ravel("F"), curves.size) - upper
        sums[1:] += upper[:-1]
        return sums.reshape(curves.shape).astype(curves.dtype)

    weighted_gain = affected.weight * affected.gain
    weight = accumulate(weighted_gain * affected.gain)
    total = accumulate(weighted_gain * affected.residual) + weight * curves
    reached = parameters.reached
    statistics = CurveStatistics(*(x[:, reached].reshape(-1, len(GRID)) for x in (weight, total)))
    fit = fit_curves(statistics, prior, parameters.n_subtypes)
    updated = np.zeros_like(curves)
    updated[:, reached] = fit.curves.reshape(parameters.n_subtypes, -1, len(GRID))
    change = (updated - curves).ravel()
    lower = change[below]
    affected.residual[:] -= affected.gain * (lower + fraction * (change[below + 1] - lower))
    return updated, fit


def update_amplitude_sd(parameters: Parameters, affected: Sample) -> float:
    amplitude = affected.latents.vector[parameters.layout.amplitude]
    sd = parameters.amplitude_sd + _regress_on_trajectory(affected, amplitude)
    spread = np.sqrt(np.average(amplitude**2, weights=affected.share.sum(axis=0)))
    ratio = np.clip(sd * spread / parameters.amplitude_sd, 0.5, 2)
    return float(np.clip(parameters.amplitude_sd * ratio, *AMPLITUDE_SD_RANGE))


def update_patterns(
    parameters: Parameters, affected: Sample, score_weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Take a Gauss-Newton step on the timing and height patterns. `score_weight` is by column."""
    count = parameters.n_patterns
    if not count:
        return parameters.timing_patterns, parameters.height_patterns
    reached = parameters.reached
    scores = affected.latents.vector[parameters.layout.patterns]
    multipliers = [-affected.slope, affected.trajectory]
    weighted = [affected.weight * multiplier for multiplier in multipliers]
    cross = _compute_grams(weighted[0] * multipliers[1], scores)
    diagonal = [_compute_grams(w * m, scores) for w, m in zip(weighted, multipliers, strict=True)]
    gram = np.block([[diagonal[0], cross], [cross, diagonal[1]]])
    gradient = np.hstack([(w * affected.residual) @ scores.T for w in weighted])

    current = np.vstack([parameters.timing_patterns, parameters.height_patterns])
    precision = np.repeat([TIMING_PATTERN_SD**-2, HEIGHT_PATTERN_SD**-2], count)
    # A pattern may change the overall height, so the prior is about the mean over features.
    deviation = current - current[:, reached].mean(axis=1, keepdims=True)
    change = _solve(gram + np.diag(precision), gradient - deviation.T * precision) * reached
    for multiplier, rows in zip(multipliers, np.split(change, 2), strict=True):
        affected.residual[:] -= multiplier * (scores.T @ rows).T

    # Parameter expansion: the scores become uncorrelated with each other and with the amplitude.
    column_weight = affected.share.sum(axis=0) / affected.share.sum()
    weighted_scores = scores * score_weight * column_weight
    covariance = weighted_scores @ scores.T + 1e-3 * np.eye(count)
    amplitude = parameters.amplitude_sd * affected.latents.vector[parameters.layout.amplitude]
    timing, height = np.split(current + change, 2)
    height += np.linalg.solve(covariance, weighted_scores @ amplitude)[:, None]
    timing -= timing[:, reached].mean(axis=1, keepdims=True)  # a common delay is the time itself
    root = np.linalg.cholesky(covariance).T
    return root @ timing * reached, root @ height * reached


def update_normal_variation(
    parameters: Parameters, sample: Sample
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the normal mean, the loadings and the visit loadings."""
    layout = parameters.layout
    vector = sample.latents.vector
    factors = np.vstack([vector[layout.factors], vector[layout.visits]])
    design = np.vstack([np.ones_like(sample.noise_scale), sample.noise_scale * factors])
    current = np.vstack([parameters.normal_mean, parameters.loadings, parameters.visit_loadings[0]])
    current = current[: len(design)]
    precision = np.r_[1e-6, np.ones(len(factors))]
    gradient = (sample.weight * sample.residual) @ design.T - current.T * precision
    change = _solve(_compute_grams(sample.weight, design) + np.diag(precision), gradient)
    sample.residual[:] -= (design.T @ change).T
    mean, loadings, visit_constant = np.split(current + change, [1, 1 + layout.n_factors])

    # Parameter expansion: the factors become standardized.
    column_weight = sample.share.sum(axis=0) / sample.share.sum()
    center = factors @ column_weight
    centered = factors - center[:, None]
    covariance = (centered * column_weight) @ centered.T + 1e-6 * np.eye(len(factors))
    persistent = slice(layout.n_factors)
    mean = mean[0] + center[persistent] @ loadings
    loadings = np.linalg.cholesky(covariance[persistent, persistent]).T @ loadings
    visit_loadings = parameters.visit_loadings
    if parameters.rate:
        multiple = visit_loadings[1] + _regress_on_trajectory(sample, factors[-1])
        visit_loadings = np.vstack([visit_constant, multiple]) * np.sqrt(covariance[-1, -1])
    return mean, loadings, visit_loadings


def _regress_on_trajectory(sample: Sample, latent: np.ndarray) -> float:
    """Return the coefficient of the rise times (n,) `latent`, common to all features."""
    weighted = sample.weight * sample.trajectory
    information = (weighted * sample.trajectory).sum(axis=0) @ latent**2
    return float((weighted * sample.residual).sum(axis=0) @ latent / (information + 1))


def _compute_grams(weight: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return (n_features, k, k) cross products, from (n_features, n) and (k, n) arrays."""
    products = (design[:, None] * design).reshape(-1, design.shape[1])
    return (weight @ products.T).reshape(len(weight), len(design), len(design))


def _solve(gram: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return np.linalg.solve(gram, gradient[..., None])[..., 0].T.astype(np.float32)
