"""Stage single scans on tabulated curves: the stage counts the events before the scan's node."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri, logsumexp, ndtr, softmax

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.linearization import Linearization
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.models.stages import Stages
from fastebm_neuro.models.tabulated.curves import NodePosterior, TabulatedCurves

MISFIT_ALPHA = 1e-5  # of the F test of a scan's Mahalanobis distance
MISFIT_DOF = 15  # that test's denominator degrees of freedom
MAX_RESIDUAL_SDS = 9.0  # of one feature, or of the amplitude
MAX_RMS_RESIDUAL_SDS = 5.5
FREE_TIME_SD_NODES = 10.0  # wide enough to leave a scan's time free in a linearization


@dataclass(frozen=True)
class TabulatedSubtype:
    curves: TabulatedCurves
    event_times: np.ndarray  # (n_modelled_features,) in nodes; infinite if never reached
    event_time_sd: float  # in nodes
    last_stage: int  # the number of events, which the modelled features may only sample

    def compute_event_probability(self) -> np.ndarray:
        """Return the (n_nodes, n_modelled_features) probability that the event has passed."""
        margins = np.arange(len(self.curves.prior))[:, None] - self.event_times
        # A node represents an interval of width 1, which adds a variance of 1/12.
        probability = ndtr(margins / np.sqrt(self.event_time_sd**2 + 1 / 12))
        probability[0] = 0
        return probability

    def compute_stage_probability(self) -> np.ndarray:
        """Return the (n_nodes, n_modelled_features + 1) probability of each number of events."""
        survival = self.compute_event_probability()[:, np.argsort(self.event_times)]
        return np.diff(-survival, prepend=-1, append=0)


@dataclass(frozen=True)
class TabulatedStager:
    """Evaluates each scan independently of the others. Its arguments `z` are not yet signed."""

    subtypes: tuple[TabulatedSubtype, ...]
    shares: np.ndarray  # (n_subtypes,)
    directions: np.ndarray  # by modelled feature: -1 where disease lowers the values
    columns: np.ndarray | None = None  # the indices of the modelled features, if not all
    has_subtypes: bool = False

    @property
    def last_stage(self) -> int:
        return max(subtype.last_stage for subtype in self.subtypes)

    @property
    def steps(self) -> np.ndarray:
        count = len(self.directions)
        return get_evenly_spaced_indices(max(self.last_stage, count) + 1, count + 1)

    @property
    def normal_mean(self) -> np.ndarray:
        return self.subtypes[0].curves.normal_mean

    @property
    def normal_sd(self) -> np.ndarray:
        curves = self.subtypes[0].curves
        return np.sqrt(curves.noise_sd[0] ** 2 + (curves.loadings**2).sum(axis=0))

    def stage(self, z: np.ndarray, noise_ratios: np.ndarray | float = 1) -> Stages:
        """Stage (n_scans, n_features) `z`, given each scan's multiple of the normal variation."""
        values = (z if self.columns is None else z[:, self.columns]) * self.directions
        log_evidence, misfit = np.empty((2, len(z), len(self.subtypes)))
        nodes = [np.empty((len(z), len(subtype.curves.prior))) for subtype in self.subtypes]
        for rows, index, curves, posterior in self._iterate_posteriors(values, noise_ratios):
            log_evidence[rows, index] = posterior.log_evidence
            misfit[rows, index] = _compute_misfit(values[rows], curves, posterior)
            nodes[index][rows] = posterior.probability
        misfit[np.isnan(values).all(axis=1)] = np.nan
        weights = softmax(log_evidence + np.log(self.shares), axis=1)
        joint = np.hstack([weights[:, [index]] * given for index, given in enumerate(nodes)])
        stages = np.vstack([subtype.compute_stage_probability() for subtype in self.subtypes])
        events = np.vstack([subtype.compute_event_probability() for subtype in self.subtypes])
        return Stages(
            probability=joint @ stages,
            event_probability=joint @ events,
            pattern_scores=np.empty((len(z), 0)),
            affected=np.vecdot(weights, np.column_stack([1 - given[:, 0] for given in nodes])),
            misfit=misfit[np.arange(len(z)), weights.argmax(axis=1)],
            log_evidence=logsumexp(log_evidence + np.log(self.shares), axis=1),
            steps=self.steps,
            last_stage=self.last_stage,
            subtypes=weights if self.has_subtypes else None,
        )

    def compute_misfit(self, z: np.ndarray, noise_ratios: np.ndarray) -> np.ndarray:
        return self.stage(z, noise_ratios).misfit

    def compute_stage_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of the fitted participants at each stage, and those stages."""
        shares = [item.curves.prior @ item.compute_stage_probability() for item in self.subtypes]
        return self.shares @ shares, self.steps

    def compute_pattern_leads(self) -> np.ndarray:
        return np.zeros((0, len(self.directions)))

    def standardize(self, z: np.ndarray) -> np.ndarray:
        """Convert `z` to SDs of the unaffected, whom some controls are not; disease is positive."""
        if self.columns is not None:
            return z * np.sign(self.directions.mean() or 1)
        return (z * self.directions - self.normal_mean) / self.normal_sd

    def compute_crossing_times(self, z: np.ndarray) -> np.ndarray:
        raise InputError(
            "Cannot compute crossing times: the model was saved by release 0.2.0 or earlier, "
            "without the uncertainty of its curves. Refit it."
        )

    def linearize(self, z: np.ndarray, noise_ratios: np.ndarray) -> Linearization:
        """Linearize (n_scans, n_modelled_features) `z` at each scan's likeliest node.

        Each scan takes the subtype with the highest evidence, regardless of `shares`.
        """
        values = z * self.directions
        counts = (~np.isnan(z)).sum(axis=1)
        all_curves = [subtype.curves for subtype in self.subtypes]
        factor_count = 1 + max(len(c.timing_patterns) + len(c.loadings) for c in all_curves)
        factors = np.zeros((*z.shape, factor_count))
        trajectory, slope, residuals, precision = np.zeros((4, *z.shape))
        time, mean_square = np.zeros((2, len(z)))
        max_evidence = np.full(len(z), -np.inf)
        for candidates, _, curves, posterior in self._iterate_posteriors(values, noise_ratios):
            is_better = posterior.log_evidence > max_evidence[candidates]
            rows = candidates[is_better]
            max_evidence[rows] = posterior.log_evidence[is_better]
            node = posterior.probability[is_better].argmax(axis=1)
            last_node = len(curves.prior) - 1
            distance = posterior.squared_distance[is_better, node]
            time[rows] = node / last_node
            mean_square[rows] = distance / counts[rows].clip(1)
            trajectory[rows] = curves.trajectory[node]
            slope[rows] = curves.slope[node] * last_node
            residuals[rows] = values[rows] - curves.normal_mean - trajectory[rows]
            dof = curves.degrees_of_freedom
            t_weights = np.minimum((dof + counts[rows]) / (dof + distance), 1)
            precision[rows] = t_weights[:, None] / curves.noise_sd[node] ** 2
            shifts = np.vstack([np.full(z.shape[1], FREE_TIME_SD_NODES), curves.timing_patterns])
            factors[rows] = 0
            factors[rows, :, : len(shifts)] = curves.slope[node, :, None] * shifts.T
            factors[rows, :, factor_count - len(curves.loadings) :] = curves.loadings.T
        residuals[np.isnan(z)] = 0
        precision[np.isnan(z)] = 0
        amplitude_sd = all_curves[0].amplitude_sd
        return Linearization(
            time, mean_square, trajectory, slope, residuals, precision, factors, amplitude_sd
        )

    def _iterate_posteriors(
        self, values: np.ndarray, noise_ratios: np.ndarray | float
    ) -> Iterator[tuple[np.ndarray, int, TabulatedCurves, NodePosterior]]:
        """For each noise ratio and subtype, yield the rows, subtype index, curves and posterior."""
        noise_ratios = np.broadcast_to(noise_ratios, len(values))
        for ratio in np.unique(noise_ratios):
            rows = np.flatnonzero(noise_ratios == ratio)
            for index, subtype in enumerate(self.subtypes):
                curves = subtype.curves.scale_noise(ratio)
                yield rows, index, curves, curves.compute_posterior(values[rows])


def _compute_misfit(
    values: np.ndarray, curves: TabulatedCurves, posterior: NodePosterior
) -> np.ndarray:
    """Return the largest of four statistics at the likeliest node, each divided by its limit."""
    rows = np.arange(len(values))
    node = posterior.probability.argmax(axis=1)
    amplitude = posterior.amplitude[rows, node]
    counts = (~np.isnan(values)).sum(axis=1).clip(1)
    max_distance = counts * fdtri(counts, MISFIT_DOF, 1 - MISFIT_ALPHA)
    variance = (curves.noise_sd[node] * amplitude.clip(1, 2)[:, None]) ** 2
    variance += (curves.loadings**2).sum(axis=0)
    variance += (curves.timing_patterns**2).sum(axis=0) * curves.slope[node] ** 2
    squares = (
        values - curves.normal_mean - amplitude[:, None] * curves.trajectory[node]
    ) ** 2 / variance
    statistics = [
        np.sqrt(posterior.squared_distance[rows, node] / max_distance),
        np.sqrt(np.fmax.reduce(squares, axis=1)) / MAX_RESIDUAL_SDS,
        np.sqrt(np.nansum(squares, axis=1) / counts) / MAX_RMS_RESIDUAL_SDS,
        np.abs(amplitude - 1) / max(curves.amplitude_sd, 0.2) / MAX_RESIDUAL_SDS,
    ]
    return np.fmax.reduce(statistics)
