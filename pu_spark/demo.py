"""A synthetic table of accounts, most of whose fraud is unconfirmed."""

import numpy as np
import pandas as pd

_ROWS = 20_000
_FRAUD_SHARE = 0.04
_CONFIRMED_SHARE = 0.3
_ACCOUNTS_A_RING = 25
_PRODUCTS = 40
_URGENT = ["Urgent: raise my limit", "Card declined again, urgent", "Change my phone number now"]
_ORDINARY = ["", "Where is my order?", "Please change my address", "Thanks, my card arrived", "Refund for a late order"]


def synthetic_accounts(rows: int = _ROWS, seed: int = 0) -> pd.DataFrame:
    """Accounts with four kinds of fraud, of which only the first two show in a row alone.

    New accounts test cards, and taken-over accounts spend at night. Rings run many accounts from one device, and
    overpricers claim refunds at many times their product's usual price.
    `segment` follows from amount and age, but is wrong in about 2% of the rows.

    Args:
        rows: The number of accounts.
        seed: The same seed gives the same table.
    """
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < _FRAUD_SHARE
    kind = np.where(fraud, random.choice(["tester", "takeover", "ring", "overpricer"], rows), "honest")
    tester = kind == "tester"
    takeover = kind == "takeover"
    age_days = np.where(tester, random.exponential(150, rows), random.exponential(700, rows)).astype(int)
    abroad = random.random(rows) < np.where(takeover, 0.6, 0.08)
    emulated = random.random(rows) < np.where(tester, 0.4, 0.02)
    unscored = random.random(rows) < np.where(tester, 0.5, 0.1)
    amount = random.lognormal(np.select([tester, takeover], [2.4, 4.8], 3.6), 0.8).round(2)
    segment = np.select([amount > 80, age_days < 180], ["premium", "new"], "standard")
    mistyped = random.random(rows) < 0.03
    urgent = random.random(rows) < np.where(tester | takeover, 0.3, 0.02)
    return pd.DataFrame(
        {
            "account_id": 1_000_000 + random.permutation(rows),
            "account_age_days": age_days,
            "country": random.choice(["DE", "FR", "GB", "US", "BR", "JP"], rows),
            "logs_in_abroad": abroad,
            "device": np.where(emulated, "emulator", random.choice(["android", "ios", "web"], rows)),
            "device_id": _device_ids(kind == "ring", random),
            "cards_tried": 1 + random.poisson(np.where(tester, 2.5, 0.4)),
            "mean_amount": amount,
            "night_share": random.beta(np.where(takeover, 4, 1.5), 6).round(3),
            "credit_score": np.where(unscored, np.nan, random.normal(680, 60, rows).round()),
            **_refunds(kind == "overpricer", random),
            "last_message": np.where(urgent, random.choice(_URGENT, rows), random.choice(_ORDINARY, rows)),
            "segment": np.where(mistyped, random.choice(["premium", "new", "standard"], rows), segment),
            "confirmed_fraud": fraud & (random.random(rows) < _CONFIRMED_SHARE),
            "truly_fraud": fraud,
        }
    )


def _device_ids(in_ring: np.ndarray, random: np.random.Generator) -> list[str]:
    """Households share a device, and public terminals serve as many honest accounts as a ring has."""
    rows = len(in_ring)
    rings = max(in_ring.sum() // _ACCOUNTS_A_RING, 1)
    at_terminal = random.random(rows) < 0.04
    numbers = random.integers(5 * rings, rows + 5 * rings, rows)
    numbers = np.where(at_terminal, random.integers(rings, 5 * rings, rows), numbers)
    numbers = np.where(in_ring, random.integers(0, rings, rows), numbers)
    return [f"d{number}" for number in random.permutation(rows + 5 * rings)[numbers]]


def _refunds(is_overpriced: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Each account's last refund. Prices differ so much between products that no amount is odd by itself."""
    rows = len(is_overpriced)
    product = random.integers(_PRODUCTS, size=rows)
    price = random.lognormal(3, 1.5, _PRODUCTS)[product] * random.lognormal(0, 0.25, rows)
    price *= np.where(is_overpriced, random.uniform(2, 8, rows), 1)
    items = np.ceil(random.lognormal(1, 0.9, rows)).astype(int)
    return {"product": np.strings.add("p", product.astype(str)), "items": items, "refund": (price * items).round(2)}
