"""Simulated review queues, and how near their estimates come to the truth."""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from deltalake import DeltaTable

import pu_spark as pu
from pu_spark.review.audit import AuditPlan, Count

TOP, AUDIT, AUDITS = 100, 300, 200


def tables_of_run(frame: pd.DataFrame, tables: Sequence[str], **config: Any) -> list[pd.DataFrame]:
    """Some output tables of one local run on the frame."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(f"{folder}/in.parquet")
        pu.run({"input": f"{folder}/in.parquet", "output": f"{folder}/out", "engine": "local"} | config)
        return [DeltaTable(f"{folder}/out/{name}").to_pandas() for name in tables]


def queues(bands: np.ndarray, odds: np.ndarray, top: int = TOP) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each of many audits, its rows' positions, strata and chances. `bands` are the open rows', the top first."""
    random = np.random.default_rng(0)
    plan = AuditPlan.of(odds, np.bincount(bands[top:]), AUDIT)
    pools = [top + np.flatnonzero(plan.strata[bands[top:]] == stratum) for stratum in range(len(plan.rows))]
    strata = np.repeat(np.arange(len(pools) + 1), [top, *plan.draws])
    probabilities = np.append(1, plan.draws / plan.rows)[strata]
    for _ in range(AUDITS):
        drawn = [random.choice(pool, draws, replace=False) for pool, draws in zip(pools, plan.draws, strict=True)]
        yield np.concatenate([np.arange(top), *drawn]), strata, probabilities


def accuracy(estimates: Sequence[Count], truth: float) -> dict[str, float]:
    value, lower, upper = np.transpose(estimates)
    return {
        "covered": np.mean((lower <= truth) & (truth <= upper)),
        "median error": np.median(abs(value / truth - 1)),
        "width": np.median(upper - lower) / truth,
    }
