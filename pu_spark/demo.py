"""A synthetic table of accounts, most of whose fraud is unconfirmed, and the nightly job on it."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pu_spark import terminal
from pu_spark.config import load_config
from pu_spark.config_file import parse_date
from pu_spark.core.errors import InputError
from pu_spark.store.query import flat_text

_ROWS, _FRAUD_SHARE, _CONFIRMED_SHARE, _SHOWN = 20_000, 0.03, 0.3, 10
_URGENT = ["Urgent: raise my limit", "Card declined again, urgent", "Change my phone number now"]
_ORDINARY = ["", "Where is my order?", "Please change my address", "Thanks, my card arrived", "Refund for a late order"]
_MARK = "# Written by `pu-spark demo`. The accounts are synthetic.\n"


def synthetic_accounts(rows: int = _ROWS, seed: int = 0) -> pd.DataFrame:
    """Two kinds of fraud: new accounts that test cards, and taken-over accounts that spend at night.

    `segment` follows from amount and age, but is wrong in about 2% of the rows.
    """
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < _FRAUD_SHARE
    tester = fraud & (random.random(rows) < 0.5)
    takeover = fraud & ~tester
    age_days = np.where(tester, random.exponential(150, rows), random.exponential(700, rows)).astype(int)
    countries = np.array(["DE", "FR", "GB", "US", "BR", "JP"])
    home = random.choice(countries, rows)
    abroad = random.random(rows) < np.where(takeover, 0.6, 0.08)
    emulated = random.random(rows) < np.where(tester, 0.4, 0.02)
    unscored = random.random(rows) < np.where(tester, 0.5, 0.1)
    amount = random.lognormal(np.select([tester, takeover], [2.4, 4.8], 3.6), 0.8).round(2)
    segment = np.select([amount > 80, age_days < 180], ["premium", "new"], "standard")
    mistyped = random.random(rows) < 0.03
    urgent = random.random(rows) < np.where(fraud, 0.3, 0.02)
    return pd.DataFrame(
        {
            "account_id": 1_000_000 + random.permutation(rows),
            "account_age_days": age_days,
            "country": home,
            "logs_in_abroad": abroad,
            "device": np.where(emulated, "emulator", random.choice(["android", "ios", "web"], rows)),
            "cards_tried": 1 + random.poisson(np.where(tester, 2.5, 0.4)),
            "mean_amount": amount,
            "night_share": random.beta(np.where(takeover, 4, 1.5), 6).round(3),
            "credit_score": np.where(unscored, np.nan, random.normal(680, 60, rows).round()),
            "last_message": np.where(urgent, random.choice(_URGENT, rows), random.choice(_ORDINARY, rows)),
            "segment": np.where(mistyped, random.choice(["premium", "new", "standard"], rows), segment),
            "confirmed_fraud": fraud & (random.random(rows) < _CONFIRMED_SHARE),
            "truly_fraud": fraud,
        }
    )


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
        "output": str(folder / "out"),
    }
    config.write_text(_MARK + yaml.safe_dump(keys, sort_keys=False))
    accounts.drop(columns="truly_fraud").to_parquet(keys["input"], index=False)
    return config


def run_demo(folder: Path) -> None:
    from pu_spark.pipeline.preparation import Options
    from pu_spark.pipeline.run import Run

    accounts = synthetic_accounts()
    config = write_demo(folder, accounts)
    with terminal.progress(), Run.in_session(load_config(config), parse_date(None), Options(replace=True)) as run:
        result = run.execute()
    terminal.print_summary(result)
    queue = pd.DataFrame(run.outputs.rows(run.outputs.view("review_queue", run.outputs.last_run(result.run_date))))
    queue = queue.merge(accounts[["account_id", "truly_fraud"]]).sort_values("rank")
    verdicts = queue.assign(verdict=np.where(queue.truly_fraud, "positive", "negative"))
    verdicts[["account_id", "verdict"]].to_csv(folder / "verdicts.csv", index=False)
    out, top = terminal.console(), queue[queue.kind == "top"]
    out.print("\nTop suspects among the unlabeled accounts", style="bold")
    shown = top.assign(reasons=top.reasons.map(flat_text))[["account_id", "score", "truly_fraud", "reasons"]]
    terminal.print_table(list(shown), shown.head(_SHOWN).itertuples(index=False))
    base_rate = accounts.truly_fraud[~accounts.confirmed_fraud].mean()
    out.print(
        f"\nThe accounts are synthetic, so the truth is known: {top.truly_fraud.sum()} of the top 100 are hidden "
        f"fraud, against {100 * base_rate:.0f} in 100 at random.\nTo count the hidden fraud from the true answers to "
        f"this queue: pu-spark verdicts {config} {folder / 'verdicts.csv'}"
    )
