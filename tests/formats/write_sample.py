"""Writes a small job's tables in today's format: python -m tests.formats.write_sample

Run it once for each new format version, and commit the folder. Never rewrite a folder that has been released.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

import pu_spark as pu
from pu_spark.data.text import TextOptions
from pu_spark.demo import synthetic_accounts
from pu_spark.job.verdicts import record_verdicts
from pu_spark.store.direct_store import DirectStore
from pu_spark.store.outputs import Outputs
from pu_spark.store.schemas import TABLE_FORMAT
from tests.stored import read

KEYS = {"id": "account_id", "label": "confirmed_fraud", "text": "last_message"}
JOB = KEYS | {"input": "accounts.parquet", "output": "./tables", "review": {"top": 10, "audit": 40}}


def write_tables(accounts, truth):
    """Two nights of the default method, the first with its audit answered, after a night each of DPS and 1-DNF."""
    pu.run(JOB | {"label": "segment", "method": {"name": "dps", "trees": 10}}, "2026-12-30")
    pu.run(JOB | {"method": "one_dnf", "seed": 1}, "2026-12-31", replace=True)  # so that its audit is its own
    pu.run(JOB | {"method": {"trees": 50}}, "2027-01-01", force=True)
    queue = read("tables/review_queue").query("run_id == run_id.max()")
    verdicts = np.where(truth[queue.account_id], "positive", "negative")
    queue[["account_id"]].assign(verdict=verdicts).to_csv("verdicts.csv", index=False)
    record_verdicts(Outputs(DirectStore("./tables")), "verdicts.csv", TextOptions())
    pu.run(JOB | {"method": {"trees": 50}}, "2027-01-02")


if __name__ == "__main__":
    target = Path(__file__).parent / f"tables-{TABLE_FORMAT}"
    accounts = synthetic_accounts(6000).sort_values("truly_fraud", kind="stable")[-600:].sort_values("account_id")
    truth = accounts.pop("truly_fraud").set_axis(accounts.account_id)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        accounts.to_parquet("accounts.parquet", index=False)
        write_tables(accounts, truth)
        shutil.copytree(folder, target, ignore=shutil.ignore_patterns(".*", "reports"))
