"""Rank hidden positives and find wrong labels, on Spark or in memory.

Names load on first use, so that executors import only what they run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pu_spark.api import FittedModel, compare, fit, load, run
    from pu_spark.core.errors import InputError, SetupError
    from pu_spark.simulation import flip_labels, hide_positives

__all__ = ["FittedModel", "InputError", "SetupError", "compare", "fit", "flip_labels", "hide_positives", "load", "run"]

_HOMES = {
    "InputError": "core.errors",
    "SetupError": "core.errors",
    "flip_labels": "simulation",
    "hide_positives": "simulation",
}


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"pu_spark.{_HOMES.get(name, 'api')}"), name)
    for method in import_module("pu_spark.methods").METHODS.values() if name[0].isupper() else []:
        if method.__name__ == name:
            return method
    raise AttributeError(f"module 'pu_spark' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted([*__all__, *(method.__name__ for method in import_module("pu_spark.methods").METHODS.values())])
