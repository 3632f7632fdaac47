"""The distribution of the largest of some correlated t statistics in size, as in Dunnett's test.

Given one normal variable z, the others are `r z + w`, where r holds their correlations with it and
w does not depend on it. So z is the largest in size once it passes a threshold that depends on w
alone, and its tail beyond that is known. Only w is averaged over, on a fixed set of Sobol points,
so small tails keep their digits and the same question always gets the same answer.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.studentized_range import log_studentized_tail

MAX_STATISTICS = 1000
_MANY = 50
_RIDGE = 1e-10  # lets statistics that determine each other have a Cholesky factor


def max_t(statistic: Array, root: Array, df: float, alpha: float) -> tuple[Array, float]:
    """The chance that any statistic exceeds each in size, and the size whose chance is `alpha`.

    The covariance of their estimates is `root @ root.T`, and may be singular.
    """
    count = len(statistic)
    normal_tail = _log_normal_tail(_thresholds(root / np.linalg.norm(root, axis=1)[:, None]))

    def tail(t: Array) -> Array:
        # A range is √2 times its t statistic.
        q = math.sqrt(2) * np.minimum(np.abs(t), 1e18)
        logs = log_studentized_tail(lambda x: normal_tail(x / math.sqrt(2)), q, count + 1, df)
        return np.minimum(logs, 0)

    def excess(t: float) -> float:
        return float(tail(np.array([t]))[0]) - math.log(alpha)

    critical = scipy.optimize.brentq(excess, 0, 2 * t_critical(alpha / count, df))
    return np.exp(tail(statistic)), float(critical)


def _thresholds(root: Array) -> Array:
    """For each of some standard normal variables and each point, where it becomes the largest."""
    count = len(root)
    if count > _MANY:
        # What many variables share then has a coordinate to itself, and the most even one.
        root = np.vstack([root.mean(axis=0), root])
    covariance = (root @ root.T + _RIDGE * np.eye(len(root))) / (1 + _RIDGE)
    power = int(np.clip(26 - 2 * math.log2(count), 9, 15))
    points = scipy.stats.qmc.Sobol(len(root), seed=0).random_base2(power) + 2.0**-31
    normals = np.linalg.cholesky(covariance)[-count:] @ scipy.special.ndtri(points).T
    thresholds = np.empty_like(normals)
    for j in range(count):
        others = np.arange(count) != j
        r = covariance[-count:, -count:][others, j, None]
        w = normals[others] - r * normals[j]
        thresholds[j] = np.maximum((w / (1 - r)).max(axis=0), (w / (-1 - r)).max(axis=0))
    return thresholds


def _log_normal_tail(thresholds: Array) -> Callable[[Array], Array]:
    """The logarithm of the chance that the largest of the normal variables exceeds a size."""
    share = 2 / thresholds.shape[1]
    ordered = np.sort(np.minimum(thresholds, 30), axis=None)
    beyond = np.append(scipy.special.ndtr(-ordered)[::-1].cumsum()[::-1], 0)
    log_mass = math.log(share * beyond[0])

    def log_tail(z: Array) -> Array:
        passed = ordered.searchsorted(z)
        with np.errstate(divide="ignore"):
            logs = np.logaddexp(np.log(passed) + scipy.special.log_ndtr(-z), np.log(beyond[passed]))
        logs += math.log(share)
        # The whole mass is 1 but for the points' error, which small tails do not share.
        corrected: Array = logs - log_mass * np.exp(logs - log_mass)
        return corrected

    return log_tail
