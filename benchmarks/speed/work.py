"""The work that is timed, each piece in a process of its own: python -m benchmarks.speed.work NAME JSON

A piece that times parts of itself prints them as JSON on its last line. Imports are local, as they count.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import timed

PEER_TREES = {"known": 300, "kind": 500}  # as many as pu_spark's defaults


def _session(**settings: str) -> Any:
    """Every Spark peer gets the product's settings."""
    from pu_spark.engines.spark.session import session

    return session(settings)


def _evaluate(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def precision(table: str | Path, scores: Any) -> float:
    """Average precision on the hidden positives, from a frame of `id`, `is_labeled` and `score`."""
    import numpy as np
    from sklearn.metrics import average_precision_score

    from benchmarks.speed.shapes import truth_file

    unlabeled = scores[~scores.is_labeled]
    return average_precision_score(unlabeled.id.isin(np.load(truth_file(Path(table)))), unlabeled.score)


def precisions(table: str | Path, ours: Any, peers: Any) -> dict[str, float]:
    return {"AP": precision(table, ours), "peer's AP": precision(table, peers)}


def imports() -> None:
    import pandas  # noqa: F401
    import sklearn  # noqa: F401


def pandas_api(table: str, method: Any, keys: dict) -> None:
    import pandas as pd

    import pu_spark as pu

    frame = pd.read_parquet(table)
    pu.fit(frame, method, **keys).score(frame)


def pandas_peer(table: str, label: str) -> None:
    import pandas as pd

    from benchmarks.speed import peers

    frame, peer = pd.read_parquet(table), peers.with_pulearn if label == "known" else peers.with_cleanlab
    peer(peers.features_of(frame), frame[label].to_numpy(), PEER_TREES[label])


def spark_api(table: str, method: Any, keys: dict) -> None:
    import pu_spark as pu

    with _session() as spark:
        frame = spark.read.parquet(table)
        _evaluate(pu.fit(frame, method, **keys).score(frame))


def spark_peer(table: str, label: str, output: str | None = None, trees: int | None = None) -> None:
    from benchmarks.speed.peers import trees_in_pandas_udf

    with _session() as spark:
        scores = trees_in_pandas_udf(spark.read.parquet(table), label, trees or PEER_TREES[label])
        scores.write.format("delta").save(f"{output}/scores") if output else _evaluate(scores)


def lightgbm_peer(table: str, output: str) -> None:
    from benchmarks.speed.peers import lightgbm_in_pandas_udf

    with _session() as spark:
        lightgbm_in_pandas_udf(spark.read.parquet(table)).write.format("delta").save(f"{output}/scores")


def one_delta_write(table: str, output: str) -> None:
    with _session() as spark:
        spark.read.parquet(table).write.format("delta").save(output)


def count_rows(table: str) -> None:
    with _session() as spark:
        spark.read.parquet(table).groupBy("known").count().collect()


def bare_query(output: str, statement: str) -> None:
    import duckdb
    from deltalake import DeltaTable

    connection = duckdb.connect()
    connection.read_parquet(DeltaTable(f"{output}/scores").file_uris()).create_view("latest_scores")
    connection.sql(statement).fetchall()


def warm_pandas(table: str, method: str, keys: dict) -> dict[str, float]:
    """The peer is handed its matrix ready made. Each side's first call is not counted."""
    import numpy as np
    import pandas as pd

    import pu_spark as pu
    from benchmarks.speed import peers

    frame, label = pd.read_parquet(table), keys["label"]
    features, peer = peers.features_of(frame), peers.with_pulearn if label == "known" else peers.with_cleanlab
    peer(features[:5000], frame[label].to_numpy()[:5000], 30)
    ours = [timed(lambda: pu.fit(frame, method, **keys).score(frame)) for _ in range(4)]
    theirs, scores = timed(peer, features, frame[label].to_numpy(), PEER_TREES[label])
    found = {"ours": float(np.median([seconds for seconds, _ in ours[1:]])), "peer": theirs}
    return found | (precisions(table, ours[0][1], ours[0][1].assign(score=scores)) if label == "known" else {})


def beside_mllib(table: str, keys: dict) -> dict[str, float]:
    import pu_spark as pu
    from benchmarks.speed.peers import with_mllib

    with _session(**{"spark.driver.memory": "8g"}) as spark:
        frame = spark.read.parquet(table)
        for _ in range(2):
            ours, scores = timed(lambda: pu.fit(frame, **keys).score(frame).toArrow())
        _evaluate(with_mllib(frame.limit(20_000), 5))
        peer, peer_scores = timed(lambda: with_mllib(frame, PEER_TREES["known"]).toArrow())
        return {"ours": ours, "peer": peer} | precisions(table, scores.to_pandas(), peer_scores.to_pandas())


def scoring_passes(table: str, methods: dict[str, Any], keys: dict[str, dict], repeats: int) -> dict[str, float]:
    """The quickest of a few passes with nothing written. `nothing` is a pandas UDF that only receives the columns."""
    import pandas as pd
    from pyspark.sql import functions as F

    import pu_spark as pu
    from pu_spark.methods import method_from

    def nothing(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.Series]:
        for batch in batches:
            yield batch[0]

    with _session() as spark:
        frame, chosen = spark.read.parquet(table), {name: method_from(each) for name, each in methods.items()}
        passes = {"nothing": frame.select("id", F.pandas_udf(nothing, "double")(*frame.columns[:30]))}
        for name, method in chosen.items():
            passes[name] = pu.fit(frame, method, **keys[method.task]).score(frame)
        _evaluate(passes["nothing"])
        rounds = [{name: timed(_evaluate, each)[0] for name, each in passes.items()} for _ in range(repeats)]
        return pd.DataFrame(rounds).min().to_dict()


def context_alone(table: str) -> dict[str, float]:
    """Each side works out every row's context. Ours also keeps it on disk. Both warm up on a few rows."""
    from benchmarks.speed.shapes import ENTITIES
    from benchmarks.speed.sql_context import context_by_sql
    from pu_spark.core.journal import Journal
    from pu_spark.data.roles import TableSettings
    from pu_spark.engines.choice import engine_and_table
    from pu_spark.job.context import add_context
    from pu_spark.job.labeling import label_rows

    settings = TableSettings(id="id", label="known", exclude=["kind", "time"], entities=ENTITIES)
    with _session() as spark:
        whole = spark.read.parquet(table)
        for frame in (whole.where("id < 20000"), whole):
            journal = Journal()
            labelled = label_rows(engine_and_table(frame)[1], settings, "pu", journal.warn)
            with add_context(labelled, [], journal) as labelled:
                numbers = labelled.context.compared
            peer, _ = timed(_evaluate, context_by_sql(frame, ENTITIES, numbers))
        return {"ours": journal.stage_seconds["context"], "peer": peer}


def command(name: str, **arguments: Any) -> list[str]:
    plain = json.dumps(arguments, default=lambda value: str(Path(value).absolute()))
    return [sys.executable, "-m", "benchmarks.speed.work", name, plain]


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
