"""Machine code on disk is used when it is current, and only then."""

import os
import subprocess
import sys

KERNEL = """
from pu_spark.core.jit import kernel
from toy.step import step

@kernel
def work(x):
    return step(x)
"""
STEP = """
from pu_spark.core.jit import inlined

@inlined
def step(x):
    return x + {}
"""
CALL = "from toy.work import work; print(work(1), len(work.stats.cache_hits))"
# Numba tries a folder by making a temporary file in it, which permissions would not stop root from doing.
READ_ONLY = "import tempfile; tempfile.TemporaryFile = lambda dir: open(dir, 'w'); "


def test_a_read_only_cache_is_used_until_an_inlined_function_changes(tmp_path):
    def result_and_hits(before=""):
        environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
        command = [sys.executable, "-B", "-c", before + CALL]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/work.py").write_text(KERNEL)
    (tmp_path / "toy/step.py").write_text(STEP.format(1))
    assert result_and_hits() == ["2", "0"]
    assert result_and_hits(READ_ONLY) == ["2", "1"]
    (tmp_path / "toy/step.py").write_text(STEP.format(5))
    assert result_and_hits(READ_ONLY) == ["6", "0"]
