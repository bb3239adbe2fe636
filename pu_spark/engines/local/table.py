"""A table in memory, as Arrow arrays."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.contracts import Output, Result
from pu_spark.core.parcels import Parcel, Parcels, by_bucket
from pu_spark.data.arrow_values import plain_values, standardized, value_sizes
from pu_spark.data.ids import hash_keys, id_text, id_texts, spelled
from pu_spark.data.roles import Roles
from pu_spark.data.rows import Mark, Rows
from pu_spark.data.schema import Field, Schema, standard_type
from pu_spark.engines.interface import Found, Keep, Scorer, Selection, Size, Stratum, Table, repeated_keys
from pu_spark.engines.local.parcels import LocalParcels
from pu_spark.engines.local.results import output_arrays, query_arrow
from pu_spark.engines.local.threads import in_threads

_BATCH_ROWS = 16_384


class _Keys(NamedTuple):
    texts: pa.Table  # the `id_texts`
    keys: np.ndarray
    groups: np.ndarray


class LocalTable(Table):
    def __init__(self, schema: Schema, arrays: Iterable[pa.Array]) -> None:
        """`arrays` are standardized, and in the order of the schema."""
        self.schema = schema
        self.arrays = dict(zip(schema.names, arrays, strict=True))
        self._rows = len(next(iter(self.arrays.values()), []))
        self._hashed: dict[str, _Keys] = {}
        self._coded: dict[str, tuple[np.ndarray, list[str | None]]] = {}

    @classmethod
    def of(cls, rows: pa.Table, name: str) -> Self:
        pairs = zip(rows.column_names, rows.columns, strict=True)
        fields = [Field(own, standard_type(each.type), each.null_count == len(each)) for own, each in pairs]
        return cls(Schema(name, fields), map(standardized, rows.columns))

    def _keys(self, roles: Roles) -> _Keys:
        recipe = repr((roles.ids, roles.groups, roles.seed))
        if recipe not in self._hashed:
            texts = id_texts(pa.table({name: self.arrays[name] for name in roles.ids}))
            keys = groups = hash_keys([column.combine_chunks() for column in texts.columns], roles.seed)
            if roles.groups:
                names = [id_text(self.arrays[name]) for name in roles.groups]
                is_blank = [pc.binary_length(column).fill_null(0).to_numpy() == 0 for column in names]
                groups = np.where(np.any(is_blank, axis=0), keys, hash_keys(names, roles.seed))
            self._hashed[recipe] = _Keys(texts, keys, groups)
        return self._hashed[recipe]

    def _label_values(self, roles: Roles) -> tuple[np.ndarray, list[str | None]]:
        """Each row's position in a list of the distinct label values, and that list."""
        if roles.label is None:
            return np.zeros(self._rows, np.intp), [None]
        if roles.label not in self._coded:
            labels = self.arrays[roles.label]
            if pa.types.is_floating(labels.type):
                labels = pc.if_else(pc.is_nan(labels), None, labels)
            coded = labels.cast(pa.large_string()).dictionary_encode("encode")
            self._coded[roles.label] = coded.indices.to_numpy(), coded.dictionary.to_pylist()
        return self._coded[roles.label]

    def _matches(self, roles: Roles, ids: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of positions that hold the same id: in `ids`, and in the table. They rise in that order."""
        texts = self._keys(roles).texts
        wanted = ids.select(texts.column_names).append_column("wanted", pa.array(np.arange(len(ids))))
        numbered = texts.append_column("row", pa.array(np.arange(self._rows)))
        pairs = numbered.join(wanted, texts.column_names, join_type="inner")
        pairs = pairs.sort_by([("wanted", "ascending"), ("row", "ascending")])
        return pairs["wanted"].to_numpy(), pairs["row"].to_numpy()

    def _marks(self, selection: Selection) -> np.ndarray:
        marks = np.zeros(self._rows, np.int32)
        if selection.marks is not None:
            wanted, rows = self._matches(selection.roles, selection.marks)
            marks[rows] = selection.marks["marks"].to_numpy()[wanted]
        if selection.negative_labels:
            positions, values = self._label_values(selection.roles)
            marks[np.array([value in selection.negative_labels for value in values])[positions]] |= Mark.NEGATIVE.value
        return marks

    def _without_values(self, selection: Selection) -> Rows:
        """Every row, with no features yet."""
        hashed = self._keys(selection.roles)
        positions, values = self._label_values(selection.roles)
        numbered = selection.class_numbers
        numbers = np.array([numbered.get(value, numbered[None]) for value in values], np.int32)
        return Rows(hashed.keys, hashed.groups, numbers[positions], self._marks(selection), [])

    def _with_values(self, selection: Selection, everyone: Rows, chosen: np.ndarray | slice) -> Rows:
        values = []
        for column in [*selection.columns, *selection.roles.carried]:
            array = self.arrays[column.name]
            values.append(plain_values(array[chosen] if isinstance(chosen, slice) else array.take(chosen), column.kind))
        parts = (everyone.keys, everyone.groups, everyone.given, everyone.marks)
        keys, groups, given, marks = (part[chosen] for part in parts)
        return Rows(keys, groups, given, marks, values).carrying(selection.roles)

    def _each_batch(self, selection: Selection, work: Callable[[Rows], Result]) -> list[Result]:
        everyone = self._without_values(selection)
        batches = [slice(start, start + _BATCH_ROWS) for start in range(0, max(self._rows, 1), _BATCH_ROWS)]
        if len(batches) == 1:  # setting up threads takes longer than scoring a row
            return [work(self._with_values(selection, everyone, batches[0]))]
        return in_threads(lambda batch: work(self._with_values(selection, everyone, batch)), batches)

    def survey(self, selection: Selection, most: int) -> tuple[list[Stratum], list[Size]]:
        positions, values = self._label_values(selection.roles)
        marks = self._marks(selection)
        kinds_of_marks = int(marks.max(initial=0)) + 1
        cells = positions.astype(np.intp) * kinds_of_marks + marks
        lacks_id = np.any([column.is_null().to_numpy() for column in self._keys(selection.roles).texts.columns], axis=0)
        rows = np.bincount(cells)
        bad_ids = np.bincount(cells, lacks_id)
        strata = [
            Stratum(values[cell // kinds_of_marks], cell % kinds_of_marks, int(rows[cell]), int(bad_ids[cell]))
            for cell in np.flatnonzero(rows)[:most].tolist()
        ]
        lengths = [value_sizes(self.arrays[column.name], column.kind) for column in selection.columns]
        return strata, [Size(int(each.sum()), int(each.max(initial=0))) for each in lengths]

    def repeated_ids(self, roles: Roles, rows: int) -> list[str]:
        texts, keys, _ = self._keys(roles)
        suspects = texts.filter(np.isin(keys, repeated_keys(keys)))
        counted = suspects.group_by(texts.column_names).aggregate([([], "count_all")])
        return sorted(spelled(counted.filter(pc.field("count_all") > 1).select(texts.column_names)))

    def collect(self, selection: Selection, bounds: np.ndarray, keep: Keep | None = None) -> Rows:
        everyone = self._without_values(selection)
        is_drawn = everyone.keys.view(np.int64) <= bounds[everyone.given, everyone.marks]
        drawn = np.flatnonzero((everyone.given >= 0) & is_drawn)
        if keep and len(drawn):
            batches = np.split(drawn, range(_BATCH_ROWS, len(drawn), _BATCH_ROWS))
            masks = in_threads(lambda batch: keep(self._with_values(selection, everyone, batch)), batches)
            drawn = drawn[np.concatenate(masks)]
        return self._with_values(selection, everyone, drawn)

    def look_up(self, selection: Selection, ids: pa.Table, shown: Sequence[str] = ()) -> Found:
        positions, rows = self._matches(selection.roles, ids)
        found = self._with_values(selection, self._without_values(selection), rows)
        return Found(positions, found, pa.table({name: self.arrays[name].take(rows) for name in shown}))

    def total(self, selection: Selection, cells_of: Callable[[Rows], np.ndarray], cells: int) -> np.ndarray:
        counts = np.zeros(cells, np.int64)
        lock = threading.Lock()

        def add(rows: Rows) -> None:
            listed = cells_of(rows)
            with lock:
                np.add.at(counts, listed, 1)

        self._each_batch(selection, add)
        return counts

    def map(self, work: Callable[[int], Result], tasks: int) -> list[Result]:
        return in_threads(work, range(tasks))

    def score(self, selection: Selection, scorer: Scorer, outputs: Sequence[Output], classes: list[str]) -> Table:
        parts = self._each_batch(selection, scorer)
        label = selection.roles.label
        label_type = self.arrays[label].type if label else pa.null()
        columns = {name: self.arrays[name] for name in selection.roles.ids}
        for output in outputs:  # one at a time, so that the results are never held twice
            scores = {output.name: np.concatenate([part.pop(output.name) for part in parts])}
            (columns[output.name],) = output_arrays(scores, [output], classes, label_type)
        return LocalTable.of(pa.table(columns), "the results")

    def parcels(self, selection: Selection, pack: Callable[[Rows], Iterable[Parcel]], buckets: int) -> Parcels:
        return LocalParcels(chain.from_iterable(self._each_batch(selection, lambda rows: list(pack(rows)))))

    def with_numbers(self, roles: Roles, names: Sequence[str], numbers: Parcels, buckets: int) -> Table:
        keys = self._keys(roles).keys
        columns = {name: np.empty(self._rows, np.float32) for name in names}
        for bucket, rows in by_bucket(keys, buckets):
            for name, values in numbers.gather(bucket)[0].at(keys[rows], names).items():
                columns[name][rows] = values
        schema = Schema(self.schema.table, [*self.schema.fields, *(Field(name, pa.float32()) for name in names)])
        table = LocalTable(schema, [*self.arrays.values(), *map(pa.array, columns.values())])
        table._hashed = self._hashed
        return table

    def query(self, statement: str, columns: Mapping[str, str]) -> pa.Table:
        rows = pa.table({key: self.arrays[name] for key, name in columns.items()})
        return query_arrow(rows, statement, {key: key for key in columns})

    def with_rows(self, rows: pa.Table) -> Table:
        arrays = []
        for name, own in self.arrays.items():
            added = rows[name].combine_chunks() if name in rows.column_names else pa.nulls(len(rows), own.type)
            arrays.append(pa.concat_arrays([own, added.cast(own.type)]))
        return LocalTable(self.schema, arrays)

    def to_arrow(self) -> pa.Table:
        return pa.table(self.arrays)
