"""Whether local files suit the local engine, judged without reading them whole."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from pu_spark.data.files.listing import local_files, table_files
from pu_spark.data.text import TextColumns, TextOptions, has_text_ending
from pu_spark.engines.local.engine import LocalEngine, is_delta, local_footers

_SHARE_OF_MEMORY = 0.5
# A run's peak, from the size of the table in memory: reading holds it twice, and each row gets keys and results.
_COPIES = 2.5
_BYTES_A_ROW = 250
_BYTES_A_BYTE_OF_TEXT = 8
_COMPRESSION = 8
_SHORT_LINE = 20  # bytes; the rows of a text file are not counted
_ROWS_TO_MEASURE = 1000


def reason_against(paths: Mapping[str, int]) -> str | None:
    """Why these tables are better left to Spark, or None. Each path has the bytes that context adds to a row."""
    needed = 0.0
    for path, added in paths.items():
        if (size := _bytes_needed(path, added)) is None:
            return "an input has types that only Spark reads"
        needed += size
    return "the input may not fit in memory" if needed > _SHARE_OF_MEMORY * _memory() else None


def _bytes_needed(path: str, added: int) -> float | None:
    if is_delta(path):
        rows = _delta_rows(path)
    else:
        files = table_files(local_files(path), path)
        if has_text_ending(files[0].path):
            is_packed = files[0].path.lower().endswith((".gz", ".bz2", ".xz", ".zst", ".zip"))
            size = sum(file.size for file in files) * (_COMPRESSION if is_packed else 1)
            return size * (_BYTES_A_BYTE_OF_TEXT + added / _SHORT_LINE)
        footers = local_footers(files)
        has_own_types = any(_has_spark_types(footer.spark_schema or "") for footer in footers)
        rows = None if has_own_types else sum(footer.rows for footer in footers)
        path = max(files, key=lambda file: file.size).path
    if rows is None:
        return None
    if rows < _ROWS_TO_MEASURE:
        return 0
    head = LocalEngine().open(path, TextOptions(), TextColumns(), lambda _: None, _ROWS_TO_MEASURE).table.to_arrow()
    return rows * (_COPIES * head.nbytes / max(len(head), 1) + _BYTES_A_ROW + added)


def _has_spark_types(schema_json: str) -> bool:
    """Whether a schema holds ML vectors or intervals."""
    return '"type":"udt"' in schema_json or '"type":"interval' in schema_json


def _delta_rows(path: str) -> int | None:
    """None for a table that the deltalake package cannot read, or cannot count."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    with suppress(DeltaError):
        counts = pa.table(DeltaTable(Path(path).as_uri()).get_add_actions())["num_records"].to_pylist()
        return None if None in counts else sum(counts)
    return None


def _memory() -> int:
    """The machine's bytes of memory, or its container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)
