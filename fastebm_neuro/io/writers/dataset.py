"""The files that make a directory a BIDS derivative, and the logs of a run."""

import platform
from importlib.metadata import version
from pathlib import Path

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.config.settings_file import format_settings_toml
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.io.writers.files import write_json, write_text
from fastebm_neuro.io.writers.manifest import compute_checksum

PACKAGE_NAME = "fastebm-neuro"
BIDSIGNORE_PATTERNS = ("report.html", "model.json", "tables", "figures", "sub-*.html")
LIBRARIES = ("numpy", "scipy", "pandas", "numba", "statsmodels", "nibabel", "nilearn", "matplotlib")
README = """\
# Event-based model of disease progression

Written by fastebm-neuro. For research use only.

- `report.html`: the finding, figures and methods. It names no participant.
- `tables/`: the order of events (`regions.tsv`), the scans, and those excluded. A JSON file
  beside each table explains its columns.
- `model.json`: the model, which holds no participant's data and can stage other cohorts.
- `sub-*/` and `tables/participants/`: regional values and stages from the participant level.
- `sub-*.html`: with `--pages`, a page about each person.
- `figures/`: for print, and FreeSurfer annotations.
- `tpl-fsaverage/`: the maps as GIFTI labels on fsaverage5.
- `logs/`: how these files were made.

`sub-*`, `logs/` and the tables with a `participant_id` column can identify participants. Share
them only as your data-use agreement allows.
"""


def write_dataset_files(directory: Path) -> None:
    """Write dataset_description.json, README.md and .bidsignore."""
    description = {
        "Name": "Event-based model of disease progression",
        "BIDSVersion": "1.11.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": PACKAGE_NAME, "Version": version(PACKAGE_NAME)}],
    }
    write_json(directory / "dataset_description.json", description)
    write_text(directory / "README.md", README)
    ignored_lines = [f"/{pattern}\n" for pattern in BIDSIGNORE_PATTERNS]
    write_text(directory / ".bidsignore", "".join(ignored_lines))


def write_logs(
    directory: Path, input_paths: list[Path], settings: Settings, scans: Scans, warnings: list[str]
) -> None:
    """Write the settings, warnings and provenance that are needed to reproduce the run."""
    write_text(directory / "settings.toml", format_settings_toml(settings))
    if warnings:
        write_text(directory / "warnings.txt", "".join(f"{warning}\n" for warning in warnings))
    assert scans.reader_output
    input_files = [*scans.reader_output.files, *_list_option_files(settings)]
    package_versions = {name: version(name) for name in (PACKAGE_NAME, *LIBRARIES)}
    provenance = {
        "input": str(input_paths[0].resolve()),
        "other_inputs": [str(path.resolve()) for path in input_paths[1:]],
        "seed": settings.seed,
        "values": scans.effective_metadata,
        "columns": scans.reader_output.column_roles,
        "versions": {"python": platform.python_version()} | package_versions,
        "sha256": {str(path.absolute()): compute_checksum(path) for path in input_files},
    }
    write_json(directory / "provenance.json", provenance)


def _list_option_files(settings: Settings) -> list[Path]:
    """Return the files that options name, apart from those that the reader lists."""
    option_values = [
        settings.model,
        settings.calibrate,
        settings.regions,
        *settings.atlas,
        *settings.connectome,
        settings.bids_filter_file,
    ]
    return [Path(value) for value in option_values if value and Path(value).is_file()]
