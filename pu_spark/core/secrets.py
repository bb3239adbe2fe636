"""Keeps credentials out of logs, messages and tables."""

import re
from typing import Any

_SECRET_KEY = re.compile(r"(?i)secret|password|passwd|token|credential|(access|account|api|private)[._-]?key|\.sas\b")
_HARMLESS_SETTING = re.compile(r"\.(master|memory|memoryOverhead|cores|instances|partitions|enabled|timeZone)$")
# A user and password before the host, or a query string, which is where signed addresses keep their token.
_SECRET_IN_URI = re.compile(
    r"(?<=://)[^/\s:@]*:\S*(?=@)|(?<=https://)[^/\s@]+(?=@)|(?<=[?&;])"
    r"((?i:[\w-]*(?:sig|signature|token|password|pwd|key|secret|credential)|x-amz-[\w-]+)=)[^\s&;'\"]+"
)


def spark_settings_without_secrets(settings: dict[str, str]) -> dict[str, str]:
    """Any setting can carry a secret, such as a proxy password among Java options, so few values are shown."""
    return {key: value if _HARMLESS_SETTING.search(key) else "***" for key, value in settings.items()}


def without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "***" if _SECRET_KEY.search(key) else without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    return _SECRET_IN_URI.sub(lambda match: f"{match[1] or ''}***", value) if isinstance(value, str) else value


def first_line(error: BaseException) -> str:
    """What went wrong, in one line, without secrets or the plan and stack that Spark appends."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # colour codes
    text = re.sub(r"\s*↳\s*", ": ", text)  # deltalake lists its causes so
    lines = [line.strip() for line in text.splitlines() if line.strip()] or [type(error).__name__]
    if type(error).__name__ == "PythonException":  # a Spark worker's traceback, which ends with the cause
        lines = lines[-1:]
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith(("Caused by: ", ": "))]
    cause = causes[-1] if causes else lines[0]
    return without_secrets(cause.lstrip(": ").split(" SQLSTATE")[0][:600])
