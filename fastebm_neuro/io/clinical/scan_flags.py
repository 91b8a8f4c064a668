"""Join the scans' tracer or QC flag from another table, if they have none of their own."""

from dataclasses import replace

import pandas as pd

from fastebm_neuro.data.sessions import normalize_session
from fastebm_neuro.exceptions import format_truncated_list
from fastebm_neuro.io.columns.decoders import (
    QC_NOT_ASSESSED,
    is_amyloid_table,
    read_qc_flags,
    read_tracers,
)
from fastebm_neuro.io.columns.mapped_table import MappedTable
from fastebm_neuro.io.identifiers import match_people
from fastebm_neuro.io.raw_scans import RawScanTable
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.tables.cells import read_texts

KeyPair = tuple[pd.Series, pd.Series]  # one join key: by scan, and by row of the other table


def join_scan_flags(
    raw: RawScanTable, sources: list[MappedTable]
) -> tuple[RawScanTable, list[str]]:
    """Return `raw` with `tracer` and `qc` completed, and a description of each column used.

    The supplying table is a study's QC table, or has the column that `settings.columns` names.
    """
    column_roles = []
    for role in ("tracer", "qc"):
        if raw.scans[role].notna().any():
            continue
        source = next((source for source in sources if _can_supply(source, role, raw)), None)
        if source is None:
            continue
        if role == "tracer":
            flags = _join_column(raw, source, read_tracers(source), role)
        else:
            flags = _join_column(raw, source, pd.Series(read_qc_flags(source)), role)
            flags = flags.fillna(QC_NOT_ASSESSED)
        files = [*raw.files, *source.table.files]
        raw = replace(raw, scans=raw.scans.assign(**{role: flags}), files=files)
        headers = format_truncated_list(source.get_headers(role))
        column_roles.append(f"{role}: {headers} in {source.table.name}")
    return raw, column_roles


def _can_supply(source: MappedTable, role: str, raw: RawScanTable) -> bool:
    if source.get_user_header(role):
        return True
    is_study_data = raw.scan_source and raw.scan_source.studies
    if role != "qc" or not (is_study_data and source.get_header("qc")):
        return False
    is_pet = raw.scans["tracer"].notna().any() or raw.metadata.get("pvc")
    if not is_pet:
        return False
    # ADNI's partial-volume corrected table has no flags, and NACC's are in a separate table.
    table = source.table
    if adni.is_adni_table(table) and source.has_regions and not is_amyloid_table(source):
        return True
    return bool(table.find_header("PASS_FAIL") and table.find_header("LONIUID"))


def _join_column(raw: RawScanTable, source: MappedTable, values: pd.Series, role: str) -> pd.Series:
    """Map `values`, by row of `source`, to the scans: the lowest QC flag, or a unique tracer."""
    scan_keys, row_keys = (
        pd.DataFrame([list(column) for column in columns], dtype=object).T
        for columns in zip(*_select_join_keys(raw, source, role), strict=True)
    )
    groups = row_keys.assign(value=values).dropna().groupby(list(row_keys))["value"]
    values_by_key = groups.min() if role == "qc" else groups.first()[groups.nunique() == 1]
    lookup = values_by_key.reset_index().astype(dict.fromkeys(row_keys, object))
    return scan_keys.merge(lookup, "left")["value"].set_axis(raw.scans.index)


def _select_join_keys(raw: RawScanTable, source: MappedTable, role: str) -> list[KeyPair]:
    """Join by image id if both tables have one; else by participant, and date or session."""
    scans = raw.scans
    scan_image_header = raw.scan_source and raw.scan_source.table.find_header("LONIUID")
    image_header = source.table.find_header("LONIUID")
    if raw.scan_source and scan_image_header and image_header:
        scan_images = read_texts(raw.scan_source.table, scan_image_header)[scans["row"]]
        return [(scan_images, read_texts(source.table, image_header))]

    people = (scans["person"], match_people(source.people, scans["person"]))
    dates = (scans["date"], pd.Series(source.dates))
    sessions = (
        scans["session"].map(normalize_session, na_action="ignore"),
        source.sessions.map(normalize_session, na_action="ignore"),
    )
    keys = [people]
    # With one row for each participant on both sides, the user's table can only mean that scan.
    if not (source.get_user_header(role) and all(side.dropna().is_unique for side in people)):
        keys += [pair for pair in (dates, sessions) if all(side.notna().any() for side in pair)][:1]
    if role == "qc" and source.get_header("tracer") and scans["tracer"].notna().any():
        keys.append((scans["tracer"], read_tracers(source)))
    return keys
