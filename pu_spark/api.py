"""The functions that Python users call."""

import datetime
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pu_spark.core.contracts import Method
from pu_spark.core.errors import InputError
from pu_spark.engines.reading import Reading
from pu_spark.engines.table import Table
from pu_spark.fitted import Fit, FittedModel, table_of
from pu_spark.methods import DEFAULT_METHOD, comparison, method_from

if TYPE_CHECKING:
    from pu_spark.pipeline.run import RunResult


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
    chosen, positives = method_from(method), list(positives) if isinstance(positives, Iterator) else positives
    return FittedModel(Fit.of(chosen, checked_table(frame, [chosen], positives, where, keys)), positives)


def compare(
    frame: Any,
    methods: Sequence[str | dict[str, Any] | Method] = (),
    *,
    positives: Any = None,
    where: str | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """PU methods side by side on the same held-out positives, best first, with the `naive` baseline."""
    chosen = comparison.contenders([method_from(method) for method in methods])
    return comparison.compare(checked_table(frame, chosen, positives, where, keys), chosen)


def checked_table(
    frame: Any, methods: Sequence[Method], positives: Any, where: str | None, keys: dict[str, Any]
) -> Table:
    reading = Reading(**keys)
    if where is not None:
        if not hasattr(type(frame), "sparkSession"):
            raise InputError("`where` is Spark SQL. Filter a pandas frame before you pass it.")
        from pu_spark.store.inputs import filtered

        frame = filtered(frame, where, None)
    table = table_of(frame, reading, methods[0].task, positives, own_rows=where is None)
    for method in methods:
        table.check_outputs([output.name for output in method.model_type.outputs])
    table.check()
    table.check_fit(methods)
    return table


def load(path: str | os.PathLike[str]) -> FittedModel:
    """Read a model that `FittedModel.save` wrote."""
    return FittedModel(Fit.from_bytes(Path(path).read_bytes()))


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    date: str | datetime.date | None = None,
    *,
    model: str | None = None,
    replace: bool = False,
    force: bool = False,
) -> "RunResult":
    """Run the job that a YAML file or a mapping describes, on the active Spark session or on a new one."""
    from pu_spark.config import load_config
    from pu_spark.config_file import parse_date
    from pu_spark.pipeline.preparation import Options
    from pu_spark.pipeline.run import Run

    with Run.in_session(load_config(config), parse_date(date), Options(model, replace, force)) as job:
        return job.execute()
