"""The functions that Python users call."""

import datetime
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pu_spark.core.contracts import Method
from pu_spark.core.errors import InputError
from pu_spark.engines.reading import Reading
from pu_spark.fitted import Fit, FittedModel, table_of
from pu_spark.methods import DEFAULT_METHOD, method_from

if TYPE_CHECKING:
    from pu_spark.pipeline import RunResult


def fit(
    frame: Any,
    method: str | dict[str, Any] | Method = DEFAULT_METHOD,
    *,
    positives: Any = None,
    where: str | None = None,
    **keys: Any,
) -> FittedModel:
    """Fit a method on a pandas or Spark DataFrame. `keys` are config keys, such as `id` and `label`.

    `positives` is a list of ids, a frame or a path. `where` is a SQL condition, for Spark frames.
    """
    chosen, reading = method_from(method), Reading(**keys)
    if where is not None:
        if not hasattr(frame, "sparkSession"):
            raise InputError("`where` is Spark SQL. Filter a pandas frame before you pass it.")
        from pu_spark.store.inputs import filtered

        frame = filtered(frame, where, None)
    table = table_of(frame, reading, chosen.task, positives)
    table.check_outputs([output.name for output in chosen.model_type.outputs])
    table.check()
    return FittedModel(Fit.of(chosen, table), positives)


def load(path: str | os.PathLike[str]) -> FittedModel:
    """Read a model that `FittedModel.save` wrote."""
    return FittedModel(Fit.from_bytes(Path(path).read_bytes()))


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    date: str | datetime.date | None = None,
    *,
    model: str | None = None,
    replace: bool = False,
) -> "RunResult":
    """Run the job that a YAML file or a mapping describes, on the active Spark session or on a new one."""
    from pu_spark.config import load_config, parse_date
    from pu_spark.pipeline import prepared

    with prepared(load_config(config), parse_date(date), model, replace) as job:
        return job.execute()
