"""What the job asks of the place where its Delta tables are kept. Small tables travel as Arrow.

A condition is SQL that both Spark and DataFusion read. It is built from dates, times and run ids, never from
a user's text.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa


class View(NamedTuple):
    """Some rows of a table, at one version or as it is now."""

    table: str
    where: str = "true"
    version: int | None = None


class DeltaStore(ABC):
    location: str
    folder: str | None = None  # the location, where that is on this process's own disk

    @abstractmethod
    def address(self, table: str) -> str:
        """A table's path or catalog name."""

    @abstractmethod
    def version(self, table: str) -> int | None:
        """None when the table does not exist yet."""

    @abstractmethod
    def read(self, view: View, columns: Sequence[str] | None = None, most: int | None = None) -> pa.Table | None:
        """Fields keep their comments. None when the table does not exist yet."""

    @abstractmethod
    def among(self, view: View, ids: pa.Table) -> pa.Table:
        """Those of `ids` that a view holds. The view may be of any size."""

    @abstractmethod
    def write(self, table: str, rows: pa.Table, replacing: str | None = None) -> int:
        """Add rows in one commit, in the place of those that meet the condition. Gives the commit's version."""

    @abstractmethod
    def delete(self, table: str, where: str) -> None: ...

    @abstractmethod
    def compact(self, table: str) -> None:
        """Merge small files, and remove those that have been out of use for a week."""

    @abstractmethod
    def sql(self, statement: str, views: Mapping[str, View]) -> pa.RecordBatchReader:
        """A user's query over these views."""
