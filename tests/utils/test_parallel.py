"""map_parallel gives the same results for any workers, and its failures end in one line."""

import os
import signal
import time
from importlib import import_module

import pytest

from fastebm_neuro import cli
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.utils.parallel import map_in_background, map_parallel, start_workers
from fastebm_neuro.workflows.presentation import DRAWING_MODULES


@pytest.mark.parametrize("n_jobs", [None, 1, 3, -1, -2, -1000])
def test_results_are_in_item_order(n_jobs):
    assert map_parallel(abs, range(0, -30, -1), "", n_jobs) == list(range(30))


def test_worker_processes_block_sigint_and_the_caller_does_not():
    def describe_process(_):
        return os.getpid(), signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])

    start_workers(["json"], 2)
    for process_id, is_blocked in map_parallel(describe_process, [0, 1], "", 2, use_processes=True):
        assert process_id != os.getpid()
        assert is_blocked
    assert describe_process(0) == (os.getpid(), False)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_overlapping_background_maps_keep_their_results_apart(n_jobs):
    with (
        map_in_background(abs, range(0, -9, -1), "", n_jobs) as numbers,
        map_in_background(str.upper, "abc", "", n_jobs) as letters,
    ):
        assert list(letters) == ["A", "B", "C"]
        assert list(numbers) == list(range(9))


def test_error_in_the_context_cancels_the_background_map(recwarn):
    with pytest.raises(UsageError, match="invalid"), map_in_background(time.sleep, [600], "", 2):
        raise UsageError("invalid")
    assert map_parallel(abs, [-1, -2], "", 2, use_processes=True) == [1, 2]
    assert not recwarn


def test_input_error_in_a_worker_reaches_the_caller():
    def raise_error(item):
        raise UsageError(f"invalid {item}")

    with pytest.raises(UsageError, match="invalid a"):
        map_parallel(raise_error, ["a", "a"], "", 2, use_processes=True)


def test_killed_worker_gives_a_one_line_error(capsys):
    def kill_process(_):
        os.kill(os.getpid(), signal.SIGKILL)

    def run_workers():
        map_parallel(kill_process, [0, 1], "", 2, use_processes=True)

    assert cli.run_with_exit_code(run_workers) == 65
    (error_line,) = capsys.readouterr().err.splitlines()
    assert error_line.startswith("Error: Out of memory")


@pytest.mark.parametrize("module_name", DRAWING_MODULES)
def test_preloaded_module_exists(module_name):
    """The workers import these in the background, where an ImportError would not be shown."""
    assert import_module(module_name).__name__ == module_name
