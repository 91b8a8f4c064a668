"""When the curves cross a level, and the uncertainty of the event times."""

from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.constants import ADVANCED_SCAN_FRACTION
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.curves import CurveFit
from fastebm_neuro.models.progression.m_step import Sample
from fastebm_neuro.models.progression.parameters import GRID, Parameters

MAX_INFLATION = 5.0


def compute_crossing_times(curves: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return when (..., len(GRID)) curves reach (...) levels; infinity if they never do."""
    index = (curves < levels[..., None]).sum(axis=-1)
    above = index.clip(1, len(GRID) - 1)[..., None]
    lower = np.take_along_axis(curves, above - 1, axis=-1)[..., 0]
    upper = np.take_along_axis(curves, above, axis=-1)[..., 0]
    fraction = ((levels - lower) / (upper - lower).clip(1e-9)).clip(0, 1)
    return np.where(index < len(GRID), above[..., 0] - 1 + fraction, np.inf)


def weigh_advanced_times(
    parameters: Parameters, observations: Observations, affected: Sample
) -> np.ndarray:
    """Return the distribution on the grid of the most advanced affected first scans."""
    is_first = (observations.years[affected.rows] == 0) & affected.share.any(axis=0)
    time = np.sort(affected.latents.vector[parameters.layout.time, is_first])
    advanced = time[int((1 - ADVANCED_SCAN_FRACTION) * len(time)) :]
    counts = np.bincount(advanced.round().clip(0, GRID[-1]).astype(int), minlength=len(GRID))
    return (counts / counts.sum()).astype(GRID.dtype)


def compute_event_times(curves: np.ndarray, advanced: np.ndarray) -> np.ndarray:
    levels = curves @ advanced
    return np.where(levels > 0, compute_crossing_times(curves, levels / 2), np.inf)


def compute_subtype_event_times(curves: np.ndarray, advanced: np.ndarray) -> np.ndarray:
    """A feature has no event in a subtype where it makes under a fifth of its largest rise."""
    levels = curves @ advanced
    return np.where(5 * levels > levels.max(axis=0), compute_event_times(curves, advanced), np.inf)


@dataclass(frozen=True)
class EventUncertainty:
    """Errors of the reached curves' event times, by subtype and then feature, in grid units.

    Attributes
    ----------
    influence : (n_people, n_curves)
        How far each participant moves the estimate.
    candidate_errors, candidate_probability : (n_curves, n_candidates)
        The posterior over the library of logistic curves.
    bias_sd : (n_curves,)
        Of the error that the shrinkage of the departures leaves.
    curve_sds : (n_curves, len(GRID))
        The pointwise standard errors of the curves themselves.
    """

    influence: np.ndarray
    candidate_errors: np.ndarray
    candidate_probability: np.ndarray
    bias_sd: np.ndarray
    curve_sds: np.ndarray

    @classmethod
    def from_fit(
        cls,
        parameters: Parameters,
        observations: Observations,
        affected: Sample,
        fit: CurveFit,
        advanced: np.ndarray,
        n_draws: int,
    ) -> "EventUncertainty":
        reached = parameters.reached
        n_curves = len(fit.curves)
        times = compute_event_times(fit.curves, advanced)
        near_event = (1 - np.abs(GRID - times[:, None])).clip(0)
        # The secant over the middle of the rise is stabler than the slope at one point.
        levels = fit.curves @ advanced
        span = np.subtract(*(compute_crossing_times(fit.curves, s * levels) for s in (0.75, 0.25)))
        sensitivity = (advanced / 2 - near_event) * (2 * span / levels)[:, None]
        direction = np.linalg.solve(fit.gram, fit.basis @ sensitivity[..., None])
        response = (direction.swapaxes(1, 2) @ fit.basis)[:, 0]

        curve = np.arange(reached.sum())[:, None] + reached.sum() * affected.latents.subtype
        leverage = response[curve, affected.time[reached].round().astype(int)]
        leverage *= (affected.weight * affected.gain)[reached]
        influence = leverage * affected.residual[reached]
        n_people = len(observations.visit_counts)
        person = observations.person[affected.rows]

        def sum_by(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
            sums = np.bincount((group * n_curves + curve).ravel(), values.ravel(), count * n_curves)
            return sums.reshape(count, n_curves)

        # The curves were fitted as if the latent variables were known. By Louis's identity, the
        # scatter between a participant's draws is the information that this overstates.
        draw = person * n_draws + affected.columns % n_draws
        complete = n_draws * (sum_by(draw, influence, n_people * n_draws) ** 2).sum(axis=0)
        influence = sum_by(person, influence, n_people)
        # Shrinkage leaves a bias, which the ridge posterior's variance holds and resamples do not.
        posterior_variance = np.vecdot(response, sensitivity).clip(1e-9)
        bias_variance = (posterior_variance - complete).clip(0)
        inflation = (complete / ((influence**2).sum(axis=0) + 1e-12)).clip(1, MAX_INFLATION)
        # Who is sampled also sets the typical pattern and amplitude at each time.
        scores = affected.latents.vector[parameters.layout.patterns]
        deviation = affected.trajectory * np.log(affected.gain)
        deviation -= affected.slope * (parameters.timing_patterns.T @ scores)
        sampling = sum_by(person, leverage * deviation[reached], n_people)
        influence = inflation * influence + sampling

        probability = fit.candidate_probability
        errors = compute_event_times(fit.prior.library[0], advanced)
        errors = (errors - (probability @ errors)[:, None]) * np.sqrt(inflation)[:, None]
        # The band has the shape of the ridge posterior's, and the size of the event time's error.
        variance = (influence**2).sum(axis=0) + np.vecdot(probability, errors**2) + bias_variance
        band = (fit.basis * np.linalg.solve(fit.gram, fit.basis)).sum(axis=1)
        band *= (variance / posterior_variance)[:, None]
        return cls(influence, errors, probability, np.sqrt(bias_variance), np.sqrt(band.clip(0)))

    def select_curves(self, indices: np.ndarray) -> "EventUncertainty":
        influence, *others = vars(self).values()
        return EventUncertainty(influence[:, indices], *(array[indices] for array in others))

    def draw_posterior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, n_curves) errors under the curves' posterior, given the latent times."""
        n_curves, n_candidates = self.candidate_probability.shape
        # With the distributions laid end to end, one search serves them all.
        cumulative = self.candidate_probability.cumsum(axis=1, dtype=float)
        cumulative = cumulative / cumulative[:, -1:] + np.arange(n_curves)[:, None]
        positions = np.arange(n_curves)[:, None] + rng.uniform(size=(n_curves, count))
        candidates = np.searchsorted(cumulative.ravel(), positions).T % n_candidates
        bias = self.bias_sd * rng.standard_normal((count, n_curves))
        return self.candidate_errors[np.arange(n_curves), candidates] + bias

    def draw_resampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Likewise, over resamples of the participants, each with one posterior draw."""
        n_people = len(self.influence)
        counts = rng.multinomial(n_people, np.full(n_people, 1 / n_people), count)
        return (counts - 1) @ self.influence + self.draw_posterior(count, rng)
