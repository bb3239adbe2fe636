"""What the leak check sees of a table that has context."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pu_spark.context.names import is_context
from pu_spark.core.batch import FIRST_LEVEL, MISSING, Batch, Levels
from pu_spark.job.sampling import SampledTable


def without_context(sampled: SampledTable) -> SampledTable:
    """The samples with no context columns, and with each entity reduced to whether it is present.

    Context is as honest as the columns that it is made from, and must not vouch for a leak among them. Positives that
    gather on a few devices are a ring and no leak, but a case number that only confirmed rows have is one.
    """
    if sampled.labeled.context is None:
        return sampled
    entities = sampled.labeled.roles.entities
    return sampled.changed(lambda batch: _narrowed(batch, entities))


def _narrowed(batch: Batch, entities: Collection[str]) -> Batch:
    features = batch.features
    kept = [at for at, (column, _) in enumerate(features.layout.numbers) if not is_context(column)]
    levels = list(features.layout.categories)
    codes = features.categories.copy()
    for at, each in enumerate(levels):
        if each.column in entities:
            levels[at] = Levels(each.column, ["filled in"], 1)
            codes[at] = np.where(codes[at] == MISSING, MISSING, FIRST_LEVEL)
    layout = replace(features.layout, numbers=[features.layout.numbers[at] for at in kept], categories=levels)
    return replace(batch, features=replace(features, layout=layout, numbers=features.numbers[kept], categories=codes))
