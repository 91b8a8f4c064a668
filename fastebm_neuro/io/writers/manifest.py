"""The manifest of an output directory: the SHA-256 of each file that a run wrote there."""

import hashlib
import json
import os
from pathlib import Path

from fastebm_neuro.exceptions import OutputError

MANIFEST_PATH = "logs/outputs.json"
READ_BLOCK_BYTES = 2**16


def compute_checksum(path: Path | str) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(READ_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the checksum of every file under `directory`, by relative POSIX path."""
    paths = [f"{parent}/{name}" for parent, _, names in os.walk(directory) for name in names]
    return {
        path.removeprefix(str(directory))[1:].replace(os.sep, "/"): compute_checksum(path)
        for path in sorted(paths)
    }


def read_manifest(output_directory: Path) -> dict[str, str]:
    """Return the checksum that each of our files had when it was written, by relative path."""
    manifest_path = output_directory / MANIFEST_PATH
    if not manifest_path.exists():
        return {}
    try:
        entries = json.loads(manifest_path.read_text("utf-8")).items()
    except (ValueError, AttributeError):
        raise OutputError(f"{manifest_path} is damaged. Choose another output directory.") from None
    return {path: checksum for path, checksum in entries if is_contained_path(path)}


def write_manifest(directory: Path, checksums: dict[str, str]) -> None:
    manifest_path = directory / MANIFEST_PATH
    manifest_path.parent.mkdir(exist_ok=True)
    manifest_path.write_text(json.dumps(checksums, separators=(",\n", ": ")) + "\n", "utf-8")


def check_files_unedited(output_directory: Path, prefixes: tuple[str, ...]) -> None:
    """Raise OutputError if one of our files whose path starts with any of `prefixes` changed."""
    for relative_path, checksum in read_manifest(output_directory).items():
        if not relative_path.startswith(prefixes):
            continue
        path = output_directory / relative_path
        if not path.is_file() or compute_checksum(path) != checksum:
            raise OutputError(
                f"{path} was changed or removed after the run, so figures would no longer show "
                "what was fitted. Restore it, or run the group level again."
            )


def is_contained_path(path: str) -> bool:
    """Whether `path` is relative and has no "..", so that it stays within its base directory."""
    return not os.path.isabs(path) and ".." not in path.replace(os.sep, "/").split("/")
