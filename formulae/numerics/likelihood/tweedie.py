"""The log-likelihood of a Tweedie response, at the dispersion that maximises it.

A row's log density is its value at a mean of y, less the deviance over twice the dispersion. For
y = 0 that value is 0. Otherwise it is `h(log rate) - log y`, where h is the log density at 1 of a
Poisson number of gamma amounts whose mean is 1, and the Poisson rate is `w y^(2-p) / (2-p)` over
the dispersion. So the rows are summarised by the weights with which h is interpolated on a grid.
"""

import math

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource

_NODES = np.arange(-2, 4)  # of the interpolation, which is right to about ten digits
_LAGRANGE = np.linalg.inv(np.vander(_NODES, increasing=True))
_TERMS = np.arange(48)[:, None]  # of the series, which cover 8 standard deviations either way
_MAX_STEPS = 100
_MULTIMODAL = 1.1  # below this power, the likelihood of the dispersion may have several peaks


def _spacing(power: float) -> float:
    """The step of the grid. As the power approaches 1, h has sharper bends."""
    return max(power - 1, 0.005) / 8


def amounts(source: RowSource, power: float) -> tuple[Array, Array, float]:
    """Log rates at a dispersion of one, the weight of each, and the sum of log y."""
    spacing = _spacing(power)

    def measure(rows: Rows) -> tuple[list[Array], list[Array], float]:
        if not (positive := rows.response > 0).any():
            return [], [], 0.0
        counts = rows.repeat(np.ones(rows.n_rows))[positive]
        weights = rows.unrepeated.weigh(np.ones(rows.n_rows))[positive]
        logs = np.log(rows.response[positive])
        places = ((2 - power) * logs + np.log(weights / (2 - power))) / spacing
        cells = np.floor(places)
        codes = (cells - cells.min()).astype(np.intp)
        sums = [np.bincount(codes, counts * (places - cells) ** k) for k in range(len(_NODES))]
        used = np.flatnonzero(sums[0])
        nodes = (cells.min() + used[:, None] + _NODES).ravel()
        return [nodes], [(np.transpose(sums)[used] @ _LAGRANGE).ravel()], float(counts @ logs)

    nodes, weights, log_sum = source.total(measure)
    grid, codes = np.unique(np.concatenate(nodes), return_inverse=True)
    return grid * spacing, np.bincount(codes, np.concatenate(weights)).astype(float), log_sum


def log_likelihood(
    deviance: float, power: float, log_rates: Array, weights: Array, log_sum: float
) -> float:
    """The maximum over the dispersion, by Newton's method in its logarithm; NaN if not found."""
    if not deviance > 0:
        return math.inf
    log_precision = math.log(weights.sum() / deviance)
    if power < _MULTIMODAL:  # so every dispersion on the grid is tried first
        spacing = _spacing(power)
        dense = np.bincount(np.rint((log_rates - log_rates[0]) / spacing).astype(int), weights)
        tried = log_precision - 3 + spacing * np.arange(int(9 / spacing) + len(dense))
        values = np.correlate(_series(log_rates[0] + tried, power)[0], dense)
        log_precision = tried[np.argmax(values - deviance * np.exp(tried[: len(values)]) / 2)]
    for _ in range(_MAX_STEPS):
        misfit = deviance * math.exp(log_precision) / 2
        value, slope, curvature = _series(log_rates + log_precision, power) @ weights - misfit
        step = slope / max(-curvature, misfit / 4)
        if abs(step) < 1e-4:
            return float(value + slope * step / 2 - log_sum)
        log_precision += min(max(step, -0.5), 0.5)
    return math.nan


def _series(log_rates: Array, power: float) -> Array:
    """The function h and two derivatives. Of a wide peak of terms, every few stand for the rest."""
    shape = (2 - power) / (power - 1)
    rates = np.exp(log_rates)
    strides = np.maximum(np.floor(np.sqrt(rates / (1 + shape)) / 1.5), 1)
    counts = np.maximum(np.rint(rates) - strides * len(_TERMS) // 2, 1) + strides * _TERMS
    logs = counts * ((1 + shape) * log_rates + shape * math.log(shape)) - (1 + shape) * rates
    logs -= scipy.special.gammaln(counts + 1) + scipy.special.gammaln(counts * shape)
    largest = logs.max(axis=0)
    terms = np.exp(logs - largest)
    total = terms.sum(axis=0)
    gaps = (1 + shape) * (counts - rates)
    slope = (terms * gaps).sum(axis=0) / total
    variance = (terms * (gaps - slope) ** 2).sum(axis=0) / total
    return np.array([largest + np.log(total * strides), slope, variance - (1 + shape) * rates])
