"""Matrix products with some twenty more correct bits than double precision, through BLAS.

Each factor is split into a head with few significant bits and a tail. The product of the heads
is exact, whatever order BLAS adds in, and the rest is small (Ozaki, Ogita, Oishi and Rump's
error-free transformation of matrix multiplication).
"""

import math
from typing import NamedTuple

import numpy as np

from formulae.numerics.arrays import Array


class HeadAndTail(NamedTuple):
    """An array that is exactly `head + tail`."""

    whole: Array
    head: Array
    tail: Array


def power_of_two(values: Array) -> Array:
    """The power of two just above each magnitude. Scaling by it is exact."""
    return np.ldexp(1.0, np.frexp(values)[1])


def split(values: Array, terms: int, axis: int | None = None) -> HeadAndTail:
    """Split values so that a sum of `terms` products of heads is exact.

    Heads are rounded to one grid, or to one for each line along `axis`.
    """
    bits = (52 - terms.bit_length()) // 2
    largest = np.maximum(
        values.max(axis, keepdims=True, initial=0), -values.min(axis, keepdims=True, initial=0)
    )
    pivot = power_of_two(largest) * (1.5 * 2.0 ** (52 - bits))
    head = values + pivot
    head -= pivot
    return HeadAndTail(values, head, values - head)


def product(a: HeadAndTail, b: HeadAndTail) -> tuple[Array, Array]:
    """`a @ b` as an exact leading part and a small remainder."""
    return a.head @ b.head, a.head @ b.tail + a.tail @ b.whole


def exact_sum(vectors: list[Array]) -> Array:
    """The sum of some vectors, rounded once."""
    return np.array([math.fsum(entries) for entries in np.transpose(vectors).tolist()])


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
