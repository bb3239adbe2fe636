"""Tells a path from a catalog name."""

import os
import re

_CATALOG_NAME = re.compile(r"(?:\w+|`(?:[^`]|``)+`)(?:\.(?:\w+|`(?:[^`]|``)+`)){0,2}")
_FILE_ENDING = re.compile(
    r"(?i)\.(parquet|parq|pq|delta|csv|tsv|txt|json|jsonl|ndjson|gz|bz2|xz|zst|zip|xlsx?|orc|avro)$"
)


def could_be_catalog_name(location: str) -> bool:
    return (
        bool(_CATALOG_NAME.fullmatch(location)) and not _FILE_ENDING.search(location) and not os.path.exists(location)
    )


def is_uri(location: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+:/", location))


def absolute(path: str) -> str:
    """A path with no scheme is local, and relative to the working directory."""
    return path.rstrip("/") if is_uri(path) else os.path.abspath(os.path.expanduser(path))


def local_path(location: str) -> str | None:
    """None for a URI of another file system."""
    path = re.sub(r"^file:/+", "/", location)
    return None if is_uri(path) else absolute(path)
