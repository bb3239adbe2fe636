"""Commands and loopback servers. Each gets a process group of its own, which ends with the test."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark

SPARK_HOME = Path(pyspark.__file__).parent
LOOPBACK = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def _started(command, output, **options):
    process = subprocess.Popen(
        list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
    )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(command, exit_code=0, **options):
    """What the command printed."""
    with tempfile.TemporaryFile() as output:
        with _started(command, output, **options) as process, suppress(subprocess.TimeoutExpired):
            process.wait(900)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    assert process.returncode == exit_code, printed[-8000:]
    return printed


@contextmanager
def server(command, log, ready, **options):
    """Enters once the server has logged the text `ready`."""
    with log.open("wb") as output, _started(command, output, cwd=log.parent, **options) as process:
        deadline = time.monotonic() + 300
        while ready not in (printed := log.read_text(errors="replace")):
            assert process.poll() is None, printed[-8000:]
            assert time.monotonic() < deadline, printed[-8000:]
            time.sleep(0.2)
        yield
