"""Jobs in separate processes share one output directory, without any help from flock."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pandas as pd
import pytest

from fastebm_neuro.exceptions import OutputError
from fastebm_neuro.io.writers import lock
from fastebm_neuro.io.writers.output_directory import replace_outputs_atomically
from tests.support.command import assert_manifest_is_complete

DISABLE_FLOCK = "import fcntl; fcntl.flock = fcntl.lockf = lambda *arguments: None\n"

# Imports once, and forks a job for each participant.
PARTICIPANT_JOBS = """
import multiprocessing, sys
import fastebm_neuro.workflows.participant
from fastebm_neuro import cli

def run_job(label):
    barrier.wait()
    sys.exit(cli.main([*sys.argv[1:3], "participant", "--participant-label", label]))

context = multiprocessing.get_context("fork")
barrier = context.Barrier(len(sys.argv[3:]))
jobs = [context.Process(target=run_job, args=[label]) for label in sys.argv[3:]]
for job in jobs:
    job.start()
for job in jobs:
    job.join()
sys.exit(any(job.exitcode for job in jobs))
"""

# Appends its name to a shared file. It pauses before the given step until it reads a line.
APPEND_JOB = """
import itertools, os, sys
from pathlib import Path
from fastebm_neuro.exceptions import OutputError
from fastebm_neuro.io.writers import lock
from fastebm_neuro.io.writers.output_directory import replace_outputs_atomically

output_directory = Path(sys.argv[1])
name = sys.argv[2]
pause_step = int(sys.argv[3])
lock.HEARTBEAT_SECONDS = 0.02
lock.LEASE_SECONDS = 1
steps = itertools.count()
real_replace = os.replace

def count_step():
    if next(steps) == pause_step:
        print("paused", flush=True)
        sys.stdin.readline()

os.replace = lambda *paths: (count_step(), real_replace(*paths))
try:
    with replace_outputs_atomically(output_directory, lambda path: False) as staging:
        names = (output_directory / "names").read_text()
        count_step()
        staging.mkdir(parents=True, exist_ok=True)
        (staging / "names").write_text(f"{names} {name}")
        (staging / name).touch()
except OutputError as error:
    print(error)
    sys.exit(73)
"""


@pytest.fixture
def start_job(tmp_path):
    with replace_outputs_atomically(tmp_path) as staging:
        (staging / "names").write_text("first")

    def kill_job(job):
        if job.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)

    def start(name, pause_step=-1):
        script = DISABLE_FLOCK + APPEND_JOB
        command = [sys.executable, "-c", script, tmp_path, name, str(pause_step)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        job = stack.enter_context(subprocess.Popen(command, start_new_session=True, **pipes))
        stack.callback(kill_job, job)
        if pause_step >= 0:
            assert job.stdout.readline() == "paused\n"
        return job

    with ExitStack() as stack:
        yield start


def append_name(output_directory, name):
    with replace_outputs_atomically(output_directory, lambda path: False) as staging:
        (staging / "names").write_text(f"{(output_directory / 'names').read_text()} {name}")
        (staging / name).touch()


def assert_names_equal(output_directory, expected):
    assert sorted((output_directory / "names").read_text().split()) == sorted(["first", *expected])
    assert {path.name for path in output_directory.iterdir()} == {"names", "logs", *expected}
    assert_manifest_is_complete(output_directory)


def test_parallel_participant_jobs_all_succeed(wide_table, save_table, tmp_path):
    # The impossible value gives each job a row in a shared table.
    table = wide_table[:8].assign(**{"ctx-lh-insula": "99"})
    labels = table["participant_id"].tolist()
    output_directory = tmp_path / "out"
    arguments = [save_table(table), output_directory, *labels]
    subprocess.run([sys.executable, "-c", DISABLE_FLOCK + PARTICIPANT_JOBS, *arguments], check=True)
    shared_table = pd.read_csv(output_directory / "tables/participants/ignored_cells.tsv", sep="\t")
    assert shared_table["participant_id"].tolist() == labels
    assert len(list(output_directory.glob("sub-*/*/anat/*.tsv"))) == len(labels)
    assert_manifest_is_complete(output_directory)


def test_waiters_recover_from_holder_killed_during_swap(start_job, tmp_path):
    holder = start_job("killed", pause_step=5)
    assert (tmp_path / "killed").exists()
    names = ["a", "b", "c", "d"]
    waiters = [start_job(name) for name in names]
    os.killpg(holder.pid, signal.SIGKILL)
    assert [waiter.wait() for waiter in waiters] == [0] * len(names)
    assert_names_equal(tmp_path, names)


def test_live_holder_keeps_lock_beyond_lease(start_job, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.7)
    monkeypatch.setattr("fastebm_neuro.io.writers.output_directory.LOCK_TIMEOUT_SECONDS", 1)
    holder = start_job("slow", pause_step=0)
    with pytest.raises(OutputError, match="another run is writing"):
        append_name(tmp_path, "next")
    holder.communicate("\n")
    assert_names_equal(tmp_path, ["slow"])


@pytest.mark.parametrize("pause_step", [0, 1, 2, 4, 6])
def test_evicted_holder_cannot_change_outputs(start_job, tmp_path, monkeypatch, pause_step):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.05)
    holder = start_job("suspended", pause_step)
    os.killpg(holder.pid, signal.SIGSTOP)
    with replace_outputs_atomically(tmp_path, lambda path: False) as staging:
        (staging / "names").write_text(f"{(tmp_path / 'names').read_text()} next")
        (staging / "next").touch()
        os.killpg(holder.pid, signal.SIGCONT)
        assert "Lost the lock" in holder.communicate("\n")[0]
    assert_names_equal(tmp_path, ["next"])
