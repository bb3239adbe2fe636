"""Small tables with entities and links, and the context that the job gives them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pu_spark.context.names import is_context
from pu_spark.core.draws import folds
from pu_spark.core.journal import Journal
from pu_spark.data.ids import id_texts
from pu_spark.data.roles import TableSettings
from pu_spark.data.text import TextOptions
from pu_spark.data.timeline import Timeline
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.context import add_context
from pu_spark.job.labeling import label_rows
from pu_spark.job.linking import open_links

KEYS = {"id": "id", "label": "known", "entities": ["card", "device"]}
QUICK = {"trees": 50}


def rings(rows=3000, seed=0):
    """Payments, links and the truth. A fraud looks like any other row, but shares devices and links with frauds."""
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.08
    ring = random.integers(rows // 150, size=rows)
    device = np.where(truth, ring, rows // 150 + random.integers(rows // 13, size=rows))
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "known": truth & (random.random(rows) < 0.4),
            "card": random.integers(rows // 2, size=rows),
            "device": pd.Series([f"d{each}" for each in device]).mask(random.random(rows) < 0.05),
            "amount": random.lognormal(3, 1, rows).round(2),
            "age": random.integers(18, 80, rows),
        }
    )
    pairs = np.vstack([random.integers(rows, size=(2 * rows, 2)), random.choice(frame.id[truth], (rows // 6, 2))])
    return frame, pd.DataFrame(pairs, columns=["payer", "payee"]), truth


def context_of(frame, links=None, verdicts=None, **keys):
    """Each row's context columns and `fold`, in order of id, and the table that holds them."""
    journal = Journal()
    engine, table = engine_and_table(frame)
    settings = TableSettings(**(KEYS | keys))
    labelled = label_rows(table, settings, "pu", journal.warn, verdicts=verdicts)
    if settings.time:
        labelled = replace(labelled, timeline=Timeline(0, settings.label_delay.total_seconds()))
    with add_context(labelled, open_links(engine, links, TextOptions(), journal.warn), journal) as labelled:
        ids = id_texts(table.query("SELECT id FROM {rows} ORDER BY id", {"id": "id"}))
        rows = labelled.table.look_up(labelled.selection, ids).rows
    values = zip(labelled.selection.columns, rows.values, strict=True)
    columns = {column.name: series.to_numpy(float) for column, series in values if is_context(column.name)}
    return pd.DataFrame(columns | {"fold": folds(rows.groups)}), labelled
