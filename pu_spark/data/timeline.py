"""Which rows are too young to have their labels."""

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.estimates.priors import prior_of


@storable("timeline")
class Timeline:
    """All times are in seconds, and instants count from 1970."""

    newest: float  # ages count from here
    delay: float  # how long a case takes to be confirmed
    known_share: float = 0.0  # of the mature rows, the known positives
    young_known_share: float = 0.0  # and of the young ones
    is_delay_known: bool = True  # false where none was given, and the labels showed none
    # A new row lacks what mature ones have, such as confirmed cases around it. This factor on its odds makes up for it.
    new_odds: float = 1.0

    @property
    def mature_until(self) -> float:
        """The last time at which a row is old enough to have its label."""
        return self.newest - self.delay

    def is_young(self, times: np.ndarray | None) -> np.ndarray:
        """True for a row whose label may be yet to come. A row with no time counts as old."""
        assert times is not None
        return times > self.mature_until

    def young_odds(self, unlabeled_prior: float) -> float:
        """The odds that a young unlabeled row is positive, as a multiple of a mature one's with the same score.

        A mature row has had its chance of being confirmed, so that its lack of a label speaks for it. Its odds are
        those of any such row, times the share of positives that stay hidden. Of the young positives, more are hidden.
        """
        prior = prior_of(unlabeled_prior, self.known_share)
        hidden = prior - self.known_share
        if hidden <= 0:
            return 1.0
        return self.new_odds * max(prior - self.young_known_share, hidden) / hidden
