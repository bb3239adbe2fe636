"""Guesses a config from a table's first rows."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.core.journal import log
from pu_spark.data.config_file import mapping_at, read_keys, spark_settings
from pu_spark.data.labels import looks_like_pu_labels
from pu_spark.data.schema import kind_of
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.engines.choice import is_local_path, started

_ROWS = 200_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|no|nbr|number)$)|[a-z](I[Dd]|Number)$")
_LABEL_NAME = re.compile(r"(?i)label|target|fraud|confirm|positive|^(y|s|class)$")


def _first_rows(location: str, keys: dict[str, Any]) -> pa.Table:
    """The top of a table. A JVM starts only for a catalog table or a remote path."""
    options = TextOptions(**mapping_at(keys, "csv"))
    with started("local" if is_local_path(location) else "spark", spark_settings(keys.get("spark", {}))) as engine:
        return engine.open(location, options, TextColumns(features=()), log.warning, _ROWS).table.to_arrow()


class _Column:
    def __init__(self, name: str, values: pa.ChunkedArray) -> None:
        self.name = name
        self.kind = kind_of(values.type)
        is_plain = self.kind in ("number", "category") and not pa.types.is_null(values.type)
        distinct = pc.unique(values).drop_null() if is_plain else pa.array([], pa.string())
        self.values = distinct[:100].cast(pa.string()).to_pylist()
        has_fractions = pa.types.is_floating(values.type) and any("." in value for value in self.values)
        self.is_unique = len(distinct) == len(values) and not has_fractions
        self.is_binary = len(distinct) == 2 or (len(distinct) == 1 and values.null_count > 0)
        self.could_be_label = is_plain and len(distinct) <= 2 and looks_like_pu_labels(self.values)
        self.rarest = (
            min(pc.value_counts(values).to_pylist(), key=lambda pair: pair["counts"]) if self.is_binary else {}
        )
        words = [len(re.findall(r"[\u0e00-\u9fff]|\w+", value)) for value in self.values]
        self.is_text = self.kind == "category" and len(distinct) > 5 and sum(words) > 3.5 * len(words)


def _line(key: str, value: Any, comment: str, active: bool = True) -> str:
    """JSON is YAML, and quotes whatever a name holds."""
    line = f"{'' if active else '# '}{key}: {json.dumps(value, ensure_ascii=False)}"
    return f"{line:<44}  # {comment}" if comment else line


def _others(columns: list[_Column]) -> str:
    names = ", ".join(json.dumps(column.name, ensure_ascii=False) for column in columns[1:4])
    return f"; or {names}" if names else ""


def config_text(location: str, rows: pa.Table, keys: dict[str, Any]) -> str:
    """`keys` are what the user has already settled."""
    columns = [_Column(name, rows[at]) for at, name in enumerate(rows.column_names)]
    names = [column.name for column in columns]
    for name in (keys.get("id"), keys.get("label")):
        if isinstance(name, str) and name.casefold() not in map(str.casefold, names):
            raise InputError(f"Column '{name}' is not in {location}. {did_you_mean(name, names)}")
    ids = sorted((c for c in columns if c.is_unique and not c.is_text), key=lambda c: not _ID_NAME.search(c.name))
    labels = [c for c in columns if (c.could_be_label or c.is_binary) and _LABEL_NAME.search(c.name)]
    labels = labels or [c for c in columns if c.could_be_label and c.is_binary]
    labels.sort(key=lambda column: (not column.could_be_label, column.rarest.get("counts", 0)))
    guesses: dict[str, tuple[Any, str]] = {
        "input": (location, ""),
        "id": (None, "FILL IN: no column is unique. Name several that are unique together"),
        "label": (None, "FILL IN: the column that marks known positives, or give `positives`, a file of ids"),
    }
    if ids:
        guesses["id"] = ids[0].name, "unique and never null" + _others(ids)
    if labels:
        guesses["label"] = labels[0].name, "marks the known positives; all other rows are unlabeled" + _others(labels)
        if not labels[0].could_be_label and "label" not in keys:
            guesses["positive_label"] = str(labels[0].rarest["values"]), "the rarer of its two values"
    stem = re.sub(r"\W+", "_", location.rstrip("/").rpartition("/")[2].partition(".")[0]) or "job"
    guesses["output"] = f"out/{stem}", "a folder, a URI or a catalog schema"
    taken = {keys.get(key, guesses[key][0]) for key in ("id", "label") if not isinstance(keys.get(key), list)}
    features = [column for column in columns if column.name not in taken]
    if text := [column.name for column in features if column.is_text]:
        guesses["text"] = text, "split into words"
    if unusable := [c.name for c in features if c.kind is None or (c in ids and _ID_NAME.search(c.name))]:
        guesses["exclude"] = unusable, "other ids, and types that cannot be features"
    guesses |= {key: (value, "") for key, value in keys.items()}
    optional = {
        "method": ("pu_bagging", "or label_noise, to find wrong labels; `pu-spark methods` lists all"),
        "exclude": (["blocked"], "any column that is set after a case is confirmed"),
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
    if not len(rows := _first_rows(location, keys)):
        raise InputError(f"{location} has no rows.")
    text = config_text(location, rows, keys)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return text
