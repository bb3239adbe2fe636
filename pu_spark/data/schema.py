"""A table's columns, described in Arrow's types whichever engine holds the table."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.features.columns import Kind

_LIKE_NUMBERS = (types.is_decimal, types.is_boolean, types.is_duration, types.is_null)
_WIDER = {
    pa.date64(): pa.date32(),
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def is_string(type_: pa.DataType) -> bool:
    return types.is_string(type_) or types.is_large_string(type_) or types.is_string_view(type_)


def is_list(type_: pa.DataType) -> bool:
    return types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_)


def kind_of(type_: pa.DataType) -> Kind | None:
    """The kind of feature that a type gives, or None when it can give none."""
    if types.is_floating(type_) or types.is_integer(type_):
        return "number"
    if is_string(type_):
        return "category"
    if types.is_date(type_):
        return "date"
    if types.is_timestamp(type_):
        return "timestamp"
    if is_list(type_):
        item = kind_of(type_.value_type)
        return "vector" if item == "number" else "tags" if item == "category" else None
    return "number" if any(test(type_) for test in _LIKE_NUMBERS) else None


def standard_type(type_: pa.DataType) -> pa.DataType:
    """The type that Spark and Delta would hold these values in."""
    if types.is_float64(type_) or types.is_signed_integer(type_):
        return type_
    if types.is_dictionary(type_):
        return standard_type(type_.value_type)
    if is_string(type_):
        return pa.string()
    if is_list(type_):
        return pa.list_(standard_type(type_.value_type))
    if types.is_timestamp(type_):
        return pa.timestamp("us", type_.tz and "UTC")
    if types.is_duration(type_):
        return pa.duration("us")
    if types.is_large_binary(type_) or types.is_fixed_size_binary(type_):
        return pa.binary()
    return type_ if isinstance(type_, pa.BaseExtensionType) else _WIDER.get(type_, type_)


def unusable_type(description: str) -> pa.DataType:
    """A stand-in for values that cannot be read. The column can be excluded, and is refused by this description."""
    return pa.struct([(description, pa.bool_())])


@dataclass(frozen=True)
class Field:
    name: str
    type: pa.DataType
    is_empty: bool = False  # all null, so its type is an accident
    is_categorical: bool = False  # whole numbers that pandas holds as a `category`
    is_index: bool = False  # a level of a pandas index, which is a feature only by name

    @property
    def kind(self) -> Kind | None:
        return "category" if self.is_categorical else kind_of(self.type)

    @property
    def type_name(self) -> str:
        is_stand_in = types.is_struct(self.type) and len(self.type) == 1 and self.type[0].type == pa.bool_()
        return self.type[0].name if is_stand_in else str(self.type)


class Schema:
    """Finds columns by name in any letter case. `table` is what messages call the table."""

    def __init__(self, table: str, fields: Iterable[Field]) -> None:
        self.table = table
        self.fields = list(fields)
        self.names = [field.name for field in self.fields]
        self._by_folded_name: dict[str, list[Field]] = {}
        for field in self.fields:
            self._by_folded_name.setdefault(field.name.casefold(), []).append(field)

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._by_folded_name

    def __getitem__(self, name: str) -> Field:
        if name not in self:
            raise InputError(f"Column '{name}' is not in {self.table}. {did_you_mean(name, self.names)}")
        matches = self._by_folded_name[name.casefold()]
        matches = [field for field in matches if field.name == name] or matches
        if len(matches) > 1:
            twins = listing(field.name for field in matches)
            raise InputError(f"{self.table} has several columns called {twins}. Rename all but one.")
        return matches[0]

    def scalar(self, name: str, role: str) -> Field:
        """A column that can play this role: id, group or label."""
        field = self[name]
        is_binary_key = role != "label" and field.type == pa.binary()
        if field.kind in (None, "vector", "tags") and not is_binary_key:
            raise InputError(f"Column '{field.name}' is of type {field.type_name}, which cannot be the {role}.")
        return field
