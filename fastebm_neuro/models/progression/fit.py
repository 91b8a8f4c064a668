"""Fit the model to first scans, and read an order from the result."""

from dataclasses import replace

import numpy as np

from fastebm_neuro.models.fastebm.fit import fit_fastebm
from fastebm_neuro.models.feature_selection import FeatureSelection
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.ordering_result import Diagnostics, OrderingResult
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.em import State, TrainingSet, run_em, run_final_iteration
from fastebm_neuro.models.progression.initialization import (
    add_departures,
    add_patterns,
    initialize_state,
    prune_patterns,
)
from fastebm_neuro.models.progression.parameters import normalize_time
from fastebm_neuro.models.rank_samples import RankSamples
from fastebm_neuro.utils.parallel import limit_blas_threads

N_WARM_UP_ITERATIONS = 4  # before patterns are added, which would absorb errors of rough curves


def start_fit(selection: FeatureSelection, options: FitOptions) -> tuple[State, OrderingResult]:
    """Return the state before any iteration, and the quick FastEBM that orders its curves."""
    ranks = np.full(len(selection.is_selected), np.nan)
    ordering = OrderingResult.create_empty(len(selection.z), has_intervals=False)
    if selection.is_selected.any():
        quick = replace(options, draws=50, resamples=0, tolerance=None, as_published=False)
        ordering = fit_fastebm(selection, quick)
        ranks[selection.is_selected] = ordering.ranks.compute_mean()
    return initialize_state(TrainingSet.from_selection(selection), ranks), ordering


def fit_one_order(initial: State, selection: FeatureSelection, seed: int) -> State:
    """Iterate from the result of `start_fit`. If no feature is selected, everyone is unaffected."""
    if not selection.is_selected.any():
        return initial
    data = TrainingSet.from_selection(selection)
    rng = np.random.default_rng(seed)
    with limit_blas_threads():
        state = run_em(initial, data, rng, N_WARM_UP_ITERATIONS)
        state = run_em(add_patterns(state, data, rng), data, rng, N_WARM_UP_ITERATIONS)
        return finish_fit(state, data, rng)


def finish_fit(state: State, data: TrainingSet, rng: np.random.Generator) -> State:
    """Add any further patterns, iterate to convergence, and then free the curves' shapes."""
    state = run_em(add_patterns(state, data, rng), data, rng)
    state = prune_patterns(state, data, rng)
    return run_final_iteration(add_departures(state, data, rng), data, rng)


def fit_refined(selection: FeatureSelection, options: FitOptions) -> OrderingResult:
    initial, quick = start_fit(selection, options)
    state = fit_one_order(initial, selection, options.seed)
    result = rank_events(state, options, compute_scores(state, selection.z))
    diagnostics = quick.diagnostics | result.diagnostics
    return replace(result, diagnostics=diagnostics, merged_groups=quick.merged_groups)


def compute_scores(state: State, z: np.ndarray) -> np.ndarray:
    """Return the mean disease time of each row of signed `z`, from 0 (unaffected) to 1."""
    with limit_blas_threads():
        posterior = run_e_step(state.parameters, Observations.from_scans(z), 2)
    return (normalize_time(posterior.mean_time) * posterior.affected_probability).clip(0, 1)


def rank_events(state: State, options: FitOptions, scores: np.ndarray) -> OrderingResult:
    """Order the features that have an event, in a final `state` of one subtype."""
    assert state.uncertainty
    has_event = np.isfinite(state.parameters.event_times[0])
    times = state.parameters.event_times[0, has_event].astype(float)

    def rank(errors: np.ndarray) -> RankSamples:
        drawn = times + errors[:, has_event[state.parameters.reached]]
        return RankSamples.from_positions(drawn.argsort().argsort())

    draw_rng, resample_rng = np.random.default_rng(options.seed).spawn(2)
    errors = state.uncertainty.draw_posterior(max(options.draws, 1), draw_rng) * bool(options.draws)
    with limit_blas_threads():
        resampled_errors = state.uncertainty.draw_resampled(options.resamples, resample_rng)
    return OrderingResult(
        scores=scores,
        positions=normalize_time(times).clip(0, 1),
        ranks=rank(errors),
        resampled_ranks=rank(resampled_errors) if options.resamples else None,
        diagnostics=Diagnostics(
            draws=options.draws,
            converged=None,
            iterations=len(state.objective),
            log_likelihood=round(state.objective[-1], 3),
        ),
        sort_keys=times,
        progression=state,
    )
