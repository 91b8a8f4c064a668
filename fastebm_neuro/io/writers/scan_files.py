"""The participant level's files for each scan: a TSV of regional values, and its JSON sidecar."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.sidecar_fields import ACQUISITION_FIELDS, SCAN_FIELDS, STAGE_FIELDS
from fastebm_neuro.io.writers.bids_paths import build_scan_stems
from fastebm_neuro.io.writers.files import format_array
from fastebm_neuro.io.writers.scan_tables import sort_usable_scans
from fastebm_neuro.utils.progress import track_progress

# An indent would select Python's pure encoder, which is slower than the disk.
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",\n", ": "))


def write_scan_files(
    staging_directory: Path, output_directory: Path, cohort: Cohort, stages: pd.DataFrame | None
) -> set[str]:
    """Stage each usable scan's files, except those that `output_directory` already has.

    Return the relative paths of these unchanged files. Reading a file is several times faster
    than replacing it.
    """
    if cohort.reader_output.regional_values.empty or cohort.scans.atlas.parent:
        return set()  # markers and vertices have no files
    scans = sort_usable_scans(cohort)
    if stages is not None:
        scans = scans.join(stages)
    contents = zip(
        build_scan_stems(cohort, scans),
        _format_value_tables(cohort, scans),
        _format_sidecars(cohort, scans),
        strict=True,
    )
    unchanged_paths = set()
    for stem, table_text, sidecar_text in track_progress(contents, "Writing scans", len(scans)):
        files = {f"{stem}.tsv": table_text.encode(), f"{stem}.json": sidecar_text.encode()}
        for path, content in files.items():
            if _has_content(f"{output_directory}/{path}", content):
                unchanged_paths.add(path)
            else:
                _write_bytes(f"{staging_directory}/{path}", content)
    return unchanged_paths


def _has_content(path: str, content: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(content) + 1) == content
    except OSError:
        return False


def _write_bytes(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)


def _format_value_tables(cohort: Cohort, scans: pd.DataFrame) -> Iterator[str]:
    """Yield each scan's TSV, with a row for each region and values at full precision."""
    regional_values = cohort.reader_output.regional_values
    columns = {cohort.scans.metadata["measure"]: regional_values}
    if cohort.reader_output.volumes is not None:
        columns["volume"] = cohort.reader_output.volumes
    lines = ["\t".join(["index", "name", *columns])]
    for region in regional_values:
        region_cells = f"{cohort.scans.atlas.parcels['id'][region]}\t{region}"
        lines.append(region_cells.replace("%", "%%") + "\t%s" * len(columns))
    template = "\n".join(lines) + "\n"
    # Shape (n_scans, n_regions, n_columns)
    values = np.stack([table.loc[scans.index].to_numpy() for table in columns.values()], axis=2)
    for cells in format_array(values.reshape(len(scans), -1), repr):
        yield template % tuple(cells)


def _format_sidecars(cohort: Cohort, scans: pd.DataFrame) -> Iterator[str]:
    common_fields = _build_common_fields(cohort)
    has_diagnosis = np.isfinite(scans["diagnosis_days"].astype(float))
    attributes = scans.assign(
        date=scans["date"].dt.strftime("%Y-%m-%d"),
        qc_flag=scans["qc"],
        diagnosis=scans["diagnosis"].where(has_diagnosis),
        diagnosis_days=scans["diagnosis_days"].where(has_diagnosis & scans["diagnosis_is_dated"]),
    )
    field_names = SCAN_FIELDS | ACQUISITION_FIELDS | STAGE_FIELDS
    scan_fields = attributes.filter(field_names).rename(columns=field_names)
    covariates = cohort.scans.covariates.loc[scans.index]
    other_covariates = covariates.drop(columns=["age", "sex"], errors="ignore")
    for fields, covariate_values in zip(
        _convert_to_records(scan_fields), _convert_to_records(other_covariates), strict=True
    ):
        yield _JSON_ENCODER.encode(common_fields | fields | {"Covariates": covariate_values}) + "\n"


def _build_common_fields(cohort: Cohort) -> dict[str, Any]:
    """Return the sidecar fields that are the same for every scan."""
    metadata: dict[str, Any] = dict(cohort.usable.effective_metadata)
    measure = metadata["measure"]
    fields: dict[str, Any] = {
        "Description": f"Regional {measure} of one scan.",
        "SpatialReference": "orig",
        measure: {"Description": f"The region's {measure}."},
    }
    for name, field_name in ACQUISITION_FIELDS.items():
        if metadata.get(name):
            fields[field_name] = metadata[name]
    if cohort.reader_output.volumes is not None:
        fields["volume"] = {"Description": "The region's size, in the source's units."}
    return fields


def _convert_to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row as a dict of its values that are not missing."""
    names = list(table)
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return [
        {name: value for name, value in zip(names, row, strict=True) if value is not None}
        for row in rows
    ]
