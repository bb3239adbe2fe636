"""A pandas frame as a source. No JVM starts; parallel work runs in threads, as kernels release the GIL."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numba import config as numba_config
from threadpoolctl import ThreadpoolController

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Output, Result, Scorer, Task
from pu_spark.core.errors import InputError
from pu_spark.engines import arrow_values
from pu_spark.engines.reading import Reading, Schema
from pu_spark.engines.table import Rows, Size, Stratum, Table, repeated_keys
from pu_spark.features.columns import Column
from pu_spark.features.encoder import Encoder

_BATCH_ROWS = 16_384


def _arrays(frame: pd.DataFrame, name: str) -> tuple[dict[str, pa.Array], Schema]:
    arrays = [(str(column), arrow_values.to_arrow(series)) for column, series in frame.items()]
    columns = [
        (column, None if array is None else arrow_values.kind_of(array.type), arrow_values.type_name(array))
        for column, array in arrays
    ]
    return dict(arrays), Schema(name, columns)


def _in_threads(work: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """Libraries get one thread each, as in a Spark task. OpenMP's limit must be set in every thread."""
    libraries = ThreadpoolController()
    openmp = libraries.select(user_api="openmp")
    pool = ThreadPoolExecutor(numba_config.NUMBA_NUM_THREADS, initializer=lambda: openmp.limit(limits=1))
    try:
        with libraries.limit(limits=1, user_api="blas"):
            return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


class PandasTable(Table):
    def __init__(
        self,
        frame: pd.DataFrame,
        reading: Reading,
        task: Task,
        positives: pd.DataFrame | None = None,
        encoder: Encoder | None = None,
        classes: list[str] | None = None,
        name: str = "the frame",
    ) -> None:
        self._index = frame.index
        named = {column.casefold() for column in [*reading.id, *reading.group]}
        levels = [level for level in frame.index.names if str(level).casefold() in named and level not in frame]
        self._frame = (frame.reset_index(levels) if levels else frame).rename(columns=str, copy=False)
        self._arrays, schema = _arrays(self._frame, name)
        super().__init__(schema, reading, task, positives is not None, encoder, classes)
        self._positives = positives
        self._ids = [arrow_values.id_text(self._arrays[column]) for column in self.roles.ids]

    @cached_property
    def _keys(self) -> np.ndarray:
        return arrow_values.hash_keys(self._ids, self.seed)

    @cached_property
    def _groups(self) -> np.ndarray:
        if not self.roles.groups:
            return self._keys
        texts = [arrow_values.group_text(self._arrays[column]) for column in self.roles.groups]
        return np.where(_any_null(texts), self._keys, arrow_values.hash_keys(texts, self.seed))

    @cached_property
    def _label_values(self) -> tuple[np.ndarray, list[str | None]]:
        """Each row's position in a list of the distinct label values."""
        if self.roles.label is None:
            return np.zeros(len(self._frame), np.intp), [None]
        coded = self._arrays[self.roles.label].cast(pa.large_string()).dictionary_encode("encode")
        return coded.indices.to_numpy().astype(np.intp), coded.dictionary.to_pylist()

    @cached_property
    def _listed_ids(self) -> pd.MultiIndex:
        assert self._positives is not None
        arrays, schema = _arrays(self._positives, "the list of positives")
        texts = []
        for column, listed in zip(self.roles.ids, schema.find_ids(self.roles.ids), strict=True):
            array = arrays[listed]
            if schema.kinds[listed] == "category" and self.schema.kinds[column] != "category":
                array = pc.replace_substring_regex(array, *self.WHOLE_NUMBER)
                try:
                    array = array.cast(self._arrays[column].type) if self._is_cast_from_text(column) else array
                except pa.ArrowInvalid as error:
                    raise InputError(f"The list of positives does not match the id '{column}': {error}") from None
            texts.append(arrow_values.id_text(array))
        return _index(texts)[~_any_null(texts)].unique()

    @cached_property
    def _is_listed(self) -> np.ndarray:
        if self._positives is None:
            return np.zeros(len(self._frame), bool)
        return _index(self._ids).isin(self._listed_ids)

    @cached_property
    def _labels(self) -> np.ndarray:
        positions, values = self._label_values
        numbers = np.array([self._labelling[0].get(value, 0) for value in values], np.int32)
        return np.where(self._is_listed, np.int32(1), numbers[positions])

    def _survey(self, sized: list[Column]) -> tuple[list[Stratum], list[Size]]:
        positions, values = self._label_values
        cells = 2 * positions + self._is_listed
        rows, bad_ids = np.bincount(cells), np.bincount(cells, _any_null(self._ids))
        strata = [
            Stratum(values[cell // 2], bool(cell % 2), False, int(rows[cell]), int(bad_ids[cell]))
            for cell in np.flatnonzero(rows)
        ]
        lengths = [arrow_values.sizes(self._arrays[self._supplier[column.name]], column.kind) for column in sized]
        return strata, [Size(int(each.sum()), int(each.max(initial=0))) for each in lengths]

    def _repeated_ids(self) -> list[str]:
        suspects = np.flatnonzero(np.isin(self._keys, repeated_keys(self._keys)))
        ids = _index([column.take(suspects) for column in self._ids])
        return _spelled(ids[ids.duplicated()].unique())

    def _absent_positives(self) -> tuple[int, list[str]]:
        found = _index([column.filter(self._is_listed) for column in self._ids])
        absent = self._listed_ids[~self._listed_ids.isin(found)]
        return len(absent), _spelled(absent.sort_values()[:5])

    def with_listed_rows(self) -> pd.DataFrame | None:
        if self._positives is None or not (names := self._own_row_columns(_arrays(self._positives, "`positives`")[1])):
            return None
        own = self._positives.rename(columns=str)[list(names.values())].set_axis(list(names), axis=1)
        own = own.astype({column: self._frame[column].dtype for column in self.roles.ids})
        both = self._frame.loc[self._is_listed, list(names)].merge(own[self.roles.ids].assign(__own=range(len(own))))
        shared = both.pop("__own").to_numpy()
        alike = (
            both.astype(str).to_numpy() == own.iloc[shared].astype(both.dtypes, errors="ignore").astype(str).to_numpy()
        ).all(axis=1)
        self._check_shared_ids(len(shared), alike.sum())
        return pd.concat([self._frame, own[~np.isin(np.arange(len(own)), shared)]], ignore_index=True)

    def _rows(self, columns: list[Column], rows: np.ndarray | slice) -> Rows:
        arrays = [self._arrays[self._supplier[column.name]] for column in columns]
        values = [
            arrow_values.plain_values(array.take(rows) if isinstance(rows, np.ndarray) else array[rows], column.kind)
            for array, column in zip(arrays, columns, strict=True)
        ]
        return Rows(self._keys[rows], self._groups[rows], self._labels[rows], values)

    def _collect(self, bounds: list[int]) -> Rows:
        chosen = (self._labels >= 0) & (self._keys.view(np.int64) <= np.array(bounds)[self._labels])
        return self._rows(self.columns, np.flatnonzero(chosen))

    def _each_batch(self, work: Callable[[Batch], Result]) -> list[Result]:
        encoder, _, _ = self.encoder, self._groups, self._labels  # computed once, before the threads start
        return _in_threads(
            lambda start: work(self._rows(encoder.columns, slice(start, start + _BATCH_ROWS)).encoded(encoder)),
            range(0, max(len(self._frame), 1), _BATCH_ROWS),
        )

    def total(self, cells_of: Callable[[Batch], np.ndarray], cells: int) -> np.ndarray:
        counts, lock = np.zeros(cells, np.int64), threading.Lock()

        def add(batch: Batch) -> None:
            listed = cells_of(batch)
            with lock:
                np.add.at(counts, listed, 1)

        self._each_batch(add)
        return counts

    def map(self, fit: Callable[[int], Result], tasks: int) -> list[Result]:
        return _in_threads(fit, range(tasks))

    def score(self, model: Scorer) -> pd.DataFrame:
        self.check_outputs([output.name for output in model.outputs])
        parts = self._each_batch(model.score)
        columns = {column: self._frame[column].array for column in self.roles.ids}
        for output in model.outputs:
            columns[output.name] = self._column(output, np.concatenate([part[output.name] for part in parts]))
        # An index that holds the id would make that name ambiguous in a merge.
        keeps_index = not set(self._index.names) & set(self.roles.ids)
        return pd.DataFrame(columns, index=self._index if keeps_index else None, copy=True)

    def _column(self, output: Output, values: np.ndarray) -> Any:
        if output.kind != "class":
            return values
        label = str(self.roles.label)
        classes = pa.array(self.classes).cast(self._arrays[label].type).to_pandas()
        dtype = self._frame[label].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = pd.CategoricalDtype([*dtype.categories, *classes[~classes.isin(dtype.categories)]], dtype.ordered)
        return classes.astype(dtype).reindex(values).array


def _any_null(columns: list[pa.Array]) -> np.ndarray:
    return np.any([column.is_null().to_numpy(zero_copy_only=False) for column in columns], axis=0)


def _index(columns: list[pa.Array]) -> pd.MultiIndex:
    coded = [column.dictionary_encode() for column in columns]
    return pd.MultiIndex(
        levels=[column.dictionary.to_numpy(zero_copy_only=False) for column in coded],
        codes=[column.indices.fill_null(-1).to_numpy() for column in coded],
        verify_integrity=False,
    )


def _spelled(ids: pd.MultiIndex) -> list[str]:
    return [", ".join(part.decode(errors="replace") for part in parts) for parts in ids]
