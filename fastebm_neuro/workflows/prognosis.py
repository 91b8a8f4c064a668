"""Derive conversions and repeat scores from a cohort's clinical visits, and assess prognosis."""

import logging

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data import labels
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.sessions import DAYS_PER_YEAR
from fastebm_neuro.data.visits import format_time_remedy, resolve_scan_times
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.io.request import SCORE_HEADERS
from fastebm_neuro.io.writers.prognosis_tables import build_prognosis_tables
from fastebm_neuro.io.writers.tables import Tables
from fastebm_neuro.utils.text import format_count
from fastebm_neuro.validation import Answer, assess_prognosis, assess_score_slopes
from fastebm_neuro.workflows.clocks import STATED_TIME_COLUMNS, TIME_COLUMNS

log = logging.getLogger(__name__)

MIN_FOLLOW_UP_DAYS = 90  # an earlier visit belongs to the baseline assessment
DEMENTIA_SEVERITY = 2
SEVERITIES = {
    labels.CONTROL_DIAGNOSIS: 0,
    labels.IMPAIRED: 0,
    "MCI": 1,
    "Dementia": DEMENTIA_SEVERITY,
    labels.OTHER_DEMENTIA: DEMENTIA_SEVERITY,
}


def assess_cohort_prognosis(cohort: Cohort, model: FittedModel, settings: Settings) -> Tables:
    """Tabulate conversion and the slopes of scores, each only if it has later visits."""
    visits = cohort.reader_output.outcome_visits
    if visits is None or not model.order:
        return {}
    scans = cohort.table[cohort.table["in_fit"]]
    try:
        visits = time_visits(scans, visits)
    except InputError as error:
        log.warning("Prognosis was not assessed. %s", error)
        return {}
    answers: list[Answer] = []
    outcomes = derive_conversions(scans, visits[visits["is_diagnosis"]], settings)
    if len(outcomes):
        strata = outcomes["severity"].astype(str) + scans["cohort"].fillna("")[outcomes.index]
        answers.append(
            assess_prognosis(
                model, outcomes["years"], outcomes["converted"], strata=strata, shareable=True
            )
        )
    scores = _tabulate_scores(visits[~visits["is_diagnosis"]], model, settings.window)
    if len(scores):
        scores = scores.reset_index("years", col_fill="")
        answers.append(assess_score_slopes(model, scores["value"], scores["years"]))
    people = scans.loc[outcomes.index, ["participant_id", "diagnosis"]]
    return build_prognosis_tables(answers, people.join(outcomes[["years", "converted"]]))


def time_visits(scans: pd.DataFrame, visits: pd.DataFrame) -> pd.DataFrame:
    """Return the visits that can be timed, with their person's `scan` and the `years` since it."""
    scans = scans.dropna(subset="outcome_person")
    scan_by_person = pd.Series(scans.index, scans["outcome_person"])
    scan_by_person = scan_by_person[~scan_by_person.index.duplicated()]
    visits = visits[visits["person"].isin(scan_by_person.index)].reset_index(drop=True)
    visits["scan"] = scan_by_person[visits["person"]].to_numpy()
    # A clock that the scan lacks cannot relate a visit to it.
    has_clock = scans.loc[visits["scan"], STATED_TIME_COLUMNS].notna().set_axis(visits.index)
    clocks = visits[TIME_COLUMNS].assign(
        person=visits["scan"], **visits[STATED_TIME_COLUMNS].where(has_clock)
    )
    rows = pd.concat([scans[TIME_COLUMNS].assign(person=scans.index), clocks], ignore_index=True)
    timing = resolve_scan_times(rows.assign(age=np.nan))
    scan_times = timing["time"][: len(scans)].set_axis(scans.index)
    years = timing["time"].to_numpy()[len(scans) :] - scan_times[visits["scan"]].to_numpy()
    visits["years"] = years.round(6)
    is_untimed = visits["years"].isna() & visits.duplicated(["scan", "marker"], keep=False)
    if is_untimed.any():
        log.info(
            "Prognosis omits %s, such as %s, with no time since the scan. %s",
            format_count(is_untimed.sum(), "clinical value"),
            visits["location"][is_untimed].iloc[0],
            format_time_remedy(),
        )
    return visits.dropna(subset="years")


def derive_conversions(
    scans: pd.DataFrame, visits: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """By scan at risk with a later diagnosis: `converted`, `years` and the baseline `severity`.

    Conversion is the first later visit with a more severe diagnosis than at the scan, even if it
    reverts afterwards. Anyone else is censored at their last diagnosis.
    """
    baseline = _rate_severity(scans["diagnosis"], settings)
    # The visit that gave the baseline diagnosis can follow the scan.
    baseline_days = scans["diagnosis_days"].clip(lower=MIN_FOLLOW_UP_DAYS) + 0.5
    visits = visits.assign(baseline=visits["scan"].map(baseline))
    is_later = visits["years"] * DAYS_PER_YEAR > visits["scan"].map(baseline_days)
    visits = visits[is_later & (visits["baseline"] < DEMENTIA_SEVERITY)]
    severity = _rate_severity(visits["value"], settings)
    if severity.isna().any():
        log.warning(
            "Prognosis omits %s whose diagnosis is not CN, MCI or dementia: %s.",
            format_count(severity.isna().sum(), "later visit"),
            format_truncated_list(visits["value"][severity.isna()].unique()),
        )
    last_years = visits[severity.notna()].groupby("scan")["years"].max()
    conversion_years = visits[severity > visits["baseline"]].groupby("scan")["years"].min()
    conversion_years = conversion_years.reindex(last_years.index)
    return pd.DataFrame(
        {
            "years": conversion_years.fillna(last_years),
            "converted": conversion_years.notna(),
            "severity": baseline[last_years.index],
        }
    )


def _rate_severity(diagnoses: pd.Series, settings: Settings) -> pd.Series:
    """Return 0 for CN, 1 for MCI, 2 for dementia, and NaN for any other diagnosis."""
    by_key = dict.fromkeys(map(labels.normalize_label, settings.control_label), 0)
    by_key |= {key: SEVERITIES[name] for key, name in labels.DIAGNOSES.items()}
    by_key |= {labels.normalize_label(name): severity for name, severity in SEVERITIES.items()}
    return diagnoses.map(labels.normalize_label).map(by_key).astype(float)


def _tabulate_scores(visits: pd.DataFrame, model: FittedModel, window_days: int) -> pd.DataFrame:
    """Return values by (scan, years) and ("value", score), for people with a later value."""
    days = visits["years"] * DAYS_PER_YEAR
    by_score = days[days >= -window_days].groupby([visits["scan"], visits["marker"]])
    follow_up_days = by_score.transform("max") - by_score.transform("min").clip(lower=0)
    visits = visits.loc[follow_up_days.index[follow_up_days > MIN_FOLLOW_UP_DAYS]]
    # A fitted score can have another header in another table. Under its fitted name it is excluded.
    fitted_names = [*model.events.index, *model.preprocessed.scans.covariates]
    by_key = {labels.normalize_label(name): name for name in fitted_names}
    names = visits["marker"]
    for headers in SCORE_HEADERS.values():
        keys = set(map(labels.normalize_label, headers))
        if fitted_keys := keys & by_key.keys():
            names = names.mask(
                names.map(labels.normalize_label).isin(keys), by_key[min(fitted_keys)]
            )
    values = visits[["value"]].astype(float)
    return values.groupby([visits["scan"], visits["years"], names]).mean().unstack("marker")
