"""The pyspark.ml adapter, and Spark frames with no id or with reasons."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import TrainValidationSplit

import pu_spark as pu
from pu_spark.ml import PURanker
from pu_spark.sklearn import PUClassifier
from tests.tables import blobs

pytestmark = pytest.mark.spark

FRAME = blobs(600)[0].rename(columns={"d": "d.x"})
OPTIONS = {"trees": 10}


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(FRAME).coalesce(2)


@pytest.fixture(scope="module")
def plain():
    return pu.fit(FRAME, pu.PUBagging(trees=10), id="id", label="s", prior=0.2)


@pytest.fixture(scope="module")
def fitted(frame):
    return PURanker(labelCol="s", idCol="id", prior=0.2, options=OPTIONS).fit(frame)


def test_transform_keeps_the_columns_and_gives_the_scores_of_pandas_without_reading_the_label(frame, fitted, plain):
    found = fitted.transform(frame).toPandas()
    expected = plain.score(FRAME.drop(columns="s"))
    pd.testing.assert_frame_equal(found[FRAME.columns], FRAME)
    assert found.columns[len(FRAME.columns) :].tolist() == ["score", "percentile", "probability", "prediction"]
    for name in ("score", "percentile", "probability"):
        assert found[name].tolist() == pytest.approx(expected[name].tolist(), abs=1e-9)
    assert found.prediction.tolist() == expected.is_predicted_positive.tolist()
    assert len(fitted.explainParams()) < 2000


def test_transform_runs_nothing_until_it_is_asked_to(frame, fitted):
    failing = frame.where("raise_error('a row was read') IS NULL")
    scored = fitted.transform(failing)
    with pytest.raises(Exception, match="a row was read"):
        scored.collect()


def test_a_column_that_is_named_like_an_output_is_kept_or_refused(frame, fitted):
    rows = frame.limit(3).selectExpr("*", "'mine' AS score", "7 AS votes").drop("id")
    with pytest.raises(pu.InputError, match="`scoreCol`"):
        fitted.transform(rows)
    found = fitted.transform(rows, {fitted.scoreCol: "risk", fitted.percentileCol: ""})
    assert found.columns == [*rows.columns, "risk", "probability", "prediction"]
    assert (found.first().score, found.first().votes) == ("mine", 7)


def test_transform_keeps_what_earlier_stages_noted_of_a_column(frame, fitted):
    noted = frame.withMetadata("a", {"comment": "mine"})
    assert fitted.transform(noted).schema["a"].metadata == {"comment": "mine"}


def test_a_scikit_learn_estimator_refuses_a_spark_frame(frame):
    with pytest.raises(pu.InputError, match="PURanker"):
        PUClassifier().fit(frame, FRAME.s)


def test_a_stream_gets_the_same_scores(spark, frame, fitted, plain, tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    stream = spark.readStream.schema(frame.schema).option("pathGlobFilter", "*.parquet").parquet(str(tmp_path))
    for name, scored in {"transformed": fitted.transform(stream), "scored": plain.score(stream, [3])}.items():
        writer = scored.writeStream.format("memory").queryName(name).trigger(availableNow=True)
        writer.start().awaitTermination()
        found = spark.table(name).toPandas().sort_values("id")
        assert found.score.tolist() == pytest.approx(plain.score(FRAME).score.tolist(), abs=1e-9)
    assert found.id[found.is_labeled].tolist() == [3]


@pytest.mark.slow
def test_a_pipeline_with_a_vector_and_no_id_saves_and_loads(frame, tmp_path):
    rows = frame.drop("id", "d.x").withColumnRenamed("s", "label")
    rows = rows.union(rows.where("a > 3.5"))
    assembler = VectorAssembler(inputCols=["a", "b", "c"], outputCol="features")
    Pipeline(stages=[assembler, PURanker(method=pu.PUBagging(trees=10)).setFeaturesCol("features")]).save(
        str(tmp_path / "unfitted")
    )
    model = Pipeline.load(str(tmp_path / "unfitted")).fit(rows)
    model.save(str(tmp_path / "fitted"))
    new, truth = blobs(300, seed=1)
    new_rows = frame.sparkSession.createDataFrame(new[["a", "b", "c"]])
    scores = PipelineModel.load(str(tmp_path / "fitted")).transform(new_rows).select("score").toPandas().score
    assert scores.tolist() == [row.score for row in model.transform(new_rows).collect()]
    assert np.corrcoef(scores, truth)[0, 1] > 0.7


@pytest.mark.slow
def test_with_no_id_the_order_of_the_rows_changes_nothing(frame):
    rows = frame.drop("id")
    rows = rows.union(rows.where("a > 3").selectExpr("a", "b", "c", "`d.x`", "1 - s"))
    rows = rows.selectExpr("*", "CAST(NULL AS DOUBLE) AS e")
    rows = rows.union(rows.selectExpr("a", "b", "c", "e", "s", "`d.x`"))  # the same values, with the null elsewhere
    ranker = PURanker(labelCol="s", options=OPTIONS)
    first, second = (ranker.fit(each).model.metrics for each in (rows, rows.orderBy(rows.e.desc(), "b").coalesce(1)))
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.slow
def test_a_split_tunes_the_options(frame):
    ranker = PURanker(labelCol="s", idCol="id")
    grid = [{ranker.options: {"trees": 10, "boosted": 0, "min_leaf": rows}} for rows in (1000, 5)]
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="score", labelCol="s")
    tuned = TrainValidationSplit(estimator=ranker, estimatorParamMaps=grid, evaluator=evaluator, seed=0)
    tuned = tuned.setCollectSubModels(True).fit(frame)
    learned_from = tuned.subModels[1].model.metrics.metric.str.extract("importance:(.*)")[0].dropna()
    assert set(learned_from) == {"a", "b", "c", "d.x"}
    assert tuned.validationMetrics[0] < 0.7 < 0.85 < tuned.validationMetrics[1]


def test_a_spark_frame_with_no_id_keeps_its_columns(frame, plain):
    found = plain.score(frame.drop("id")).toPandas()
    expected = FRAME.drop(columns="id").join(plain.score(FRAME).drop(columns="id"))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("dropped", [[], ["id"]], ids=str)
def test_a_spark_frame_gets_the_reasons_of_pandas(frame, plain, dropped):
    rows = FRAME[FRAME.a > 3]
    found = plain.explain(frame.where("a > 3").drop(*dropped))
    key = "a" if dropped else "id"
    assert found.columns == [*(FRAME.columns.drop("id") if dropped else ["id"]), "reasons"]
    expected = dict(zip(rows[key], plain.explain(rows).reasons, strict=True))
    assert {row[key]: row.asDict(recursive=True)["reasons"] for row in found.collect()} == expected
