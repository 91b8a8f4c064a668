"""Stage single scans: which of their regions have passed the event, and how many."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.linearization import FREE_TIME_SD, Linearization
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.e_step import get_fixed_variates, run_e_step
from fastebm_neuro.models.progression.em import State
from fastebm_neuro.models.progression.equations import Cells, Latents, compute_cells
from fastebm_neuro.models.progression.events import compute_crossing_times
from fastebm_neuro.models.progression.m_step import Sample
from fastebm_neuro.models.progression.outliers import Outliers
from fastebm_neuro.models.progression.parameters import (
    NODE_TIMES,
    TIME_SPAN,
    TIMING,
    Parameters,
    normalize_time,
)
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.models.stages import Stages
from fastebm_neuro.utils.parallel import limit_blas_threads
from fastebm_neuro.utils.progress import track_progress

N_DRAWS = 32
EVENT_TIME_ERROR = 55.0  # grid units: the SD common to all event times, with one affected person
CLEAR_BAYES_FACTOR = 3.0  # for a subtype, before the first event or after the last
CHUNK_CELLS = 1 << 17


@dataclass(frozen=True)
class Stager:
    """Evaluates each scan independently of the others. Its arguments `z` are not yet signed."""

    parameters: Parameters
    curve_sds: np.ndarray  # the pointwise standard errors of `parameters.curves`
    directions: np.ndarray  # by modelled feature: -1 where disease lowers the values
    last_stage: int  # the number of events, which `columns` may only sample
    columns: np.ndarray | None = None  # the indices of the modelled features, if not all
    has_subtypes: bool = False

    @classmethod
    def from_state(cls, state: State, directions: np.ndarray) -> "Stager":
        parameters = state.parameters
        curve_sds = np.zeros(parameters.curves.shape)
        if state.uncertainty:
            by_subtype = np.split(state.uncertainty.curve_sds, parameters.n_subtypes)
            curve_sds[:, parameters.reached] = by_subtype
        last_stage = int(np.isfinite(parameters.event_times).any(axis=0).sum())
        return cls(parameters.round(), curve_sds.round(3), directions, last_stage)

    @property
    def event_time_sd(self) -> float:
        return EVENT_TIME_ERROR / (self.parameters.affected_count + 1) ** 0.5

    @property
    def steps(self) -> np.ndarray:
        count = len(self.directions)
        return get_evenly_spaced_indices(max(self.last_stage, count) + 1, count + 1)

    @property
    def normal_mean(self) -> np.ndarray:
        return self.parameters.normal_mean

    @property
    def normal_sd(self) -> np.ndarray:
        return self.parameters.normal_sd

    def stage(self, z: np.ndarray, noise_ratios: np.ndarray | float = 1) -> Stages:
        """Stage (n_scans, n_features) `z`, given each scan's multiple of the normal variation."""
        observations = self._observe(z, noise_ratios)
        chunks = np.array_split(np.arange(len(z)), observations.values.size // CHUNK_CELLS + 1)
        with limit_blas_threads():
            results = [
                self._stage_chunk(observations.select_scans(rows))
                for rows in track_progress(chunks, "Staging")
            ]
        arrays: dict[str, Any] = {
            name: np.concatenate([result[name] for result in results]) for name in results[0]
        }
        if not self.has_subtypes:
            arrays["subtypes"] = None
        return Stages(**arrays, steps=self.steps, last_stage=self.last_stage)

    def compute_misfit(self, z: np.ndarray, noise_ratios: np.ndarray) -> np.ndarray:
        """Return the `misfit` that `stage` gives, in a third of the time."""
        scans = self._observe(z, noise_ratios)
        with limit_blas_threads():
            mode = run_e_step(self.parameters, scans, 2).mode
        return Outliers.from_mode(self.parameters, scans, mode).misfit

    def estimate_event_times(self, z: np.ndarray, noise_ratios: np.ndarray) -> np.ndarray:
        """Return each scan's own (n_scans, n_features) event times in grid units, at its mode."""
        parameters = self.parameters
        scans = self._observe(z, noise_ratios)
        mode = run_e_step(parameters, scans, 2).mode
        lead = _estimate_regional_leads(parameters, scans, compute_cells(parameters, scans, mode))[
            0
        ]
        delays = mode.vector[parameters.layout.patterns].T @ parameters.timing_patterns
        return parameters.event_times[mode.subtype] + delays - lead.T

    def _observe(self, z: np.ndarray, noise_ratios: np.ndarray | float) -> Observations:
        z = z if self.columns is None else z[:, self.columns]
        return Observations.from_scans(z * self.directions, noise_ratios)

    def _stage_chunk(self, scans: Observations) -> dict[str, np.ndarray]:
        """Return the array fields of `Stages`."""
        parameters = self.parameters
        posterior = run_e_step(parameters, scans, N_DRAWS, is_conditional=True)
        affected = posterior.affected_probability
        events, survival = np.zeros((2, *scans.values.shape))
        candidates = np.flatnonzero(affected > 1e-6)
        size = max(CHUNK_CELLS // (len(self.directions) * N_DRAWS), 1)
        for rows in filter(len, np.split(candidates, range(size, len(candidates), size))):
            draws = posterior.draws.select((rows[:, None] * N_DRAWS + np.arange(N_DRAWS)).ravel())
            events[rows], survival[rows] = self._count_events(scans.select_scans(rows), draws)
        survival = np.pad(survival * affected[:, None], [(0, 0), (1, 1)], constant_values=(1, 0))
        scores = posterior.draws.vector[parameters.layout.patterns]
        scores = scores.reshape(len(scores), len(affected), N_DRAWS)
        subtypes = posterior.subtype_probability
        best = subtypes.max(axis=1)
        share = parameters.time_prior.sum(axis=1)[subtypes.argmax(axis=1)]
        is_clear = best * (1 - share) > CLEAR_BAYES_FACTOR * share * (1 - best) + 1e-3
        return {
            "probability": -np.diff(survival),
            "event_probability": events * affected[:, None],
            "pattern_scores": scores.mean(axis=2).T,
            "affected": affected,
            "log_evidence": posterior.log_evidence,
            "misfit": Outliers.from_mode(parameters, scans, posterior.mode).misfit,
            "subtypes": subtypes,
            "has_clear_subtype": (affected > 0.5) & is_clear,
        }

    def _count_events(self, scans: Observations, draws: Latents) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability of each event, and of at least each number of events from 1."""
        parameters = self.parameters.astype(np.float32)
        n_scans, n_features = scans.values.shape
        cells = compute_cells(self.parameters, scans, draws)
        lead, variance = _estimate_regional_leads(parameters, scans, cells)
        margin = cells.time + lead - parameters.event_times[draws.subtype].T
        margin, variance = (x.T.reshape(n_scans, N_DRAWS, n_features) for x in (margin, variance))
        events = ndtr(margin / np.sqrt(variance + self.event_time_sd**2)).mean(axis=1)
        # The stage is at least k if the k-th largest margin exceeds the common error.
        margin += np.sqrt(variance) * get_fixed_variates(n_features, N_DRAWS).T
        ordered = np.sort(margin)[..., ::-1]
        return events, ndtr(ordered / self.event_time_sd).mean(axis=1)

    def compute_stage_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the fitted participants at each stage, and those stages."""
        parameters = self.parameters
        margins = NODE_TIMES[:, None] - np.sort(parameters.event_times)[:, None]
        survival = np.tensordot(parameters.time_prior, ndtr(margins / self.event_time_sd))
        return -np.diff(np.r_[1, survival * (1 - parameters.unaffected_share), 0]), self.steps

    def compute_pattern_leads(self) -> np.ndarray:
        """Return (n_patterns, n_modelled_features) leads, in stages for each unit of score."""
        times = self.parameters.event_times
        time_range = np.ptp(times[np.isfinite(times)]) if self.last_stage else 0
        leads = -self.parameters.timing_patterns * (self.last_stage - 1) / max(time_range, 1)
        return np.where(self.parameters.reached, leads, np.nan)

    def standardize(self, z: np.ndarray) -> np.ndarray:
        """Convert `z` to SDs of the unaffected, whom some controls are not; disease is positive."""
        if self.columns is not None:
            return z * np.sign(self.directions.mean() or 1)
        return (z * self.directions - self.normal_mean) / self.normal_sd

    def compute_crossing_times(self, z: np.ndarray) -> np.ndarray:
        """Return when the curves cross (n_thresholds, n_modelled_features) `z`, with 95% bounds.

        The result has shape (3, n_thresholds, n_subtypes, n_modelled_features). A time that the
        curves do not determine, before the first or after the last scans, is NaN.
        """
        parameters = self.parameters
        increases = (z * self.directions - parameters.normal_mean)[:, None]
        margins = Z_CRITICAL_95 * np.multiply.outer([0, 1, -1], self.curve_sds)
        curves = np.maximum.accumulate(parameters.curves + margins, axis=-1)[:, None]
        curves, increases = np.broadcast_arrays(curves, increases[..., None])
        times = compute_crossing_times(curves, increases[..., 0])
        is_crossed = (times > 0) & np.isfinite(times)
        return np.where(is_crossed & is_crossed[0], normalize_time(times), np.nan)

    def linearize(self, z: np.ndarray, noise_ratios: np.ndarray) -> Linearization:
        return linearize(self.parameters, z * self.directions, noise_ratios)


def _estimate_regional_leads(
    parameters: Parameters, scans: Observations, cells: Cells
) -> tuple[np.ndarray, np.ndarray]:
    """Return the normal posterior of each region's lead on the patterns, given its residual."""
    n_draws = cells.time.shape[1] // len(scans.values)
    is_observed = ~np.isnan(scans.values).repeat(n_draws, axis=0).T
    prior_variance = parameters.variances[TIMING, :, None]
    gain = prior_variance * cells.slope * is_observed / cells.variance
    return gain * cells.residual, prior_variance * (1 - gain * cells.slope).clip(0)


def linearize(parameters: Parameters, values: np.ndarray, noise: np.ndarray) -> Linearization:
    """Linearize at each scan's mode. `values` are signed, and `noise` is by scan."""
    layout = parameters.layout
    scans = Observations.from_scans(values, noise)
    posterior = run_e_step(parameters, scans, 2)
    mode = posterior.mode
    sample = Sample.from_latents(parameters, scans, mode, np.ones(len(values)))
    trajectory, slope = np.exp(-parameters.amplitude_sd * mode.vector[layout.amplitude]) * np.array(
        [sample.trajectory, sample.slope]
    )
    patterns = parameters.height_patterns[..., None] * trajectory
    patterns -= parameters.timing_patterns[..., None] * slope
    residuals = values.T - parameters.normal_mean[:, None] - trajectory
    residuals += np.einsum("kfn,kn->fn", patterns, mode.vector[layout.patterns])
    slope = slope * TIME_SPAN
    factors = [[FREE_TIME_SD * slope], patterns, parameters.loadings[..., None] * noise]
    squares = (sample.residual**2 / sample.variance).sum(axis=0)
    squares += (mode.vector[layout.factors] ** 2).sum(axis=0)
    mean_square = squares / sample.share.sum(axis=0).clip(1)
    return Linearization(
        time=normalize_time(mode.vector[layout.time]).clip(1e-3) * mode.is_affected,
        mean_square=mean_square,
        trajectory=trajectory.T,
        slope=slope.T,
        residuals=np.nan_to_num(residuals.T),
        precision=(sample.share / sample.variance / mean_square.clip(1)).T,
        factors=np.concatenate(factors).T,
        amplitude_sd=parameters.amplitude_sd,
    )
