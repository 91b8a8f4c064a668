"""The model of one participant's scans on tabulated curves, and its Gauss-Newton solver.

A participant of pace v who is at year s at time 0 has, at time t,
    z = normal_mean + drift t + amplitude rise(s + v t) + random effects + random walk + noise.
"""

from dataclasses import dataclass

import numpy as np

from fastebm_neuro.models.tabulated.curves import TabulatedCurves

YEAR, PACE, AMPLITUDE = range(3)  # the indices of the factors in which the model is nonlinear
N_NONLINEAR = 3
N_ITERATIONS = 4
MAX_STEP = 1.5  # in prior SDs
MISSING_VARIANCE = 1e8  # removes a missing value from the likelihood
MIN_INTERCEPT_FRACTION = 0.05  # of a feature's base variance


@dataclass(frozen=True)
class VisitPosterior:
    """Arrays have shape (n_people, n_features, n_visits, ...), unless stated."""

    factors: np.ndarray  # (n_people, n_factors) means; each has a standard normal prior
    factor_covariance: np.ndarray  # (n_people, n_factors, n_factors)
    design: np.ndarray
    fitted: np.ndarray
    residuals: np.ndarray
    covariance: np.ndarray  # of each feature's residuals between visits
    precision: np.ndarray  # its inverse, without the missing values

    def predict_last_visit(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n_people, n_features) mean and variance of a last visit without values."""
        last = self.covariance[..., -1, :]
        weights = np.vecdot(self.precision, last[..., None, :])
        design = self.design[..., -1, :] - (weights[..., None, :] @ self.design)[..., 0, :]
        variance = last[..., -1] - np.vecdot(weights, last)
        variance += np.vecdot(design @ self.factor_covariance, design)
        return self.fitted[..., -1] + np.vecdot(weights, self.residuals), variance


@dataclass(frozen=True)
class VisitModel:
    """Arrays have shape (n_features,), unless stated."""

    curves: TabulatedCurves
    node_years: np.ndarray  # (n_nodes,)
    log_pace_sd: float
    base_variance: np.ndarray  # of the random intercept and the retest noise together
    variance_gain: np.ndarray  # multiplies the variance that `variance_growth` adds
    variance_growth: np.ndarray  # (3,) the coefficients of rise, rise**2 and slope**2
    retest_variance: np.ndarray
    retest_loading: np.ndarray  # on the noise that a scan's features share
    retest_growth: np.ndarray  # of the retest noise's scale, per unit of rise
    random_walk_variance: np.ndarray  # per year
    drift: np.ndarray  # per year

    def interpolate(self, table: np.ndarray, years: np.ndarray) -> np.ndarray:
        """Evaluate the (n_nodes, n_features) `table` at `years`; it is constant beyond its ends."""
        node = np.interp(years, self.node_years, np.arange(len(table)))
        lower = np.minimum(node.astype(int), len(table) - 2)
        fraction = (node - lower)[..., None]
        return (1 - fraction) * table[lower] + fraction * table[lower + 1]

    def compute_rates(self, years: np.ndarray) -> np.ndarray:
        """Return the (*years.shape, n_features) rise per year."""
        rates = np.gradient(self.curves.trajectory, self.node_years, axis=0)
        rates[[0, -1]] = 0
        return self.interpolate(rates, years)

    def solve(
        self, values: np.ndarray, time: np.ndarray, noise_scale: np.ndarray, prior: np.ndarray
    ) -> VisitPosterior:
        """Estimate the factors from (n_people, n_visits, n_features) `values`.

        `time` and `noise_scale` are (n_people, n_visits). `prior` (2, n_people) holds the mean and
        SD of the year at time 0; a mean of -inf represents the unaffected.
        """
        prior_mean, prior_sd = prior
        values = values.swapaxes(1, 2)
        missing = MISSING_VARIANCE * np.isnan(values)[..., None] * np.eye(time.shape[1])
        point = np.zeros((len(values), N_NONLINEAR))
        # For the unaffected the model is linear.
        for _ in range(N_ITERATIONS if np.isfinite(prior_mean).any() else 1):
            year = prior_mean + prior_sd * point[:, YEAR]
            pace = np.exp(self.log_pace_sd * point[:, PACE])
            amplitude = (1 + self.curves.amplitude_sd * point[:, AMPLITUDE]).clip(0.1)
            mean, design, covariance = self.linearize(year, pace, amplitude, time, noise_scale)
            design[..., YEAR] *= prior_sd[:, None, None]
            precision = np.linalg.inv(covariance + missing)
            mean -= np.vecdot(design[..., :N_NONLINEAR], point[:, None, None])
            centred = np.nan_to_num(values - mean)
            shape = (len(values), -1, design.shape[-1])
            weighted = (precision @ design).reshape(shape).swapaxes(1, 2)
            factor_covariance = np.linalg.inv(weighted @ design.reshape(shape) + np.eye(shape[-1]))
            factors = (factor_covariance @ (weighted @ centred.reshape(len(values), -1, 1)))[..., 0]
            point += (factors[:, :N_NONLINEAR] - point).clip(-MAX_STEP, MAX_STEP)
        shift = np.vecdot(design, factors[:, None, None])
        return VisitPosterior(
            factors, factor_covariance, design, mean + shift, centred - shift, covariance, precision
        )

    def linearize(
        self,
        year: np.ndarray,
        pace: np.ndarray,
        amplitude: np.ndarray,
        time: np.ndarray,
        noise_scale: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean, its derivatives by the factors, and the residual covariance.

        `year`, `pace` and `amplitude` are (n_people,), and the others (n_people, n_visits). The
        results are (n_people, n_features, n_visits, ...). The `YEAR` derivative is per year.
        """
        curves = self.curves
        identity = np.eye(time.shape[1])
        elapsed = pace[:, None] * time
        years = year[:, None] + elapsed
        amplitude = amplitude[:, None, None]
        noise_scale = noise_scale[..., None]
        trajectory = self.interpolate(curves.trajectory, years)
        slope = self.interpolate(curves.slope, years)
        rate = amplitude * self.compute_rates(years)
        retest_scale = noise_scale + self.retest_growth * amplitude * trajectory
        mean = curves.normal_mean + amplitude * trajectory + self.drift * time[..., None]
        columns = [
            rate,
            rate * self.log_pace_sd * elapsed[..., None],
            trajectory * curves.amplitude_sd,
            amplitude * slope * curves.timing,
            *(noise_scale * loading for loading in curves.loadings),
            *(retest_scale * self.retest_loading * visit[:, None] for visit in identity),
        ]
        design = np.stack([column.swapaxes(1, 2) for column in columns], axis=-1)

        # The variance that grows with disease is a random effect: all visits share it.
        terms = np.stack([np.sqrt(trajectory), trajectory, slope], axis=-1).swapaxes(1, 2)
        terms *= np.sqrt(self.variance_growth * self.variance_gain[:, None, None])
        covariance = terms @ terms.swapaxes(2, 3)
        intercept_variance = np.maximum(
            self.base_variance - self.retest_variance, MIN_INTERCEPT_FRACTION * self.base_variance
        )
        scale_products = noise_scale * noise_scale.swapaxes(1, 2)
        covariance += intercept_variance[:, None, None] * scale_products[:, None]
        follow_up = time - time.min(axis=1, keepdims=True)
        shared_years = np.minimum(follow_up[:, None], follow_up[..., None])
        covariance += self.random_walk_variance[:, None, None] * shared_years[:, None]
        covariance += (self.retest_variance * retest_scale**2).swapaxes(1, 2)[..., None] * identity
        return mean.swapaxes(1, 2), design, covariance
