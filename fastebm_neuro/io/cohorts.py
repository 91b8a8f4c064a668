"""Label the scans of each input with a cohort, and concatenate the inputs."""

from dataclasses import replace
from itertools import chain

import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.metadata import AcquisitionMetadata, build_metadata
from fastebm_neuro.data.scans import ReaderOutput, Scans
from fastebm_neuro.data.sources import ADNI_COHORT, Source, get_sources
from fastebm_neuro.exceptions import InputError, format_truncated_list

PROCESSING_FIELDS = ("reference", "pvc")  # must be equal within one tracer and cohort


def assign_cohort(scans: Scans, name: str | None, is_user_name: bool) -> Scans:
    """Set `info["cohort"]` to the first of: the user's `name`, a column, ADNI, a derived `name`."""
    info = scans.info
    if not is_user_name:
        if "cohort" in info and info["cohort"].notna().any():
            unlabelled = info["location"][info["cohort"].isna() & info["person"].notna()]
            if len(unlabelled):
                raise InputError(f"{unlabelled.iloc[0]} has no cohort. Fill it in.")
            return scans
        ids = info["participant_id"].dropna()
        if len(ids) and ids.str.match(r"sub-ADNI\d").all():
            name = ADNI_COHORT
    return replace(scans, info=info.assign(cohort=name))


def concatenate_scans(batches: list[Scans]) -> Scans:
    """Concatenate scans that have the same features. `metadata` keeps what all batches share."""
    first = batches[0]
    if len(batches) == 1:
        return first
    for batch in batches:
        unshared_features = first.values.columns.symmetric_difference(batch.values.columns)
        if len(unshared_features):
            raise InputError(
                f"Only one of {first.name} and {batch.name} has "
                f"{format_truncated_list(unshared_features)}. Choose features that both have."
            )
    names = list(dict.fromkeys(batch.name for batch in batches))
    shared_metadata = {
        field: value
        for field, value in first.metadata.items()
        if all(batch.metadata.get(field) == value for batch in batches)
    }
    outputs = [batch.reader_output for batch in batches if batch.reader_output]
    return replace(
        first,
        name=" and ".join(names),
        values=_stack_rows([batch.values for batch in batches]),
        covariates=_stack_rows([batch.covariates for batch in batches]),
        info=_stack_rows([_annotate_info(batch, len(names) > 1) for batch in batches]),
        metadata=build_metadata(**shared_metadata),
        reader_output=_concatenate_reader_outputs(outputs),
        source_metadata=_collect_source_metadata(batches),
    )


def prefix_ids_with_cohort(info: pd.DataFrame) -> pd.DataFrame:
    """With several cohorts, prefix each id with its cohort, so that no two cohorts share one.

    ADNI's participant ids already contain the cohort.
    """
    if info["cohort"].nunique() < 2:
        return info
    ids = info["cohort"] + "/" + info["participant_id"]
    return info.assign(
        person=info["cohort"] + "/" + info["person"],
        participant_id=ids.mask(info["cohort"] == ADNI_COHORT, info["participant_id"]),
    )


def _stack_rows(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)


def _annotate_info(scans: Scans, has_several_inputs: bool) -> pd.DataFrame:
    """Return `scans.info` with the processing fields, and locations that name their input."""
    info = scans.info.assign(**{field: scans.metadata.get(field) for field in PROCESSING_FIELDS})
    if has_several_inputs:  # locations in a directory are relative to it
        locations = info["location"]
        names_input = locations.str.startswith(scans.name)
        info["location"] = locations.where(names_input, scans.name + ": " + locations)
    return info


def _concatenate_reader_outputs(outputs: list[ReaderOutput]) -> ReaderOutput:
    volumes = [
        pd.DataFrame(
            output.volumes, output.regional_values.index, output.regional_values.columns, float
        )
        for output in outputs
    ]
    has_volumes = any(output.volumes is not None for output in outputs)
    visits = [output.marker_visits for output in outputs if output.marker_visits is not None]
    outcomes = [output.outcome_visits for output in outputs if output.outcome_visits is not None]
    return ReaderOutput(
        outcome_visits=_stack_rows(outcomes).drop_duplicates() if outcomes else None,
        marker_visits=_stack_rows(visits).drop_duplicates() if visits else None,
        files=list(dict.fromkeys(chain(*(output.files for output in outputs)))),
        column_roles=list(dict.fromkeys(chain(*(output.column_roles for output in outputs)))),
        ignored_cells=_stack_rows([output.ignored_cells for output in outputs]).drop_duplicates(),
        regional_values=_stack_rows([output.regional_values for output in outputs]),
        volumes=_stack_rows(volumes) if has_volumes else None,
        extra_regions=_stack_rows([output.extra_regions for output in outputs]),
        clinical=_stack_rows([output.clinical for output in outputs]),
        demographics=_stack_rows([output.demographics for output in outputs]),
        group_labels=_stack_rows([output.group_labels for output in outputs]),
    )


def _collect_source_metadata(batches: list[Scans]) -> dict[Source, AcquisitionMetadata]:
    """Return the metadata by tracer and cohort. Batches that share both must agree in it."""
    first_batches: dict[Source, Scans] = {}
    for batch in batches:
        for source in get_sources(batch.info[batch.info["error_reason"].isna()]).unique():
            first = first_batches.setdefault(source, batch)
            for field in PROCESSING_FIELDS:
                expected = first.metadata.get(field)
                actual = batch.metadata.get(field)
                if normalize_label(expected) != normalize_label(actual):
                    raise InputError(
                        f"{first.name} and {batch.name} are one cohort, but their {field} differs: "
                        f"{expected} and {actual}. Use one of them."
                    )
    return {source: batch.metadata for source, batch in first_batches.items()}
