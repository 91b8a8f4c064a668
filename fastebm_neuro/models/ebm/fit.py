"""Fit the likelihood-based methods gmm, kde and mallows."""

from dataclasses import replace

import numpy as np

from fastebm_neuro.models.convergence import MAX_R_HAT, compute_r_hat
from fastebm_neuro.models.ebm.densities import EventDensities, find_informative_scans
from fastebm_neuro.models.ebm.dirichlet import sample_clusters
from fastebm_neuro.models.ebm.joint_sampler import JointSampler, SamplerState
from fastebm_neuro.models.ebm.likelihood import compute_stage_posteriors
from fastebm_neuro.models.ebm.mallows import compute_mean_codes, sample_mallows
from fastebm_neuro.models.feature_selection import FeatureSelection
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.ordering_result import OrderingResult
from fastebm_neuro.models.rank_samples import RankSamples
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.utils.parallel import map_parallel

N_CHAINS = 2
MIN_DRAWS = 8
N_WARM_START_SAMPLES = 10
MAX_SPREAD_SAMPLES = 150  # in each chain


def fit_event_based(
    selection: FeatureSelection, options: FitOptions, density_kind: str
) -> OrderingResult:
    """Fit the event-based model with "gmm" or "kde" densities."""
    sampler, state, rng = initialize_sampler(selection, options, density_kind)
    n_samples = _get_samples_per_chain(options)
    chains = np.array([sampler.sample_posterior(state, n_samples, rng) for _ in range(N_CHAINS)])
    return _summarize_chains(sampler, state, chains, options.resamples, rng)


def fit_mallows(selection: FeatureSelection, options: FitOptions) -> OrderingResult:
    """Fit the generalised Mallows event-based model with Gaussian densities."""
    sampler, state, rng = initialize_sampler(selection, options, "gmm")
    chains, spread = _run_mallows_chains(
        state, _get_samples_per_chain(options), rng, options.n_jobs
    )
    result = _summarize_chains(sampler, state, chains, options.resamples, rng)
    resampled_ranks = result.resampled_ranks
    if resampled_ranks:
        # The Mallows samples treat the densities as known, and the bootstrap assumes one order for
        # all people. The intervals pool both.
        positions = np.argsort(np.vstack(list(chains)), axis=1)
        rows = get_evenly_spaced_indices(len(positions), options.resamples)
        mallows_ranks = RankSamples.from_positions(positions[rows])
        resampled_ranks = RankSamples.concatenate([resampled_ranks, mallows_ranks])
    return replace(result, resampled_ranks=resampled_ranks, mallows_spread=spread)


def estimate_mallows_spread(selection: FeatureSelection, options: FitOptions) -> np.ndarray:
    """Return the `mallows_spread` alone, which needs shorter chains than the order does."""
    _, state, rng = initialize_sampler(selection, options, "gmm")
    n_samples = min(_get_samples_per_chain(options), MAX_SPREAD_SAMPLES)
    return _run_mallows_chains(state, n_samples, rng, options.n_jobs)[1]


def initialize_sampler(
    selection: FeatureSelection, options: FitOptions, density_kind: str
) -> tuple[JointSampler, SamplerState, np.random.Generator]:
    """Return the sampler, its state after burn-in, and the generator with which to continue."""
    rng = np.random.default_rng(options.seed)
    z = selection.z[:, selection.is_selected | options.as_published]
    densities = EventDensities.from_zscores(z, selection.is_control, density_kind)
    sampler = JointSampler(densities, selection.is_control)
    return sampler, sampler.run_burn_in(rng), rng


def _get_samples_per_chain(options: FitOptions) -> int:
    return max(options.draws, MIN_DRAWS) // N_CHAINS


def _summarize_chains(
    sampler: JointSampler,
    state: SamplerState,
    chains: np.ndarray,
    n_resamples: int,
    rng: np.random.Generator,
) -> OrderingResult:
    """Summarise the orders in `chains` (n_chains, n_samples, n_events), and run the bootstrap."""
    positions = np.argsort(chains, axis=2)
    ranks = RankSamples.from_positions(np.vstack(list(positions)))
    r_hat = compute_r_hat(positions)
    mean_ranks = ranks.compute_mean()
    order = np.argsort(mean_ranks)
    stage_posteriors = compute_stage_posteriors(state.log_ratios, order, state.stage_priors)
    resampled_ranks = None
    if n_resamples:
        orders = sampler.sample_bootstrap(state, n_resamples, rng)
        resampled_ranks = RankSamples.from_positions(np.argsort(orders, axis=1))
    return OrderingResult(
        scores=stage_posteriors @ np.linspace(0, 1, len(order) + 1),
        positions=(np.argsort(order) + 0.5) / len(order),
        ranks=ranks,
        resampled_ranks=resampled_ranks,
        sort_keys=mean_ranks,
        diagnostics={"draws": len(ranks), "r_hat": r_hat, "converged": r_hat <= MAX_R_HAT},
        stage_posteriors=stage_posteriors,
    )


def _run_mallows_chains(
    state: SamplerState, n_samples: int, rng: np.random.Generator, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return central orders (n_chains, n_samples, n_events) and `OrderingResult.mallows_spread`."""
    is_informative = find_informative_scans(state.log_ratios)
    log_ratios = state.log_ratios[is_informative]
    log_priors = np.log(state.stage_priors[is_informative])

    def run_chain(chain_rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        # A model with one theta for all positions mixes much faster, and gives the initial state.
        labels = np.zeros(len(log_ratios))
        initial = sample_clusters(log_ratios, labels, N_WARM_START_SAMPLES, 0, chain_rng)
        initial_order = np.argsort(initial.ranks[-1, 0])
        orders, thetas = sample_mallows(
            log_ratios, log_priors, initial_order, initial.thetas[-1], 2 * n_samples, chain_rng
        )
        return orders[n_samples:], thetas[n_samples:]  # the first half is burn-in

    chains = map_parallel(run_chain, rng.spawn(N_CHAINS), "Sampling orders", n_jobs)
    central_orders = np.array([orders for orders, _ in chains])
    pooled_thetas = np.vstack([thetas for _, thetas in chains])
    skip_quantiles = np.quantile(compute_mean_codes(pooled_thetas), [0.5, 0.025, 0.975], axis=0)
    return central_orders, np.vstack([np.median(pooled_thetas, axis=0), skip_quantiles]).T
