"""Fit the model by Monte Carlo expectation-maximization.

The objective is the participants' mean log marginal likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastebm_neuro.models.feature_selection import FeatureSelection
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression import m_step
from fastebm_neuro.models.progression.curves import CurvePrior
from fastebm_neuro.models.progression.e_step import Posterior, run_e_step
from fastebm_neuro.models.progression.events import (
    EventUncertainty,
    compute_subtype_event_times,
    weigh_advanced_times,
)
from fastebm_neuro.models.progression.laplace import compute_t_weights
from fastebm_neuro.models.progression.m_step import Sample
from fastebm_neuro.models.progression.outliers import Outliers
from fastebm_neuro.models.progression.parameters import GRID, Parameters
from fastebm_neuro.models.progression.time_scale import rescale_time, update_time_prior
from fastebm_neuro.models.progression.variances import update_variances
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.utils.parallel import retain_freed_memory

TOLERANCE = 0.0002  # gain of the objective per iteration and feature
CONVERGENCE_WINDOW = 3  # iterations that are averaged, since each has Monte Carlo error
MAX_ITERATIONS = 20
TARGET_CELLS = 100_000  # a small cohort gets more draws, up to about this many values
MAX_DRAWS = 16
MAX_TRAINING_PEOPLE = 4000
SMOOTH_WIDTH = 5.0  # grid units; curves this wide need only every other node


@dataclass(frozen=True)
class TrainingSet:
    """`is_control` and `is_normal` are by participant. The normal are held unaffected."""

    observations: Observations
    is_control: np.ndarray
    is_normal: np.ndarray

    @classmethod
    def from_selection(cls, selection: FeatureSelection) -> "TrainingSet":
        observations = Observations.from_scans(selection.z)
        return cls(observations, selection.is_control, selection.is_normal).subsample()

    def subsample(self) -> "TrainingSet":
        """Of a large cohort, keep an even sample, in which those with follow-up come first."""
        counts = self.observations.visit_counts
        is_kept = np.zeros(len(counts), bool)
        for people in (np.flatnonzero(counts > 1), np.flatnonzero(counts == 1)):
            room = MAX_TRAINING_PEOPLE - is_kept.sum()
            is_kept[people[get_evenly_spaced_indices(len(people), room)]] = True
        return self.select_people(is_kept)

    @property
    def n_draws(self) -> int:
        return int(np.clip(TARGET_CELLS // self.observations.values.size * 2, 2, MAX_DRAWS))

    def select_people(self, mask: np.ndarray) -> "TrainingSet":
        observations = self.observations.select_scans(mask[self.observations.person])
        return TrainingSet(observations, self.is_control[mask], self.is_normal[mask])


@dataclass(frozen=True)
class State:
    """The parameters between two iterations, with what the next one starts from."""

    parameters: Parameters
    curve_prior: CurvePrior
    unaffected_shares: np.ndarray  # of the patients, and of the controls that may be affected
    objective: tuple[float, ...] = ()  # at each iteration
    has_converged: bool = False
    uncertainty: EventUncertainty | None = None  # after the final iteration
    warm_start: np.ndarray | None = None  # as for `run_e_step`

    def select_subtypes(self, indices: list[int]) -> "State":
        """Select or reorder the subtypes of a final state."""
        assert self.uncertainty
        prior = self.curve_prior
        by_subtype = np.arange(len(prior.height_mean)).reshape(self.parameters.n_subtypes, -1)
        curves = by_subtype[indices].ravel()
        return replace(
            self,
            parameters=self.parameters.select_subtypes(indices),
            curve_prior=replace(
                prior, height_mean=prior.height_mean[curves], height_sd=prior.height_sd[curves]
            ),
            uncertainty=self.uncertainty.select_curves(curves),
        )


def run_em(
    state: State, data: TrainingSet, rng: np.random.Generator, max_iterations: int = MAX_ITERATIONS
) -> State:
    retain_freed_memory()
    objective: list[float] = []
    has_converged = False
    while len(objective) < max_iterations and not has_converged:
        posterior = run_training_e_step(state, data, rng)
        state, value = run_m_step(state, data, posterior)
        objective.append(value)
        if len(objective) >= 2 * CONVERGENCE_WINDOW:
            windows = np.reshape(objective[-2 * CONVERGENCE_WINDOW :], (2, -1)).mean(axis=1)
            gain = (windows[1] - windows[0]) / CONVERGENCE_WINDOW
            has_converged = bool(gain < TOLERANCE * len(state.parameters.levels))
    return replace(state, objective=(*state.objective, *objective), has_converged=has_converged)


def run_final_iteration(state: State, data: TrainingSet, rng: np.random.Generator) -> State:
    """Take a last iteration with more draws, which gives the uncertainty of the events."""
    posterior = run_training_e_step(state, data, rng, min(4 * data.n_draws, 2 * MAX_DRAWS))
    state, value = run_m_step(state, data, posterior, is_final=True)
    parameters = state.parameters.sort_patterns()
    return replace(
        state, parameters=parameters, objective=(*state.objective, value), warm_start=None
    )


def run_training_e_step(
    state: State, data: TrainingSet, rng: np.random.Generator, n_draws: int | None = None
) -> Posterior:
    return run_e_step(
        state.parameters,
        data.observations,
        n_draws or data.n_draws,
        unaffected_prior=np.where(data.is_normal, 1, state.unaffected_shares[1 * data.is_control]),
        rng=rng,
        warm_start=state.warm_start,
    )


def run_m_step(
    state: State,
    data: TrainingSet,
    posterior: Posterior,
    is_used: np.ndarray | bool = True,
    *,
    is_final: bool = False,
) -> tuple[State, float]:
    """Update the parameters from the participants who are `is_used`, and are no outliers.

    Also returns the objective of the parameters that gave `posterior`.
    """
    parameters = state.parameters
    observations = data.observations
    outliers = Outliers.from_mode(parameters, observations, posterior.mode)
    is_outlier = outliers.is_inconsistent | outliers.is_stalled
    is_outlier |= outliers.misfit[observations.first_rows] > 1
    person_weight = (is_used & ~is_outlier).astype(float)
    scan_weight = (person_weight / observations.visit_counts)[observations.person]
    draw_weight = np.repeat(scan_weight / posterior.n_draws, posterior.n_draws)

    latents = m_step.center_latents(parameters, posterior, draw_weight)
    sample = Sample.from_latents(parameters, observations, latents, person_weight)
    columns = np.flatnonzero(latents.is_affected)
    if not draw_weight[columns].any():
        return state, float(posterior.log_evidence.mean())
    affected = sample.select(columns)
    curves, curve_fit = m_step.update_curves(parameters, affected, state.curve_prior)
    amplitude_sd = m_step.update_amplitude_sd(parameters, affected)
    score_weight = compute_t_weights(posterior.mode.vector[parameters.layout.patterns])
    timing, height = m_step.update_patterns(parameters, affected, score_weight[affected.rows])
    sample.residual[:, columns] = affected.residual
    mean, loadings, visit_loadings = m_step.update_normal_variation(parameters, sample)
    advanced = weigh_advanced_times(parameters, observations, affected)
    updated = replace(
        update_time_prior(parameters, posterior, person_weight),
        normal_mean=mean,
        loadings=loadings,
        visit_loadings=visit_loadings,
        curves=curves,
        levels=(curves @ advanced).max(axis=0).clip(1e-3),
        event_times=compute_subtype_event_times(curves, advanced),
        amplitude_sd=amplitude_sd,
        timing_patterns=timing,
        height_patterns=height,
        variances=update_variances(parameters, observations, sample),
        node_stride=2 if curve_fit.next_prior.log_width_mean > np.log(SMOOTH_WIDTH) else 1,
    )
    uncertainty = None
    warm_start = posterior.subtype_modes.copy()
    if is_final:
        uncertainty = EventUncertainty.from_fit(
            parameters, observations, affected, curve_fit, advanced, posterior.n_draws
        )
    else:
        updated, warps = rescale_time(
            updated, observations, posterior, person_weight, curve_fit.widths
        )
        for times, warp in zip(warm_start[..., parameters.layout.time].T, warps, strict=False):
            times[:] = np.interp(times, GRID, warp)

    weights = person_weight * ~data.is_normal * np.array([~data.is_control, data.is_control])
    shares = (weights @ (1 - posterior.affected_probability) + 0.5) / (weights.sum(axis=1) + 1)
    state = replace(
        state,
        parameters=updated.astype(np.float32),
        curve_prior=curve_fit.next_prior,
        unaffected_shares=shares,
        uncertainty=uncertainty,
        warm_start=warm_start,
    )
    return state, float(posterior.log_evidence.mean())
