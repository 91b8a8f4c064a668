"""An exclusive lock on an output directory, for jobs on different nodes of a cluster.

flock can be local to a node, so this relies only on the atomicity of rename. The holder works in
LOCK_NAME/TOKEN, where TOKEN is unique to it. A waiter takes over from a dead holder by renaming
that directory to its own token. Only one waiter can succeed, it inherits the unfinished work, and
a holder that was merely suspended finds none of its paths when it resumes.
"""

import errno
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from threading import Event, Thread
from uuid import uuid4

from fastebm_neuro.exceptions import OutputError

log = logging.getLogger(__name__)

LOCK_NAME = ".fastebm-neuro.writer"
HEARTBEAT_NAME = "heartbeat"
HEARTBEAT_SECONDS = 1.0
LEASE_SECONDS = 30.0  # without a heartbeat, after which the holder counts as dead
MIN_POLL_SECONDS = 0.02
MAX_POLL_SECONDS = 0.5


@contextmanager
def lock_directory(output_directory: Path, timeout_seconds: float) -> Iterator[Path]:
    """Hold the lock, and yield the path of a work directory that no other job uses.

    The work directory exists only if the previous holder left it behind. The caller must remove
    it; otherwise it passes to the next holder. `timeout_seconds` limits the wait for any one
    holder, so that a long queue does not time out.
    """
    holder_directory = output_directory / LOCK_NAME / uuid4().hex
    work_directory = holder_directory / "work"
    _acquire_lock(holder_directory, timeout_seconds)
    try:
        with _run_heartbeat(holder_directory / HEARTBEAT_NAME):
            yield work_directory
    except (OSError, OutputError):
        check_lock(work_directory)
        raise
    finally:
        if not work_directory.exists():
            rmtree(holder_directory, ignore_errors=True)
            with suppress(OSError):  # the next holder may have replaced it already
                holder_directory.parent.rmdir()


def check_lock(work_directory: Path) -> None:
    """Raise OutputError if another job has taken over the lock."""
    if not work_directory.with_name(HEARTBEAT_NAME).exists():
        raise OutputError(
            f"Lost the lock on {work_directory.parents[2]}: this job was unresponsive for over "
            f"{LEASE_SECONDS:g} seconds, or {LOCK_NAME} was deleted. Run this job again."
        ) from None


def _acquire_lock(holder_directory: Path, timeout_seconds: float) -> None:
    lock_path = holder_directory.parent
    previous_heartbeats: dict[str, bytes | None] = {}
    # Sums of sleeps: nodes' clocks may differ, and a stalled file system must not count.
    waited_seconds = 0.0
    silent_seconds = 0.0
    has_logged = False
    while True:
        heartbeats = _read_heartbeats(lock_path)
        if heartbeats.keys() != previous_heartbeats.keys():
            waited_seconds = 0.0
        if heartbeats != previous_heartbeats:
            silent_seconds = 0.0
        previous_heartbeats = heartbeats
        if heartbeats:
            # An evicted holder can recreate its directory, but never its heartbeat file.
            token = max(heartbeats, key=lambda name: (heartbeats[name] is not None, name))
            if silent_seconds >= LEASE_SECONDS:
                with suppress(FileNotFoundError):  # another waiter was first
                    (lock_path / token).rename(holder_directory)
                    (holder_directory / HEARTBEAT_NAME).touch()
                    return
        elif _try_create_lock(holder_directory):
            return
        if waited_seconds >= timeout_seconds:
            raise OutputError(
                f"Timed out after {timeout_seconds:g} seconds: another run is writing in "
                f"{lock_path.parent}. Run this job again when that run has ended."
            )
        if waited_seconds >= 2 * HEARTBEAT_SECONDS and not has_logged:
            log.info("Waiting for another run's lock on %s", lock_path.parent)
            has_logged = True
        poll_seconds = min(MIN_POLL_SECONDS + waited_seconds / 4, MAX_POLL_SECONDS)
        time.sleep(poll_seconds)
        waited_seconds += poll_seconds
        silent_seconds += poll_seconds


def _read_heartbeats(lock_path: Path) -> dict[str, bytes | None]:
    """Map each token to its heartbeat. NFS caches modification times, but revalidates on open."""
    heartbeats: dict[str, bytes | None] = {}
    with _ignore_errors(errno.ENOENT, errno.ESTALE):
        for directory in lock_path.iterdir():
            heartbeats[directory.name] = None
            with _ignore_errors(errno.ENOENT, errno.ESTALE, errno.ENOTDIR):
                heartbeats[directory.name] = (directory / HEARTBEAT_NAME).read_bytes()
    return heartbeats


def _try_create_lock(holder_directory: Path) -> bool:
    """Rename a complete lock into position, which fails if a non-empty one is there."""
    token = holder_directory.name
    lock_path = holder_directory.parent
    candidate_path = lock_path.with_name(f"{LOCK_NAME}-{token}")
    try:
        (candidate_path / token).mkdir(parents=True)
        (candidate_path / token / HEARTBEAT_NAME).touch()
        with suppress(OSError):  # Windows does not rename onto an empty directory
            lock_path.rmdir()
        with _ignore_errors(errno.EEXIST, errno.ENOTEMPTY, errno.ENOENT, errno.ESTALE):
            candidate_path.rename(lock_path)
    finally:
        rmtree(candidate_path, ignore_errors=True)
    return holder_directory.exists()  # NFS can report a retransmitted rename as failed


@contextmanager
def _ignore_errors(*error_codes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in error_codes:
            raise


@contextmanager
def _run_heartbeat(path: Path) -> Iterator[None]:
    """Write random text to `path` every HEARTBEAT_SECONDS, for as long as the context lasts."""
    stop_event = Event()

    def write_heartbeats() -> None:
        while not stop_event.wait(HEARTBEAT_SECONDS):
            # Mode r+ never creates the file, whose absence tells the holder that it lost the lock.
            with suppress(OSError), path.open("r+", encoding="ascii") as file:
                file.write(uuid4().hex)

    thread = Thread(target=write_heartbeats, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
