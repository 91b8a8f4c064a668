"""Forecast each participant's values from their scans that have a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.visits import format_time_remedy
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.exceptions import InputError, UsageError, format_option
from fastebm_neuro.io.writers.scan_tables import SCAN_ID_COLUMNS, sort_usable_scans
from fastebm_neuro.workflows.staged_visits import StagedVisits

FORECAST_COLUMNS = ("mean", "low", "high")


def compute_forecasts(
    cohort: Cohort,
    model: Model | None,
    stages: pd.DataFrame | None,
    visits: StagedVisits | None,
    settings: Settings,
) -> pd.DataFrame | None:
    """Return a row for each participant, feature and horizon of `settings.forecast`, if any."""
    if not settings.forecast:
        return None
    if not (model and model.timeline) or stages is None:
        raise UsageError(
            f"{format_option('forecast')} needs a {format_option('model')} that was fitted with "
            "follow-up scans."
        )
    usable_scans = cohort.table[cohort.table["usable"]]
    untimed_scans = usable_scans[usable_scans["time"].isna() & stages["stage"].notna()]
    if len(untimed_scans):
        scan = untimed_scans.iloc[0]
        raise InputError(
            f"{scan['location']}: {format_option('forecast')} needs the time of this scan, but "
            f"{scan['time_error']}. {format_time_remedy()}"
        )
    return tabulate_forecasts(model.timeline, cohort, visits, settings.forecast)


def tabulate_forecasts(
    timeline: Timeline, cohort: Cohort, visits: StagedVisits | None, horizons: Sequence[float]
) -> pd.DataFrame:
    """Forecast `horizons` years after each participant's last usable scan, which the ids name.

    The values are NaN for a participant with no scan that has both a stage and a time.
    """
    sorted_scans = sort_usable_scans(cohort).sort_values(["time", "session"], na_position="first")
    last_scans = sorted_scans.drop_duplicates("participant_id", keep="last")
    last_scans = last_scans.set_index("participant_id").sort_index()
    features = timeline.events.index
    index = pd.MultiIndex.from_product(
        [last_scans.index, features], names=["participant_id", "name"]
    )
    tables = []
    for years in horizons:
        table = pd.DataFrame(
            {"years_ahead": years} | dict.fromkeys(FORECAST_COLUMNS, np.nan), index
        )
        if visits and visits.timed_visits:
            forecast = timeline.forecast_visits(visits.timed_visits, last_scans["time"] + years)
            for name in FORECAST_COLUMNS:
                table[name] = np.ravel(getattr(forecast, name).reindex(last_scans.index))
        tables.append(table.reset_index())
    scan_ids = last_scans.reset_index()[SCAN_ID_COLUMNS]
    return scan_ids.merge(pd.concat(tables), on="participant_id")
