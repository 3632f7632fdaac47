"""Tell the bulk of a column from a few outliers, such as a 999 that stands for missing."""

import numpy as np

from formulae.numerics.arrays import Array

_TAIL = 0.1  # the share of the distinct values at each end that may be outliers
_GAP_PER_SHARE = 30  # a tenth of the values is outlying only beyond a gap of four times the bulk


def bulk_extent(distinct: Array) -> tuple[float, float]:
    """The least and the greatest of some sorted, distinct values that are not outliers.

    Outwards from the middle, the bulk ends at the first gap that is longer than all it has covered,
    and the longer the more values lie beyond it. A tail that thins out gradually is part of the
    bulk, and so is the last of a few doses that double.

    Examples
    --------
    >>> bulk_extent(np.array([1.0, 2, 3, 5, 8, 13, 999]))
    (1.0, 13.0)
    """
    tail = int(np.ceil(_TAIL * len(distinct)))
    if len(distinct) < 2 * tail + 3:
        return float(distinct[0]), float(distinct[-1])
    low = -_last_before_gap(-distinct[:-tail][::-1], len(distinct) - 2 * tail)
    high = _last_before_gap(distinct[tail:], len(distinct) - 2 * tail)
    return low, high


def _last_before_gap(ordered: Array, n_middle: int) -> float:
    outer = ordered[n_middle - 1 :]
    beyond = np.arange(len(outer))[::-1] / len(ordered)
    is_last = np.diff(outer, append=np.inf) > (outer - ordered[0]) * (1 + _GAP_PER_SHARE * beyond)
    return float(outer[is_last.argmax()])


def bulk_sd(values: Array) -> float:
    """The standard deviation, with divisor n, of the values that are not outliers."""
    low, high = bulk_extent(np.unique(values))
    return float(values[(low <= values) & (values <= high)].std())
