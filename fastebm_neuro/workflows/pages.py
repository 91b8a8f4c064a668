"""Collect the data for each participant's HTML page."""

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.visits import sort_chronologically
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.exceptions import UsageError, format_option
from fastebm_neuro.reporting.participant import MAX_PAGES, ParticipantPages
from fastebm_neuro.workflows.forecasts import tabulate_forecasts
from fastebm_neuro.workflows.staged_visits import StagedVisits

DEFAULT_HORIZON_YEARS = 2.0


def build_participant_pages(
    cohort: Cohort,
    model: Model,
    staging: StagingResult,
    visits: StagedVisits | None,
    forecasts: pd.DataFrame | None,
) -> ParticipantPages:
    """Without `forecasts`, a model that has a timeline forecasts at the default horizon."""
    table = cohort.table[cohort.table["person"].notna()]
    participant_count = table["person"].nunique()
    if participant_count > MAX_PAGES:
        raise UsageError(
            f"{format_option('pages')} writes up to {MAX_PAGES:,} pages, but there are "
            f"{participant_count:,} participants. Select fewer with "
            f"{format_option('participant_label')}."
        )
    scans = _build_visit_table(table, staging.table)
    if model.timeline and visits and visits.timed_visits:
        # A flagged participant's page shows no years, since an onset would follow from them.
        flags = visits.person_flags.rename("person_flag")
        scans = scans.join(visits.years.loc[flags.index[flags.isna()]]).join(flags)
        if forecasts is None:
            forecasts = tabulate_forecasts(model.timeline, cohort, visits, [DEFAULT_HORIZON_YEARS])
    usable_scans = cohort.usable
    feature_names = list(map(str, model.adjustment.features))
    values = usable_scans.values.reindex(columns=feature_names)
    adjusted_values = model.adjust_scans(usable_scans)[0]
    z_scores = pd.DataFrame(model.stager.standardize(adjusted_values), values.index, feature_names)
    event_probabilities = staging.event_probabilities.rename(columns=str)
    return ParticipantPages(model, scans, values, z_scores, event_probabilities, forecasts)


def _build_visit_table(table: pd.DataFrame, stages: pd.DataFrame) -> pd.DataFrame:
    """Return these rows of a cohort's table chronologically, with stages and a `visit` label."""
    scans = table[["person", "participant_id", "age", "time"]].join(stages)
    scans["flag"] = scans["flag"].astype(object).where(table["usable"], table["reason"])
    scans = scans.join(table["session"]).loc[sort_chronologically(table).index]
    dates = table["date"].dt.strftime("%Y-%m-%d")
    numbered_labels = "scan " + (scans.groupby("person").cumcount() + 1).astype(str)
    session_labels = "visit " + table["session"].astype("str")
    scans["visit"] = dates.fillna(session_labels).fillna(numbered_labels)
    return scans
