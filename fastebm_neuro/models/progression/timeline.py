"""Extend a fit of first scans to all visits, which puts disease time on a scale of years."""

from dataclasses import dataclass, replace

import numpy as np

from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.course import Course
from fastebm_neuro.models.progression.e_step import run_e_step
from fastebm_neuro.models.progression.em import State, TrainingSet, run_em, run_final_iteration
from fastebm_neuro.models.progression.initialization import add_follow_up
from fastebm_neuro.models.progression.parameters import TIME_SPAN, interpolate

# The objective peaks about then. Later, the unaffected drift to the start of the curves.
N_FOLLOW_UP_ITERATIONS = 6
MIN_FOLLOW_UP_COUNT = 15  # affected participants
MIN_FOLLOW_UP_YEARS = 0.5
MIN_PROGRESSION_Z_SCORE = 2.5
MAX_DISEASE_YEARS = 120  # a scanner's drift can pass the test, yet be too slow to be disease
# No resample shows a curve whose form the model misses. This is the SD of that error in an event's
# years: at the first event, and for each year after it.
FORM_ERROR = (0.2, 0.04)
# Skewed pattern scores have no single centre: their mean and median differ by about this many SDs.
TYPICAL_SCORE_SD = 0.2


@dataclass(frozen=True)
class TimelineFit:
    """One subtype on a scale of years, which count from its first event."""

    course: Course
    event_years: np.ndarray  # (n_features,); NaN if not reached
    event_years_sd: np.ndarray
    spanned_years: tuple[float, float]  # the range that follow-up covers without a gap
    log_scale_sd: float  # of the length of a year
    follow_up_count: int


def fit_follow_up(
    state: State, data: TrainingSet, reached: np.ndarray, rng: np.random.Generator
) -> State:
    """Continue from the `state` of first scans. `reached` may add features that rise later."""
    scans = data.observations
    people = np.flatnonzero(scans.durations >= MIN_FOLLOW_UP_YEARS)
    check_follow_up_count(len(people))
    first, last = (
        run_e_step(state.parameters, Observations.from_scans(scans.values[rows[people]]), 2)
        for rows in (scans.first_rows, scans.last_rows)
    )
    is_affected = first.affected_probability > 0.5
    steps = last.mean_time - first.mean_time
    # A step is measured only where the curves rise; on their plateau it is about 0 at any rate.
    slopes = state.parameters.compute_squared_norms(np.gradient(state.parameters.curves, axis=2))
    weights = np.vecdot(
        interpolate(slopes, first.mean_time + steps / 2).T, first.subtype_probability
    )
    years = scans.durations[people]
    rate = _estimate_rate(steps[is_affected], years[is_affected], weights[is_affected])
    has_converted = np.isin(np.arange(len(data.is_normal)), people[last.affected_probability > 0.5])
    data = replace(data, is_normal=data.is_normal & ~has_converted)
    state = run_em(add_follow_up(state, rate, reached), data, rng, N_FOLLOW_UP_ITERATIONS)
    return run_final_iteration(state, data, rng)


def check_follow_up_count(count: int, subject: str = "timeline", unit: str = "scans") -> None:
    if count < MIN_FOLLOW_UP_COUNT:
        raise InputError(
            f"A {subject} needs {MIN_FOLLOW_UP_COUNT} affected people with {unit} "
            f"{MIN_FOLLOW_UP_YEARS:g} years or more apart, and there are at most {count}. "
            f"Add follow-up {unit}."
        )


def _estimate_rate(steps: np.ndarray, years: np.ndarray, weights: np.ndarray) -> float:
    """Return the grid units per year, from each participant's `steps` in so many `years`."""
    check_follow_up_count(len(steps))
    steps = steps.clip(*np.quantile(steps, [0.05, 0.95]))  # for scans that were swapped
    rate = float(weights @ steps / (weights @ years))
    z_score = steps.mean() / (steps.std() + 1e-9) * np.sqrt(len(steps))
    if z_score <= MIN_PROGRESSION_Z_SCORE:
        reason = f"is below {MIN_PROGRESSION_Z_SCORE} standard errors"
    elif rate * MAX_DISEASE_YEARS < TIME_SPAN:
        reason = f"would take over {MAX_DISEASE_YEARS} years to pass all stages"
    else:
        return rate
    raise InputError(
        f"Cannot estimate the time scale: the mean progression of the {len(steps)} affected people "
        f"with follow-up {reason}. Check the times, or add longer follow-up."
    )


def date_events(state: State, members: Observations, rng: np.random.Generator) -> TimelineFit:
    """Summarize one subtype of the result of `fit_follow_up`, given its `members`' scans."""
    parameters = state.parameters.round()
    times = parameters.event_times[0]
    course = Course(parameters, float(times.min()))
    members = members.select_scans((members.durations >= MIN_FOLLOW_UP_YEARS)[members.person])
    people = course.estimate_people(members)
    is_followed = people.affected_probability > 0.5
    is_followed &= ~people.is_stalled & ~people.is_inconsistent
    check_follow_up_count(is_followed.sum())
    log_scale_sd = parameters.pace_sd / np.sqrt(people.pace_information[is_followed].sum())
    ends = people.years[[members.first_rows[is_followed], members.last_rows[is_followed]]]

    assert state.uncertainty
    errors = np.zeros((200, parameters.curves.shape[1]))
    errors[:, state.parameters.reached] = state.uncertainty.draw_resampled(len(errors), rng)
    errors -= ((times + errors).min(axis=1) - times.min())[:, None]
    years = np.where(np.isfinite(times), course.convert_to_years(times), np.nan)
    leads = parameters.timing_patterns - parameters.timing_patterns[:, times.argmin(), None]
    variance = (errors**2).mean(axis=0) + TYPICAL_SCORE_SD**2 * (leads**2).sum(axis=0)
    variance /= parameters.rate**2
    variance += FORM_ERROR[0] ** 2 + (FORM_ERROR[1] * years) ** 2
    # Each stretch of years has its own error of scale, so the variance grows like a random walk's.
    variance += log_scale_sd**2 * years * np.ptp(ends)
    consistent = members.select_scans(~people.is_inconsistent[members.person])
    is_affected = people.affected_probability[~people.is_inconsistent] > 0.5
    return TimelineFit(
        course=course.calibrate_intervals(consistent, is_affected),
        event_years=years,
        event_years_sd=np.sqrt(variance),
        spanned_years=find_spanned_years(*ends),
        log_scale_sd=float(log_scale_sd),
        follow_up_count=int(is_followed.sum()),
    )


def find_spanned_years(first: np.ndarray, last: np.ndarray) -> tuple[float, float]:
    """Return the range about year 0 in which two participants' follow-up passes near each time."""
    start = min(first.min(), 0)
    grid = np.linspace(start, max(last.max(), 0), 200)
    margin = np.ptp(grid) / 30
    counts = ((last > grid[:, None] - margin) & (first < grid[:, None] + margin)).sum(axis=1)
    segment = (counts < 2).cumsum()
    spanned = grid[segment == segment[np.abs(grid).argmin()]]
    return float(spanned[0]), float(max(spanned[-1], 0))
