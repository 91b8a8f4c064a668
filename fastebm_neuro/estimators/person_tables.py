"""Tables of a timeline's estimates for each scan and each participant."""

import numpy as np
import pandas as pd

from fastebm_neuro.estimators.visits import Visits
from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.models.constants import Z_CRITICAL_95
from fastebm_neuro.models.longitudinal import PersonEstimates

MIN_ADULT_AGE = 18  # a larger time is taken for an age
MAX_YEARS_SINCE_ONSET = 40
MIN_PACE = 0.1  # bounds the interval of an onset
N_TIME_SEGMENTS = 6  # each has its own error of scale, and a participant's follow-up lies in one
STALLED_FLAG = "no progression"
INCONSISTENT_FLAG = "inconsistent scans"
EXTRAPOLATED_FLAG = "onset extrapolated"


def build_interval_frame(
    name: str, value: np.ndarray, low: np.ndarray, high: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame({name: value, f"{name}_low": low, f"{name}_high": high})


def tabulate_scan_years(
    parameters: TimelineParameters, visits: Visits, people: PersonEstimates, index: pd.Index
) -> pd.DataFrame:
    """Return `years` with its interval, and `spanned`, for the input scans with this `index`."""
    years = np.where(people.affected_probability[visits.person] > 0.5, people.years, np.nan)
    margin = np.hypot(Z_CRITICAL_95 * people.years_sd, _get_axis_margin(parameters))
    table = build_interval_frame("years", years, years - margin, years + margin)
    table = table.set_axis(visits.row_indices).reindex(range(len(index)))
    table["spanned"] = table["years"].between(*parameters.spanned_years)
    return table.set_axis(index)


def tabulate_people(
    parameters: TimelineParameters, visits: Visits, people: PersonEstimates
) -> pd.DataFrame:
    """Implement `FittedTimeline.people`."""
    is_affected = people.affected_probability > 0.5
    pace = np.where(is_affected & ~people.is_inconsistent, people.pace, np.nan)
    local_scale_sd = parameters.log_scale_sd * np.sqrt(N_TIME_SEGMENTS)
    pace_margin = Z_CRITICAL_95 * np.hypot(people.pace_sd, pace * local_scale_sd)
    time, years, years_sd = map(
        visits.average_by_person, [visits.time, people.years, people.years_sd]
    )
    paces = (pace + np.outer([0, -1, 1], pace_margin)).clip(MIN_PACE)
    onset, *bounds = time - years / paces
    margin = np.hypot(Z_CRITICAL_95 * years_sd, _get_axis_margin(parameters)) / paces[0]
    low = onset - np.hypot(margin, onset - np.minimum(*bounds))
    high = onset + np.hypot(margin, np.maximum(*bounds) - onset)

    start, end = parameters.spanned_years
    is_extrapolated = (years < start) | (years > end) | (time - onset > MAX_YEARS_SINCE_ONSET)
    is_extrapolated |= (time > MIN_ADULT_AGE) & (onset < 0)
    flag = pd.Series(index=range(len(pace)), dtype="str")
    flag = flag.mask(is_affected & is_extrapolated, EXTRAPOLATED_FLAG)
    flag = flag.mask(is_affected & people.is_stalled, STALLED_FLAG)
    flag = flag.mask(people.is_inconsistent, INCONSISTENT_FLAG)
    columns = [
        pd.Series(np.bincount(visits.person), name="scans"),
        pd.Series(people.affected_probability, name="affected_probability"),
        build_interval_frame("pace", pace, pace - pace_margin, pace + pace_margin),
        build_interval_frame("onset", onset, low, high).where(flag.isna(), axis=0),
        flag.rename("flag"),
    ]
    return pd.concat(columns, axis=1).set_axis(visits.people.rename("person"))


def _get_axis_margin(parameters: TimelineParameters) -> float:
    """The events' intervals measure the uncertainty of the time axis's origin and scale."""
    return float((parameters.events["years_high"] - parameters.events["years_low"]).median() / 2)
