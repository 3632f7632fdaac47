"""P-values and intervals that hold for a whole family of comparisons at once."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.inference.distributions import t_critical, t_p_value
from formulae.numerics.inference.studentized_range import range_critical, range_p_value

Adjustment: TypeAlias = Literal["tukey", "dunnett", "mvt", "holm", "bonferroni", "fdr", "none"]


def adjusted(statistic: Array, df: Any, method: Adjustment, alpha: float) -> tuple[Array, Array]:
    """The p-values of t statistics, a row for each family, and the critical t of each.

    A NaN is no member of its family. Holm's method and the false discovery rate have no intervals,
    and take Bonferroni's. The methods that need the statistics' correlations are `max_t`.
    `df` is one number, or one for each statistic.
    """
    sizes = np.count_nonzero(~np.isnan(statistic), axis=1)
    p_value = np.empty(statistic.shape)
    critical = np.empty(statistic.shape)
    for size in np.unique(sizes).tolist():
        alike = sizes == size
        own = df[alike] if np.ndim(df) else df
        p_value[alike], critical[alike] = _families(statistic[alike], size, own, method, alpha)
    return p_value, critical


def _families(
    statistic: Array, size: int, df: Any, method: Adjustment, alpha: float
) -> tuple[Array, Any]:
    if size < 2 or method == "none" or not np.any(df > 0):
        return t_p_value(statistic, df), t_critical(alpha, df)
    if method == "tukey" and np.ndim(df):
        p_value, critical = np.full((2, *df.shape), np.nan)
        rounded = df.round(3)  # so that a balanced design needs one integral
        for each in np.unique(rounded[rounded > 0]).tolist():
            same = rounded == each
            p_value[same], critical[same] = _families(statistic[same], size, each, method, alpha)
        return p_value, critical
    if method == "tukey":
        means = (1 + math.sqrt(1 + 8 * size)) / 2  # as many as have this number of pairs
        q = math.sqrt(2) * np.abs(statistic)
        return range_p_value(q, means, df), range_critical(alpha, means, df) / math.sqrt(2)
    p_value = t_p_value(statistic, df)
    if method == "holm":
        order = np.argsort(p_value)
        stepped = np.take_along_axis(p_value, order, 1) * (size - np.arange(order.shape[1]))
        np.put_along_axis(p_value, order, np.maximum.accumulate(stepped, axis=1), 1)
    elif method == "fdr":
        order = np.argsort(p_value)
        stepped = np.take_along_axis(p_value, order, 1) * size / np.arange(1, order.shape[1] + 1)
        np.put_along_axis(p_value, order, np.fmin.accumulate(stepped[:, ::-1], axis=1)[:, ::-1], 1)
    else:
        p_value *= size
    return np.minimum(p_value, 1), t_critical(alpha / size, df)


def letter_groups(alike: BoolArray) -> list[list[int]]:
    """Groups such that two means share one if and only if they are `alike`. None can be widened.

    Examples
    --------
    >>> letter_groups(np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1]], bool))
    [[0, 1], [1, 2]]
    """
    uncovered = alike.copy()
    groups = []
    while uncovered.any():
        # Each mean's last partner first, so that one group covers many pairs.
        first = int(uncovered.any(axis=1).argmax())
        group = {first, int(np.flatnonzero(uncovered[first])[-1])}
        fitting = np.logical_and.reduce(alike[list(group)])
        for place in np.roll(np.arange(len(alike)), -first).tolist():
            if fitting[place]:
                group.add(place)
                fitting &= alike[place]
        groups.append(sorted(group))
        uncovered[np.ix_(groups[-1], groups[-1])] = False
    return sorted(groups)
