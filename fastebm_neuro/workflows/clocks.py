"""Fit the clocks in `Settings.clock` to a cohort, or apply a model's to new participants."""

import logging
from dataclasses import dataclass, replace

import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.titles import replace_variable_headers
from fastebm_neuro.data.visits import format_time_remedy, resolve_scan_times
from fastebm_neuro.estimators.fit_timeline import FittedTimeline
from fastebm_neuro.estimators.marker_clock import Clock, fit_marker_clock
from fastebm_neuro.exceptions import InputError, format_option, prefix_errors
from fastebm_neuro.io.writers.clock_tables import CohortClock
from fastebm_neuro.io.writers.scan_tables import YEAR_COLUMNS
from fastebm_neuro.utils.text import format_count
from fastebm_neuro.workflows.run_log import log_count

log = logging.getLogger(__name__)

STATED_TIME_COLUMNS = ["session", "date", "days_since_baseline", "stated_age"]
TIME_COLUMNS = [*STATED_TIME_COLUMNS, "participant_id", "location"]


@dataclass(frozen=True)
class TimedMarker:
    """A marker's visits and the usable scans, each with `person` and `time` on one scale."""

    visits: pd.DataFrame  # also has `value`
    scans: pd.DataFrame
    participant_ids: pd.Index  # of those whose visits are on the time scale of their scans


def fit_cohort_clocks(cohort: Cohort, settings: Settings) -> list[CohortClock]:
    """Fit each marker to all of its visits, and read its clock at each usable scan."""
    clocks = []
    for name, threshold in settings.clock.items():
        visits = cohort.reader_output.marker_visits
        assert visits is not None
        with prefix_errors(format_option("clock", {name: f"{threshold:g}"})):
            clocks.append(_fit_clock(cohort, visits[visits["marker"] == name], threshold, settings))
        count = clocks[-1].clock.parameters.follow_up_count
        title = replace_variable_headers(name)
        log_count(count, f"affected participants with follow-up in the clock of {title}")
    return clocks


def predict_clock_years(cohort: Cohort, clocks: dict[str, Clock]) -> dict[Clock, pd.DataFrame]:
    """By clock: the years at each usable scan, and no rows if no participant has a value."""
    years = {clock: pd.DataFrame(columns=YEAR_COLUMNS, dtype=float) for clock in clocks.values()}
    visits = cohort.reader_output.marker_visits
    if visits is None:
        return years
    visits = visits[visits["person"].isin(cohort.table["marker_person"][cohort.table["usable"]])]
    for name, clock in clocks.items():
        selected = _select_tracer(visits[visits["marker"] == name], name, clock.parameters.tracer)
        if selected.empty:
            continue
        marker = _time_visits(cohort, selected, name)
        timed = marker.visits
        if len(timed):
            dated = clock.predict_crossings(
                timed["value"], person=timed["person"], time=timed["time"]
            )
            years[clock] = dated.compute_years(marker.scans["person"], marker.scans["time"])
    return years


def align_clocks(clocks: list[CohortClock], timeline: FittedTimeline | None) -> list[CohortClock]:
    """Give each clock its reading at the first event of `timeline`, if enough people have both."""
    aligned = []
    for item in clocks:
        try:
            offset = item.clock.compute_offset(timeline) if timeline else None
        except InputError as error:
            log.warning("%s", error)
            offset = None
        aligned.append(replace(item, offset=offset))
    return aligned


def _fit_clock(
    cohort: Cohort, visits: pd.DataFrame, threshold: float, settings: Settings
) -> CohortClock:
    name = visits["marker"].iloc[0]
    tracer = next(iter(visits["tracer"].mode()), None)
    marker = _time_visits(cohort, _select_tracer(visits, name, tracer), name)
    timed = marker.visits
    if timed.empty:
        raise InputError(f"No value of {name} has a time. {format_time_remedy()}")
    clock = fit_marker_clock(
        timed["value"].rename(name),
        person=timed["person"],
        time=timed["time"],
        threshold=threshold,
        seed=settings.seed,
    )
    clock.parameters = replace(clock.parameters, tracer=tracer)
    scan_years = clock.compute_years(marker.scans["person"], marker.scans["time"])
    return CohortClock(clock, scan_years, marker.participant_ids)


def _select_tracer(visits: pd.DataFrame, name: str, tracer: str | None) -> pd.DataFrame:
    """If some `visits` state a tracer other than `tracer`, keep only those that state `tracer`."""
    is_selected = visits["tracer"] == tracer
    if tracer is None or (is_selected | visits["tracer"].isna()).all():
        return visits
    log.warning(
        "The clock of %s uses only %s, and omits %s of other tracers, whose scales differ.",
        name,
        tracer,
        format_count((~is_selected).sum(), "value"),
    )
    return visits[is_selected]


def _find_single_visits(rows: pd.DataFrame) -> pd.Series:
    """By row: whether its participant has one scan, and one value that states no other time."""
    scans, visits = (
        rows.loc[kind].drop_duplicates("person", keep=False).set_index("person")
        for kind in ("scan", "visit")
    )
    scans, visits = scans[STATED_TIME_COLUMNS].align(visits[STATED_TIME_COLUMNS], join="inner")
    is_same_visit = (visits.isna() | (visits == scans)).all(axis=1)
    return rows["person"].isin(visits.index[is_same_visit])


def _time_visits(cohort: Cohort, visits: pd.DataFrame, name: str) -> TimedMarker:
    scans = cohort.table[cohort.table["usable"]]
    # Timed together, a participant's scans and visits get a common scale, which is then the scans'.
    rows = pd.concat(
        {
            "scan": scans[[*TIME_COLUMNS, "age"]].assign(person=scans["marker_person"]),
            "visit": visits[[*TIME_COLUMNS, "person"]].reset_index(drop=True),
        }
    )
    timing = resolve_scan_times(rows.reset_index(drop=True)).set_axis(rows.index)
    is_single_visit = _find_single_visits(rows)
    timing["time"] = timing["time"].mask(is_single_visit, 0)
    timing["time_error"] = timing["time_error"].mask(is_single_visit)
    shifts = (scans["time"] - timing["time"]["scan"]).groupby(rows["person"]["scan"]).mean()
    time = timing["time"] + rows["person"].map(shifts).fillna(0)
    ids = scans["participant_id"].groupby(scans["marker_person"]).first()
    person = rows["person"].map(ids).fillna(rows["person"])

    for cause, untimed in rows.loc["visit"].groupby(timing["time_error"]["visit"]):
        log.warning(
            "The clock omits %s of %s with no time, such as %s: %s. %s",
            format_count(len(untimed), "value"),
            name,
            untimed["location"].iloc[0],
            cause,
            format_time_remedy(),
        )
    table = pd.DataFrame({"person": person, "time": time})
    timed = table.loc["visit"].round({"time": 6}).assign(value=visits["value"].to_numpy())
    # Two tables can repeat a visit.
    timed = timed.groupby(["person", "time"], as_index=False).mean()
    return TimedMarker(timed, table.loc["scan"], pd.Index(ids[shifts.dropna().index]))
