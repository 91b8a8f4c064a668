"""Inspect the result of running the command in a test."""

import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

PROGRAM_PATH = Path(sys.executable).with_name("fastebm-neuro")
QUICK_OPTIONS = ["--no-figures", "--draws", "50", "--resamples", "25", "--n-jobs", "1"]


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str
    output_directory: Path

    def read_table(self, name):
        """Assert that the command succeeded, and read `tables/NAME.tsv`."""
        assert self.exit_code == 0, self.stderr
        return pd.read_csv(
            self.output_directory / f"tables/{name}.tsv",
            sep="\t",
            na_values="n/a",
            keep_default_na=False,
            dtype={"participant_id": str},
        )

    def assert_error(self, *substrings, exit_code=65):
        """Assert that the command failed with a one-line error that contains `substrings`."""
        assert self.exit_code == exit_code, self.stdout + self.stderr
        assert self.stderr.startswith("Error: "), self.stderr
        assert self.stderr.count("\n") == 1, self.stderr
        for substring in substrings:
            assert substring in self.stderr, self.stderr


def read_file_tree(directory):
    """Return the bytes of each file under `directory`, by relative path."""
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def assert_manifest_is_complete(output_directory):
    """Assert that the manifest has every file's checksum, and that no lock is left."""
    files = {path.as_posix(): data for path, data in read_file_tree(output_directory).items()}
    manifest = json.loads(files.pop("logs/outputs.json"))
    assert manifest == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert not list(output_directory.glob(".fastebm-neuro*"))
