"""The nightly job as a careful engineer would write it with scikit-learn: TABLE OUTPUT TREES.

Trees are fitted on all cores and broadcast to a pandas UDF, and there is one Delta write. It checks nothing,
and keeps no model, metrics or out-of-bag bookkeeping.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pyspark.sql import functions as F
from sklearn.tree import DecisionTreeClassifier

from pu_spark.engines.session import session


def main(table: str, output: str, trees: int) -> None:
    with session({}) as spark:  # the same Spark settings as the product
        frame = spark.read.parquet(table)
        columns = [F.col(name).cast("float") for name in frame.columns if name.startswith("x")]
        keep = (F.col("known") == 1) | (F.rand(0) < 250_000 / frame.count())
        sample = frame.where(keep).select("known", *columns).toArrow().to_pandas()
        known = sample.pop("known").to_numpy() == 1
        positives, unlabeled = sample.to_numpy()[known], sample.to_numpy()[~known]
        labels = np.repeat([1, 0], len(positives))

        def fit(seed: int) -> DecisionTreeClassifier:
            drawn = unlabeled[np.random.default_rng(seed).integers(len(unlabeled), size=len(positives))]
            tree = DecisionTreeClassifier(max_features="sqrt", min_samples_leaf=5, random_state=seed)
            return tree.fit(np.vstack([positives, drawn]), labels)

        fitted = Parallel(-1, prefer="threads")(delayed(fit)(seed) for seed in range(trees))
        forest = spark.sparkContext.broadcast([(tree.tree_, tree.tree_.value[:, 0, 1].copy()) for tree in fitted])

        @F.pandas_udf("double")
        def score(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.Series]:
            for batch in batches:
                rows = np.column_stack(batch)
                yield pd.Series(sum(shares[tree.apply(rows)] for tree, shares in forest.value) / trees)

        scores = frame.select("id", (F.col("known") == 1).alias("is_labeled"), score(*columns).alias("score"))
        scores.write.format("delta").save(f"{output}/scores")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
