"""Integrate over a participant's state: a subtype and a node of disease time, or "unaffected".

The states that have weight are found by walking outward from a first guess in each subtype.
"""

from typing import NamedTuple

import numpy as np

from fastebm_neuro.models.jit import compile_driver, compile_subroutine, inline_subroutine
from fastebm_neuro.models.observations import ScanArrays
from fastebm_neuro.models.progression.equations import load_vector, store_vector
from fastebm_neuro.models.progression.laplace import (
    Workspace,
    find_mode,
    predict_mode_shift,
    solve_transposed,
)
from fastebm_neuro.models.progression.parameters import KernelParameters

NEGLIGIBLE_LOG_WEIGHT = 4.0  # below the best state's; the walk stops there
HOPELESS_LOG_WEIGHT = 25.0  # likewise; such a state is not refined


class Variates(NamedTuple):
    normal: np.ndarray  # (n_rows, n_draws); a participant takes one row for each latent variable
    first_rows: np.ndarray  # (n_people,) into `normal`
    uniform: np.ndarray  # (n_people,) the offset of the systematic sample of states


class Results(NamedTuple):
    """States are by subtype and then node, and the last is "unaffected"."""

    log_weights: np.ndarray  # (n_people, n_states)
    modes: np.ndarray  # (n_scans, n_subtypes + 1, n_latents): each subtype's, from a first guess
    states: np.ndarray  # (n_people, 1 + n_draws): the likeliest, and then those drawn
    vectors: np.ndarray  # (n_scans, 1 + n_draws, n_latents) likewise


@compile_driver
def integrate_people(
    model: KernelParameters,
    scans: ScanArrays,
    unaffected_prior: np.ndarray,
    is_conditional: bool,
    variates: Variates,
    results: Results,
    vectors: np.ndarray,
    factors: np.ndarray,
    work: Workspace,
) -> None:
    """Fill `results`. If `is_conditional`, the unaffected state is not drawn.

    `vectors` and `factors` have room for each state's mode and Hessian factor.
    """
    n_states = results.log_weights.shape[1]
    for person, first_row in enumerate(scans.first_rows):
        rows = slice(first_row, first_row + scans.visit_counts[person])
        size = model.pace_index + (1 + scans.visit_counts[person] if model.rate else 0)
        log_weights = results.log_weights[person]
        modes = results.modes[rows]
        _search_states(
            model,
            scans,
            person,
            size,
            unaffected_prior[person],
            modes,
            log_weights,
            vectors,
            factors,
            work,
        )
        states = results.states[person]
        states[0] = log_weights.argmax()
        store_vector(model, vectors[states[0]], results.vectors[rows, 0])
        _draw_states(log_weights[: n_states - is_conditional], variates.uniform[person], states[1:])
        for draw, state in enumerate(states[1:]):
            for k in range(size):
                work.step[k] = variates.normal[variates.first_rows[person] + k, draw]
            solve_transposed(factors[state], size, work.step)
            for k in range(size):
                work.step[k] += vectors[state, k]
            store_vector(model, work.step, results.vectors[rows, 1 + draw])


@inline_subroutine
def _search_states(
    model: KernelParameters,
    scans: ScanArrays,
    person: int,
    size: int,
    unaffected_prior: float,
    modes: np.ndarray,
    log_weights: np.ndarray,
    vectors: np.ndarray,
    factors: np.ndarray,
    work: Workspace,
) -> None:
    """Set each relevant state's log weight, mode and Hessian factor, and update `modes`."""
    n_subtypes, n_nodes = model.log_time_prior.shape
    spacing = model.node_times[1] - model.node_times[0]
    best = -np.inf
    # Subtype -1 is "unaffected", whose only state has index -1.
    for subtype in range(-1, n_subtypes if unaffected_prior < 1 else 0):
        lowest = max(subtype * n_nodes, -1)
        highest = subtype * n_nodes + n_nodes - 1
        position = np.rint((modes[0, subtype, 0] - model.node_times[0]) / spacing)
        state = start = peak = min(lowest + int(max(position, 0)), highest)
        load_vector(model, modes[:, subtype], vectors[state])
        direction = 1
        log_weights[state] = np.inf  # so that the first state is not extrapolated
        while True:
            if log_weights[state] >= log_weights[peak] - NEGLIGIBLE_LOG_WEIGHT:
                log_prior = np.log(unaffected_prior)
                if subtype >= 0:
                    log_prior = (
                        np.log1p(-unaffected_prior) + model.log_time_prior[subtype, state - lowest]
                    )
                log_weights[state] = log_prior + find_mode(
                    model,
                    scans,
                    person,
                    subtype,
                    model.node_times[state - lowest],
                    best - HOPELESS_LOG_WEIGHT - log_prior,
                    vectors[state, :size],
                    factors[state],
                    work,
                )
            best = max(best, log_weights[state])
            peak = state if log_weights[state] > log_weights[peak] else peak
            # Walk on from a state that has weight or is the subtype's best; later times first.
            threshold = min(best - NEGLIGIBLE_LOG_WEIGHT, log_weights[peak])
            if direction > 0 and (log_weights[state] < threshold or state == highest):
                direction = -1
                state = start
            if direction < 0 and (log_weights[state] < threshold or state == lowest):
                break
            _extrapolate_state(
                model, state, direction, size, log_weights, vectors, factors, work.step
            )
            state += direction
        store_vector(model, vectors[peak], modes[:, subtype])


@compile_subroutine
def _extrapolate_state(
    model: KernelParameters,
    state: int,
    direction: int,
    size: int,
    log_weights: np.ndarray,
    vectors: np.ndarray,
    factors: np.ndarray,
    shift: np.ndarray,
) -> None:
    """Fill in the next state in `direction`, as if the posterior were normal about `state`."""
    subtype, node = divmod(state, len(model.node_times))
    step = model.node_times[node + direction] - model.node_times[node]
    force = step / model.time_sd**2
    predict_mode_shift(factors[state], size, force, shift)
    change = force * (vectors[state, 0] - model.node_times[node] + (shift[0] - step) / 2)
    change += model.log_time_prior[subtype, node + direction] - model.log_time_prior[subtype, node]
    log_weights[state + direction] = log_weights[state] + change
    for row in range(size):
        vectors[state + direction, row] = vectors[state, row] + shift[row]
        for column in range(row + 1):
            factors[state + direction, row, column] = factors[state, row, column]


@compile_subroutine
def _draw_states(log_weights: np.ndarray, offset: float, states: np.ndarray) -> None:
    """Fill `states` by systematic sampling, with an `offset` between 0 and 1."""
    peak = log_weights[log_weights.argmax()]
    total = 0.0
    for log_weight in log_weights:
        total += np.exp(log_weight - peak) if log_weight > -np.inf else 0.0
    state = -1
    cumulative = 0.0
    for draw in range(len(states)):
        while cumulative < total * (draw + offset) / len(states):
            state += 1
            cumulative += np.exp(log_weights[state] - peak) if log_weights[state] > -np.inf else 0.0
        states[draw] = state
