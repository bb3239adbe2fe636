"""Delta tables at a path, with no JVM. A small commit takes milliseconds here, and seconds through Spark."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from pu_spark.core.errors import InputError, listing
from pu_spark.core.secrets import first_line
from pu_spark.data import locations
from pu_spark.store.delta_store import DeltaStore, View
from pu_spark.store.schemas import UNPARTITIONED, WIDENED, table_properties
from pu_spark.store.whole_files import has_hard_links, mirrored

SCHEMES = ("s3:", "s3a:", "gs:", "abfs:", "abfss:")
# The table features that deltalake both reads and writes. It reads any other that asks nothing of readers.
_KNOWN_FEATURES = {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "inCommitTimestamp",
    "invariants",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_S3_OPTIONS = {
    "endpoint": "aws_endpoint_url",
    "endpoint.region": "aws_region",
    "access.key": "aws_access_key_id",
    "secret.key": "aws_secret_access_key",
    "session.token": "aws_session_token",
}


def _storage_options(spark_settings: Mapping[str, str]) -> dict[str, str]:
    given = {name: spark_settings.get(f"spark.hadoop.fs.s3a.{key}") for key, name in _S3_OPTIONS.items()}
    options = {name: value for name, value in given.items() if value}
    if endpoint := options.get("aws_endpoint_url"):
        options["aws_endpoint_url"] = endpoint if "://" in endpoint else f"https://{endpoint}"
        options["aws_allow_http"] = str(endpoint.startswith("http:")).lower()
    return options


def _described_as(schema: pa.Schema, stored: pa.Schema) -> pa.Schema:
    """The schema with a table's own spelling of each name, and its own comments, which a write may not change."""
    by_name = {field.name.casefold(): field for field in stored}
    return pa.schema([by_name.get(field.name.casefold(), field).with_type(field.type) for field in schema])


class _Scan:
    """Rows that can be streamed any number of times."""

    def __init__(self, table: DeltaTable, where: str) -> None:
        self.table, self.where = table, where

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.scan(predicate=self.where).__arrow_c_stream__(requested_schema)


class DirectStore(DeltaStore):
    def __init__(self, location: str, spark_settings: Mapping[str, str] | None = None) -> None:
        self.folder = locations.local_path(location)
        self.location = self.folder or locations.absolute(location)
        self._options = _storage_options(spark_settings or {}) if location.startswith("s3") else None

    def address(self, table: str) -> str:
        return f"{self.location}/{table}"

    def _uri(self, table: str) -> str:
        return Path(self.address(table)).as_uri() if self.folder else self.address(table)

    def _open(self, table: str, version: int | None = None) -> DeltaTable | None:
        if self.folder and not os.path.isdir(f"{self.address(table)}/_delta_log"):
            return None
        try:
            return DeltaTable(self._uri(table), version, storage_options=self._options)
        except TableNotFoundError:
            return None

    def _existing(self, table: str, version: int | None = None) -> DeltaTable:
        if (found := self._open(table, version)) is None:
            raise InputError(f"There is no table at {self.address(table)} yet.")
        return found

    def obstacle(self, tables: Iterable[str], to_write: bool) -> str | None:
        """Why one of these tables takes Spark to read, or to write. None if none does."""
        for table in tables:
            try:
                found = self._open(table)
            except DeltaError as error:
                return f"deltalake cannot open {self.address(table)}: {first_line(error)}"
            if found is not None:
                protocol = found.protocol()
                features = protocol.writer_features if to_write else protocol.reader_features
                if unknown := sorted(set(features or []) - _KNOWN_FEATURES):
                    return f"{self.address(table)} uses Delta's {listing(unknown)}"
        return None

    def version(self, table: str) -> int | None:
        return None if (found := self._open(table)) is None else found.version()

    @staticmethod
    def _schema(table: DeltaTable, columns: Sequence[str] | None) -> pa.Schema:
        schema = pa.schema(table.schema().to_arrow())
        return schema if columns is None else pa.schema(map(schema.field, columns))

    def _batches(self, table: DeltaTable, where: str, schema: pa.Schema) -> Iterator[pa.Table]:
        for batch in pa.RecordBatchReader.from_stream(table.scan(schema.names, where)):
            yield pa.Table.from_batches([batch]).cast(schema)

    def read(self, view: View, columns: Sequence[str] | None = None, most: int | None = None) -> pa.Table | None:
        if (table := self._open(view.table, view.version)) is None:
            return None
        schema = self._schema(table, columns)
        parts = [schema.empty_table()]
        for part in self._batches(table, view.where, schema) if most != 0 else []:
            parts.append(part)
            if most is not None and sum(map(len, parts)) >= most:
                break
        return pa.concat_tables(parts)[:most]

    def among(self, view: View, ids: pa.Table) -> pa.Table:
        table = self._existing(view.table, view.version)
        names = ids.column_names
        parts = self._batches(table, view.where, self._schema(table, names))
        return pa.concat_tables([ids[:0], *(ids.join(part, names, join_type="left semi") for part in parts)])

    def write(self, table: str, rows: pa.Table, replacing: str | None = None) -> int:
        return self.write_batches(table, rows.schema, rows.to_batches(), replacing)

    def write_batches(
        self, table: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], replacing: str | None
    ) -> int:
        """As `write`, for rows that are read or made as they are asked for."""
        how: dict[str, Any] = {"mode": "overwrite", "predicate": replacing} if replacing else {"mode": "append"}
        if (existing := self._open(table)) is None:
            how = {"mode": "append", "configuration": table_properties(table, schema)}
        else:
            schema = _described_as(schema, self._schema(existing, None))
            if table in WIDENED:
                how["schema_mode"] = "merge"
        described = (pa.record_batch(batch.columns, schema=schema) for batch in batches)
        rows = pa.RecordBatchReader.from_batches(schema, described)
        partitions = None if table in UNPARTITIONED else ["run_date"]
        with self._writable(table) as uri:
            write_deltalake(uri, rows, partition_by=partitions, storage_options=self._options, **how)
        return self._existing(table).version()

    def delete(self, table: str, where: str) -> None:
        with self._writable(table) as uri:
            DeltaTable(uri, storage_options=self._options).delete(where)

    def compact(self, table: str) -> None:
        with self._writable(table) as uri:
            found = DeltaTable(uri, storage_options=self._options)
            found.optimize.compact()
            found.vacuum(dry_run=False, full=True)

    @contextmanager
    def _writable(self, table: str) -> Iterator[str]:
        """The URI to change a table at. deltalake commits by a hard link, and crashes on brackets or a bar."""
        if self.folder and (re.search(r"[][|]", os.path.realpath(self.folder)) or not has_hard_links(self.folder)):
            with mirrored(Path(self.address(table))) as mirror:
                yield mirror.as_uri()
        else:
            yield self._uri(table)

    def sql(self, statement: str, views: Mapping[str, View]) -> pa.RecordBatchReader:
        import duckdb

        connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        for name, view in views.items():
            connection.register(f"_{name}", self._rows(view))
            connection.execute(f"CREATE TEMP VIEW {name} AS FROM _{name} WHERE {view.where}")
        try:
            if (result := connection.sql(statement)) is None:
                raise InputError("The statement gives no rows. Write a SELECT.")
            return result.to_arrow_reader()
        except duckdb.Error as error:
            raise InputError(f"The query failed: {error}") from None

    def _rows(self, view: View) -> Any:
        """DuckDB skips the parts of a dataset that a query does not need, but a dataset knows only plain tables."""
        from pyarrow import fs

        table = self._existing(view.table, view.version)
        if table.protocol().min_reader_version > 1:
            return _Scan(table, view.where)
        files = fs.SubTreeFileSystem(self.address(view.table), fs.LocalFileSystem()) if self.folder else None
        return table.to_pyarrow_dataset(filesystem=files)
