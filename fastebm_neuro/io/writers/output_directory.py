"""Replace one run's outputs with the next run's atomically, and touch only our own files.

A run writes into a staging directory, whose files are then swapped in. The swap is journalled, so
that this run or the next can roll it back. Paths within the output directory are relative POSIX
strings, because Path objects are too slow for a file per scan.
"""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import accumulate, filterfalse
from pathlib import Path

from fastebm_neuro.exceptions import OutputError
from fastebm_neuro.io.writers.lock import check_lock, lock_directory
from fastebm_neuro.io.writers.manifest import (
    MANIFEST_PATH,
    compute_checksum,
    compute_checksums,
    is_contained_path,
    read_manifest,
    write_manifest,
)

log = logging.getLogger(__name__)

LOCK_TIMEOUT_SECONDS = 3600  # for any one live holder of the lock
STAGING_NAME = "new"  # within the lock's work directory
JOURNAL_NAME = "moves.json"


@dataclass(frozen=True)
class Journal:
    """The paths that a swap moves out of the output directory (`old`), and then into it (`new`)."""

    old: list[str]
    new: list[str]

    def list_moves(self, output_directory: Path, work_directory: Path) -> list[tuple[str, str]]:
        """Return the (origin, target) pairs. A lock takeover renames `work_directory`."""
        removals = [
            (f"{output_directory}/{path}", f"{work_directory}/{index}")
            for index, path in enumerate(filter(is_contained_path, self.old))
        ]
        additions = [
            (f"{work_directory}/{STAGING_NAME}/{path}", f"{output_directory}/{path}")
            for path in filter(is_contained_path, self.new)
        ]
        # Every old file leaves before any new one arrives, so that two runs are never mixed.
        return removals + additions


def check_output_directory(output_directory: Path, input_path: Path | None) -> None:
    """Raise OutputError before the run if `output_directory` is the input, or is not writable."""
    remedy = "Choose another output directory."
    if input_path and output_directory.resolve() == input_path.resolve():
        raise OutputError(f"{output_directory} is also the input. {remedy}")
    candidates = [output_directory, *output_directory.absolute().parents]
    existing_path = next(filter(os.path.lexists, candidates))
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write in {existing_path}. {remedy}")


@contextmanager
def replace_outputs_atomically(
    output_directory: Path, is_outdated: Callable[[str], bool] = lambda path: True
) -> Iterator[Path]:
    """Lock `output_directory`, and yield an empty staging directory to swap into it on success.

    An earlier file of ours is removed if a new one has its path, or if `is_outdated(path)`.
    """
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(output_directory, LOCK_TIMEOUT_SECONDS) as work_directory:
            _roll_back(output_directory, work_directory)  # in case the last run was killed
            try:
                work_directory.mkdir(exist_ok=True)
                staging_directory = work_directory / STAGING_NAME
                staging_directory.mkdir()
                yield staging_directory
                journal = _plan_swap(output_directory, staging_directory, is_outdated)
                _run_swap(journal, output_directory, work_directory)
            finally:
                _roll_back(output_directory, work_directory)
    except OSError as error:
        raise OutputError(
            f"Cannot write in {output_directory}: {error.strerror or error}. Earlier outputs are "
            "unchanged. Free disk space, or choose another output directory."
        ) from error


def _plan_swap(
    output_directory: Path, staging_directory: Path, is_outdated: Callable[[str], bool]
) -> Journal:
    """Stage the new manifest and backups of edited files, and return the moves to make."""
    new_checksums = compute_checksums(staging_directory)
    kept_checksums = {}
    removed_checksums = {}
    for path, checksum in read_manifest(output_directory).items():
        if path not in new_checksums and not is_outdated(path):
            kept_checksums[path] = checksum
        elif os.path.isfile(f"{output_directory}/{path}"):
            removed_checksums[path] = checksum
    write_manifest(staging_directory, kept_checksums | new_checksums)

    exists = cache(lambda path: os.path.lexists(f"{output_directory}/{path}"))
    for path in new_checksums.keys() - removed_checksums.keys():
        if exists(_find_topmost_new_path(path, exists)):
            raise OutputError(
                f"{output_directory / path} was not written by fastebm-neuro and is in the way. "
                "Move it, or choose another output directory."
            )
    backup_paths = _back_up_edited_files(output_directory, staging_directory, removed_checksums)
    new_paths = [
        _find_topmost_new_path(path, exists)
        for path in [*new_checksums, *backup_paths, MANIFEST_PATH]
    ]
    old_paths = [*removed_checksums, MANIFEST_PATH] if exists(MANIFEST_PATH) else []
    return Journal(old=old_paths, new=list(dict.fromkeys(new_paths)))


def _find_topmost_new_path(path: str, exists: Callable[[str], bool]) -> str:
    """Return the topmost parent of `path` that does not exist yet, or else `path` itself.

    Moving a new directory whole is much faster than moving its files.
    """
    parents = accumulate(path.split("/")[:-1], "{}/{}".format)
    return next(filterfalse(exists, parents), path)


def _back_up_edited_files(
    output_directory: Path, staging_directory: Path, expected_checksums: dict[str, str]
) -> list[str]:
    """Stage a copy of each file whose checksum has changed, and return the paths of the copies."""
    backup_directory = f"logs/edited-{datetime.now():%Y%m%dT%H%M%S%f}"
    backup_paths = []
    for path, checksum in expected_checksums.items():
        if compute_checksum(f"{output_directory}/{path}") != checksum:
            log.warning(
                "%s was edited since the last run, so it is kept in %s.", path, backup_directory
            )
            backup_path = f"{backup_directory}/{path}"
            (staging_directory / backup_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(output_directory / path, staging_directory / backup_path)
            backup_paths.append(backup_path)
    return backup_paths


def _run_swap(journal: Journal, output_directory: Path, work_directory: Path) -> None:
    journal_path = work_directory / JOURNAL_NAME
    temporary_path = journal_path.with_suffix(".tmp")
    temporary_path.write_text(json.dumps(vars(journal)), "utf-8")
    # Nothing recreates the work directory after this check, so every move fails once the lock is
    # lost.
    check_lock(work_directory)
    temporary_path.replace(journal_path)
    for origin, target in journal.list_moves(output_directory, work_directory):
        os.replace(origin, target)
    journal_path.unlink()
    for path in set(journal.old) - set(journal.new):
        with suppress(OSError):  # rmdir fails at the first parent that is not empty
            for parent in Path(path).parents[:-1]:
                (output_directory / parent).rmdir()


def _roll_back(output_directory: Path, work_directory: Path) -> None:
    """Reverse any unfinished swap, and remove the work directory."""
    journal_path = work_directory / JOURNAL_NAME
    if journal_path.exists():
        journal = Journal(**json.loads(journal_path.read_text("utf-8")))
        for origin, target in reversed(journal.list_moves(output_directory, work_directory)):
            if os.path.exists(target) and not os.path.lexists(origin):
                os.replace(target, origin)
        journal_path.unlink()
    shutil.rmtree(work_directory, ignore_errors=True)
