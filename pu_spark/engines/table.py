"""What the pandas and Spark engines share: the checks on a table, and how its sample is chosen."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Prior, Scorer, Source, Task
from pu_spark.core.draws import sampling_bound
from pu_spark.core.errors import InputError, listing
from pu_spark.engines.labels import MAX_LABEL_VALUES, PU_CLASSES, class_numbers, pu_numbers
from pu_spark.engines.reading import Reading, Roles, Schema, check_width, feature_columns
from pu_spark.features.columns import MAX_TEXT_BYTES, Column
from pu_spark.features.encoder import Encoder
from pu_spark.review.leaks import check_leaks, warn_of_label_copies

SAMPLE_ROWS = 250_000
SAMPLE_BYTES = 160_000_000  # wide rows get a smaller sample, so that it fits a driver with 1 GB
MIN_POSITIVES = 10


class Stratum(NamedTuple):
    """The rows that share a label value and are, or are not, on the list of positives and confirmed by a verdict."""

    label: str | None
    listed: bool
    confirmed: bool
    rows: int
    bad_ids: int


class Size(NamedTuple):
    """Of a text column in bytes, or of an array column in items."""

    total: int
    most: int


@dataclass(frozen=True)
class Rows:
    """Rows as an engine hands them over, with feature columns in the plain forms of `features.columns`."""

    keys: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    values: Sequence[pd.Series]
    by_verdict: np.ndarray | None = None  # true for a row that only a verdict makes positive

    def encoded(self, encoder: Encoder, weights: np.ndarray | None = None) -> Batch:
        weights = np.ones(len(self.keys)) if weights is None else weights
        return Batch(encoder.encode(self.values), self.keys, self.groups, self.labels, weights)


def repeated_keys(keys: np.ndarray) -> np.ndarray:
    """A few of the keys that occur more than once."""
    keys = np.sort(keys)
    return keys[1:][keys[1:] == keys[:-1]][:100]


class Table(Source):
    """A table with its columns' roles. Given an encoder and classes, it is read as a fitted model needs."""

    # How a listed id that arrives as text, such as " 007" or "7.0", is respelled to match an id that is a number.
    WHOLE_NUMBER = (r"^\s*\+?(-?)0*(\d+)(?:\.0*)?\s*$", r"\1\2")

    def __init__(
        self,
        schema: Schema,
        reading: Reading,
        task: Task,
        has_list: bool,
        encoder: Encoder | None = None,
        classes: list[str] | None = None,
    ) -> None:
        self.schema, self.task, self.seed, self.warnings = schema, task, reading.seed, []
        self.prior = Prior(reading.prior, reading.unlabeled_prior)
        self.roles = Roles.of(reading, schema)
        self._sample_rows, self._encoder, self._known_classes = reading.sample_rows, encoder, classes
        self.columns = encoder.columns if encoder else feature_columns(reading, self.roles, schema)
        self._supplier = {column.name: schema.check_feature(column) for column in self.columns}
        self._has_list, self._trusted = has_list, {schema.find(name) for name in reading.trusted_columns}
        if task == "noise" and (has_list or self.roles.label is None):
            raise InputError("A label-noise filter needs `label`, a column of classes, and takes no `positives`.")

    @abstractmethod
    def _survey(self, sized: list[Column]) -> tuple[list[Stratum], list[Size]]:
        """In one pass: the strata, cut off past MAX_LABEL_VALUES, and the size of each of `sized`."""

    @abstractmethod
    def _repeated_ids(self) -> list[str]:
        """A few of the ids that occur more than once."""

    @abstractmethod
    def _absent_positives(self) -> tuple[int, list[str]]:
        """How many listed ids are not in the table, and a few of them."""

    @abstractmethod
    def _collect(self, bounds: list[int]) -> Rows:
        """The labelled rows whose signed key is at most their class's bound."""

    @abstractmethod
    def with_listed_rows(self) -> Any:
        """For case-control data, the frame with the positives' own rows added; None for a plain list of ids."""

    def _is_cast_from_text(self, column: str) -> bool:
        """Whether text must be read as this id column's type before it can match."""
        return self.schema.kinds[column] == "timestamp" or self.schema.types[column].startswith("decimal")

    def _own_row_columns(self, listed: Schema) -> dict[str, str] | None:
        """The list's name for each column that a row needs, if it has them all."""
        needed = dict.fromkeys([*self.roles.ids, *self.roles.groups, *self._supplier.values()])
        if not all(map(listed.has, needed)):
            return None
        for column in self.columns:
            listed.check_feature(column)
        return {name: listed.find(name) for name in needed}

    def _check_shared_ids(self, shared: int, alike: int) -> None:
        if alike < shared / 2:
            raise InputError(
                f"{shared:,} ids are in both `positives` and {self.schema.table}, mostly with other feature values. If "
                "they are the same things, give `positives` only the id column. If not, make the ids distinct."
            )

    @abstractmethod
    def score(self, model: Scorer) -> Any:
        """The ids and the model's outputs for every row, as this engine's kind of frame."""

    @cached_property
    def _surveyed(self) -> tuple[list[Stratum], dict[str, Size]]:
        sized = [column for column in self.columns if column.kind in ("category", "text", "tags", "vector")]
        strata, sizes = self._survey(sized)
        if len(strata) > MAX_LABEL_VALUES:
            raise InputError(f"Column '{self.roles.label}' holds over {MAX_LABEL_VALUES:,} values. Is it the label?")
        if bad_ids := sum(stratum.bad_ids for stratum in strata):
            raise InputError(
                f"The id ({listing(self.roles.ids)}) is null, or a number with a fraction, in {bad_ids:,} rows of "
                f"{self.schema.table}. Fill it in, or filter those rows out with `where`."
            )
        width = len(self.columns)
        for column, size in zip(sized, sizes, strict=True):
            if column.kind == "vector":
                width += size.most - 1
            elif size.most > MAX_TEXT_BYTES:
                raise InputError(
                    f"Column '{column.name}' holds a value of {size.most:,} bytes, and the limit is "
                    f"{MAX_TEXT_BYTES:,}. Shorten it, or list the column under `exclude`."
                )
        check_width(width, self.schema.table)
        return strata, {column.name: size for column, size in zip(sized, sizes, strict=True)}

    @cached_property
    def _labelling(self) -> tuple[dict[str | None, int], list[str]]:
        values, label = {stratum.label for stratum in self._surveyed[0]}, self.roles.label
        if self.task == "pu":
            return pu_numbers(values, label, self.roles.positive_label), PU_CLASSES
        return class_numbers(values, label, self.schema.kinds[str(label)] == "number", self._known_classes)

    @cached_property
    def classes(self) -> list[str]:  # type: ignore[override]
        return self._labelling[1]

    @property
    def rows(self) -> int:
        return sum(stratum.rows for stratum in self._surveyed[0])

    @cached_property
    def class_rows(self) -> np.ndarray:
        counts = np.zeros(len(self.classes), np.int64)
        for stratum in self._surveyed[0]:
            number = 1 if stratum.listed or stratum.confirmed else self._labelling[0][stratum.label]
            if number >= 0:
                counts[number] += stratum.rows
        return counts

    def check(self, to_fit: bool = True) -> None:
        """Refuse a table that would give no result, or a wrong one."""
        table = self.schema.table
        if not self.rows:
            raise InputError(f"{table} has no rows. Check `input`, and `where` if you set it.")
        if self._has_list:
            absent, examples = self._absent_positives()
            if absent:
                self.warn(f"{absent:,} listed positives are not in {table}, such as {listing(examples)}.")
        if to_fit:
            self._check_classes()
        if repeated := self._repeated_ids():
            raise InputError(
                f"The id ({listing(self.roles.ids)}) is not unique in {table}: {listing(repeated[:5])} repeat. "
                "Remove the repeats, add a column to `id`, or choose one snapshot with `where`."
            )

    def check_fit(self, methods: Sequence[Method]) -> None:
        """After `check`: refuse a sample that a method does not suit, or that has columns which leak."""
        for method in methods:
            method.check(self)
        (check_leaks if self.task == "pu" else warn_of_label_copies)(self, self._trusted)

    def _check_classes(self) -> None:
        table, label = self.schema.table, self.roles.label
        if self.task == "noise":
            if len(self.classes) < 2:
                raise InputError(f"Column '{label}' holds {len(self.classes)} class, and a filter needs two or more.")
            return
        if label is None and not self._has_list:
            raise InputError("Give `label`, a column that marks the known positives, or `positives`, a list of ids.")
        unlabeled, positives = self.class_rows
        if positives < MIN_POSITIVES:
            values = sorted("null" if value is None else value for value in self._labelling[0])
            hint = [f"Column '{label}' holds {listing(values)}."] if label else self.warnings
            raise InputError(
                " ".join([f"{table} has {positives} known positives, and at least {MIN_POSITIVES} are needed.", *hint])
            )
        if isinstance(prior := self.prior.of_all_rows, float) and prior <= positives / self.rows:
            raise InputError(
                f"`prior` is {prior:g}, but the known positives alone are {positives / self.rows:.3g} of the rows. It "
                "counts known and hidden positives together; for the hidden share alone, use `unlabeled_prior`."
            )
        if not unlabeled:
            raise InputError(f"Every row of {table} is a known positive. Add the unlabeled rows to be ranked.")

    def _sampling_rates(self) -> np.ndarray:
        """Classes share the sample equally, and what a small class leaves goes to the others."""
        sizes = self._surveyed[1]
        row_bytes = (
            8 * len(self.columns)
            + 16 * len(self.classes)
            + sum(
                sizes[column.name].total / self.rows * (8 if column.kind == "vector" else 1)
                for column in self.columns
                if column.name in sizes
            )
        )
        room = self._sample_rows or min(SAMPLE_ROWS, SAMPLE_BYTES / row_bytes)
        rates = np.ones(len(self.class_rows))
        for done, number in enumerate(np.argsort(self.class_rows, kind="stable")):
            taken = min(self.class_rows[number], int(room / (len(rates) - done)))
            rates[number] = taken / self.class_rows[number] if taken else 1
            room -= taken
        return rates

    @cached_property
    def _sampled(self) -> tuple[Batch, Encoder, np.ndarray | None]:
        rows = self._collect([sampling_bound(rate) for rate in self._sampling_rates()])
        order = np.argsort(rows.keys, kind="stable")
        keys, labels = rows.keys[order], rows.labels[order]
        values = {column.name: series.take(order) for column, series in zip(self.columns, rows.values, strict=True)}
        weights = self.class_rows[labels] / np.bincount(labels)[labels]
        encoder = self._encoder or Encoder.fit(
            self.columns, list(values.values()), 1 / self.class_rows[labels], self.warn
        )
        kept = Rows(keys, rows.groups[order], labels, [values[column.name] for column in encoder.columns])
        return kept.encoded(encoder, weights), encoder, None if rows.by_verdict is None else rows.by_verdict[order]

    def sample(self) -> Batch:
        return self._sampled[0]

    @cached_property
    def _fair_sample(self) -> Batch:
        sample, _, by_verdict = self._sampled
        if by_verdict is None or not by_verdict.any() or (sample.labels[~by_verdict] == 1).sum() < MIN_POSITIVES:
            return sample
        found = sample.weights[by_verdict].sum()
        drawn_as_unlabeled = sample.keys.view(np.int64) <= sampling_bound(self._sampling_rates()[0])
        fair = replace(sample, labels=sample.labels * ~by_verdict).take(~by_verdict | drawn_as_unlabeled)
        class_rows = np.add(self.class_rows, [found, -found])
        return replace(fair, weights=class_rows[fair.labels] / np.bincount(fair.labels)[fair.labels])

    def fair_sample(self) -> Batch:
        return self._fair_sample

    @property
    def encoder(self) -> Encoder:
        return self._encoder or self._sampled[1]

    def check_outputs(self, names: Sequence[str]) -> None:
        taken = {name.casefold() for name in names}
        if clashes := [name for name in self.roles.ids if name.casefold() in taken]:
            raise InputError(f"The id column {listing(clashes)} has the name of an output column. Rename it.")
