"""What Stirling's formula leaves of the log gamma function, at a fraction of SciPy's cost."""

import numpy as np

from formulae.numerics.arrays import Array

# The series of the log of the gamma function and its derivatives, to about thirteen digits
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6])
_EVEN = 2 * np.arange(1, len(_BERNOULLI) + 1)
_STIRLING = np.array([_BERNOULLI / _EVEN / (_EVEN - 1), _BERNOULLI / _EVEN, _BERNOULLI])
_PAIRED = np.array([[0], [6], [10], [12]])


def stirling_remainders(x: Array) -> tuple[Array, Array, Array]:
    """`lgamma(x) - (x - 1/2) log x + x - log(2π) / 2`, `digamma(x) - log x` and the trigamma.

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
    log_ratio = np.log1p(8 / x)
    rate = 2 * x + 7
    total = pairs.sum(axis=0)
    log_factors = np.log(pairs.prod(axis=0) / powers[3])
    log_gamma = (x - 0.5) * log_ratio - 8 + shifted * series[0] + log_factors
    digamma = log_ratio - inverse / 2 - series[1] - rate * total
    trigamma = inverse * (1 + inverse / 2 + series[2]) - 2 * total
    return log_gamma, digamma, trigamma + ((rate * pairs) ** 2).sum(axis=0)
