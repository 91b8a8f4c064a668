"""The swap of outputs is atomic under errors and kills."""

import errno
import itertools
import os
import subprocess
import sys

import pytest

from fastebm_neuro.exceptions import OutputError
from fastebm_neuro.io.writers import lock
from fastebm_neuro.io.writers.output_directory import replace_outputs_atomically
from tests.support.command import assert_manifest_is_complete, read_file_tree

# Exits without cleanup before the move whose index is the second argument.
KILLED_JOB = """
import itertools, os, sys
from pathlib import Path
from fastebm_neuro.io.writers.output_directory import replace_outputs_atomically

move_indices = itertools.count()
real_replace = os.replace

def replace_or_exit(origin, target):
    if next(move_indices) == int(sys.argv[2]):
        os._exit(9)
    real_replace(origin, target)

os.replace = replace_or_exit
with replace_outputs_atomically(Path(sys.argv[1])) as staging_directory:
    (staging_directory / "a").write_text("new")
    (staging_directory / "d").write_text("new")
"""


def write_outputs(output_directory, text, paths=("a", "sub/b", "c")):
    with replace_outputs_atomically(output_directory) as staging_directory:
        for path in paths:
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / path).write_text(text)


@pytest.mark.parametrize("failing_move", range(9))
def test_error_at_any_move_keeps_earlier_outputs(tmp_path, monkeypatch, failing_move):
    write_outputs(tmp_path, "old")
    earlier_files = read_file_tree(tmp_path)
    move_indices = itertools.count()
    real_replace = os.replace

    def replace_or_fail(origin, target):
        if next(move_indices) == failing_move:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_replace(origin, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(OutputError, match="No space left"):
        write_outputs(tmp_path, "new", ("a", "sub/b", "d"))
    assert read_file_tree(tmp_path) == earlier_files


@pytest.mark.parametrize("fatal_move", [0, 2, 6])
def test_killed_swap_never_mixes_runs_and_is_rolled_back(tmp_path, monkeypatch, fatal_move):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.05)
    write_outputs(tmp_path, "old")
    earlier_files = read_file_tree(tmp_path)
    job = subprocess.run([sys.executable, "-c", KILLED_JOB, tmp_path, str(fatal_move)])
    assert job.returncode == 9
    assert len({path.read_text() for path in tmp_path.glob("[acd]")}) <= 1

    with pytest.raises(KeyboardInterrupt), replace_outputs_atomically(tmp_path):
        raise KeyboardInterrupt
    assert read_file_tree(tmp_path) == earlier_files
    assert not (tmp_path / lock.LOCK_NAME).exists()


def test_nested_files_are_replaced_atomically_and_listed(tmp_path):
    paths = [f"sub-{index // 2}/ses-{index % 2}/scan.tsv" for index in range(45)]
    write_outputs(tmp_path, "old", paths)
    earlier_files = read_file_tree(tmp_path)
    with pytest.raises(OutputError):
        write_outputs(tmp_path, "new", [*paths, "sub-0"])  # the last is a directory by then
    assert read_file_tree(tmp_path) == earlier_files
    assert not (tmp_path / lock.LOCK_NAME).exists()

    write_outputs(tmp_path, "new", paths[:30])
    assert [path.read_text() for path in tmp_path.glob("sub-*/*/*")] == ["new"] * 30
    assert len(list(tmp_path.glob("sub-*"))) == 15
    assert_manifest_is_complete(tmp_path)


def test_cleanup_follows_no_symbolic_link(tmp_path):
    user_directory = tmp_path / "user"
    user_directory.mkdir()
    (user_directory / "file").touch()
    with pytest.raises(KeyboardInterrupt), replace_outputs_atomically(tmp_path / "out") as staging:
        (staging / "link").symlink_to(user_directory)
        (staging.parent / "link").symlink_to(user_directory)
        raise KeyboardInterrupt
    assert (user_directory / "file").exists()
    assert list((tmp_path / "out").iterdir()) == []
