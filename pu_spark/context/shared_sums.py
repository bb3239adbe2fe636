"""Gives every row the sums over all rows that share its key, however the rows are spread over blocks.

In one round, each block adds up its own rows by key and sends one subtotal for each key to that key's bucket. The
bucket adds the subtotals and sends the totals back. So a key on a third of all rows costs one subtotal for each block.

Values are whole numbers, as [row] or [part, row]. Their sums are exact below 2**53, so order changes nothing.
What is no sum, such as the time since a key's previous row, needs all of the key's rows in one place: see `Offer.work`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pu_spark.core.parcels import Parcel, Parcels, by_bucket

Values = dict[str, np.ndarray]

FIRST = "first"  # a total that is 1 in exactly one of the rows that share a key, and 0 in the others


class Offer(NamedTuple):
    """What a block's rows add to their keys. Within a topic, every block offers the same values."""

    keys: np.ndarray
    values: Values
    wants_totals: bool = True
    # In place of sums: the rows travel whole, and this makes values for each from all the keys and values of a bucket.
    work: Callable[[np.ndarray, Values], Values] | None = None


Offers = dict[Hashable, Offer]  # by topic; keys meet only within a topic
Totals = dict[Hashable, Values]  # by topic, for each row of the offer


class Block(Protocol):
    def step(self, number: int, totals: Totals) -> Offers:
        """Take in the totals of the last step's offers, and make the next ones."""

    def results(self) -> Iterator[Parcel]:
        """What is left when the last step is done."""


class _Waiting(NamedTuple):
    """A block between two steps."""

    block: Block
    subtotal_of_row: dict[Hashable, np.ndarray]  # by topic; subtotals are numbered in the order of their buckets
    unsummed: set[Hashable]  # the topics with `work`


class _Subtotals(NamedTuple):
    sender: int
    offers: Offers


class _Reply(NamedTuple):
    sender: int
    totals: Totals


def first_step(bucket: int, block: Block, buckets: int) -> Iterator[Parcel]:
    """The parcels with which a block, kept in `bucket`, enters `finish_rounds`."""
    return _send(bucket, block, block.step(0, {}), buckets)


def finish_rounds(parcels: Parcels, rounds: int, buckets: int) -> Parcels:
    """The blocks' results, after steps 1 to `rounds`."""
    for number in range(1, rounds + 1):
        parcels = parcels.regroup(_add_subtotals)
        parcels = parcels.regroup(partial(_next_step, number=number, is_last=number == rounds, buckets=buckets))
    return parcels


def _send(bucket: int, block: Block, offers: Offers, buckets: int) -> Iterator[Parcel]:
    outgoing: dict[int, Offers] = defaultdict(dict)
    subtotal_of_row = {}
    for topic, offer in offers.items():
        if offer.work:
            codes, keys, subtotals = np.arange(len(offer.keys)), offer.keys, offer.values
        else:
            codes, keys = pd.factorize(offer.keys)
            subtotals = _sums(codes, offer.values, len(keys))
        numbers = np.empty(len(keys), np.int32)
        sent = 0
        for target, chosen in by_bucket(keys, buckets):
            outgoing[target][topic] = offer._replace(keys=keys[chosen], values=_take(subtotals, chosen))
            numbers[chosen] = np.arange(sent, sent + len(chosen))
            sent += len(chosen)
        if offer.wants_totals and len(keys):
            subtotal_of_row[topic] = numbers[codes]
    yield bucket, _Waiting(block, subtotal_of_row, {topic for topic, offer in offers.items() if offer.work})
    for target, own in outgoing.items():
        yield target, _Subtotals(bucket, own)


def _add_subtotals(bucket: int, contents: list[Any]) -> Iterator[Parcel]:
    by_topic: dict[Hashable, dict[int, Offer]] = defaultdict(dict)
    for content in contents:
        if isinstance(content, _Waiting):
            yield bucket, content
            continue
        for topic, offer in content.offers.items():
            by_topic[topic][content.sender] = offer
    replies: dict[int, Totals] = defaultdict(dict)
    for topic, offers in by_topic.items():
        senders = sorted(offers)
        for sender, totals in zip(senders, _totals([offers[sender] for sender in senders]), strict=True):
            if offers[sender].wants_totals:
                replies[sender][topic] = totals
    for sender, reply in replies.items():
        yield sender, _Reply(bucket, reply)


def _totals(offers: list[Offer]) -> Iterator[Values]:
    """For each offer, the sums over all of them at its keys."""
    offered_keys = np.concatenate([offer.keys for offer in offers])
    values = _joined([offer.values for offer in offers])
    ends = np.cumsum([len(offer.keys) for offer in offers])[:-1]
    if work := offers[0].work:
        made = work(offered_keys, values)
        for start, end in pairwise([0, *ends, len(offered_keys)]):
            yield {name: each[start:end] for name, each in made.items()}
        return
    codes, keys = pd.factorize(offered_keys)
    sums = _sums(codes, values, len(keys))
    for own, firsts in zip(np.split(codes, ends), np.split(is_first(codes), ends), strict=True):
        yield _take(sums, own) | {FIRST: firsts}


def _next_step(bucket: int, contents: list[Any], number: int, is_last: bool, buckets: int) -> Iterator[Parcel]:
    block, subtotal_of_row, unsummed = next(content for content in contents if isinstance(content, _Waiting))
    replies = sorted((content for content in contents if isinstance(content, _Reply)), key=lambda reply: reply.sender)
    totals = {}
    for topic, numbers in subtotal_of_row.items():
        by_row = _take(_joined([reply.totals[topic] for reply in replies if topic in reply.totals]), numbers)
        totals[topic] = by_row if topic in unsummed else _as_totals(by_row, numbers)
    offers = block.step(number, totals)
    return block.results() if is_last else _send(bucket, block, offers, buckets)


def _as_totals(by_row: Values, subtotal_of_row: np.ndarray) -> Values:
    """One topic's totals for each row, as int64."""
    totals = {name: values.astype(np.int64) for name, values in by_row.items()}
    one_row = np.empty(subtotal_of_row.max() + 1, np.intp)
    one_row[subtotal_of_row] = np.arange(len(subtotal_of_row))
    totals[FIRST] *= one_row[subtotal_of_row] == np.arange(len(subtotal_of_row))
    return totals


def is_first(codes: np.ndarray) -> np.ndarray:
    """Where each code first occurs, for codes that are numbered in that order."""
    return np.diff(np.maximum.accumulate(codes), prepend=-1) > 0


def _sums(codes: np.ndarray, values: Values, size: int) -> Values:
    """Each value added up by code."""
    sums = {}
    for name, each in values.items():
        by_part = [np.bincount(codes, each[part], size) for part in np.ndindex(each.shape[:-1])]
        sums[name] = _narrow(np.reshape(by_part, (*each.shape[:-1], size)))
    return sums


def _narrow(sums: np.ndarray) -> np.ndarray:
    """The smallest signed type that holds them. Most sums are over a few rows, and travel as single bytes."""
    largest = max(sums.max(initial=0), -sums.min(initial=0))
    return sums.astype(np.min_scalar_type(-int(largest) - 1))


def _joined(parts: list[Values]) -> Values:
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}


def _take(values: Values, positions: np.ndarray) -> Values:
    return {name: each.take(positions, axis=-1) for name, each in values.items()}
