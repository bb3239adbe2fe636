"""PU ranking as a pyspark.ml Estimator and Model, for a `Pipeline`."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

from pyspark import keyword_only
from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol, HasProbabilityCol, HasSeed
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from pu_spark import api
from pu_spark.core.contracts import Method
from pu_spark.core.errors import InputError
from pu_spark.data.roles import as_names
from pu_spark.engines.choice import is_spark_frame
from pu_spark.engines.spark.caching import kept
from pu_spark.engines.spark.columns import quoted
from pu_spark.job.adapter_options import method_and_keys
from pu_spark.job.stored_frames import score_beside
from pu_spark.job.trained import TrainedModel
from pu_spark.store import model_format

__all__ = ["PURanker", "PURankerModel"]

_HASH, _COPY = "(row hash)", "(row copy)"  # together, the id of a row that has none
_SET_HERE = ("id", "label", "features", "prior", "seed")
_OUTPUTS = {
    "scoreCol": "score",
    "percentileCol": "percentile",
    "probabilityCol": "probability",
    "predictionCol": "is_predicted_positive",
}
# Spark's tuners split the rows by a column of random numbers, and leave it in the frames that they fit on.
_TUNERS_COLUMN = re.compile(r"(CrossValidator|TrainValidationSplit)_[0-9a-f]{12}_rand")


def _param(name: str, doc: str, converter: Any = TypeConverters.identity) -> Param[Any]:
    return Param(Params._dummy(), name, doc, converter)


def _as_json(method: api.MethodChoice) -> Any:
    return method.describe() if isinstance(method, Method) else method


class _OutputParams(HasPredictionCol, HasProbabilityCol):
    """The columns that `transform` adds. An empty name leaves one out."""

    scoreCol = _param("scoreCol", "score column name. Higher is more likely positive.", TypeConverters.toString)
    percentileCol = _param("percentileCol", "percentile column name.", TypeConverters.toString)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(scoreCol="score", percentileCol="percentile")

    def setParams(self, **params: Any) -> Self:
        """Set any parameters by name."""
        return self._set(**params)

    def setScoreCol(self, value: str) -> Self:
        return self._set(scoreCol=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def _added_columns(self, has_prior: bool, taken: Sequence[str]) -> dict[str, str]:
        """The name of each column that `transform` adds, by the output that it holds. None may be among `taken`."""
        owners = {name.casefold(): "The frame already has" for name in taken}
        names = {}
        for param, output in _OUTPUTS.items():
            name = self.getOrDefault(param)
            if not name or (output == "probability" and not has_prior):
                continue
            if owner := owners.get(name.casefold()):
                raise InputError(f"{owner} a column '{name}'. Choose another name with `{param}`.")
            owners[name.casefold()] = f"`{param}` already names"
            names[output] = name
        return names


class PURanker(
    Estimator["PURankerModel"], _OutputParams, HasLabelCol, HasSeed, DefaultParamsReadable, DefaultParamsWritable
):
    """Ranks the hidden positives among unlabeled rows. It takes raw columns, a vector column, or both.

    Args:
        labelCol: The column that marks the known positives.
        idCol: The column, or columns, that identify a row. Without one, fitting shuffles and caches the rows.
        featuresCol: The column, or columns, to learn from. By default, all but the id and the label.
        method: A PU method, as for `pu_spark.fit`.
        prior: The share of all rows that are positive, known or not. It adds `probabilityCol`.
        seed: The seed.
        options: Parameters of the method, such as `trees`, and keys of `pu_spark.fit`, such as `text`.
        scoreCol, percentileCol, probabilityCol, predictionCol: The names of the columns that the model adds.
    """

    idCol = _param("idCol", "the column or columns that identify a row.", as_names)
    featuresCol = _param("featuresCol", "the column or columns to learn from; by default, all others.", as_names)
    method = _param("method", "a PU method's name, or a mapping of `name` and parameters.", _as_json)
    prior = _param("prior", "the share of all rows that are positive, known or not.")
    options = _param("options", "a mapping of the method's parameters and of keys of pu_spark.fit.", dict)

    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        labelCol: str = "label",
        idCol: api.Columns = (),
        featuresCol: api.Columns = (),
        method: api.MethodChoice = "pu_bagging",
        prior: float | str | None = None,
        seed: int = 0,
        options: dict[str, Any] | None = None,
        scoreCol: str = "score",
        percentileCol: str = "percentile",
        probabilityCol: str = "probability",
        predictionCol: str = "prediction",
    ) -> None:
        super().__init__()
        self._setDefault(idCol=[], featuresCol=[], method="pu_bagging", prior=None, seed=0, options={})
        self._set(**{name: value for name, value in self._input_kwargs.items() if value is not None})

    def setLabelCol(self, value: str) -> Self:
        return self._set(labelCol=value)

    def setIdCol(self, value: api.Columns) -> Self:
        return self._set(idCol=value)

    def setFeaturesCol(self, value: api.Columns) -> Self:
        return self._set(featuresCol=value)

    def _fit(self, dataset: DataFrame) -> "PURankerModel":
        get = self.getOrDefault
        self._added_columns(get("prior") is not None, taken=[])  # two of one name are refused before the work
        _check_on_spark(dataset)
        if dataset.isStreaming:
            raise InputError("A model cannot be fitted on a stream. Fit it on a table, and transform the stream.")
        dataset = dataset.drop(*filter(_TUNERS_COLUMN.fullmatch, dataset.columns))
        method, keys = method_and_keys(get("method"), get("options"), "pu", _SET_HERE)
        keys |= {"label": get("labelCol"), "features": get("featuresCol"), "prior": get("prior"), "seed": get("seed")}
        with _identified(dataset, get("idCol"), get("labelCol")) as (rows, ids):
            fitted = api.fit(rows, method, id=ids, **keys)
        stored = base64.b64encode(model_format.dumps(fitted._trained)).decode()
        return self._copyValues(PURankerModel().setParams(modelFile=stored))


def _check_on_spark(dataset: Any) -> None:
    if not is_spark_frame(dataset):
        raise InputError(
            f"Expected a Spark DataFrame, but got {type(dataset).__name__}. "
            "For a frame in memory, use `pu_spark.fit`, or a fitted stage's `model.score`."
        )


def _hashable_columns(schema: StructType) -> list[str]:
    """Spark hashes no map, however deep in a column it lies. Nor is one ever a feature."""
    return [field.name for field in schema if "map<" not in field.dataType.simpleString()]


@contextmanager
def _identified(dataset: DataFrame, ids: list[str], label: str) -> Iterator[tuple[DataFrame, list[str]]]:
    """The rows with their id. One that is made here comes from a row's values, so that their order changes nothing."""
    if ids:
        yield dataset, ids
        return
    hashed = _hashable_columns(dataset.schema)
    labels = [quoted(name) for name in hashed if name.casefold() == label.casefold()]
    others = [quoted(name) for name in sorted(hashed) if quoted(name) not in labels]
    copies = Window.partitionBy(quoted(_HASH)).orderBy(*labels, quoted(_HASH))
    # The hash skips nulls, so it would take (1, null) for a copy of (null, 1).
    row_hash = F.xxhash64(F.lit(0), *others, *map(F.isnull, others))
    with kept(dataset.withColumn(_HASH, row_hash).withColumn(_COPY, F.row_number().over(copies))) as rows:
        yield rows, [_HASH, _COPY]


@lru_cache(maxsize=4)
def _decoded(stored: str) -> TrainedModel:
    return TrainedModel.from_bytes(base64.b64decode(stored))


class PURankerModel(Model, _OutputParams, DefaultParamsReadable, DefaultParamsWritable):
    """A fitted `PURanker`. Its `transform` is lazy, keeps the input's columns, takes a stream, and reads no label."""

    # As a parameter, it is saved wherever and however Spark saves any other.
    modelFile = _param("modelFile", "the model file, in Base64.", TypeConverters.toString)

    @property
    def model(self) -> api.FittedModel:
        """The same model as `pu_spark.fit` would give, with its `metrics`, `warnings` and `explain`."""
        return api.FittedModel(_decoded(self.getOrDefault("modelFile")))

    def explainParam(self, param: str | Param[Any]) -> str:
        """A parameter's name, meaning and value. The model file's value is left out."""
        if self._resolveParam(param) == self.modelFile:
            return f"{self.modelFile.name}: {self.modelFile.doc}"
        return super().explainParam(param)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        _check_on_spark(dataset)
        trained = self.model._trained
        names = self._added_columns(trained.prior != (None, None), dataset.columns)
        scored = score_beside(trained, dataset)
        # By position, because the input may have a column that is named like an output.
        own = [f"c{position}" for position in range(len(scored.columns) - len(trained.model.outputs))]
        scored = scored.toDF(*own, *(output.name for output in trained.model.outputs))
        inputs = [F.col(position).alias(name) for position, name in zip(own, dataset.columns, strict=False)]
        added = [F.col(output).cast("double").alias(name) for output, name in names.items()]
        return scored.select(*inputs, *added)
