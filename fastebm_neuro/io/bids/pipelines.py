"""Select the files that can supply the requested measure, and the one pipeline to read."""

import logging
from pathlib import Path

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list
from fastebm_neuro.io.bids.scan_files import LONGITUDINAL_DIRECTORY, ScanFile
from fastebm_neuro.io.request import FeatureRequest

log = logging.getLogger(__name__)


def select_pipeline(
    input_directory: Path, files: list[ScanFile], request: FeatureRequest, settings: Settings
) -> tuple[Path, list[ScanFile]]:
    """Return the root of the pipeline that can supply `request`, and its files that can."""
    candidates = {}
    for root in dict.fromkeys(file.root for file in files):
        pipeline_files = [file for file in files if file.root == root]
        if selected := _select_candidates(pipeline_files, request, settings):
            candidates[root] = selected
    if not candidates:
        raise InputError(_explain_missing_files(input_directory, files, request, settings))

    def rank_pipeline(root: Path) -> tuple[bool, ...]:
        kinds = {file.kind for file in candidates[root]}
        return (
            bool(settings.source) and settings.source not in kinds,
            root != input_directory,
            kinds == {"table"},  # the participant level derives these from the others
            kinds == {"image"},
            kinds == {"surface"} and "fsaverage5" not in candidates[root][0].name,
        )

    best_rank = min(map(rank_pipeline, candidates))
    roots = [root for root in candidates if rank_pipeline(root) == best_rank]
    if len(roots) > 1:
        raise InputError(
            f"{input_directory} has scans in {format_truncated_list(roots)}. Give one of them as "
            "INPUT."
        )
    _check_subjects_directory(candidates[roots[0]])
    return roots[0], candidates[roots[0]]


def split_longitudinal_files(files: list[ScanFile]) -> tuple[list[ScanFile], list[ScanFile]]:
    """Return the files to read, and those that FreeSurfer's longitudinal stream supersedes.

    TIMEPOINT.long.BASE is made from TIMEPOINT and BASE, which are not further scans.
    """
    directories = {file.top_directory for file in files}
    matches = list(filter(None, map(LONGITUDINAL_DIRECTORY.fullmatch, directories)))
    if not matches:
        return files, []
    longitudinal = {match.string for match in matches}
    superseded = {name for match in matches for name in match.groups()}
    log.info("  reading the %d TIMEPOINT.long.BASE directories", len(longitudinal))
    if cross_sectional := directories - longitudinal - superseded:
        log.warning(
            "Excluded, as they have no TIMEPOINT.long.BASE directory: %s. To include them, run "
            "recon-all -base and -long, which also take a single time point.",
            format_truncated_list(sorted(cross_sectional)),
        )
    return (
        [file for file in files if file.top_directory in longitudinal],
        [file for file in files if file.top_directory in superseded],
    )


def select_atlas_files(files: list[ScanFile], atlas: Atlas, settings: Settings) -> list[ScanFile]:
    """Keep the files that are named after `atlas`, among the kinds that have one for each atlas."""
    if not settings.table:  # which can name lh.aparc.DKTatlas.stats instead
        files = [
            file for file in files if file.kind != "freesurfer" or _is_atlas_stats_file(file, atlas)
        ] or files
    return [
        file for file in files if file.kind != "table" or file.entities["seg"] == atlas.label
    ] or files


def _is_atlas_stats_file(file: ScanFile, atlas: Atlas) -> bool:
    parcellation_name = "aparc" if atlas.is_builtin else atlas.name
    return normalize_label(file.path.name) == normalize_label(f"lh.{parcellation_name}.stats")


def _select_candidates(
    files: list[ScanFile], request: FeatureRequest, settings: Settings
) -> list[ScanFile]:
    files = [file for file in files if settings.measure in file.measures]
    files = [file for file in files if file.kind == settings.source] or files
    regional = [file for file in files if file.kind != "surface"]
    surfaces = [file for file in files if file.kind == "surface"]
    surfaces = [file for file in surfaces if "fsaverage5" in file.name] or surfaces
    if request.is_vertexwise:
        return surfaces
    if request.atlas.is_builtin:
        return regional
    parcellated = [
        file
        for file in regional
        if file.kind == "table" or _is_atlas_stats_file(file, request.atlas)
    ]
    return parcellated or surfaces or regional


def _explain_missing_files(
    directory: Path, files: list[ScanFile], request: FeatureRequest, settings: Settings
) -> str:
    surface_measures: list[str] = []
    regional_measures: list[str] = []
    for file in files:
        measures = surface_measures if file.kind == "surface" else regional_measures
        measures.extend(file.measures)
    measure_option = format_option("measure")
    if request.is_vertexwise:
        return (
            f"{directory} has no surface files of {settings.measure}, such as "
            "sub-01_hemi-L_space-fsaverage5_pet.func.gii. Check the path, "
            f"{measure_option} and {format_option('regions')}."
        )
    if settings.measure in surface_measures:
        return (
            f"{directory} has only surface files. Fit them with "
            f"{format_option('regions', 'vertices')}."
        )
    models = sorted({file.entities["model"] for file in files if file.is_kinetic_table})
    if models and "suvr" not in regional_measures:
        return (
            f"{directory} has only the kinetic models {format_truncated_list(models)}, whose "
            "parameters are not SUVR. Run PETsurfer's SUVR model, or give PETPrep's output as "
            "INPUT."
        )
    if regional_measures:
        return (
            f"{directory} has no {settings.measure}. Choose "
            f"{format_option('measure', regional_measures[0])}."
        )
    return f"{directory} has no file of {settings.measure}. Check the path and {measure_option}."


def _check_subjects_directory(files: list[ScanFile]) -> None:
    """Outside BIDS the top directory names the participant, so it must be a subject's own."""
    file = files[0]
    is_nested = file.name.removeprefix("subjects/").count("/") > 2
    is_bids = file.participant_id.startswith("sub-") or "ses" in file.entities
    if file.kind == "freesurfer" and is_nested and not is_bids:
        raise InputError(
            f"{file.path} is not directly under a subject of {file.root}. Give the SUBJECTS_DIR "
            f"{file.path.parents[2]} as the input, and clinical tables with "
            f"{format_option('demographics')}."
        )
