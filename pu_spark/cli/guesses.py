"""Guesses the role of each column from a table's first rows."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.core.journal import SilentJournal
from pu_spark.data.arrow_values import plain_values, standardized
from pu_spark.data.ids import id_text
from pu_spark.data.labels import looks_like_pu_labels, pu_numbers
from pu_spark.data.roles import MAX_ENTITIES, TableSettings
from pu_spark.data.schema import kind_of
from pu_spark.engines.local.table import LocalTable
from pu_spark.features.columns import Column, seconds
from pu_spark.job.fitting import NewModel
from pu_spark.job.labeling import check_classes, label_rows
from pu_spark.job.sampling import draw_sample
from pu_spark.job.timing import add_timeline
from pu_spark.methods import DEFAULT_METHOD, method_from
from pu_spark.review.leaks import LeakError

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|no|nbr|number)$)|[a-z](I[Dd]|Number)$")
_ENTITY_NAME = re.compile(
    r"(?i)(^|[\W_])(account|address|buyer|card|code|customer|device|email|iban|ip|licen[cs]e|merchant|owner|phone|"
    r"seller|shop|user|zip)$"
)
_LABEL_NAME = re.compile(r"(?i)label|target|fraud|confirm|positive|^(y|s|class)$")
_EVENT_NAME = re.compile(
    r"(?i)^(date|day|(date)?_?time(stamp)?|ts)$|"
    r"(creat|event|transaction|txn|tx_|trans_|payment|paid|purchase|order|claim|inspection|submit|report|posted|sent)"
)
_FEWEST_TIMES = 10
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_FEWEST_NAMED_VALUES = 20  # of an entity that its name alone suggests
_FEWEST_STRING_VALUES = 500  # of one that only its many strings suggest
_FEWEST_SIBLINGS = 10
_LABELED_TOGETHER = 0.6  # the share of a known positive's siblings that are known too


@dataclass(frozen=True)
class ColumnFacts:
    name: str
    values: pa.ChunkedArray
    distinct: pa.Array  # empty unless the column holds plain numbers or strings

    @classmethod
    def of(cls, name: str, values: pa.ChunkedArray) -> "ColumnFacts":
        is_plain = kind_of(values.type) in ("number", "category") and not pa.types.is_null(values.type)
        return cls(name, values, pc.unique(values).drop_null() if is_plain else pa.array([], pa.string()))

    @property
    def examples(self) -> list[str]:
        return self.distinct[:100].cast(pa.string()).to_pylist()

    @property
    def could_name_things(self) -> bool:
        """Whether the values are whole numbers or short strings."""
        return len(self.distinct) > 0 and not id_text(self.distinct).null_count and not self.is_text

    @property
    def is_unique(self) -> bool:
        return self.could_name_things and len(self.distinct) == len(self.values)

    @property
    def is_named_like_id(self) -> bool:
        return bool(_ID_NAME.search(self.name))

    @property
    def has_repeats(self) -> bool:
        return len(self.distinct) < len(self.values) - self.values.null_count

    @property
    def is_other_id(self) -> bool:
        """Whether the column is named like an id, and no two rows share a value."""
        return self.is_named_like_id and self.could_name_things and not self.has_repeats

    @property
    def is_binary(self) -> bool:
        return len(self.distinct) == 2 or (len(self.distinct) == 1 and self.values.null_count > 0)

    @property
    def holds_pu_labels(self) -> bool:
        return 0 < len(self.distinct) <= 2 and looks_like_pu_labels(self.examples)

    @property
    def rarest(self) -> dict[str, Any]:
        """The `values` and `counts` of a binary column's rarer value."""
        return min(pc.value_counts(self.values).to_pylist(), key=lambda pair: pair["counts"])

    @property
    def is_text(self) -> bool:
        words = [len(re.findall(r"[\u0e00-\u9fff]|\w+", value)) for value in self.examples]
        is_wordy = kind_of(self.values.type) == "category" and len(self.distinct) > 5 and sum(words) > 3.5 * len(words)
        return is_wordy and not _ENTITY_NAME.search(self.name)

    @property
    def could_be_time(self) -> bool:
        """Whether the column holds many dates or timestamps, and is filled in for nearly every row."""
        if kind_of(self.values.type) not in ("date", "timestamp") or self.values.null_count > len(self.values) / 100:
            return False
        return pc.count_distinct(self.values).as_py() >= _FEWEST_TIMES

    @property
    def is_named_like_event(self) -> bool:
        return bool(_EVENT_NAME.search(self.name))

    @property
    def is_entity(self) -> bool:
        if not self.could_name_things or self.is_binary or not self.has_repeats:
            return False
        if self.is_named_like_id:
            return True
        is_string = kind_of(self.values.type) == "category" and not _DATE.match(self.examples[0])
        has_many_strings = is_string and len(self.distinct) >= _FEWEST_STRING_VALUES
        return has_many_strings or (bool(_ENTITY_NAME.search(self.name)) and len(self.distinct) >= _FEWEST_NAMED_VALUES)


def id_candidates(columns: list[ColumnFacts]) -> list[ColumnFacts]:
    """The columns that could be the id, likeliest first."""
    return sorted((column for column in columns if column.is_unique), key=lambda column: not column.is_named_like_id)


def label_candidates(columns: list[ColumnFacts]) -> list[ColumnFacts]:
    """The columns that could be the label, likeliest first."""
    named = [each for each in columns if (each.holds_pu_labels or each.is_binary) and _LABEL_NAME.search(each.name)]
    found = named or [column for column in columns if column.holds_pu_labels and column.is_binary]
    return sorted(found, key=lambda each: (not each.holds_pu_labels, each.rarest["counts"] if each.is_binary else 0))


def time_candidates(columns: list[ColumnFacts]) -> list[ColumnFacts]:
    """The columns that could say when each row happened, likeliest first.

    A payment comes after the opening of its account, so of two likely names the later column leads.
    """
    latest_first = sorted((each for each in columns if each.could_be_time), key=_median_time, reverse=True)
    return sorted(latest_first, key=lambda each: not each.is_named_like_event)


def _median_time(column: ColumnFacts) -> float:
    dated = Column(column.name, "date" if kind_of(column.values.type) == "date" else "timestamp")
    return float(np.nanmedian(seconds(plain_values(standardized(column.values), dated.kind), dated)))


def entity_candidates(columns: list[ColumnFacts]) -> list[ColumnFacts]:
    """The columns that name things which several rows share, those with the most values first."""
    entities = [column for column in columns if column.is_entity]
    return sorted(entities, key=lambda column: -len(column.distinct))[:MAX_ENTITIES]


def likeliest_group(entities: list[ColumnFacts], label: ColumnFacts, positive_label: Any) -> ColumnFacts | None:
    """Of the entities whose rows are mostly confirmed together, as a customer's are, the one that ties most."""
    texts = label.values.cast(pa.string()).to_pylist()
    try:
        numbers = pu_numbers(set(texts), label.name, None if positive_label is None else str(positive_label))
    except InputError:
        return None
    is_known = np.array([numbers[text] for text in texts], bool)
    best, most_tied = None, 0
    for entity in entities:
        codes = entity.values.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy() + 1
        of_known = codes[is_known & (codes > 0)]
        siblings = (np.bincount(codes)[of_known] - 1).sum()
        known_siblings = (np.bincount(of_known)[of_known] - 1).sum()
        if siblings >= _FEWEST_SIBLINGS and known_siblings >= max(_LABELED_TOGETHER * siblings, most_tied):
            best, most_tied = entity, known_siblings
    return best


def leaking_columns(rows: pa.Table, keys: dict[str, Any]) -> list[str]:
    """The columns that the leak check would stop at, on these rows."""
    leaks: list[str] = []
    table = LocalTable.of(rows, "the table")
    journal = SilentJournal()  # `check` gives the warnings, for the whole table
    while True:  # one leak can hide another
        try:
            settings = TableSettings(**{key: keys[key] for key in TableSettings.model_fields if key in keys})
            settings = settings.model_copy(update={"exclude": [*settings.exclude, *leaks]})
            labeled = label_rows(table, settings, "pu", journal.warn)
            check_classes(labeled, settings)
            labeled = add_timeline(labeled, settings, datetime.date.today(), journal)
            NewModel(method_from(DEFAULT_METHOD)).check_sample(draw_sample(labeled, settings, journal), settings)
        except LeakError as error:
            leaks += error.columns
            continue
        except InputError:  # the config is not complete yet, and `check` will say how
            pass
        return leaks
