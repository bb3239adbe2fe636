"""Lengths of time, as a config writes them: `30d`, `12h`, `2w`."""

import datetime
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer

from pu_spark.features.columns import DAY

_UNITS = {"h": 3_600, "hour": 3_600, "d": DAY, "day": DAY, "w": 7 * DAY, "week": 7 * DAY}
_LONGEST = datetime.timedelta(days=36_500)


def _parsed(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return value
    if str(value) == "0":
        return datetime.timedelta(0)
    match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?(h|d|w|hour|day|week)s?", str(value).strip().casefold())
    if not match:
        raise ValueError(f"should be a number of hours, days or weeks, such as 12h, 30d or 2w, but is {value!r}.")
    return datetime.timedelta(seconds=float(match[1]) * _UNITS[match[2]])


def _spelled(duration: datetime.timedelta) -> str:
    hours = duration.total_seconds() / 3_600
    number, unit = (hours, "h") if hours % 24 else (hours / 24, "d")
    return f"{number:.6f}".rstrip("0").removesuffix(".") + unit


Duration = Annotated[
    datetime.timedelta,
    Field(ge=datetime.timedelta(0), le=_LONGEST),
    BeforeValidator(_parsed),
    PlainSerializer(_spelled, when_used="json"),
]
