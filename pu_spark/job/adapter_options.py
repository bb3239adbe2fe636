"""Sorts the options of a scikit-learn or pyspark.ml estimator into the method's and those of `fit`."""

from collections.abc import Collection, Mapping
from typing import Any

from pu_spark.core.contracts import Method, Task
from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.data.roles import TableSettings
from pu_spark.methods import method_from

_KINDS = {"pu": "a PU method", "noise": "a label-noise filter"}
_NEED_OTHER_ROWS = ("entities", "links")


def method_and_keys(
    spec: Any, options: Mapping[str, Any], task: Task, taken: Collection[str]
) -> tuple[Method, dict[str, Any]]:
    """The method with its parameters among `options`, and the other options. The estimator sets the `taken` keys."""
    method = method_from(spec)
    if method.task != task:
        raise InputError(f"`{method.name}` is {_KINDS[method.task]}, and this estimator takes {_KINDS[task]}.")
    parameters = type(method).model_fields
    keys = [key for key in TableSettings.model_fields if key not in (*taken, *_NEED_OTHER_ROWS)]
    for name in options:
        if name in _NEED_OTHER_ROWS:
            raise InputError(f"An estimator scores each row alone, so it takes no `{name}`. Use `pu_spark.fit`.")
        if name not in parameters and name not in keys:
            raise InputError(f"Unknown option '{name}'. {did_you_mean(name, [*parameters, *keys])}")
    chosen = {name: getattr(method, name) for name in method.model_fields_set}
    chosen |= {name: value for name, value in options.items() if name in parameters}
    return type(method)(**chosen), {name: value for name, value in options.items() if name not in parameters}
