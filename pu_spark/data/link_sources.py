"""The config key `links`: one table of pairs, or several."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator

from pu_spark.core.errors import InputError, did_you_mean

_KEYS = ("input", "from", "to")


def link_sources(links: Any) -> list[dict[str, Any]]:
    """Each table of pairs as a mapping of `input`, `from` and `to`. The last two are None for its first two columns."""
    given = links if isinstance(links, list | tuple) else [] if links is None else [links]
    return [_source(each if isinstance(each, dict) else {"input": each}) for each in given]


def _source(given: dict[str, Any]) -> dict[str, Any]:
    for key in given:
        if key not in _KEYS:
            raise InputError(f"Unknown key '{key}' in `links`. {did_you_mean(str(key), _KEYS)}")
    source = {key: given.get(key) for key in _KEYS}
    if isinstance(source["input"], os.PathLike):
        source["input"] = os.fspath(source["input"])
    is_location = isinstance(source["input"], str) and source["input"]
    if not (is_location or hasattr(source["input"], "columns")):
        raise InputError(
            "Each entry of `links` is a table of pairs of ids, or a mapping of `input`, `from` and `to`, "
            f"but one has {source['input']!r:.80} as its table."
        )
    if (source["from"] is None) != (source["to"] is None):
        raise InputError("Give `links` both `from` and `to`, or neither to use its first two columns.")
    return source


LinkSources = Annotated[list[dict[str, str | None]], BeforeValidator(link_sources)]
