"""A fitted model together with the way its table was read, so that it can score any frame."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

import pu_spark.methods  # noqa: F401  (makes the methods' classes known to the model format)
from pu_spark.core.contracts import Method, Metric, Model, Task
from pu_spark.core.errors import InputError, listing
from pu_spark.core.storable import storable
from pu_spark.engines.pandas_table import PandasTable
from pu_spark.engines.reading import Reading, Roles
from pu_spark.engines.table import Table
from pu_spark.features.encoder import Encoder
from pu_spark.store import id_lists, model_format


def table_of(
    frame: Any, reading: Reading, task: Task, positives: Any = None, own_rows: bool = False, csv: Any = None,
    **options: Any,
) -> Table:  # fmt: skip
    """The engine follows the kind of frame. With `own_rows`, a table of positives may add rows of its own."""
    engine: Any = PandasTable
    if isinstance(frame, pd.DataFrame):
        listed = None if positives is None else id_lists.for_pandas(positives, reading.id, csv)
    elif type(frame).__module__.startswith("pyspark.sql"):
        from pu_spark.engines import spark_table

        engine = spark_table.SparkTable
        listed = None if positives is None else id_lists.for_spark(frame.sparkSession, positives, reading.id, csv)
    else:
        raise InputError(f"Expected a pandas or Spark DataFrame, but got {type(frame).__name__}.")
    table = engine(frame, reading, task, listed, **options)
    if own_rows and (whole := table.with_listed_rows()) is not None:
        rows, table = table.rows, engine(whole, reading, task, listed, **options)
        if table.rows > rows:
            table.warn(
                f"{table.rows - rows:,} positives are not in {table.schema.table}, so their own rows were added."
            )
    return table


def metrics_frame(metrics: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    return pd.DataFrame(metrics, columns=Metric._fields).astype(dict.fromkeys(Metric._fields[1:], float))


@storable("fit")
class Fit:
    """Everything that is stored of a model."""

    method: dict[str, Any]
    task: Task
    roles: Roles
    encoder: Encoder
    classes: list[str]
    model: Model
    metrics: list[tuple[str, float, float | None, float | None]]
    warnings: list[str]
    prior: tuple[float | str | None, float | None]

    @classmethod
    def of(cls, method: Method, table: Table) -> Self:
        model, metrics = method.fit(table)
        return cls(
            method.describe(),
            method.task,
            table.roles,
            table.encoder,
            table.classes,
            model,
            [*metrics],
            table.warnings,
            table.prior,
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fit = model_format.loads(data)
        if not isinstance(fit, cls):
            raise InputError("The stored bytes hold a part of a model, not a whole one.")
        return fit

    def fixed_keys(self) -> dict[str, Any]:
        """The config keys that were settled in fitting."""
        roles, (prior, unlabeled_prior) = self.roles, self.prior
        return {
            "id": roles.ids,
            "seed": roles.seed,
            "group": roles.groups,
            "prior": prior,
            "unlabeled_prior": unlabeled_prior,
        }

    def text_keys(self) -> dict[str, Any]:
        """The config keys under which a text file gives the model's columns, each of the kind that it learned."""
        columns = self.encoder.columns
        strings = [column.name for column in columns if column.kind in ("category", "text")]
        return {"group": self.roles.groups, "features": [column.name for column in columns], "text": strings}

    def table(self, frame: Any, reading: Reading, positives: Any = None, **options: Any) -> Table:
        """The model's own ids, seed and groups apply, or the rows that it learned from would not be held out."""
        if sorted(map(str.casefold, reading.id)) != sorted(map(str.casefold, self.roles.ids)):
            raise InputError(f"The model was fitted with the id {listing(self.roles.ids)}, and can use no other.")
        reading = reading.model_copy(update=self.fixed_keys())
        return table_of(frame, reading, self.task, positives, encoder=self.encoder, classes=self.classes, **options)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """What `fit` and `load` return."""

    _fit: Fit = field(repr=False)
    _positives: Any = field(default=None, repr=False)

    def __repr__(self) -> str:
        return f"<FittedModel {self._fit.method['name']} on {len(self._fit.encoder.columns)} columns>"

    def score(self, frame: Any, positives: Any = None) -> Any:
        """One row for each of `frame`'s, in the same kind of frame. Rows seen in fitting get held-out scores.

        Columns bind by name. For a PU method the label column is optional, and sets only `is_labeled`.
        """
        roles = self._fit.roles
        names = {str(name).casefold() for name in getattr(frame, "columns", [])}
        label = roles.label if self._fit.task == "noise" or str(roles.label).casefold() in names else None
        reading = Reading(id=roles.ids, label=label, positive_label=roles.positive_label)
        table = self._fit.table(frame, reading, self._positives if positives is None else positives)
        return table.score(self._fit.model)

    @property
    def metrics(self) -> pd.DataFrame:
        """Held-out figures from the table that the model was fitted on, as in the `metrics` table."""
        return metrics_frame(self._fit.metrics)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """What the method learned, by name, where it has something to show."""
        return self._fit.model.tables()

    @property
    def warnings(self) -> list[str]:
        return list(self._fit.warnings)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(model_format.dumps(self._fit))
