"""Opens local files and Delta tables into memory, and writes Delta tables with no JVM."""

import datetime
import math
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pu_spark.core.errors import InputError
from pu_spark.core.secrets import first_line, without_secrets
from pu_spark.data import locations
from pu_spark.data.arrow_values import standardized
from pu_spark.data.files.footers import Footer, read_footer
from pu_spark.data.files.listing import DataFile, check_unchanged, local_files, table_files
from pu_spark.data.files.merging import UNNAMED_INDEX, Part, merge
from pu_spark.data.schema import Field, Schema
from pu_spark.data.text import TextColumns, TextOptions, has_text_ending, read_text
from pu_spark.engines.interface import Engine, Input, Queryable, Table, Warn
from pu_spark.engines.local.table import LocalTable
from pu_spark.engines.number_codes import with_fractions_as_numbers
from pu_spark.store.delta_store import DeltaStore, View
from pu_spark.store.outputs import TABLES

if TYPE_CHECKING:
    from pu_spark.store.direct_store import DirectStore

_JOINED_AT_ONCE = 2  # columns
_WRITTEN_AT_ONCE = 65_536  # rows


class LocalEngine(Engine):
    name: ClassVar[str] = "local"

    def open(
        self, location: str, options: TextOptions, columns: TextColumns, warn: Warn, most_rows: int | None = None
    ) -> Input:
        path = _local_path(location)
        name = without_secrets(location)
        if is_delta(path):
            parent, folder = os.path.split(path)
            store = _direct_store(parent, [folder], to_write=False)
            version = store.version(folder)
            rows = store.read(View(folder, version=version), most=most_rows)
            if rows is None:
                raise InputError(f"{path} has a _delta_log folder, but no version of a table in it.")
            rows = rows.select([each for each in rows.column_names if not UNNAMED_INDEX.fullmatch(each)])
            return Input(LocalTable.of(rows, name), path, version)
        files = table_files(local_files(path), path)
        is_text = has_text_ending(files[0].path)
        try:
            if is_text:
                parts = read_text([file.as_text_file() for file in files], options, columns, warn, most_rows)
                table = LocalTable.of(pa.concat_tables(parts), name)
            else:
                table = _read_columnar(*merge(files, local_footers(files), columns, warn), name, most_rows)
        finally:  # a file that is rewritten under a reader can fail it in any way at all
            check_unchanged(files, local_files(path), path)
        return Input(table, path, is_text=is_text)

    def filtered(self, table: Table, where: str, run_date: datetime.date | None) -> Table:
        raise InputError("`where` is Spark SQL. Filter a pandas frame before you pass it.")

    def delta_store(self, location: str) -> DeltaStore:
        if locations.must_be_catalog_name(location):
            raise InputError(f"'{location}' is a catalog name, which takes Spark. Write ./{location} for a folder.")
        return _direct_store(_local_path(location), TABLES, to_write=True)

    def kept(self, results: Table, rows: int, store: DeltaStore) -> AbstractContextManager[Queryable]:
        return nullcontext(results)

    def write(
        self,
        table: Queryable,
        schema: pa.Schema,
        constants: Mapping[str, Any],
        location: str,
        name: str,
        replacing: str,
    ) -> int:
        batches = cast(Table, table).to_arrow().to_batches(_WRITTEN_AT_ONCE)
        return write_batches(batches, schema, constants, _local_path(location), name, replacing)


def write_batches(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    constants: Mapping[str, Any],
    folder: str,
    name: str,
    replacing: str,
) -> int:
    """As `Engine.write`, to a folder on this machine."""

    def filled(rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = [pa.repeat(constants[own], len(rows)) if own in constants else rows[own] for own in schema.names]
        return pa.record_batch(columns, schema.names).cast(schema)

    return _direct_store(folder, [name], to_write=True).write_batches(name, schema, map(filled, batches), replacing)


def _direct_store(folder: str, tables: Iterable[str], to_write: bool) -> "DirectStore":
    from pu_spark.store.direct_store import DirectStore

    store = DirectStore(folder)
    if obstacle := store.obstacle(tables, to_write):
        raise InputError(f"This takes Spark, because {obstacle}. Set `engine` to auto or spark.")
    return store


def _local_path(location: str) -> str:
    if (path := locations.local_path(location)) is None:
        raise InputError(f"{without_secrets(location)} is not on this machine, so it takes Spark to reach.")
    return path


def is_delta(path: str) -> bool:
    return os.path.isdir(os.path.join(path, "_delta_log"))


def local_footers(files: list[DataFile]) -> list[Footer]:
    footers = []
    for file in files:
        try:
            with open(file.path, "rb") as stream:
                footers.append(read_footer(stream, file.name))
        except OSError as error:
            raise InputError(f"{file.name} cannot be read: {error.strerror}.") from None
    return footers


def _read_columnar(fields: list[Field], parts: list[Part], name: str, most_rows: int | None) -> LocalTable:
    chunks: dict[str, list[pa.Array]] = {field.name: [] for field in fields}
    rows_read = 0
    for part in parts:
        if most_rows is None or rows_read < most_rows:
            stored = _read_file(part, None if most_rows is None else most_rows - rows_read)
            rows_read += len(stored)
            for field in fields:
                chunks[field.name].append(_column(field, part, stored))
    # Each column's chunks are let go as it is joined, so that the table is never held twice.
    with ThreadPoolExecutor(_JOINED_AT_ONCE) as pool:
        table = LocalTable(
            Schema(name, fields), pool.map(lambda field: pa.concat_arrays(chunks.pop(field.name)), fields)
        )
    return with_fractions_as_numbers(table)


def _read_file(part: Part, most_rows: int | None) -> pa.Table:
    try:
        with pa.OSFile(part.file.path) as stream:
            if part.footer.format == "orc":
                from pyarrow import orc

                file = orc.ORCFile(stream)
                if most_rows is None or most_rows >= file.nrows:
                    return file.read()
                stripes = range(math.ceil(file.nstripes * most_rows / file.nrows))
                return pa.Table.from_batches(map(file.read_stripe, stripes))[:most_rows]
            parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
            if most_rows is None or most_rows >= part.footer.rows:
                return parquet.read()
            return pa.Table.from_batches([next(parquet.iter_batches(most_rows))])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{part.file.name} cannot be read: {first_line(error)}") from None


def _column(field: Field, part: Part, stored: pa.Table) -> pa.Array:
    """One file's values of a column, in the table's type."""
    counted = part.footer.counted_index
    if field.name in part.stored:
        values = stored[part.stored[field.name]]
    elif counted and counted[0] == field.name:
        values = pa.array(counted[1] + counted[2] * np.arange(len(stored)))
    else:
        values = pa.repeat(pa.scalar(part.constants.get(field.name), pa.string()), len(stored))
    target = standardized(pa.nulls(0, field.type)).type
    if values.null_count == len(values) or (field.kind is None and field.type != pa.binary()):
        return pa.nulls(len(values), target)
    return standardized(values).cast(target, safe=False)
