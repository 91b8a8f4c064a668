"""Fit increasing numbers of subtypes, and choose among them on held-out participants."""

from dataclasses import dataclass, replace

import numpy as np

from fastebm_neuro.models.progression.e_step import Posterior
from fastebm_neuro.models.progression.em import (
    State,
    TrainingSet,
    run_em,
    run_m_step,
    run_training_e_step,
)
from fastebm_neuro.models.progression.initialization import add_patterns, add_subtypes
from fastebm_neuro.models.progression.parameters import NODE_TIMES, Parameters
from fastebm_neuro.models.rank_samples import compute_discordant_fractions

MAX_SUBTYPES = 8
N_FOLDS = 3
N_START_ITERATIONS = 6
MIN_GAIN_Z_SCORE = 2.5  # of the held-out log-likelihood
MIN_GAIN = 0.003  # likewise, for each affected participant, times n_reached ** 1.5
MAX_OVERLAP = 0.02  # a continuum that is cut in two gives 0.05 to 0.15
MIN_MIDCOURSE_PEOPLE = 10  # in each subtype, to measure it
MIN_SHARE = 0.025  # of the affected, who lie between a subtype's first and last events
MIN_DISCORDANCE = 0.085  # the fraction of pairs of events that two subtypes order differently


@dataclass(frozen=True)
class Candidate:
    """A fit with some number of subtypes, and each participant's held-out log-likelihood."""

    state: State
    held_out: np.ndarray
    delays: np.ndarray  # (n_people, n_reached) of each one's events, about the cohort's
    overlap: float  # the largest share of two subtypes' members that could belong to either

    @property
    def is_populated(self) -> bool:
        parameters = self.state.parameters
        times = np.sort(parameters.event_times[:, parameters.reached])
        is_informative = (times[:, :1] < NODE_TIMES) & (times[:, -1:] > NODE_TIMES)
        return bool((parameters.time_prior * is_informative).sum(axis=1).min() >= MIN_SHARE)

    @property
    def is_well_separated(self) -> bool:
        parameters = self.state.parameters
        times = parameters.event_times[:, parameters.reached].clip(None, 1e6)
        discordance = compute_discordant_fractions(times) + np.eye(len(times))
        return self.is_populated and bool(discordance.min() >= MIN_DISCORDANCE)

    def compute_gain(self, other: "Candidate") -> tuple[float, float]:
        """Return the held-out gain for each affected participant, and its standard error."""
        gain = (self.held_out - other.held_out) / self.state.parameters.affected_count
        return float(gain.sum()), float(gain.std() * np.sqrt(len(gain)))

    def is_better(self, other: "Candidate") -> bool:
        gain, error = self.compute_gain(other)
        margin = MIN_GAIN * self.state.parameters.reached.sum() ** 1.5
        # Continuous patterns predict distinct subtypes about as well, but have no gap between them.
        has_gap = self.overlap < MAX_OVERLAP
        return gain > (-margin / 2 if has_gap else max(MIN_GAIN_Z_SCORE * error, margin))


def search_subtypes(
    initial: State, data: TrainingSet, max_count: int | None, rng: np.random.Generator
) -> list[Candidate]:
    """Fit 1, 2, ... subtypes, up to `max_count` or else until one more does not help."""
    profiles = compute_profiles(initial, data.observations.values) * ~data.is_normal[:, None]
    design = np.vander(profiles.mean(axis=1), 4)
    detrended = profiles - design @ np.linalg.lstsq(design, profiles)[0]
    candidates = [_cross_validate(run_em(initial, data, rng, N_START_ITERATIONS), data, rng)]
    for count in range(2, (max_count or MAX_SUBTYPES) + 1):
        # A small cohort has more local optima, and time for more starts.
        feature_weights = rng.lognormal(size=(data.n_draws // 2 - 1, profiles.shape[1]))
        starts = [detrended, *(detrended * weights for weights in feature_weights)]
        if candidates[-1].state.parameters.n_patterns:
            starts.append(candidates[-1].delays)
        states = [
            start_subtypes(initial, profiles, _cluster(points, count, rng), data, rng)
            for points in starts
        ]
        candidates.append(
            _cross_validate(max(states, key=lambda state: state.objective[-1]), data, rng)
        )
        # Blends of several subtypes may overlap, or be no better than fewer, so look one further.
        supported_count = choose_count(candidates)[0]
        may_be_blended = count == 2 or candidates[-1].is_well_separated
        if not max_count and count > supported_count + may_be_blended:
            break
    return candidates


def choose_count(candidates: list[Candidate]) -> tuple[int, dict[str, list[float]]]:
    """Return the supported number, and a table of each one's gain over the best smaller one."""
    supported_count = 1
    rows = []
    for count, candidate in enumerate(candidates, 1):
        best = max(candidates[: max(count - 1, 1)], key=lambda smaller: smaller.held_out.sum())
        rows.append((count, *candidate.compute_gain(best), candidate.is_well_separated))
        if candidate.is_well_separated and candidate.is_better(best):
            supported_count = count
    names = ["subtypes", "gain", "standard_error", "is_well_separated"]
    return supported_count, dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def compute_profiles(initial: State, values: np.ndarray) -> np.ndarray:
    """Return the (n_scans, n_reached) fraction of each rise that a scan shows."""
    parameters = initial.parameters
    fractions = (values - parameters.normal_mean) / parameters.levels
    fractions = fractions[:, parameters.reached].clip(-0.3, 1)
    is_missing = np.isnan(fractions)
    means = np.nansum(fractions, axis=1) / (~is_missing).sum(axis=1).clip(1)
    return np.where(is_missing, means[:, None], fractions)


def start_subtypes(
    initial: State,
    profiles: np.ndarray,
    weights: np.ndarray,
    data: TrainingSet,
    rng: np.random.Generator,
) -> State:
    """Take the first iterations from the orders of clusters with (n_people, count) `weights`."""
    return run_em(add_subtypes(initial, -weights.T @ profiles), data, rng, N_START_ITERATIONS)


def _cluster(residuals: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Run spherical k-means on the leading components; return (n_people, count) weights."""
    vectors, sizes, _ = np.linalg.svd(residuals, full_matrices=False)
    points = (vectors * sizes)[:, :count]
    norms = np.linalg.norm(points, axis=1) + 1e-9
    solutions = []
    for _ in range(4):
        centers = points[
            rng.choice(len(points), count, replace=False, p=norms**2 / (norms @ norms))
        ]
        for _ in range(15):
            similarity = points @ (centers.T / (np.linalg.norm(centers, axis=1) + 1e-9))
            weights = (similarity.argmax(axis=1)[:, None] == np.arange(count)) * norms[:, None]
            centers = weights.T @ points
        solutions.append((norms @ similarity.max(axis=1), weights))
    return max(solutions, key=lambda solution: solution[0])[1]


def _cross_validate(state: State, data: TrainingSet, rng: np.random.Generator) -> Candidate:
    """Add the patterns. Then score each fold under an M step that is taken without it."""
    state = run_em(add_patterns(state, data, rng), data, rng, 4)
    posterior = run_training_e_step(state, data, rng)
    held_out = np.empty(len(data.is_normal))
    membership = np.empty_like(posterior.subtype_probability)
    folds = np.arange(len(held_out)) % N_FOLDS
    for is_test in folds == np.arange(N_FOLDS)[:, None]:
        trained = replace(run_m_step(state, data, posterior, ~is_test)[0], warm_start=None)
        test_set = data.select_people(is_test)
        result = run_training_e_step(trained, test_set, rng, 2)
        held_out[is_test] = result.log_evidence
        membership[is_test] = result.subtype_probability
    parameters = state.parameters
    times = parameters.event_times[:, parameters.reached].clip(None, NODE_TIMES[-1])
    times -= times.mean(axis=1, keepdims=True)
    delays = (posterior.subtype_probability - parameters.time_prior.sum(axis=1)) @ times
    scores = posterior.mode.vector[parameters.layout.patterns]
    delays += scores.T @ parameters.timing_patterns[:, parameters.reached]
    delays *= posterior.mode.is_affected[:, None]
    return Candidate(state, held_out, delays, _compute_overlap(parameters, posterior, membership))


def _compute_overlap(parameters: Parameters, posterior: Posterior, membership: np.ndarray) -> float:
    """Use the held-out `membership` of those in the middle half of their subtype's events."""
    times = parameters.event_times[:, parameters.reached].clip(None, NODE_TIMES[-1])
    early, late = np.quantile(times, [0.25, 0.75], axis=1)[:, posterior.mode.subtype]
    is_midcourse = (early <= posterior.mean_time) & (posterior.mean_time <= late)
    probability = membership[is_midcourse & posterior.mode.is_affected]
    sizes = probability.sum(axis=0)
    if sizes.min() < MIN_MIDCOURSE_PEOPLE:
        return 1.0
    confusion = probability.T @ probability / np.minimum.outer(sizes, sizes)
    return float(np.triu(confusion, 1).max())
