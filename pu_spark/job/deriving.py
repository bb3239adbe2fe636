"""Adds comparisons with peers to a sample. It follows the leak check, which so judges the input's own columns."""

from dataclasses import replace

from pu_spark.context.peer_search import find_peers
from pu_spark.features.derived import with_derived
from pu_spark.job.sampling import SampledTable


def with_peers(sampled: SampledTable) -> SampledTable:
    """The table with the comparisons that earn their place, in its samples and in the encoder that reads every row."""
    with sampled.journal.stage("peers", "Comparing rows with their peers"):
        peers = find_peers(sampled.sample(), sampled.seed)
        if not peers:
            return sampled
        sample = with_derived(sampled.sample(), peers)
        fair = sample if sampled.fair_sample() is sampled.sample() else with_derived(sampled.fair_sample(), peers)
        encoder = replace(sampled.encoder, derived=peers)
        return replace(sampled, encoder=encoder, with_verdicts=sample, without_verdicts=fair)
