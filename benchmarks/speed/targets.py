"""The headline comparisons. Each gives rows of seconds for pu_spark, with default settings, and for its peer."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from deltalake import DeltaTable

from benchmarks.measure import Cost, whole_process
from benchmarks.speed.matrix import Row, config_for, row
from benchmarks.speed.shapes import ENTITIES, GENERATORS, keys_for, table_of
from benchmarks.speed.work import command, precision
from pu_spark.methods import DEFAULT_METHOD, METHODS

HAND_WRITTEN_TREES = 500
TOP_SCORES = "SELECT id, score FROM latest_scores WHERE NOT is_labeled ORDER BY score DESC LIMIT 100"


def _figures(name: str, **arguments: Any) -> dict[str, float]:
    return json.loads(whole_process(*command(name, **arguments)).output.strip().splitlines()[-1])


def _quickest(*commands: list[Any], repeats: int = 3) -> list[Cost]:
    """The commands take turns."""
    return [
        min(costs) for costs in zip(*([whole_process(*each) for each in commands] for _ in range(repeats)), strict=True)
    ]


def _scores(output: Path) -> pd.DataFrame:
    files = DeltaTable(output / "scores").file_uris()
    return pd.read_parquet(files, partitioning=None, columns=["id", "is_labeled", "score"])


def _job(table: Path, folder: Path, *options: str, engine: str = "spark") -> tuple[Cost, Path]:
    config = config_for(table, DEFAULT_METHOD, folder, engine)
    cost = whole_process("pu-spark", "run", config, *options)
    runs = pd.read_parquet(DeltaTable(folder / "out/runs").file_uris()[0])
    print(f"Stages on {table.name}, {engine}: {dict(runs.stage_seconds[0])}", flush=True)
    return cost, config


def _cached(table: Path) -> Path:
    """Read once, so that neither side waits for the disk."""
    for file in table.iterdir():
        file.read_bytes()
    return table


def nightly(shape: str, tables: Path, scale: float) -> Iterator[Row]:
    """The job on each engine beside two hand-written Spark jobs, all as whole processes."""
    table = table_of(tables, shape, int(10_000_000 * scale))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, peers = {}, {}
        for engine in ("local", "spark"):
            (folder / engine).mkdir()
            cost, config = _job(_cached(table), folder / engine, engine=engine)
            ours[engine] = cost, precision(table, _scores(folder / engine / "out"))
        by_hand = {
            "trees": partial(command, "spark_peer", label="known", trees=HAND_WRITTEN_TREES),
            "LightGBM": partial(command, "lightgbm_peer"),
        }
        for peer, job in by_hand.items():
            cost = whole_process(*job(table=_cached(table), output=folder / peer))
            peers[peer] = cost, precision(table, _scores(folder / peer))
        for engine, (cost, own) in ours.items():
            for peer, (peer_cost, theirs) in peers.items():
                yield row(f"{shape}: {engine} job / {peer}", cost, peer_cost) | {"AP": own, "peer's AP": theirs}
        bare = command("bare_query", output=folder / "spark/out", statement=TOP_SCORES)
        yield row(f"{shape}: query / bare DuckDB", *_quickest(["pu-spark", "query", config, TOP_SCORES], bare))


def scoring(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "plain", int(10_000_000 * scale))
    found = _figures(
        "scoring_passes", table=table, methods={"ours": DEFAULT_METHOD}, keys={"pu": keys_for(table, "pu")}, repeats=2
    )
    yield row("scoring pass / UDF that does nothing", found["ours"], found["nothing"])


def methods(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "plain", int(1_000_000 * scale))
    keys = {task: keys_for(table, task) for task in ("pu", "noise")}
    found = _figures("scoring_passes", table=table, methods={name: name for name in METHODS}, keys=keys, repeats=1)
    for name, seconds in found.items():
        yield row(f"scoring pass of {name} / the default's", seconds, found[DEFAULT_METHOD])


def mllib(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "plain", int(1_000_000 * scale))
    yield row("Spark API / MLlib", **_figures("beside_mllib", table=table, keys=keys_for(table, "pu")))


def pulearn(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "plain", int(500_000 * scale))
    found = _figures("warm_pandas", table=table, method=DEFAULT_METHOD, keys=keys_for(table, "pu"))
    yield row("pu_bagging on pandas / pulearn", **found)


def cleanlab(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "plain", int(200_000 * scale))
    found = _figures("warm_pandas", table=table, method="label_noise", keys=keys_for(table, "noise"))
    yield row("label_noise on pandas / forest and cleanlab", **found)


def small(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "plain", 1000)
    fit = command("pandas_api", table=table, method=DEFAULT_METHOD, keys=keys_for(table, "pu"))
    yield row("1,000 rows on pandas / imports", *_quickest(fit, command("imports"), repeats=5))
    with tempfile.TemporaryDirectory() as name:
        ours = whole_process("pu-spark", "run", config_for(table, DEFAULT_METHOD, Path(name)))
        floor = whole_process(*command("one_delta_write", table=table, output=Path(name, "peer")))
        yield row("1,000-row job / one Delta write", ours, floor)


def engines(tables: Path, scale: float) -> Iterator[Row]:
    table, costs = table_of(tables, "plain", int(200_000 * scale)), {"local": [], "spark": []}
    for engine in [*costs] * 3:
        with tempfile.TemporaryDirectory() as name:
            costs[engine].append(
                whole_process("pu-spark", "run", config_for(table, DEFAULT_METHOD, Path(name), engine))
            )
    yield row("local engine / Spark", min(costs["local"]), min(costs["spark"]))


def growth(tables: Path, scale: float) -> Iterator[Row]:
    """The larger table takes 25 GB of disk. Each has 5,000 known positives, and the same share of positives in all."""
    costs, found = [], []
    for rows in (100_000_000, 10_000_000):
        table = table_of(tables, "plain", int(rows * scale))
        with tempfile.TemporaryDirectory() as name:
            costs.append(_job(table, Path(name))[0])
            found.append(precision(table, _scores(Path(name, "out"))))
    yield row("ten times the rows / nightly job", *costs) | {
        "driver MB": costs[0].own_mb,
        "peer's driver MB": costs[1].own_mb,
        "AP": found[0],
        "peer's AP": found[1],
    }


def workers(tables: Path, scale: float) -> Iterator[Row]:
    table, costs = table_of(tables, "plain", int(2_000_000 * scale)), []
    for count in (2, 1):
        with tempfile.TemporaryDirectory() as name:
            costs.append(_job(table, Path(name), "--set", f"spark.master=local[{count}]")[0])
    yield row("two workers / one", *costs)


def _jobs_with_entities(table: Path, *changes: str) -> list[Cost]:
    """The default job with three entities and these changes, and the same job without them."""
    costs = []
    for own in ([f"entities={ENTITIES}", *changes], [f"exclude={[*ENTITIES, 'time', 'kind']}"]):
        with tempfile.TemporaryDirectory() as name:
            options = [f"--set={change}" for change in own]
            costs.append(_job(_cached(table), Path(name), *options)[0])
    return costs


def entities(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "entities", int(10_000_000 * scale))
    yield row("job with three entities / without them", *_jobs_with_entities(table, "exclude=[time, kind]"))
    yield row("context / Spark SQL windows and joins", **_figures("context_alone", table=table))


def time(tables: Path, scale: float) -> Iterator[Row]:
    table = table_of(tables, "entities", int(10_000_000 * scale))
    costs = _jobs_with_entities(table, "time=time", "label_delay=30d")
    yield row("job with time and three entities / without them", *costs)


TARGETS = {f"nightly-{shape}": partial(nightly, shape) for shape in GENERATORS} | {
    each.__name__: each
    for each in (small, engines, pulearn, cleanlab, scoring, entities, time, mllib, methods, workers, growth)
}
