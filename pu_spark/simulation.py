"""Hide or corrupt labels that you trust, to try methods where the truth is known.

Each function returns the frame with its label column changed and nothing added, so that the truth cannot
slip in as a feature. Keep the original to judge the result. Draws follow the id, so engines agree.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Output, Task
from pu_spark.core.draws import choice, uniform
from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.core.journal import Journal
from pu_spark.core.settings import Settings
from pu_spark.data.roles import TableSettings
from pu_spark.engines.choice import engine_and_table, frame_like, is_spark_frame
from pu_spark.engines.local import arrow_frames
from pu_spark.estimates.ranking import share_below
from pu_spark.job.labeling import check_classes, check_rows, label_rows
from pu_spark.job.sampling import SampledTable, draw_sample
from pu_spark.methods.pu.one_step import Naive


class _Hiding(Settings):
    labelled: float = Field(gt=0, le=1)
    mechanism: Literal["scar", "sar", "gap"]


class _Flipping(Settings):
    rate: float = Field(ge=0, le=1)


def hide_positives(
    frame: Any,
    labelled: float = 0.3,
    mechanism: str = "scar",
    by: str | None = None,
    *,
    id: str | Sequence[str] = (),
    label: str | None = None,
    **keys: Any,
) -> Any:
    """Keep the label of some of the positives, and make every other row unlabeled (0).

    Args:
        frame, id, label: As for `fit`.
        labelled: The share of the positives that keep their label, on average.
        mechanism: `scar` picks them at random, `sar` favors high values of `by`, and `gap` those easiest to recognize.
        by: The numeric column that `sar` goes by.
        **keys: Any other parameter of `fit` that says how to read the frame, such as `seed`.
    """
    hiding = _Hiding(labelled=labelled, mechanism=mechanism)
    if (mechanism == "sar") != (by is not None):
        raise InputError("`by` names the column that labeling depends on. `sar` needs it, and the others take none.")
    sampled = _sampled(frame, TableSettings(id=id, label=label, **keys), "pu")
    sample = sampled.sample()
    prominence = _prominence(sampled, mechanism, by)
    of_positives = np.sort(prominence(sample.take(sample.labels == 1)))
    slope = 2 * min(hiding.labelled, 1 - hiding.labelled)

    def hide(batch: Batch) -> np.ndarray:
        propensity = hiding.labelled + slope * (share_below(prominence(batch), of_positives) - 0.5)
        return (batch.labels == 1) & (uniform(batch.keys, "hide") < propensity)

    return _relabeled(frame, sampled, hide, Output("__label", "int", "1 for a positive that keeps its label"))


def _prominence(sampled: SampledTable, mechanism: str, by: str | None) -> Callable[[Batch], np.ndarray]:
    """What a positive's chance of keeping its label rises with."""
    if mechanism == "gap":
        ranker = Naive().learn(sampled, sampled.sample())
        return lambda batch: np.round(ranker.rank(batch).score, 9)
    if by is None:
        return lambda batch: np.zeros(len(batch))
    numbers = [column for column, _ in sampled.encoder.layout.numbers]
    name = sampled.labeled.table.schema[by].name
    if name not in numbers:
        raise InputError(f"`by` must be a numeric feature, and '{by}' is not. {did_you_mean(by, numbers)}")
    return lambda batch: np.nan_to_num(batch.features.numbers[numbers.index(name)], nan=-np.inf)


def flip_labels(
    frame: Any,
    rate: float = 0.1,
    only: Any = None,
    *,
    id: str | Sequence[str] = (),
    label: str | None = None,
    **keys: Any,
) -> Any:
    """Give some rows another class at random.

    Args:
        frame, id, label: As for `fit`.
        rate: The share of the rows whose label is flipped, on average.
        only: A class, to flip its rows alone.
        **keys: Any other parameter of `fit` that says how to read the frame, such as `seed`.
    """
    flipping = _Flipping(rate=rate)
    sampled = _sampled(frame, TableSettings(id=id, label=label, **keys), "noise")
    classes = len(sampled.classes)
    exposed = np.arange(classes) if only is None else [_class_number(only, sampled.classes)]

    def flip(batch: Batch) -> np.ndarray:
        is_flipped = np.isin(batch.labels, exposed) & (uniform(batch.keys, "flip") < flipping.rate)
        other = (batch.labels + 1 + choice(batch.keys, classes - 1, "flip to")) % classes
        return np.where(is_flipped, other, batch.labels)

    return _relabeled(frame, sampled, flip, Output("__label", "class", "The label, wrong in some rows"))


def _class_number(value: Any, classes: list[str]) -> int:
    if str(value) in classes:
        return classes.index(str(value))
    folded = [name.casefold() for name in classes]
    if (loosely := str(value).casefold().removesuffix(".0")) not in folded:
        raise InputError(f"There is no class '{value}'. {did_you_mean(str(value), classes)}")
    return folded.index(loosely)


def _sampled(frame: Any, settings: TableSettings, task: Task) -> SampledTable:
    journal = Journal()
    labeled = label_rows(engine_and_table(frame)[1], settings, task, journal.warn)
    check_rows(labeled, journal.warn)
    check_classes(labeled, settings)
    return draw_sample(labeled, settings, journal)


def _relabeled(frame: Any, sampled: SampledTable, relabel: Callable[[Batch], np.ndarray], output: Output) -> Any:
    encoder, roles = sampled.encoder, sampled.labeled.roles
    results = sampled.labeled.table.score(
        sampled.selection,
        lambda rows: {output.name: relabel(rows.batch(encoder)).astype(np.int32)},
        [output],
        sampled.classes,
    )
    labels = frame_like(frame, results, [output], roles)
    label = str(roles.label)
    if arrow_frames.is_frame(frame):
        return arrow_frames.with_column_of(frame, label, labels[output.name])
    if not is_spark_frame(frame):
        own_names = {str(name): name for name in frame.columns}
        if label not in own_names:
            raise InputError(f"The label '{label}' is in the index. Make it a column, with `reset_index`.")
        relabeled = frame.copy()
        relabeled[own_names[label]] = labels[output.name].array
        return relabeled
    from pu_spark.engines.spark.columns import quoted

    joined = frame.drop(label).join(labels, roles.ids).withColumnRenamed(output.name, label)
    return joined.select([quoted(name) for name in frame.columns])
