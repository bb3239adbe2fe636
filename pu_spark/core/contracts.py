"""What methods and engines know about each other."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.settings import Settings

Result = TypeVar("Result")
Task = Literal["pu", "noise"]

log = logging.getLogger("pu_spark")


class Metric(NamedTuple):
    """A figure, with its 95% interval where it has one."""

    metric: str
    value: float
    lower: float | None = None
    upper: float | None = None


class Output(NamedTuple):
    """A column that a model gives each row. A float that is NaN, or a class below 0, becomes null."""

    name: str
    kind: Literal["double", "int", "boolean", "class"]
    comment: str


class Source(ABC):
    """A table, as a method sees it. Nothing that grows with the table passes through here."""

    seed: int
    classes: list[str]  # by class number
    warnings: list[str]

    @abstractmethod
    def sample(self) -> Batch:
        """A bounded sample, chosen and ordered by key. Small classes are in it whole."""

    @abstractmethod
    def total(self, count: Callable[[Batch], np.ndarray]) -> np.ndarray:
        """The sum of `count` over batches that together hold every row once."""

    @abstractmethod
    def map(self, fit: Callable[[int], Result], tasks: int) -> list[Result]:
        """`fit(0)` to `fit(tasks - 1)`, in parallel."""

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            log.warning(message)


class Model(ABC):
    """A fitted method. It never changes, and a row's result depends on that row alone."""

    table: ClassVar[str]
    outputs: ClassVar[tuple[Output, ...]]
    counted: ClassVar[tuple[str, ...]]

    @abstractmethod
    def score(self, batch: Batch) -> dict[str, np.ndarray]:
        """An array for each of `outputs`."""

    @abstractmethod
    def evaluate(self, sample: Batch) -> list[Metric]:
        """How well the model does on the table that this sample stands for."""

    @abstractmethod
    def summarise(self, counts: Any) -> tuple[dict[str, int], list[Metric]]:
        """Row counts and metrics, from a pandas table with a `count` for each mix of the `counted` outputs."""

    def tables(self) -> dict[str, Any]:
        """Small pandas tables that describe what was learned, by name."""
        return {}


class Method(Settings):
    """Parameters with a way to fit them. One class is the YAML schema, the constructor and the help text."""

    name: ClassVar[str]
    task: ClassVar[Task]
    model_type: ClassVar[type[Model]]

    @abstractmethod
    def fit(self, source: Source) -> tuple[Model, list[Metric]]:
        """The model, and how well it does on the source."""

    def describe(self) -> dict[str, Any]:
        """The method as it would be written in a config."""
        return {"name": self.name, **self.model_dump(mode="json")}
