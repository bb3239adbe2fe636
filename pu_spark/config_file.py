"""A config's keys as YAML and `--set` give them. It loads no method, so that commands which fit nothing start fast."""

import datetime
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from pu_spark.core.errors import InputError

Source = str | os.PathLike[str] | Mapping[str, Any]


class _Loader(yaml.SafeLoader):
    """YAML lets the last of two equal keys win without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # The line itself is not shown, because it may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " It holds a no-break space, which YAML does not take for a space." * ("\\xa0" in ascii(text))
        raise InputError(f"{origin} is not valid YAML at line {line}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not valid UTF-8 YAML: {str(error).splitlines()[0]}") from None


def read_keys(source: Source, changes: Iterable[str] = ()) -> dict[str, Any]:
    """`source` is a YAML file or a mapping. Each change is `key=value`, such as `method.trees=100`."""
    values: Any = source
    if not isinstance(source, Mapping):
        try:
            values = parse_yaml(Path(source).read_bytes(), str(source))
        except OSError as error:
            raise InputError(f"The config {source} cannot be read: {error.strerror}.") from None
        if not isinstance(values, dict):
            raise InputError(f"{source} must hold keys and values, at least `input`, `id`, `label` and `output`.")
    values = {str(key): value for key, value in values.items()}
    for change in changes:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not equals:
            raise InputError(f"--set takes key=value, but got '{key}'.")
        if key.startswith("spark."):
            values["spark"] = {**(values.get("spark") or {}), key: text}
        else:
            is_text = key in ("where", "input", "output", "positives", "label") and text not in ("", "null")
            values = _with(values, key.split("."), text if is_text else parse_yaml(text, f"--set {key}"))
    return {key: value for key, value in values.items() if value is not None}


def mapping_at(keys: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(value := keys.get(key, {}), dict):
        raise InputError(f"`{key}` must be a mapping of keys and values.")
    return {str(name): each for name, each in value.items()}


def spark_settings(settings: Any) -> Any:
    for key, value in settings.items() if isinstance(settings, dict) else []:
        if not str(key).startswith("spark.") or not isinstance(value, str | int | float):
            raise InputError(
                f"'{key}' is not a Spark setting. Give full names and plain values: `spark.driver.memory: 8g`."
            )
        settings = settings | {key: str(value).lower() if isinstance(value, bool) else str(value)}
    return settings


def _with(mapping: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    if not isinstance(mapping, dict):
        mapping = {} if mapping is None else {"name": mapping}
    return {**mapping, path[0]: _with(mapping.get(path[0]), path[1:], value)}


def parse_date(value: str | datetime.date | None) -> datetime.date:
    """Today, when there is no value."""
    if value is None:
        return datetime.date.today()
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
            return datetime.date.fromisoformat(value)
    except ValueError:
        pass
    raise InputError(f"'{value}' is not a date. Write it as YYYY-MM-DD, such as 2027-01-31.")
