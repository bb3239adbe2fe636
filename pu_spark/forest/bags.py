"""Which rows each member of an ensemble learns from.

Membership is a function of a row's ticket and the bag's multiplier, so any machine can work it out again
for any row, with no join and no list of rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pu_spark.core.draws import scramble


def multipliers(bags: np.ndarray, seed: int) -> np.ndarray:
    """An odd 32-bit number for each bag number."""
    return scramble(bags.astype(np.uint64), "bag", seed).astype(np.uint32) | np.uint32(1)


@dataclass(frozen=True)
class Membership:
    """Which bags hold each of some rows.

    A row is in a bag when its ticket times the bag's multiplier, modulo 2^32 and halved, is below its limit.
    """

    tickets: np.ndarray  # uint32
    limits: np.ndarray  # uint32

    @classmethod
    def of(cls, groups: np.ndarray, rates: np.ndarray | float) -> Self:
        """A membership in which each row is in about `rates` of the bags."""
        tickets = scramble(groups, "ticket").astype(np.uint32) | np.uint32(1)
        return cls(tickets, tickets).at(rates)

    def at(self, rates: np.ndarray | float) -> Self:
        """The same rows at other rates."""
        return type(self)(self.tickets, (np.broadcast_to(rates, self.tickets.shape) * 2.0**31).astype(np.uint32))

    def only(self, rows: np.ndarray) -> Self:
        """The same, with the rows outside this mask in no bag."""
        return type(self)(self.tickets, self.limits * rows)

    def at_least(self, rate: float) -> Self:
        """The same, with each row that is in any bag in this share of them or more."""
        return type(self)(self.tickets, np.maximum(self.limits, np.uint32(rate * 2**31)) * (self.limits > 0))

    def in_bag(self, multiplier: np.uint32 | np.ndarray) -> np.ndarray:
        return (self.tickets * multiplier) >> 1 < self.limits
