"""Keeps the context columns that tell the classes apart. The rest would only dilute a forest."""

import numpy as np
from scipy.special import xlogy

from pu_spark.forest.binning import quantile_ranks

_CUTS = 31
# A log-likelihood ratio. Chance reaches it at about one cut in a million, so choosing cannot flatter held-out figures.
_LEAST_EVIDENCE = 12.0


def is_telling(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the mix of classes clearly differs across some cut, or where the value is missing."""
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return False
    cuts = np.append(present[quantile_ranks(len(present), _CUTS)], np.inf)
    rows = np.searchsorted(present, cuts, "right")
    classes = np.flatnonzero(np.bincount(labels))
    for label in classes[1:] if len(classes) == 2 else classes:  # one of two classes says all
        own = np.sort(values[labels == label])
        positives = np.searchsorted(own, cuts, "right")
        below = _log_likelihood(positives, rows)
        above = _log_likelihood(len(own) - positives, len(values) - rows)
        if (below + above).max() - _log_likelihood(len(own), len(values)) > _LEAST_EVIDENCE:
            return True
    return False


def _log_likelihood(positives: np.ndarray | int, rows: np.ndarray | int) -> np.ndarray:
    """Of so many positives among the rows, at their own rate."""
    return xlogy(positives, positives) + xlogy(rows - positives, rows - positives) - xlogy(rows, rows)
