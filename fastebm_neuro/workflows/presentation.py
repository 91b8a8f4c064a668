"""Write a group run's surface files, figures and report from its tables, without refitting."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from fastebm_neuro.config.conditions import HAS_MAPS
from fastebm_neuro.config.scope import warn_unmet
from fastebm_neuro.config.settings import FIGURE_OPTIONS, Settings
from fastebm_neuro.config.settings_file import format_settings_toml
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.exceptions import UsageError, format_truncated_list
from fastebm_neuro.io.writers.export import write_annot
from fastebm_neuro.io.writers.files import write_text
from fastebm_neuro.io.writers.manifest import check_files_unedited
from fastebm_neuro.io.writers.output_directory import replace_outputs_atomically
from fastebm_neuro.plotting.rank_scale import choose_cutoffs
from fastebm_neuro.reporting.findings import Findings, summarize_findings
from fastebm_neuro.reporting.methods_text import build_methods_text
from fastebm_neuro.reporting.report import render_report
from fastebm_neuro.reporting.saved_run import DrawnFigure, FigurePreview, SavedRun
from fastebm_neuro.utils.parallel import start_workers

log = logging.getLogger(__name__)

DRAWING_MODULES = (
    "fastebm_neuro.plotting.task",
    "matplotlib.backends.backend_pdf",
    "fontTools.subset",
)
REDRAW_OPTIONS = [*FIGURE_OPTIONS, "n_jobs"]


def redraw(output: str | Path, **options: Any) -> None:
    """Recreate a group run's figures, surface files and report from its tables.

    Parameters
    ----------
    output
        The output directory of a group run.
    **options
        The command's figure options, and `n_jobs`. Omitted ones keep the run's values.
    """
    unknown_names = sorted(options.keys() - REDRAW_OPTIONS)
    if unknown_names:
        raise UsageError(
            f"redraw takes {', '.join(REDRAW_OPTIONS)}, not {format_truncated_list(unknown_names)}."
        )
    check_files_unedited(Path(output), ("tables/", "model.json"))
    run = SavedRun.load(Path(output))
    settings = replace(run.settings, no_figures=False, **options)
    check_map_options(run.model, Settings(**options))
    log.info("Drawing in %s", output)
    start_drawing_workers(settings)
    with replace_outputs_atomically(run.directory, _is_figure_or_map) as directory:
        write_text(directory / "logs/settings.toml", format_settings_toml(settings))
        with start_order_figures(run, settings) as order_figures:
            write_presentation(run, directory, settings, order_figures)


def start_drawing_workers(settings: Settings) -> None:
    """Have the worker processes import the plotting code while this process does other work."""
    if not settings.no_figures:
        start_workers(DRAWING_MODULES, settings.n_jobs)


def start_order_figures(
    run: SavedRun, settings: Settings
) -> AbstractContextManager[Iterable[DrawnFigure]]:
    """Have the workers draw the figures of the order, which need no timeline or analysis."""
    if settings.no_figures:
        return nullcontext([])
    from fastebm_neuro.reporting import figures  # matplotlib is slow to import

    return figures.start_figures(run, settings, figures.list_order_figures)


def _start_other_figures(
    run: SavedRun, settings: Settings
) -> AbstractContextManager[Iterable[DrawnFigure]]:
    if settings.no_figures:
        return nullcontext([])
    from fastebm_neuro.reporting import figures

    return figures.start_figures(run, settings, figures.list_other_figures)


def write_presentation(
    run: SavedRun, directory: Path, settings: Settings, order_figures: Iterable[DrawnFigure]
) -> Findings:
    """Write the maps, figures and report of `run`, with the figure options of `settings`.

    `order_figures` is from `start_order_figures`.
    """
    with _start_other_figures(run, settings) as other_figures:
        _write_maps(run, directory, settings)
        previews = _write_figures(chain(order_figures, other_figures), directory / "figures")
    return _write_report(run, directory, settings, previews)


def _write_figures(figures: Iterable[DrawnFigure], directory: Path) -> list[FigurePreview]:
    """Write the files of `figures` into `directory`, and return the previews for the report."""
    previews = []
    for figure in figures:
        for name, content in figure.files.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if figure.preview:
            previews.append(figure.preview)
    return previews


def check_map_options(model: Model, settings: Settings) -> None:
    """Warn about the options for brain maps if `model` has no order or no region to map."""
    if not (model.order and model.events.index.isin(model.atlas.parcels.index).any()):
        warn_unmet(HAS_MAPS, settings)


def _write_report(
    run: SavedRun, directory: Path, settings: Settings, previews: list[FigurePreview]
) -> Findings:
    findings = summarize_findings(run)
    methods = build_methods_text(run)
    methods_text, references = methods
    reference_list = "".join(
        f"{number}. {entry}\n" for number, entry in enumerate(references.format_entries(), 1)
    )
    write_text(directory / "logs/CITATION.md", f"{methods_text}\n\n{reference_list}")
    write_text(directory / "logs/CITATION.bib", references.format_bibtex())
    write_text(directory / "report.html", render_report(run, findings, methods, previews, settings))
    return findings


def _write_maps(run: SavedRun, directory: Path, settings: Settings) -> None:
    """Write the GIFTI maps and FreeSurfer annotations of the whole cohort and of each subtype."""
    from fastebm_neuro.io.writers.surfaces import write_surfaces  # nibabel is slow to import

    cutoffs = choose_cutoffs(settings.cutoffs, len(run.events))
    for view in [run, *run.subtypes]:
        if not view.n_reached:
            continue
        label_prefix = f"subtype{view.subtype}" if view.subtype else ""
        write_surfaces(directory, view.events, run.atlas, cutoffs, settings.colormap, label_prefix)
        if run.is_cortical and not settings.no_figures:
            figure_directory = directory / "figures" / view.prefix
            write_annot(view.events, figure_directory, settings.colormap, atlas=run.atlas)


def _is_figure_or_map(path: str) -> bool:
    return path.startswith(("figures/", "tpl-"))
