"""Which columns of a table are ids, labels and features."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.core.settings import Settings
from pu_spark.core.storable import storable
from pu_spark.features.columns import MAX_FEATURES, Column, Kind


def _as_names(value: Any) -> Any:
    names = value if isinstance(value, list | tuple | set) else [] if value is None else [value]
    return [str(name) if isinstance(name, int) else name for name in names]


Names = Annotated[list[str], BeforeValidator(_as_names)]


class Reading(Settings):
    """The config keys that say how to read a table."""

    id: Names = Field(min_length=1)
    label: str | None = None
    positive_label: str | bool | int | float | None = None
    features: Names = Field(default_factory=list)
    exclude: Names = Field(default_factory=list)
    text: Names = Field(default_factory=list)
    group: Names = Field(default_factory=list)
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


class Schema:
    """A table's columns. Each has a kind, or None when it cannot be a feature, and its engine's type name."""

    def __init__(self, table: str, columns: list[tuple[str, Kind | None, str]]) -> None:
        self.table = table
        self.names = [name for name, _, _ in columns]
        self.kinds: Mapping[str, Kind | None] = {name: kind for name, kind, _ in columns}
        self.types = {name: type_name for name, _, type_name in columns}
        self._by_folded: dict[str, list[str]] = {}
        for name in self.names:
            self._by_folded.setdefault(name.casefold(), []).append(name)

    def has(self, name: str) -> bool:
        return name.casefold() in self._by_folded

    def find(self, name: str) -> str:
        """The table's own spelling of a column name."""
        matches = self._by_folded.get(name.casefold(), [])
        if not matches:
            raise InputError(f"Column '{name}' is not in {self.table}. {did_you_mean(name, self.names)}")
        matches = [match for match in matches if match == name] or matches
        if len(matches) > 1:
            raise InputError(f"{self.table} has several columns called {listing(matches)}. Rename all but one.")
        return matches[0]

    def find_scalar(self, name: str, role: str) -> str:
        found = self.find(name)
        if self.kinds[found] in (None, "vector", "tags") and not (role != "label" and self.types[found] == "binary"):
            raise InputError(f"Column '{found}' is of type {self.types[found]}, which cannot be the {role}.")
        return found

    def find_ids(self, ids: list[str]) -> list[str]:
        """The id columns of a list of ids. A list with a single column may call it anything."""
        return [self.find_scalar(name, "id") for name in (self.names if len(ids) == len(self.names) == 1 else ids)]

    def check_feature(self, column: Column) -> str:
        """The name of the column that supplies a feature that a model was fitted on."""
        found = self.find(column.name)
        expected = "category" if column.kind == "text" else column.kind
        untyped = ("void", *(("list<item: null>", "array<void>") if expected in ("vector", "tags") else ()))
        if self.kinds[found] != expected and self.types[found] not in untyped:
            raise InputError(
                f"Column '{found}' is of type {self.types[found]} in {self.table}, but it is a {column.kind} column "
                "in the rows that the model learns from. Cast it to match."
            )
        return found


@storable("roles")
class Roles:
    """The columns that are not features. A model keeps these, so that it reads later tables in the same way."""

    ids: list[str]
    label: str | None
    positive_label: str | None
    groups: list[str]
    seed: int

    @classmethod
    def of(cls, reading: Reading, schema: Schema) -> Self:
        ids = list(dict.fromkeys(schema.find_scalar(name, "id") for name in reading.id))
        label = None if reading.label is None else schema.find_scalar(reading.label, "label")
        if label in ids:
            raise InputError(f"Column '{label}' cannot be both the id and the label.")
        positive_label = None if reading.positive_label is None else str(reading.positive_label)
        return cls(
            ids, label, positive_label, [schema.find_scalar(name, "group") for name in reading.group], reading.seed
        )


def feature_columns(reading: Reading, roles: Roles, schema: Schema) -> list[Column]:
    """The features, in order of name, so that the order of a table's columns changes nothing."""
    text = {schema.find(name) for name in reading.text}
    excluded = {schema.find(name) for name in reading.exclude}
    names = {schema.find(name) for name in reading.features}
    if roles.label in names | text:
        raise InputError(f"Column '{roles.label}' is the label, so it cannot be a feature.")
    names = names or {
        schema.find(name) for name in set(schema.names) - {*roles.ids, *roles.groups, roles.label} if name
    }
    columns = []
    for name in sorted((names | text) - excluded, key=lambda name: (name.casefold(), name)):
        kind = schema.kinds[name]
        if kind is None:
            raise InputError(
                f"Column '{name}' is of type {schema.types[name]}, which cannot be a feature. "
                "List it under `exclude`, or turn it into plain columns first."
            )
        if name in text and kind != "category":
            raise InputError(f"Column '{name}' is listed under `text`, but is of type {schema.types[name]}.")
        columns.append(Column(name, "text" if name in text else kind))
    if not columns:
        raise InputError(f"{schema.table} has no feature columns besides the id, the label and those excluded.")
    check_width(len(columns), schema.table)
    return columns


def check_width(features: int, table: str) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"{table} has {features:,} features, counting each position of an array, and the limit is "
            f"{MAX_FEATURES:,}. Choose some with `features` or `exclude`."
        )
