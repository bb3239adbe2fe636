"""Reads files as one table: copies their cells as text, chooses each column's type, and converts the cells."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.core.journal import Warn
from pu_spark.data.text.cells import LINE, FileCells, read_cells
from pu_spark.data.text.column_types import ColumnType, category, choose_type
from pu_spark.data.text.files import TextFile
from pu_spark.data.text.options import TextColumns, TextOptions, is_among, name_key
from pu_spark.data.text.profile import Profile, ValueProblem
from pu_spark.data.text.styles import Styles


def read_text(
    files: Sequence[TextFile], options: TextOptions, columns: TextColumns, warn: Warn, most_rows: int | None = None
) -> Iterator[pa.Table]:
    """Yield the files as one table, in at least one part, all of one schema. Every refusal comes before the first.

    With `most_rows`, only that many rows are read, and only they decide the types.
    """
    with tempfile.TemporaryDirectory(prefix="pu-spark-", ignore_cleanup_errors=True) as scratch:
        copies: list[FileCells] = []
        rows_left = sys.maxsize if most_rows is None else most_rows
        for file in files:
            if copy := read_cells(file, options, columns, warn, rows_left, Path(scratch)):
                copies.append(copy)
                rows_left -= len(copy.table)
            if copies and not rows_left:
                break
        if not copies:
            raise InputError(f"{files[0].name} is empty.")
        table = pa.concat_tables([copy.table for copy in copies], promote_options="default")
        profiles = _profiles(table, copies, options, columns, warn)
        _check_columns(copies, profiles, options, columns, warn)
        types = _choose_types(copies, profiles, options, columns, warn)
        for batch in table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]:
            yield pa.table({profiles[key].name: each.convert(batch[key]) for key, each in types.items()})


def _profiles(
    table: pa.Table, files: list[FileCells], options: TextOptions, columns: TextColumns, warn: Warn
) -> dict[str, Profile]:
    """Return the profile of each column that is kept, by its key."""
    given_texts = [name for name, given in options.types.items() if given == "text"]
    texts = [*columns.ids, *columns.groups, *columns.words, *columns.verbatim, *given_texts]
    profiles = {}
    for key in table.column_names[1:]:
        first = next(file for file in files if key in file.names)
        profile = Profile(first.names[key], table[key], is_among(key, texts))
        # A column with no name mostly holds row numbers. It stays if the caller names it, or knows no ids.
        is_wanted = is_among(key, [*columns.names, *options.types]) if key in first.unnamed else True
        if is_wanted or not (profile.is_empty or columns.ids):
            profiles[key] = profile
        elif not profile.is_empty and columns.matters(key):
            warn(f"A column has no name in the header, so it is not used. To use it, call it '{key}'.")
    return profiles


def _check_columns(
    files: list[FileCells], profiles: dict[str, Profile], options: TextOptions, columns: TextColumns, warn: Warn
) -> None:
    names = [profile.name for profile in profiles.values()]
    for name in options.types:
        if name_key(name) not in profiles:
            raise InputError(f"Column '{name}' of `csv.types` is not in {files[0].name}. {did_you_mean(name, names)}")
    gaps: dict[str, str] = {}
    for file in files:
        for name in (name for name in names if name_key(name) not in file.names):
            if is_among(name, columns.required):
                raise InputError(f"{file.name} lacks the column '{name}', which other files have. Add or rename it.")
            if columns.matters(name):
                gaps.setdefault(name, f"{file.name} lacks '{name}'.")
    if gaps:
        warn(f"Only some files have {listing(gaps)}, so the others get missing values. {next(iter(gaps.values()))}")


def _choose_types(
    files: list[FileCells], profiles: dict[str, Profile], options: TextOptions, columns: TextColumns, warn: Warn
) -> dict[str, ColumnType]:
    styles = Styles(files, profiles.values(), options)
    given = {name_key(name): type_name for name, type_name in options.types.items()}
    types: dict[str, ColumnType] = {}
    problems: dict[str, ValueProblem] = {}
    for key, profile in profiles.items():
        try:
            types[key] = choose_type(profile, given.get(key), columns, styles)
        except ValueProblem as problem:
            types[key] = category(profile)
            if columns.matters(key):
                problems[profile.name] = problem
    if problems:
        first, *others = problems
        more = f" Also in doubt: {listing(others, 10)}." if others else ""
        raise InputError(_explain(files, first, problems[first]) + more)
    for key, column in types.items():
        if column.warning and columns.matters(key):
            warn(_explain(files, profiles[key].name, column.warning))
    return types


def _explain(files: list[FileCells], name: str, problem: ValueProblem) -> str:
    """Return the problem's message, with the line that first holds its value."""
    for file in files:
        row = pc.index(file.column(name_key(name)), problem.value).as_py()
        if row >= 0 and problem.file in (None, file.name):
            break
    line = file.table[LINE][row].as_py()
    message = f"Column '{name}' holds {listing([problem.value])} on line {line} of {file.name}, {problem.explanation}"
    if row == 0 and not any(str(cells[0])[:1].isdigit() for cells in file.table.columns[1:]):
        message += f" If that line is the real header, set `csv.skip_rows: {line - 1}`."
    return message
