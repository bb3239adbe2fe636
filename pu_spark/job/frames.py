"""A run's steps up to the fit, for a frame that is given in Python."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pu_spark.core.journal import Journal
from pu_spark.data.roles import TableSettings
from pu_spark.data.text import TextOptions
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.context import add_context
from pu_spark.job.fitting import NewModel
from pu_spark.job.id_lists import read_id_list
from pu_spark.job.labeling import label_rows
from pu_spark.job.linking import open_links
from pu_spark.job.sampling import SampledTable, draw_sample
from pu_spark.job.scoring import check_id_names
from pu_spark.job.timing import add_timeline


@contextmanager
def checked_sample(
    frame: Any,
    model: NewModel,
    settings: TableSettings,
    positives: Any = None,
    where: str | None = None,
    links: Any = None,
    negatives: Any = None,
) -> Iterator[SampledTable]:
    """A frame taken through a run's steps up to the fit. Its context is kept until the block ends."""
    journal = Journal()
    engine, table = engine_and_table(frame)
    table = table if where is None else engine.filtered(table, where, None)
    listed = read_id_list(engine, "positives", positives, settings.id, TextOptions(), journal.warn, where is None)
    cleared = read_id_list(engine, "negatives", negatives, settings.id, TextOptions(), journal.warn)
    labeled = label_rows(table, settings, model.task, journal.warn, listed, cleared)
    check_id_names(labeled.roles.ids, model.model_type.outputs)
    model.check_table(labeled, settings, journal.warn)
    labeled = add_timeline(labeled, settings, datetime.date.today(), journal)
    with add_context(labeled, open_links(engine, links, TextOptions(), journal.warn), journal) as labeled:
        sampled = draw_sample(labeled, settings, journal)
        model.check_sample(sampled, settings)
        yield model.derive(sampled)
