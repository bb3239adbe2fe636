"""The one way that kernels are compiled, and their machine code kept on disk."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core import caching

from pu_spark.core.journal import log

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk where that is possible."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if os.path.isfile(function.__code__.co_filename):  # Numba cannot cache code that is imported from a zip
        compiled._cache = _KernelCache(function)
    return compiled


def inlined(function: Function) -> Function:
    """A step of a kernel. It is pasted into its callers, so that passing arrays costs nothing."""
    return numba.njit(inline="always", error_model="numpy")(function)


@cache
def _fingerprint(name: str) -> str:
    """A hash of all that a module's kernels may hold: its source and constants, and the Numba code that it imports."""
    package = name.partition(".")[0]
    reached = [name]
    digest = hashlib.sha256()
    for module in (sys.modules[each] for each in reached):
        digest.update(Path(str(module.__file__)).read_bytes())
        for key, value in sorted(vars(module).items()):
            if key.isupper() and isinstance(value, int | float):
                digest.update(f"{key}={value}".encode())
            elif isinstance(value, ModuleType) or type(value).__module__.startswith("numba"):
                home = value.__name__ if isinstance(value, ModuleType) else value.__module__
                if home.partition(".")[0] == package and home not in reached:
                    reached.append(home)
    return digest.hexdigest()


@cache
def _announce_compiling() -> None:
    log.info("Compiling the numerical code. This is done once, and makes this run up to half a minute slower.")


class _BesideSource(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """The folder need not be writable."""


class _PackedFiles(caching.CompileResultCacheImpl):
    _locator_classes = (_BesideSource,)


class _FingerprintedCache(caching.FunctionCache):
    """Numba by itself notices a change only to the kernel's own file."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _fingerprint(self._py_func.__module__)


class _KernelCache(_FingerprintedCache):
    """Loads the machine code that was packed beside the source, and keeps any other where Numba finds room."""

    _impl_class = _PackedFiles

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._writable = caching.NullCache()
        with suppress(RuntimeError):  # no cache folder is writable
            self._writable = _FingerprintedCache(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            if packed := super().load_overload(signature, context):
                return packed
        if not (kept := self._writable.load_overload(signature, context)):
            _announce_compiling()
        return kept

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._writable.save_overload(signature, compiled)
