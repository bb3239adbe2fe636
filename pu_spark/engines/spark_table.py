"""A Spark frame as a source. Counting, fitting and scoring run as pandas UDFs across its partitions."""

import operator
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Output, Result, Scorer, Task
from pu_spark.engines import udfs
from pu_spark.engines.labels import MAX_LABEL_VALUES
from pu_spark.engines.reading import Reading
from pu_spark.engines.spark_columns import Columns, hash_keys, id_text
from pu_spark.engines.table import Rows, Size, Stratum, Table, repeated_keys
from pu_spark.features.columns import ID_COMMENT, Column
from pu_spark.features.encoder import Encoder

_KEYS_ON_DRIVER, _KEYS_A_BUCKET = 16_000_000, 2_000_000
_PARTIAL_SUMS = 4
_SHOWN_CHARACTERS = 200


class SparkTable(Table):
    def __init__(
        self,
        frame: DataFrame,
        reading: Reading,
        task: Task,
        positives: DataFrame | None = None,
        encoder: Encoder | None = None,
        classes: list[str] | None = None,
        name: str = "the frame",
        confirmed: DataFrame | None = None,
    ) -> None:
        """`confirmed` holds the ids of more positives, which are not missed if the table has lost them."""
        self._columns = Columns(frame, name)
        super().__init__(self._columns.schema, reading, task, positives is not None, encoder, classes)
        self._ids = [self._columns.id_text(column) for column in self.roles.ids]
        self._key = hash_keys(self._ids, self.seed)
        label = self.roles.label
        self._label_text = F.lit(None).cast("string")
        if label is not None:
            value = self._columns[label]
            is_float = self.schema.types[label] in ("float", "double")
            self._label_text = (F.when(~F.isnan(value), value) if is_float else value).cast("string")
        self._frame, self._is_listed = self._columns.frame, F.lit(False)
        self._positives, self._is_confirmed = positives, F.lit(False)
        if positives is not None:
            self._list = self._listed_ids(positives, "listed")
            self._is_listed = self._joined(self._list)
        if confirmed is not None:
            self._is_confirmed = self._joined(self._listed_ids(confirmed, "confirmed"))

    def _joined(self, ids: DataFrame) -> SparkColumn:
        """Join a list of ids to the frame, and give the column that says whether a row is on it."""
        matches = [text == F.col(name) for text, name in zip(self._ids, ids.columns, strict=True)]
        self._frame = self._frame.join(F.broadcast(ids), matches, "left")
        return F.col(ids.columns[0]).isNotNull()

    def _listed_ids(self, positives: DataFrame, prefix: str) -> DataFrame:
        listed = Columns(positives, "the list of positives", "p")
        texts: list[SparkColumn] = []
        for column, name in zip(self.roles.ids, listed.schema.find_ids(self.roles.ids), strict=True):
            text = listed.id_text(name)
            if listed.schema.kinds[name] == "category" and self.schema.kinds[column] != "category":
                type_ = self._columns.types[column]
                text = F.regexp_replace(text, self.WHOLE_NUMBER[0], self.WHOLE_NUMBER[1].replace("\\", "$"))
                if self._is_cast_from_text(column):
                    text = F.coalesce(id_text(text.try_cast(type_), type_), text)
            texts.append(text.alias(f"{prefix}{len(texts)}"))
        return listed.frame.select(texts).dropna().distinct()

    @cached_property
    def _label(self) -> SparkColumn:
        return F.when(self._is_confirmed, 1).otherwise(self._given_label)

    @cached_property
    def _given_label(self) -> SparkColumn:
        numbers = self._labelling[0]
        unmarked = numbers.get(None, 0 if self.task == "pu" else -1)
        by_number: dict[int, list[str]] = {}
        for value, number in numbers.items():
            if value is not None and number != unmarked:
                by_number.setdefault(number, []).append(value)
        label = F.when(self._is_listed, 1)
        for number, values in by_number.items():
            label = label.when(self._label_text.isin(values), number)
        return label.otherwise(unmarked)

    @cached_property
    def _group(self) -> SparkColumn:
        texts = [F.nullif(self._columns.id_text(column), F.lit("")) for column in self.roles.groups]
        return F.when(_any_null(texts), self._key).otherwise(hash_keys(texts, self.seed))

    def _sent(self, columns: list[Column]) -> tuple[list[SparkColumn], udfs.Wire]:
        """What Spark hands to Python, and how to read it there."""
        wire = udfs.Wire.of(columns, bool(self.roles.groups))
        values = {
            position: self._columns.plain_values(self._supplier[column.name], column.kind)
            for position, column in enumerate(columns)
        }
        array = [F.array(*map(values.pop, wire.in_array))] if wire.in_array else []
        inputs = [self._key, self._label, *([self._group] if wire.grouped else []), *values.values(), *array]
        return [column.alias(f"in{position}") for position, column in enumerate(inputs)], wire

    def _survey(self, sized: list[Column]) -> tuple[list[Stratum], list[Size]]:
        sizes = [F.coalesce(self._columns.size(self._supplier[column.name], column.kind), F.lit(0)) for column in sized]
        found = (
            self._frame.groupBy(
                self._label_text.alias("label"), self._is_listed.alias("listed"), self._is_confirmed.alias("confirmed")
            )
            .agg(F.count("*"), F.count_if(_any_null(self._ids)), *map(F.sum, sizes), *map(F.max, sizes))
            .limit(MAX_LABEL_VALUES + 1)
            .collect()
        )
        figures = np.array([row[5:] for row in found], np.int64).reshape(len(found), 2, len(sized))
        totals, most = figures[:, 0].sum(axis=0), figures[:, 1].max(axis=0, initial=0)
        return [Stratum(*row[:5]) for row in found], [Size(*pair) for pair in zip(totals, most, strict=True)]

    def _repeated_ids(self) -> list[str]:
        """Hashes are cheaper to shuffle than ids, but two ids can share one, so the ids have the last word."""
        frame, key = self._columns.frame, F.xxhash64(*(self._columns[column] for column in self.roles.ids))
        candidates = frame.select(key.alias("key"))
        if self.rows > _KEYS_ON_DRIVER:
            packed = candidates.mapInPandas(
                udfs.key_packer(self.rows // _KEYS_A_BUCKET + 1), "bucket int, packed binary"
            )
            keys = (
                packed.groupBy("bucket")
                .applyInPandas(udfs.repeats_in_bucket, "key long")
                .toArrow()["key"][:100]
                .to_pylist()
            )
        else:
            keys = repeated_keys(candidates.toArrow()["key"].to_numpy()).tolist()
        if not keys:
            return []
        ids = frame.where(key.isin(keys)).groupBy(self._ids).count().where("count > 1").collect()
        return sorted(", ".join(row[:-1]) for row in ids)

    def _absent_positives(self) -> tuple[int, list[str]]:
        absent = self._list.count() - sum(stratum.rows for stratum in self._surveyed[0] if stratum.listed)
        if absent <= 0:
            return 0, []
        found = self._frame.where(self._is_listed).select(self._list.columns)
        examples = self._list.subtract(found).sort(self._list.columns).limit(5).collect()
        return absent, [", ".join(row) for row in examples]

    def with_listed_rows(self) -> DataFrame | None:
        listed = None if self._positives is None else Columns(self._positives, "`positives`", "p")
        if listed is None or not (names := self._own_row_columns(listed.schema)):
            return None
        own_values = {name: listed[names[name]].cast(self._columns.types[name]) for name in names}
        present = self._frame.where(self._is_listed)
        same_id = [self._columns[name] == own_values[name] for name in self.roles.ids]
        alike = reduce(operator.and_, [self._columns[name].eqNullSafe(own_values[name]) for name in names])
        self._check_shared_ids(*present.join(listed.frame, same_id).agg(F.count("*"), F.count_if(alike)).collect()[0])
        values = [own_values.get(name, F.lit(None)) for name in self.schema.names]
        return self._columns.frame.union(listed.frame.join(present, same_id, "anti").select(values)).toDF(
            *self.schema.names
        )

    def _collect(self, bounds: list[int]) -> Rows:
        bound = F.get(F.array(*(F.lit(each).cast("long") for each in bounds)), self._label)
        (inputs, wire), by_verdict = self._sent(self.columns), self._is_confirmed & (self._given_label == 0)
        arrow = self._frame.where(self._key <= bound).select(*inputs, by_verdict).toArrow()
        rows = wire.rows([column.to_pandas() for column in arrow.columns[:-1]])
        return replace(rows, by_verdict=arrow.columns[-1].to_numpy())

    def total(self, cells_of: Callable[[Batch], np.ndarray], cells: int) -> np.ndarray:
        inputs, wire = self._sent(self.encoder.columns)
        counter = udfs.counter(cells_of, cells, self.encoder, wire)
        by_partition = self._frame.select(inputs).mapInPandas(counter, "counts binary")
        # However many partitions there are, only a few sums reach the driver.
        few = by_partition.repartition(_PARTIAL_SUMS).mapInPandas(udfs.add_counts, "counts binary")
        return udfs.summed(few.toArrow()["counts"].to_pylist())

    def map(self, fit: Callable[[int], Result], tasks: int) -> list[Result]:
        done = self._frame.sparkSession.range(tasks).mapInPandas(udfs.fitter(fit), "task long, result binary").toArrow()
        results = [pickle.loads(result.as_buffer()) for result in done.sort_by("task")["result"]]
        for result in results:
            if isinstance(result, ValueError):
                raise result
        return results

    def score(self, model: Scorer) -> DataFrame:
        self.check_outputs([output.name for output in model.outputs])
        fields = ", ".join(f"{output.name} {output.kind.replace('class', 'int')}" for output in model.outputs)
        inputs, wire = self._sent(self.encoder.columns)
        scorer = udfs.scorer(model, self.encoder, wire)
        # Were it deterministic, a filter on its output would make Spark run it twice.
        udf = F.pandas_udf(scorer, fields).asNondeterministic()  # type: ignore[call-overload]
        ids = [self._columns[column] for column in self.roles.ids]
        scored = self._frame.select(*ids, udf(*inputs).alias("result"))
        return scored.select(
            *(
                column.alias(name, metadata={"comment": ID_COMMENT})
                for column, name in zip(ids, self.roles.ids, strict=True)
            ),
            *(
                self._output(output).alias(output.name, metadata={"comment": output.comment})
                for output in model.outputs
            ),
        )

    def _beside(self, rows: DataFrame) -> DataFrame:
        """`rows` begins with the id columns, under names that the table's own frame does not use."""
        same_id = [self._columns[own] == F.col(name) for own, name in zip(self.roles.ids, rows.columns, strict=False)]
        return self._frame.join(rows, same_id)

    def with_groups(self, rows: DataFrame) -> DataFrame:
        """Rows that begin with their ids, with their `group` added."""
        return self._beside(rows).select(*rows.columns, self._group.alias("group"))

    def look_up(self, rows: DataFrame, shown: list[str]) -> tuple[Batch, dict[str, list[str | None]]]:
        """A few rows, given by their ids and a `position` to sort by, and their values in `shown` as text."""
        inputs, wire = self._sent(self.encoder.columns)
        texts = [
            F.substring(self._columns[self._supplier[name]].cast("string"), 1, _SHOWN_CHARACTERS) for name in shown
        ]
        found = self._beside(F.broadcast(rows)).select(*inputs, F.array(*texts).alias("texts"), "position")
        arrow = found.toArrow().sort_by("position")
        batch = wire.rows([column.to_pandas() for column in arrow.columns[:-2]])
        by_row = arrow["texts"].to_pylist()
        return batch.encoded(self.encoder), {name: [row[at] for row in by_row] for at, name in enumerate(shown)}

    def _output(self, output: Output) -> SparkColumn:
        column = F.col("result")[output.name]
        if output.kind != "class":
            return column
        return F.get(F.array(*map(F.lit, self.classes)), column).cast(self._columns.types[str(self.roles.label)])


def _any_null(columns: list[SparkColumn]) -> SparkColumn:
    return reduce(operator.or_, [column.isNull() for column in columns])
