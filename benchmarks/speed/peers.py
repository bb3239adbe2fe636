"""What a careful engineer would write without pu_spark. Each peer checks nothing, and keeps no model or metrics.

Samples are the size of pu_spark's. Bags are textbook ones: four fifths of P and as many rows of U. Every core is used.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.sparse import csr_matrix
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.tree import DecisionTreeClassifier

NOT_FEATURES = ["id", "known", "kind"]
BAG_POSITIVES, BAG_ROWS, SAMPLE_ROWS = 10_000, 25_000, 250_000


def matrix_of(columns: list[pd.Series]) -> np.ndarray | csr_matrix:
    """Strings become hashed codes, and a lone column of them is text."""
    if len(columns) == 1:
        return HashingVectorizer(n_features=4096, binary=True, norm=None, dtype=np.float32).transform(columns[0])
    coded = [
        pd.util.hash_array(each.to_numpy()) % 4096 if pd.api.types.is_string_dtype(each.dtype) else each
        for each in columns
    ]
    return np.column_stack(coded).astype(np.float32, copy=False)


def features_of(frame: pd.DataFrame) -> np.ndarray | csr_matrix:
    return matrix_of([column for name, column in frame.items() if name not in NOT_FEATURES])


def bag_size(positives: int) -> int:
    return min(int(0.8 * positives), BAG_POSITIVES)


class UnweightedTree(DecisionTreeClassifier):
    """pulearn hands all of the table to a tree that takes weights, and only the bag to this one."""

    @classmethod
    def of(cls, seed: int) -> "UnweightedTree":
        return cls(max_features="sqrt", min_samples_leaf=5, random_state=seed)

    def fit(self, X: Any, y: np.ndarray) -> "UnweightedTree":
        return super().fit(X, y)


def forest(trees: int, rows: int, **settings: Any) -> RandomForestClassifier:
    return RandomForestClassifier(
        trees, max_samples=min(BAG_ROWS, rows), min_samples_leaf=3, n_jobs=-1, random_state=0, **settings
    )


def with_pulearn(features: Any, known: np.ndarray, trees: int) -> np.ndarray:
    from pulearn import BaggingPuClassifier

    features = np.nan_to_num(features, nan=-1e9) if isinstance(features, np.ndarray) else features
    random, bag = np.random.default_rng(0), bag_size(known.sum())
    sides = (random.permutation(np.flatnonzero(known == side))[:most] for side, most in enumerate([SAMPLE_ROWS, bag]))
    rows = np.concatenate([*sides])
    peer = BaggingPuClassifier(UnweightedTree.of(0), n_estimators=trees, max_samples=bag, n_jobs=-1, random_state=0)
    return _out_of_bag_or_predicted(peer, features, known.astype(int), rows)[:, 1]


def _out_of_bag_or_predicted(peer: Any, features: Any, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    peer.fit(features[rows], labels[rows])
    votes, others = np.empty((len(labels), len(peer.classes_))), np.setdiff1d(np.arange(len(labels)), rows)
    votes[rows] = peer.oob_decision_function_
    if len(others):
        votes[others] = peer.predict_proba(features[others])
    return votes


def with_cleanlab(features: Any, labels: np.ndarray, trees: int) -> np.ndarray:
    """Out-of-bag votes spare it the cross-validation."""
    from cleanlab.filter import find_label_issues

    peer, rows = forest(trees, len(labels), oob_score=True), np.arange(min(len(labels), SAMPLE_ROWS))
    return find_label_issues(labels, _out_of_bag_or_predicted(peer, features, labels, rows), n_jobs=1)


def _feature_columns(frame: Any) -> list[Any]:
    types = {name: type_ for name, type_ in frame.dtypes if name not in NOT_FEATURES}
    return [frame[name] if type_ == "string" else frame[name].cast("float") for name, type_ in types.items()]


def _sample_of(frame: Any, label: str) -> tuple[Any, np.ndarray]:
    """The features and labels of a random sample, and of every known positive."""
    from pyspark.sql import functions as F

    columns = _feature_columns(frame)
    keep = F.rand(0) < SAMPLE_ROWS * min(1, 100 / len(columns)) / frame.count()
    sample = frame.where(keep | (F.col("known") == 1) if label == "known" else keep).select(label, *columns)
    sample = sample.toArrow().to_pandas()
    return features_of(sample), sample[label].to_numpy()


def _scored(frame: Any, label: str, score_rows: Callable[[Any, np.ndarray], np.ndarray]) -> Any:
    from pyspark.sql import functions as F

    @F.pandas_udf("double")
    def score(batches: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.Series]:
        for given, *batch in batches:
            yield pd.Series(score_rows(matrix_of(batch), given.to_numpy()))

    scores = score(F.col(label), *_feature_columns(frame))
    return frame.select("id", (F.col(label) == 1).alias("is_labeled"), scores.alias("score"))


def fit_lightgbm(features: Any, known: np.ndarray) -> Any:
    """P against U. The settings keep leaves from closing in on a few hidden or known positives."""
    import lightgbm

    settings = {
        "objective": "binary",
        "num_leaves": 63,
        "learning_rate": 0.05,
        "min_data_in_leaf": 50,
        "lambda_l2": 10,
        "feature_fraction": 0.8,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "seed": 0,
        "verbose": -1,
    }
    return lightgbm.train(settings, lightgbm.Dataset(features, known), 300)


def lightgbm_in_pandas_udf(frame: Any) -> Any:
    """It is fitted on the driver, and broadcast. Each task predicts on one thread, as the tasks fill the cores."""
    model = frame.sparkSession.sparkContext.broadcast(fit_lightgbm(*_sample_of(frame, "known")))
    return _scored(frame, "known", lambda rows, _: model.value.predict(rows, raw_score=True, num_threads=1))


def trees_in_pandas_udf(frame: Any, label: str, trees: int) -> Any:
    """They are fitted on the driver, and broadcast."""
    features, labels = _sample_of(frame, label)
    if label == "known":
        sides = [np.flatnonzero(labels == side) for side in (0, 1)]
        size = bag_size(len(sides[1]))

        def fit(seed: int) -> DecisionTreeClassifier:
            random = np.random.default_rng(seed)
            rows = np.append(random.choice(sides[0], size), random.choice(sides[1], size, replace=False))
            return UnweightedTree.of(seed).fit(features[rows], labels[rows])

        fitted = Parallel(-1, prefer="threads")(delayed(fit)(seed) for seed in range(trees))
        shares = [tree.tree_.value[:, 0, 1].copy() for tree in fitted]
    else:
        fitted = forest(trees, len(labels)).fit(features, labels).estimators_
        shares = [tree.tree_.value[:, 0].argmax(axis=1) for tree in fitted]
    model = frame.sparkSession.sparkContext.broadcast(
        [(tree.tree_, each) for tree, each in zip(fitted, shares, strict=True)]
    )

    def mean_vote(rows: Any, given: np.ndarray) -> np.ndarray:
        votes = (leaves[tree.apply(rows)] for tree, leaves in model.value)
        return sum(votes if label == "known" else (each == given for each in votes)) / trees

    return _scored(frame, label, mean_vote)


def with_mllib(frame: Any, trees: int) -> Any:
    """One forest on P and as many rows of U, which is the nearest that MLlib has to PU bags."""
    from pyspark.ml.classification import RandomForestClassifier as MLlibForest
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.functions import vector_to_array

    names = [name for name in frame.columns if name not in NOT_FEATURES]
    rows, counts = (
        VectorAssembler(inputCols=names, outputCol="features").transform(frame),
        frame.groupBy("known").count(),
    )
    counts = dict(counts.collect())
    bag = (
        rows.sampleBy("known", {side: bag_size(counts[1]) / counts[side] for side in (0, 1)}, 0)
        .select("features", "known")
        .coalesce(2)
        .cache()
    )
    settings = {"maxDepth": 20, "minInstancesPerNode": 5, "maxMemoryInMB": 512, "featureSubsetStrategy": "sqrt"}
    model = MLlibForest(labelCol="known", numTrees=trees, seed=0, **settings).fit(bag)
    score = vector_to_array("rawPrediction")[1].alias("score")
    return model.transform(rows).select("id", (rows["known"] == 1).alias("is_labeled"), score)
