"""What a user says of a file, and what a caller wants of it."""

import io
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from pu_spark.core.errors import InputError
from pu_spark.core.settings import Settings
from pu_spark.engines.reading import Names, Reading

ColumnType = Literal["text", "number", "date"]


def _separator(text: str) -> str:
    text = "\t" if text.casefold() in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise InputError(f"should be one character, such as ';', or the word tab, but is {text!r}.")
    return text


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise InputError(f"'{name}' is not an encoding. Common ones are utf-8, utf-16, cp1252 and gb18030.") from None
    return name


def _text_keys(mapping: Any) -> Any:
    return {str(key): value for key, value in mapping.items()} if isinstance(mapping, dict) else mapping


class FileOptions(Settings):
    """The config key `csv`. A file needs these only where it is ambiguous or not UTF-8."""

    separator: Annotated[str, AfterValidator(_separator)] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    header: bool | Names | None = None
    skip_rows: int | None = Field(None, ge=0)
    types: Annotated[dict[str, ColumnType], BeforeValidator(_text_keys)] = Field(default_factory=dict)
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    list_encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"

    def for_lists(self) -> Self:
        """For positives and verdicts. Other people and programs save those, so nothing about the input carries over."""
        return type(self)(encoding=self.list_encoding)


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip()


def folded(name: str) -> str:
    return tidy(name).casefold()


def among(name: str, names: Collection[str]) -> bool:
    return folded(name) in map(folded, names)


@dataclass(frozen=True)
class Wanted:
    """A column that does not matter is typed where that is safe and left as text otherwise, without a word."""

    as_text: Collection[str] = ()  # ids, kept as written
    groups: Collection[str] = ()  # like ids, but they may be missing
    words: Collection[str] = ()
    only: Collection[str] | None = None  # the other columns that matter; None for all
    exclude: Collection[str] = ()
    label: Collection[str] = ()

    @classmethod
    def of(cls, reading: Reading) -> Self:
        label = [] if reading.label is None else [reading.label]
        return cls(reading.id, reading.group, reading.text, reading.features or None, reading.exclude, label)

    @property
    def names(self) -> list[str]:
        return [*self.as_text, *self.groups, *self.label, *self.words, *(self.only or ()), *self.exclude]

    def matters(self, name: str) -> bool:
        if among(name, [*self.as_text, *self.groups, *self.label]):
            return True
        return not among(name, self.exclude) and (self.only is None or among(name, [*self.only, *self.words]))
