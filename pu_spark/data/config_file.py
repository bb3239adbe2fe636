"""A config's keys as YAML and `--set` give them. It loads no method, so that commands which fit nothing start fast."""

import datetime
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from pu_spark.core.errors import InputError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

# The keys whose values `--set` does not read as YAML.
_TEXT_KEYS = ("where", "input", "output", "positives", "negatives", "label", "time", "value")
_SETTING_NAME = re.compile(r"[\w.-]+")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _Loader(yaml.SafeLoader):
    """Keeps each value as it was typed, and refuses a repeated key.

    YAML would read the column `no` as false, the label `010` as 8 and the zone `+10:00` as 600.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Lists, mappings, None and text. Each config key turns the text into its own type."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # The line itself is not shown, because it may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " It holds a no-break space, which YAML does not take for a space." if "\\xa0" in ascii(text) else ""
        raise InputError(f"{origin} is not valid YAML at line {line}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not valid UTF-8 YAML: {str(error).splitlines()[0]}") from None


def with_numbers(value: Any) -> Any:
    """A method's parameters with numbers and booleans in place of their text, as scikit-learn needs them."""
    if isinstance(value, dict):
        return {with_numbers(key): with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_numbers(item) for item in value]
    if not isinstance(value, str):
        return value
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(value)
    return _BOOLEANS.get(value.casefold(), value)


def read_keys(source: ConfigSource, changes: Iterable[str] = ()) -> dict[str, Any]:
    """The keys of a YAML file or a mapping, after changes such as `method.trees=100`."""
    values: Any = source
    if not isinstance(source, Mapping):
        try:
            values = parse_yaml(Path(source).read_bytes(), str(source))
        except OSError as error:
            raise InputError(f"The config {source} cannot be read: {error.strerror}.") from None
        if not isinstance(values, dict):
            raise InputError(f"{source} must hold keys and values, at least `input`, `id`, `label` and `output`.")
    values = {str(key): value for key, value in values.items()}
    for number, change in enumerate(changes, 1):
        key, equals, text = (part.strip() for part in change.partition("="))
        if not equals or not (_SETTING_NAME.fullmatch(key) or key.startswith("csv.types.")):
            raise InputError(f"--set takes key=value, but --set number {number} is written otherwise.")
        if key.startswith("spark."):
            values["spark"] = spark_settings(values.get("spark") or {}) | {key: text}
        else:
            is_text = key in _TEXT_KEYS and text not in ("", "null")
            values = _with(values, key.split("."), text if is_text else parse_yaml(text, f"--set {key}"))
    values["method"] = with_numbers(values.get("method"))
    return {key: value for key, value in values.items() if value is not None}


def mapping_at(keys: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(value := keys.get(key, {}), dict):
        raise InputError(f"`{key}` must be a mapping of keys and values.")
    return {str(name): each for name, each in value.items()}


def spark_settings(settings: Any) -> dict[str, str]:
    """The config key `spark`, as text. No message shows a value, or what follows a name, as it may be a secret."""
    advice = "Give full names and plain values: `spark.driver.memory: 8g`."
    if not isinstance(settings, dict):
        raise InputError(f"`spark` must be a mapping. {advice}")
    for key, value in settings.items():
        name = re.split(r"[^\w.-]", str(key))[0]
        if name != key or not name.startswith("spark.") or not isinstance(value, str | int | float):
            raise InputError(f"'{name}' is not a Spark setting. {advice}")
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.items()}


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
