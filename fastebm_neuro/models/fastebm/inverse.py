"""In-place Cholesky inversion for the fundamental matrix."""

import numpy as np
from scipy.linalg import LinAlgError, get_lapack_funcs

BLOCK_ROWS = 64


def invert_shifted_in_place(matrix: np.ndarray) -> None:
    """Overwrite the symmetric `matrix` B with inv(I + B) - I. For B = pi - T, that is N - I.

    Raises LinAlgError unless I + B is positive definite.
    """
    diagonal = np.einsum("ii->i", matrix)  # a writable view
    diagonal += 1
    potrf, potri = get_lapack_funcs(("potrf", "potri"), (matrix,))
    # LAPACK works in place on the transposed view, and so fills the upper triangle of `matrix`.
    factor, status = potrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if status:
        raise LinAlgError(f"I + matrix is not positive definite (potrf returned {status}).")
    potri(factor, lower=True, overwrite_c=True)
    diagonal -= 1
    _copy_upper_to_lower(matrix)


def _copy_upper_to_lower(matrix: np.ndarray) -> None:
    is_lower = np.tri(BLOCK_ROWS, dtype=bool)
    for start in range(0, len(matrix), BLOCK_ROWS):
        stop = start + BLOCK_ROWS
        block = matrix[start:stop, start:stop]
        np.copyto(block, block.T.copy(), where=is_lower[: len(block), : len(block)])
        matrix[stop:, start:stop] = matrix[start:stop, stop:].T
