"""What the Laplace approximation needs of the rows, beyond the passes of IRLS."""

import math
from functools import partial

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family, Gamma, saturated_gamma
from formulae.numerics.glm.working import observed_weights

_MAX_STEPS = 50


def information(family: Family, coef: Array, root: Array, rows: Rows) -> Array:
    """The observed information in the columns `X @ root`. Its weights may be negative."""
    weights = observed_weights(family, coef, rows)[0]
    total = np.zeros((root.shape[1],) * 2)
    for where, block in rows.design.products(root):
        total += (block.T * weights[where]) @ block
    return total


def weight_gradient(family: Family, coef: Array, root: Array, rows: Rows) -> Array:
    """The gradient of ½ log|X'WX + S| in the coefficients, where that inverse is `root root'`."""
    slopes = observed_weights(family, coef, rows)[1]
    return rows.design.transpose_times(slopes * rows.design.squared_norms(root)) / 2


def profile_scale(
    source: RowSource, family: Family, nobs: int, loss: float, n_free: int
) -> tuple[float, float]:
    """The least over the scale of `loss / 2 scale - saturated log-likelihood`, and that scale.

    Each unpenalised coordinate, being integrated out, gives back half the scale's logarithm.
    """
    df = nobs - n_free
    if not isinstance(family, Gamma):
        return df * math.log(loss) / 2, loss / df

    scale = loss / df
    one = source.preview(1)
    # Without weights every row adds the same, so no pass is needed.
    rows, copies = (one.take(slice(1)), nobs) if one.weights is None else (source, 1)
    for _ in range(_MAX_STEPS):  # Newton's, on a function that is convex in log(scale)
        saturated, slope, curvature = copies * rows.total(partial(_saturated_gamma, scale))
        scaled_loss = loss / scale / 2
        gradient = -scaled_loss - n_free / 2 + slope
        step = -gradient / max(scaled_loss - curvature, df / 4)
        value = scaled_loss - n_free * math.log(scale) / 2 - saturated + gradient * step / 2
        scale *= math.exp(step)
        if abs(step) < 1e-6:
            break
    return float(value), scale


def _saturated_gamma(scale: float, rows: Rows) -> Array:
    """What depends on the scale in the gamma log-likelihood at `mu = y`.

    Its first two derivatives in log(1 / scale) follow it.
    """
    shape = rows.weigh(np.ones(rows.n_rows)) / scale
    special = scipy.special
    slope = shape * (np.log(shape) - special.digamma(shape))
    curvature = slope + shape * (1 - shape * special.polygamma(1, shape))
    stirling = 0.5 + 1 / (12 * shape), -1 / (12 * shape)
    each = np.vstack((saturated_gamma(shape), np.where(shape > 1e3, stirling, (slope, curvature))))
    sums: Array = each.sum(axis=1)
    return sums
