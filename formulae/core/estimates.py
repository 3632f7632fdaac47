"""Estimates with their covariance: the one way to a standard error, a p-value and an interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.links import Link
from formulae.numerics.inference.bias_reduced import Satterthwaite
from formulae.numerics.inference.distributions import f_p_value, t_critical, t_p_value
from formulae.numerics.inference.hypotheses import wald
from formulae.numerics.linear.centring import UNCENTRED, Centring
from formulae.numerics.linear.triangular import ALIASED, norms

_CANCELLED = 1e-8  # a sum below this share of its terms' sizes is zero but for rounding


@dataclass(frozen=True, eq=False)
class Inference:
    """Estimates and standard errors, tested against `null` on `df` degrees of freedom.

    `df` is one number, or an array with one for each estimate. Where infinite, it gives z tests.
    """

    estimate: Array
    se: Array
    df: Any
    null: Array | float = 0.0

    @cached_property
    def statistic(self) -> Array:
        """Each estimate in standard errors; NaN where there is no noise to measure it by."""
        return (self.estimate - self.null) / np.where(self.se > 0, self.se, np.nan)

    @cached_property
    def p_value(self) -> Array:
        """Two-sided p-values."""
        return t_p_value(self.statistic, self.df)  # type: ignore[no-any-return]

    def margin(self, alpha: float) -> Array:
        """The half-widths of the intervals with confidence `1 - alpha`."""
        margin: Array = t_critical(alpha, self.df) * self.se
        return margin

    def interval(self, alpha: float) -> dict[str, Array]:
        """The `lower` and `upper` confidence limits."""
        margin = self.margin(alpha)
        return {"lower": self.estimate - margin, "upper": self.estimate + margin}

    def through(self, link: Link, margin: Array) -> dict[str, Array]:
        """The `estimate` and its `se` and limits, given on the scale of a link, as means."""
        with np.errstate(all="ignore"):
            lower, upper = link.interval(self.estimate, margin)
            se = self.se * np.abs(link.slope(self.estimate))
            return {"estimate": link.mean(self.estimate), "se": se, "lower": lower, "upper": upper}

    def table(self, alpha: float) -> dict[str, Array]:
        """The columns of `tidy`."""
        tests = {"statistic": self.statistic, "p_value": self.p_value}
        return {"estimate": self.estimate, "se": self.se, **tests, **self.interval(alpha)}


class WaldTest(NamedTuple):
    """A joint test, as an F statistic. On infinite `df_resid`, `df` times it is chi-squared."""

    statistic: float
    df: int
    df_resid: float

    @property
    def p_value(self) -> float:
        """The upper tail."""
        return float(f_p_value(self.statistic, self.df, self.df_resid))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Coefficients whose covariance is `scale² root root'`, tested on `df` (inf for z tests).

    Coefficients that are not `kept` are aliased, and held as zero. Each of the three directions
    below is a generic vector of a subspace, scaled so that its product with a row of the design
    exceeds 1 only if that row's prediction depends on the subspace.

    Attributes
    ----------
    terms
        The places of each term's coefficients, in all the equations.
    equations
        Each coefficient's equation, if there are several: a multinomial logit has one a class.
    columns
        The column of the design that each coefficient multiplies, or -1. By default they multiply
        all the columns in order, in each equation, and any ancillary parameters follow.
    null_direction
        What the design leaves undetermined. Whatever depends on it has no estimate.
    unbounded
        Where the likelihood has no maximum that the search could find, as under separation.
        Whatever depends on it is only where the search stopped, and has no standard error.
    unsupported
        What a single row or cluster determines, and so has no robust standard error.
    confounded
        The coefficients whose value depends on which level of a later factor was aliased.
    clusters
        For each way in which the covariance is clustered, its name and its number of clusters.
    satterthwaite
        Under CR2, what gives each contrast its own degrees of freedom.
    centring, of_centred
        How the solver centred the design's columns and, if it did, the estimates for those.
    """

    names: Sequence[str]
    coef: Array
    root: Array
    scale: float
    df: float
    kept: BoolArray
    null_direction: Array | None = None
    unbounded: Array | None = None
    unsupported: Array | None = None
    confounded: BoolArray | None = None
    terms: Mapping[str, IntArray] = field(default_factory=dict)
    equations: tuple[Any, ...] = ()
    clusters: tuple[tuple[str, int], ...] = ()
    satterthwaite: Satterthwaite | None = field(default=None, kw_only=True)
    centring: Centring = UNCENTRED
    of_centred: "Estimates | None" = None
    columns: IntArray | None = field(default=None, kw_only=True)

    @property
    def centred(self) -> "Estimates":
        """The estimates for the centred columns, whose products with rows lose no digits."""
        return self.of_centred or self

    @cached_property
    def values(self) -> Array:
        """The coefficients, with NaN for aliased ones."""
        return np.where(self.kept, self.coef, np.nan)

    @cached_property
    def se(self) -> Array:
        """The standard errors."""
        se = np.where(self.kept, self.scale * norms(self.root.T), np.nan)
        for marked in (self.unbounded, self.unsupported, self.confounded):
            if marked is not None:
                se[marked != 0] = np.nan
        return se

    @cached_property
    def coefficients(self) -> Inference:
        """The inference on each coefficient."""
        return Inference(self.values, self.se, self.df_for(None))

    @property
    def aliased(self) -> list[str]:
        """The names of the aliased columns."""
        return self.named(~self.kept)

    def named(self, marked: Any) -> list[str]:
        """The names of the coefficients at which a vector is not zero."""
        return [self.labels[j] for j in np.flatnonzero(marked).tolist()]

    @cached_property
    def labels(self) -> Sequence[str]:
        """The names, each after its equation if there are several."""
        if not self.equations:
            return self.names
        return [f"{x}:{name}" for x, name in zip(self.equations, self.names, strict=True)]

    def transformed(self, matrix: Array, order: Any = slice(None)) -> "Estimates":
        """The estimates of `matrix @ coef`, which are labelled as those in some `order`."""
        linear = ("coef", "root", "null_direction", "unbounded", "unsupported")
        changes = {x: matrix @ own for x in linear if (own := getattr(self, x)) is not None}
        for name in ("kept", "confounded", "columns"):
            if (own := getattr(self, name)) is not None:
                changes[name] = own[order]
        for name in ("names", "equations"):
            if own := getattr(self, name):
                changes[name] = tuple(np.array(own, object)[order])
        return replace(self, of_centred=self.centred, **changes)

    def selector(self, *terms: str) -> Array:
        """The contrasts that pick out some terms' coefficients, less the aliased ones."""
        places = np.concatenate([np.zeros(0, int), *(self.terms[label] for label in terms)])
        return np.where(places[self.kept[places], None] == np.arange(len(self.coef)), 1.0, 0.0)

    def df_for(self, contrast: Array | None) -> Any:
        """The degrees of freedom of contrasts, or of the coefficients: one number, or one each."""
        if self.satterthwaite is None:
            return self.df
        return np.nan_to_num(self.satterthwaite.df(contrast), nan=self.df)

    def root_of(self, matrix: Array) -> Array:
        """A root of the covariance of `matrix @ coef`; NaN for a row that has no error."""
        root: Array = self.scale * (matrix @ self.root)
        root[self.lacks_error(matrix)] = np.nan
        return root

    def lacks_error(self, matrix: Array) -> BoolArray:
        """Which rows of a matrix of contrasts have no standard error."""
        lacking = depends_on(matrix, self.unbounded) | depends_on(matrix, self.unsupported)
        if self.confounded is not None:
            is_arbitrary = depends_on(matrix, self.null_direction)
            lacking |= is_arbitrary & matrix[:, self.confounded].any(axis=1)
        return lacking

    def linear(self, matrix: Array, null: Array | float = 0.0) -> Inference:
        """The inference on `matrix @ coef`."""
        return replace(self.delta(matrix @ self.coef, matrix), null=null)

    def delta(self, values: Array, jacobian: Array | Design) -> Inference:
        """The inference on functions of the coefficients, by the delta method.

        The Jacobian has a row for each of the `values`. For a function of each row of the data it
        is a `Design`, which need only have the leading coefficients' columns.
        """
        if isinstance(jacobian, Design):
            se = self.scale * np.sqrt(jacobian.squared_norms(self.root[: jacobian.n_columns]))
            for direction in (self.unbounded, self.unsupported):
                if direction is not None:
                    se[rests_on(jacobian, direction)] = np.nan
            df = self._least_df(None) if self.satterthwaite is None else self.df
        else:
            se = norms(self.root_of(jacobian).T)
            df = self.df_for(jacobian)
        return Inference(values, np.where(np.isnan(values), np.nan, se), df)

    def wald(self, matrix: Array, null: Array | float = 0.0) -> WaldTest:
        """The test that `matrix @ coef = null`, for linearly independent rows."""
        if self.of_centred is not None and not np.any(null) and self._drops_terms(matrix):
            return self.of_centred.wald(matrix)
        root = self.root_of(matrix)
        is_testable = len(matrix) and not np.isnan(root).any()
        chi2 = wald(matrix @ self.coef - null, root) if is_testable else np.nan
        return WaldTest(chi2 / max(len(matrix), 1), len(matrix), self._least_df(matrix))

    def by_equation(self, n_columns: int) -> IntArray:
        """The places of the coefficients of a design's columns, with a row for each equation."""
        return np.arange(n_columns * (len(set(self.equations)) or 1)).reshape(-1, n_columns)

    def _drops_terms(self, matrix: Array) -> bool:
        """Whether contrasts of zero just remove columns, to leave a model that centring keeps."""
        if self.columns is not None:  # the centred estimates are laid out otherwise
            return False
        dropped = np.asarray(matrix.any(axis=0))
        columns = self.by_equation(self.centring.n_columns)
        is_whole = self.kept.all() and np.count_nonzero(dropped) == len(matrix)
        return bool(is_whole and all(map(self.centring.keeps_fit, ~dropped[columns])))

    def profile_directions(self, place: int) -> tuple[Array, Array]:
        """How the centred coefficients follow a unit change in one, and what moves leave it be."""
        own = self.root[place]
        root = self.centred.root
        others = root @ scipy.linalg.null_space(own[None])
        others[norms(others.T) < ALIASED * norms(root.T)] = 0  # held, but for rounding
        return root @ own / (own @ own), others

    def _least_df(self, contrast: Array | None) -> float:
        df = self.df_for(contrast)
        return np.min(df, initial=np.inf) if np.ndim(df) else df  # type: ignore[no-any-return]

    def linear_predictor(self, rows: Rows) -> Array:
        """`X @ coef` plus the offset, with NaN on rows that cannot be estimated."""
        values = rows.linear_predictor(self.coef[: rows.design.n_columns])
        if self.null_direction is not None:
            values[rests_on(rows.design, self.null_direction)] = np.nan
        return values


def along(marked: BoolArray) -> Array:
    """A direction on which everything depends that involves any of some coefficients."""
    return marked * np.random.default_rng(0).uniform(1e100, 2e100, len(marked))


def rests_on(design: Design, direction: Array) -> BoolArray:
    """Which rows' predictions depend on one of the directions of `Estimates`."""
    return np.abs(design @ direction[: design.n_columns]) > 1


def depends_on(matrix: Array, direction: Array | None) -> BoolArray:
    """Which contrasts, in whatever units, depend on one of the directions of `Estimates`."""
    if direction is None:
        return np.zeros(len(matrix), bool)
    sizes: Array = np.abs(matrix) @ np.abs(direction)
    return np.abs(matrix @ direction) > _CANCELLED * sizes
