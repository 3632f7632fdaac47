"""Transforms: functions that learn something from the fit's rows, and replay it on any rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from formulae.arguments import whole_number
from formulae.design.frames.distribution import Distribution
from formulae.design.frames.matching import is_short_float
from formulae.design.frames.values import Factor
from formulae.numerics.arrays import Array

MAX_BASIS_COLUMNS = 1_000
_MAX_BASIS_VALUES = 500_000_000


def check_size(n_columns: int, n_rows: int) -> None:
    """Refuse a basis that is too large to hold."""
    if n_columns * n_rows > _MAX_BASIS_VALUES:
        raise ValueError(f"{n_columns:,} columns of {n_rows:,} rows take over 4 GB; use fewer")


@dataclass(frozen=True)
class Scale:
    """`scale(x)`: x less its mean, over its standard deviation with divisor n - 1."""

    centre: float
    spread: float

    @classmethod
    def learn(
        cls, x: Distribution, center: bool | float = True, scale: bool | float = True, ddof: int = 1
    ) -> Self:
        """As in R, `center` and `scale` may each be False or a number to use."""
        centre = x.mean if center is True else float(center)
        if scale is not True:
            return cls(centre, float(scale) or 1.0)
        if x.extent[0] == x.extent[1] == centre or (center is True and np.ptp(x.extent) == 0):
            raise ValueError("the column is constant, so it has no spread to scale by")
        offset = (x.mean - centre) ** 2 * x.count / (x.count - ddof)
        return cls(centre, float(np.sqrt(x.variance(ddof) + offset)))

    def apply(self, x: Array) -> Array:
        """The scaled values."""
        return (x - self.centre) / self.spread

    def derivative(self, _place: int, x: Array) -> Array:
        """The derivative of `apply`."""
        return np.full(len(x), 1 / self.spread)


class Center(Scale):
    """`center(x)`: x less its mean."""

    @classmethod
    def learn(cls, x: Distribution) -> Self:  # type: ignore[override]
        """The mean."""
        return super().learn(x, scale=False)


class Standardize(Scale):
    """`standardize(x)`: as `scale`, but with patsy's divisor, n."""

    @classmethod
    def learn(cls, x: Distribution, ddof: int = 0) -> Self:  # type: ignore[override]
        """The mean and the standard deviation."""
        return super().learn(x, ddof=ddof)


@dataclass(frozen=True)
class Poly:
    """`poly(x, degree, raw=False)`: polynomials that are orthonormal over the fit's rows.

    They follow `Distribution.recurrence` around the centre. Raw powers have no norms.
    """

    degree: int
    centre: float = 0.0
    shifts: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    @classmethod
    def learn(cls, x: Distribution, degree: int = 1, *, raw: bool = False) -> Self:
        """The recurrence's coefficients."""
        degree = whole_number("degree", degree, 1, 50)
        if raw:
            return cls(degree)
        points = x.nodes(degree)[0]
        if len(np.unique(points[:1000])) <= degree and len(np.unique(points)) <= degree:
            raise ValueError("the degree must be less than the number of distinct values")
        shifts, norms = x.recurrence(degree)
        return cls(degree, x.mean, tuple(shifts), tuple(norms))

    def apply(self, x: Array) -> Array:
        """A column for each degree."""
        check_size(self.degree, len(x))
        out = np.empty((self.degree, len(x)))
        if not self.norms:
            for k, column in enumerate(out, 1):
                column[:] = x**k
            return out.T
        z = x - self.centre
        before: Any = 0.0
        current: Any = 1 / self.norms[0]
        for column, shift, (norm, next_norm) in zip(
            out, self.shifts, pairwise(self.norms), strict=True
        ):
            np.subtract(z, shift, out=column)
            column *= current
            column -= norm * before
            column /= next_norm
            before = current
            current = column
        return out.T

    def derivative(self, _place: int, x: Array) -> Array:
        """The derivative of `apply`, by that of the recurrence."""
        if not self.norms:
            return np.array([(k + 1) * x**k for k in range(self.degree)]).T
        values = [1 / self.norms[0], *self.apply(x).T]
        slopes: list[Any] = [0.0, 0.0]
        for k, (norm, next_norm) in enumerate(pairwise(self.norms)):
            rise = values[k] + (x - self.centre - self.shifts[k]) * slopes[-1]
            slopes.append((rise - norm * slopes[-2]) / next_norm)
        return np.array(slopes[2:]).T


@dataclass(frozen=True)
class Cut:
    """`cut(x, breaks)`: the factor of the intervals that x falls in.

    `breaks` is a list of edges, or a number of intervals of equal width. In the second case the
    outer intervals also take any new value beyond them.
    """

    edges: tuple[float, ...]
    labels: tuple[str, ...]
    right: bool

    takes_short_floats = True

    @classmethod
    def learn(
        cls,
        x: Distribution,
        breaks: int | Sequence[float],
        labels: Sequence[str] | None = None,
        *,
        right: bool = True,
        include_lowest: bool = False,
    ) -> Self:
        """The edges and the intervals' names."""
        if np.ndim(breaks):
            shown = np.sort(np.asarray(breaks, float))
            edges = shown.copy()
            if include_lowest:
                end = 0 if right else -1
                edges[end] = np.nextafter(edges[end], -np.inf if right else np.inf)
        else:
            shown = np.linspace(*x.extent, whole_number("breaks", breaks, 2, MAX_BASIS_COLUMNS) + 1)
            edges = np.concatenate(([-np.inf], shown[1:-1], [np.inf]))
            shown[[0, -1]] += np.ptp(x.extent) * np.array([-1e-3, 1e-3])
        if len(shown) < 2 or not (np.diff(shown) > 0).all():
            raise ValueError("the breaks must be at least two distinct numbers")
        names = _interval_names(shown, right=right) if labels is None else list(map(str, labels))
        if len(set(names)) != len(edges) - 1 or len(set(names)) != len(names):
            raise ValueError(f"there must be {len(edges) - 1} distinct labels, one an interval")
        return cls(tuple(edges.tolist()), tuple(names), bool(right))

    def apply(self, x: Array) -> Factor:
        """The interval of each value."""
        edges = np.array(self.edges)
        if is_short_float(x):  # an edge must equal the value that was stored for it
            edges = edges.astype(x.dtype)
            edges[[0, -1]] = np.nextafter(edges[[0, -1]], np.array([-np.inf, np.inf], x.dtype))
        codes = np.searchsorted(edges, x, "left" if self.right else "right") - 1
        outside = (codes < 0) | (codes >= len(self.labels))
        if outside.any():
            raise ValueError(
                f"{x[outside][0]:g} lies outside the breaks; widen them, to -inf and inf if need be"
            )
        return Factor(codes, list(self.labels), ordered=True, declared=True)


def _interval_names(edges: Array, *, right: bool) -> list[str]:
    """R's names, with the fewest digits from three up that tell the edges apart."""
    spellings = ([f"{edge:.{digits}g}" for edge in edges] for digits in range(3, 18))
    ends = next(texts for texts in spellings if len(set(texts)) == len(edges))
    return [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
