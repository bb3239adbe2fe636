"""Reconciles the columns of Parquet or ORC files into one table's. Both engines read the files by this plan."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from pu_spark.core.errors import InputError, listing
from pu_spark.data.files.footers import Footer
from pu_spark.data.files.listing import DataFile
from pu_spark.data.schema import Field, kind_of, standard_type, unusable_type
from pu_spark.data.text.options import TextColumns, is_among

UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # pandas' row numbers, which are not data


@dataclass(frozen=True)
class Part:
    """One file, and where it holds each column of the table. A column that it lacks is null in its rows."""

    file: DataFile
    footer: Footer
    stored: dict[str, str]  # the file's own name for a column
    constants: dict[str, str | None]  # from its folders' names


def merge(
    files: Sequence[DataFile], footers: Sequence[Footer], wanted: TextColumns, warn: Callable[[str], None]
) -> tuple[list[Field], list[Part]]:
    """The table's columns, each of a type that holds its values in every file, and how to read each file."""
    spellings: dict[str, str] = {}
    parts = [_part(file, footer, spellings) for file, footer in zip(files, footers, strict=True)]
    parts = [part for part in parts if part.footer.rows] or parts[:1]
    indexes = {name for part in parts for name in part.footer.index_columns}
    categoricals = {name for part in parts for name in part.footer.unordered_categoricals}
    fields = []
    for name in dict.fromkeys(name for part in parts for name in _columns(part)):
        lacking = [part.file.name for part in parts if name not in _columns(part)]
        if lacking and is_among(name, wanted.required):
            raise InputError(
                f"{lacking[0]} lacks '{name}', which other files beside it have. Add it, or move the file."
            )
        if lacking and wanted.matters(name):
            warn(
                f"Column '{name}' is missing in the rows of {len(lacking):,} files that lack it, such as {lacking[0]}."
            )
        type_ = _merged_type(name, parts, wanted)
        is_categorical = name in categoricals and (types.is_integer(type_) or types.is_floating(type_))
        fields.append(Field(name, type_, types.is_null(type_), is_categorical, name in indexes))
    return fields, parts


def _part(file: DataFile, footer: Footer, spellings: dict[str, str]) -> Part:
    """Names bind across files in any letter case, and the first file's spelling stands."""
    names = [name for name in footer.schema.names if not UNNAMED_INDEX.fullmatch(name)]
    stored: dict[str, str] = {}
    for name in names:
        spelling = spellings.setdefault(name.casefold(), name)
        is_twin = spelling != name and spelling in names
        if stored.setdefault(name if is_twin else spelling, name) is not name:
            raise InputError(f"{file.name} has several columns called '{name}'. Rename all but one.")
    constants = {spellings.setdefault(name.casefold(), name): value for name, value in file.partition.items()}
    return Part(file, footer, stored, {name: value for name, value in constants.items() if name not in stored})


def _columns(part: Part) -> list[str]:
    counted = part.footer.counted_index
    return [*part.stored, *part.constants, *(counted[:1] if counted else ())]


def _merged_type(name: str, parts: list[Part], wanted: TextColumns) -> pa.DataType:
    folder_type = _type_of_texts({part.constants[name] for part in parts if name in part.constants})
    holders: dict[pa.DataType, list[Part]] = {}
    for part in parts:
        if name in part.stored:
            holders.setdefault(standard_type(part.footer.schema.field(part.stored[name]).type), []).append(part)
        elif name in _columns(part):
            holders.setdefault(folder_type if name in part.constants else pa.int64(), []).append(part)
    if len(holders) > 1:  # pandas types a column of nothing but nulls as it pleases
        filled = {type_: own for type_, own in holders.items() if not all(is_empty(part, name) for part in own)}
        holders = filled or {pa.null(): parts}
    is_key = is_among(name, [*wanted.required, *wanted.groups])
    if (common := _common_type(list(holders), is_key)) is not None:
        return common
    if not wanted.matters(name):
        return unusable_type("different in each file")
    found = " and ".join(f"{type_} in {own[0].file.name}" for type_, own in list(holders.items())[:3])
    raise InputError(f"Column {listing([name])} is of type {found}. Save it with one type, or list it under `exclude`.")


def is_empty(part: Part, name: str) -> bool:
    """Whether a file stores a column that holds nothing."""
    return name in part.stored and part.footer.is_empty(part.stored[name])


def _common_type(found: list[pa.DataType], is_key: bool) -> pa.DataType | None:
    """A type that loses none of the values. Whole numbers become text only in a key, where 7 and '7' mean the same."""
    found = [type_ for type_ in found if not types.is_null(type_)] or [pa.null()]
    if len(found) == 1:
        return found[0]
    if all(kind_of(type_) in ("date", "timestamp") for type_ in found):
        return pa.timestamp("us", "UTC" if pa.timestamp("us", "UTC") in found else None)
    if is_key and all(types.is_integer(type_) or types.is_string(type_) for type_ in found) and pa.string() in found:
        return pa.string()
    if {kind_of(type_) for type_ in found} not in ({"number"}, {"vector"}, {"vector", "tags"}):
        return None
    if not is_key and {types.is_decimal(type_) for type_ in found} == {True, False}:  # a decimal may be too narrow
        return pa.float64()
    numbers = [pa.int8() if types.is_boolean(type_) else type_ for type_ in found]
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("value", type_)]) for type_ in numbers]
        common = pa.unify_schemas(schemas, promote_options="permissive")[0].type
        if is_key and types.is_floating(common) and pa.float32() in found:  # it may have rounded the ids already
            return None
        return pa.float64() if types.is_floating(common) else common
    return None


def _type_of_texts(texts: set[str | None]) -> pa.DataType:
    """The type of folder names' values: a number or a time only if that keeps every spelling, so `007` is text."""
    values = pa.array(list(texts - {None}), pa.string())
    for type_ in (pa.int32(), pa.int64(), pa.float64(), pa.date32(), pa.timestamp("s")):
        with suppress(pa.ArrowInvalid):
            typed = values.cast(type_).to_pylist()
            if [str(value) for value in typed] == values.to_pylist():
                return standard_type(type_)
    return pa.string()
