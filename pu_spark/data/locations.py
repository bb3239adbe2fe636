"""Tells a path from a catalog name."""

import os
import re

_NAME_PART = r"\w[\w-]*|`(?:[^`]|``)+`"
_CATALOG_NAME = re.compile(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART})){{0,2}}")
_FILE_ENDING = re.compile(
    r"(?i)\.(parquet|parq|pq|delta|csv|tsv|txt|json|jsonl|ndjson|gz|bz2|xz|zst|zip|xlsx?|orc|avro)$"
)


def could_be_catalog_name(location: str) -> bool:
    """By its spelling alone, so that a new folder never changes what a name means."""
    return bool(_CATALOG_NAME.fullmatch(location)) and not _FILE_ENDING.search(location)


def must_be_catalog_name(output: str) -> bool:
    """Only a single plain word may be either a schema or a folder."""
    return could_be_catalog_name(output) and ("." in output or "`" in output)


def name_parts(name: str) -> list[str]:
    return re.findall(_NAME_PART, name)


def holds_runs(output: str) -> bool:
    """Whether a folder on this machine is the output of a job."""
    return (path := local_path(output)) is not None and os.path.isdir(os.path.join(path, "runs", "_delta_log"))


def nearest_existing(path: str) -> str:
    """An absolute path itself, or the nearest of its parents that exists."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def is_uri(location: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+:/", location))


def absolute(path: str) -> str:
    """A path with no scheme is local, and relative to the working directory."""
    return path.rstrip("/") if is_uri(path) else os.path.abspath(os.path.expanduser(path))


def local_path(location: str) -> str | None:
    """None for a URI of another file system."""
    path = re.sub(r"^file:/+", "/", location)
    return None if is_uri(path) else absolute(path)
