"""Estimates whose covariance rests on several estimated variances, and their degrees of freedom."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from formulae.core.estimates import Estimates, Inference, WaldTest
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.linear.triangular import norms, triangularise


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
