"""Spark columns in the plain forms that the encoder and the keys need. `data.arrow_values` is the local twin."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from pu_spark.data.ids import EXACT_BELOW
from pu_spark.data.schema import standard_type, unusable_type
from pu_spark.engines.spark.versions import from_arrow
from pu_spark.features.columns import TAG_SEPARATOR, Kind


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def is_ml_vector(type_: T.DataType) -> bool:
    return type(type_).__name__ == "VectorUDT"


def arrow_type(type_: T.DataType) -> pa.DataType:
    if is_ml_vector(type_):
        return pa.list_(pa.float64())
    if isinstance(type_, T.CharType | T.VarcharType):
        return pa.string()
    if isinstance(type_, T.TimestampType):
        return pa.timestamp("us", "UTC")
    if isinstance(type_, T.ArrayType):
        return pa.list_(arrow_type(type_.elementType))
    if isinstance(type_, T.AtomicType | T.NullType):
        with suppress(PySparkException):
            return standard_type(to_arrow_type(type_))
    return unusable_type(type_.simpleString())


def spark_type(type_: pa.DataType) -> T.DataType:
    return from_arrow_type(standard_type(type_), prefer_timestamp_ntz=True)


def cast_to(column: Column, type_: pa.DataType) -> Column:
    """Over Spark Connect, a cast to `StringType()` names a collation, which other readers of Delta refuse."""
    target = spark_type(type_)
    return column.cast("string" if isinstance(target, T.StringType) else target)


def frame_of(spark: SparkSession, rows: pa.Table) -> DataFrame:
    """A small Arrow table on Spark. Fields keep their comments."""
    fields = [T.StructField(field.name, spark_type(field.type), metadata=comment_of(field)) for field in rows.schema]
    plain = rows.cast(pa.schema([(field.name, standard_type(field.type)) for field in rows.schema]))
    return from_arrow(spark, plain, T.StructType(fields))


def comment_of(field: pa.Field) -> dict[str, Any]:
    return {"comment": (field.metadata or {}).get(b"comment", b"").decode()}


def microseconds(column: Column, type_: T.DataType) -> Column:
    """Of an interval, or since 1970 for a date or a time. The session's time zone plays no part."""
    if isinstance(type_, T.TimestampType):
        return F.unix_micros(column)
    if isinstance(type_, T.DateType):
        return F.unix_date(column).cast("long") * 86_400_000_000
    interval = column - _epoch() if isinstance(type_, T.TimestampNTZType) else column
    return (interval.cast(T.DayTimeIntervalType(3, 3)).cast("decimal(24,6)") * 1_000_000).cast("long")


def from_microseconds(column: Column, type_: T.DataType) -> Column:
    """The reverse of `microseconds`."""
    if isinstance(type_, T.TimestampType):
        return F.timestamp_micros(column)
    interval = F.make_dt_interval(secs=column.cast("decimal(19,0)") * F.expr("0.000001"))
    return _epoch() + interval if isinstance(type_, T.TimestampNTZType) else interval


def _epoch() -> Column:
    return F.expr("TIMESTAMP_NTZ'1970-01-01 00:00:00'")


def as_array(column: Column, type_: T.DataType) -> Column:
    """An ML vector as a plain array, and any other column as it is."""
    if not is_ml_vector(type_):
        return column
    from pyspark.ml.functions import vector_to_array

    return F.when(column.isNotNull(), vector_to_array(column))


def plain_values(column: Column, type_: T.DataType, kind: Kind) -> Column:
    """The column in the form that `features.columns` gives for its kind."""
    if kind == "vector":
        return as_array(column, type_).cast("array<double>")
    if kind in ("category", "text"):
        return F.hex(column) if isinstance(type_, T.BinaryType) else id_text(column, type_)
    if isinstance(type_, T.NullType):
        return column.cast("string" if kind == "tags" else "double")
    if kind == "tags":
        return F.array_join(column, TAG_SEPARATOR, "")
    if kind == "timestamp" or isinstance(type_, T.DayTimeIntervalType):
        return microseconds(column, type_) / 1e6
    # A float halves what crosses to Python, and widens there to exactly the same value.
    if isinstance(type_, T.FloatType):
        return column
    return (F.unix_date(column) if kind == "date" else column).cast("double")


def value_size(column: Column, type_: T.DataType, kind: Kind) -> Column:
    """Items for a vector, else bytes."""
    if is_ml_vector(type_):
        parts = F.unwrap_udt(column)
        return F.coalesce(parts["size"], F.array_size(parts["values"]), F.lit(0))
    values = plain_values(column, type_, kind)
    return F.coalesce(F.array_size(values) if kind == "vector" else F.octet_length(values), F.lit(0))


def id_text(column: Column, type_: T.DataType) -> Column:
    """The twin of `data.ids.id_text`."""
    if isinstance(type_, T.FloatType | T.DoubleType):
        exact = F.when(F.abs(column) < EXACT_BELOW[arrow_type(type_)], column)
        column = F.when(F.floor(exact) == exact, F.floor(exact))
    elif isinstance(type_, T.TimestampType | T.TimestampNTZType):
        column = microseconds(column, type_)
    return column.cast("string")


def hash_keys(texts: Sequence[Column], seed: int) -> Column:
    return F.xxhash64(F.lit(str(seed)), *texts)


def class_number(label_text: Column, numbers: Mapping[str | None, int]) -> Column:
    """Each row's number for its label. The values that share null's number need no test."""
    by_number: dict[int, list[str]] = {}
    for value, number in numbers.items():
        if value is not None and number != numbers[None]:
            by_number.setdefault(number, []).append(value)
    tested = [F.when(label_text.isin(values), number) for number, values in by_number.items()]
    return F.coalesce(*tested, F.lit(numbers[None]))
