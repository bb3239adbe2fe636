"""Columns that a model works out from a row's other features. They follow the input's numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from pu_spark.core.batch import Batch, Layout

_PART_PREFIX = "derived "


class Derived(Protocol):
    def name(self, layout: Layout) -> str:
        """What the column is called, in the input's own terms."""

    def parts(self, batch: Batch) -> dict[str, np.ndarray]:
        """Its features by name, each with a number for each row."""


def with_derived(batch: Batch, derived: Sequence[Derived]) -> Batch:
    """The same rows with these columns added."""
    if not derived:
        return batch
    features, layout = batch.features, batch.features.layout
    names, numbers = list(layout.numbers), [features.numbers]
    for column in derived:
        for part, values in column.parts(batch).items():
            names.append((column.name(layout), _PART_PREFIX + part))
            numbers.append(values)
    features = replace(features, layout=replace(layout, numbers=names), numbers=np.vstack(numbers))
    return replace(batch, features=features)


def derived_columns(layout: Layout) -> list[str]:
    return list(dict.fromkeys(column for column, part in layout.numbers if part.startswith(_PART_PREFIX)))


def without_derived(batch: Batch) -> Batch:
    """The same rows with the input's own columns alone."""
    features, layout = batch.features, batch.features.layout
    names = [(column, part) for column, part in layout.numbers if not part.startswith(_PART_PREFIX)]
    features = replace(features, layout=replace(layout, numbers=names), numbers=features.numbers[: len(names)])
    return replace(batch, features=features)
