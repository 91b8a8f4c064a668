"""Tabulated curves on a scale of years: participants' years, forecasts and simulated trials."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.longitudinal import PersonEstimates, TrialArms
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.tabulated.visits import N_NONLINEAR, PACE, YEAR, VisitModel

BATCH_CELLS = 1 << 16
MIN_STATE_PROBABILITY = 0.01  # a forecast omits a less probable state, affected or unaffected
PRIOR_SD_MULTIPLE = 3.0  # of the SD of the year that single scans give
MIN_PRIOR_SD_FRACTION = 0.05  # of the range of years
# These three determine the random stream, and so the trial tables of saved models.
N_TRIAL_BATCHES = 20
TRIAL_BATCH_CELLS = 30_000
MAX_TRIAL_BATCH_SIZE = 1000


@dataclass(frozen=True)
class TabulatedCourse:
    """Values are signed z-scores. Years count from the first event, at a typical pace."""

    model: VisitModel
    interval_scales: tuple[float, float]  # of forecasts, for the unaffected and the affected

    @property
    def affected_share(self) -> float:
        return float(self.model.curves.prior[1:].sum())

    def compute_typical_values(self, years: np.ndarray) -> np.ndarray:
        """Return the (len(years), n_features) values of a typical participant."""
        curves = self.model.curves
        return curves.normal_mean + self.model.interpolate(curves.trajectory, years)

    def compute_rates(self, years: np.ndarray) -> np.ndarray:
        """Return the (len(years), n_features) rise per year."""
        return self.model.compute_rates(years)

    def estimate_scan_years(self, values: np.ndarray) -> np.ndarray:
        """Return the years that each affected scan gives by itself, under a uniform prior."""
        count = len(self.model.node_years) - 1
        curves = replace(self.model.curves, prior=np.r_[1e-300, np.full(count, 1 / count)])
        return curves.compute_posterior(values).probability @ self.model.node_years

    def estimate_people(self, scans: Observations) -> PersonEstimates:
        """The years and paces are NaN where `affected_probability` is at most 0.5."""
        model = self.model
        affected, prior = self._compute_priors(scans)
        time = scans.years - _average_by_person(scans, scans.years)[scans.person]
        years, years_sd = np.full((2, len(time)), np.nan)
        pace, pace_variance = np.full((2, len(affected)), np.nan)
        for people, rows in _iterate_batches(scans, affected > 0.5):
            posterior = model.solve(
                scans.values[rows], time[rows], scans.noise_scale[rows], prior[:, people]
            )
            covariance = posterior.factor_covariance[:, [YEAR, PACE]][..., [YEAR, PACE]]
            pace[people] = np.exp(model.log_pace_sd * posterior.factors[:, PACE])
            pace_variance[people] = posterior.factor_covariance[:, PACE, PACE]
            prior_mean, prior_sd = prior[:, people, None]
            elapsed = pace[people, None] * time[rows]
            years[rows] = prior_mean + prior_sd * posterior.factors[:, [YEAR]] + elapsed
            gradient = np.dstack(np.broadcast_arrays(prior_sd, model.log_pace_sd * elapsed))
            years_sd[rows] = np.sqrt(np.vecdot(gradient @ covariance, gradient))
        return PersonEstimates(
            years=years,
            years_sd=years_sd,
            pace=pace,
            pace_sd=pace * model.log_pace_sd * np.sqrt(pace_variance),  # by the delta method
            pace_information=(1 - pace_variance).clip(1e-6),
            affected_probability=affected,
            is_stalled=np.zeros(len(affected), bool),
            is_inconsistent=np.zeros(len(affected), bool),
        )

    def forecast(self, scans: Observations, years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predict a scan (n_people,) `years` after each participant's first.

        Returns its (n_people, n_features) mean and the half-width of its 95% interval.
        """
        affected, affected_prior = self._compute_priors(scans)
        unaffected_prior = np.tile([[-np.inf], [0]], len(years))
        extended = scans.append_visit(years)
        extended.values[extended.last_rows] = np.nan
        time = extended.years - _average_by_person(scans, scans.years)[extended.person]
        moments = np.zeros((3, len(years), scans.values.shape[1]))
        for weight, prior in [(1 - affected, unaffected_prior), (affected, affected_prior)]:
            for people, rows in _iterate_batches(extended, weight > MIN_STATE_PROBABILITY):
                mean, variance = self.model.solve(
                    extended.values[rows], time[rows], extended.noise_scale[rows], prior[:, people]
                ).predict_last_visit()
                powers = np.array([np.ones_like(mean), mean, mean**2 + variance])
                moments[:, people] += weight[people, None] * powers
        mean, mean_square = moments[1:] / moments[0]
        scale = np.interp(affected, [0, 1], self.interval_scales)[:, None]
        return mean, Z_CRITICAL_95 * scale * np.sqrt(mean_square - mean**2)

    def draw_trial_arms(self, slowing: float, years: float, rng: np.random.Generator) -> TrialArms:
        """Draw affected participants, with a scan at entry and one `years` later in each arm."""
        batches = [self._draw_trial_batch(slowing, years, rng) for _ in range(N_TRIAL_BATCHES)]
        return TrialArms(*np.concatenate(batches, axis=1))

    def _draw_trial_batch(
        self, slowing: float, years: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the (3, n_people, n_features) values at entry, with placebo and with treatment."""
        model = self.model
        curves = model.curves
        count = min(TRIAL_BATCH_CELLS // len(curves.normal_mean), MAX_TRIAL_BATCH_SIZE)
        nodes = np.arange(len(curves.prior))
        node = rng.choice(nodes[1:], count, p=curves.prior[1:] / self.affected_share)
        entry_year = np.interp(node + rng.uniform(-0.5, 0.5, count), nodes, model.node_years)
        pace = rng.lognormal(0, model.log_pace_sd, count)
        amplitude = rng.lognormal(-(curves.amplitude_sd**2) / 2, curves.amplitude_sd, count)
        noise_seed = rng.integers(1 << 32)
        time = np.tile([0, years], (count, 1))
        arms = []
        for arm_pace in (pace, (1 - slowing) * pace):
            noise_rng = np.random.default_rng(noise_seed)
            mean, design, covariance = model.linearize(
                entry_year, arm_pace, amplitude, time, np.ones(time.shape)
            )
            design = design[..., N_NONLINEAR:]
            mean += np.vecdot(design, noise_rng.normal(size=(count, 1, 1, design.shape[-1])))
            noise = noise_rng.normal(size=mean.shape)
            arms.append(mean + np.vecdot(np.linalg.cholesky(covariance), noise[:, :, None]))
        return np.array([arms[0][..., 0], arms[0][..., 1], arms[1][..., 1]])

    def _compute_priors(self, scans: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Return each participant's probability of disease, and `prior` for `VisitModel.solve`.

        The prior is wide, and centred on the single scans' years: it only selects the mode.
        """
        node_years = self.model.node_years[1:]
        probability = self.model.curves.compute_posterior(scans.values).probability
        affected = probability[:, 1:].sum(axis=1)
        # A participant's scans share most of their noise, so the log odds are averaged.
        log_odds = _average_by_person(scans, np.log(affected) - np.log(probability[:, 0]))
        conditional = probability[:, 1:] / affected[:, None]
        mean = conditional @ node_years
        variance = _average_by_person(scans, (conditional @ node_years**2 - mean**2).clip(0))
        span = np.ptp(self.model.node_years)
        sd = PRIOR_SD_MULTIPLE * np.sqrt(variance) + MIN_PRIOR_SD_FRACTION * span
        return expit(log_odds), np.array([_average_by_person(scans, mean), sd.clip(max=span / 3)])


def _average_by_person(scans: Observations, values: np.ndarray) -> np.ndarray:
    return np.bincount(scans.person, values) / scans.visit_counts


def _iterate_batches(
    scans: Observations, is_selected: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield selected participants (n,) with equally many scans, and their (n, n_visits) rows."""
    for count in np.unique(scans.visit_counts[is_selected]):
        members = np.flatnonzero(is_selected & (scans.visit_counts == count))
        size = max(BATCH_CELLS // (count * scans.values.shape[1]), 1)
        for people in np.split(members, range(size, len(members), size)):
            yield people, scans.first_rows[people, None] + np.arange(count)
