"""What a job asks its reviewers, and what each word of their answers means."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pu_spark.core.errors import did_you_mean
from pu_spark.data.labels import spellings_of

_UNDECIDED = ("unsure", "withdrawn")
_SHORT_WORDS = {"positive": ("yes", "true", "1"), "negative": ("no", "false", "0")}


class Verdict(NamedTuple):
    verdict: str
    right_label: str | None = None

    @property
    def is_decided(self) -> bool:
        return self.verdict not in _UNDECIDED

    def beats(self, other: "Verdict") -> bool:
        """One who could decide knows more than one who was unsure."""
        return self.is_decided and other.verdict == "unsure"

    def __str__(self) -> str:
        return self.right_label or self.verdict


@dataclass(frozen=True)
class IsItPositive:
    """The question of a job that ranks positives."""

    positive_label: str | None = None
    negative_label: str | None = None
    column = "verdict"
    choices = ("positive", "negative", "unsure")

    def meaning(self, text: str) -> Verdict | None:
        """The verdict that a word stands for, or None."""
        if text.casefold() in (*_SHORT_WORDS, *_UNDECIDED):
            return Verdict(text.casefold())
        words = {"positive": [self.positive_label], "negative": [self.negative_label]}
        # Where 0 is the positive label, a 1 could mean either, so it is not taken.
        is_reversed = spellings_of(self.positive_label, _SHORT_WORDS["negative"]) or spellings_of(
            self.negative_label, _SHORT_WORDS["positive"]
        )
        for verdict, labels in words.items():
            if any(spellings_of(word, [text]) for word in [*labels, *([] if is_reversed else _SHORT_WORDS[verdict])]):
                return Verdict(verdict)
        return None

    def advice(self, unknown: str) -> str:
        return "Write positive, negative, unsure or withdrawn, or leave an open case blank."


@dataclass(frozen=True)
class WhichClass:
    """The question of a job that finds wrong labels. It is answered in a column named as the label is."""

    column: str
    classes: Sequence[str]

    @property
    def choices(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.classes, "unsure"]))

    def meaning(self, text: str) -> Verdict | None:
        """The verdict that a word stands for, or None. Letter case counts only between two classes."""
        matches = [name for name in self.classes if name == text]
        matches = matches or [name for name in self.classes if spellings_of(_plain(text), [_plain(name)])]
        if len(matches) == 1:
            return Verdict("answered", matches[0])
        return Verdict(text.casefold()) if text.casefold() in _UNDECIDED else None

    def advice(self, unknown: str) -> str:
        return f"Write one of the job's classes, unsure or withdrawn. {did_you_mean(unknown, self.classes)}"


Question = IsItPositive | WhichClass


def _plain(text: str) -> str:
    """The text with its accents composed, and without the leading zeros that a spreadsheet drops."""
    return re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFC", text).strip())
