"""Run each page of docs/tutorials/ in its own process, and build the page with its results."""

import shutil
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

RUNNER = Path(__file__).with_name("run_tutorial.py")
RESULT_NAME = "result.md"
TIMEOUT_SECONDS = 600

log = logging.getLogger(__name__)
runs: dict[str, Future[str]] = {}


def run_tutorial(page: Path, working_directory: Path) -> str:
    """Return the Markdown of `page` with its results. `working_directory` is emptied first."""
    shutil.rmtree(working_directory, ignore_errors=True)
    working_directory.mkdir(parents=True)
    command = [sys.executable, RUNNER, page, RESULT_NAME]
    subprocess.run(command, cwd=working_directory, check=True, timeout=TIMEOUT_SECONDS)
    return (working_directory / RESULT_NAME).read_text("utf-8")


def start_tutorials(app: Sphinx, environment: BuildEnvironment, docnames: list[str]) -> None:
    """Start the tutorials, and read them last so that they run while other pages are parsed."""
    executor = ThreadPoolExecutor()
    for docname in docnames:
        if docname.startswith("docs/tutorials/"):
            page = Path(environment.doc2path(docname))
            working_directory = Path(app.outdir).parent / "tutorials" / page.stem
            runs[docname] = executor.submit(run_tutorial, page, working_directory)
    executor.shutdown(wait=False)
    docnames.sort(key=lambda docname: docname in runs)


def insert_results(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname in runs:
        try:
            source[0] = runs[docname].result()
        except subprocess.SubprocessError as error:
            log.error("The tutorial failed; see its traceback above. %s", error, location=docname)


def setup(app: Sphinx) -> None:
    app.connect("env-before-read-docs", start_tutorials)
    app.connect("source-read", insert_results)
