"""Read one input into `Scans`: open its files, then join clinical data to its scans."""

import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from fastebm_neuro.config.settings import DEFAULTS, Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import ReaderOutput, Scans
from fastebm_neuro.exceptions import InputError, MissingInputError, format_option
from fastebm_neuro.io.clinical import scan_info
from fastebm_neuro.io.clinical.marker_visits import read_marker_visits
from fastebm_neuro.io.clinical.markers import read_markers
from fastebm_neuro.io.clinical.matching import RecordMatcher
from fastebm_neuro.io.clinical.missing_codes import find_coded_cells
from fastebm_neuro.io.clinical.outcome_visits import read_outcome_visits
from fastebm_neuro.io.clinical.scan_flags import join_scan_flags
from fastebm_neuro.io.clinical.visits import resolve_visits
from fastebm_neuro.io.columns.decoders import QC_NOT_ASSESSED
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.columns.patterns import list_available_markers
from fastebm_neuro.io.columns.roles import ELAPSED_TIME_ROLES
from fastebm_neuro.io.discovery import read_demographics, read_raw_scans
from fastebm_neuro.io.features import (
    build_feature_metadata,
    build_feature_values,
    describe_features,
    resolve_covariate_scopes,
)
from fastebm_neuro.io.meta_temporal import compute_meta_temporal
from fastebm_neuro.io.option_checks import check_missing_codes
from fastebm_neuro.io.plausibility import list_masked_cells
from fastebm_neuro.io.raw_scans import OpenedInput, RawScanTable
from fastebm_neuro.io.request import SCORE_HEADERS, FeatureRequest
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.unmapped_columns import check_unmapped_columns

log = logging.getLogger(__name__)

JOIN_KEY_ROLES = ("id", "session", "date", "diagnosis_date", *ELAPSED_TIME_ROLES)


def open_input(path: Path, settings: Settings, request: FeatureRequest) -> OpenedInput:
    """Read the regional values in `path`, and the tables in `settings.demographics`."""
    if not path.exists():
        raise MissingInputError(f"{path} does not exist. Check the path.")
    log.info("Reading %s", path)
    user_sources = read_demographics(settings, request)
    raw = read_raw_scans(path, settings, request)
    log.info("  %s: %s", settings.measure if request.regions else "scans", raw.name)
    for field, value in raw.metadata.items():
        log.info("  %s: %s", field, value)
    scans = resolve_visits(raw, user_sources + raw.other_sources)
    return OpenedInput(replace(raw, scans=scans), user_sources)


def assemble_scans(
    opened: OpenedInput,
    settings: Settings,
    request: FeatureRequest,
    *,
    for_fit: bool,
    needs_diagnosis: bool,
) -> Scans:
    """Join the clinical data to the scans, and screen their values. See `read_scans`."""
    sources = opened.clinical_sources
    # The QC column of a marker table applies to its markers, and not to the scans.
    flag_sources = [
        source
        for source in sources
        if source.has_regions or not list_available_markers(request, source)
    ]
    raw, flag_roles = join_scan_flags(opened.raw, flag_sources)

    # Other ADNI tables repeat age and diagnosis, often with their baseline values.
    adni_sources = [source for source in raw.other_sources if adni.is_clinical_table(source.table)]
    info_sources = opened.user_sources + (adni_sources or raw.other_sources)
    info_matcher = RecordMatcher(raw.scans, raw.scan_source, info_sources, settings.window)
    matcher = RecordMatcher(raw.scans, raw.scan_source, sources, settings.window)

    is_new_fit = for_fit and not request.is_from_model
    required = {"diagnosis"} if needs_diagnosis or is_new_fit else set()
    if for_fit or request.is_from_model:
        required |= set(map(normalize_label, request.covariates))
    remedy = _format_covariate_remedy(request)
    info = scan_info.build_scan_info(raw.scans, info_matcher, required, remedy)
    id_sources = opened.user_sources + adni_sources
    info["participant_id"] = scan_info.resolve_participant_ids(raw.scans, id_sources)
    info[["RID", "PTID"]] = scan_info.resolve_adni_ids(info)
    covariates = scan_info.read_covariates(info, matcher, request, remedy)

    markers = read_markers(raw, request, matcher, settings.window)
    features = build_feature_values(raw, markers, request, settings)
    info["error_reason"] = features.error_reasons
    info["is_clinical_only"] = _find_clinical_only_rows(raw)
    if request.needs_meta_temporal:
        meta_temporal = compute_meta_temporal(raw, features.regional_values)
        info[meta_temporal.columns] = meta_temporal
    scores, demographics, group_labels = (pd.DataFrame(index=info.index) for _ in range(3))
    if for_fit or request.is_from_model:
        # The group level's options must not make a column required of new participants.
        clinical_settings = settings if for_fit else replace(settings, amyloid=None, clinical=())
        info["amyloid"] = scan_info.read_amyloid(matcher, clinical_settings)
        info["centiloids"] = scan_info.read_centiloids(matcher, settings)
        scores = scan_info.read_scores(matcher, clinical_settings)
        demographics = scan_info.read_education_and_apoe(matcher)
    if not for_fit:
        scores = _drop_ambiguous_columns(scores, settings)
        demographics = _drop_ambiguous_columns(demographics, settings)
    else:
        group_labels = scan_info.read_group_labels(info, matcher, settings)
    if for_fit and settings.validate:
        info["site"] = scan_info.read_sites(info["participant_id"], matcher)
    info["conflict"] = info_matcher.conflicts.fillna(matcher.conflicts)

    visits = None
    if is_new_fit or not for_fit:
        clock_markers = list(settings.clock if is_new_fit else request.clock_markers)
        visits = read_marker_visits(raw.scans, matcher, clock_markers, settings, is_new_fit)
    if visits:
        info["marker_person"] = visits.scan_people
    clock_sources = visits.sources if visits else []
    outcomes = None
    if is_new_fit:
        score_names = list(scores.dropna(axis=1, how="all"))
        outcomes = read_outcome_visits(
            raw, info_matcher.sources, matcher.sources, score_names, settings
        )
    if outcomes:
        info["outcome_person"] = outcomes.scan_people

    used_columns = [*covariates, *markers.values, *scores, *group_labels]
    used_columns += [*settings.clock, *request.clock_markers]
    diagnosis_sources = info_matcher.list_used_sources(["diagnosis"])
    marker_sources = matcher.list_used_sources(markers.headers) + clock_sources
    check_unmapped_columns(raw, sources, diagnosis_sources, marker_sources, used_columns)
    used_sources = [*info_matcher.list_used_sources(), *matcher.list_used_sources(), *clock_sources]
    used_sources += [source for source in sources if source.has_session_dates]
    used_sources += outcomes.sources if outcomes else []
    key_roles = [*_describe_key_columns(raw, used_sources), *flag_roles]
    for role in key_roles:
        log.info("  %s", role)

    covariates, covariate_codes = _mask_missing_codes(covariates, raw, settings)
    scores, score_codes = _mask_missing_codes(scores, raw, settings)
    demographics = demographics.mask(find_coded_cells(demographics, settings.missing_codes))
    for name, headers in SCORE_HEADERS.items():
        demographics[name] = scores.reindex(columns=headers).bfill(axis=1)[headers[0]]
    if for_fit:  # a participant-level run accepts the codes of all the group run's columns
        check_missing_codes(settings, [*used_columns, *demographics])
    if is_new_fit:
        scan_info.warn_of_numbered_categories(covariates)

    metadata = build_feature_metadata(raw, markers, request, settings.measure)
    metadata["has_qc"] = bool(info["qc"].notna().any())
    metadata["is_dated"] = bool(info["diagnosis_is_dated"].any())
    fit_settings = settings if for_fit else DEFAULTS  # a model has its own directions and scopes
    names = list(features.values)
    files = chain(raw.files, *(source.table.files for source in used_sources))
    return Scans(
        name=raw.name,
        atlas=request.atlas,
        values=features.values,
        covariates=covariates,
        info=info,
        features=describe_features(names, metadata, fit_settings.direction),
        metadata=metadata,
        covariate_for=resolve_covariate_scopes(fit_settings.covariate_for, list(covariates), names),
        reader_output=ReaderOutput(
            files=list(dict.fromkeys(files)),
            column_roles=[*key_roles, *info_matcher.column_roles, *matcher.column_roles],
            ignored_cells=pd.concat([features.ignored_cells, covariate_codes, score_codes]),
            regional_values=features.regional_values,
            volumes=None
            if raw.volumes is None
            else raw.volumes.drop(columns=list(request.extra_regions), errors="ignore"),
            extra_regions=features.extra_regions,
            clinical=scores.dropna(axis=1, how="all"),
            demographics=demographics,
            group_labels=group_labels,
            unread_tracers=raw.unread_tracers,
            marker_visits=visits.table if visits else None,
            outcome_visits=outcomes.table if outcomes else None,
        ),
    )


def _find_clinical_only_rows(raw: RawScanTable) -> pd.Series:
    """Mark the rows of a table of regions that have no regional value, QC result or read error."""
    scans = raw.scans.reindex(columns=["qc", "error_reason"])
    has_qc_result = scans["qc"].notna() & (scans["qc"] != QC_NOT_ASSESSED)
    has_scan = raw.values.notna().any(axis=1) | has_qc_result | scans["error_reason"].notna()
    return ~has_scan & bool(raw.scan_source and len(raw.values.columns))


def _format_covariate_remedy(request: FeatureRequest) -> str:
    if request.is_from_model:
        return "use a model that was fitted without it"
    return f"remove it from {format_option('covariates')}"


def _drop_ambiguous_columns(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Drop the columns whose missing-value codes are ambiguous, since staging needs none."""
    for name in list(table):
        try:
            find_coded_cells(table[[name]], settings.missing_codes)
        except InputError as error:
            log.warning("%s is not used. %s", name, error)
            table = table.drop(columns=name)
    return table


def _mask_missing_codes(
    table: pd.DataFrame, raw: RawScanTable, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `table` with NaN for missing-value codes, and a row for each such cell."""
    is_code = find_coded_cells(table.drop(columns="age", errors="ignore"), settings.missing_codes)
    is_code = is_code.reindex(columns=table.columns, fill_value=False)
    return table.mask(is_code), list_masked_cells(table, is_code, raw.scans)


def _describe_key_columns(raw: RawScanTable, used_sources: list[MappedTable]) -> list[str]:
    """Describe the columns that identify the scans, and that join the other tables to them."""
    descriptions = []
    for source in dict.fromkeys([*filter(None, [raw.scan_source]), *used_sources]):
        flag_roles = ["tracer", "qc"] if source is raw.scan_source else []
        for role in [*JOIN_KEY_ROLES, *flag_roles]:
            if headers := source.get_headers(role):
                descriptions.append(f"{role}: {' '.join(headers)} in {source.table.name}")
    return descriptions
