"""Limits on the size of a table, which bound the memory that reading it takes."""

from pathlib import Path

from fastebm_neuro.exceptions import InputError

MAX_FILE_BYTES = 1 << 30  # after decompression
MAX_CELLS = 35_000_000  # in the columns that are kept
CHUNK_BYTES = 1 << 22  # decompressed between checks of the size


def check_file_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{path.name} holds over {MAX_FILE_BYTES >> 30} GB, the limit for a table. Remove the "
            "rows or columns that you do not need."
        )


def check_cell_count(path: Path, cell_count: int) -> None:
    """Check a file whose columns are all loaded, whether or not they are used."""
    if cell_count > MAX_CELLS:
        raise InputError(
            f"{path.name} holds over {MAX_CELLS:,} cells, the limit for its format. Remove the "
            "rows or columns that you do not need."
        )
