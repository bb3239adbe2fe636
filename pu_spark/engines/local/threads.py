"""Parallel work in threads, which suffice because the kernels release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numba import config as numba_config
from threadpoolctl import ThreadpoolController

from pu_spark.core.contracts import Result


def in_threads(work: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Libraries get one thread each, as in a Spark task. OpenMP's limit must be set in every thread."""
    libraries = ThreadpoolController()
    openmp = libraries.select(user_api="openmp")
    pool = ThreadPoolExecutor(numba_config.NUMBA_NUM_THREADS, initializer=lambda: openmp.limit(limits=1))
    try:
        with libraries.limit(limits=1, user_api="blas"):
            return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
