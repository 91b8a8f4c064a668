"""The event-based model with one order for all people (Young et al. 2015, equation 1).

`stage_priors` broadcasts to shape (n_scans, n_events + 1), and is uniform by default.
"""

import numpy as np
from scipy.special import logsumexp

from fastebm_neuro.models.jit import compile_kernel

N_STARTS = 4
ANNEALING_TEMPERATURES = (2.0, 0.0)
N_SWEEPS_PER_TEMPERATURE = 30
REFRESH_INTERVAL = 20  # sweeps between recomputations of the stage terms from their logarithms
SCANS_PER_LOGARITHM = 16


def _compute_stage_log_likelihoods(log_ratios: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return each stage's log-likelihood relative to stage 0, shape (n_scans, n_events + 1)."""
    return np.pad(log_ratios[:, order].cumsum(1), [(0, 0), (1, 0)])


def compute_log_likelihood(log_ratios: np.ndarray, order: np.ndarray) -> float:
    """Return the log-likelihood of `order` under uniform stages, up to a constant."""
    by_stage = _compute_stage_log_likelihoods(log_ratios, order)
    return float(logsumexp(by_stage, axis=1, b=1 / (len(order) + 1)).sum())


def compute_stage_posteriors(
    log_ratios: np.ndarray, order: np.ndarray, stage_priors: np.ndarray | float = 1
) -> np.ndarray:
    """Return P(stage | scan), shape (n_scans, n_events + 1)."""
    by_stage = _compute_stage_log_likelihoods(log_ratios, order)
    terms = np.exp(np.maximum(by_stage - by_stage.max(1, keepdims=True), -200)) * stage_priors
    return terms / terms.sum(1, keepdims=True)


def sample_orders(
    log_ratios: np.ndarray,
    initial_order: np.ndarray,
    n_sweeps: int,
    rng: np.random.Generator,
    temperature: float = 1.0,
    stage_priors: np.ndarray | float = 1,
) -> np.ndarray:
    """Sample orders by MCMC, shape (n_sweeps, n_events).

    A sweep proposes a swap of each adjacent pair. At `temperature` 0, only improvements are
    accepted.
    """
    n_scans, n_events = log_ratios.shape
    orders = np.empty((n_sweeps, n_events), np.int64)
    order = initial_order.astype(np.int64)
    ratios = np.exp(np.ascontiguousarray(log_ratios.T))
    priors = np.broadcast_to(stage_priors, (n_scans, n_events + 1)).T
    prior_ratios = np.ascontiguousarray(priors[1:] / priors[:-1])
    buffers = np.empty((2, n_scans))
    for start in range(0, n_sweeps, REFRESH_INTERVAL):
        posteriors = compute_stage_posteriors(log_ratios, order, stage_priors)
        terms = np.maximum(np.ascontiguousarray(posteriors.T), 1e-100)
        batch_size = min(REFRESH_INTERVAL, n_sweeps - start)
        thresholds = temperature * rng.logistic(size=(batch_size, n_events - 1))
        _run_sweeps(
            ratios, prior_ratios, terms, terms.sum(0), buffers, thresholds, order, orders[start:]
        )
    return orders


def find_maximum_likelihood_order(log_ratios: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the best of N_STARTS annealing runs, from perturbations of the prevalence order."""
    n_events = log_ratios.shape[1]
    prevalence_ranks = np.argsort(np.argsort(-np.tanh(log_ratios / 2).sum(0)))
    candidates = []
    for start in range(N_STARTS):
        order = np.argsort(prevalence_ranks + rng.normal(0, start * n_events / 16, n_events))
        for temperature in ANNEALING_TEMPERATURES:
            order = sample_orders(log_ratios, order, N_SWEEPS_PER_TEMPERATURE, rng, temperature)[-1]
        candidates.append(order)
    return max(candidates, key=lambda order: compute_log_likelihood(log_ratios, order))


@compile_kernel
def _run_sweeps(
    ratios: np.ndarray,
    prior_ratios: np.ndarray,
    terms: np.ndarray,
    likelihoods: np.ndarray,
    buffers: np.ndarray,
    thresholds: np.ndarray,
    order: np.ndarray,
    orders: np.ndarray,
) -> None:
    """Update `order` in place, and write it to `orders` after each sweep.

    `likelihoods` (n_scans,) is the sum of `terms` (n_stages, n_scans), of which a swap changes one
    row. It is accepted if the log-likelihood gain exceeds `thresholds` (n_sweeps, n_events - 1).
    """
    n_scans = len(likelihoods)
    proposed_term = buffers[0]
    likelihood_ratios = buffers[1]
    for sweep in range(len(thresholds)):
        for step in range(len(order) - 1):
            position = step if sweep % 2 else len(order) - 2 - step
            previous_term = terms[position]
            term = terms[position + 1]
            next_ratios = ratios[order[position + 1]]
            for scan in range(n_scans):
                proposed_term[scan] = (
                    previous_term[scan] * next_ratios[scan] * prior_ratios[position, scan]
                )
                likelihood_ratios[scan] = 1 + (proposed_term[scan] - term[scan]) / likelihoods[scan]
            gain = 0.0
            for start in range(0, n_scans, SCANS_PER_LOGARITHM):
                product = 1.0
                for scan in range(start, min(start + SCANS_PER_LOGARITHM, n_scans)):
                    product *= likelihood_ratios[scan]
                gain += np.log(product)
            if gain > thresholds[sweep, step]:
                for scan in range(n_scans):
                    likelihoods[scan] *= likelihood_ratios[scan]
                    term[scan] = proposed_term[scan]
                order[position], order[position + 1] = order[position + 1], order[position]
        for position in range(len(order)):
            orders[sweep, position] = order[position]
