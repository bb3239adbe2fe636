"""A run's row in `runs`, filled in as the run goes."""

import datetime
import json
import secrets
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pu_spark.config import Config
from pu_spark.core.stages import Stages
from pu_spark.store import locations
from pu_spark.store.schemas import TABLE_FORMAT

_PACKAGES = ("pu-spark", "pyspark", "delta-spark", "deltalake", "numpy", "pandas", "pyarrow", "numba", "scikit-learn")


class Record:
    def __init__(self, config: Config, date: datetime.date, stages: Stages) -> None:
        self.run_date, self.stages = date, stages
        self.started_at = datetime.datetime.now(datetime.UTC)
        self.run_id = self.model_run_id = f"{self.started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self.config = config.model_dump(mode="json")
        self.config["spark"] = locations.spark_settings_without_secrets(self.config["spark"])
        self.input: str = locations.without_secrets(config.input)
        self.input_version: int | None = None
        self.row_counts: dict[str, int] = {}
        self.warnings: list[str] = []
        self.profile: dict[str, Any] = {}

    @property
    def method(self) -> str:
        return self.config["method"]["name"]

    def row(self, table_versions: dict[str, int], error: str | None) -> dict[str, Any]:
        return {
            "status": "succeeded" if error is None else "failed",
            "method": self.method,
            "started_at": self.started_at,
            "finished_at": datetime.datetime.now(datetime.UTC),
            "config": json.dumps(locations.without_secrets(self.config), ensure_ascii=False),
            "input": self.input,
            "input_version": self.input_version,
            "model_run_id": self.model_run_id,
            "row_counts": self.row_counts,
            "package_versions": _package_versions(),
            "stage_seconds": self.stages.seconds,
            "warnings": locations.without_secrets(self.warnings),
            "error": error,
            "profile": json.dumps(self.profile, ensure_ascii=False),
            "table_versions": table_versions,
            "format_version": TABLE_FORMAT,
        }


def _package_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):  # a cluster may supply Spark or this package without metadata
            versions[package] = version(package)
    return versions
