"""Finds the text files at a location, and opens them as text."""

import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO
from urllib.parse import unquote

from pu_spark.core.errors import InputError, listing
from pu_spark.store import locations

_TEXT_ENDING = re.compile(r"(?i)\.(csv|tsv|tab|psv|txt|data?|json|jsonl|ndjson)(\.gz)?$")
_JSON_ENDING = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.gz)?$")
_NOTE = re.compile(r"(?i)(readme|licen[cs]e)\b|desktop\.ini$|thumbs\.db$")
_HIDDEN = (".", "_", "~$")  # the last is Excel's lock on an open file


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str  # as messages show it
    folders: tuple[str, ...] = ()  # between the location and the file

    @property
    def is_json(self) -> bool:
        return bool(_JSON_ENDING.search(self.name))

    @property
    def partition(self) -> dict[str, str]:
        """The columns that Spark and Hive keep in folder names, such as day=2027-01-31."""
        pairs = [map(unquote, folder.split("=", 1)) for folder in self.folders if "=" in folder]
        return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}

    @contextmanager
    def opened(self, encoding: str) -> Iterator[TextIO]:
        """Every kind of line end reads as a newline."""
        opener = gzip.open if self.name.lower().endswith(".gz") else open
        try:
            before = self.path.stat()
            with opener(self.path, "rt", encoding=encoding) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
            if self.path.stat().st_mtime_ns != before.st_mtime_ns:
                raise InputError(f"{self.name} changed while it was read. Run again once it is complete.")
        except UnicodeError as error:
            raise self.not_in(encoding, getattr(error, "reason", str(error))) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is not a whole gzip file: {error}.") from None
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from None

    def not_in(self, encoding: str, reason: str) -> InputError:
        return InputError(
            f"{self.name} is not {encoding.upper()} text ({reason}). Save it as CSV UTF-8, or name its encoding, such "
            "as cp1252, utf-16 or gb18030, in `csv.encoding` (`csv.list_encoding` for positives and verdicts)."
        )


def has_text_ending(name: str) -> bool:
    return bool(_TEXT_ENDING.search(name.rstrip("/")))


def is_data(parts: tuple[str, ...]) -> bool:
    """Whether a path within a folder is part of the table."""
    return not any(part.startswith(_HIDDEN) and "=" not in part for part in parts) and not _NOTE.match(parts[-1])


def local_path(location: str | os.PathLike[str]) -> Path | None:
    return Path(path) if (path := locations.local_path(os.fspath(location))) else None


def _within(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if is_data(path.relative_to(folder).parts) and path.is_file())


def is_text_file(location: str | os.PathLike[str]) -> bool:
    """A local folder goes by what it holds, and anything else by its ending."""
    path = local_path(location)
    if path is None or not path.is_dir():
        return has_text_ending(name := os.fspath(location)) and not locations.could_be_catalog_name(name)
    if (path / "_delta_log").exists():
        return False
    holds_text = False
    for file in _within(path):
        if file.suffix.lower() in (".parquet", ".parq", ".pq"):
            return False
        holds_text = holds_text or has_text_ending(file.name)
    return holds_text


def local_files(location: str | os.PathLike[str]) -> list[TextFile]:
    """A file, the files under a folder, or those that match a pattern."""
    path = local_path(location)
    if path is None:
        shown = locations.without_secrets(os.fspath(location))
        raise InputError(f"{shown} is not on this machine, which takes Spark to read. Copy it here first.")
    if path.is_dir():
        files = [TextFile(file, str(file), file.relative_to(path).parts[:-1]) for file in sorted(_within(path))]
        check_all_text([file.name for file in files])
    else:
        found = [str(path)] if path.exists() else sorted(glob.glob(str(path)))
        files = [TextFile(Path(file), file) for file in found if os.path.isfile(file)]
    if not files:
        raise InputError(f"There is nothing at {path}. Paths count from the working directory.")
    return files


def check_all_text(names: list[str]) -> None:
    if others := [name for name in names if not has_text_ending(name)]:
        raise InputError(
            f"The folder also holds {listing(name.rpartition('/')[2] for name in others)}, which is not CSV, TSV or "
            "JSON Lines. Move that away, or choose files with a pattern such as folder/*.csv."
        )
