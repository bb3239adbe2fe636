"""The columns that a chance of being labeled may depend on, as terms for a logistic regression."""

from typing import Self

import numpy as np

from pu_spark.core.batch import Features, Layout
from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import share_below
from pu_spark.features.columns import CONTEXT_PREFIX
from pu_spark.features.derived import derived_columns

_QUANTILES = 200
_MOST_LEVELS = 12  # of a category; rarer values share the intercept


@storable("propensity_column")
class PropensityColumn:
    """A number gives its rank, so that a long tail cannot sway the fit. A category gives its commonest values."""

    name: str
    numbers: list[int]  # positions among the features; a date or an array has several
    quantiles: list[np.ndarray]  # for each of `numbers`
    flags_missing: list[int]  # those of `numbers` that get a term saying whether they are missing
    category: int | None
    codes: np.ndarray

    @classmethod
    def fit(cls, name: str, features: Features) -> Self:
        layout = features.layout
        numbers = [at for at, (column, _) in enumerate(layout.numbers) if column == name]
        flags_missing = [at for at in numbers if np.isnan(features.numbers[at]).any()]
        quantiles = [_quantiles(features.numbers[at]) for at in numbers]
        category = next((at for at, levels in enumerate(layout.categories) if levels.column == name), None)
        codes = np.empty(0, np.intp)
        if category is not None:
            rows = np.bincount(features.categories[category])
            codes = np.argsort(-rows, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(rows))]
        return cls(name, numbers, quantiles, flags_missing, category, codes)

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.flags_missing) + len(self.codes)

    def terms(self, features: Features) -> np.ndarray:
        """As [row, term]. A rank has a standard deviation of about 1, as has an indicator of half the rows."""
        terms = []
        for at, quantiles in zip(self.numbers, self.quantiles, strict=True):
            values = features.numbers[at]
            terms.append(np.where(np.isnan(values), 0, np.sqrt(12) * (share_below(values, quantiles) - 0.5)))
        terms += [2 * np.isnan(features.numbers[at]) for at in self.flags_missing]
        if self.category is not None:
            terms += [2 * (features.categories[self.category] == code) for code in self.codes]
        return np.column_stack(terms).astype(float)


def _quantiles(values: np.ndarray) -> np.ndarray:
    present = np.sort(values[~np.isnan(values)])
    positions = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(present)
    return present[positions.astype(np.intp)] if len(present) else np.zeros(1)


def usable_columns(layout: Layout) -> list[str]:
    """The input's own numbers, dates and categories."""
    names = [column for column, _ in layout.numbers] + [levels.column for levels in layout.categories]
    derived = derived_columns(layout)
    return [name for name in dict.fromkeys(names) if name not in derived and not name.startswith(CONTEXT_PREFIX)]


def resolved(names: list[str], layout: Layout) -> list[str]:
    """These columns as the table spells them. Refuses one that is not usable."""
    usable = {name.casefold(): name for name in usable_columns(layout)}
    for name in names:
        if name.casefold() not in usable:
            raise InputError(
                f"`propensity_columns` takes features that are numbers, dates or categories, and '{name}' is not one. "
                f"{did_you_mean(name, usable.values())}"
            )
    return list(dict.fromkeys(usable[name.casefold()] for name in names))
