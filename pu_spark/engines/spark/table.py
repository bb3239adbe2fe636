"""A Spark frame as a table. Counting, fitting and scoring run as pandas UDFs across its partitions."""

import operator
import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Self, cast

import numpy as np
import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, IntegralType, NullType, StringType

from pu_spark.core.contracts import Output, Result
from pu_spark.core.errors import InputError
from pu_spark.core.parcels import Parcel, Parcels
from pu_spark.core.secrets import first_line
from pu_spark.data.roles import Roles
from pu_spark.data.rows import Mark, Rows
from pu_spark.data.schema import Field, Schema
from pu_spark.engines.interface import Found, Keep, Scorer, Selection, Size, Stratum, Table, repeated_keys
from pu_spark.engines.spark import columns, udfs
from pu_spark.engines.spark.parcels import SparkParcels
from pu_spark.engines.spark.versions import is_bad_value, to_arrow
from pu_spark.features.columns import ID_COMMENT

_KEYS_ON_DRIVER = 16_000_000
_KEYS_A_BUCKET = 2_000_000
_PARTIAL_SUMS = 4
_IDS_IN_FILTER = 2_000


class SparkTable(Table):
    """Inside, columns go by position (c0, c1 and so on), because UDFs break on dots, backticks and case twins."""

    keeps_columns = False  # whether `score` hands back all of the frame's columns, and not the ids alone

    def __init__(self, frame: DataFrame, schema: Schema, is_filtered: bool = False) -> None:
        self.frame = frame
        self.schema = schema
        self._is_filtered = is_filtered
        self._positional = frame.toDF(*(f"c{position}" for position in range(len(schema.names))))
        self._fields = dict(zip(schema.names, self._positional.schema.fields, strict=True))

    @classmethod
    def of(cls, frame: DataFrame, name: str) -> Self:
        types = [(field.name, columns.arrow_type(field.dataType)) for field in frame.schema]
        return cls(frame, Schema(name, (Field(column, type_, type_ == pa.null()) for column, type_ in types)))

    def column(self, name: str) -> Column:
        return F.col(self._fields[name].name)

    def select(self, *chosen: Column) -> DataFrame:
        return self._positional.select(*chosen)

    def _typed(self, name: str) -> tuple[Column, DataType]:
        return self.column(name), self._fields[name].dataType

    def _id_texts(self, roles: Roles) -> list[Column]:
        return [columns.id_text(*self._typed(name)) for name in roles.ids]

    def _key(self, roles: Roles) -> Column:
        return columns.hash_keys(self._id_texts(roles), roles.seed)

    def _group(self, roles: Roles) -> Column:
        texts = [F.nullif(columns.id_text(*self._typed(name)), F.lit("")) for name in roles.groups]
        return F.when(_any_null(texts), self._key(roles)).otherwise(columns.hash_keys(texts, roles.seed))

    def _label_text(self, roles: Roles) -> Column:
        if roles.label is None:
            return F.lit(None).cast("string")
        label = self.column(roles.label)
        is_float = pa.types.is_floating(self.schema[roles.label].type)
        return (F.when(~F.isnan(label), label) if is_float else label).cast("string")

    def _joined(self, frame: DataFrame, roles: Roles, ids: pa.Table, how: str) -> DataFrame:
        """`frame` with the other columns of a small table that begins with `id_texts`."""
        names = ids.column_names[: len(roles.ids)]
        matches = [text.cast("binary") == F.col(name) for text, name in zip(self._id_texts(roles), names, strict=True)]
        return frame.join(F.broadcast(columns.frame_of(frame.sparkSession, ids)), matches, how).drop(*names)

    def _marked(self, selection: Selection) -> DataFrame:
        if selection.marks is None:
            marked = self._positional.withColumn("marks", F.lit(0))
        else:
            marked = self._joined(self._positional, selection.roles, selection.marks, "left").fillna({"marks": 0})
        if selection.negative_labels:
            is_negative = self._label_text(selection.roles).isin(list(selection.negative_labels))
            negative = F.when(is_negative, Mark.NEGATIVE.value).otherwise(0)
            marked = marked.withColumn("marks", F.col("marks").bitwiseOR(negative))
        return marked

    def _class_number(self, selection: Selection) -> Column:
        return columns.class_number(self._label_text(selection.roles), selection.class_numbers)

    def _sent(self, selection: Selection) -> tuple[list[Column], udfs.Wire]:
        """What Spark hands to Python of a marked frame, and how to read it there."""
        roles = selection.roles
        wire = udfs.Wire.of(selection.columns, roles, selection.has_marks)
        values = {
            position: columns.plain_values(*self._typed(column.name), column.kind)
            for position, column in enumerate([*selection.columns, *roles.carried])
        }
        array = [F.array(*map(values.pop, wire.in_array))] if wire.in_array else []
        inputs = [self._key(roles), self._class_number(selection)]
        inputs += [self._group(roles)] if roles.groups else []
        inputs += [F.col("marks")] if wire.has_marks else []
        inputs += [*values.values(), *array]
        return [column.alias(f"in{position}") for position, column in enumerate(inputs)], wire

    def survey(self, selection: Selection, most: int) -> tuple[list[Stratum], list[Size]]:
        roles = selection.roles
        sizes = [columns.value_size(*self._typed(column.name), column.kind) for column in selection.columns]
        strata = self._marked(selection).groupBy(self._label_text(roles).alias("label"), "marks")
        bad_ids = F.count_if(_any_null(self._id_texts(roles)))
        try:
            found = strata.agg(F.count("*"), bad_ids, *map(F.sum, sizes), *map(F.max, sizes)).limit(most).collect()
        except (PySparkException, Py4JJavaError) as error:
            # A condition that parses can still fail on the rows, and is then the only cast or arithmetic that can.
            if not (self._is_filtered and is_bad_value(error)):
                raise
            raise InputError(f"`where` fails on the input: {first_line(error)}") from None
        figures = np.array([row[4:] for row in found], np.int64).reshape(len(found), 2, len(sizes))
        totals = figures[:, 0].sum(axis=0)
        largest = figures[:, 1].max(axis=0, initial=0)
        return [Stratum(*row[:4]) for row in found], [Size(*pair) for pair in zip(totals, largest, strict=True)]

    def repeated_ids(self, roles: Roles, rows: int) -> list[str]:
        """Hashes are cheaper to shuffle than ids, but two ids can share one, so the ids have the last word."""
        key = F.xxhash64(*map(self.column, roles.ids))
        keys = self.select(key.alias("key"))
        if rows > _KEYS_ON_DRIVER:
            packed = keys.mapInPandas(udfs.key_packer(rows // _KEYS_A_BUCKET + 1), "bucket int, packed binary")
            repeats = packed.groupBy("bucket").applyInPandas(udfs.repeats_in_bucket, "key long")
            suspects = to_arrow(repeats)["key"][:100].to_pylist()
        else:
            suspects = repeated_keys(to_arrow(keys)["key"].to_numpy()).tolist()
        if not suspects:
            return []
        counted = self._positional.where(key.isin(suspects)).groupBy(self._id_texts(roles)).count()
        return sorted(", ".join(row[:-1]) for row in counted.where("count > 1").collect())

    def _is_within(self, selection: Selection, bounds: np.ndarray) -> Column:
        cell = self._class_number(selection) * bounds.shape[1] + F.col("marks")
        bound = F.get(F.expr(f"array({', '.join(f'{each}L' for each in bounds.flat)})"), cell)
        return self._key(selection.roles) <= bound

    def collect(self, selection: Selection, bounds: np.ndarray, keep: Keep | None = None) -> Rows:
        inputs, wire = self._sent(selection)
        drawn = self._marked(selection).where(self._is_within(selection, bounds)).select(inputs)
        if keep:
            drawn = drawn.mapInArrow(udfs.screen(keep, wire), drawn.schema)
        return wire.rows_of_arrow(to_arrow(drawn).columns)

    def _may_be_among(self, roles: Roles, ids: pa.Table) -> Column:
        """A quick test of a whole-number id, by which Parquet can also skip the parts that hold none of a few ids."""
        field = self._fields[roles.ids[0]]
        if not isinstance(field.dataType, IntegralType) or len(ids) > _IDS_IN_FILTER:
            return F.lit(True)
        numbers = [int(text) for text in ids.column(0).to_pylist() if text and re.fullmatch(rb"-?\d{1,19}", text)]
        listed = ", ".join(f"{number}L" for number in numbers if -(2**63) <= number < 2**63)
        return F.expr(f"{field.name} IN ({listed})") if listed else F.lit(False)

    def look_up(self, selection: Selection, ids: pa.Table, shown: Sequence[str] = ()) -> Found:
        numbered = ids.append_column("position", pa.array(np.arange(len(ids))))
        inputs, wire = self._sent(selection)
        values = [columns.as_array(*self._typed(name)).alias(f"shown{at}") for at, name in enumerate(shown)]
        likely = self._marked(selection).where(self._may_be_among(selection.roles, ids))
        joined = self._joined(likely, selection.roles, numbered, "inner")
        found = to_arrow(joined.select(*inputs, *values, "position")).sort_by("position")
        rows = wire.rows_of_arrow(found.columns[: len(inputs)])
        return Found(found["position"].to_numpy(), rows, pa.table(found.columns[len(inputs) : -1], list(shown)))

    def total(self, selection: Selection, cells_of: Callable[[Rows], np.ndarray], cells: int) -> np.ndarray:
        inputs, wire = self._sent(selection)
        counter = udfs.counter(cells_of, cells, wire)
        return self._summed(self._marked(selection).select(inputs).mapInPandas(counter, "counts binary"))

    @staticmethod
    def _summed(by_partition: DataFrame) -> np.ndarray:
        """However many partitions there are, only a few sums reach the driver."""
        few = by_partition.repartition(_PARTIAL_SUMS).mapInPandas(udfs.add_counts, "counts binary")
        return udfs.summed(to_arrow(few)["counts"].to_pylist())

    def map(self, work: Callable[[int], Result], tasks: int) -> list[Result]:
        done = to_arrow(self.frame.sparkSession.range(tasks).mapInPandas(udfs.worker(work), "task long, result binary"))
        results = [pickle.loads(result.as_buffer()) for result in done.sort_by("task")["result"]]
        for result in results:
            if isinstance(result, ValueError):
                raise result
        return results

    def _scored(self, selection: Selection, scorer: Scorer, outputs: Sequence[Output]) -> DataFrame:
        """The id columns, and the outputs in a struct called `result`."""
        fields = ", ".join(f"{output.name} {output.kind.replace('class', 'int')}" for output in outputs)
        inputs, wire = self._sent(selection)
        # Were it deterministic, a filter on its output would make Spark run it twice.
        udf = F.pandas_udf(udfs.scorer(scorer, wire), fields).asNondeterministic()  # type: ignore[call-overload]
        kept = map(F.col, self._positional.columns) if self.keeps_columns else map(self.column, selection.roles.ids)
        return self._marked(selection).select(*kept, udf(*inputs).alias("result"))

    def score(self, selection: Selection, scorer: Scorer, outputs: Sequence[Output], classes: list[str]) -> Table:
        ids = selection.roles.ids
        scored = self._scored(selection, scorer, outputs)
        named = [self.column(name).alias(name, metadata={"comment": ID_COMMENT}) for name in ids]
        if self.keeps_columns:
            named = [
                F.col(at).alias(name) for at, name in zip(self._positional.columns, self.schema.names, strict=True)
            ]
        for output in outputs:
            values = F.col("result")[output.name]
            if output.kind == "class":
                label_type = self._fields[str(selection.roles.label)].dataType
                if isinstance(label_type, NullType):
                    label_type = StringType()
                values = F.get(F.array(*map(F.lit, classes)), values).cast(label_type)
            named.append(values.alias(output.name, metadata={"comment": output.comment}))
        results = ScoredTable.of(scored.select(named), "the results")
        results.scoring = Scoring(self, selection, scorer, outputs, classes)
        return results

    def rows_and_ids(self, selection: Selection) -> tuple[DataFrame, udfs.Wire]:
        """A frame of what the wire reads, and then the id columns."""
        inputs, wire = self._sent(selection)
        return self._marked(selection).select(*inputs, *map(self.column, selection.roles.ids)), wire

    def parcels(self, selection: Selection, pack: Callable[[Rows], Iterable[Parcel]], buckets: int) -> Parcels:
        inputs, wire = self._sent(selection)
        return SparkParcels.of(self._marked(selection).select(inputs), wire, pack, buckets)

    def with_numbers(self, roles: Roles, names: Sequence[str], numbers: Parcels, buckets: int) -> Table:
        from pu_spark.engines.spark.widened import WidenedTable

        return WidenedTable(self, names, cast(SparkParcels, numbers), buckets)

    def query(self, statement: str, columns: Mapping[str, str]) -> pa.Table:
        rows = self.select(*(self.column(name).alias(key) for key, name in columns.items()))
        # Spark makes a view of the rows and drops it, and with it the cache of any frame that equals the view.
        return to_arrow(self.frame.sparkSession.sql(statement, rows=rows.where("true")))

    def _with_plain_arrays(self) -> DataFrame:
        return self.select(*(columns.as_array(*self._typed(name)) for name in self.schema.names))

    def with_rows(self, rows: pa.Table) -> Table:
        own = self._with_plain_arrays()
        added = SparkTable.of(columns.frame_of(self.frame.sparkSession, rows), "`positives`")
        values = [
            (added.column(name) if name in rows.column_names else F.lit(None)).cast(field.dataType)
            for name, field in zip(self.schema.names, own.schema, strict=True)
        ]
        return SparkTable(own.union(added.select(*values)).toDF(*self.schema.names), self.schema)

    def to_arrow(self) -> pa.Table:
        plain = self._with_plain_arrays().toDF(*self._positional.columns)
        return to_arrow(plain).rename_columns(self.schema.names)


class Scoring(NamedTuple):
    """A table, and the arguments of its `score`."""

    source: SparkTable
    selection: Selection
    scorer: Scorer
    outputs: Sequence[Output]
    classes: list[str]


class ScoredTable(SparkTable):
    """Results that are yet to be worked out."""

    scoring: Scoring


def _any_null(texts: list[Column]) -> Column:
    return reduce(operator.or_, [text.isNull() for text in texts])
