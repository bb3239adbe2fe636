"""Writes a commented config, guessed from a table's first rows."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from pu_spark.cli.guesses import (
    ColumnFacts,
    entity_candidates,
    id_candidates,
    label_candidates,
    leaking_columns,
    likeliest_group,
    time_candidates,
)
from pu_spark.core.errors import InputError, did_you_mean, listing
from pu_spark.core.journal import log
from pu_spark.data.config import Config
from pu_spark.data.config_file import mapping_at, read_keys, spark_settings
from pu_spark.data.roles import as_names
from pu_spark.data.schema import kind_of
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.data.text.options import is_among
from pu_spark.engines.choice import is_local_path, started

FILL_IN = "FILL IN"  # marks a key that could not be guessed
_ROWS = 200_000
_TIME_COMMENT = "when each row happened; the newest rows, not yet labeled, are only scored"

Guesses = dict[str, tuple[Any, str]]  # each key's value, and a comment on it


def _first_rows(location: str, keys: dict[str, Any]) -> pa.Table:
    """The top of a table. A JVM starts only for a catalog table or a remote path."""
    options = TextOptions(**mapping_at(keys, "csv"))
    with started("local" if is_local_path(location) else "spark", spark_settings(keys.get("spark", {}))) as engine:
        return engine.open(location, options, TextColumns(features=()), log.warning, _ROWS).table.to_arrow()


def _line(key: str, value: Any, comment: str, active: bool = True) -> str:
    """JSON is YAML, and quotes whatever a name holds."""
    line = f"{'' if active else '# '}{key}: {json.dumps(value, ensure_ascii=False)}"
    return f"{line:<44}  # {comment}" if comment else line


def _others(columns: list[ColumnFacts]) -> str:
    names = ", ".join(json.dumps(column.name, ensure_ascii=False) for column in columns[1:4])
    return f"; or {names}" if names else ""


def _main_keys(location: str, columns: list[ColumnFacts], settled: dict[str, Any]) -> Guesses:
    """The four keys that every job needs."""
    guesses: Guesses = {
        "input": (location, ""),
        "id": (None, f"{FILL_IN}: no column is unique. Name several that are unique together, or add a row number"),
        "label": (None, f"{FILL_IN}: the column that marks known positives, or give `positives`, a file of ids"),
    }
    if ids := id_candidates(columns):
        guesses["id"] = ids[0].name, "unique and never null" + _others(ids)
    if labels := label_candidates(columns):
        guesses["label"] = labels[0].name, "marks the known positives; all other rows are unlabeled" + _others(labels)
        if not labels[0].holds_pu_labels and "label" not in settled:
            guesses["positive_label"] = str(labels[0].rarest["values"]), "the rarer of its two values"
    stem = re.sub(r"\W+", "_", location.rstrip("/").rpartition("/")[2].partition(".")[0]) or "job"
    return guesses | {"output": (f"out/{stem}", "a folder, a URI or a catalog schema")}


def _column_keys(columns: list[ColumnFacts], keys: dict[str, Any]) -> Guesses:
    """How to read the columns other than the id and the label, which `keys` give."""
    label = next((column for column in columns if is_among(column.name, as_names(keys["label"]))), None)
    taken = [name for key in ("id", "label", "exclude") for name in as_names(keys.get(key))]
    features = [column for column in columns if not is_among(column.name, taken)]
    guesses: Guesses = {}
    if text := [column.name for column in features if column.is_text]:
        guesses["text"] = text, "split into words"
    if (times := time_candidates(features)) and times[0].is_named_like_event:
        guesses["time"] = times[0].name, _TIME_COMMENT + _others(times)
    if entities := entity_candidates(features):
        guesses["entities"] = [column.name for column in entities], "rows that share a value are judged together"
    if label and (group := likeliest_group(entities, label, keys.get("positive_label"))):
        guesses["group"] = group.name, "its rows are confirmed together, so they are held out together"
    unusable = [column.name for column in features if kind_of(column.values.type) is None]
    unusable += [column.name for column in features if column.is_other_id]
    if unusable:
        guesses["exclude"] = unusable, "other ids, and types that cannot be features"
    return guesses


def _values(guesses: Guesses) -> dict[str, Any]:
    return {key: value for key, (value, _) in guesses.items()}


def config_text(location: str, rows: pa.Table, settled: dict[str, Any]) -> str:
    """A commented config for a table that begins with these rows. `settled` are the keys that the user gave."""
    names = rows.column_names
    for name in (*as_names(settled.get("id")), *as_names(settled.get("label"))):
        if not is_among(name, names):
            raise InputError(f"Column '{name}' is not in {location}. {did_you_mean(name, names)}")
    columns = [ColumnFacts.of(name, values) for name, values in zip(names, rows.columns, strict=True)]
    given: Guesses = {key: (value, "") for key, value in settled.items()}
    guesses = _main_keys(location, columns, settled) | given
    guesses |= _column_keys(columns, _values(guesses)) | given
    times = [column.name for column in time_candidates(columns)]
    leaks = [] if "method" in settled else leaking_columns(rows, _values(guesses))
    if "time" not in guesses and (clocks := [name for name in times if name in leaks]):
        guesses["time"] = clocks[0], _TIME_COMMENT
        leaks = leaking_columns(rows, _values(guesses))
    if leaks:
        excluded = as_names(_values(guesses).get("exclude"))
        guesses["exclude"] = [*excluded, *leaks], f"the leak check would stop at {listing(leaks)}"
    optional = {
        "method": ("pu_bagging", "or label_noise, to find wrong labels; `pu-spark methods` lists all"),
        "exclude": (["blocked"], "any column that is set after a case is confirmed"),
        "time": (times[0] if times else "created_at", _TIME_COMMENT),
        "label_delay": ("30d", "with `time`: how long a case takes to be confirmed; estimated when absent"),
        "negatives": ("cleared.csv", "ids that were checked and cleared"),
        "value": ("amount", "what a row is worth if it is positive, to order the queue by"),
        "entities": (["device_id"], "columns whose shared values tie rows together"),
        "links": ("transfers.parquet", "pairs of row ids"),
        "group": ("customer_id", "rows that are held out together, and listed once"),
        "where": ("snapshot_date = :run_date", "for a table that holds many nights"),
        "review": ({"top": 100, "audit": 300}, "the size of the review queue"),
    }
    lines = [f"# Guessed from {len(rows):,} rows. Features are all columns but the id, the label and those excluded."]
    lines += [_line(key, *guess) for key, guess in guesses.items()]
    return "\n".join([*lines, "", *(_line(key, *optional[key], False) for key in optional if key not in guesses), ""])


def write_config(location: str, path: Path, changes: Iterable[str]) -> str:
    if path.exists():
        raise InputError(f"{path} exists already. Name another file with --out.")
    keys = read_keys({}, changes)
    if unknown := [key for key in keys if key not in Config.model_fields]:
        raise InputError(f"There is no key '{unknown[0]}'. {did_you_mean(unknown[0], Config.model_fields)}")
    if not len(rows := _first_rows(location, keys)):
        raise InputError(f"{location} has no rows.")
    text = config_text(location, rows, keys)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return text
