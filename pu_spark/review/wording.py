"""Puts reasons into words, in the input's own terms. `Wording.statements` chooses the sentence for each column."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pu_spark.context import names
from pu_spark.context.peers import PeerComparison
from pu_spark.core.batch import Batch
from pu_spark.core.errors import in_words, value_text
from pu_spark.features.columns import DAY
from pu_spark.features.encoder import DAYS_BEFORE, Encoder
from pu_spark.review.reasons import Subject

Shown = Mapping[str, list[str | None]]  # by input column, each row's value as text

_FRACTION = re.compile(r"\d+\.\d+(e[+-]?\d+)?")


class Statement(NamedTuple):
    """A reason, apart from its contribution."""

    column: str
    value: str | None
    text: str


class Wording:
    """The words for the columns of one model."""

    def __init__(self, encoder: Encoder) -> None:
        self._layout = encoder.layout
        self._kinds = {column.name: column.kind for column in encoder.columns}
        self._peers = {each.name(self._layout): each for each in encoder.derived if isinstance(each, PeerComparison)}

    def statements(self, column: str, rows: Batch, shown: Shown) -> list[Statement]:
        """What `column` says of each row. A new kind of column gets its own sentence by a branch here."""
        if peer := self._peers.get(column):
            return self._of_peers(peer, rows, shown)
        if names.is_context(column):
            statements = self._of_context(column, rows, shown)
        elif (column, DAYS_BEFORE) in self._layout.numbers:
            statements = self._of_date(column, rows, shown)
        else:
            statements = [self._of_input(column, value) for value in shown[column]]
        if (count := names.count_behind(column)) in self._kinds:
            counted = zip(self._values(count, rows), self._of_context(count, rows, shown), statements, strict=True)
            return [plainer if cases else own for cases, plainer, own in counted]
        return statements

    def subject(self, column: str) -> Subject:
        """What `column` is about. A row never gets two reasons whose subjects overlap."""
        if peer := self._peers.get(column):
            return Subject(frozenset(peer.number_columns(self._layout)), peer.category_column(self._layout))
        if names.is_context(column):
            about, key = names.subject(column)
            return Subject(frozenset([about]), None if key == about else key)
        return Subject(frozenset([column]))

    def input_columns(self, columns: Iterable[str]) -> list[str]:
        """The input columns whose values the statements of `columns` need."""
        needed = {name for subject in map(self.subject, columns) for name in (*subject.columns, subject.within)}
        return sorted(name for name in needed if name is not None)

    def derived(self) -> list[tuple[str, str]]:
        """Each derived column's name, and what it holds."""
        described = [(names.title(name), names.origin(name)) for name in self._kinds if names.is_context(name)]
        for name, peer in self._peers.items():
            quantity = " divided by ".join(peer.number_columns(self._layout))
            category = peer.category_column(self._layout)
            relation = "as a multiple of" if peer.is_log else "less"
            among = "all rows" if category is None else f"the rows with the same {category}"
            described.append((name, f"{quantity}, {relation} the median of {among}"))
        return described

    def _of_input(self, column: str, value: str | None) -> Statement:
        text = value
        if value and self._kinds[column] in ("number", "vector"):
            text = _FRACTION.sub(lambda found: rounded(float(found[0])), value)
        elif value and self._kinds[column] == "timestamp":
            text = value.partition(".")[0]
        return Statement(column, value, value_text(column, text))

    def _of_date(self, column: str, rows: Batch, shown: Shown) -> list[Statement]:
        """In a table with `time`, what counts is how far the date is from the row's own time."""
        statements = []
        for value, days in zip(shown[column], self._values(column, rows, DAYS_BEFORE), strict=True):
            statement = self._of_input(column, value)
            if not np.isnan(days):
                distance = f"{in_words(abs(days) * DAY)} {'after' if days < 0 else 'before'} the row's time"
                statement = statement._replace(text=f"{statement.text}, {distance}")
            statements.append(statement)
        return statements

    def _values(self, column: str, rows: Batch, part: str = "") -> np.ndarray:
        return rows.features.numbers[self._layout.numbers.index((column, part))]

    def _of_context(self, column: str, rows: Batch, shown: Shown) -> list[Statement]:
        explained = [names.explain(column, value) for value in self._values(column, rows)]
        return [Statement(about, shown[about][row], text) for row, (about, text) in enumerate(explained)]

    def _of_peers(self, peer: PeerComparison, rows: Batch, shown: Shown) -> list[Statement]:
        columns, category = peer.number_columns(self._layout), peer.category_column(self._layout)
        quantity = " / ".join(columns)
        numbers = rows.features.numbers[[at for at in (peer.number, peer.divisor) if at is not None]]
        has_peers = peer.has_peers(rows)
        statements = []
        for row, distance in enumerate(peer.distances(rows)):
            own = numbers[:, row]
            if np.isnan(distance):  # the column that is missing, zero or infinite is the fact
                column = columns[np.argmin(np.isfinite(own) & (own != 0))]
                statements.append(self._of_input(column, shown[column][row]))
                continue
            text = f"{quantity} is {_multiple(distance) if peer.is_log else _difference(distance)} the usual"
            if peer.is_log and (own < 0).any():
                text += " size"
            if category is not None and has_peers[row]:
                level = shown[category][row]
                text += f" for {category} {level}" if level else f" where {value_text(category, level)}"
            value = shown[quantity][row] if peer.divisor is None else f"{float(own[0]) / float(own[1]):.6g}"
            statements.append(Statement(quantity, value, text))
        return statements


def rounded(number: float, digits: int = 3) -> str:
    """The number to so many significant digits, but with all of its whole part."""
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"


def _multiple(log_ratio: float) -> str:
    """Such as `11 times`, `20% above`, `35% below` or `1/40 of`."""
    with np.errstate(over="ignore"):
        ratio, inverse = np.exp([log_ratio, -log_ratio])
    if ratio >= 2:
        return f"{rounded(ratio, 2)} times"
    if inverse >= 5:
        return f"1/{rounded(round(inverse, 0), 2)} of"
    return f"{rounded(100 * abs(ratio - 1), 2)}% {'above' if ratio > 1 else 'below'}"


def _difference(distance: float) -> str:
    return f"{rounded(abs(distance), 2)} {'above' if distance > 0 else 'below'}"
