"""Methods and verbs through each interface, as whole processes, each beside a peer."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.measure import Cost, whole_process
from benchmarks.speed.shapes import LABELS, keys_for, table_of
from benchmarks.speed.work import command
from pu_spark.methods import method_from

Row = dict[str, Any]

ROOT = Path(__file__).parents[2]
INTERFACES = ("pandas", "spark", "local", "cli", "submit")


def row(work: str, ours: Cost | float, peer: Cost | float, **more: float) -> Row:
    if isinstance(ours, Cost) and isinstance(peer, Cost):
        return row(work, ours.seconds, peer.seconds) | {"peak MB": ours.peak_mb, "peer's MB": peer.peak_mb} | more
    return {"work": work, "seconds": ours, "peer's": peer, "times faster": peer / ours} | more


def config_for(table: Path, method: Any, folder: Path, engine: str = "spark") -> Path:
    keys = keys_for(table, method_from(method).task) | {"input": str(table), "output": str(folder / "out")}
    (folder / "job.yaml").write_text(json.dumps(keys | {"method": method, "engine": engine}))
    return folder / "job.yaml"


@cache
def _peer(table: Path, label: str, kind: str) -> Cost:
    """pulearn or cleanlab for pandas; else scikit-learn trees in a pandas UDF, which for a job write Delta."""
    with tempfile.TemporaryDirectory() as folder:
        if kind == "pandas":
            return whole_process(*command("pandas_peer", table=table, label=label))
        return whole_process(*command("spark_peer", table=table, label=label, output=folder if kind == "job" else None))


def method_cell(table: Path, method: str, interface: str) -> Row:
    task = method_from(method).task
    with tempfile.TemporaryDirectory() as folder:
        config = config_for(table, method, Path(folder), "local" if interface == "local" else "spark")
        submit = ["spark-submit", "--properties-file", ROOT / "conf/spark.conf", ROOT / "jobs/pu_bagging.py", config]
        jobs = {"local": ["pu-spark", "run", config], "cli": ["pu-spark", "run", config], "submit": submit}
        own = jobs.get(interface) or command(f"{interface}_api", table=table, method=method, keys=keys_for(table, task))
        ours = whole_process(*own)
    peer = _peer(table, LABELS[task], "job" if interface in jobs else interface)
    return row(f"{method}, {interface}, {table.name}", ours, peer)


def verb_cells(table: Path) -> Iterator[Row]:
    """Jobs stand beside the hand-written one, other Spark verbs beside a count, and the rest beside bare imports."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config, queue = config_for(table, "pu_bagging", folder), folder / "queue.csv"

        def cell(verb: str, arguments: Sequence[Any], peer: Cost) -> Row:
            return row(f"{verb}, {table.name}", whole_process("pu-spark", verb, *arguments), peer)

        counting = whole_process(*command("count_rows", table=table))
        for verb in ("check", "compare"):
            yield cell(verb, [config], counting)
        yield cell("run", [config], _peer(table, "known", "job"))
        yield cell(
            "demo",
            ["--folder", folder / "demo", "--engine", "spark"],
            _peer(table_of(table.parent, "plain", 1000), "known", "job"),
        )
        imports = whole_process(*command("imports"))
        yield cell("query", [config, "FROM latest_review_queue", "--out", queue], imports)
        answers = pd.read_csv(queue)
        answers.assign(verdict=answers.score > answers.score.median()).to_csv(queue, index=False)
        others = {"verdicts": [config, queue], "report": [config], "prune": [config, "--keep-days", 1], "methods": []}
        for verb, arguments in (others | {"init": [table, "--out", folder / "new.yaml"]}).items():
            yield cell(verb, arguments, imports)
