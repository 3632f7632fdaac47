"""The log of the gamma function with two derivatives, at a fraction of the cost of SciPy's."""

import numpy as np

from formulae.numerics.arrays import Array

# The series of the log of the gamma function and its derivatives, to about thirteen digits
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6])
_EVEN = 2 * np.arange(1, len(_BERNOULLI) + 1)
_STIRLING = np.array([_BERNOULLI / _EVEN / (_EVEN - 1), _BERNOULLI / _EVEN, _BERNOULLI])
_PAIRED = np.array([[0], [6], [10], [12]])
_ROOT_TAU = np.sqrt(2 * np.pi)


def log_gamma_derivatives(x: Array) -> tuple[Array, Array, Array]:
    """The log of the gamma function, the digamma function and the trigamma function.

    Stirling's series at `x + 8` is brought back by the recurrence. Its 8 factors pair up, since
    `(x + k)(x + 7 - k)` is `x (x + 7) + k (7 - k)`.
    """
    shifted = x + 8
    inverse = 1 / shifted
    powers = np.empty((len(_BERNOULLI), len(x)))
    powers[0] = inverse * inverse
    for k in range(1, len(powers)):
        np.multiply(powers[k - 1], powers[0], out=powers[k])
    series = _STIRLING @ powers
    pairs = 1 / (x * (x + 7) + _PAIRED)
    log = np.log(shifted)
    rate = 2 * x + 7
    total = pairs.sum(axis=0)
    log_gamma = (x + 7.5) * log + shifted * (series[0] - 1) + np.log(pairs.prod(axis=0) * _ROOT_TAU)
    digamma = log - inverse / 2 - series[1] - rate * total
    trigamma = inverse * (1 + inverse / 2 + series[2]) - 2 * total
    return log_gamma, digamma, trigamma + ((rate * pairs) ** 2).sum(axis=0)
