"""Tells a path from a catalog name, and keeps credentials out of what is shown."""

import os
import re
from typing import Any

_CATALOG_NAME = re.compile(r"(?:\w+|`(?:[^`]|``)+`)(?:\.(?:\w+|`(?:[^`]|``)+`)){0,2}")
_FILE_ENDING = re.compile(r"(?i)\.(parquet|parq|pq|delta|csv|tsv|txt|json|jsonl|ndjson|gz|xlsx?|orc|avro)$")
_SECRET_KEY = re.compile(r"(?i)secret|password|passwd|token|credential|(access|account|api|private)[._-]?key|\.sas\b")
_HARMLESS_SETTING = re.compile(r"\.(master|memory|memoryOverhead|cores|instances|partitions|enabled|timeZone)$")
# A user and password before the host, or a query string, which is where signed addresses keep their token.
_SECRET_IN_URI = re.compile(
    r"(?<=://)[^/\s:@]*:\S*(?=@)|(?<=https://)[^/\s@]+(?=@)|(?<=[?&;])"
    r"((?i:[\w-]*(?:sig|signature|token|password|pwd|key|secret|credential)|x-amz-[\w-]+)=)[^\s&;'\"]+"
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


def is_connect(spark: Any) -> bool:
    """Over Spark Connect, a plain path is on the server's disk."""
    return ".connect." in type(spark).__module__


def spark_path(path: str) -> str:
    """Names the local file system outright, because a cluster's default may be another."""
    return absolute(path) if is_uri(path) else "file:" + absolute(path)


def without_wildcards(path: str) -> str:
    """Spark reads a path as a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def spark_settings_without_secrets(settings: dict[str, str]) -> dict[str, str]:
    """Any setting can carry a secret, such as a proxy password among Java options, so few values are shown."""
    return {key: value if _HARMLESS_SETTING.search(key) else "***" for key, value in settings.items()}


def without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "***" if _SECRET_KEY.search(key) else without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    return _SECRET_IN_URI.sub(lambda match: f"{match[1] or ''}***", value) if isinstance(value, str) else value
