"""The states from which EM starts: one order, patterns, subtypes, departures and follow-up."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fastebm_neuro.models.control_model import ControlFactorModel
from fastebm_neuro.models.progression.curves import (
    DEPARTURE_SD_PRIOR,
    DEPARTURE_SD_RANGE,
    CurvePrior,
)
from fastebm_neuro.models.progression.em import State, TrainingSet, run_em, run_training_e_step
from fastebm_neuro.models.progression.m_step import Sample
from fastebm_neuro.models.progression.parameters import (
    ABNORMAL_NOISE,
    GRID,
    HEIGHT,
    NODE_TIMES,
    NORMAL_NOISE,
    OFFSET,
    RANDOM_WALK,
    TIMING,
    Parameters,
)

N_DEPARTURE_ITERATIONS = 2
MAX_PATTERNS = 6
MIN_PATTERN_GAIN = 4.0  # in log-likelihood for each feature: twice Akaike's penalty
FEATURES_PER_PATTERN = 6
MIN_PATTERN_SIZE = 1.15  # as a multiple of chance


def initialize_state(data: TrainingSet, ranks: np.ndarray) -> State:
    """Start from equally wide curves in the order of `ranks`, which are NaN if not reached."""
    values = data.observations.values
    n_features = len(ranks)
    # Patterns would stand in for missing factors, and EM refits these on every scan.
    normal = ControlFactorModel.from_controls(values[data.is_normal], scans_per_factor=10)
    increases = np.sort(np.nan_to_num(values[~data.is_normal] - normal.mean, nan=-np.inf), axis=0)
    heights = increases[-1 - np.isfinite(increases).sum(axis=0) // 12, np.arange(n_features)].clip(
        1
    )
    curves, midpoints = _build_curves(ranks[None], heights)
    variances = np.zeros((6, n_features))
    variances[[NORMAL_NOISE, ABNORMAL_NOISE]] = 0.8 * normal.noise_sd**2
    variances[HEIGHT] = 0.04**2
    variances[TIMING] = 5.0**2
    parameters = Parameters(
        normal_mean=normal.mean,
        loadings=normal.loadings,
        visit_loadings=np.zeros((2, n_features)),
        curves=curves,
        levels=heights,
        event_times=midpoints,
        amplitude_sd=0.05,
        timing_patterns=np.zeros((0, n_features)),
        height_patterns=np.zeros((0, n_features)),
        variances=variances,
        time_prior=np.full((1, len(NODE_TIMES)), 1 / len(NODE_TIMES)),
        unaffected_share=1.0,
        affected_count=0.0,
        node_stride=2,
        rate=0.0,
        pace_sd=0.3,
    )
    heights = heights[~np.isnan(ranks)]
    prior = CurvePrior(np.log(5), 0.8, heights, 0.4 * heights, DEPARTURE_SD_RANGE[0])
    return State(parameters.astype(np.float32), prior, np.array([0.3, 0.1]))


def _build_curves(ranks: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return curves and their midpoints, for (n_subtypes, n_features) ranks with NaN if flat."""
    reached = ~np.isnan(ranks[0])
    midpoints = np.full(ranks.shape, np.inf)
    order = ranks[:, reached].argsort(kind="stable").argsort()
    midpoints[:, reached] = 55 + 60 * (order + 0.5) / max(reached.sum(), 1)
    return heights[:, None] * expit((GRID - midpoints[..., None]) / 8), midpoints


def add_subtypes(initial: State, ranks: np.ndarray) -> State:
    """Give a state from `initialize_state` the (n_subtypes, n_reached) orders `ranks`."""
    parameters = initial.parameters
    count = len(ranks)
    all_ranks = np.full((count, len(parameters.levels)), np.nan)
    all_ranks[:, parameters.reached] = ranks
    curves, midpoints = _build_curves(all_ranks, parameters.levels)
    time_prior = np.tile(parameters.time_prior / count, (count, 1))
    parameters = replace(parameters, curves=curves, event_times=midpoints, time_prior=time_prior)
    prior = replace(
        initial.curve_prior,
        height_mean=np.tile(initial.curve_prior.height_mean, count),
        height_sd=np.tile(initial.curve_prior.height_sd, count) / 2,
    )
    return State(parameters.astype(np.float32), prior, initial.unaffected_shares)


def add_patterns(state: State, data: TrainingSet, rng: np.random.Generator) -> State:
    """Add a pattern for each principal component of the regions' own effects that exceeds chance.

    Chance is the largest component after flipping the effects' signs at random.
    """
    parameters = state.parameters
    capacity = min(MAX_PATTERNS, parameters.reached.sum() // FEATURES_PER_PATTERN)
    if capacity <= parameters.n_patterns:
        return state
    mode = run_training_e_step(state, data, rng).mode
    if mode.is_affected.sum() <= capacity:
        return state
    sample = Sample.from_latents(parameters, data.observations, mode, np.ones(len(data.is_normal)))
    sds = np.sqrt(parameters.variances[[TIMING, HEIGHT]]).ravel()
    effects = np.vstack(
        np.array([-sample.slope, sample.trajectory]) * sample.weight * sample.residual
    )
    effects = sds[:, None] * effects[:, mode.is_affected]
    vectors, sizes, _ = np.linalg.svd(effects, full_matrices=False)
    chance = np.linalg.norm(effects * rng.choice(np.array([-1, 1], np.float32), effects.shape), 2)
    count = min((sizes > MIN_PATTERN_SIZE * chance).sum(), capacity - parameters.n_patterns)
    # Shrinkage has reduced the effects, so they only apportion the variance.
    loadings = (vectors * sizes * np.sqrt(len(effects) / (sizes @ sizes + 1e-12))).T[:count]
    timing, height = np.hsplit(loadings * sds, 2)
    parameters = replace(
        parameters,
        timing_patterns=np.vstack([parameters.timing_patterns, timing]),
        height_patterns=np.vstack([parameters.height_patterns, height]),
    )
    return replace(state, parameters=parameters.astype(np.float32), warm_start=None)


def prune_patterns(state: State, data: TrainingSet, rng: np.random.Generator) -> State:
    """Drop the smallest patterns while their likelihood does not pay for their parameters."""
    if not state.parameters.n_patterns:
        return state
    state = replace(state, parameters=state.parameters.sort_patterns(), warm_start=None)
    posterior = run_training_e_step(state, data, rng, 2)
    while state.parameters.n_patterns:
        parameters = state.parameters
        variances = parameters.variances.copy()
        variances[TIMING] += parameters.timing_patterns[-1] ** 2
        variances[HEIGHT] += parameters.height_patterns[-1] ** 2
        parameters = replace(
            parameters,
            timing_patterns=parameters.timing_patterns[:-1],
            height_patterns=parameters.height_patterns[:-1],
            variances=variances,
        )
        pruned = run_training_e_step(replace(state, parameters=parameters), data, rng, 2)
        loss = (posterior.log_evidence - pruned.log_evidence).sum()
        if loss > MIN_PATTERN_GAIN * parameters.reached.sum():
            break
        state = replace(state, parameters=parameters)
        posterior = pruned
    return replace(state, warm_start=posterior.subtype_modes)


def add_departures(state: State, data: TrainingSet, rng: np.random.Generator) -> State:
    """Free the curves' shapes, and iterate. Any earlier, they would absorb a poor scale of time."""
    prior = replace(state.curve_prior, departure_sd=DEPARTURE_SD_PRIOR[0] / 2)
    freed = run_em(replace(state, curve_prior=prior), data, rng, N_DEPARTURE_ITERATIONS)
    return replace(freed, has_converged=state.has_converged)


def add_follow_up(state: State, rate: float, reached: np.ndarray) -> State:
    """Give a fit of first scans a `rate`, and late curves for the other `reached` features."""
    parameters = state.parameters
    variances = parameters.variances.copy()
    variances[OFFSET] = 0.6 * variances[NORMAL_NOISE]
    variances[NORMAL_NOISE] -= variances[OFFSET]
    variances[ABNORMAL_NOISE] = np.maximum(
        variances[ABNORMAL_NOISE] - variances[OFFSET], variances[NORMAL_NOISE]
    )
    variances[RANDOM_WALK] = variances[OFFSET] / 50
    visit_loadings = np.zeros_like(parameters.visit_loadings)
    visit_loadings[0] = 0.3 * np.r_[parameters.loadings, [np.sqrt(variances[OFFSET])]][0]

    was_reached = parameters.reached
    is_added = reached & ~was_reached
    height = parameters.levels[was_reached].mean()
    curves = parameters.curves.copy()
    curves[:, is_added] = height * expit((GRID - NODE_TIMES[-1]) / 8)

    def extend(values: np.ndarray) -> np.ndarray:
        extended = np.full(curves.shape[:2], values.mean())
        extended[:, was_reached] = values.reshape(len(curves), -1)
        return extended[:, was_reached | is_added].ravel()

    parameters = replace(
        parameters,
        curves=curves,
        levels=np.where(is_added, height, parameters.levels),
        variances=variances,
        visit_loadings=visit_loadings,
        rate=rate,
    )
    prior = state.curve_prior
    prior = replace(prior, height_mean=extend(prior.height_mean), height_sd=extend(prior.height_sd))
    return State(parameters.astype(np.float32), prior, state.unaffected_shares)
