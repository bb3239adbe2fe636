"""A job's validated config."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from pu_spark.core.contracts import Method
from pu_spark.core.errors import InputError
from pu_spark.core.settings import Settings
from pu_spark.data.config_file import ConfigSource, read_keys, spark_settings
from pu_spark.data.durations import Duration
from pu_spark.data.link_sources import LinkSources
from pu_spark.data.roles import Names, TableSettings
from pu_spark.data.text import TextOptions
from pu_spark.methods import DEFAULT_METHOD, method_from

Location = Annotated[
    str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value), Field(min_length=1)
]


class QueueSettings(Settings):
    """Which rows the review queue lists, and what it shows of them."""

    top: int = Field(100, ge=0, le=100_000)
    audit: int = Field(300, ge=0, le=100_000)
    show: Names = Field(default_factory=list, max_length=100)
    recent: Duration | None = None


class Config(TableSettings):
    input: Location
    output: Location
    positives: Location | None = None
    negatives: Location | None = None
    links: LinkSources = Field(default_factory=list)
    where: str | None = None
    engine: Literal["auto", "local", "spark"] = "auto"
    method: Annotated[Method, BeforeValidator(method_from), PlainSerializer(Method.describe)] = Field(
        default_factory=lambda: method_from(DEFAULT_METHOD)
    )
    csv: TextOptions = Field(default_factory=TextOptions)
    review: QueueSettings = Field(default_factory=QueueSettings)
    spark: Annotated[dict[str, str], BeforeValidator(spark_settings)] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _needs_labels(self) -> Self:
        if self.label is None and self.positives is None:
            raise InputError("Give `label`, a column of labels, or `positives`, a file or table of ids.")
        return self

    @model_validator(mode="after")
    def _recent_needs_time(self) -> Self:
        if self.review.recent is not None and self.time is None:
            raise InputError("`review.recent` needs `time`, the column that says when each row happened.")
        return self

    @model_validator(mode="after")
    def _where_needs_spark(self) -> Self:
        if self.engine == "local" and self.where:
            raise InputError("`where` is Spark SQL, which `engine: local` cannot run. Remove one of the two.")
        return self


def load_config(source: ConfigSource, changes: Iterable[str] = (), method: str | None = None) -> Config:
    """Read and validate a config. `changes` are as for `--set`, and `method` applies where the config names none."""
    values = read_keys(source, changes)
    if method and isinstance(chosen := values.get("method") or {}, dict):
        values["method"] = {"name": method, **chosen}
    return Config(**values)
