"""Which columns of a table are ids, labels and features."""

import dataclasses
import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BeforeValidator, Field, model_validator

from pu_spark.core.errors import InputError
from pu_spark.core.settings import Settings
from pu_spark.core.storable import storable
from pu_spark.data.durations import Duration
from pu_spark.data.schema import Field as SchemaField
from pu_spark.data.schema import Schema, is_list, kind_of
from pu_spark.features.columns import CONTEXT_PREFIX, MAX_FEATURES, Column
from pu_spark.features.encoder import Encoder

MAX_ENTITIES = 10  # every pair of them is counted


def as_names(value: Any) -> Any:
    """A key that takes one column or several, as a list."""
    names = value if isinstance(value, list | tuple | set) else [] if value is None else [value]
    return [str(name) if isinstance(name, int) else name for name in names]


Names = Annotated[list[str], BeforeValidator(as_names)]


class TableSettings(Settings):
    """The config keys that say how to read a table and sample it."""

    id: Names = Field(min_length=1)
    label: str | None = None
    positive_label: str | bool | int | float | None = None
    negative_label: str | bool | int | float | None = None
    time: str | None = None
    label_delay: Duration | None = None
    value: str | None = None
    features: Names = Field(default_factory=list)
    exclude: Names = Field(default_factory=list)
    text: Names = Field(default_factory=list)
    group: Names = Field(default_factory=list)
    entities: Names = Field(default_factory=list, max_length=MAX_ENTITIES)
    trusted_columns: Names = Field(default_factory=list)
    prior: Annotated[float, Field(gt=0, lt=1)] | Literal["best_bin", "elkan_noto"] | None = None
    unlabeled_prior: float | None = Field(None, gt=0, lt=1)
    seed: int = 0
    sample_rows: int | None = Field(None, ge=100, le=10_000_000)

    @model_validator(mode="after")
    def _one_prior(self) -> Self:
        if self.prior is not None and self.unlabeled_prior is not None:
            raise InputError(
                "Give `prior`, a share of all rows, or `unlabeled_prior`, a share of the unlabeled; not both."
            )
        return self

    @model_validator(mode="after")
    def _keys_have_their_columns(self) -> Self:
        if self.label_delay is not None and self.time is None:
            raise InputError("`label_delay` needs `time`, the column that says when each row happened.")
        if self.negative_label is not None and self.label is None:
            raise InputError("`negative_label` is a value of `label`. Give `label`, or list the ids in `negatives`.")
        return self


@storable("roles")
class Roles:
    """The columns that are not features. A model keeps these, so that it reads later tables in the same way."""

    ids: list[str]
    label: str | None
    positive_label: str | None
    groups: list[str]
    seed: int
    entities: list[str] = dataclasses.field(default_factory=list)  # these are features too, as categories
    negative_label: str | None = None
    time: Column | None = None  # of dates or timestamps
    value: str | None = None

    @classmethod
    def of(cls, settings: TableSettings, schema: Schema) -> Self:
        ids = list(dict.fromkeys(schema.scalar(name, "id").name for name in settings.id))
        label = None if settings.label is None else schema.scalar(settings.label, "label").name
        if label in ids:
            raise InputError(f"Column '{label}' cannot be both the id and the label.")
        positive_label = None if settings.positive_label is None else str(settings.positive_label)
        groups = [schema.scalar(name, "group").name for name in settings.group]
        entities = sorted({schema.scalar(name, "entity").name for name in settings.entities}, key=str.casefold)
        if label in entities:
            raise InputError(f"Column '{label}' cannot be both the label and an entity.")
        if len(ids) == 1 and ids[0] in entities:
            raise InputError(f"Column '{ids[0]}' is the id, which no two rows share, so it cannot be an entity.")
        negative_label = None if settings.negative_label is None else str(settings.negative_label)
        time = None if settings.time is None else _time_column(schema[settings.time])
        if time and time.name in entities:
            raise InputError(f"Column '{time.name}' is the `time`, so it cannot be an entity.")
        value = None if settings.value is None else _value_column(schema[settings.value], label)
        return cls(ids, label, positive_label, groups, settings.seed, entities, negative_label, time, value)

    @property
    def carried(self) -> list[Column]:
        """The columns that every row brings along, whatever its features: its time and then its value."""
        return [*([self.time] if self.time else []), *([Column(self.value, "number")] if self.value else [])]


def _time_column(field: SchemaField) -> Column:
    if field.kind not in ("date", "timestamp"):
        raise InputError(
            f"Column '{field.name}' is of type {field.type_name}, and `time` needs dates or timestamps. Cast it, "
            "or in a text file give its type under `csv.types`."
        )
    return Column(field.name, field.kind)


def _value_column(field: SchemaField, label: str | None) -> str:
    if field.name == label:
        raise InputError(f"Column '{label}' cannot be both the label and the `value`.")
    if field.kind != "number" or pa.types.is_boolean(field.type):
        raise InputError(f"Column '{field.name}' is of type {field.type_name}, and `value` needs numbers. Cast it.")
    return field.name


def feature_columns(settings: TableSettings, roles: Roles, schema: Schema) -> list[Column]:
    """The features to learn from, in order of name, so that the order of a table's columns changes nothing."""
    text = {schema[name].name for name in settings.text}
    excluded = {schema[name].name for name in settings.exclude}
    names = {schema[name].name for name in settings.features}
    if roles.label in names | text:
        raise InputError(f"Column '{roles.label}' is the label, so it cannot be a feature.")
    if not names:
        names = {field.name for field in schema.fields if field.name and not field.is_index}
        names -= {*roles.ids, *roles.groups, roles.label}
    columns = []
    for name in sorted((names | text | {*roles.entities}) - excluded, key=lambda name: (name.casefold(), name)):
        field = schema[name]
        if name.startswith(CONTEXT_PREFIX):
            raise InputError(f"Column '{name}' has a name that is kept for derived columns. Rename it.")
        if name in roles.entities:
            columns.append(Column(name, "category"))
            continue
        if field.kind is None:
            raise InputError(
                f"Column '{name}' is of type {field.type_name}, which cannot be a feature. "
                "List it under `exclude`, or turn it into plain columns first."
            )
        if name in text and field.kind != "category" and not field.is_empty:
            raise InputError(f"Column '{name}' is listed under `text`, but is of type {field.type_name}.")
        columns.append(Column(name, "text" if name in text else field.kind))
    if not columns:
        raise InputError(f"{schema.table} has no feature columns besides the id, the label and those excluded.")
    check_width(len(columns), schema.table)
    return columns


def fitted_columns(encoder: Encoder, schema: Schema, entities: Collection[str] = ()) -> list[Column]:
    """A fitted model's features under this table's spelling. Each is read as the kind that it was in fitting.

    Context columns are left out until the table has them.
    """
    columns = [each for each in encoder.columns if each.name in schema or not each.name.startswith(CONTEXT_PREFIX)]
    # A `category` of whole numbers comes back from most storage as plain numbers.
    number_codes = {
        levels.column
        for levels in encoder.layout.categories
        if all(re.fullmatch(r"0|-?[1-9]\d*", value) for value in levels.values)
    }
    for column in columns:
        is_coded = column.name in number_codes and kind_of(schema[column.name].type) == "number"
        if not is_coded and schema[column.name].name not in entities:
            check_kind(column, schema)
    return [Column(schema[column.name].name, column.kind) for column in columns]


def check_kind(column: Column, schema: Schema) -> None:
    """Refuse a table whose column cannot be read as this feature."""
    field = schema[column.name]
    expected = "category" if column.kind == "text" else column.kind
    is_untyped_list = is_list(field.type) and field.type.value_type == pa.null() and expected in ("vector", "tags")
    if expected not in (field.kind, kind_of(field.type)) and not (field.is_empty or is_untyped_list):
        raise InputError(
            f"Column '{field.name}' is of type {field.type_name} in {schema.table}, but it is a {column.kind} column "
            "in the rows that the model learns from. Cast it to match."
        )


def check_width(features: int, table: str) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"{table} has {features:,} features, counting each position of an array, and the limit is "
            f"{MAX_FEATURES:,}. Choose some with `features` or `exclude`."
        )
