"""Reads Parquet and ORC files on Spark, by the plan that `data.files.merging` makes."""

import json
import re
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pu_spark.data.files.merging import Part, is_empty
from pu_spark.data.schema import Field, Schema, standard_type, unusable_type
from pu_spark.engines.number_codes import with_fractions_as_numbers
from pu_spark.engines.spark.columns import arrow_type, cast_to, from_microseconds, microseconds, quoted, spark_type
from pu_spark.engines.spark.paths import EXACT_PATHS, spark_path
from pu_spark.engines.spark.table import SparkTable

_MICROSECONDS_A_TICK = {"s": 10**6, "ms": 10**3, "us": 1}


class _Folders(NamedTuple):
    """Spark finds one run of partition folders under a base folder, and can skip those that `where` rules out."""

    base: str
    found_by_spark: tuple[str, ...]
    others: tuple[tuple[str, str | None], ...]  # the values of partition folders further up


def read_parts(spark: SparkSession, fields: list[Field], parts: list[Part], name: str) -> SparkTable:
    """Files that are laid out alike are read together, and the groups are joined end to end."""
    groups: dict[Any, list[Part]] = {}
    for part in parts:
        footer = part.footer
        groups.setdefault(
            (footer.format, footer.schema.remove_metadata(), footer.counted_index, _folders(part)), []
        ).append(part)
    frame = reduce(DataFrame.union, (_read_alike(spark, fields, alike) for alike in groups.values()))
    table = SparkTable.of(frame.toDF(*(field.name for field in fields)), name)
    # Only Spark knows its own vectors and intervals for what they are.
    described = [
        Field(field.name, read.type, field.is_empty, field.is_categorical, field.is_index)
        for field, read in zip(fields, table.schema.fields, strict=True)
    ]
    return with_fractions_as_numbers(SparkTable(table.frame, Schema(name, described)))


def _folders(part: Part) -> _Folders:
    folders = part.file.within[:-1]
    start = len(folders)
    while start and "=" in folders[start - 1]:
        start -= 1
    depth = len(folders) - start
    names = list(part.file.partition)[len(part.file.partition) - depth :]
    stored = {name.casefold() for name in part.footer.schema.names}
    is_utf8_escaped = re.search(r"(?i)%[89a-f][0-9a-f]", "/".join(folders))  # which Spark would read as Latin-1
    if not depth or is_utf8_escaped or stored & {name.casefold() for name in names}:
        return _Folders("", (), tuple(part.constants.items()))
    found = {name.casefold() for name in names}
    others = tuple(pair for pair in part.constants.items() if pair[0].casefold() not in found)
    return _Folders(part.file.path.rsplit("/", depth + 1)[0], tuple(names), others)


def _read_alike(spark: SparkSession, fields: list[Field], parts: list[Part]) -> DataFrame:
    first = parts[0]
    folders = _folders(first)
    paths = [spark_path(spark, part.file.path) for part in parts]
    stored = (
        spark.read.options(**EXACT_PATHS).orc(paths[0]).schema
        if first.footer.format == "orc"
        else _parquet_schema(first)
    )
    stored = T.StructType([field for field in stored if field.name not in folders.found_by_spark])
    # Given as text, a folder's value keeps its spelling.
    schema = T.StructType([*stored, *(T.StructField(name, T.StringType()) for name in folders.found_by_spark)])
    options = {"basePath": spark_path(spark, folders.base)} if folders.base else {"recursiveFileLookup": "true"}
    frame = spark.read.format(first.footer.format).schema(schema).options(**EXACT_PATHS, **options).load(paths)
    read_types = {field.name: field.dataType for field in stored}
    return frame.select([_column(field, parts, read_types).alias(f"c{at}") for at, field in enumerate(fields)])


def _parquet_schema(part: Part) -> T.StructType:
    """How Spark should read a file. It leaves out the columns that Spark cannot read, which would fail the rest."""
    if stored := part.footer.spark_schema:
        return T.StructType.fromJson(json.loads(stored))
    fields = []
    for field in part.footer.schema:
        if _is_counted_in_ticks(field.type):
            fields.append(T.StructField(field.name, T.LongType()))
        elif _is_readable(field.type):
            fields.append(T.StructField(field.name, spark_type(field.type)))
    return T.StructType(fields)


def _is_counted_in_ticks(type_: pa.DataType) -> bool:
    return types.is_duration(type_) or (types.is_timestamp(type_) and type_.unit == "ns")


def _is_readable(type_: pa.DataType) -> bool:
    if types.is_null(type_) or types.is_float16(type_) or types.is_time(type_):
        return False
    try:
        spark_type(type_)
    except PySparkException:
        return False
    return True


def _column(field: Field, parts: list[Part], read_types: dict[str, T.DataType]) -> Column:
    """These files' values of a column, in the table's type."""
    first = parts[0]
    if field.name in first.stored:
        return _stored_column(field, parts, read_types.get(first.stored[field.name]))
    target = spark_type(field.type if _is_readable(field.type) or field.is_empty else unusable_type(field.type_name))
    counted = first.footer.counted_index
    others = dict(_folders(first).others)
    if counted and counted[0] == field.name:
        return (counted[1] + counted[2] * F.col("_metadata.row_index")).cast(target)
    if field.name in first.constants and field.name not in others:
        return F.col(quoted(field.name)).cast(target)
    return F.lit(others.get(field.name)).cast(target)


def _stored_column(field: Field, parts: list[Part], read_type: T.DataType | None) -> Column:
    name = parts[0].stored[field.name]
    column = F.col(quoted(name))
    stored_type = parts[0].footer.schema.field(name).type
    is_converted = standard_type(stored_type) != field.type
    if read_type is None and not types.is_null(stored_type):
        return F.lit(None).cast(spark_type(unusable_type(f"{stored_type}, which Spark cannot read")))
    if read_type is None or (
        is_converted and (field.kind is None or all(is_empty(part, field.name) for part in parts))
    ):
        return cast_to(F.lit(None), field.type)
    if parts[0].footer.format == "orc" and types.is_timestamp(stored_type) and not stored_type.tz:
        # Spark takes ORC's zoneless times to be in the JVM's zone.
        jvm_zone = F.java_method(F.lit("java.lang.System"), F.lit("getProperty"), F.lit("user.timezone"))
        return from_microseconds(F.unix_micros(F.from_utc_timestamp(column, jvm_zone)), spark_type(field.type))
    if _is_counted_in_ticks(stored_type) and read_type == T.LongType():
        in_nanoseconds = stored_type.unit == "ns"
        counted = (
            F.expr(f"{quoted(name)} div 1000") if in_nanoseconds else column * _MICROSECONDS_A_TICK[stored_type.unit]
        )
        return from_microseconds(counted, spark_type(field.type))
    if is_converted and types.is_timestamp(field.type):
        return from_microseconds(microseconds(column, read_type), spark_type(field.type))
    return cast_to(column, field.type) if is_converted and arrow_type(read_type) != field.type else column
