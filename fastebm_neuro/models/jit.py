"""Just-in-time compilation of inner loops with numba.

numba's cache notices a change to a kernel's own file only. After editing a kernel or a constant
that a kernel in another file uses, delete the `__pycache__` directories.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

Kernel = Callable[..., Any]
SUBROUTINE_OPTIONS = {
    "fastmath": {"reassoc", "contract", "arcp"},  # allows SIMD sums, and keeps NaN and infinity
    "_nrt": False,  # counting the references to arrays would take longer than short loops
}


def compile_kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile `function` on first call, with an on-disk cache if a directory is writable."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # read-only installation without a home directory
        return numba.njit(**options)(function)


def compile_driver(function: Kernel) -> Kernel:
    """Compile a kernel that calls subroutines. It cannot allocate arrays."""
    return compile_kernel(function, **SUBROUTINE_OPTIONS)


def compile_subroutine(function: Kernel) -> Kernel:
    """Compile `function` as a part of the drivers that call it. It cannot allocate arrays."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True, **SUBROUTINE_OPTIONS)(
        function
    )


def inline_subroutine(function: Kernel) -> Kernel:
    """Inline a large subroutine, which numba would optimize again at each level of calls."""
    return numba.njit(inline="always")(function)
