"""Round trips through MLflow's own flavours. MLflow is no dependency, so these run only where it is installed."""

import numpy as np
import pytest

from pu_spark.sklearn import LabelNoiseFilter, PUClassifier
from tests.tables import blobs

mlflow = pytest.importorskip("mlflow")

FRAME = blobs(600)[0].assign(kind=lambda rows: np.where(rows.a > 1, "x", "y"))
X = FRAME.drop(columns=["id", "s"])
REQUIREMENTS = {"pip_requirements": ["pu-spark"]}  # to infer them, MLflow would start another Python


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.mark.parametrize("estimator", [PUClassifier(trees=20, prior=0.2), LabelNoiseFilter(trees=20)], ids=type)
@pytest.mark.parametrize("form", ["cloudpickle", "skops"])
def test_the_sklearn_flavour(estimator, form, tmp_path):
    expected = estimator.fit(X, FRAME.s).predict(X)
    own_types = [f"pu_spark.sklearn.{type(estimator).__name__}", "pu_spark.api.FittedModel"]
    trusted = {"skops_trusted_types": own_types} if form == "skops" else {}
    path = str(tmp_path / "model")
    mlflow.sklearn.save_model(estimator, path, serialization_format=form, **trusted, **REQUIREMENTS)
    loaded = mlflow.sklearn.load_model(path)
    assert 0 < expected.mean() < 1
    assert loaded.predict(X).tolist() == expected.tolist()
    assert loaded.get_params() == estimator.get_params()
    assert mlflow.pyfunc.load_model(path).predict(X).tolist() == expected.tolist()


@pytest.mark.spark
def test_the_spark_flavour(spark, tmp_path):
    from pu_spark.ml import PURanker

    frame = spark.createDataFrame(FRAME).coalesce(1)
    model = PURanker(labelCol="s", idCol="id", options={"trees": 10}).fit(frame)
    expected = model.transform(frame).toPandas()
    path, scratch = str(tmp_path / "model"), str(tmp_path / "scratch")
    mlflow.spark.save_model(model, path, dfs_tmpdir=scratch, **REQUIREMENTS)
    assert mlflow.spark.load_model(path, dfs_tmpdir=scratch).transform(frame).toPandas().equals(expected)
    assert list(mlflow.pyfunc.load_model(path).predict(X)) == expected.prediction.tolist()
