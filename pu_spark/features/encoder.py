"""Learns from a sample what each column holds, and turns any rows into features by it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from pu_spark.core.batch import FIRST_LEVEL, MISSING, UNSEEN, Batch, Features, Layout, Levels
from pu_spark.core.contracts import Task
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.features.columns import DAY, Column, seconds, thread_safe_index
from pu_spark.features.copies import Copies, is_split_by_thinning
from pu_spark.features.derived import Derived
from pu_spark.features.words import Words, word_hashes

DAYS_BEFORE = "days before"  # the part of a date that counts from the row's own time
MAX_WORDS = 500_000  # for each text column
# A value in fewer rows than this mostly identifies those rows, so it gets no feature of its own.
_COMMON_ROWS = 3
_STANDING = 0.1  # the spread of a date that barely moves, as a share of the spread of the rows' times


class Clock(NamedTuple):
    """The column that says when each row happened, and its values in a sample."""

    column: str
    times: np.ndarray


@storable("encoder")
class Encoder:
    columns: list[Column]
    layout: Layout  # of the input's own columns
    copies: Copies | None = None  # of the sampled rows; set once they are encoded
    derived: Sequence[Derived] = ()

    @classmethod
    def fit(
        cls,
        columns: Sequence[Column],
        values: Sequence[pd.Series],
        rarity: np.ndarray,
        warn: Callable[[str], None],
        entities: Collection[str] = (),
        clock: Clock | None = None,
    ) -> Self:
        """Learn the layout from a sample's columns, `values`. `rarity` is one over the size of each row's class.

        With a `clock`, no instant is a feature: other dates count from the row's own time.
        """
        kept = []
        layout = Layout([], [], [])
        for column, series in zip(columns, values, strict=True):
            tell = (lambda _: None) if column.name in entities else warn  # an entity still gives context
            if series.iloc[:1].isna().all() and series.isna().all():  # the first test spares most columns the second
                tell(f"Column '{column.name}' is empty in the sample, so it is not used.")
                continue
            if column.kind == "category":
                levels, unique_share = _category_levels(column.name, series)
                if unique_share > 0.98 and len(levels.values) > 50:
                    tell(
                        f"Column '{column.name}' has a different value in almost every row, so it is not used. "
                        "List it under `text` if it holds words, or under `exclude`."
                    )
                    continue
                layout.categories.append(levels)
            elif column.kind in ("text", "tags"):
                layout.words.append(_word_levels(column, series, rarity))
            else:
                if not (parts := _parts(column, series, clock)):
                    continue
                layout.numbers.extend((column.name, part) for part in parts)
            kept.append(column)
        if not kept:
            raise InputError(
                "No column can serve as a feature: each is empty or has a different value in every row. "
                "List columns that hold words under `text`."
            )
        return cls(kept, layout)

    def with_copies(
        self, sample: Batch, values: Sequence[pd.Series], task: Task, warn: Callable[[str], None]
    ) -> tuple[Self, Batch]:
        """An encoder that knows the copies in a sample, and the sample as that encoder gives it."""
        encoder = self
        copies = Copies.fit(sample, task, warn)
        groups = copies.groups(sample.features, sample.groups)
        if (self.layout.categories or self.layout.words) and is_split_by_thinning(sample, groups):
            encoder = replace(self, layout=self._counted_by_group(sample, values, groups))
            sample = replace(sample, features=encoder.encode(values, sample.times))
            copies = Copies.fit(sample, task, lambda repeated_warning: None)  # fingerprints go by the codes
            groups = copies.groups(sample.features, sample.groups)
        return replace(encoder, copies=copies), replace(sample, groups=groups)

    def _counted_by_group(self, sample: Batch, values: Sequence[pd.Series], groups: np.ndarray) -> Layout:
        """The layout with each category and word counted once for a group, however many of its rows were sampled."""
        layout = replace(self.layout, categories=[], words=[])
        rarity = 1 / np.bincount(sample.labels, sample.weights)[sample.labels]
        for column, series in zip(self.columns, values, strict=True):
            if column.kind == "category":
                is_repeat = pd.DataFrame({"group": groups, "value": series.to_numpy(object)}).duplicated().to_numpy()
                layout.categories.append(_category_levels(column.name, series[~is_repeat])[0])
            elif column.kind in ("text", "tags"):
                layout.words.append(_word_levels(column, series, rarity, groups))
        return layout

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "layout": self.layout, "copies": self.copies, "derived": self.derived}

    @cached_property
    def _indexes(self) -> dict[str, pd.Index]:
        known = {levels.column: np.array(levels.values, object) for levels in self.layout.categories}
        known |= {levels.column: word_hashes(levels.values) for levels in self.layout.words}
        return {column: thread_safe_index(values) for column, values in known.items()}

    @cached_property
    def _parts(self) -> dict[str, list[str]]:
        parts: dict[str, list[str]] = {}
        for column, part in self.layout.numbers:
            parts.setdefault(column, []).append(part)
        return parts

    def encode(self, values: Sequence[pd.Series], times: np.ndarray | None = None) -> Features:
        """The features of some rows, whose `values` are in the order of `columns`. Dates may count from `times`."""
        rows = len(values[0])
        numbers = np.empty((len(self.layout.numbers), rows))
        categories = np.empty((len(self.layout.categories), rows), np.int32)
        next_number = iter(numbers)
        next_category = iter(categories)
        words = []
        for column, series in zip(self.columns, values, strict=True):
            if column.kind == "category":
                codes, distinct = pd.factorize(series.to_numpy(object))
                found = self._indexes[column.name].get_indexer(pd.Index(distinct, dtype=object, copy=False))
                next(next_category)[:] = np.append(np.where(found < 0, UNSEEN, FIRST_LEVEL + found), MISSING)[codes]
            elif column.kind in ("text", "tags"):
                index = self._indexes[column.name]
                held = Words.of(series.to_numpy(), column.kind == "tags")
                words.append(held.presence(index.get_indexer(held.hashes), len(index)))
            else:
                for part in _numbers(column, series, self._parts[column.name], times):
                    next(next_number)[:] = part
        return Features(self.layout, numbers, categories, tuple(words))


def _category_levels(name: str, series: pd.Series) -> tuple[Levels, float]:
    """The column's levels, and the share of its values that occur once."""
    # Ties go by value. The order of a sample's rows would tell of their labels, as classes are thinned by key.
    codes, distinct = pd.factorize(series.to_numpy(object), sort=True)
    rows = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    order = np.argsort(-rows, kind="stable")
    levels = Levels(name, distinct[order].tolist(), int((rows >= _COMMON_ROWS).sum()))
    return levels, (rows == 1).sum() / len(series)


def _word_levels(column: Column, series: pd.Series, rarity: np.ndarray, groups: np.ndarray | None = None) -> Levels:
    """The column's words, commonest first. The smallest class's lead the rare ones, so that a cut spares them."""
    words = Words.of(series.to_numpy(), column.kind == "tags")
    numbers, distinct = pd.factorize(words.hashes, sort=True)
    presence = words.presence(numbers, len(distinct))
    if groups is not None:
        group_of, _ = pd.factorize(groups, sort=True)
        membership = csr_array((np.ones(len(groups)), (group_of, np.arange(len(groups)))))
        presence = (membership @ presence).sign()
        rarity = membership @ rarity / np.bincount(group_of)
    rows = np.bincount(presence.indices, minlength=len(distinct))
    common = np.where(rows >= _COMMON_ROWS, rows, 0)
    order = np.lexsort((-(presence.T @ rarity), -common))[:MAX_WORDS]
    listed_at = np.empty(len(distinct), np.intp)
    listed_at[numbers] = np.arange(len(numbers))
    return Levels(column.name, words.spell(listed_at[order]), min(int((common > 0).sum()), len(order)))


def _parts(column: Column, series: pd.Series, clock: Clock | None) -> list[str]:
    if column.kind == "vector":
        lengths = series.dropna().map(len)
        if lengths.min() == lengths.max() > 0:
            return [str(position) for position in range(lengths.max())]
        # A list of varying length: its far positions would be nearly always missing.
        return ["length", "min", "mean", "max", *map(str, range(int(lengths.quantile(0.9, "higher"))))]
    if column.kind == "number":
        return [""]
    instant, *cycles = ["date", "weekday"] if column.kind == "date" else ["time", "weekday", "hour"]
    if clock is None:
        return [instant, *cycles]
    if column.name == clock.column:
        return cycles
    # A date that barely moves, such as that of the snapshot, would give the instant away by its distance.
    own = seconds(series, column)
    is_both = ~np.isnan(own - clock.times)
    is_standing = is_both.mean() > 0.5 and _spread(own[is_both]) < _STANDING * _spread(clock.times[is_both])
    return [] if is_standing else [DAYS_BEFORE, *cycles]


def _spread(values: np.ndarray) -> float:
    """The range of the middle four fifths, which a few placeholders such as 1900 do not stretch."""
    return float(np.ptp(np.quantile(values, [0.1, 0.9])))


def _numbers(column: Column, series: pd.Series, parts: list[str], times: np.ndarray | None) -> Iterator[np.ndarray]:
    if column.kind == "vector":
        yield from _vector_numbers(series, parts)
        return
    values = series.to_numpy(np.float64, na_value=np.nan) if series.dtype == object else series.to_numpy()
    for part in parts:
        if part == "weekday":
            yield (seconds(series, column) // DAY + 3) % 7  # Monday is 0
        elif part == "hour":
            yield values % DAY // 3_600
        elif part == DAYS_BEFORE:
            assert times is not None
            yield (times - seconds(series, column)) / DAY
        else:
            yield values


def _vector_numbers(series: pd.Series, parts: list[str]) -> Iterator[np.ndarray]:
    lists = pa.array(series.to_numpy(object), pa.large_list(pa.float64()), from_pandas=True)
    offsets = lists.offsets.to_numpy()
    items = np.append(lists.values.to_numpy(zero_copy_only=False), np.nan)
    starts, lengths = offsets[:-1], np.diff(offsets)
    for part in parts:
        if part == "length":
            yield np.where(series.isna(), np.nan, lengths)
        elif not part.isdigit():
            by_row = pd.Series(items[:-1]).groupby(np.repeat(np.arange(len(lists)), lengths))
            yield by_row.agg(part).reindex(range(len(lists))).to_numpy()
        else:
            yield items[np.where(int(part) < lengths, starts + int(part), -1)]
