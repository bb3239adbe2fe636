"""What a Parquet or ORC file says of its own columns."""

import io
import json
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from pu_spark.core.errors import InputError


@dataclass(frozen=True)
class Footer:
    format: Literal["parquet", "orc"]
    schema: pa.Schema
    rows: int
    statistics: pq.FileMetaData | None = None
    pandas: dict[str, Any] = field(default_factory=dict)  # what pandas noted of the frame that it saved

    @property
    def spark_schema(self) -> str | None:
        """The schema as JSON, if Spark wrote the file."""
        stored = (self.schema.metadata or {}).get(b"org.apache.spark.sql.parquet.row.metadata")
        return stored and stored.decode()

    @property
    def index_columns(self) -> list[str]:
        return [level["name"] if isinstance(level, dict) else level for level in self.pandas.get("index_columns", [])]

    @property
    def counted_index(self) -> tuple[str, int, int] | None:
        """The name, start and step of a named index that pandas stored as a range, and not as a column."""
        for level in self.pandas.get("index_columns", []):
            is_named_range = isinstance(level, dict) and level["name"] not in (None, *self.schema.names)
            if is_named_range and len(range(level["start"], level["stop"], level["step"])) == self.rows:
                return str(level["name"]), level["start"], level["step"]
        return None

    @property
    def unordered_categoricals(self) -> list[str]:
        categoricals = [column for column in self.pandas.get("columns", []) if column["pandas_type"] == "categorical"]
        return [column["field_name"] for column in categoricals if not column["metadata"]["ordered"]]

    def is_empty(self, name: str) -> bool:
        """Whether a column is known to hold nothing but nulls."""
        if self.statistics is None:
            return self.rows == 0
        paths = [self.statistics.schema.column(at).path for at in range(self.statistics.num_columns)]
        if name not in paths:
            return self.rows == 0
        groups = map(self.statistics.row_group, range(self.statistics.num_row_groups))
        found = [group.column(paths.index(name)).statistics for group in groups]
        return sum(each.null_count for each in found if each and each.has_null_count) == self.rows


def read_footer(file: BinaryIO | io.RawIOBase, name: str) -> Footer:
    """The footer of an open file, whatever its name ends in. Only the end of the file is read."""
    if name.lower().endswith((".xls", ".xlsx", ".ods")):
        raise InputError(f"{name} is a workbook. Save its sheet as CSV UTF-8, and name that file.")
    try:
        file.seek(-4, 2)
        return _parquet_footer(file) if file.read(4) == b"PAR1" else _orc_footer(file)
    except (pa.ArrowException, OSError, ValueError):
        raise InputError(
            f"{name} is not a whole Parquet or ORC file, and its name does not end as CSV, TSV or JSON Lines do."
        ) from None


def _parquet_footer(file: BinaryIO | io.RawIOBase) -> Footer:
    parquet = pq.ParquetFile(file)
    schema = parquet.schema_arrow
    # INT96 is how Spark and Hive store an instant.
    instants = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    fields = [each.with_type(pa.timestamp("us", "UTC")) if each.name in instants else each for each in schema]
    pandas = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    return Footer("parquet", pa.schema(fields, schema.metadata), parquet.metadata.num_rows, parquet.metadata, pandas)


def _orc_footer(file: BinaryIO | io.RawIOBase) -> Footer:
    from pyarrow import orc

    stored = orc.ORCFile(file)
    return Footer("orc", stored.schema, stored.nrows)
