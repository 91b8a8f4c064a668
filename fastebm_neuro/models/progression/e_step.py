"""The E step: each participant's posterior, by quadrature over time and Laplace's method."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.equations import Latents
from fastebm_neuro.models.progression.guess import guess_modes
from fastebm_neuro.models.progression.laplace import allocate_workspace
from fastebm_neuro.models.progression.parameters import NODE_TIMES, Parameters
from fastebm_neuro.models.progression.quadrature import Results, Variates, integrate_people

MAX_WARM_START_DISTANCE = 25.0  # in time from the first guess; further may be a poor local mode


@dataclass(frozen=True)
class Posterior:
    """Latent vectors are stored by scan, each with that scan's visit factor.

    Attributes
    ----------
    log_evidence : (n_people,)
    affected_probability : (n_people,)
    state_probability : (n_people, n_subtypes, len(NODE_TIMES))
        Given that the participant is affected.
    mode : Latents of n_scans
    draws : Latents of n_scans * n_draws, with each scan's draws together
    subtype_modes : (n_scans, n_subtypes + 1, n_latents)
        The mode in each subtype, and last if unaffected. They can start the next E step.
    """

    log_evidence: np.ndarray
    affected_probability: np.ndarray
    state_probability: np.ndarray
    mode: Latents
    draws: Latents
    subtype_modes: np.ndarray

    @property
    def n_draws(self) -> int:
        return len(self.draws.subtype) // len(self.mode.subtype)

    @property
    def mean_time(self) -> np.ndarray:
        """(n_people,) of the first scan, given that the participant is affected."""
        return self.state_probability.sum(axis=1) @ NODE_TIMES

    @property
    def subtype_probability(self) -> np.ndarray:
        return self.state_probability.sum(axis=2)


def run_e_step(
    parameters: Parameters,
    observations: Observations,
    n_draws: int,
    *,
    unaffected_prior: np.ndarray | None = None,
    is_conditional: bool = False,
    rng: np.random.Generator | None = None,
    warm_start: np.ndarray | None = None,
) -> Posterior:
    """Compute each participant's posterior, with an even number `n_draws` of draws.

    Parameters
    ----------
    unaffected_prior : (n_people,)
        By default, the share in the fitted cohort.
    is_conditional
        Whether to draw from the affected states alone.
    rng
        For fitting. Without it, every participant gets the same variates, so that the result does
        not depend on the batch.
    warm_start
        An earlier posterior's `subtype_modes`.
    """
    model = parameters.kernel_parameters
    n_people = len(observations.visit_counts)
    n_latents = parameters.layout.pace + (2 if parameters.rate else 0)
    if unaffected_prior is None:
        unaffected_prior = np.full(n_people, parameters.unaffected_share)
    modes = guess_modes(parameters, observations, n_latents, unaffected_prior < 1)
    if warm_start is not None:
        is_near = np.abs(warm_start - modes)[..., :1] < MAX_WARM_START_DISTANCE
        modes = np.where(is_near, warm_start, modes)
    results = Results(
        log_weights=np.full((n_people, model.log_time_prior.size + 1), -np.inf),
        modes=modes,
        states=np.empty((n_people, 1 + n_draws), int),
        vectors=np.empty((len(observations.person), 1 + n_draws, n_latents), np.float32),
    )
    variates = _draw_variates(n_latents + observations.visit_counts, n_draws, rng)
    work = allocate_workspace(parameters, observations)
    prior = unaffected_prior.astype(float)
    n_states = results.log_weights.shape[1]
    size = len(work.jacobian)
    integrate_people(
        model,
        observations.arrays,
        prior,
        is_conditional,
        variates,
        results,
        np.zeros((n_states, size)),
        np.zeros((n_states, size, size)),
        work,
    )

    peak = results.log_weights[:, :-1].max(axis=1, initial=-1e30, keepdims=True)
    conditional = np.exp(np.maximum(results.log_weights[:, :-1] - peak, -60, dtype=np.float32))
    total = conditional.sum(axis=1, keepdims=True)
    conditional /= total
    log_evidence = np.logaddexp((peak + np.log(total))[:, 0], results.log_weights[:, -1])
    state_probability = np.zeros((n_people, *parameters.time_prior.shape), np.float32)
    state_probability[..., :: parameters.node_stride] = conditional.reshape(
        n_people, *model.log_time_prior.shape
    )
    subtype = results.states[observations.person] // len(model.node_times)

    def collect(columns: slice) -> Latents:
        vector = results.vectors[:, columns].reshape(-1, n_latents).T
        index = subtype[:, columns].ravel()
        return Latents(vector.copy(), index % parameters.n_subtypes, index < parameters.n_subtypes)

    return Posterior(
        log_evidence=log_evidence,
        affected_probability=(1 - np.exp(results.log_weights[:, -1] - log_evidence)).clip(0),
        state_probability=state_probability,
        mode=collect(slice(1)),
        draws=collect(slice(1, None)),
        subtype_modes=results.modes,
    )


def _draw_variates(sizes: np.ndarray, n_draws: int, rng: np.random.Generator | None) -> Variates:
    """Draw antithetic pairs, for participants with at most `sizes` latent variables."""
    if rng:
        normal = rng.standard_normal((sizes.sum(), n_draws // 2))
        first_rows = sizes.cumsum() - sizes
        uniform = rng.uniform(0.001, 0.999, len(sizes))
    else:
        normal = get_fixed_variates(sizes.max(initial=1), n_draws // 2)
        first_rows = np.zeros_like(sizes)
        uniform = np.full(len(sizes), 0.5)
    return Variates(np.dstack([normal, -normal]).reshape(-1, n_draws), first_rows, uniform)


@cache
def get_fixed_variates(n_rows: int, count: int) -> np.ndarray:
    """Return (n_rows, count) variates. Each `count` rows are exactly white, unlike a sample."""
    blocks = np.random.default_rng(0).standard_normal((-(-n_rows // count), count, count))
    return np.sqrt(count) * np.linalg.qr(blocks)[0].reshape(-1, count)[:n_rows]
