"""Named, timed stages of a run. They are logged, and a terminal can show them as they pass."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from pu_spark.core.contracts import log


class Stages:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, name: str, doing: str) -> Iterator[None]:
        log.info("%s ...", doing, extra={"stage_began": doing})
        began = time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        self.seconds[name] = round(self.seconds.get(name, 0) + seconds, 3)
        log.info("%s: %.1f s", doing, seconds, extra={"stage_began": None})
