"""An endpoint's change over time in a trial's entrants, and the sample size that follows."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from fastebm_neuro.models.constants import Z_CRITICAL_95

PROFILE_YEARS = np.array([0, 1, 2.5, 5, 10])
# Prior SDs of the true value over the model's. They matter only if few entrants have follow-up.
RATE_PRIOR_SD = 0.5
LOG_VARIANCE_PRIOR_SD = 0.7
GROUP_LOG_VARIANCE_SD = 0.25  # of one entry group's ratio, about the whole cohort's
VARIANCE_CONFIDENCE = 0.8  # one-sided, as is usual for a variance from a pilot study
N_QUANTILES = 100


@dataclass(frozen=True)
class ChangeProfile:
    """The moments of an endpoint's change from entry without treatment, at each of `PROFILE_YEARS`.

    `progression` is the mean change that a treatment can slow. It excludes regression to the mean
    and the drift of covariates.
    """

    progression: np.ndarray
    variance: np.ndarray
    rate_sd: float  # the standard error of `progression`, as a fraction of it
    log_variance_sd: float

    def compute_arm_sizes(
        self, slowing: float, years: float, power: float, max_size: int
    ) -> np.ndarray:
        """Return the completers per arm for a two-sided t test at 5%, and their 95% interval.

        At the first size, the power averaged over the error of the rate (the assurance) is `power`,
        with the variance at its upper confidence limit. A size over `max_size` is NaN.
        """
        durations = years * np.array([1, 1 - slowing])
        placebo, treated = scipy.interpolate.CubicSpline(PROFILE_YEARS, self.progression)(durations)
        variance = _interpolate_variance(self.variance, durations).sum()
        effect = (placebo - treated) / np.sqrt(variance)
        errors = ndtri((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES)
        effects = effect * (1 + self.rate_sd * errors)
        sd_factor = np.exp(ndtri(VARIANCE_CONFIDENCE) * self.log_variance_sd / 2)

        def compute_excess_power(size: float) -> float:
            return ndtr(effects / sd_factor * np.sqrt(size) - Z_CRITICAL_95).mean() - power

        if compute_excess_power(max_size) < 0:
            return np.full(3, np.nan)
        joint_effects = np.outer(effects, np.exp(self.log_variance_sd * errors / 2))
        limits = np.quantile(joint_effects, [0.975, 0.025]).clip(1e-9)
        bounds = (Z_CRITICAL_95 + ndtri(power)) / limits
        sizes = np.r_[scipy.optimize.brentq(compute_excess_power, 0, max_size), bounds**2]
        sizes[2] = sizes.max()
        sizes = np.ceil(sizes + Z_CRITICAL_95**2 / 4).clip(2)  # Guenther's correction from z to t
        return np.where(sizes <= max_size, sizes, np.nan)


@dataclass(frozen=True)
class ChangeComparison:
    """The model's change in one group of entrants, and how their follow-up departs from it."""

    progression: np.ndarray  # the model's, as in `ChangeProfile`
    variance: np.ndarray
    rate: float  # the observed progression over the model's
    rate_variance: float
    squares: np.ndarray  # (n_people,) squared residuals over the model's variance

    @classmethod
    def from_changes(
        cls, simulated: np.ndarray, observed: np.ndarray, years: np.ndarray, person: np.ndarray
    ) -> "ChangeComparison":
        """`simulated` has shape (len(PROFILE_YEARS), n_draws).

        The other arrays have one element for each follow-up scan: its change from entry, its years
        since entry, and its participant.
        """
        offset = simulated[0].mean()
        progression = simulated.mean(axis=1) - offset
        variance = simulated.var(axis=1) + 1e-12
        _, person, scan_counts = np.unique(person, return_inverse=True, return_counts=True)
        correction = len(scan_counts) / (len(scan_counts) - 1)
        sd = np.sqrt(_interpolate_variance(variance, years))
        expected = scipy.interpolate.CubicSpline(PROFILE_YEARS, progression)(years) / sd
        standardized = (observed - offset) / sd

        # A participant's scans share the entry scan and the pace, so they count as one observation.
        def average_by_person(values: np.ndarray) -> np.ndarray:
            return np.bincount(person, values) / scan_counts

        information = average_by_person(expected**2).sum() + 1e-12
        rate = average_by_person(expected * standardized).sum() / information
        residuals = standardized - rate * expected
        scores = average_by_person(expected * residuals)
        rate_variance = correction * (scores**2).sum() / information**2
        squares = correction * average_by_person(residuals**2) + 1e-12
        return cls(progression, variance, rate, rate_variance, squares)

    def estimate_profile(self, cohort_squares: np.ndarray) -> ChangeProfile:
        """Scale the model's progression and variance to the follow-up.

        `cohort_squares` joins the `squares` of all stages. A group of a few dozen people often
        lacks the rare large changes, so its variance is shrunk to the cohort's, and its error
        follows from the cohort's kurtosis, which is taken as at least the normal distribution's.
        For the same reason, follow-up never lowers the model's variance.
        """
        dispersion = max(cohort_squares.var() / cohort_squares.mean() ** 2, 2)
        log_ratio = 0.0
        log_sd = 0.0
        for squares, prior_sd in [
            (cohort_squares, LOG_VARIANCE_PRIOR_SD),
            (self.squares, GROUP_LOG_VARIANCE_SD),
        ]:
            error_variance = dispersion / (len(squares) - 1)
            estimate = np.log(squares.mean()) + np.log1p(error_variance) / 2  # less biased
            log_ratio, log_sd = _shrink_estimate(
                estimate, error_variance, log_ratio, np.hypot(log_sd, prior_sd)
            )
        ratio = np.exp(max(log_ratio, 0))
        rate_variance = self.rate_variance * max(ratio / self.squares.mean(), 1)
        rate, rate_sd = _shrink_estimate(self.rate, rate_variance, 1, RATE_PRIOR_SD)
        rate = max(rate, 1e-6)
        return ChangeProfile(rate * self.progression, ratio * self.variance, rate_sd / rate, log_sd)


@dataclass(frozen=True)
class EntryGroup:
    """The fitted participants who meet one set of entry criteria. It holds no individual's data."""

    stages: str  # the range at entry
    assessed_count: int  # participants for whom every criterion is known
    eligible_count: int | None  # None if it would disclose a group of under five
    eligible_share: float
    follow_up_count: int | None  # of the eligible; None if under five
    profiles: dict[str, ChangeProfile | None]  # by endpoint; None with too little follow-up


def _interpolate_variance(variance: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Differences in pace make the variance nearly linear in the square of `years`."""
    return np.interp(years**2, PROFILE_YEARS**2, variance)


def _shrink_estimate(
    estimate: float, variance: float, prior_mean: float, prior_sd: float
) -> tuple[float, float]:
    """Return the posterior mean and SD under a normal prior."""
    weight = prior_sd**2 / (prior_sd**2 + variance)
    return float(prior_mean + weight * (estimate - prior_mean)), float(np.sqrt(weight * variance))
