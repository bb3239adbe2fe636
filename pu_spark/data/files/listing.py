"""Which files at a location belong to its table."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from pu_spark.core.errors import InputError, listing
from pu_spark.core.secrets import without_secrets
from pu_spark.data.text import TextFile, has_text_ending

_NOTE = re.compile(r"(?i)(readme|licen[cs]e|notice)(\.txt)?|.*\.(md|rst)|desktop\.ini|thumbs\.db|.*_\$folder\$")
_HIDDEN = (".", "_", "~$")  # the last is Excel's lock on an open file


@dataclass(frozen=True)
class DataFile:
    path: str  # absolute, or a URI
    size: int
    modified: int
    within: tuple[str, ...] = ()  # the folders between the table's own and the file, and last the file's name

    @property
    def name(self) -> str:
        """What messages call the file."""
        return without_secrets(self.path)

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that Spark and Hive keep in folder names, such as day=2027-01-31."""
        pairs = [map(unquote, folder.split("=", 1)) for folder in self.within[:-1] if "=" in folder]
        return {name: None if value in ("", "__HIVE_DEFAULT_PARTITION__") else value for name, value in pairs}

    def as_text_file(self, local_copy: Path | None = None) -> TextFile:
        return TextFile(local_copy or Path(self.path), self.name, self.partition)


def is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN) and not (name.startswith("_") and "=" in name)


def local_files(path: str) -> list[DataFile]:
    """A file, everything under a folder, or what matches a pattern. A path that exists is never read as a pattern."""
    return list(_under(Path(path), ())) if os.path.exists(path) else [*_matching(path)]


def _matching(pattern: str) -> Iterator[DataFile]:
    """Each file once, though `**` matches both a folder and what it holds."""
    found: dict[str, DataFile] = {}
    fixed = len(fixed_steps(Path(pattern).parts))
    for match in map(Path, sorted(glob.glob(pattern, recursive=True))):
        within = match.parts[fixed:]
        if not any(map(is_hidden, within)):
            found |= {file.path: file for file in _under(match, within)}
    return iter(found.values())


def fixed_steps(steps: Iterable[str]) -> list[str]:
    """The names along a pattern before its first wildcard. They lead to the table's own folder."""
    return list(takewhile(lambda step: not re.search(r"[*?\[{]", step), steps))


def _under(path: Path, within: tuple[str, ...]) -> Iterator[DataFile]:
    try:
        if not path.is_dir():
            status = path.stat()
            yield DataFile(str(path), status.st_size, status.st_mtime_ns, within)
            return
        children = sorted(path.iterdir())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if (path / "_delta_log").is_dir():
        raise InputError(f"{path} is a Delta table, which cannot be read as plain files. Name that folder alone.")
    for child in children:
        if not is_hidden(child.name):
            yield from _under(child, (*within, child.name))


def table_files(found: Iterable[DataFile], location: str) -> list[DataFile]:
    """The files that hold rows, without the notes beside them. Either all are text or none is."""
    files = [file for file in found if not (file.within and _NOTE.fullmatch(file.within[-1]))]
    files = [file for file in files if file.size or "." in file.path.rpartition("/")[2]]  # Hive leaves empty ones
    if not files:
        raise InputError(f"There is nothing at {without_secrets(location)}. Paths count from the working directory.")
    texts = [file.name for file in files if has_text_ending(file.path)]
    others = [file.name for file in files if not has_text_ending(file.path)]
    if texts and others:
        raise InputError(
            f"The folder holds both text, such as {listing([texts[0].rpartition('/')[2]])}, and other files, such as "
            f"{listing([others[0].rpartition('/')[2]])}. Move one kind away, or use a pattern such as folder/*.csv."
        )
    return files


def check_unchanged(before: Iterable[DataFile], now: Iterable[DataFile], table: str) -> None:
    """Refuse files that were rewritten or removed since they were listed. New ones do no harm, as none is read."""
    if changed := sorted(file.path.rpartition("/")[2] for file in set(before) - set(now)):
        raise InputError(
            f"{table} changed during the run: {listing(changed)} was rewritten or removed. "
            "Run again once it is complete, or keep it in Delta, which a run can pin."
        )
