"""What the job asks of an engine."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from pu_spark.core.contracts import Output, Result
from pu_spark.core.parcels import Parcel, Parcels
from pu_spark.data.roles import Roles
from pu_spark.data.rows import Rows
from pu_spark.data.schema import Schema
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.features.columns import Column
from pu_spark.store.delta_store import DeltaStore

Scorer = Callable[[Rows], dict[str, np.ndarray]]
Keep = Callable[[Rows], np.ndarray]  # true for each row that is wanted, judged by that row alone
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Selection:
    """How an engine turns its rows into `Rows`."""

    roles: Roles
    columns: list[Column]
    marks: pa.Table | None = None  # `id_texts` with their `marks`; every other row has 0
    class_numbers: Mapping[str | None, int] = field(default_factory=lambda: {None: 0})  # by label text and null
    negative_labels: Sequence[str] = ()  # the label texts whose rows have Mark.NEGATIVE

    @property
    def has_marks(self) -> bool:
        return self.marks is not None or bool(self.negative_labels)


class Stratum(NamedTuple):
    """The rows that share a label value and marks."""

    label: str | None
    marks: int
    rows: int
    bad_ids: int  # rows whose id has no `id_text`


class Size(NamedTuple):
    """Of a text column in bytes, or of an array column in items."""

    total: int
    most: int


class Found(NamedTuple):
    """Rows that were looked up by id, in the order of the ids."""

    positions: np.ndarray  # of the ids that the table holds
    rows: Rows
    shown: pa.Table  # the columns that were asked for, as the table has them


class Queryable(ABC):
    """Rows that can be queried, and written by the engine that holds them."""

    schema: Schema

    @abstractmethod
    def query(self, statement: str, columns: Mapping[str, str]) -> pa.Table:
        """The result of SQL that both Spark and DuckDB read. It says `FROM {rows}`, and calls columns by their key."""


class Table(Queryable):
    """Rows that an engine holds. Nothing that it hands back grows with the table, `to_arrow` aside."""

    @abstractmethod
    def survey(self, selection: Selection, most: int) -> tuple[list[Stratum], list[Size]]:
        """In one pass: up to `most` strata, and the size of each selected column."""

    @abstractmethod
    def repeated_ids(self, roles: Roles, rows: int) -> list[str]:
        """A few of the ids that occur more than once. `rows` is the table's size."""

    @abstractmethod
    def collect(self, selection: Selection, bounds: np.ndarray, keep: Keep | None = None) -> Rows:
        """The rows that have a class, and whose signed key is at most `bounds[class, marks]`, in any order.

        `keep` screens those rows in batches, where the table's own work is done. It never gets an empty batch.
        """

    @abstractmethod
    def look_up(self, selection: Selection, ids: pa.Table, shown: Sequence[str] = ()) -> Found:
        """The rows with these `id_texts`."""

    @abstractmethod
    def total(self, selection: Selection, cells_of: Callable[[Rows], np.ndarray], cells: int) -> np.ndarray:
        """How often `cells_of` lists each number below `cells`, over batches that hold every row once."""

    @abstractmethod
    def map(self, work: Callable[[int], Result], tasks: int) -> list[Result]:
        """`work(0)` to `work(tasks - 1)`, in parallel, where the table's own work is done."""

    @abstractmethod
    def score(self, selection: Selection, scorer: Scorer, outputs: Sequence[Output], classes: list[str]) -> "Table":
        """Every row's ids and outputs. A class number becomes that one of `classes`, in the label's own type."""

    @abstractmethod
    def parcels(self, selection: Selection, pack: Callable[[Rows], Iterable[Parcel]], buckets: int) -> Parcels:
        """What `pack` makes of batches that hold every row once. Work on them will use about this many buckets."""

    @abstractmethod
    def with_numbers(self, roles: Roles, names: Sequence[str], numbers: Parcels, buckets: int) -> "Table":
        """The table with more columns for `collect`, `look_up`, `total` and `score` to select.

        Each of the first `buckets` buckets that a row's key falls in holds one parcel, of `Numbers`.
        """

    @abstractmethod
    def with_rows(self, rows: pa.Table) -> "Table":
        """The table with these rows added. Columns that they lack are null."""

    @abstractmethod
    def to_arrow(self) -> pa.Table:
        """All of a small table."""


@dataclass(frozen=True)
class Input:
    """A table that was opened by its location."""

    table: Table
    name: str  # the absolute path or the catalog name, without credentials
    version: int | None = None  # of a Delta table
    is_text: bool = False
    check_unchanged: Callable[[], None] = lambda: None  # refuses if files that each pass reads anew were rewritten


class Engine(ABC):
    name: ClassVar[str]

    @abstractmethod
    def open(
        self, location: str, options: TextOptions, columns: TextColumns, warn: Warn, most_rows: int | None = None
    ) -> Input:
        """The table at a path or in the catalog, such that every pass over it sees the same rows."""

    @abstractmethod
    def filtered(self, table: Table, where: str, run_date: datetime.date | None) -> Table:
        """The rows that pass a Spark SQL condition, in which `:run_date` is a bound parameter."""

    @abstractmethod
    def delta_store(self, location: str) -> DeltaStore:
        """Where the job's small tables are read and written."""

    @abstractmethod
    def kept(self, results: Table, rows: int, store: DeltaStore) -> AbstractContextManager[Queryable]:
        """The `rows` results of `Table.score`, worked out once while the block lasts, on their way to this store."""

    @abstractmethod
    def write(
        self,
        table: Queryable,
        schema: pa.Schema,
        constants: Mapping[str, Any],
        location: str,
        name: str,
        replacing: str,
    ) -> int:
        """As `DeltaStore.write`, for a table of any size. `constants` fill the fields of `schema` that it lacks."""


def repeated_keys(keys: np.ndarray) -> np.ndarray:
    """A few of the keys that occur more than once."""
    keys = np.sort(keys)
    return keys[1:][keys[1:] == keys[:-1]][:100]
