"""Fits each method on one large table and scores every row, on Spark with default memory.

python -m benchmarks.scale [--rows 5000000] [METHOD ...]
"""

import argparse
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.datasets import write_nightly_table
from benchmarks.measure import show, timed
from pu_spark.engines.reading import Reading
from pu_spark.engines.session import session
from pu_spark.engines.table import Table
from pu_spark.fitted import table_of
from pu_spark.methods import METHODS, method_from

# For the filters: two classes that depend on three features, with a tenth of the labels flipped.
NOISY_CLASS = "(x0 + x1 * x2 > 0) != (pmod(hash(id), 10) = 0) AS known"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--folder", type=Path, default=Path("out/benchmarks"), help="where the table is kept")
    arguments = parser.parse_args()
    path, results = write_nightly_table(arguments.folder, arguments.rows, 5_000), {}
    with session({}) as spark:

        @cache
        def table_for(task: str) -> Table:
            frame = spark.read.parquet(str(path))
            frame = frame if task == "pu" else frame.selectExpr("* EXCEPT (known)", NOISY_CLASS)
            table = table_of(frame, Reading(id="id", label="known"), task)
            table.sample()
            return table

        for method in map(method_from, arguments.methods):
            table = table_for(method.task)
            fit_seconds, (model, _) = timed(lambda method=method, table=table: method.fit(table))
            score_seconds, _ = timed(table.score(model).write.format("noop").mode("overwrite").save)
            results[method.name] = {"fit": fit_seconds, "score": score_seconds}
            print(method.name, results[method.name], flush=True)
    show(pd.DataFrame(results).T, f"Seconds on {arguments.rows:,} x 30 rows, after one shared read of the sample")


if __name__ == "__main__":
    main()
