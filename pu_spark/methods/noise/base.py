"""What every filter shares: its parameters, and the steps of its fit."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric, Model, Source, Task
from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.forest.trees import TreeSettings
from pu_spark.methods.noise.guard import Guard
from pu_spark.methods.noise.model import Decision, NoiseModel, RandomErrors
from pu_spark.methods.noise.rates import noise_rates, overall_rate
from pu_spark.methods.noise.sources import find_sources, rates_of
from pu_spark.methods.noise.votes import BOOTSTRAP_SHARE, ForestVoter, Voter, Votes, natural_rates

_FEWEST_ROWS = 20
_ROWS_TO_STOP_EARLY = 100_000  # a smaller table is quick to score, so every row gets its whole vote
_SOURCES_WARNED_OF = 3  # the metrics list more


def _class_names(given: Any) -> Any:
    """One class or a list of them, as text. YAML reads a class such as 1 or true as a number or a boolean."""
    names = given if isinstance(given, list | tuple | set) else [given]
    return sorted(str(name).removesuffix(".0") if isinstance(name, float) else str(name) for name in names)


class NoiseFilter(Method):
    task: ClassVar[Task] = "noise"
    model_type: ClassVar[type[Model]] = NoiseModel
    limits_its_flags: ClassVar[bool] = False  # by an estimate of the noise, so that large classes need less of a guard

    trees: int = Field(500, ge=10, le=10_000)
    """Trees in the forest that votes."""
    bag_rows: int = Field(25_000, ge=100, le=1_000_000)
    """Most rows that one tree learns from."""
    guard: bool = True
    """Protect hard and rare classes from being flagged as noise."""
    trusted_classes: Annotated[tuple[str, ...], BeforeValidator(_class_names)] = ()
    """Classes whose labels are right. No row that is labeled with one is flagged."""
    find_sources: bool = True
    """Look for values of a category, such as one clerk, whose labels disagree with the other columns."""

    @abstractmethod
    def decide(self, source: Source, votes: Votes) -> Decision:
        """Learn the rule from the sample's votes."""

    def fit_voter(self, source: Source, sample: Batch) -> tuple[Voter, Votes]:
        """Fit the voter, and return it with its votes on the sample."""
        return self.fit_forest(source, sample, [TreeSettings(len(source.classes))])

    def fit_forest(self, source: Source, sample: Batch, kinds: list[TreeSettings]) -> tuple[ForestVoter, Votes]:
        rows = np.bincount(sample.labels)
        in_bag = natural_rates(sample, self.bag_rows, BOOTSTRAP_SHARE) * rows
        if len(starved := np.flatnonzero(in_bag < np.minimum(_FEWEST_ROWS, rows / 2))):
            source.warn(
                f"The class {listing(source.classes[number] for number in starved)} is so rare that a tree sees under "
                f"{_FEWEST_ROWS} of its rows. To judge it, thin the other classes with `where`."
            )
        voter = ForestVoter.fit(source, sample, [kinds[tree % len(kinds)] for tree in range(self.trees)], self.bag_rows)
        if sample.weights.sum() > _ROWS_TO_STOP_EARLY:
            voter = voter.stopping_early()
        votes = voter.votes(sample)
        return voter, votes.take(votes.trees > 0)

    def check(self, source: Source) -> None:
        if (rows := len(source.sample())) < _FEWEST_ROWS:
            raise InputError(f"The table has {rows} labeled rows, and a filter needs at least {_FEWEST_ROWS}.")
        self.trusted(source)

    def trusted(self, source: Source) -> list[int]:
        """The numbers of `trusted_classes`."""
        numbers = {name.casefold(): at for at, name in enumerate(source.classes)}
        numbers |= {name: at for at, name in enumerate(source.classes)}
        for name in self.trusted_classes:
            if name not in numbers and name.casefold() not in numbers:
                raise InputError(f"trusted_classes: no row is labeled '{name}'. {did_you_mean(name, source.classes)}")
        return [numbers[name if name in numbers else name.casefold()] for name in self.trusted_classes]

    def fit(self, source: Source) -> tuple[Model, list[Metric]]:
        """Fit the voter, leave out any source of errors and fit again, learn the rule, and take in the answers."""
        sample = source.sample()
        voter, votes = self.fit_voter(source, sample)
        sources = find_sources(source, voter, votes) if self.find_sources else []
        for each in sources[:_SOURCES_WARNED_OF]:
            source.warn(each.warning())
        if (is_suspect := rates_of(sources, sample.features) > 0).any():
            voter, votes = self.fit_voter(source, sample.take(~is_suspect))
        model = replace(self.model_from(source, voter, votes), sources=sources).informed(source)
        return model, model.evaluate(sample) if is_suspect.any() else model.metrics(votes)

    def fit_on(self, source: Source, sample: Batch) -> tuple[NoiseModel, list[Metric]]:
        """The filter alone, with no sources or answers, to clean known positives. It keeps its whole guard for them."""
        voter, votes = self.fit_voter(source, sample)
        model = self.model_from(source, voter, votes)
        return replace(model, guard=model.guard and replace(model.guard, exempt=())), model.metrics(votes)

    def model_from(self, source: Source, voter: Voter, votes: Votes) -> NoiseModel:
        """The guard and the rule, learned from a voter's votes on the sample."""
        trusted = self.trusted(source)
        guard = Guard.fit(votes, self.limits_its_flags) if self.guard else None
        doubted_classes = np.setdiff1d(votes.batch.labels, trusted)
        if guard is not None and len(spared := doubted_classes[~guard.judged[doubted_classes]]):
            source.warn(
                f"No row labeled {listing(np.array(source.classes)[spared])} is flagged: the forest can "
                "barely recognize such rows, so it cannot tell wrong labels from hard cases."
            )
        errors = RandomErrors(overall_rate(votes, noise_rates(votes, trusted)))
        return NoiseModel(voter, self.decide(source, votes), guard, errors, trusted)
