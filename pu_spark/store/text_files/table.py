"""Text files to one typed table. A first pass spools the cells to disk and surveys them, and a second converts them."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow import feather

from pu_spark.core.contracts import log
from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.features.columns import MAX_FEATURES
from pu_spark.store.text_files import column_types
from pu_spark.store.text_files.column_types import Doubt, Habits, Typed
from pu_spark.store.text_files.delimited import Delimited
from pu_spark.store.text_files.files import TextFile, local_files
from pu_spark.store.text_files.json_lines import JsonLines
from pu_spark.store.text_files.options import FileOptions, Wanted, among, folded
from pu_spark.store.text_files.survey import Survey

_MOST_COLUMNS = 2 * MAX_FEATURES  # leaves room for columns that are excluded

Warn = Callable[[str], None]


def read_text_table(
    location: str | os.PathLike[str],
    options: FileOptions | None = None,
    as_text: Collection[str] = (),
    *,
    only: Collection[str] | None = None,
    exclude: Collection[str] = (),
    warn: Warn = log.warning,
) -> pa.Table:
    """A local file or folder. Columns keep the file's spelling, and are found in any letter case.

    `as_text` columns are kept as written. Of the rest, only those in `only` (by default all) and not in `exclude`
    can cause a refusal or a warning; the others are text wherever their type is in doubt.
    """
    wanted = Wanted(as_text, only=None if only is None else tuple(only), exclude=exclude)
    return pa.concat_tables(typed_parts(local_files(location), options or FileOptions(), wanted, warn))


def typed_parts(files: list[TextFile], options: FileOptions, wanted: Wanted, warn: Warn) -> Iterator[pa.Table]:
    """At least one part, all of one schema. Every refusal comes before the first."""
    with (
        tempfile.TemporaryDirectory(prefix="pu-spark-") as scratch,
        duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database,
    ):
        database.execute("SET TimeZone = 'UTC'")
        cells = _Cells(options, wanted, warn, database, Path(scratch))
        for file in files:
            cells.add(file)
        if not cells.names:
            raise InputError(f"{files[0].name} is empty.")
        columns = cells.typed_columns()
        schema = pa.schema([(cells.names[key], column.type) for key, column in columns.items()])
        for path in cells.spooled:
            part = feather.read_table(path, memory_map=False)
            path.unlink()
            held = dict(zip(part.column_names, part.columns, strict=True))
            arrays = [
                column.convert(held[key].combine_chunks()) if key in held else pa.nulls(len(part), column.type)
                for key, column in columns.items()
            ]
            yield pa.Table.from_arrays(arrays, schema=schema)
        if not cells.spooled:
            yield schema.empty_table()


class _Cells:
    """Columns are keyed by folded name, which is how the files of a folder bind."""

    def __init__(
        self, options: FileOptions, wanted: Wanted, warn: Warn, database: duckdb.DuckDBPyConnection, scratch: Path
    ) -> None:
        self._options, self._wanted, self._warn = options, wanted, warn
        self._database, self._scratch = database, scratch
        self._given = {folded(name): type_ for name, type_ in options.types.items()}
        texts = [*wanted.as_text, *wanted.groups, *wanted.words]
        self._texts = {*map(folded, texts), *(key for key, type_ in self._given.items() if type_ == "text")}
        self._readers: list[Delimited | JsonLines] = []
        self._surveys: dict[str, Survey] = {}
        self.names: dict[str, str] = {}
        self.spooled: list[Path] = []

    def _survey(self, name: str) -> Survey:
        if (key := folded(name)) not in self._surveys:
            decimal, day_first = self._options.decimal, self._options.day_first
            ways = [decimal] if decimal else [".", ","], [True, False] if day_first is None else [day_first]
            self.names[key], self._surveys[key] = name, Survey(*ways, self._database)
        return self._surveys[key]

    def add(self, file: TextFile) -> None:
        options, wanted = self._options, self._wanted
        reader = JsonLines(file, options, wanted) if file.is_json else Delimited(file, options, wanted, self._warn)
        self._check_width(file, len(reader.names))
        for name in reader.names:
            self._survey(name)
        # A connection streams one result at a time, and the surveys need theirs meanwhile.
        with self._database.cursor() as cursor:
            for part in reader.parts(cursor, self._scratch):
                if not (rows := len(next(iter(part.values())))):
                    continue
                part |= {name: pa.repeat(text, rows) for name, text in file.partition.items() if not among(name, part)}
                self._check_width(file, len(part))
                for name, values in part.items():
                    self._survey(name).add(values, folded(name) in self._texts)
                self.spooled.append(self._scratch / f"{len(self.spooled)}.arrow")
                table = pa.table({folded(name): values for name, values in part.items()})
                feather.write_feather(table, self.spooled[-1], chunksize=rows)
        if reader.names:
            self._readers.append(reader)

    @staticmethod
    def _check_width(file: TextFile, columns: int) -> None:
        if columns > _MOST_COLUMNS:
            raise InputError(f"{file.name} has {columns:,} columns, and the limit for text is {_MOST_COLUMNS:,}.")

    def typed_columns(self) -> dict[str, Typed]:
        for name in self._options.types:
            if folded(name) not in self.names:
                hint = did_you_mean(name, self.names.values())
                raise InputError(f"Column '{name}' of `csv.types` is not in {self._readers[0].file.name}. {hint}")
        keys = self._kept()
        self._check_same_columns(keys)
        habits = Habits.of([self._surveys[key] for key in keys], {reader.separator for reader in self._readers})
        columns: dict[str, Typed] = {}
        doubts: dict[str, Doubt] = {}
        for key in keys:
            try:
                columns[key] = self._typed(key, habits)
            except Doubt as doubt:
                columns[key] = column_types.as_category(self._surveys[key])
                doubts |= {key: doubt} if self._wanted.matters(key) else {}
        if doubts:
            first, *others = doubts
            more = f" Also in doubt: {listing((self.names[key] for key in others), 10)}." if others else ""
            raise InputError(self._explain(first, doubts[first]) + more)
        for key, column in columns.items():
            if column.remark and self._wanted.matters(key):
                self._warn(self._explain(key, column.remark))
        return columns

    def _kept(self) -> list[str]:
        """A column with no name is mostly row numbers. It is kept for a caller who names it, or knows no names."""
        wanted, dropped = self._wanted, set()
        for name in sorted({name for reader in self._readers for name in reader.unnamed}):
            filled = self._surveys[folded(name)].filled
            if not among(name, [*wanted.names, *self._options.types]) and (wanted.as_text or not filled):
                dropped.add(folded(name))
                if filled and wanted.matters(name):
                    self._warn(f"A column has no name in the header, so it is not used. To use it, call it '{name}'.")
        return [key for key in self.names if key not in dropped]

    def _check_same_columns(self, keys: list[str]) -> None:
        """JSON leaves out keys with no value, but a header that lacks a column is from another table."""
        needed = [key for key in keys if self._wanted.matters(key)]
        for reader in self._readers:
            held = {*map(folded, [*reader.names, *reader.file.partition])}
            if not reader.file.is_json and (absent := [self.names[key] for key in needed if key not in held]):
                raise InputError(
                    f"{reader.file.name} lacks {listing(absent)}, which other files beside it have. "
                    "Give all files the same columns, or list those under `exclude`."
                )

    def _typed(self, key: str, habits: Habits) -> Typed:
        survey, wanted = self._surveys[key], self._wanted
        if among(key, [*wanted.as_text, *wanted.groups]):
            column_types.check_not_mangled(survey)
            return column_types.as_written() if among(key, wanted.as_text) else column_types.as_group(survey)
        if key in self._texts:
            return column_types.as_written() if key in self._given else column_types.as_category(survey)
        return column_types.typed(self.names[key], survey, habits, self._given.get(key))

    def _explain(self, key: str, doubt: Doubt) -> str:
        place = advice = ""
        for reader in self._readers:
            if line := reader.line_of(key, doubt.value):
                place, advice = f" on line {line} of {reader.file.name}", reader.second_header_advice(line)
                break
        found = f"Column '{self.names[key]}' holds {listing([doubt.value])}{place}, {doubt.what}."
        return f"{found} {advice or doubt.fix}".strip()
