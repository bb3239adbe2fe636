"""The reasons for every row of a table that is small enough to collect."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.data.arrow_values import shown_values
from pu_spark.data.ids import id_texts
from pu_spark.engines.local.threads import in_threads
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.sampling import encoded_selection
from pu_spark.job.trained import TrainedModel
from pu_spark.review.explainer import Explainer
from pu_spark.review.wording import Wording
from pu_spark.store.schemas import REASONS_TYPE

_BATCH_ROWS = 2000


def explain_rows(
    labeled: LabeledTable, trained: TrainedModel, explainer: Explainer, kept: Sequence[str]
) -> tuple[pa.Table, pa.Table]:
    """The `kept` columns and the `reasons` of each row. A table in memory keeps its order."""
    table, encoder = labeled.table, trained.encoder
    names = {column: table.schema[column].name for column in Wording(encoder).input_columns(explainer.columns)}
    ids, positions = _distinct_ids(labeled)
    found = table.look_up(encoded_selection(labeled, encoder), ids, list(dict.fromkeys([*names.values(), *kept])))

    def explain(start: int) -> list[list[dict]]:
        chosen = positions[start : start + _BATCH_ROWS]
        shown = {column: shown_values(found.shown[name].take(chosen)) for column, name in names.items()}
        return explainer.in_words(trained.model, encoder, found.rows.take(chosen).batch(encoder), shown)

    reasons = [own for part in in_threads(explain, range(0, len(positions), _BATCH_ROWS)) for own in part]
    return found.shown.take(positions).select(kept), pa.table({"reasons": pa.array(reasons, REASONS_TYPE)})


def _distinct_ids(labeled: LabeledTable) -> tuple[pa.Table, np.ndarray]:
    """A table's distinct `id_texts`, and where each of its rows stands among those that looking them up gives."""
    columns = {f"id{position}": name for position, name in enumerate(labeled.roles.ids)}
    texts = id_texts(labeled.table.query("SELECT * FROM {rows}", columns))
    numbers = pd.DataFrame(texts.to_pydict()).groupby(texts.column_names, sort=False).ngroup().to_numpy()
    _, first_rows = np.unique(numbers, return_index=True)
    return texts.take(first_rows), np.argsort(np.argsort(numbers, kind="stable"))
