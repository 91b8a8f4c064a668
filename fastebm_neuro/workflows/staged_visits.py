"""The staged scans of the participant level, from which its years, forecasts and pages follow."""

from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.timed_scans import TimedScans
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.estimators.visits import Visits


@dataclass(frozen=True)
class StagedVisits:
    """The result of `estimate_staged_visits`."""

    years: pd.DataFrame  # by scan: the columns of `Timeline.predict_years`
    person_flags: pd.Series  # by scan that has a time: its participant's flag, or NaN
    timed_visits: Visits | None  # the scans that have a time, if any has


def estimate_staged_visits(
    cohort: Cohort, timeline: Timeline | None, stages: pd.DataFrame
) -> StagedVisits | None:
    """Estimate the years of each staged scan that has a time or is its participant's only one."""
    table = cohort.table.loc[stages.index[stages["stage"].notna()]]
    table = table[table["time"].notna() | ~table["person"].duplicated(keep=False)]
    if not timeline or table.empty:
        return None
    timed = TimedScans.from_rows(cohort, table.assign(time=table["time"].fillna(0)))
    person = timed.person
    visits = Visits.from_scans(
        timeline.model, timed.scans, person.to_numpy(), timed.time.to_numpy()
    )
    years, people = timeline.tabulate_visits(visits, person.index)
    has_time = table["time"][person.index].notna().to_numpy()
    timed_visits = visits.select_rows(has_time[visits.row_indices]) if has_time.any() else None
    return StagedVisits(years, person[has_time].map(people["flag"]), timed_visits)
