"""Scores every row of a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pu_spark.core.contracts import Output
from pu_spark.core.errors import InputError, listing
from pu_spark.data.rows import Rows
from pu_spark.data.timeline import Timeline
from pu_spark.engines.interface import Table
from pu_spark.job.labelling import LabelledTable
from pu_spark.job.sampling import encoded_selection
from pu_spark.job.trained import TrainedModel
from pu_spark.methods.pu.base import PUModel

Outputs = dict[str, np.ndarray]


def check_id_names(ids: Sequence[str], outputs: Sequence[Output], reserved: Sequence[str] = ()) -> None:
    taken = {name.casefold() for name in [*(output.name for output in outputs), *reserved]}
    if clashes := [name for name in ids if name.casefold() in taken]:
        raise InputError(f"The id column {listing(clashes)} has the name of an output column. Rename it.")


def score_rows(
    labelled: LabelledTable,
    trained: TrainedModel,
    more_outputs: Sequence[Output] = (),
    more: Callable[[Rows, Outputs], Outputs] = lambda rows, outputs: {},
) -> Table:
    """The ids and the model's outputs for every row. `more` works out `more_outputs` in the same pass."""
    model, encoder = trained.model, trained.encoder
    check_id_names(labelled.roles.ids, model.outputs)
    published = [*model.outputs, *more_outputs]
    timeline = trained.timeline  # what was learned of young rows, with tonight's newest time
    if timeline and labelled.timeline:
        timeline = replace(timeline, newest=labelled.timeline.newest)
    is_cut_by_prior = trained.method.get("threshold") in ("auto", "prior")

    def score(rows: Rows) -> Outputs:
        outputs = model.score(rows.batch(encoder))
        if timeline and isinstance(model, PUModel):
            outputs |= _for_young_rows(outputs, rows, model, timeline, is_cut_by_prior)
        is_cleared = rows.is_cleared
        if is_cleared.any():  # investigators have the last word, though the score stands
            outputs["is_predicted_positive"] = outputs["is_predicted_positive"] & ~is_cleared
            outputs["probability"] = np.where(is_cleared, 0.0, outputs["probability"])
        outputs |= more(rows, outputs)
        return {output.name: outputs[output.name] for output in published}

    selection = encoded_selection(labelled, encoder)
    return labelled.table.score(selection, score, published, labelled.classes)


def _for_young_rows(outputs: Outputs, rows: Rows, model: PUModel, timeline: Timeline, is_cut_by_prior: bool) -> Outputs:
    """The outputs that a prior sets, changed for the rows that have not had their chance of being confirmed."""
    if model.unreviewed_calibration is None or model.unlabeled_prior is None:
        return {}
    is_waiting = timeline.is_young(rows.times) & ~outputs["is_labeled"]
    if_mature = model.unreviewed_calibration.probability(outputs["percentile"] / 100)
    if_young = timeline.with_labels_to_come(if_mature, model.unlabeled_prior)
    is_likely = is_waiting & (if_young > 0.5) & is_cut_by_prior
    return {
        "probability": np.where(is_waiting, if_young, outputs["probability"]),
        "is_predicted_positive": outputs["is_predicted_positive"] | is_likely,
        "is_reliable_negative": outputs["is_reliable_negative"] & ~is_likely,
    }
