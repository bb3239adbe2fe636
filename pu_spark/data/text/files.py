"""Opens a file, which may be compressed, as text."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from pu_spark.core.errors import InputError

_ENDING = re.compile(r"(?i)\.(csv|tsv|tab|psv|txt|data?|(?P<json>jsonl?|ndjson))(\.(gz|bz2|zst|xz|zip))?$")


@dataclass(frozen=True)
class TextFile:
    path: Path  # local; may be a temporary copy whose name has no ending
    name: str  # as messages show it; its ending gives the format and the compression
    partition: Mapping[str, str | None] = field(default_factory=dict)  # from folders such as day=2027-01-31

    @property
    def is_json(self) -> bool:
        ending = _ENDING.search(self.name)
        return bool(ending and ending["json"])


def has_text_ending(name: str) -> bool:
    """Return whether a name ends as CSV, TSV or JSON Lines do, with or without compression."""
    return bool(_ENDING.search(name.rstrip("/")))


@contextmanager
def open_text(file: TextFile, encoding: str) -> Iterator[TextIO]:
    """Open the file with every kind of line end as a newline."""
    try:
        modified = file.path.stat().st_mtime_ns
        with file.path.open("rb") as raw, io.TextIOWrapper(_decompressed(raw, file.name), encoding) as text:
            yield text
        if file.path.stat().st_mtime_ns != modified:
            raise InputError(f"{file.name} changed while it was read. Run again once it is complete.")
    except UnicodeError as error:
        raise InputError(
            f"{file.name} is not {encoding.upper()} text ({getattr(error, 'reason', error)}). Save it as CSV UTF-8, or "
            "name its encoding, such as cp1252 or utf-16, in `csv.encoding` (`csv.list_encoding` for lists of ids)."
        ) from None
    # zipfile raises RuntimeError for a password, or a method that it lacks.
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _decompressed(raw: Any, name: str) -> Any:
    ending = name.lower().rpartition(".")[2]
    if ending == "zip":
        archive = zipfile.ZipFile(raw)
        members = [member for member in archive.namelist() if not re.search("/$|^__MACOSX/", member)]
        if len(members) != 1:
            raise InputError(f"{name} holds {len(members)} files, not one. Unpack it into a folder.")
        return archive.open(members[0])
    if ending == "zst":
        return pa.CompressedInputStream(raw, "zstd")
    openers: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
    return openers[ending](raw) if ending in openers else raw
