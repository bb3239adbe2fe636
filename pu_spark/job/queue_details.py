"""What the queue tells of each row that it lists: its reasons, value, classes, chosen columns and related rows."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from pu_spark.core.batch import Batch
from pu_spark.core.draws import uniform
from pu_spark.core.errors import InputError
from pu_spark.data.arrow_values import shown_values
from pu_spark.engines.interface import Found
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.related import related_rows
from pu_spark.job.sampling import SampledTable
from pu_spark.review.appraisal import Appraisal
from pu_spark.review.explainer import worded
from pu_spark.review.reasons import REASONS
from pu_spark.review.wording import Shown, Wording

_SHOWN_CHARACTERS = 2_000  # of a column of `review.show`

Columns = dict[str, list]  # of `review_queue` and `audits`, each with an entry for every row


def details_of(ids: pa.Table, appraisal: Appraisal, sampled: SampledTable, show: Sequence[str]) -> list[dict]:
    """Those columns of `review_queue` and `audits` that come from the input, for the rows with these `id_texts`."""
    if not len(ids):
        return []
    labeled, roles = sampled.labeled, sampled.labeled.roles
    schema = labeled.table.schema
    wording = Wording(sampled.encoder)
    names = {column: schema[column].name for column in wording.input_columns(appraisal.columns)}
    show = list(dict.fromkeys(schema[name].name for name in show))
    wanted = sorted({*names.values(), *show, *roles.groups, *roles.entities})
    found = labeled.table.look_up(sampled.selection, ids, wanted)
    if len(found.rows) != len(ids):
        raise InputError("The input changed during the run. Run again when nothing is writing to it.")
    rows = found.rows.batch(sampled.encoder)

    shown = {column: shown_values(found.shown[name]) for column, name in names.items()}
    columns = _reasons(rows, appraisal, wording, shown)
    if labeled.task != "pu":
        columns |= _classes(rows, appraisal, labeled.classes)
    if rows.amounts is not None:
        columns["row_value"] = np.where(np.isfinite(rows.amounts), rows.amounts, np.nan).tolist()
    if show:
        columns["shown_columns"] = _shown_columns(found, show, labeled)
    if roles.groups:
        columns["group_hash"] = found.rows.groups.view(np.int64).tolist()
    if roles.groups or roles.entities:
        columns["related_rows"] = related_rows(labeled, found)
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _reasons(rows: Batch, appraisal: Appraisal, wording: Wording, shown: Shown) -> Columns:
    """An ordinary row has no reasons, which would mark it as an audit row. So its talking points add plain facts.

    These speak of the same columns as a random other row's reasons, so that their choice does not stand out.
    """
    subjects = {column: wording.subject(column) for column in appraisal.columns}
    reasons = appraisal.reasons(rows, list(subjects.values()))
    statements = cache(lambda column: wording.statements(column, rows, shown))
    uses = Counter(column for own in reasons for column, _ in own)
    commonest = sorted(subjects, key=lambda column: -uses[column])
    most = max(map(len, reasons))
    examples = [[column for column, _ in own] for own in reasons if len(own) == most]
    picks = (uniform(rows.keys, "talking points") * len(examples)).astype(int)

    def talking_points(row: int) -> list[str]:
        chosen = [column for column, _ in reasons[row]]
        for column in [*examples[picks[row]], *commonest]:
            if len(chosen) == REASONS:
                break
            if not any(subjects[column].overlaps(subjects[other]) for other in chosen):
                chosen.append(column)
        return [statements(column)[row].text for column in chosen]

    return {"reasons": worded(reasons, statements), "talking_points": [talking_points(row) for row in range(len(rows))]}


def _classes(rows: Batch, appraisal: Appraisal, classes: list[str]) -> Columns:
    outputs = appraisal.model.score(rows)
    names = np.array([*classes, None], object)  # a row without a class has the number -1
    return {name: names[outputs[name]].tolist() for name in ("given_label", "suggested_label")}


def _shown_columns(found: Found, show: list[str], labeled: LabeledTable) -> list[list[dict]]:
    roles = labeled.roles
    columns = []
    for name in show:
        type_ = labeled.table.schema[name].type
        is_quantity = pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_)
        is_number = is_quantity and name not in {*roles.ids, *roles.groups, *roles.entities}
        texts = shown_values(found.shown[name], _SHOWN_CHARACTERS)
        columns.append([{"column": name, "value": text, "is_number": is_number} for text in texts])
    return [list(row) for row in zip(*columns, strict=True)]
