"""The one way that kernels are compiled."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk where that is possible."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba cannot cache code that is imported from a zip, or when no cache folder is writable.
    if os.path.isfile(function.__code__.co_filename):
        with suppress(RuntimeError):
            compiled.enable_caching()
    return compiled


def inlined(function: Function) -> Function:
    """A step of a kernel. It is pasted into its callers, so that passing arrays costs nothing."""
    return numba.njit(inline="always", error_model="numpy")(function)
