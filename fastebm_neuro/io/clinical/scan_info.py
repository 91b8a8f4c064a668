"""Build the clinical columns of `Scans`: diagnosis, demographics, covariates, scores and groups."""

import logging

import numpy as np
import pandas as pd

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import format_option
from fastebm_neuro.io.clinical import variables
from fastebm_neuro.io.clinical.apoe import CARRIER
from fastebm_neuro.io.clinical.matching import Priority, RecordMatcher
from fastebm_neuro.io.clinical.variables import create_column_variable, select_within_window
from fastebm_neuro.io.clinical.visits import resolve_ages
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.identifiers import RID_PREFIX, match_people
from fastebm_neuro.io.request import DEFAULT_SCORE_HEADERS, FeatureRequest
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.tables.dates import convert_to_datetime

log = logging.getLogger(__name__)

NUMBERED_LEVEL_COUNTS = range(3, 100)


def build_scan_info(
    scans: pd.DataFrame, matcher: RecordMatcher, required: set[str], remedy: str
) -> pd.DataFrame:
    """Return `scans` with diagnosis, age (years) and sex, and with `date` as a datetime.

    Those of the three in `required` must have a column. `remedy` completes the error otherwise.
    """
    diagnosis = matcher.find_records(variables.DIAGNOSIS)
    if diagnosis is None:
        find_records = matcher.require_records if "diagnosis" in required else matcher.get_records
        diagnosis = find_records(variables.STUDY_DIAGNOSIS)
    if "diagnosis_days" in scans:  # a participant-level run has already matched the diagnosis
        is_recorded = diagnosis["priority"].eq(Priority.SCAN_ROW) & scans["diagnosis_days"].notna()
        for column in ("days", "offset"):
            diagnosis[column] = diagnosis[column].mask(is_recorded, scans["diagnosis_days"])
    ages = resolve_ages(scans, matcher)
    if ages is None and "age" in required:
        raise matcher.create_missing_error("age", remedy)
    sex = (
        matcher.require_records(variables.SEX, remedy)
        if "sex" in required
        else matcher.get_records(variables.SEX)
    )
    return scans.assign(
        date=convert_to_datetime(scans["date"]),
        diagnosis=diagnosis["value"].astype(object),
        diagnosis_days=diagnosis["days"],
        diagnosis_is_dated=diagnosis["offset"].notna(),
        diagnosis_location=diagnosis["location"],
        age=np.nan if ages is None else ages["age"],
        stated_age=np.nan if ages is None else ages["stated_age"],
        sex=sex["value"].astype(object),
    )


def resolve_participant_ids(scans: pd.DataFrame, sources: list[MappedTable]) -> pd.Series:
    """Return by scan one spelling of each participant's id, preferring ADNI's PTID.

    ADNI's older scan tables have only the RID, so the PTID comes from `sources`.
    """
    spellings = [scans[["person", "participant_id"]]]
    if scans["person"].str.startswith(RID_PREFIX).any():
        for source in sources:
            if source.table.find_header("PTID"):
                people = match_people(source.people, scans["person"])
                spellings.append(pd.DataFrame({"person": people, "participant_id": source.ids}))
    pairs = pd.concat(spellings).dropna().drop_duplicates().to_numpy().tolist()
    pairs.sort(key=lambda pair: (bool(adni.extract_rid(pair[1])), pair[1]))  # the last one is kept
    return scans["person"].map(dict(pairs)).astype(object)


def read_covariates(
    info: pd.DataFrame, matcher: RecordMatcher, request: FeatureRequest, remedy: str
) -> pd.DataFrame:
    """Return the requested covariates by scan. Age and sex come from `info`."""
    covariates = pd.DataFrame(index=info.index)
    for name, dtype in request.covariates.items():
        key = normalize_label(name)
        if key in ("age", "sex"):
            values = info[key]
        else:
            values = matcher.require_records(create_column_variable(name, dtype), remedy)["value"]
        covariates[name] = values.infer_objects()
    return covariates


def warn_of_numbered_categories(covariates: pd.DataFrame) -> None:
    for name, values in covariates.select_dtypes("number").items():
        levels = sorted(values.dropna().unique())
        if len(levels) in NUMBERED_LEVEL_COUNTS and levels == list(range(1, len(levels) + 1)):
            log.warning(
                "Covariate %s has only the values 1 to %d, and is fitted as a linear effect. If "
                "they are codes for categories, give %s.",
                name,
                len(levels),
                format_option("categorical", name),
            )


def read_amyloid(matcher: RecordMatcher, settings: Settings) -> pd.Series:
    """Return the amyloid status (1 or 0) by scan. Only `settings.amyloid` makes it required."""
    find_records = matcher.require_records if settings.amyloid else matcher.get_optional_records
    return select_within_window(find_records(variables.AMYLOID), settings.amyloid_window)


def read_centiloids(matcher: RecordMatcher, settings: Settings) -> pd.Series:
    """Return the centiloids by scan, from the nearest amyloid scan within the window."""
    variable = create_column_variable(adni.CENTILOID_HEADER, float, applies_qc=True)
    return select_within_window(matcher.get_optional_records(variable), settings.amyloid_window)


def resolve_adni_ids(info: pd.DataFrame) -> pd.DataFrame:
    """Return ADNI's `RID` and `PTID` by scan, as text; missing for other studies' ids."""
    ids = info["participant_id"]
    is_rid = info["person"].str.startswith(RID_PREFIX).eq(True)
    rids = ids.map(adni.extract_rid, na_action="ignore").astype(object)
    return pd.DataFrame(
        {
            "RID": rids.mask(is_rid, info["person"].str.removeprefix(RID_PREFIX)),
            "PTID": ids.map(adni.format_ptid, na_action="ignore").astype(object),
        }
    )


def read_scores(matcher: RecordMatcher, settings: Settings) -> pd.DataFrame:
    """Return by scan the scores in `settings.clinical`, or else the optional default ones."""
    find_records = matcher.require_records if settings.clinical else matcher.get_optional_records
    scores = {
        name: select_within_window(
            find_records(create_column_variable(name, float)), settings.window
        )
        for name in settings.clinical or DEFAULT_SCORE_HEADERS
    }
    return pd.DataFrame(scores)


def read_education_and_apoe(matcher: RecordMatcher) -> pd.DataFrame:
    """Return `education` (years) and `apoe` (1 for an e4 carrier) by scan, for Table 1."""
    status = matcher.get_optional_records(variables.APOE)["value"]
    return pd.DataFrame(
        {
            "education": matcher.get_optional_records(variables.EDUCATION)["value"].astype(float),
            "apoe": (status == CARRIER).astype(float).where(status.notna()),
        }
    )


def read_group_labels(
    info: pd.DataFrame, matcher: RecordMatcher, settings: Settings
) -> pd.DataFrame:
    """Return a column for each of `settings.groups`, except those that are only known later.

    These are the tracer, and the cohort unless a table has such a column.
    """
    groups = pd.DataFrame(index=info.index)
    for name in settings.groups:
        key = normalize_label(name)
        if key in ("sex", "diagnosis"):
            variable = variables.SEX if key == "sex" else variables.DIAGNOSIS
            is_missing = info[key].isna().all()
            groups[name] = matcher.require_records(variable)["value"] if is_missing else info[key]
        elif key in ("apoe", "apoe4"):
            groups[name] = matcher.require_records(variables.APOE)["value"]
        elif key == "amyloid":
            status = select_within_window(
                matcher.require_records(variables.AMYLOID), settings.amyloid_window
            )
            groups[name] = status.map({0: "negative", 1: "positive"})
        elif key == "tracer" or (key == "cohort" and not _has_column(matcher, name)):
            continue
        else:
            groups[name] = matcher.require_records(create_column_variable(name, str))["value"]
    return groups.astype(object)


def read_sites(participant_ids: pd.Series, matcher: RecordMatcher) -> pd.Series:
    """Return the site by scan, from a column or else from the first digits of ADNI's ids."""
    for source in matcher.sources:
        if header := source.get_header("site"):
            return matcher.require_records(create_column_variable(header, str))["value"]
    return participant_ids.str.extract(r"^sub-ADNI(\d{3})S")[0]


def _has_column(matcher: RecordMatcher, name: str) -> bool:
    return any(source.table.find_user_header(name) for source in matcher.sources)
