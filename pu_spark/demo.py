"""A synthetic table of accounts, most of whose fraud is unconfirmed."""

import numpy as np
import pandas as pd

_ROWS = 20_000
_FRAUD_SHARE = 0.03
_CONFIRMED_SHARE = 0.3
_URGENT = ["Urgent: raise my limit", "Card declined again, urgent", "Change my phone number now"]
_ORDINARY = ["", "Where is my order?", "Please change my address", "Thanks, my card arrived", "Refund for a late order"]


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
