"""The progression model with one feature: each participant's years since crossing a threshold."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.longitudinal import PersonEstimates
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.curves import DEPARTURE_SD_RANGE, CurvePrior
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.em import State, TrainingSet, run_em, run_final_iteration
from fastebm_neuro.models.progression.equations import get_pace
from fastebm_neuro.models.progression.initialization import add_departures
from fastebm_neuro.models.progression.outliers import PACE_RANGE, Outliers
from fastebm_neuro.models.progression.parameters import (
    ABNORMAL_NOISE,
    GRID,
    NODE_TIMES,
    NORMAL_NOISE,
    OFFSET,
    RANDOM_WALK,
    TIME_SPAN,
    Parameters,
)
from fastebm_neuro.models.progression.timeline import (
    FORM_ERROR,
    MAX_DISEASE_YEARS,
    MIN_FOLLOW_UP_COUNT,
    MIN_FOLLOW_UP_YEARS,
    MIN_PROGRESSION_Z_SCORE,
    check_follow_up_count,
    find_spanned_years,
)

N_RUNS = 3  # of EM; with one feature, Monte Carlo error can end a run early
N_DRAWS = 200
BATCH_SCANS = 2000
INITIAL_WIDTH = 18.0  # grid units
NORMAL_QUANTILE = 0.2  # of the signed values: the initial normal mean
MIN_CROSSED = 5  # affected participants with follow-up, beyond the threshold
RATE_RATIO_RANGE = (0.8, 1.25)
MIN_RISING_YEARS = 3.0
MAX_EXTRAPOLATED_YEARS = 1.5  # beyond a participant's follow-up
PLATEAU_RATE = 0.1  # as a share of the peak rate; a slower curve cannot date a value


@dataclass(frozen=True)
class ClockParameters:
    """A marker's value is `center + scale * z`. The course's year 0 is the typical crossing."""

    course: Course
    threshold: float
    center: float
    scale: float  # negative for a marker that falls
    dated_years: tuple[float, float]  # covered by follow-up, and before any plateau
    log_scale_sd: float  # of the length of a year
    follow_up_count: int
    tracer: str | None = None  # of a marker that is an SUVR

    def compute_typical_values(self, years: np.ndarray) -> np.ndarray:
        return self.center + self.scale * self.course.compute_typical_values(years)[:, 0]


@dataclass(frozen=True)
class ClockEstimates:
    years: np.ndarray  # (3, n_scans) median and 95% interval if affected, at the person's own pace
    affected_probability: np.ndarray  # (n_people,), as are the masks
    is_stalled: np.ndarray
    is_inconsistent: np.ndarray
    is_extrapolated: np.ndarray


def fit_clock(visits: Observations, threshold: float, rng: np.random.Generator) -> ClockParameters:
    """Fit `visits`, whose values have shape (n_scans, 1) and the units of `threshold`."""
    center, scale, annual_change = _estimate_scaling(visits)
    scans = replace(visits, values=(visits.values - center) / scale)
    parameters = _fit_parameters(scans, annual_change / scale, rng)
    level = (threshold - center) / scale - parameters.normal_mean[0]
    curve = parameters.curves[0, 0]
    if level < max(parameters.normal_sd[0], curve[0]):
        raise InputError(
            f"The threshold {threshold:g} is not {'above' if scale > 0 else 'below'} the normal "
            f"values by one SD (mean {center + scale * parameters.normal_mean[0]:.3g}, SD "
            f"{abs(scale) * parameters.normal_sd[0]:.2g}), so its crossing has no date. Choose a "
            "more abnormal threshold, in the marker's units."
        )
    course = Course(parameters, float(np.interp(level, curve, GRID)))
    people = course.estimate_people(scans)
    is_followed = _find_followed_people(scans, people)
    first, last = people.years[[scans.first_rows, scans.last_rows]]
    start, end = find_spanned_years(
        first[is_followed] - MAX_EXTRAPOLATED_YEARS, last[is_followed] + MAX_EXTRAPOLATED_YEARS
    )
    rising_years = _find_rising_years(course)
    end = min(end, rising_years[-1])
    crossed_count = (last[is_followed] > 0).sum() if level < curve[-1] else 0
    is_step = np.ptp(rising_years) < MIN_RISING_YEARS
    if is_step or parameters.rate * MAX_DISEASE_YEARS < TIME_SPAN:
        raise InputError(
            "Cannot estimate the time scale: the marker changes in one step, or would take over "
            f"{MAX_DISEASE_YEARS} years to run its course. Check the times, or use a continuous "
            "marker of disease."
        )
    if crossed_count < MIN_CROSSED or end <= max(start, 0):  # a gap at year 0 gives start == end
        low, high = np.quantile(visits.values, [0.025, 0.975])
        raise InputError(
            f"The threshold {threshold:g} is not reached during follow-up, which must cover its "
            f"crossing before the marker levels off, with {MIN_CROSSED} people beyond it. 95% of "
            f"the values lie from {low:.3g} to {high:.3g}. Choose a threshold that more people "
            "cross between their visits, in the marker's units."
        )

    information = people.pace_information[is_followed].sum()
    return ClockParameters(
        course=course,
        threshold=threshold,
        center=center,
        scale=scale,
        dated_years=(start, float(end)),
        log_scale_sd=float(parameters.pace_sd / np.sqrt(information)),
        follow_up_count=int(is_followed.sum()),
    )


def estimate_crossings(clock: ClockParameters, visits: Observations) -> ClockEstimates:
    """Date each participant from their own `visits`, which are as for `fit_clock`."""
    parameters = clock.course.parameters
    scans = replace(visits, values=(visits.values - clock.center) / clock.scale)
    level = (clock.threshold - clock.center) / clock.scale - parameters.normal_mean[0]
    people = clock.course.estimate_people(scans)
    first, last = people.years[[scans.first_rows, scans.last_rows]]
    start, end = clock.dated_years
    batches = [scans.select_scans(rows) for _, rows in scans.split_people(BATCH_SCANS)]
    years, misfit = np.split(np.hstack([_date_scans(parameters, x, level) for x in batches]), [3])
    years = _widen_intervals(years, clock.log_scale_sd)
    is_unbounded = ~np.isfinite(years[0, scans.first_rows])
    return ClockEstimates(
        years=years,
        affected_probability=people.affected_probability,
        is_stalled=people.is_stalled,
        is_inconsistent=people.is_inconsistent | (misfit[0, scans.first_rows] > 1),
        is_extrapolated=(first > end) | (last < start) | is_unbounded,
    )


def _estimate_scaling(visits: Observations) -> tuple[float, float, float]:
    """Return a rough normal mean, signed normal SD, and annual change of the affected."""
    is_followed = visits.durations >= MIN_FOLLOW_UP_YEARS
    check_follow_up_count(is_followed.sum(), "clock", "visits")
    first, last = visits.values[[visits.first_rows[is_followed], visits.last_rows[is_followed]], 0]
    changes = last - first
    changes = changes.clip(*np.quantile(changes, [0.02, 0.98]))  # for values that were swapped
    sign = 1.0 if changes.sum() > 0 else -1.0
    # Selecting on the sum of two values, unlike on the first, causes no regression to the mean.
    levels = sign * (first + last)
    is_advanced = levels >= np.sort(levels)[-max(len(levels) // 3, MIN_FOLLOW_UP_COUNT)]
    advanced = sign * changes[is_advanced]
    if advanced.mean() * np.sqrt(len(advanced)) <= MIN_PROGRESSION_Z_SCORE * advanced.std():
        raise InputError(
            f"Cannot estimate the time scale: the mean change of the {len(advanced)} most abnormal "
            f"people with follow-up is below {MIN_PROGRESSION_Z_SCORE} standard errors. Check the "
            "times, or add longer follow-up."
        )
    center = sign * np.quantile(sign * visits.values, NORMAL_QUANTILE)
    sd = max(changes.std(), 0.01 * visits.values.std())
    annual_change = advanced.sum() / visits.durations[is_followed][is_advanced].sum()
    return float(center), float(sign * sd), float(sign * annual_change)


def _fit_parameters(
    scans: Observations, annual_rise: float, rng: np.random.Generator
) -> Parameters:
    """No participant is known to be a control, so the share of unaffected is learnt."""
    no_controls = np.zeros(len(scans.visit_counts), bool)
    data = TrainingSet(scans, no_controls, no_controls).subsample()
    state = _initialize_state(scans, annual_rise)
    for _ in range(N_RUNS):
        state = run_em(state, data, rng)
    parameters = run_final_iteration(add_departures(state, data, rng), data, rng).parameters.round()
    return _calibrate_rate(parameters, data.observations)


def _calibrate_rate(parameters: Parameters, scans: Observations) -> Parameters:
    """Scale the rate so that the curve gives the mean change that the affected show.

    Paces are skewed, so the centre of their Student t distribution lies below their mean.
    """
    course = Course(parameters, 0.0)
    people = course.estimate_people(scans)
    is_used = _find_followed_people(scans, people)
    rows = np.array([scans.first_rows[is_used], scans.last_rows[is_used]])
    middle = people.years[rows].mean(axis=0)
    first, last = (
        course.compute_typical_values(middle + half * scans.durations[is_used])[:, 0]
        for half in (-0.5, 0.5)
    )
    expected = last - first
    observed = np.diff(scans.values[rows, 0], axis=0)[0]
    noise_variance = parameters.variances[[NORMAL_NOISE, ABNORMAL_NOISE]].sum()
    weight = expected / (noise_variance + (parameters.pace_sd * expected) ** 2)
    ratio = (weight @ observed + 1) / (weight @ expected + 1)
    return replace(parameters, rate=parameters.rate * float(np.clip(ratio, *RATE_RATIO_RANGE)))


def _find_followed_people(scans: Observations, people: PersonEstimates) -> np.ndarray:
    """Return the mask of the affected with usable follow-up; raise InputError if too few."""
    is_followed = (scans.durations >= MIN_FOLLOW_UP_YEARS) & (people.affected_probability > 0.5)
    is_followed &= ~people.is_stalled & ~people.is_inconsistent
    check_follow_up_count(is_followed.sum(), "clock", "visits")
    return is_followed


def _initialize_state(scans: Observations, annual_rise: float) -> State:
    height = np.array([max(1.1 * np.quantile(scans.values, 0.98), 1)])
    variances = np.zeros((6, 1))
    variances[[NORMAL_NOISE, ABNORMAL_NOISE, OFFSET]] = 0.3
    variances[RANDOM_WALK] = 0.003
    parameters = Parameters(
        normal_mean=np.zeros(1),
        loadings=np.zeros((0, 1)),
        visit_loadings=np.zeros((2, 1)),
        curves=(height * expit((GRID - GRID.mean()) / INITIAL_WIDTH))[None, None],
        levels=height,
        event_times=np.full((1, 1), GRID.mean()),
        amplitude_sd=0.05,
        timing_patterns=np.zeros((0, 1)),
        height_patterns=np.zeros((0, 1)),
        variances=variances,
        time_prior=np.full((1, len(NODE_TIMES)), 1 / len(NODE_TIMES)),
        unaffected_share=0.5,
        affected_count=0.0,
        node_stride=2,
        rate=float(5 * INITIAL_WIDTH * annual_rise / height[0]),
        pace_sd=0.3,
    )
    prior = CurvePrior(np.log(INITIAL_WIDTH), 0.4, height, 0.4 * height, DEPARTURE_SD_RANGE[0])
    return State(parameters.astype(np.float32), prior, np.full(2, 0.5))


def _find_rising_years(course: Course) -> np.ndarray:
    """Return the years about the curve's peak rate in which it rises at PLATEAU_RATE of that."""
    slopes = np.gradient(course.parameters.curves[0, 0])
    segment = (slopes < PLATEAU_RATE * slopes.max()).cumsum()
    return course.convert_to_years(GRID[segment == segment[slopes.argmax()]])


def _date_scans(parameters: Parameters, scans: Observations, level: float) -> np.ndarray:
    """Return (4, n_scans): the years since the rise was `level`, their 95% interval, and misfit.

    The years are -inf in a draw whose amplitude is too small to reach `level`.
    """
    layout = parameters.layout
    posterior = run_e_step(parameters, scans, N_DRAWS, is_conditional=True)
    vector = posterior.draws.vector.reshape(-1, len(scans.person), N_DRAWS)[:, scans.first_rows]
    gain = np.exp(parameters.amplitude_sd * vector[layout.amplitude])
    crossing = np.interp(level / gain, parameters.curves[0, 0], GRID, right=np.inf)
    pace = np.maximum(get_pace(parameters, vector), PACE_RANGE[0])
    draws = (vector[layout.time] - crossing) / (parameters.rate * pace)
    years = np.quantile(draws, [0.5, 0.025, 0.975], axis=1, method="nearest")
    misfit = Outliers.from_mode(parameters, scans, posterior.mode).misfit
    return np.vstack([years[:, scans.person] + scans.years, misfit])


def _widen_intervals(years: np.ndarray, log_scale_sd: float) -> np.ndarray:
    """Add the errors of the typical curve's scale and form to (3, n_scans) `years`."""
    median, low, high = np.where(np.isfinite(years[0]), years, np.nan)
    sd = np.hypot(FORM_ERROR[0], np.hypot(FORM_ERROR[1], log_scale_sd) * median)
    below, above = np.hypot([median - low, high - median], Z_CRITICAL_95 * sd)
    return np.array([median, median - below, median + above])
