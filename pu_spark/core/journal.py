"""The one place that a run's warnings and stage times go to."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("pu_spark")

Warn = Callable[[str], None]


class Journal:
    """Keeps warnings and stage times, and logs each as it arrives."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.stage_seconds: dict[str, float] = {}

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning(message)

    @contextmanager
    def stage(self, name: str, doing: str) -> Iterator[None]:
        """Time a block under `name`. A terminal shows `doing` while it lasts."""
        log.info("%s ...", doing, extra={"stage_began": doing})
        began = time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        self.stage_seconds[name] = round(self.stage_seconds.get(name, 0) + seconds, 3)
        log.info("%s: %.1f s", doing, seconds, extra={"stage_began": None})


class SilentJournal(Journal):
    """For trial work, whose warnings the real work will give."""

    def warn(self, message: str) -> None:
        pass
