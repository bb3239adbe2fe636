"""Times a whole process, with the peak memory of it and its children."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    own_mb: float  # of the process without its children
    output: str


def whole_process(*command: object) -> Cost:
    import psutil  # here, so that the benchmarks of quality run without it

    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+") as output:
        began, peak, own = time.perf_counter(), 0, 0
        process = psutil.Popen([str(part) for part in command], stdout=output, stderr=output, env=environment)
        while True:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
                own = max(own, process.memory_info().rss)
            with suppress(psutil.TimeoutExpired):
                code = process.wait(0.25)
                break
        seconds = time.perf_counter() - began
        output.seek(0)
        if code:
            sys.stderr.write(output.read()[-4000:])
            raise subprocess.CalledProcessError(code, str(command[0]))
        return Cost(seconds, peak / 2**20, own / 2**20, output.read())


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - began, result


def show(table: Any, title: str) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)
