"""Spark columns in the plain forms that the encoder and the keys need. `arrow_values` is the pandas twin."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pu_spark.engines.reading import Schema
from pu_spark.features.columns import TAG_SEPARATOR, Kind

_STRINGS = (T.StringType, T.CharType, T.VarcharType)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _is_ml_vector(type_: T.DataType) -> bool:
    return type(type_).__name__ == "VectorUDT"


def kind_of(type_: T.DataType) -> Kind | None:
    if isinstance(type_, _STRINGS):
        return "category"
    if isinstance(type_, T.DateType):
        return "date"
    if isinstance(type_, T.TimestampType | T.TimestampNTZType):
        return "timestamp"
    if isinstance(type_, T.ArrayType):
        item = kind_of(type_.elementType)
        return "vector" if item == "number" else "tags" if item == "category" else None
    if _is_ml_vector(type_):
        return "vector"
    return "number" if isinstance(type_, T.NumericType | T.BooleanType | T.NullType | T.DayTimeIntervalType) else None


class Columns:
    """A frame with its columns renamed by position, because UDFs break on dots, backticks and case twins."""

    def __init__(self, frame: DataFrame, name: str, prefix: str = "c") -> None:
        fields = frame.schema.fields
        self.schema = Schema(name, [(f.name, kind_of(f.dataType), f.dataType.simpleString()) for f in fields])
        self.types = {field.name: field.dataType for field in fields}
        self._aliases = {field.name: f"{prefix}{position}" for position, field in enumerate(fields)}
        self.frame = frame.toDF(*(f"{prefix}{position}" for position in range(len(fields))))

    def __getitem__(self, name: str) -> Column:
        return F.col(self._aliases[name])

    def plain_values(self, name: str, kind: Kind) -> Column:
        column, type_ = self[name], self.types[name]
        if kind == "vector" and _is_ml_vector(type_):
            from pyspark.ml.functions import vector_to_array

            return F.when(column.isNotNull(), vector_to_array(column))
        if kind == "vector":
            return column.cast("array<double>")
        if isinstance(type_, T.NullType) or kind in ("category", "text"):
            return column.cast("double" if kind in ("number", "date", "timestamp") else "string")
        if kind == "tags":
            return F.array_join(column, TAG_SEPARATOR, "")
        if kind == "timestamp":
            return _microseconds(column, type_) / 1e6
        if isinstance(type_, T.DayTimeIntervalType):
            return column.cast(T.DayTimeIntervalType(3, 3)).cast("decimal(24,6)").cast("double")
        # Narrow types halve what crosses to Python, and widen there to exactly the same values.
        if kind == "number" and isinstance(type_, T.FloatType):
            return column
        return (F.unix_date(column) if kind == "date" else column).cast("double")

    def size(self, name: str, kind: Kind) -> Column:
        """Items for a vector, else bytes."""
        if _is_ml_vector(self.types[name]):
            parts = F.unwrap_udt(self[name])
            return F.coalesce(parts["size"], F.array_size(parts["values"]))
        values = self.plain_values(name, kind)
        return F.array_size(values) if kind == "vector" else F.octet_length(values)

    def id_text(self, name: str) -> Column:
        return id_text(self[name], self.types[name])


def _microseconds(column: Column, type_: T.DataType) -> Column:
    if isinstance(type_, T.TimestampType):
        return F.unix_micros(column)
    return F.timestamp_diff("MICROSECOND", F.expr("TIMESTAMP_NTZ'1970-01-01 00:00:00'"), column)


def id_text(column: Column, type_: T.DataType) -> Column:
    """Null where the id is null or has a fraction."""
    if isinstance(type_, T.FloatType | T.DoubleType):
        column = F.when(column.try_cast("long") == column, column.try_cast("long"))
    elif kind_of(type_) == "timestamp":
        column = _microseconds(column, type_)
    return column.cast("string")


def hash_keys(texts: list[Column], seed: int) -> Column:
    return F.xxhash64(F.lit(str(seed)), *texts)
