"""A run's row in `runs`."""

import datetime
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from pu_spark.core.journal import Journal
from pu_spark.core.secrets import spark_settings_without_secrets, without_secrets
from pu_spark.store.schemas import PROFILE_FORMAT, TABLE_FORMAT

_PACKAGES = ("pu-spark", "pyspark", "delta-spark", "deltalake", "numpy", "pandas", "pyarrow", "numba", "scikit-learn")


def new_run_id(started_at: datetime.datetime) -> str:
    return f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Record:
    """What a run tells of itself. One that fails knows only the first few."""

    started_at: datetime.datetime
    config: dict[str, Any]
    input: str
    model_run_id: str
    input_version: int | None = None
    row_counts: dict[str, int] = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)

    def row(self, journal: Journal, table_versions: dict[str, int], error: str | None = None) -> dict[str, Any]:
        config = self.config | {"spark": spark_settings_without_secrets(self.config["spark"])}
        return {
            "status": "succeeded" if error is None else "failed",
            "method": config["method"]["name"],
            "started_at": self.started_at,
            "finished_at": datetime.datetime.now(datetime.UTC),
            "config": json.dumps(without_secrets(config), ensure_ascii=False),
            "input": without_secrets(self.input),
            "input_version": self.input_version,
            "model_run_id": self.model_run_id,
            "row_counts": self.row_counts,
            "package_versions": _package_versions(),
            "stage_seconds": journal.stage_seconds,
            "warnings": without_secrets(journal.warnings),
            "error": error,
            "profile": json.dumps({"format": PROFILE_FORMAT} | self.profile, ensure_ascii=False),
            "table_versions": table_versions,
            "format_version": TABLE_FORMAT,
        }


def _package_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):  # a cluster may supply Spark or this package without metadata
            versions[package] = version(package)
    return versions
