"""The kinds of member that PU bagging grows, and how many of each."""

from collections.abc import Sequence
from typing import NamedTuple

from pu_spark.core.draws import FOLDS
from pu_spark.forest.trees import BagSettings, BoostingSettings, TreeSettings
from pu_spark.network.bags import NetworkSettings

TREES, SHARP_BOOSTED = "trees", "sharp_boosted"
# Each kind's share of the mean where the positives are too few to choose another.
USUAL_SHARES = {
    TREES: 0.15,
    "small_boosted": 0.35,
    "large_boosted": 0.15,
    "smooth_networks": 0.35,
    SHARP_BOOSTED: 0,
    "sharp_networks": 0,
}


class Planned(NamedTuple):
    """What to grow on one bag."""

    kind: str
    settings: BagSettings | NetworkSettings


_BOOSTED = (
    Planned("small_boosted", BoostingSettings()),
    Planned("large_boosted", BoostingSettings(rounds=100, leaves=24, feature_share=0.4, min_leaf=20, penalty=10.0)),
    Planned(SHARP_BOOSTED, BoostingSettings(rounds=150, leaves=24, rate=0.2, min_leaf=5, penalty=1.0)),
)
_NETWORKS = (
    Planned("smooth_networks", NetworkSettings(units=32, epochs=30, rate=0.01, noise=0.5, lasso=0.05, easing=0.4)),
    Planned("sharp_networks", NetworkSettings(units=64, epochs=70, rate=0.03, noise=0.1, lasso=0.03)),
)


def plan(bags: int, boosted: float, networks: float, extra_trees: float, min_leaf: int) -> list[Planned]:
    """What to grow on each bag. Bags are dealt to the folds in rounds, so that every fold gets the same mix."""
    rounds = -(-bags // FOLDS)
    planned = [*_in_turn(_BOOSTED, rounds * boosted), *_in_turn(_NETWORKS, rounds * networks)][:rounds]
    extra_tree = Planned(TREES, TreeSettings(graded=True, min_leaf=min_leaf, extra=True, feature_share=0.75))
    planned += [extra_tree] * round((rounds - len(planned)) * extra_trees)
    planned += [Planned(TREES, TreeSettings(graded=True, min_leaf=min_leaf))] * (rounds - len(planned))
    return [planned[bag // FOLDS] for bag in range(bags)]


def _in_turn(choices: Sequence[Planned], count: float) -> list[Planned]:
    return [choices[number % len(choices)] for number in range(int(count + 1e-9))]
