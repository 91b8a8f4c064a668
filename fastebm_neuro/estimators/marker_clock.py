"""Each person's years since one marker crossed a threshold."""

from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.person_tables import (
    EXTRAPOLATED_FLAG,
    INCONSISTENT_FLAG,
    MAX_YEARS_SINCE_ONSET,
    MIN_ADULT_AGE,
    STALLED_FLAG,
    build_interval_frame,
)
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.estimators.visits import check_person_and_time
from fastebm_neuro.exceptions import InputError, UsageError
from fastebm_neuro.models.observations import Observations
from fastebm_neuro.models.progression.clock import ClockParameters, estimate_crossings, fit_clock
from fastebm_neuro.utils.parallel import limit_blas_threads

UNAFFECTED_FLAG = "unaffected"
NOT_CROSSED_FLAG = "not yet crossed"
MIN_SHARED_PEOPLE = 10  # to align a timeline with a clock


def fit_marker_clock(
    values: Any, *, person: Any = None, time: Any = None, threshold: Any = None, seed: int = 0
) -> "MarkerClock":
    """Estimate each person's years since a marker crossed a threshold, from repeat visits.

    Parameters
    ----------
    values
        One marker at every visit, shape (n_visits,); NaN is missing. It may rise or fall with
        disease. No diagnosis is needed.
    person, time
        For each visit: the participant's id, and the time in years, such as the age.
    threshold
        In the units of `values`.
    seed
        The random seed.

    Returns
    -------
    MarkerClock
        With the years in `scans`, and the time of each crossing in `people`.

    Examples
    --------
    >>> visits = fe.simulate.marker_cohort()
    >>> ids, age = visits["person"], visits["age"]
    >>> fe.fit_marker_clock(visits["centiloids"], person=ids, time=age, threshold=25)
    """
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not isfinite(threshold):
        raise UsageError(
            f"threshold takes a finite number in the units of values, such as 25 for centiloids, "
            f"not {threshold!r:.80}."
        )
    visits = _build_visit_table(values, person, time)
    _, scans = _select_observed_visits(visits)
    with limit_blas_threads():
        parameters = fit_clock(scans, float(threshold), np.random.default_rng(seed))
    name = _to_marker_series(values).name
    return MarkerClock("marker" if name is None else str(name), parameters, visits)


def format_clock_label(name: str, threshold: float) -> str:
    return f"Years since {name} crossed {threshold:g}"


def _build_visit_table(values: Any, person: Any, time: Any) -> pd.DataFrame:
    marker = _to_marker_series(values)
    person, time = check_person_and_time(person, time, values)
    visits = pd.DataFrame({"person": person, "time": time, "value": marker.to_numpy()})
    return visits.set_axis(marker.index)


def _select_observed_visits(visits: pd.DataFrame) -> tuple[pd.DataFrame, Observations]:
    """Return the rows that have a value, sorted by person and time, and their arrays."""
    observed = visits.dropna().reset_index(drop=True).sort_values(["person", "time"])
    return observed, Observations.from_visits(
        observed[["value"]].to_numpy(),
        pd.factorize(observed["person"])[0],
        observed["time"].to_numpy(),
        np.ones(len(observed)),
    )


def _to_marker_series(values: Any) -> pd.Series:
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if np.ndim(values) != 1:
        raise UsageError(
            f"values takes one marker, of shape (n_visits,), not shape {np.shape(values)}. Fit a "
            "clock for each marker."
        )
    series = pd.Series(values)
    numbers = pd.to_numeric(series.astype(object), errors="coerce").astype(float)
    invalid = series[series.notna() & ~np.isfinite(numbers)]
    if len(invalid):
        raise InputError(
            f"values is {invalid.iloc[0]} for {invalid.index[0]}. Give a finite number, or NaN."
        )
    if numbers.isna().all():
        raise InputError("values has no number. Give the marker at each visit.")
    return numbers


class Clock:
    """A marker's fitted curve, as in `Model.clocks`. It holds no participant-level data.

    Attributes
    ----------
    name, threshold
        The name of the marker, and the threshold.
    """

    def __init__(self, name: str, parameters: ClockParameters) -> None:
        self.name = name
        self.threshold = parameters.threshold
        self.parameters = parameters

    def __repr__(self) -> str:
        count = self.parameters.follow_up_count
        return f"<clock of {self.name} at {self.threshold:g}, from {count} people>"

    def predict_crossings(self, values: Any, *, person: Any, time: Any) -> "MarkerClock":
        """Date new people, each from their own visits, without refitting. One visit is enough.

        Parameters
        ----------
        values, person, time
            As for `fit_marker_clock`. `values` must be on the scale of the fitted ones.

        Returns
        -------
        MarkerClock
            The same clock, with the `scans` and `people` of these visits.
        """
        return MarkerClock(self.name, self.parameters, _build_visit_table(values, person, time))


class MarkerClock(Clock):
    """A `Clock` with the people whom it dates, from `fit_marker_clock` or `predict_crossings`.

    Attributes
    ----------
    scans
        Indexed like the values: the `years` since this person crossed the threshold, negative
        before, and the 95% interval `years_low` to `years_high`. They are missing for a person
        with any `flag` but "not yet crossed".
    people
        By person: the count of `visits`, `affected_probability`, and `age`, the `time` of the
        crossing, with its 95% interval. A person with a `flag` has no age.
    visits
        The `person`, `time` and `value` that were given.
    """

    def __init__(self, name: str, parameters: ClockParameters, visits: pd.DataFrame) -> None:
        super().__init__(name, parameters)
        self.visits = visits
        observed, scans = _select_observed_visits(visits)
        with limit_blas_threads():
            estimates = estimate_crossings(parameters, scans)
        counts = observed.groupby("person", sort=False).size()
        last_rows = counts.to_numpy().cumsum() - 1
        last_time = observed["time"].to_numpy()[last_rows]
        age, high, low = last_time - estimates.years[:, last_rows]
        is_age = last_time > MIN_ADULT_AGE
        is_implausible = (np.abs(last_time - age) > MAX_YEARS_SINCE_ONSET) | (is_age & (age < 0))
        flag = pd.Series(index=range(len(counts)), dtype="str")
        flag = flag.mask(age > last_time, NOT_CROSSED_FLAG)
        flag = flag.mask(estimates.is_extrapolated | is_implausible, EXTRAPOLATED_FLAG)
        flag = flag.mask(estimates.is_stalled, STALLED_FLAG)
        flag = flag.mask(estimates.affected_probability <= 0.5, UNAFFECTED_FLAG)
        flag = flag.mask(estimates.is_inconsistent, INCONSISTENT_FLAG)
        low = np.where(is_age, low.clip(0), low)
        ages = build_interval_frame("age", age, low, high).where(lambda table: np.isfinite(table))
        is_dated = flag.isna() | (flag == NOT_CROSSED_FLAG)
        self._crossings = ages.where(is_dated, axis=0).set_axis(counts.index)
        columns = [
            pd.Series(counts.to_numpy(), name="visits"),
            pd.Series(estimates.affected_probability, name="affected_probability"),
            ages.where(flag.isna(), axis=0),
            flag.rename("flag"),
        ]
        self.people = pd.concat(columns, axis=1).set_axis(counts.index)
        self.scans = self.compute_years(visits["person"], visits["time"])

    def compute_years(self, person: pd.Series, time: pd.Series) -> pd.DataFrame:
        """Read the clocks of `people` at any times, such as those of their tau scans.

        Parameters
        ----------
        person, time
            Series with one index: the ids, and the times on the scale of `visits`.

        Returns
        -------
        DataFrame
            With that index and the columns of `scans`; missing for any other person.
        """
        crossings = self._crossings.reindex(person.to_numpy()).to_numpy()
        years, high, low = time.to_numpy(float) - crossings.T
        return build_interval_frame("years", years, low, high).set_axis(person.index)

    def compute_curve(self) -> pd.DataFrame:
        """Return a typical person's `value` in each quarter of the years that the clock can date.

        The quartiles are of the visits within a year, and missing if under five people have one.
        """
        start, end = self.parameters.dated_years
        years = pd.Index(np.arange(np.ceil(start * 4), end * 4 + 1e-9) / 4, name="years")
        values = self.parameters.compute_typical_values(years.to_numpy())
        curve = pd.DataFrame({"value": values}, years)
        quartiles = np.full((len(years), 2), np.nan)
        visits = self.visits.assign(years=self.scans["years"].to_numpy()).dropna()
        for row, year in enumerate(years):
            nearby = visits[(visits["years"] - year).abs() <= 1]
            if nearby["person"].nunique() >= MIN_GROUP_SIZE:
                quartiles[row] = np.quantile(nearby["value"], [0.25, 0.75])
        curve[["value_lower_quartile", "value_upper_quartile"]] = quartiles
        return curve

    def compute_offset(self, timeline: Timeline) -> pd.Series:
        """Estimate the clock's reading at a timeline's year 0.

        Parameters
        ----------
        timeline
            The result of `fit_timeline`, with the same ids and scale of `time`.

        Returns
        -------
        Series
            `years`, the median over the third of the `people` dated by both whose visits are
            nearest their onset, and its 95% interval `years_low` to `years_high`.
        """
        if not (isinstance(timeline, Timeline) and hasattr(timeline, "people")):
            raise UsageError("timeline takes the result of fit_timeline, which holds its people.")
        onsets = timeline.people["onset"]
        offsets = self.compute_years(onsets.index.to_series(), onsets)["years"].dropna()
        if len(offsets) < MIN_SHARED_PEOPLE:
            raise InputError(
                f"Cannot align the timeline with the clock of {self.name}: {len(offsets)} people "
                f"are dated by both, and {MIN_SHARED_PEOPLE} are needed. Use the same ids in both."
            )
        # Long after the onset, both dates are extrapolated and the marker may have levelled off.
        distances = (self.visits.groupby("person")["time"].mean() - onsets)[offsets.index].abs()
        nearest = distances.nsmallest(max(len(offsets) // 3, MIN_SHARED_PEOPLE)).index
        offsets = np.sort(offsets[nearest])
        rank = (bdtr(np.arange(len(offsets)), len(offsets), 0.5) <= 0.025).sum()  # the sign test's
        median = np.median(offsets)
        # The error of the timeline's axis is common to all people, so their spread omits it.
        axis_margin = (timeline.events["years_high"] - timeline.events["years"]).median()
        below, above = np.hypot(offsets[[rank - 1, -rank]] - median, axis_margin)
        return pd.Series(
            [median, median - below, median + above, len(offsets)],
            ["years", "years_low", "years_high", "people"],
        )
