"""A synthetic stream of card payments with rings, drift and delayed labels."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")


def payments(rows=6_000, days=200, seed=0):
    """Payments with `truth`, and `confirmed_at`: when the fraud is confirmed, 5 to 20 days on, or never.

    Half of the frauds are rings: bursts of payments by several cards on one new device. The others have high values of
    a signal that drifts from column `old_sign` to column `new_sign` as time goes by.
    """
    random = np.random.default_rng(seed)
    day = random.uniform(0, days, rows)
    card = random.integers(0, rows // 6, rows)
    device = card + rows * (random.random(rows) < 0.2)
    truth = random.random(rows) < 0.06
    in_ring = np.flatnonzero(truth & (random.random(rows) < 0.5))
    ring = np.arange(len(in_ring)) // 5
    day[in_ring] = random.uniform(0, days - 1, len(in_ring))[ring] + random.uniform(0, 1, len(in_ring))
    device[in_ring] = 2 * rows + ring
    alone = truth.copy()
    alone[in_ring] = False
    progress = day / days
    time = START + pd.to_timedelta(np.round(day * 86_400), "s")
    delay = pd.to_timedelta(np.round(random.uniform(5, 20, rows) * 86_400), "s")
    return pd.DataFrame(
        {
            "id": random.permutation(rows),
            "time": time,
            "card": card,
            "device": device,
            "amount": np.round(random.lognormal(3 + 0.5 * truth, 1), 2),
            "old_sign": random.normal(3 * alone * (1 - progress)),
            "new_sign": random.normal(2 * alone * progress),
            "truth": truth,
            "confirmed_at": (time + delay).where(truth & (random.random(rows) < 0.7)),
        }
    )


def seen_on(stream, day):
    """The table as it stood at the start of a day: the rows so far, and `label` for those confirmed so far."""
    now = START + pd.Timedelta(days=day)
    table = stream[stream.time < now]
    return table.assign(label=table.confirmed_at < now).drop(columns=["truth", "confirmed_at"])
