"""What the user says of a file, and what the caller knows of its columns."""

import io
import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from pu_spark.core.errors import InputError
from pu_spark.core.settings import Settings


class TextOptions(Settings):
    """The config key `csv`. A file needs these only where it is ambiguous or not UTF-8."""

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    header: bool | list[str] | None = None
    skip_rows: int | None = Field(None, ge=0)
    types: dict[str, Literal["text", "number", "date"]] = Field(default_factory=dict)
    encoding: str = "utf-8"
    list_encoding: str = "utf-8"

    def for_lists(self) -> Self:
        """Return the options for positives and verdicts, which are saved apart from the input."""
        return type(self)(encoding=self.list_encoding)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        if text and text.casefold() in ("tab", "\\t"):
            return "\t"
        if text is not None and (len(text) != 1 or text in '"\r\n0123456789'):
            raise InputError(f"should be one character, such as ';', or the word tab, but is {text!r}.")
        return text

    @field_validator("header", mode="before")
    @classmethod
    def _flag_or_names(cls, value: Any) -> Any:
        is_one_name = isinstance(value, str) and value.lower() not in ("true", "false", "yes", "no", "on", "off")
        return [value] if is_one_name else value

    @field_validator("encoding", "list_encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise InputError(f"'{name}' is not an encoding. Common ones are utf-8, utf-16 and cp1252.") from None
        return name


@dataclass(frozen=True)
class TextColumns:
    """The roles of the columns, whose names match in any letter case."""

    ids: Sequence[str] = ()  # kept as written
    groups: Sequence[str] = ()  # like ids, but they may be missing
    words: Sequence[str] = ()  # read as strings
    label: str | None = None
    features: Sequence[str] | None = None  # the other columns that matter; None for all
    exclude: Sequence[str] = ()
    verbatim: Sequence[str] = ()  # kept as written, whatever they hold, and they may be missing

    @property
    def required(self) -> list[str]:
        return [*self.ids, self.label] if self.label else [*self.ids]

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.groups, *self.words, *self.verbatim, *(self.features or ()), *self.exclude]

    def matters(self, name: str) -> bool:
        """Return whether the column's values can cause a refusal or a warning."""
        if is_among(name, [*self.required, *self.groups]):
            return True
        return not is_among(name, self.exclude) and (self.features is None or is_among(name, self.names))


@lru_cache(maxsize=100_000)
def name_key(name: str) -> str:
    """Return the form in which column names are compared."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip().casefold()


def is_among(name: str, names: Iterable[str]) -> bool:
    return name_key(name) in map(name_key, names)


def type_option(name: str, type_name: str) -> str:
    """Return the setting that gives a column a type, as a message shows it."""
    key = name if name.isidentifier() else json.dumps(name, ensure_ascii=False)
    return f"`csv.types: {{{key}: {type_name}}}`"
