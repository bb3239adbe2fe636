"""Every method, by name."""

from typing import Any

from pu_spark.core.contracts import Method
from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.methods.pu.bagging import PUBagging

METHODS: dict[str, type[Method]] = {method.name: method for method in [PUBagging]}
DEFAULT_METHOD = PUBagging.name


def method_from(spec: Any) -> Method:
    """A method, from an instance, a name, or a mapping of `name` and parameters."""
    if isinstance(spec, Method):
        return spec
    if not isinstance(spec, str | dict):
        raise InputError(f"A method is a name, or a mapping of `name` and parameters, but this is {spec!r}.")
    parameters = {"name": spec} if isinstance(spec, str) else {str(key): value for key, value in spec.items()}
    name = str(parameters.pop("name", DEFAULT_METHOD))
    if name.casefold() not in METHODS:
        raise InputError(f"Unknown method '{name}'. {did_you_mean(name, METHODS)}")
    return METHODS[name.casefold()](**parameters)
