"""The distribution of disease time, and its scale.

With follow-up, time is warped until the typical pace is the same at all times. First scans give it
no scale, so it is warped until early and late curves are equally wide. Both keep it on the grid.
"""

from dataclasses import replace

import numpy as np
import scipy

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.e_step import Posterior
from fastebm_neuro.models.progression.equations import compute_scan_times
from fastebm_neuro.models.progression.events import compute_crossing_times
from fastebm_neuro.models.progression.laplace import compute_t_weights
from fastebm_neuro.models.progression.parameters import (
    GRID,
    NODE_TIMES,
    TIMING,
    Parameters,
    interpolate,
)

BANDWIDTH = 12.0  # in nodes, of the density of one participant's time; it falls as n ** (-1 / 3)
PRIOR_PEOPLE = 5.0  # spread evenly over the nodes
POOLED_PEOPLE = 100.0  # with whose weight a subtype's distribution is drawn to that of all
DETECTABLE_DISTANCE = 2.0  # squared, in normal SDs; an earlier time counts as unaffected
CLEAR_DISTANCE = 25.0  # likewise, of a last scan whose participant sets the pace
TIME_BOUNDS = (NODE_TIMES[1], NODE_TIMES[-4])  # of the 1st and 99th percentiles of first scans
SATURATED_FRACTION = 0.85  # of a curve's final level
SATURATION_MARGIN = 0.25  # of the range of times, by which it may outlast the last rise
FOLLOW_UP_MARGIN = 12.0  # grid units by which later scans may exceed that
PACE_SD_RANGE = (0.1, 0.6)
PACE_PROFILE_PRECISION = 4.0  # in participants

_bumps = np.exp(-(((GRID - np.linspace(*TIME_BOUNDS, 6)[:, None]) / 20) ** 2) / 2)
PACE_BASIS = np.vstack([np.ones(len(GRID)), _bumps - _bumps.mean(axis=1, keepdims=True)])


def update_time_prior(
    parameters: Parameters, posterior: Posterior, person_weight: np.ndarray
) -> Parameters:
    affected = posterior.affected_probability * person_weight
    counts = np.tensordot(affected, posterior.state_probability, 1)
    bandwidth = max(BANDWIDTH / (affected.sum() + 1) ** (1 / 3), parameters.node_stride * 0.75)
    counts = scipy.ndimage.gaussian_filter1d(counts, bandwidth, axis=1, mode="reflect")
    pooled = counts.sum(axis=0) + PRIOR_PEOPLE / len(NODE_TIMES)
    densities = counts + POOLED_PEOPLE * pooled / pooled.sum()
    prior = densities * ((counts.sum(axis=1) + 1) / densities.sum(axis=1))[:, None]
    return replace(
        parameters,
        time_prior=prior / prior.sum(),
        unaffected_share=float(1 - (affected.sum() + 0.5) / (person_weight.sum() + 1)),
        affected_count=float(affected.sum()),
    )


def rescale_time(
    parameters: Parameters,
    observations: Observations,
    posterior: Posterior,
    person_weight: np.ndarray,
    widths: np.ndarray,
) -> tuple[Parameters, np.ndarray]:
    """Return the parameters on a new scale, and the (n_subtypes, len(GRID)) new times.

    `widths` are those of the reached curves, by subtype and then feature.
    """
    n_draws = posterior.n_draws
    columns = (observations.first_rows[:, None] * n_draws + np.arange(n_draws)).ravel()
    person = np.repeat(np.arange(len(person_weight)), n_draws)
    is_used = posterior.draws.is_affected[columns] & (person_weight[person] > 0)
    warps = np.tile(GRID.astype(float), (parameters.n_subtypes, 1))
    if is_used.sum() < 2 * n_draws:
        return parameters, warps
    draws = posterior.draws.select(columns[is_used])
    person = person[is_used]
    first_time = draws.vector[parameters.layout.time]
    duration = observations.durations[person]
    last_time = compute_scan_times(parameters, duration, draws.vector)
    signal = np.maximum.accumulate(parameters.compute_squared_norms(parameters.curves).max(axis=0))

    pace_sd = parameters.pace_sd
    if parameters.rate:
        pace_index = parameters.layout.pace
        mode = posterior.mode.vector[pace_index, observations.first_rows[person]]
        # The unaffected also fit the start of the curves, at a pace of 0, and would stretch it.
        is_abnormal = np.interp(last_time, GRID, signal) > min(CLEAR_DISTANCE, signal[-1] / 20)
        is_paced = is_abnormal & (duration > 0)
        weight = compute_t_weights(mode[None]) * is_paced / n_draws
        excess = pace_sd * draws.vector[pace_index]
        middle = first_time + parameters.rate * duration / 2
        profiles = _fit_pace_profiles(middle, excess, weight, draws.subtype, parameters.n_subtypes)
        excess -= interpolate(profiles, middle)[draws.subtype, np.arange(len(middle))]
        variance = (weight * excess**2).sum() * n_draws / max(is_paced.sum(), 1)
        pace_sd = float(np.clip(np.sqrt(variance), *PACE_SD_RANGE))
    else:
        times = parameters.event_times[:, parameters.reached].ravel().clip(0, GRID[-1])
        excess = np.log(widths) - np.log(widths).mean()
        profiles = _fit_pace_profiles(times, excess, 1 + 0 * times, 0 * times, 1)
        profiles = profiles.repeat(len(warps), axis=0)
    warps = (1 / (1 + profiles).clip(0.5, 2)).cumsum(axis=1)
    anchor = int(np.median(first_time).clip(0, GRID[-1]))
    warps += anchor - warps[:, anchor, None]

    earliest, early, latest = np.quantile(first_time, [0.01, 0.3, 0.99])
    start = np.clip(np.interp(DETECTABLE_DISTANCE, signal, GRID), earliest, early)
    end = max(latest, np.quantile(last_time, 0.99) - FOLLOW_UP_MARGIN)
    # Beyond the last rise, times are arbitrary and would spread for ever.
    levels = SATURATED_FRACTION * interpolate(parameters.curves, np.array([end]))[..., 0]
    saturation = np.quantile(compute_crossing_times(parameters.curves, levels)[levels > 0], 0.9)
    end = min(
        end, max(saturation + SATURATION_MARGIN * (saturation - start), np.median(first_time))
    )
    start, end = np.interp([start, end], GRID, warps.mean(axis=0))
    scale = float(np.clip(np.ptp(TIME_BOUNDS) / max(end - start, 1), 0.8, 1.25))
    warps = TIME_BOUNDS[0] + scale * (warps - start)
    stretch = float(interpolate(np.gradient(warps, axis=1), first_time).mean())
    parameters = replace(parameters, rate=parameters.rate * scale, pace_sd=pace_sd)
    return _apply_warps(parameters, warps, stretch), warps


def _fit_pace_profiles(
    time: np.ndarray, excess: np.ndarray, weight: np.ndarray, subtype: np.ndarray, n_subtypes: int
) -> np.ndarray:
    """Return each subtype's typical pace less 1, as a smooth function on the grid."""
    design = interpolate(PACE_BASIS, time)
    precision = np.diag(np.r_[1, np.full(len(design) - 1, PACE_PROFILE_PRECISION)])
    profiles = []
    for index in range(n_subtypes):
        weighted = design * weight * (subtype == index)
        profiles.append(np.linalg.solve(weighted @ design.T + precision, weighted @ excess))
    return np.array(profiles) @ PACE_BASIS


def _apply_warps(parameters: Parameters, warps: np.ndarray, stretch: float) -> Parameters:
    """`stretch` is the warps' mean slope, which scales the parameters that are durations."""
    curves = np.empty_like(parameters.curves)
    time_prior = np.empty_like(parameters.time_prior)
    for subtype, warp in enumerate(warps):
        curves[subtype] = interpolate(parameters.curves[subtype], np.interp(GRID, warp, GRID))
        origins = np.interp(NODE_TIMES, warp, GRID)
        prior = parameters.time_prior[subtype]
        density = np.interp(origins, NODE_TIMES, prior) * np.gradient(origins).clip(1e-3)
        time_prior[subtype] = density * prior.sum() / density.sum()
    variances = parameters.variances.copy()
    variances[TIMING] *= stretch**2
    return replace(
        parameters,
        curves=curves,
        time_prior=time_prior,
        variances=variances,
        timing_patterns=parameters.timing_patterns * stretch,
    )
