"""Every method, by name."""

from typing import Any

from pu_spark.core.contracts import Method
from pu_spark.methods.noise import FILTERS
from pu_spark.methods.pu import one_step, presets
from pu_spark.methods.pu.bagging import PUBagging
from pu_spark.methods.pu.nnpu import NNPU
from pu_spark.methods.pu.sar_em import SarEM
from pu_spark.methods.pu.two_step import TwoStep

_RANKERS: list[type[Method]] = [PUBagging, *presets.PRESETS, TwoStep, *one_step.ONE_STEP, NNPU, SarEM]
METHODS: dict[str, type[Method]] = {**{method.name: method for method in _RANKERS}, **FILTERS}
DEFAULT_METHOD = PUBagging.name


def method_from(spec: Any) -> Method:
    """A method, from an instance, a name, or a mapping of `name` and parameters."""
    return Method.chosen(spec, METHODS)
