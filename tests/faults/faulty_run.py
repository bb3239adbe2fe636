"""`pu-spark run` with a fault put in: python faulty_run.py FAULT ARGUMENTS...

stage:NAME:SECONDS[:python]  SIGKILL this long after the stage begins, to Python and the JVM or to Python alone
cached:NAME:SECONDS[:python] the same, with Spark caching and writing the results, as it does on a cluster
commit:N[:python]            SIGKILL just after the Nth commit
commit:N:term                SIGTERM to Python instead
worker:FILE, executor:FILE   the first scoring task kills its Python worker, or its executor, and leaves FILE
"""

import logging
import os
import signal
import sys
import threading
from pathlib import Path

from pu_spark import cli
from pu_spark.core.journal import Journal
from pu_spark.engines.spark import engine
from pu_spark.engines.spark.table import SparkTable
from pu_spark.job import committing
from pu_spark.store.publication import Publication

kind, *details = sys.argv[1].split(":")
commits = []


def die():
    if details[-1] == "term":
        signal.raise_signal(signal.SIGTERM)
    logging.shutdown()
    os.kill(os.getpid() if details[-1] == "python" else -os.getpgid(0), signal.SIGKILL)


def entering(journal, name, doing, enter=Journal.stage):
    if name == details[0]:
        threading.Timer(float(details[1]), die).start()
    return enter(journal, name, doing)


def counted(write):
    def writing(*arguments, **keywords):
        write(*arguments, **keywords)
        commits.append(write)
        if len(commits) == int(details[0]):
            die()

    return writing


def dying_once(score, kind=kind, marker=Path(details[0])):
    def dying(rows):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return score(rows)
        # A worker's parent is Spark's daemon, whose parent is the executor.
        daemon = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()
        os.kill(os.getpid() if kind == "worker" else int(daemon[1]), signal.SIGKILL)
        os._exit(1)

    return dying


if kind == "cached":
    engine.can_spool = lambda results, rows: False
if kind in ("stage", "cached"):
    Journal.stage = entering
elif kind == "commit":
    Publication.write, committing._write_results = counted(Publication.write), counted(committing._write_results)
else:
    SparkTable.score = lambda table, selection, scorer, *others, score=SparkTable.score: score(
        table, selection, dying_once(scorer), *others
    )
cli.main(["run", *sys.argv[2:]])
