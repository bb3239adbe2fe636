"""Rank hidden positives and find wrong labels, on Spark or pandas.

Names load on first use, so that executors import only what they run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pu_spark.api import fit, load, run
    from pu_spark.core.errors import InputError, SetupError
    from pu_spark.fitted import FittedModel

__all__ = ["FittedModel", "InputError", "SetupError", "fit", "load", "run"]

_HOMES = {"FittedModel": "fitted", "InputError": "core.errors", "SetupError": "core.errors"}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"pu_spark.{_HOMES.get(name, 'api')}"), name)
    for method in import_module("pu_spark.methods").METHODS.values() if name[0].isupper() else []:
        if method.__name__ == name:
            return method
    raise AttributeError(f"module 'pu_spark' has no attribute '{name}'")
