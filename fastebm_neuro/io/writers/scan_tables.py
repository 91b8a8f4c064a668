"""Tables with a row for each scan, which both analysis levels write."""

from collections.abc import Sequence

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.arguments import get_settings
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.estimators.tau_summaries import SUMMARY_COLUMNS
from fastebm_neuro.io.writers.bids_paths import build_session_ids

SCAN_ID_COLUMNS = ["participant_id", "session", "date", "session_id"]
ADNI_ID_COLUMNS = ["RID", "PTID"]
INFO_COLUMNS = ["diagnosis", "age", "sex", "is_control", "in_fit", "tracer", "cohort"]
AMYLOID_COLUMNS = ["amyloid", "centiloids"]
DEMOGRAPHIC_COLUMNS = ["apoe", "education", "mmse", "cdr_global", "cdr_sum_of_boxes"]
YEAR_COLUMNS = ["years", "years_low", "years_high"]
PROBABILITY_DECIMALS = 6
EVENT_DECIMALS = 4  # more would be Monte Carlo error, and slow to format
SCAN_TABLE_DESCRIPTION = (
    "Every usable scan, with its clinical data, stage, years, pattern scores and tau summaries."
)
EVENT_TABLE_DESCRIPTION = (
    "Posterior probability that each scan has passed the event of each feature (column)."
)


def sort_scans(scans: pd.DataFrame) -> pd.DataFrame:
    """Sort rows of a cohort's table into the order of the output tables."""
    return scans.sort_values(["participant_id", "session", "date", "location"])


def sort_usable_scans(cohort: Cohort) -> pd.DataFrame:
    """Return the usable scans' rows of the cohort's table, with their `session_id`."""
    scans = sort_scans(cohort.table[cohort.table["usable"]])
    return scans.assign(session_id=build_session_ids(scans))


def build_scan_table(
    cohort: Cohort,
    staging: StagingResult,
    years: pd.DataFrame | None,
    endpoints: pd.DataFrame,
    tau_summaries: pd.DataFrame | None,
    extra_scores: Sequence[str] = (),
) -> pd.DataFrame:
    """Join everything that is known of each usable scan. Both levels get the same columns.

    The three frames are indexed by scan. `extra_scores` are from `Settings.clinical`.
    """
    scans = sort_usable_scans(cohort)
    scans["diagnosis"] = scans["diagnosis"].where(_has_current_diagnosis(cohort))
    reader_output = cohort.reader_output
    tables = [
        scans.reindex(
            columns=[*SCAN_ID_COLUMNS, *ADNI_ID_COLUMNS, *INFO_COLUMNS, *AMYLOID_COLUMNS]
        ),
        reader_output.demographics.reindex(columns=DEMOGRAPHIC_COLUMNS),
        reader_output.clinical.reindex(columns=extra_scores).add_prefix("clinical_"),
        staging.table.reindex(columns=staging.table.columns.insert(0, "score").unique()),
        pd.DataFrame(years, columns=YEAR_COLUMNS),
        endpoints,
        staging.pattern_scores,
        pd.DataFrame(tau_summaries, columns=SUMMARY_COLUMNS),
    ]
    table = pd.concat([table.reindex(scans.index) for table in tables], axis=1)
    return table.rename(columns={"apoe": "is_apoe4_carrier"}).astype({"is_tau_positive": float})


def _has_current_diagnosis(cohort: Cohort) -> pd.Series:
    """By scan: whether its diagnosis was made within `Settings.window` of it."""
    return cohort.table["diagnosis_days"] <= get_settings(cohort).window


def build_exclusion_table(cohort: Cohort, is_included: pd.Series) -> pd.DataFrame:
    """Return the scans that are not included, with the reason. The mask is over `cohort.table`."""
    excluded_scans = sort_scans(cohort.table[~is_included])
    excluded_scans["session_id"] = sort_usable_scans(cohort)["session_id"].reindex(
        excluded_scans.index
    )
    return excluded_scans[[*SCAN_ID_COLUMNS, "reason", "detail", "location"]]


def build_probability_table(cohort: Cohort, probabilities: pd.DataFrame) -> pd.DataFrame:
    """Identify each row of `probabilities`, shape (n_scans, n_columns), by its scan."""
    scan_ids = sort_usable_scans(cohort)[SCAN_ID_COLUMNS]
    return scan_ids.join(probabilities.round(PROBABILITY_DECIMALS), how="inner")


def build_event_probability_table(cohort: Cohort, staging: StagingResult) -> pd.DataFrame:
    """Tabulate the event probabilities of the usable scans, with the features sorted by name."""
    probabilities = staging.event_probabilities.rename(columns=str).sort_index(axis=1)
    return build_probability_table(cohort, probabilities.round(EVENT_DECIMALS))
