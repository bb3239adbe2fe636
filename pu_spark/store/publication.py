"""One run's writes. Each is one Delta commit, whose version is noted for the `runs` row."""

import datetime
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from pu_spark.store import model_format
from pu_spark.store.delta_store import DeltaStore
from pu_spark.store.outputs import on_date
from pu_spark.store.schemas import AUDIT_METRICS, schema_of

_MODEL_PART_BYTES = 8_000_000

Records = Iterable[dict[str, Any]]


class Publication:
    def __init__(self, store: DeltaStore, run_date: datetime.date, run_id: str) -> None:
        self.store = store
        self.run_date = run_date
        self.stamps = {"run_date": run_date, "run_id": run_id}
        self.versions: dict[str, int] = {}

    def write(self, table: str, rows: Records, replacing: str | None = None, ids: Iterable[pa.Field] = ()) -> None:
        """Add rows to a table, in the place of those that meet a condition. NaN becomes null."""
        plain = [{key: value for key, value in row.items() if value == value} | self.stamps for row in rows]
        self.versions[table] = self.store.write(table, pa.Table.from_pylist(plain, schema_of(table, ids)), replacing)

    def replace(self, table: str, rows: Records, ids: Iterable[pa.Field] = ()) -> None:
        """Put `rows` in the place of this date's."""
        spared = f" AND NOT {AUDIT_METRICS}" if table == "metrics" else ""
        self.write(table, rows, on_date(self.run_date) + spared, ids)

    def clear(self, table: str) -> None:
        if self.store.version(table) is not None:
            self.store.delete(table, on_date(self.run_date))

    def store_model(self, method: str, data: bytes) -> None:
        starts = range(0, len(data), _MODEL_PART_BYTES)
        common = {"method": method, "format_version": model_format.FORMAT_VERSION, "parts": len(starts)}
        rows = [common | {"part": part, "data": data[at : at + _MODEL_PART_BYTES]} for part, at in enumerate(starts)]
        self.write("models", rows)
