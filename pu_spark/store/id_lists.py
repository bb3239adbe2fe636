"""A list of ids, in whatever form a user has it."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pu_spark.core.contracts import log
from pu_spark.core.errors import InputError
from pu_spark.engines.reading import Schema
from pu_spark.store import text_files
from pu_spark.store.text_files import FileOptions, TextFile, Wanted


def for_pandas(positives: Any, ids: list[str], options: FileOptions | None = None) -> pd.DataFrame:
    """`options` are those of the input."""
    if isinstance(positives, str | PathLike):
        if text_files.is_text_file(positives):
            return _from_text(text_files.local_files(positives), ids, options)
        return _from_local_path(Path(positives).expanduser())
    if hasattr(positives, "toArrow"):
        return positives.toArrow().to_pandas(integer_object_nulls=True)
    if isinstance(positives, pd.DataFrame):
        return positives
    if not isinstance(positives, Iterable):
        raise InputError(f"`positives` must be a list of ids, a frame or a path, but is {positives!r}.")
    return pd.DataFrame(list(positives), columns=ids, dtype=object)


def for_spark(spark: Any, positives: Any, ids: list[str], options: FileOptions | None = None) -> Any:
    from pu_spark.store.inputs import open_table
    from pu_spark.store.text_files.on_spark import text_files_at

    if hasattr(positives, "toArrow"):
        return positives
    if isinstance(positives, str | PathLike):
        with text_files_at(spark, str(positives)) as files:
            if not files:
                return open_table(spark, str(positives)).frame
            positives = _from_text(files, ids, options)
    try:
        return spark.createDataFrame(pa.Table.from_pandas(for_pandas(positives, ids), preserve_index=False))
    except pa.ArrowException as error:
        raise InputError(f"`positives` must hold ids of one type: {error}") from None


def _from_local_path(path: Path) -> pd.DataFrame:
    if not path.exists():
        raise InputError(f"There is nothing at {path}, which `positives` names.")
    if (path / "_delta_log").exists():
        raise InputError(f"{path} is a Delta table, which takes Spark to read. Pass `positives` as a frame.")
    try:
        return pd.read_parquet(path)
    except pa.ArrowInvalid:
        raise InputError(f"{path}, which `positives` names, is not Parquet. Save a spreadsheet as CSV UTF-8.") from None


def _from_text(files: list[TextFile], ids: list[str], options: FileOptions | None) -> pd.DataFrame:
    """The id columns alone, as text. A single column needs no header."""
    options = (options or FileOptions()).for_lists()
    table = pa.concat_tables(text_files.typed_parts(files, options, Wanted(ids, only=()), log.warning))
    schema = Schema(files[0].name, [(name, "category", "string") for name in table.column_names])
    names = schema.find_ids(ids)
    if not len(table):
        raise InputError(f"The list of positives, {files[0].name}, is empty.")
    return table.select(names).rename_columns(ids).to_pandas()
