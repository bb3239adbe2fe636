"""Hide or corrupt labels that you trust, to try methods where the truth is known.

Each function returns the frame with its label column changed and nothing added, so that the truth cannot
slip in as a feature. Keep the original to judge the result. Draws follow the id, so engines agree.
"""

from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Output
from pu_spark.core.draws import choice, uniform
from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.core.settings import Settings
from pu_spark.engines.reading import Reading
from pu_spark.engines.table import Table
from pu_spark.estimates.ranking import share_below
from pu_spark.fitted import table_of
from pu_spark.methods.pu.base import Ranker
from pu_spark.methods.pu.one_step import Naive


class _Hiding(Settings):
    labelled: float = Field(gt=0, le=1)
    mechanism: Literal["scar", "sar", "gap"]


class _Flipping(Settings):
    rate: float = Field(ge=0, le=1)


class _Hider:
    """A positive's chance of keeping its label rises with its rank among positives, and averages `labelled`."""

    outputs: ClassVar[tuple[Output, ...]] = (Output("__label", "int", "1 for a positive that keeps its label"),)

    def __init__(self, labelled: float, sample: Batch, ranker: Ranker | None, number: int | None) -> None:
        self.labelled, self.ranker, self.number = labelled, ranker, number
        self.positives = np.sort(self._prominence(sample.take(sample.labels == 1)))

    def _prominence(self, batch: Batch) -> np.ndarray:
        if self.ranker is not None:
            return np.round(self.ranker.rank(batch).score, 9)
        return (
            np.zeros(len(batch))
            if self.number is None
            else np.nan_to_num(batch.features.numbers[self.number], nan=-np.inf)
        )

    def score(self, batch: Batch) -> dict[str, np.ndarray]:
        slope = 2 * min(self.labelled, 1 - self.labelled)
        propensity = self.labelled + slope * (share_below(self._prominence(batch), self.positives) - 0.5)
        return {"__label": ((batch.labels == 1) & (uniform(batch.keys, "hide") < propensity)).astype(np.int32)}


class _Flipper:
    outputs: ClassVar[tuple[Output, ...]] = (Output("__label", "class", "The label, wrong in some rows"),)

    def __init__(self, rate: float, classes: int, only: int | None) -> None:
        self.rate, self.classes, self.only = rate, classes, only

    def score(self, batch: Batch) -> dict[str, np.ndarray]:
        exposed = batch.labels >= 0 if self.only is None else batch.labels == self.only
        other = (batch.labels + 1 + choice(batch.keys, self.classes - 1, "flip to")) % self.classes
        return {
            "__label": np.where(exposed & (uniform(batch.keys, "flip") < self.rate), other, batch.labels).astype(
                np.int32
            )
        }


def hide_positives(
    frame: Any, labelled: float = 0.3, mechanism: str = "scar", by: str | None = None, **keys: Any
) -> Any:
    """Keep the label of about this share of the positives, and make every other row unlabeled (0).

    `scar` picks them at random, `sar` favours high values of the numeric column `by`, and `gap` favours the
    positives that are easiest to recognise. `keys` are config keys, at least `id` and `label`.
    """
    hiding = _Hiding(labelled=labelled, mechanism=mechanism)
    if (mechanism == "sar") != (by is not None):
        raise InputError("`by` names the column that labelling depends on. `sar` needs it, and the others take none.")
    table = table_of(frame, Reading(**keys), "pu")
    table.check()
    sample = table.sample()
    numbers = [column for column, _ in sample.features.layout.numbers]
    if by is not None and table.schema.find(by) not in numbers:
        raise InputError(f"`by` must be a numeric feature, and '{by}' is not. {did_you_mean(by, numbers)}")
    number = None if by is None else numbers.index(table.schema.find(by))
    ranker = Naive().learn(table, sample) if mechanism == "gap" else None
    return _relabelled(frame, table, _Hider(hiding.labelled, sample, ranker, number))


def flip_labels(frame: Any, rate: float = 0.1, only: Any = None, **keys: Any) -> Any:
    """Give about this share of the rows another class at random; with `only`, just the rows of that class."""
    flipping, table = _Flipping(rate=rate), table_of(frame, Reading(**keys), "noise")
    table.check()
    names = [name.casefold() for name in table.classes]
    wanted = (
        None if only is None else str(only) if str(only) in table.classes else str(only).casefold().removesuffix(".0")
    )
    if wanted is not None and wanted not in table.classes + names:
        raise InputError(f"There is no class '{only}'. {did_you_mean(str(only), table.classes)}")
    number = None if wanted is None else (table.classes + names).index(wanted) % len(names)
    return _relabelled(frame, table, _Flipper(flipping.rate, len(names), number))


def _relabelled(frame: Any, table: Table, scorer: _Hider | _Flipper) -> Any:
    labels, label = table.score(scorer), str(table.roles.label)
    if isinstance(frame, pd.DataFrame):
        return frame.assign(**{label: labels["__label"].array})
    from pu_spark.engines.spark_columns import quoted

    joined = frame.drop(label).join(labels, table.roles.ids).withColumnRenamed("__label", label)
    return joined.select([quoted(name) for name in frame.columns])
