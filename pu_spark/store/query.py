"""A user's SQL over the output tables and their `latest_*` views, and its result as text or a file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing, value_text
from pu_spark.data.verdict_files import FORMULA_START
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import TABLES, Outputs
from pu_spark.store.whole_files import replacing


def query(outputs: Outputs, statement: str) -> pa.RecordBatchReader:
    """Only the tables that the statement names are opened. A word may also be a column's name, so none is required."""
    words = set(re.findall(r"\w+", statement.casefold()))
    views = {table: View(table) for table in TABLES if table in words and outputs.store.version(table) is not None}
    if wanted := [table for table in TABLES if f"latest_{table}" in words]:
        run = outputs.last_run()
        for table in wanted:
            if table in (*run.table_versions, "runs"):
                views[f"latest_{table}"] = outputs.view(table, run)
            elif table == "verdicts" and outputs.store.version(table) is not None:
                views["latest_verdicts"] = View(table)
    try:
        rows = outputs.store.sql(statement, views)
        return pa.RecordBatchReader.from_batches(rows.schema, _blaming_the_query(rows))
    except InputError as error:
        if not re.search(r"Table with name|TABLE_OR_VIEW_NOT_FOUND", str(error)):
            raise
        run = outputs.last_run()
        names = [table for table in TABLES if outputs.store.version(table) is not None]
        names += [f"latest_{table}" for table in (*run.table_versions, "runs")]
        raise InputError(f"{str(error).splitlines()[0]} The tables are {listing(names, 30)}.") from None


def _blaming_the_query(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """A cast can fail on a row far down, after the first have been handed over."""
    try:
        yield from rows
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"The query failed: {error}") from None


def reason_text(reason: dict[str, Any]) -> str:
    """A stored reason in words. Those of table format 1 have no `text`."""
    return reason.get("text") or value_text(reason["column"], reason["value"])


def flat_text(value: Any) -> str | None:
    """A list, struct, map or bytes, for a cell."""
    if isinstance(value, list) and all(isinstance(item, dict) and "contribution" in item for item in value):
        return " | ".join(map(reason_text, value))
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _flattened(rows: pa.RecordBatch) -> pa.RecordBatch:
    def flat(column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            return column.dictionary_decode()
        if pa.types.is_nested(column.type) or "binary" in str(column.type) or "interval" in str(column.type):
            return pa.array(map(flat_text, column.to_pylist(maps_as_pydicts="lossy")), pa.string())
        return column

    return pa.record_batch([*map(flat, rows.columns)], rows.schema.names)


def flat_rows(rows: pa.RecordBatchReader) -> Iterator[tuple]:
    for batch in rows:
        for start in range(0, len(batch), 1000):
            yield from zip(
                *(column.to_pylist() for column in _flattened(batch[start : start + 1000]).columns), strict=True
            )


def _for_spreadsheets(rows: pa.RecordBatch) -> pa.RecordBatch:
    def inert(column: pa.Array) -> pa.Array:
        if pa.types.is_floating(column.type):  # an id that is a float must not turn into 1.2e+10
            whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
            return pc.coalesce(
                pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.string()), column.cast(pa.string())
            )
        if "string" not in str(column.type):
            return column
        text = column.cast(pa.string())
        guarded = pc.replace_substring_regex(text, f"^({FORMULA_START})", r"'\1")
        return pc.if_else(pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"), text, guarded)

    return pa.record_batch([*map(inert, _flattened(rows).columns)], inert(pa.array(rows.schema.names)).to_pylist())


def export(rows: pa.RecordBatchReader, path: Path) -> int:
    """Gives the number of rows. A query that fails half way leaves an earlier file as it was."""
    from pyarrow import csv, parquet

    ending, count = path.suffix.lower(), 0
    if ending not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .csv or .parquet, but is {path}.")
    prepare, writer_type = (_for_spreadsheets, csv.CSVWriter) if ending == ".csv" else (None, parquet.ParquetWriter)
    schema = prepare(pa.RecordBatch.from_pylist([], rows.schema)).schema if prepare else rows.schema
    with replacing(path) as partial, writer_type(str(partial), schema) as writer:
        for batch in rows:
            writer.write_batch(prepare(batch) if prepare else batch)
            count += len(batch)
    return count
