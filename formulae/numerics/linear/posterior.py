"""The posterior of a linear model's coefficients under independent Gaussian priors.

A prior is one more row for each coefficient, which says that it equals its mean. Stacking those
rows under the root of `X'WX` leaves a least-squares problem that is free of the data's size.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import invert

_MAX_ROUNDS = 500


@dataclass(frozen=True, eq=False)
class Posterior:
    """Given the error's `sigma`, the coefficients are normal: `mean`, and `sigma² root root'`.

    `rss` is at the mean, and `edf` is the trace of the hat matrix. `log_evidence` is the log
    marginal likelihood, less half the sum of the weights' logarithms. The mean and the root are
    for the centred columns, while the priors are on the coefficients of the original ones.
    """

    mean: Array
    root: Array
    sigma: float
    rss: float
    edf: float
    log_evidence: float


def posterior(data: Solution, n_rows: int, mean: Array, sd: Array, sigma: float) -> Posterior:
    """The posterior at a known sigma. An infinite `sd` is a flat prior of density 1."""
    centring = data.centring
    data = data.centred
    matrix = data.root.matrix
    size = len(mean)
    proper = np.isfinite(sd)
    # Measured from the least-squares solution, the data's rows have nothing left to explain.
    prior = centring.contrasts(np.diag(sigma / sd))
    prior_rows = np.column_stack((prior, sigma * (mean - centring.to_original(data.coef)) / sd))
    stacked = np.vstack((np.pad(matrix, ((0, 0), (0, 1))), prior_rows))
    # Householder's method copes with rows of very different sizes if the largest come first.
    sizes = np.abs(stacked[:, :size] / np.hypot(data.norms, sigma / sd)).max(axis=1)
    triangle = np.asarray(np.linalg.qr(stacked[np.argsort(-sizes)], "r"), float)
    root = invert(triangle[:size, :size])
    move = root @ triangle[:size, size]
    rss = data.rss + float(np.sum((matrix @ move) ** 2))
    squares = (data.rss + float(np.sum(triangle[size:, size] ** 2))) / sigma**2
    log_det = np.log(sigma / np.abs(triangle.diagonal()[:size])).sum() - np.log(sd[proper]).sum()
    constants = (n_rows - np.count_nonzero(~proper)) * math.log(2 * math.pi)
    log_evidence = log_det - n_rows * math.log(sigma) - (constants + squares) / 2
    edf = float(np.sum((matrix @ root) ** 2))
    return Posterior(data.coef + move, root, sigma, rss, edf, float(log_evidence))


def empirical_bayes(
    data: Solution, n_rows: int, mean: Array, sd: Array, guess: float
) -> Posterior | None:
    """Empirical Bayes: the posterior at the sigma of greatest marginal likelihood, unless zero.

    Where prior and data conflict there are several local maxima: little noise and surprising
    coefficients, or much noise and the expected ones. If the searches from those two ends meet,
    there is one.
    """
    maximise = partial(_local_maximum, data, n_rows, mean, sd)
    prior_rss = data.rss + float(np.sum((data.root.matrix @ (mean - data.coef)) ** 2))
    if (low := maximise(guess)) is None:
        return None
    high = maximise(max(math.sqrt(prior_rss / max(n_rows - data.root.rank, 1)), low.sigma)) or low
    if high.sigma <= 1.01 * low.sigma:
        return low
    between = np.exp(np.arange(math.log(low.sigma), math.log(high.sigma), 0.5))
    maxima = filter(None, (low, high, *map(maximise, between[1:])))
    return max(maxima, key=lambda each: each.log_evidence)


def _local_maximum(
    data: Solution, n_rows: int, mean: Array, sd: Array, guess: float
) -> Posterior | None:
    """Fixed-point iteration of `sigma² = rss / (n - edf)` (MacKay, 1992)."""
    found = posterior(data, n_rows, mean, sd, guess)
    for _ in range(_MAX_ROUNDS):
        if n_rows - found.edf < 1e-6 or found.rss < (1e-12 * guess) ** 2:
            return None
        sigma = math.sqrt(found.rss / (n_rows - found.edf))
        if abs(sigma - found.sigma) <= 1e-10 * sigma:
            break
        found = posterior(data, n_rows, mean, sd, sigma)
    return found
