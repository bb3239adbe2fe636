"""Runs the nightly job on the synthetic accounts, and shows what it found."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pu_spark.cli import terminal
from pu_spark.core.errors import InputError
from pu_spark.data.config import load_config
from pu_spark.data.config_file import parse_date
from pu_spark.demo import synthetic_accounts
from pu_spark.job.night import Options
from pu_spark.job.run import run_job
from pu_spark.store.direct_store import DirectStore
from pu_spark.store.outputs import Outputs
from pu_spark.store.query import reason_text

_SHOWN = 6
_MARK = "# Written by `pu-spark demo`. The accounts are synthetic.\n"


def write_demo(folder: Path, accounts: pd.DataFrame) -> Path:
    """Write the table, without the truth, and a config for it."""
    config = folder / "config.yaml"
    is_ours = config.is_file() and config.read_text(errors="replace").startswith(_MARK)
    if folder.exists() and not is_ours and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds files that the demo did not write. Choose another place with --folder.")
    folder.mkdir(parents=True, exist_ok=True)
    keys = {
        "input": str(folder / "accounts.parquet"),
        "id": "account_id",
        "label": "confirmed_fraud",
        "text": ["last_message"],
        "entities": ["device_id"],
        "review": {"show": ["country", "product", "refund"]},
        "output": str(folder / "out"),
    }
    config.write_text(_MARK + yaml.safe_dump(keys, sort_keys=False, default_flow_style=None))
    accounts.drop(columns="truly_fraud").to_parquet(keys["input"], index=False)
    return config


def run_demo(folder: Path, engine: str) -> None:
    accounts = synthetic_accounts()
    config = write_demo(folder, accounts)
    changes = [f"engine={engine}"]
    if engine == "spark":  # the table is on this machine, whatever cluster Spark's own settings name
        changes += ["spark.master=local[*,3]", "spark.hadoop.fs.defaultFS=file:///"]
    with terminal.progress():
        result = run_job(load_config(config, changes), parse_date(None), Options(replace=True))
    terminal.print_summary(result)

    outputs = Outputs(DirectStore(result.output))
    queue = pd.DataFrame(outputs.rows(outputs.view("review_queue", outputs.last_run(result.run_date))))
    queue = queue.merge(accounts[["account_id", "truly_fraud"]]).sort_values("rank")
    verdicts = queue.assign(verdict=np.where(queue.truly_fraud, "positive", "negative"))
    verdicts[["account_id", "verdict"]].to_csv(folder / "verdicts.csv", index=False)

    _print_suspects(queue[queue.kind == "top"], accounts)
    terminal.console().print(
        f"\nTo see the queue as investigators get it:\n  pu-spark queue {config} --out queue.xlsx\n"
        f"To count the hidden fraud from its true answers:\n  pu-spark verdicts {config} {folder / 'verdicts.csv'}"
    )


def _print_suspects(top: pd.DataFrame, accounts: pd.DataFrame) -> None:
    out = terminal.console()
    out.print("\nTop suspects among the unlabeled accounts, which are synthetic, so the truth is known", style="bold")
    rows = [
        (row.account_id, f"{row.score:.3f}", row.truly_fraud, reason_text(row.reasons[0]) if row.reasons else "")
        for row in top.head(_SHOWN).itertuples()
    ]
    terminal.print_table(["account_id", "score", "truly_fraud", "main reason"], rows)
    hits = top.truly_fraud.sum()
    base_rate = accounts.truly_fraud[~accounts.confirmed_fraud].mean()
    out.print(f"{hits} of the top {len(top)} are hidden fraud, against {len(top) * base_rate:.0f} at random.")
