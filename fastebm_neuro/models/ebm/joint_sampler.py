"""Joint MCMC over the event order, the densities and the stage distribution."""

import math
from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.ebm.densities import EventDensities
from fastebm_neuro.models.ebm.likelihood import (
    compute_stage_posteriors,
    find_maximum_likelihood_order,
    sample_orders,
)
from fastebm_neuro.models.resampling import draw_bootstrap_counts

N_EM_ITERATIONS = 10
N_BURN_IN = 15
N_SWEEPS_PER_UPDATE = 10
PATIENT_STAGE_CONCENTRATION = 1.0  # Dirichlet prior per stage; for controls, this is the total


@dataclass(frozen=True)
class SamplerState:
    order: np.ndarray  # (n_events,)
    log_ratios: np.ndarray  # (n_scans, n_events)
    stage_priors: np.ndarray  # (n_scans, n_events + 1): that of the controls or of the patients


@dataclass(frozen=True)
class JointSampler:
    densities: EventDensities
    is_control: np.ndarray  # (n_scans,)

    def run_burn_in(self, rng: np.random.Generator) -> SamplerState:
        """Fit an independent mixture to each feature by EM, then run N_BURN_IN joint updates."""
        responsibilities = self.densities.initialize_responsibilities(self.is_control)
        unit_weights = np.ones(len(self.is_control))
        for _ in range(N_EM_ITERATIONS):
            log_ratios = self.densities.compute_log_ratios(responsibilities, unit_weights)
            prevalence = self._broadcast_by_group(
                responsibilities[~self.is_control].mean(0).clip(0.01, 0.99),
                responsibilities[self.is_control].mean(0).clip(0.01, 0.3),
            )
            responsibilities = 1 / (1 + (1 - prevalence) / prevalence * np.exp(-log_ratios))
        n_scans, n_events = log_ratios.shape
        order = find_maximum_likelihood_order(log_ratios, rng)
        state = SamplerState(order, log_ratios, np.ones((n_scans, n_events + 1)))
        for _ in range(N_BURN_IN):
            state, _orders = self._update_state(state, unit_weights, unit_weights, rng)
        return state

    def sample_posterior(
        self, state: SamplerState, n_draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return orders (n_draws, n_events). A Bayesian bootstrap varies the densities."""
        unit_counts = np.ones(len(self.is_control))
        batches = []
        for _ in range(math.ceil(n_draws / N_SWEEPS_PER_UPDATE)):
            weights = rng.exponential(size=len(unit_counts))
            state, orders = self._update_state(state, weights, unit_counts, rng)
            batches.append(orders)
        return np.vstack(batches)[:n_draws]

    def sample_bootstrap(
        self, state: SamplerState, n_resamples: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return orders (n_resamples, n_events) for bootstrap resamples of the participants.

        Unlike the posterior, intervals from these allow for a misspecified model.
        """
        orders = []
        for _ in range(n_resamples):
            counts = draw_bootstrap_counts(len(self.is_control), rng)
            state, _orders = self._update_state(state, counts, counts, rng)
            orders.append(state.order)
        return np.array(orders)

    def _update_state(
        self,
        state: SamplerState,
        density_weights: np.ndarray,
        counts: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[SamplerState, np.ndarray]:
        """Run one update; return the new state and its orders (N_SWEEPS_PER_UPDATE, n_events).

        Scans have `density_weights` in the densities, and multiplicities `counts` elsewhere.
        """
        posteriors = compute_stage_posteriors(state.log_ratios, state.order, state.stage_priors)
        n_scans, n_stages = posteriors.shape
        stages = (posteriors.cumsum(1)[:, :-1] < rng.random((n_scans, 1))).sum(1)
        sorted_rows = np.argsort(stages + rng.random(n_scans))
        sorted_rows = sorted_rows[((stages > 0) | ~self.is_control)[sorted_rows]]
        # Given the order of the scans, each event can move to any position among them.
        evidence = self.densities.compute_split_evidence(sorted_rows, counts)
        splits = (evidence + rng.gumbel(size=evidence.shape)).argmax(0)
        order = np.argsort(splits + rng.random(len(splits)))
        has_occurred = stages[:, None] > np.argsort(state.order)
        has_occurred[sorted_rows] = np.arange(len(sorted_rows))[:, None] >= splits
        log_ratios = self.densities.compute_log_ratios(has_occurred, density_weights)
        stages = has_occurred.sum(1)

        def draw_stage_prior(in_group: np.ndarray, concentration: float) -> np.ndarray:
            stage_counts = np.bincount(stages[in_group], counts[in_group], n_stages)
            return rng.dirichlet(stage_counts + concentration) + 1e-9

        stage_priors = self._broadcast_by_group(
            draw_stage_prior(~self.is_control, PATIENT_STAGE_CONCENTRATION),
            draw_stage_prior(self.is_control, PATIENT_STAGE_CONCENTRATION / n_stages),
        )
        # A scan that is certainly at the first or last stage carries no information on the order.
        is_intermediate = posteriors[:, 1:-1].sum(1) > 1e-4
        rows = np.repeat(np.arange(n_scans), counts.astype(int) * is_intermediate)
        orders = sample_orders(
            log_ratios[rows], order, N_SWEEPS_PER_UPDATE, rng, stage_priors=stage_priors[rows]
        )
        return SamplerState(orders[-1], log_ratios, stage_priors), orders

    def _broadcast_by_group(self, patient_row: np.ndarray, control_row: np.ndarray) -> np.ndarray:
        """Return the row of each scan's group, shape (n_scans, len(patient_row))."""
        return np.where(self.is_control[:, None], control_row, patient_row)
