"""P-values and intervals that hold for a whole family of pairwise comparisons at once."""

import math
from typing import Literal, TypeAlias

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import t_critical, t_p_value
from formulae.numerics.inference.studentized_range import range_critical, range_p_value

Adjustment: TypeAlias = Literal["tukey", "holm", "bonferroni", "none"]


def adjusted(statistic: Array, df: float, method: Adjustment, alpha: float) -> tuple[Array, Array]:
    """The p-values of t statistics, a row for each family, and each family's critical t.

    A NaN is no member of its family. Holm's method has no intervals, and takes Bonferroni's.
    """
    sizes = np.count_nonzero(~np.isnan(statistic), axis=1)
    p_value = np.empty(statistic.shape)
    critical = np.empty((len(sizes), 1))
    for size in np.unique(sizes).tolist():
        alike = sizes == size
        p_value[alike], critical[alike] = _families(statistic[alike], size, df, method, alpha)
    return p_value, critical


def _families(
    statistic: Array, size: int, df: float, method: Adjustment, alpha: float
) -> tuple[Array, float]:
    if size < 2 or method == "none" or not df > 0:
        return t_p_value(statistic, df), t_critical(alpha, df)
    if method == "tukey":
        means = (1 + math.sqrt(1 + 8 * size)) / 2  # as many as have this number of pairs
        q = math.sqrt(2) * np.abs(statistic)
        return range_p_value(q, means, df), range_critical(alpha, means, df) / math.sqrt(2)
    p_value = t_p_value(statistic, df)
    if method == "holm":
        order = np.argsort(p_value)
        stepped = np.take_along_axis(p_value, order, 1) * (size - np.arange(order.shape[1]))
        np.put_along_axis(p_value, order, np.maximum.accumulate(stepped, axis=1), 1)
    else:
        p_value *= size
    return np.minimum(p_value, 1), t_critical(alpha / size, df)
