"""Scores every row of a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Output
from pu_spark.core.errors import InputError, listing
from pu_spark.data.rows import Rows
from pu_spark.engines.interface import Table
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.sampling import encoded_selection
from pu_spark.job.trained import TrainedModel
from pu_spark.methods.pu.base import PUModel, YoungRows

ModelOutputs = dict[str, np.ndarray]


def check_id_names(ids: Sequence[str], outputs: Sequence[Output], reserved: Sequence[str] = ()) -> None:
    taken = {name.casefold() for name in [*(output.name for output in outputs), *reserved]}
    if clashes := [name for name in ids if name.casefold() in taken]:
        raise InputError(f"The id column {listing(clashes)} has the name of an output column. Rename it.")


def score_rows(
    labeled: LabeledTable,
    trained: TrainedModel,
    more_outputs: Sequence[Output] = (),
    more: Callable[[Rows, ModelOutputs], ModelOutputs] = lambda rows, outputs: {},
) -> Table:
    """The ids and the model's outputs for every row. `more` works out `more_outputs` in the same pass."""
    model, encoder = trained.model, trained.encoder
    check_id_names(labeled.roles.ids, model.outputs)
    published = [*model.outputs, *more_outputs]
    score_batch = _batch_scorer(labeled, trained)

    def score(rows: Rows) -> ModelOutputs:
        outputs = score_batch(rows.batch(encoder))
        outputs |= more(rows, outputs)
        return {output.name: outputs[output.name] for output in published}

    selection = encoded_selection(labeled, encoder)
    return labeled.table.score(selection, score, published, labeled.classes)


def _batch_scorer(labeled: LabeledTable, trained: TrainedModel) -> Callable[[Batch], ModelOutputs]:
    """The model's `score`, told which of this table's rows are young."""
    model, timeline = trained.model, trained.timeline
    if timeline is None or not isinstance(model, PUModel) or model.unlabeled_prior is None:
        return model.score
    if labeled.timeline:
        timeline = replace(timeline, newest=labeled.timeline.newest)
    is_cut_by_prior = trained.method.get("threshold") in ("auto", "prior")
    young = YoungRows(timeline.mature_until, timeline.young_odds(model.unlabeled_prior), is_cut_by_prior)
    return partial(model.score, young=young)
