"""What methods and engines know about each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar, cast

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.core.settings import Settings

Result = TypeVar("Result")
Chosen = TypeVar("Chosen", bound="Method")
Task = Literal["pu", "noise"]


class Metric(NamedTuple):
    """A figure, with its 95% interval where it has one."""

    metric: str
    value: float
    lower: float | None = None
    upper: float | None = None


class Output(NamedTuple):
    """A column that a model gives each row. A float that is NaN, or a class below 0, becomes null."""

    name: str
    kind: Literal["double", "int", "long", "boolean", "class"]
    comment: str


class Prior(NamedTuple):
    """What the user said of how common positives are: a share, or the name of an estimate to use."""

    of_all_rows: float | str | None = None
    of_unlabeled: float | None = None


class Answered(NamedTuple):
    """The rows of a table of classes that someone has reviewed."""

    rows: Batch  # with the labels that the table gives them
    right: np.ndarray  # the class numbers that the reviewers gave
    listed: np.ndarray  # the labels that the rows had when they were reviewed. The table may have been fixed since


class Source(ABC):
    """A table, as a method sees it. Nothing that grows with the table passes through here."""

    seed: int
    prior: Prior
    classes: list[str]  # by class number

    @abstractmethod
    def sample(self) -> Batch:
        """A bounded sample, chosen and ordered by key. Small classes are in it whole."""

    def fair_sample(self) -> Batch:
        """The sample as it would be with no verdicts. Whatever compares P with U uses it.

        Positives that were found through a model are no random draw of the hidden ones. They are worth learning
        from, but as held-out positives they would inflate recall and skew probabilities.
        """
        return self.sample()

    def cleared(self) -> Batch | None:
        """A bounded sample of the rows that were checked and found negative. None where there are none.

        They were picked because they looked suspicious, so they are no sample of the negatives. `sample()` holds
        them only at the rate of any other unlabeled row.
        """
        return None

    def answers(self) -> Answered | None:
        """For a label-noise filter, the rows whose right class is known. None where there are none."""
        return None

    @abstractmethod
    def total(self, cells_of: Callable[[Batch], np.ndarray], cells: int) -> np.ndarray:
        """How often `cells_of` lists each number below `cells`, over batches that hold every row once."""

    @abstractmethod
    def search(self, share: float, is_wanted: Callable[[Batch], np.ndarray]) -> Batch:
        """The wanted rows among this share of the table, in order of key. The caller must want a bounded number."""

    def with_young_rows(self) -> "Source":
        """A source whose `total` also counts the rows that are too young to learn from. Itself, if there are none."""
        return self

    @abstractmethod
    def map(self, fit: Callable[[int], Result], tasks: int) -> list[Result]:
        """`fit(0)` to `fit(tasks - 1)`, in parallel."""

    @abstractmethod
    def warn(self, message: str) -> None:
        """Tell the user of something that does not stop the fit."""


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
    def summarize(self, counts: Any) -> tuple[dict[str, int], list[Metric]]:
        """Row counts and metrics, from a pandas table with a `count` for each mix of the `counted` outputs.

        A class arrives as its name.
        """

    def informed(self, source: Source) -> "Model":
        """This model, with what reviewers have answered about the source by now."""
        return self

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

    def check(self, source: Source) -> None:
        """Refuse a source that the method or its parameters do not suit, before anything is fitted."""

    @staticmethod
    def chosen(spec: Any, methods: Mapping[str, type[Chosen]]) -> Chosen:
        """From an instance, a name, or a mapping of `name` and parameters. The first of `methods` is the default."""
        if isinstance(spec, Method) and spec.name in methods:
            return cast(Chosen, spec)
        if not isinstance(spec, str | dict):
            raise InputError(f"A method is a name, or a mapping of `name` and parameters, but this is {spec!r}.")
        parameters = {"name": spec} if isinstance(spec, str) else {str(key): value for key, value in spec.items()}
        name = str(parameters.pop("name", next(iter(methods))))
        if name.casefold() not in methods:
            raise InputError(f"Unknown method '{name}'. {did_you_mean(name, methods)}")
        return methods[name.casefold()](**parameters)

    def describe(self) -> dict[str, Any]:
        """The method as it would be written in a config."""
        return {"name": self.name, **self.model_dump(mode="json")}
