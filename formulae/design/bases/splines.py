"""Spline bases. None spans the constant unless asked to, so none is aliased with an intercept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy

from formulae.arguments import check_choice, whole_number
from formulae.design.bases.transforms import MAX_BASIS_COLUMNS, check_size
from formulae.design.frames.distribution import Distribution
from formulae.numerics.arrays import Array
from formulae.numerics.threads import on_blocks

_BLOCK_ROWS = 8192
_HIGHEST_BY_POWERS = 5  # sums of higher powers would lose digits to cancellation

_Knots = Sequence[float] | float | None


class Spline:
    """A basis in one column."""

    def apply(self, x: Array, nu: int = 0) -> Array:
        """The basis, or its derivative of order `nu`."""
        raise NotImplementedError

    def derivative(self, _place: int, x: Array) -> Array:
        """The derivative of `apply`."""
        return self.apply(x, 1)


@dataclass(frozen=True)
class BSpline(Spline):
    """`bs(x, df=, knots=, degree=3)`: R's B-splines. `knots` includes the two boundaries."""

    knots: tuple[float, ...]
    degree: int
    intercept: bool

    @classmethod
    def learn(
        cls,
        x: Distribution,
        df: int | None = None,
        knots: _Knots = None,
        degree: int = 3,
        *,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Self:
        """Inner knots at quantiles, unless given."""
        degree = whole_number("degree", degree, 1, 20)
        bounds = _bounds(x, lower_bound, upper_bound)
        placed = _quantile_knots(x, df, knots, degree + bool(include_intercept), bounds)
        return cls(placed, degree, bool(include_intercept))

    def basis(self) -> Any:
        """The basis as one spline with a vector of values."""
        padded = np.pad(self.knots, self.degree, mode="edge")
        coef = np.eye(len(padded) - self.degree - 1)[:, 0 if self.intercept else 1 :]
        return scipy.interpolate.BSpline(padded, coef, self.degree)

    def apply(self, x: Array, nu: int = 0) -> Array:
        """The basis, whose end pieces go on beyond the boundaries."""
        return evaluate(self.basis(), self.knots, self.degree, x, nu, natural=False)


@dataclass(frozen=True)
class NaturalSpline(Spline):
    """`ns(x, df=, knots=)`: R's natural cubic splines. `knots` includes the two boundaries."""

    knots: tuple[float, ...]

    @classmethod
    def learn(
        cls,
        x: Distribution,
        df: int | None = None,
        knots: _Knots = None,
        *,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Self:
        """Inner knots at quantiles, unless given."""
        return cls(_quantile_knots(x, df, knots, 1, _bounds(x, lower_bound, upper_bound)))

    def apply(self, x: Array, nu: int = 0) -> Array:
        """The combinations of cubic B-splines that have no curvature at either boundary."""
        cubic = BSpline(self.knots, 3, intercept=False).basis()
        curvature = cubic((self.knots[0], self.knots[-1]), 2)
        straight = np.linalg.qr(curvature.T + 0.0, mode="complete")[0][:, 2:]
        spline = scipy.interpolate.BSpline(cubic.t, cubic.c @ straight, 3)
        return evaluate(spline, self.knots, 3, x, nu, natural=True)


@dataclass(frozen=True)
class CubicSpline(Spline):
    """`cr(x, df=, knots=)`: a natural cubic spline, by its values at the knots less the first."""

    knots: tuple[float, ...]

    cyclic = False

    @classmethod
    def learn(
        cls,
        x: Distribution,
        df: int | None = None,
        knots: _Knots = None,
        *,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = None,
    ) -> Self:
        """Inner knots at quantiles of the distinct values, unless given.

        patsy's `constraints="center"` takes the constant out of the span, as is done here anyway.
        """
        check_choice("constraints", constraints, (None, "center"))
        low, high = _bounds(x, lower_bound, upper_bound)
        if df is None and knots is None:
            raise ValueError("give df= or knots=")
        distinct = x.distinct
        inside = distinct[distinct.searchsorted(low, "right") : distinct.searchsorted(high)]
        spaced = Distribution(np.concatenate(([low], inside, [high])))
        return cls(_quantile_knots(spaced, df, knots, 1 - cls.cyclic, (low, high)))

    def cardinal(self) -> Any:
        """The splines that are 1 at one knot and 0 at the others, as one vector-valued spline."""
        values = np.eye(len(self.knots))
        if self.cyclic:
            values[-1, 0] = 1
            return scipy.interpolate.CubicSpline(self.knots, values[:, :-1], bc_type="periodic")
        return scipy.interpolate.CubicSpline(self.knots, values, bc_type="natural")

    def full_basis(self, x: Array, nu: int = 0) -> Array:
        """The cardinal splines, whose sum is 1. A cycle's last knot is its first."""
        if self.cyclic:
            x = self.knots[0] + (x - self.knots[0]) % (self.knots[-1] - self.knots[0])
        return evaluate(self.cardinal(), self.knots, 3, x, nu, natural=not self.cyclic)

    def apply(self, x: Array, nu: int = 0) -> Array:
        """A column for each knot but the first."""
        return self.full_basis(x, nu)[:, 1:]


class CyclicSpline(CubicSpline):
    """`cc(x, df=, lower_bound=, upper_bound=)`: a cubic spline whose two ends join smoothly."""

    cyclic = True


def evaluate(
    spline: Any, knots: Sequence[float], degree: int, x: Array, nu: int = 0, *, natural: bool
) -> Array:
    """A vector-valued spline or its derivative of order `nu`, column by column in memory.

    A natural one goes on as a line.

    Between two knots every column is a polynomial in the same powers. Sorting each block of rows
    by its interval turns the work into one matrix product an interval.
    """
    check_size(len(knots), len(x))
    if degree > _HIGHEST_BY_POWERS:
        return np.asfortranarray(spline(x, nu))
    # Interval 0 lies before the first knot, and each of the others starts at a knot.
    origins = np.array([knots[0], *knots])
    taylor = np.stack([spline(origins, d) / math.factorial(d) for d in range(degree + 1)], axis=2)
    if natural:
        taylor[[0, -1], :, 2:] = 0
    for _ in range(nu):
        taylor = np.roll(taylor * np.arange(degree + 1), -1, axis=2)
    out = np.empty((taylor.shape[1], len(x)))

    def write_block(rows: slice) -> None:
        values = x[rows]
        interval = np.add.reduce(values >= origins[1:, None], dtype=np.min_scalar_type(len(knots)))
        order = interval.argsort(kind="stable")
        counts = np.bincount(interval, None, len(origins))
        powers = np.ones((degree + 1, len(values)))
        powers[1] = values[order] - np.repeat(origins, counts)
        for lower, higher in pairwise(powers[1:]):
            np.multiply(lower, powers[1], out=higher)
        ordered = np.empty((len(out), len(values)))
        for coef, (low, high) in zip(taylor, pairwise([0, *counts.cumsum().tolist()]), strict=True):
            np.matmul(coef, powers[:, low:high], out=ordered[:, low:high])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        for column, source in zip(out[:, rows], ordered, strict=True):
            source.take(places, out=column, mode="clip")  # any other mode copies through a buffer

    on_blocks(write_block, len(x), _BLOCK_ROWS)
    return out.T


def _bounds(x: Distribution, lower: float | None, upper: float | None) -> tuple[float, float]:
    low = x.extent[0] if lower is None else float(lower)
    high = x.extent[1] if upper is None else float(upper)
    if not low < high:
        raise ValueError("a spline needs a range of values, and the column has none")
    return low, high


def _quantile_knots(
    x: Distribution, df: int | None, knots: _Knots, fewest: int, bounds: tuple[float, float]
) -> tuple[float, ...]:
    """The boundaries and the inner knots, of which there are `df - fewest`."""
    low, high = bounds
    if knots is not None:
        inner = np.sort(np.asarray(knots, float).ravel())
        if len(inner) > MAX_BASIS_COLUMNS:
            raise ValueError(f"it has {len(inner):,} knots; the limit is {MAX_BASIS_COLUMNS:,}")
        if df is not None and df != len(inner) + fewest:
            raise ValueError(f"these knots give df={len(inner) + fewest}; give df= or knots=")
        if not ((inner > low) & (inner < high)).all():
            raise ValueError(f"the knots must lie strictly between {low:g} and {high:g}")
        return low, *inner.tolist(), high
    count = 0 if df is None else whole_number("df", df, max(1, fewest), MAX_BASIS_COLUMNS) - fewest
    inner = x.quantiles(np.linspace(0, 1, count + 2)[1:-1], bounds) if count else np.zeros(0)
    # As in R, a knot that ties put on a boundary moves an eighth of the way to the next one.
    clear = inner[(inner > low) & (inner < high)]
    if count and not len(clear):
        raise ValueError("ties put every knot on a boundary; give knots=")
    inner[inner == low] += (clear.min(initial=high) - low) / 8
    inner[inner == high] -= (high - clear.max(initial=low)) / 8
    return low, *inner.tolist(), high
