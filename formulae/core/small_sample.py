"""Tests in small samples: their degrees of freedom, and notes on those that reject too often."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from formulae.core.estimates import Estimates, Inference, WaldTest
from formulae.core.sandwiches import Sandwiches
from formulae.design.groups import Grouping
from formulae.errors import FewGroupsWarning, warn
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.inference.distributions import t_critical, t_p_value
from formulae.numerics.inference.sandwich import bias_and_df
from formulae.numerics.linear.triangular import norms, triangularise

USE_GEE = ' fm.gee(...).fit(cov_type="bias_reduced") is safer.'
_NOTED = 0.08
_WARNED = 0.15
_FEW_FOR_T = 10  # groups, from which a note is enough
_FEW_FOR_Z = 15
_MAX_WORK = 300_000  # rows times squared columns; to examine more would slow the fit


@dataclass(frozen=True, eq=False)
class SatterthwaiteEstimates(Estimates):
    """Estimates that give each contrast degrees of freedom of its own.

    For `a = root' contrast`, the contrast's variance is `|a|²`, and the variance of that estimate
    is the sum of `(a'Da)²` over the matrices D in `variations`. Under Kenward and Roger's method
    the root is an inflated one, and `a @ deflation` takes the place of `a` in both.
    """

    variations: Array = field(kw_only=True)
    deflation: Array | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, plain: Estimates, **own: Any) -> Self:
        """Plain estimates, and any centred ones within them, with this class's `own` fields."""
        given = {each.name: getattr(plain, each.name) for each in fields(Estimates)}
        given["of_centred"] = plain.of_centred and cls.of(plain.of_centred, **own)
        return cls(**given, **own)

    def df_for(self, contrast: Array | None) -> Any:
        """The degrees of freedom of each contrast, or of each coefficient."""
        return self._df_along(
            self.root if contrast is None else np.atleast_2d(contrast) @ self.root
        )

    def _df_along(self, axes: Array) -> Array:
        axes = axes if self.deflation is None else axes @ self.deflation
        lengths = norms(axes.T)
        axes = axes / np.where(lengths > 0, lengths, np.nan)[:, None]
        spread = sum(np.einsum("ij,ij->i", axes @ each, axes) ** 2 for each in self.variations)
        return np.where(lengths > 0, 2 / spread, self.df)

    def delta(self, values: Array, jacobian: Array | Design) -> Inference:
        """The inference on functions of the coefficients, by the delta method."""
        found = super().delta(values, jacobian)
        if not (isinstance(jacobian, Design) and len(values)):
            return found
        df = [self._df_along(axes) for _, axes in jacobian.products(self.root)]
        return replace(found, df=np.concatenate(df))

    def wald(self, matrix: Array, null: Array | float = 0.0) -> WaldTest:
        """The F test that `matrix @ coef = null`, for linearly independent rows."""
        test = super().wald(matrix, null)
        if test.df < 2 or math.isnan(test.statistic):
            return test
        if self.deflation is not None:
            return self._kenward_roger(test, matrix @ self.root @ self.deflation)
        # Fai and Cornelius (1996) match the mean of F to that of independent squared t statistics.
        df = self._df_along(np.linalg.svd(self._echelon(matrix) @ self.root, False)[2])
        if df.min() <= 2:
            return test._replace(df_resid=min(2.0, float(df.max())))
        mean = float((df / (df - 2)).sum())
        return test._replace(df_resid=2 * mean / (mean - test.df))

    def _echelon(self, matrix: Array) -> Array:
        """A hypothesis solved for its first coefficients, so that its spelling does not matter."""
        scaled = matrix * norms(self.root.T)
        floors = np.full(len(self.coef), 1e-9)
        leading = triangularise(scaled / norms(scaled.T)[:, None], floors)[1]
        is_solvable = leading.sum() == len(matrix)
        return np.asarray(np.linalg.solve(matrix[:, leading], matrix)) if is_solvable else matrix

    def _kenward_roger(self, test: WaldTest, axes: Array) -> WaldTest:
        """The scaled F and its degrees of freedom, in the notation of Kenward and Roger (1997)."""
        q = test.df
        basis = np.linalg.qr(axes.T)[0]
        within = basis.T @ self.variations @ basis
        a1 = float((np.trace(within, axis1=1, axis2=2) ** 2).sum())
        a2 = float((within**2).sum())
        if math.isclose(a1, q * a2, rel_tol=1e-6):  # the covariance is known but for its scale
            return test._replace(df_resid=2 * q / a2)
        b = (a1 + 6 * a2) / (2 * q)
        g = ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        rho = (1 - a2 / q) ** 2 * (1 + c1 * b) / (q * (1 - c2 * b) ** 2 * (1 - c3 * b))
        df = float(4 + (q + 2) / (q * rho - 1))
        scale = df * (1 - a2 / q) / (df - 2)
        return WaldTest(test.statistic * scale if min(df, scale) > 0 else math.nan, q, df)


def few_units(count: int, n_coef: int, units: str = "rows", advice: str = "") -> tuple[str, ...]:
    """A note on z tests whose variance is estimated, without correction, from few units."""
    rate = _rejection_rate(1 - n_coef / count, count - n_coef, math.inf)
    may_warn = bool(advice) and count < _FEW_FOR_Z
    return _remarks(f"With only {count} {units}", rate, advice, may_warn)


def few_clusters(work: Sandwiches, robust: Estimates, ways: list[Grouping]) -> tuple[str, ...]:
    """A note on robust errors that rest on few clusters, or without `ways` on few rows."""
    way = min(ways, key=lambda each: each.count, default=None)
    count = way.count if way else work.nobs
    bias: Any = 1 - 2 / count  # as for a treatment of half of the clusters, if all are alike
    df: Any = count - 2
    is_small = count <= 1_000 and work.sample.nobs * work.bread.size <= _MAX_WORK
    if is_small and not work.scores.is_penalised:
        bias, df = bias_and_df(*work.regression(way.rows if way else work.sample.rows))
    rates = np.resize(_rejection_rate(robust.scale**2 * bias, df, robust.df), len(robust.coef))
    rates[~(robust.se > 0)] = 0
    worst = {label: rates[own].max(initial=0) for label, own in robust.terms.items()}
    terms = listing(label for label, rate in worst.items() if rate > _NOTED)
    grouped = ' In least squares, cov_type="CR2" is safer.' if work.scores.is_linear else USE_GEE
    advice = grouped if way else ' cov_type="HC3" is safer.'
    has_remedy = len(ways) < 2 and work.scores.design_inverse is None
    if way and work.sample.blueprint.formula.absorbed_parts:  # which `gee` does not take
        has_remedy &= work.scores.is_linear
    may_warn = bool(way) and count < (_FEW_FOR_T if math.isfinite(robust.df) else _FEW_FOR_Z)
    cause = f"For {terms}, whose errors rest on few {'groups' if way else 'rows'}"
    return _remarks(cause, max(worst.values()), advice if has_remedy else "", may_warn)


def _remarks(cause: str, rate: float, advice: str, may_warn: bool) -> tuple[str, ...]:
    remark = f"{cause}, tests at the 5% level may reject about {rate:.0%} of true hypotheses."
    if may_warn and rate > _WARNED:
        warn(remark + advice, FewGroupsWarning)
    return (remark + advice,) if rate > _NOTED else ()


def _rejection_rate(bias: Any, df: Any, tested_on: float) -> Any:
    """At the 5% level, if the variance is chi-squared on `df`, and `bias` times the true one."""
    return t_p_value(t_critical(0.05, tested_on) * np.sqrt(np.maximum(bias, 0)), np.maximum(df, 1))
