"""Settles whether 1.234 has a fraction, and which day 01/02/2024 is."""

from collections.abc import Collection, Sequence
from typing import Any

from pu_spark.data.text.cells import FileCells
from pu_spark.data.text.options import TextOptions, name_key, type_option
from pu_spark.data.text.profile import STYLES, Profile, ValueProblem

_OPTIONS = {
    "number": "`csv.decimal` to the mark before the fraction: '.' or ','",
    "date": "`csv.day_first` to true for day/month/year, or to false for month/day/year",
}


class Styles:
    """The decimal marks and day orders of one table, whose columns can settle each other's."""

    def __init__(self, files: Sequence[FileCells], profiles: Collection[Profile], options: TextOptions) -> None:
        self._files = files
        self._given = {"number": options.decimal, "date": options.day_first}
        self._separators = {file.separator for file in files}
        # Only a column that holds nothing else speaks for the table.
        self._pure = {kind: [each for each in profiles if f"not a {kind}" not in each.examples] for kind in STYLES}
        self._proven = {kind: {style for each in self._pure[kind] for style in each.proofs[kind]} for kind in STYLES}
        self._files_may_differ = len(files) > 1 and (
            len(self._separators) > 1
            or any(len(styles) > 1 for styles in self._proven.values())
            or any(len(each.date_forms) > 1 for each in self._pure["date"])
        )

    def choose(self, kind: str, profile: Profile, forced: bool) -> tuple[Any, ValueProblem | None]:
        """Return the column's decimal mark or day order, and a warning if some values then become missing."""
        style = self._given[kind]
        proofs = profile.proofs[kind]
        as_kind = type_option(profile.name, kind)
        if style is None and len(proofs) == 2:
            first, second = proofs.values()
            advice = f"Correct one, or set {_OPTIONS[kind]}, and {as_kind} to drop the other kind."
            raise ValueProblem(second, f"but also '{first}'. {advice}")
        if style is None:
            self._check_each_file(kind, profile.name)
            style = next(iter(proofs), None)
        misfits = (value for other, value in proofs.items() if other != style)
        unreadable = profile.examples.get(f"not a {kind}") or next(misfits, None)
        if unreadable and not forced:
            advice = f"set {as_kind} to read such values as missing, or {type_option(profile.name, 'text')} for codes"
            raise ValueProblem(unreadable, f"which is no {kind} like the others. Correct it, or {advice}.")
        if style is None and (ambiguous := profile.examples.get(f"ambiguous {kind}")):
            style = self._style_of_table(kind, ambiguous)
        warning = ValueProblem(unreadable, "which is read as missing, as are any like it.") if unreadable else None
        return STYLES[kind][0] if style is None else style, warning

    def _check_each_file(self, kind: str, name: str) -> None:
        """Where files may be written differently, refuse one whose own values leave the column's style open."""
        if not self._files_may_differ:
            return
        for file in self._files:
            own = Profile(name, file.column(name_key(name)))
            if not own.proofs[kind] and (ambiguous := own.examples.get(f"ambiguous {kind}")):
                advice = f"The files are not all written alike. Save them alike, or set {_OPTIONS[kind]}."
                raise ValueProblem(ambiguous, f"which can be read in two ways. {advice}", file.name)

    def _style_of_table(self, kind: str, ambiguous: str) -> Any:
        """Return the style that another column proves and that none contradicts, or raise a ValueProblem."""
        styles = self._proven[kind]
        # Those who group thousands with points seldom separate cells with commas, or write JSON.
        if kind == "number" and self._separators <= {",", None} and "," not in styles and (styles or "." in ambiguous):
            return "."
        proof = "amount" if kind == "number" else f"full date with {'/' if '/' in ambiguous else '-'}"
        if len(styles) == 1 and any(each.proofs[kind] and proof in each.examples for each in self._pure[kind]):
            return next(iter(styles))
        raise ValueProblem(ambiguous, f"which can be read in two ways. Set {_OPTIONS[kind]}.")
