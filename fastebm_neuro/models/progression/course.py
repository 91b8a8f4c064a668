"""One subtype on a scale of years: where each participant is, and what comes next."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from fastebm_neuro.models.longitudinal import PersonEstimates
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.equations import (
    compute_cells,
    compute_scan_times,
)
from fastebm_neuro.models.progression.laplace import compute_t_weights
from fastebm_neuro.models.progression.outliers import Outliers
from fastebm_neuro.models.progression.parameters import (
    LATENT_DOF,
    RESIDUAL_DOF,
    Parameters,
    interpolate,
)
from fastebm_neuro.models.progression.staging import CHUNK_CELLS, N_DRAWS

PRIOR_VALUES = 50  # the weight of an interval scale of 1


@dataclass(frozen=True)
class Course:
    """Values are signed z-scores. Years count from the first event, at a typical pace."""

    parameters: Parameters
    origin: float  # the first event, in grid units
    interval_scales: tuple[float, ...] = (1.0, 1.0)  # of forecasts: if unaffected, if affected

    def convert_to_years(self, time: np.ndarray) -> np.ndarray:
        return (time - self.origin) / self.parameters.rate

    def compute_typical_values(self, years: np.ndarray) -> np.ndarray:
        """Return the (len(years), n_features) values of a typical participant."""
        trajectory = interpolate(
            self.parameters.curves[0], self.origin + self.parameters.rate * years
        )
        return self.parameters.normal_mean + trajectory.T

    def compute_rates(self, years: np.ndarray) -> np.ndarray:
        """Return their rise in the year centred on each of `years`."""
        return self.compute_typical_values(years + 0.5) - self.compute_typical_values(years - 0.5)

    def estimate_scan_years(self, values: np.ndarray) -> np.ndarray:
        """Return the years that each affected scan gives by itself."""
        parameters = replace(self.parameters, unaffected_share=0.0)
        posterior = run_e_step(parameters, Observations.from_scans(values), 2)
        return self.convert_to_years(posterior.mean_time)

    def estimate_people(self, scans: Observations) -> PersonEstimates:
        """Each scan of an inconsistent participant gets the years that it gives by itself."""
        parameters = self.parameters
        posterior = run_e_step(parameters, scans, N_DRAWS, is_conditional=True)
        outliers = Outliers.from_mode(parameters, scans, posterior.mode)
        vector = posterior.draws.vector.reshape(-1, len(scans.person), N_DRAWS)
        years = self.convert_to_years(compute_scan_times(parameters, scans.years[:, None], vector))
        years_sd = years.std(axis=1)
        years = years.mean(axis=1)
        is_separated = outliers.is_inconsistent[scans.person]
        if is_separated.any():
            values, noise = scans.values[is_separated], scans.noise_scale[is_separated]
            single = self.estimate_people(Observations.from_scans(values, noise))
            years[is_separated] = np.where(single.affected_probability > 0.5, single.years, np.nan)
            years_sd[is_separated] = single.years_sd
        pace = vector[parameters.layout.pace, scans.first_rows]
        information = 1 - pace.var(axis=1) * compute_t_weights(pace.mean(axis=1)[None])
        return PersonEstimates(
            years=years,
            years_sd=years_sd,
            pace=1 + parameters.pace_sd * pace.mean(axis=1),
            pace_sd=parameters.pace_sd * pace.std(axis=1),
            pace_information=information.clip(1e-6),
            affected_probability=posterior.affected_probability,
            is_stalled=outliers.is_stalled,
            is_inconsistent=outliers.is_inconsistent,
        )

    def forecast(self, scans: Observations, years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predict a scan (n_people,) `years` after each participant's first.

        Returns its (n_people, n_features) mean and the half-width of its 95% interval. Of an
        inconsistent participant, only the last scan is used.
        """
        posterior = run_e_step(self.parameters, scans, 2)
        mode = posterior.mode
        is_inconsistent = Outliers.from_mode(self.parameters, scans, mode).is_inconsistent
        is_used = ~is_inconsistent[scans.person]
        is_used[scans.last_rows] = True
        years = years - scans.durations * is_inconsistent
        mean, margin = _predict(self.parameters, scans.select_scans(is_used), years, N_DRAWS)
        scale = np.interp(posterior.affected_probability, [0, 1], self.interval_scales)
        return mean, scale[:, None] * margin

    def calibrate_intervals(self, scans: Observations, is_affected: np.ndarray) -> "Course":
        """Scale the forecasts' intervals to hold 95% of the last of each one's several `scans`."""
        history = scans.select_scans(np.diff(scans.person, append=-1) == 0)
        mean, margin = _predict(self.parameters, history, scans.durations, 8)
        errors = np.abs(scans.values[scans.last_rows] - mean) / margin
        scales = []
        for rows in (~is_affected, is_affected):
            observed = errors[rows][~np.isnan(errors[rows])]
            scale = np.quantile(observed, 0.95) if len(observed) else 1
            scales.append(
                float(np.average([scale, 1], weights=[len(observed), PRIOR_VALUES]).round(3))
            )
        return replace(self, interval_scales=tuple(scales))

    def draw_later_scans(
        self, entry: Observations, years: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw two scans of each participant at each of `years` after their single `entry` scan.

        Returns shape (len(years), 2 * n_people, n_features), with a participant's two together.
        They are antithetic, and all `years` share the random variates.
        """
        parameters = self.parameters
        count = len(entry.person)

        def pair_variates(variates: np.ndarray) -> np.ndarray:
            return np.stack([variates, -variates], axis=1).reshape(-1, *variates.shape[1:])

        draws = run_e_step(parameters, entry, 2, rng=rng).draws
        draws = draws.select(np.arange(2 * count).repeat(2))
        pace = pair_variates(stdtrit(LATENT_DOF, (rng.permutation(count) + 0.5) / (2 * count)))
        draws.vector[parameters.layout.pace] = pace.repeat(2)
        draws.vector[-1, 1::2] = pair_variates(rng.standard_normal(count))
        noise = pair_variates(rng.standard_t(RESIDUAL_DOF, entry.values.shape))
        paired = Observations.from_scans(entry.values.repeat(2, 0), entry.noise_scale.repeat(2))
        scans = []
        for interval in years:
            extended = paired.append_visit(np.full(2 * count, interval))
            cells = compute_cells(parameters, extended, draws)
            sd = np.sqrt(cells.conditional_variance.T[1::2])
            scans.append((noise - cells.innovation.T[1::2]) * sd)
        return np.array(scans)


def _predict(
    parameters: Parameters, scans: Observations, years: np.ndarray, n_draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Average over the posterior the conditional normal distribution of an appended visit."""
    mean, variance = np.empty((2, len(years), scans.values.shape[1]))
    for people, rows in scans.split_people(CHUNK_CELLS // n_draws):
        history = scans.select_scans(rows)
        extended = history.append_visit(years[people])
        # The new scan repeats the last one's draws, but not the noise of that visit.
        origins = np.insert(np.arange(len(rows)), history.last_rows + 1, history.last_rows)
        draws = run_e_step(parameters, history, n_draws).draws
        draws = draws.select((origins[:, None] * n_draws + np.arange(n_draws)).ravel())
        columns = extended.last_rows[:, None] * n_draws + np.arange(n_draws)
        draws.vector[-1, columns] = 0
        cells = compute_cells(parameters, extended, draws)
        own_variance = cells.conditional_variance.T[columns]
        # The new scan holds 0, so its innovation is minus its conditional mean.
        means = -cells.innovation.T[columns] * np.sqrt(own_variance)
        mean[people] = means.mean(axis=1)
        noise_variance = own_variance + cells.visit_loading.T[columns] ** 2
        variance[people] = means.var(axis=1) + noise_variance.mean(axis=1)
    return mean, stdtrit(RESIDUAL_DOF, 0.975) * np.sqrt(variance)
