"""The bases of penalised smooths: `s(x)` and `te(x, z)`.

A smooth's coefficients are its heights at the knots, so its columns sum to one. The fit, which
sees all the rows, centres it and chooses how hard to penalise it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from formulae.arguments import whole_number
from formulae.design.bases.splines import CubicSpline, CyclicSpline
from formulae.design.bases.transforms import MAX_BASIS_COLUMNS
from formulae.design.frames.distribution import Distribution, quantiles_of_sorted
from formulae.design.frames.values import Factor, Value, as_numbers
from formulae.design.terms.variables import Variable
from formulae.numerics.arrays import Array

_BASES = {"cr": CubicSpline, "cc": CyclicSpline}
_MIN_KNOTS = {"cr": 3, "cc": 4}


@dataclass(frozen=True)
class Smooth:
    """`s(x, k=10, by=, bs="cr", knots=, df=)`: the products of some `margins`' cardinal splines.

    A numeric `by` multiplies the basis, and a factor repeats it for each level. `df`, if given,
    is the effective degrees of freedom of each curve.
    """

    margins: tuple[CubicSpline, ...]
    by: Variable | None = None
    df: float | None = None

    @classmethod
    def learn(
        cls,
        x: Distribution,
        *others: Any,
        k: int | None = None,
        by: Any = None,
        bs: str = "cr",
        knots: Sequence[float] | None = None,
        df: float | None = None,
    ) -> Self:
        """Knots at quantiles of the distinct values. `knots` gives them all, or the two ends."""
        if others:
            raise ValueError("s takes one column; write te(x, z) for a surface, and k= by name")
        if df is None:
            return cls((_margin(x, k, 10, bs, knots),), _learn_by(by))
        if isinstance(df, bool) or not isinstance(df, Real) or not 1 <= df < MAX_BASIS_COLUMNS:
            raise ValueError(f"df= takes a number from 1 to {MAX_BASIS_COLUMNS - 1}, not {df!r}")
        enough = min(max(10, math.ceil(2 * df) + 2), MAX_BASIS_COLUMNS)
        smooth = cls((_margin(x, k, enough, bs, knots),), _learn_by(by), float(df))
        if df > (most := smooth.size - smooth.is_centred):
            more = "" if k is None and knots is None else ", or give more knots"
            raise ValueError(f"its knots allow at most df={most}; lower df{more}")
        if df < 2 and not (smooth.is_centred or smooth.margins[0].cyclic):
            raise ValueError("under a numeric by=, a straight line has df=2; raise df")
        return smooth

    def __post_init__(self) -> None:
        if (width := self.size * len(self.levels or [None])) > MAX_BASIS_COLUMNS:
            raise ValueError(
                f"it has {width:,} coefficients, and the limit is {MAX_BASIS_COLUMNS:,}; lower k"
                + (", or merge levels of by=" if self.levels else "")
            )

    @property
    def size(self) -> int:
        """The number of coefficients of one curve or surface."""
        return math.prod(len(margin.knots) - margin.cyclic for margin in self.margins)

    @property
    def levels(self) -> tuple[Any, ...] | None:
        """The levels of a factor `by`."""
        return None if self.by is None else self.by.levels

    @property
    def is_centred(self) -> bool:
        """Whether it sums to zero over the rows, as it does unless a number multiplies it."""
        return self.by is None or self.levels is not None

    def basis(self, *columns: Array, along: int | None = None) -> Array:
        """The columns of one curve or surface, with the last margin varying fastest.

        With `along`, it is their derivative in the column at that place.
        """
        margins = enumerate(zip(self.margins, columns, strict=True))
        product, *rest = (m.full_basis(x, int(place == along)).T for place, (m, x) in margins)
        for basis in rest:
            product = (product[:, None] * basis).reshape(len(product) * len(basis), -1)
        return product.T

    def apply(self, *columns: Array, by: Value = None) -> Array:
        """The basis, times `by`. It is zero on a row whose level is unknown."""
        return self._times_by(self.basis(*columns).T, by)

    def derivative(self, place: int, *columns: Array, by: Value = None) -> Array:
        """The derivative of `apply` in the column at a place."""
        return self._times_by(self.basis(*columns, along=place).T, by)

    def _times_by(self, basis: Array, by: Value) -> Array:
        if self.by is None:
            return basis.T
        if self.levels is None:
            basis *= as_numbers(by, "by")
            return basis.T
        members = self.by.encode(by) == np.arange(len(self.levels))[:, None, None]
        by_level: Array = members * basis
        return by_level.reshape(len(self.levels) * self.size, -1).T


class TensorSmooth(Smooth):
    """`te(x, z, k=5, by=, bs="cr")`: a surface with a penalty for each column's direction."""

    @classmethod
    def learn(  # type: ignore[override]
        cls, *columns: Any, k: Any = None, by: Any = None, bs: Any = "cr"
    ) -> Self:
        """`k` and `bs` are each one value, or a list with one for each column."""
        if not all(isinstance(column, Distribution) for column in columns):
            raise ValueError("te takes columns, and k= by name")
        sizes = _for_each("k", k, len(columns))
        kinds = _for_each("bs", bs, len(columns))
        margins = (
            _margin(x, size, 5, kind) for x, size, kind in zip(columns, sizes, kinds, strict=True)
        )
        return cls(tuple(margins), _learn_by(by))


def _for_each(option: str, value: Any, count: int) -> list[Any]:
    values = list(value) if np.ndim(value) else [value] * count
    if len(values) != count:
        raise ValueError(f"{option}= takes one value, or one for each of the {count} columns")
    return values


def _margin(
    x: Distribution, k: int | None, default: int, bs: str, knots: Sequence[float] | None = None
) -> CubicSpline:
    """One column's spline. With few distinct values, the default k shrinks to their number."""
    if not isinstance(bs, str) or bs not in _BASES:
        raise ValueError(f'bs= takes "cr" (cubic) or "cc" (cyclic cubic), not {bs!r}')
    kind = _BASES[bs]
    fewest = _MIN_KNOTS[bs]
    given = None if knots is None else np.ravel(np.asarray(knots, float))
    if given is not None:
        if len(given) < 2 or not (np.isfinite(given).all() and (np.diff(given) > 0).all()):
            raise ValueError("knots= takes the two ends, or all the knots, in rising order")
        if len(given) > 2:
            if whole_number("k", len(given), fewest, MAX_BASIS_COLUMNS) != (k or len(given)):
                raise ValueError(f"these knots give k={len(given)}; give k= or knots=")
            return kind(tuple(given.tolist()))
    points = x.distinct
    if given is not None:
        inside = points[(points > given[0]) & (points < given[1])]
        points = np.concatenate((given[:1], inside, given[1:]))
    if len(points) < fewest:
        raise ValueError(
            f"a smooth needs {fewest} distinct values, and the column has {len(points)}; "
            "use it as an ordinary term"
        )
    count = (
        min(default, len(points)) if k is None else whole_number("k", k, fewest, MAX_BASIS_COLUMNS)
    )
    if count > len(points):
        raise ValueError(f"k can be at most {len(points)}, the number of distinct values")
    return kind(tuple(quantiles_of_sorted(points, np.linspace(0, 1, count)).tolist()))


def _learn_by(by: Any) -> Variable | None:
    if isinstance(by, Factor):
        return Variable.learn("by", by)[0]
    if by is not None and not isinstance(by, Distribution):
        raise ValueError("by= takes a column, written without quotes")
    return None if by is None else Variable("by")
