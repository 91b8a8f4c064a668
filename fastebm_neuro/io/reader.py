"""Read the user's files into one `Scans`."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fastebm_neuro.config.settings import DEFAULTS, Settings
from fastebm_neuro.data.labels import ALL_TRACERS, may_be_tau, normalize_label, normalize_tracer
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.exceptions import UsageError, format_option, format_truncated_list
from fastebm_neuro.io.cohorts import assign_cohort, concatenate_scans, prefix_ids_with_cohort
from fastebm_neuro.io.option_checks import check_column_roles, check_reader_options
from fastebm_neuro.io.request import FeatureRequest, ModelDescription
from fastebm_neuro.io.source import assemble_scans, open_input
from fastebm_neuro.preprocessing.overlap import check_shared_ids, check_shared_scans

log = logging.getLogger(__name__)

HOME_ROOTS = ("home", "Users")  # whose subdirectories are named after users
InputPaths = str | Path | Sequence[str | Path]


def list_input_paths(source: InputPaths) -> list[Path]:
    return [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))


def read_scans(
    source: InputPaths,
    settings: Settings = DEFAULTS,
    *,
    model: ModelDescription | None = None,
    for_fit: bool = True,
    needs_diagnosis: bool = False,
) -> Scans:
    """Read every scan in a directory or a table, with its diagnosis and covariates.

    Parameters
    ----------
    source
        A directory of downloads or derivatives, or one table; or a list of them, each a cohort.
    settings
        The options for reading and for features apply.
    model
        A fitted `Model`. Its features and covariates are read, and some features may be absent.
    for_fit
        Require the diagnosis and the covariates.
    needs_diagnosis
        Require the diagnosis with a `model` too.

    Returns
    -------
    Scans
        Every scan, usable or not. `select_cohort` selects among them.
    """
    paths = list_input_paths(source)
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("Give each input once, and at least one.")
    if len(settings.cohort) not in (0, len(paths)):
        raise UsageError(
            f"{format_option('cohort')} takes one name for each of the {len(paths)} inputs, not "
            f"{len(settings.cohort)}."
        )
    cohort_names = settings.cohort or _derive_cohort_names(paths, allow_numbers=model is None)
    if model is None:
        request = FeatureRequest.from_settings(settings, for_fit)
    else:
        request = FeatureRequest.from_model(model)
    check_column_roles(settings, request.atlas)
    tracers = list(map(normalize_tracer, settings.tracer)) or list(request.model_tracers)
    assemble = partial(
        assemble_scans, request=request, for_fit=for_fit, needs_diagnosis=needs_diagnosis
    )

    def read_tracer(path: Path, tracer: str) -> Scans:
        tracer_settings = replace(settings, tracer=(tracer,))
        return assemble(open_input(path, tracer_settings, request), tracer_settings)

    batches = []
    for path, cohort_name in zip(paths, cohort_names, strict=True):
        opened = open_input(path, settings, request)
        if len(paths) == 1:
            check_reader_options(settings, opened)
        scans = assemble(opened, settings)
        if len(paths) > 1 and len(tracers) == 1 and tracers != [ALL_TRACERS] and not scans.tracers:
            scans = replace(scans, info=scans.info.assign(tracer=tracers[0]))
        for batch in _read_remaining_tracers(scans, tracers, partial(read_tracer, path)):
            batches.append(assign_cohort(batch, cohort_name, is_user_name=bool(settings.cohort)))
    scans = concatenate_scans(batches)
    if for_fit:
        check_shared_ids(scans.info)
        check_shared_scans(scans)
    scans = replace(scans, info=prefix_ids_with_cohort(scans.info))
    return replace(scans, values=scans.labelled_values, settings=settings)


def _read_remaining_tracers(
    scans: Scans, tracers: list[str], read_tracer: Callable[[str], Scans]
) -> list[Scans]:
    """Return `scans`, followed by a batch for each of `tracers` that it lists without values.

    A dataset with a file for each scan is read one tracer at a time, each with its own frames.
    """
    assert scans.reader_output
    remaining_tracers = [
        tracer
        for tracer in scans.reader_output.unread_tracers
        if tracer in tracers or (ALL_TRACERS in tracers and may_be_tau(tracer))
    ]
    if not remaining_tracers:
        return [scans]
    batches = [scans.filter_rows(~scans.info["tracer"].isin(remaining_tracers))]
    for tracer in remaining_tracers:
        listed_people = scans.info["person"][scans.info["tracer"] == tracer]
        batch = read_tracer(tracer)
        is_listed = batch.info["person"].isin(listed_people)
        batches.append(batch.filter_rows(is_listed & (batch.info["tracer"] == tracer)))
    return batches


def _derive_cohort_names(paths: list[Path], allow_numbers: bool) -> Sequence[str | None]:
    """Name each of several inputs by the last component of its path, numbered if not unique.

    The names go into shared files, so they hold no parent directory and no home directory. A
    number depends on the order of the inputs, so it cannot identify a saved model's cohort.
    """
    if len(paths) == 1:
        return [None]
    stems = [_get_shareable_stem(path) for path in paths]
    counts = Counter(map(normalize_label, stems))
    names = [
        stem if counts[normalize_label(stem)] == 1 else f"{stem}-{number}"
        for number, stem in enumerate(stems, 1)
    ]
    if len(set(names)) < len(names) or (names != stems and not allow_numbers):
        raise UsageError(
            f"The inputs' names ({format_truncated_list(stems)}) do not identify their cohorts. "
            f"Give {format_option('cohort')} with one name for each input."
        )
    if names != stems:
        for name, path in zip(names, paths, strict=True):
            log.info("Cohort %s is %s", name, path)
    return names


def _get_shareable_stem(path: Path) -> str:
    if path.is_file():
        return path.stem
    resolved = path.resolve()
    is_home = resolved == Path(os.environ.get("HOME", "/")).resolve()
    if is_home or resolved.parent.name in HOME_ROOTS or path.name in ("", ".."):
        return "cohort"
    return path.name
