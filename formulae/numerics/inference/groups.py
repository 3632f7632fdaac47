"""Whether some groups differ in one variable: tests, and standardised differences."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import chi2_p_value, f_p_value

_LEAST_EXPECTED = 5  # Cochran's rule for trusting the chi-squared distribution
_DRAWS = 20_000
_ROUNDING = 1e-9


def welch(groups: Sequence[Array]) -> float:
    """The p-value of Welch's test of equal means, R's `oneway.test`: for two, the t test's."""
    sizes = np.array([len(own) for own in groups])
    if sizes.min() < 2 or not all(map(np.ptp, groups)):
        return math.nan
    means = np.array([own.mean() for own in groups])
    weights = sizes / np.array([own.var(ddof=1) for own in groups])
    df = len(groups) - 1
    spread = np.sum((1 - weights / weights.sum()) ** 2 / (sizes - 1)) / (len(groups) ** 2 - 1)
    between = weights @ (means - np.average(means, weights=weights)) ** 2 / df
    return float(f_p_value(between / (1 + 2 * (df - 1) * spread), df, 1 / (3 * spread)))


def kruskal_wallis(groups: Sequence[Array]) -> float:
    """The p-value of the test of equal mean ranks."""
    varies = np.ptp(np.concatenate(groups)) > 0
    return float(scipy.stats.kruskal(*groups).pvalue) if varies else math.nan


def independence(counts: Array) -> tuple[str, float]:
    """The name and the p-value of a test that suits a table of counts without empty margins."""
    if min(counts.shape) < 2:
        return "", math.nan
    rows = counts.sum(axis=1)
    columns = counts.sum(axis=0)
    expected = np.outer(rows / rows.sum(), columns)
    statistic = np.sum((counts - expected) ** 2 / expected)
    if expected.min() >= _LEAST_EXPECTED:
        return "chi-squared", float(chi2_p_value(statistic, (len(rows) - 1) * (len(columns) - 1)))
    if counts.shape == (2, 2):
        return "Fisher's exact", float(scipy.stats.fisher_exact(counts).pvalue)
    tables = scipy.stats.random_table(rows, columns, seed=0)
    drawn = [
        np.sum((tables.rvs(100) - expected) ** 2 / expected, axis=(1, 2))
        for _ in range(_DRAWS // 100)
    ]
    as_large = np.count_nonzero(np.concatenate(drawn) >= statistic * (1 - _ROUNDING))
    return "simulated chi-squared", float(as_large + 1) / (_DRAWS + 1)


def numeric_difference(groups: Sequence[Array]) -> float:
    """The largest difference of two groups' means, over the root of their mean variance."""
    if min(map(len, groups)) < 2:
        return math.nan
    moments = [(own.mean(keepdims=True), np.atleast_2d(own.var(ddof=1))) for own in groups]
    return _largest_distance(moments)


def categorical_difference(counts: Array) -> float:
    """The same for the shares in each row of counts, as a Mahalanobis distance."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    return _largest_distance([(own, np.diag(own) - np.outer(own, own)) for own in shares])


def _largest_distance(moments: Sequence[tuple[Array, Array]]) -> float:
    distances = []
    for (mean, variance), (other_mean, other_variance) in combinations(moments, 2):
        difference = mean - other_mean
        pooled = (variance + other_variance) / 2
        solved = np.linalg.lstsq(pooled, difference, rcond=_ROUNDING)[0]
        # Groups that differ where neither varies are infinitely far apart.
        is_finite = np.linalg.norm(pooled @ solved - difference) <= 1e-6 * np.linalg.norm(
            difference
        )
        distances.append(math.sqrt(abs(difference @ solved)) if is_finite else math.inf)
    return max(distances)
