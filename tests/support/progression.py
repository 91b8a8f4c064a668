"""A small progression model with known parameters, and its equations in plain numpy."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fastebm_neuro.models.progression.parameters import GRID, NODE_TIMES, Parameters

# In the row order of `Parameters.variances`
VARIANCE_NAMES = ["normal_noise", "abnormal_noise", "height", "timing", "offset", "random_walk"]


def build_variances(n_features, **components):
    """Return (6, n_features) variances. A component that is not named is 0."""
    return np.array(
        [np.broadcast_to(components.get(name, 0.0), n_features) for name in VARIANCE_NAMES], float
    )


def build_parameters(midpoints, heights=6.0, width=8.0, **changes):
    """Return logistic curves with unit noise, and without factors, patterns or follow-up.

    `midpoints` has shape (n_features,) or (n_subtypes, n_features), and is infinite for a flat
    curve. Times are in grid units.
    """
    midpoints = np.atleast_2d(np.array(midpoints, float))
    n_subtypes, n_features = midpoints.shape
    heights = np.broadcast_to(heights, n_features).astype(float)
    parameters = Parameters(
        normal_mean=np.zeros(n_features),
        loadings=np.zeros((0, n_features)),
        visit_loadings=np.zeros((2, n_features)),
        curves=heights[:, None] * expit((GRID - midpoints[..., None]) / width),
        levels=heights,
        event_times=midpoints,
        amplitude_sd=0.01,
        timing_patterns=np.zeros((0, n_features)),
        height_patterns=np.zeros((0, n_features)),
        variances=build_variances(n_features, normal_noise=1, abnormal_noise=1),
        time_prior=np.full((n_subtypes, len(NODE_TIMES)), 1 / n_subtypes / len(NODE_TIMES)),
        unaffected_share=0.3,
        affected_count=6000.0,
        node_stride=1,
        rate=0.0,
        pace_sd=0.3,
    )
    return replace(parameters, **changes)


def build_full_parameters(**changes):
    """Return two subtypes of five features, with follow-up and with no term equal to 0."""
    rng = np.random.default_rng(0)
    scales = [0.4, 0.8, 0.01, 4, 0.3, 0.05]
    parameters = build_parameters(
        [[55, 65, 80, 90, 105], [100, 60, 75, 55, 90]],
        heights=rng.uniform(4, 8, 5),
        normal_mean=rng.normal(0, 0.3, 5),
        loadings=rng.normal(0, 0.4, (2, 5)),
        visit_loadings=rng.uniform(0.5, 1, (2, 5)) * [[0.4], [0.03]],
        amplitude_sd=0.15,
        timing_patterns=rng.normal(0, 3, (2, 5)),
        height_patterns=rng.normal(0, 0.05, (2, 5)),
        variances=np.array(scales)[:, None] * rng.uniform(0.7, 1.3, (6, 5)),
        rate=4.0,
    )
    return replace(parameters, levels=0.9 * parameters.levels, **changes)


def evaluate_equations(parameters, subtype, latents, years, noise_scale):
    """Return the terms of one participant's scans, each of shape (n_draws, n_visits, n_features).

    `latents` has a row for each draw: time, pattern scores, amplitude, factors, and with follow-up
    the pace and each visit's factor. `subtype` is None if unaffected. The term "covariance" has
    shape (n_draws, n_features, n_visits, n_visits).
    """
    sizes = [1, parameters.n_patterns, 1, len(parameters.loadings), 1]
    time, scores, amplitude, factors, pace, visit_factors = np.hsplit(latents, np.cumsum(sizes))
    if parameters.rate:
        time = time + parameters.rate * (1 + parameters.pace_sd * pace) * years
    else:
        visit_factors = np.zeros_like(time)
    time = time[..., None] - (scores @ parameters.timing_patterns)[:, None]
    gain = np.exp(parameters.amplitude_sd * amplitude + scores @ parameters.height_patterns)
    curves = 0 * parameters.curves[0] if subtype is None else parameters.curves[subtype]
    curve, derivative = (
        np.stack([np.interp(time[..., j], GRID, row) for j, row in enumerate(table)], axis=-1)
        for table in (curves, np.gradient(curves, axis=1))
    )
    trajectory = gain[:, None] * curve
    slope = gain[:, None] * derivative
    abnormality = np.minimum(curve / parameters.levels, 1)
    scale = noise_scale[:, None]
    visit_loading = scale * parameters.visit_loadings[0] + trajectory * parameters.visit_loadings[1]
    mean = parameters.normal_mean + scale * (factors @ parameters.loadings)[:, None] + trajectory
    mean += visit_loading * visit_factors[..., None]

    variances = dict(zip(VARIANCE_NAMES, parameters.variances, strict=True))
    noise = (1 - abnormality) * variances["normal_noise"]
    noise += abnormality * variances["abnormal_noise"]
    covariance = (
        np.einsum("j,nvj,nwj->njvw", variances["height"], trajectory, trajectory)
        + np.einsum("j,nvj,nwj->njvw", variances["timing"], slope, slope)
        + np.einsum("j,v,w->jvw", variances["offset"], noise_scale, noise_scale)
        + np.einsum("j,vw->jvw", variances["random_walk"], np.minimum.outer(years, years))
        + np.einsum("nvj,vw->njvw", noise, np.diag(noise_scale**2))
    )
    return {
        "time": time,
        "trajectory": trajectory,
        "slope": slope,
        "abnormality": abnormality,
        "visit_loading": visit_loading,
        "mean": mean,
        "covariance": covariance,
    }


def compute_expected_values(parameters, times, subtype=0):
    """Return the (len(times), n_features) noise-free values of a typical participant."""
    increases = [np.interp(times, GRID, curve) for curve in parameters.curves[subtype]]
    return parameters.normal_mean + np.transpose(increases)
