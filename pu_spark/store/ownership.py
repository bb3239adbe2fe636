"""Keeps a job's writes and `prune` away from tables and files that only share a name with the job's own.

An output may be a schema or a folder that already holds someone's `audits` or `models`.
"""

from collections.abc import Sequence
from pathlib import Path

from pu_spark.core.errors import InputError
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import TABLES, Outputs, PastRun
from pu_spark.store.schemas import RUN_COLUMNS

_ADVICE = "Move it away, or choose another `output`."


def check_own_tables(outputs: Outputs, runs: Sequence[PastRun]) -> None:
    """Refuse an output in which a table's name is taken. A table that one of these runs wrote needs no look."""
    written = {"runs"} if runs else set()
    written.update(*(run.table_versions for run in runs))
    for table in TABLES:
        if table not in written and _is_foreign(outputs, table):
            raise InputError(f"pu_spark did not write {outputs.store.address(table)}, and needs its name. {_ADVICE}")


def check_no_stray_files(outputs: Outputs) -> None:
    """Refuse to compact a local table whose folder holds other files, as Delta's vacuum would delete them."""
    for table in TABLES:
        stray = next((file for file in _files(outputs, table) if not _is_table_file(file)), None)
        if stray and outputs.store.version(table) is not None:
            raise InputError(f"{stray} is no part of the table '{table}', and pruning would delete it. Move it away.")


def _is_foreign(outputs: Outputs, table: str) -> bool:
    if (empty := outputs.store.read(View(table), most=0)) is not None:
        comments = {field.name: (field.metadata or {}).get(b"comment", b"").decode() for field in empty.schema}
        return not any(comments.get(name) == comment for name, _, comment in RUN_COLUMNS)
    # A run that was killed in its first write leaves a table's files with no table, beside the lock that it took.
    was_begun = bool(outputs.folder) and Path(str(outputs.folder), ".lock").exists()
    return any(not (was_begun and _is_table_file(file)) for file in _files(outputs, table))


def _files(outputs: Outputs, table: str) -> list[Path]:
    """The files in a local table's folder, less the hidden ones, which Delta leaves alone."""
    if not outputs.folder:
        return []
    folder = Path(outputs.store.address(table))
    found = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in found if not any(step.startswith((".", "_")) for step in path.relative_to(folder).parts)]


def _is_table_file(file: Path) -> bool:
    return file.name.startswith(("part-", "deletion_vector_"))
