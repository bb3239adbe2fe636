"""Adds comparisons with peers to a sample. It follows the leak check, which so judges the input's own columns."""

from dataclasses import replace

import numpy as np

from pu_spark.context.peer_search import find_peers
from pu_spark.core.batch import Batch
from pu_spark.features.derived import with_derived
from pu_spark.job.sampling import SampledTable


def with_peers(sampled: SampledTable) -> SampledTable:
    """The table with the comparisons that earn their place, in its samples and in the encoder that reads every row."""
    with sampled.journal.stage("peers", "Comparing rows with their peers"):
        searched = sampled.sample() if sampled.labeled.task == "pu" else _commonest_against_the_rest(sampled.sample())
        peers = find_peers(searched, sampled.seed)
        if not peers:
            return sampled
        sampled = sampled.changed(lambda batch: with_derived(batch, peers))
        return replace(sampled, encoder=replace(sampled.encoder, derived=peers))


def _commonest_against_the_rest(sample: Batch) -> Batch:
    """A noise filter's classes as the two that the search compares."""
    commonest = np.bincount(sample.labels, sample.weights).argmax()
    return replace(sample, labels=(sample.labels != commonest).astype(np.int32))
