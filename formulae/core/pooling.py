"""Rubin's rules: the estimates of fits to several imputations of the same data, as one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from formulae.core.estimates import Estimates, WaldTest
from formulae.numerics.arrays import Array
from formulae.numerics.inference.hypotheses import wald
from formulae.numerics.linear.triangular import norms


@dataclass(frozen=True, eq=False)
class PooledEstimates(Estimates):
    """The mean of `each` of several sets of estimates. `df` stands in where they have z tests.

    The last `count` columns of `root` are a root of the covariance between the imputations, times
    `1 + 1 / count`. The others are one of the mean covariance within them.
    """

    each: Sequence[Estimates] = field(kw_only=True)

    @classmethod
    def of(cls, each: Sequence[Estimates], df: float) -> Self:
        """Pool estimates that have the same names and the same aliased columns."""
        count = len(each)
        coefs = np.column_stack([own.coef for own in each])
        coef = coefs.mean(axis=1)
        stacked = np.hstack([own.scale * own.root for own in each]) / np.sqrt(count)
        within = np.transpose(np.linalg.qr(np.nan_to_num(stacked).T, mode="r"))
        within[np.isnan(stacked).any(axis=1)] = np.nan
        between = (coefs - coef[:, None]) * np.sqrt((1 + 1 / count) / (count - 1))
        confounded = [own.confounded for own in each if own.confounded is not None]
        first = each[0]
        return cls(
            first.names,
            coef,
            np.hstack((within, between)),
            1.0,
            df,
            first.kept,
            _spanning([own.null_direction for own in each]),
            _spanning([own.unbounded for own in each]),
            _spanning([own.unsupported for own in each]),
            np.any(confounded, axis=0) if confounded else None,
            first.terms,
            first.equations,
            min(own.clusters for own in each),
            columns=first.columns,
            each=each,
        )

    @property
    def count(self) -> int:
        """The number of imputations."""
        return len(self.each)

    def between_share(self, contrast: Array | None) -> Array:
        """The share of each contrast's variance that is due to the missing values."""
        root = self.root if contrast is None else contrast @ self.root
        total = norms(root.T)
        return np.square(norms(root[:, -self.count :].T) / np.where(total > 0, total, np.nan))

    def df_for(self, contrast: Array | None) -> Any:
        """Barnard and Rubin's degrees of freedom of each contrast, or each coefficient."""
        observed = self._observed_df([own.df_for(contrast) for own in self.each])
        return self._barnard_rubin(self.between_share(contrast), observed)

    @property
    def missing_information(self) -> Array:
        """Each coefficient's fraction of missing information."""
        share = self.between_share(None)
        fraction: Array = share + (1 - share) * 2 / (self.df_for(None) + 3)
        return fraction

    def wald(self, matrix: Array, null: Array | float = 0.0) -> WaldTest:
        """The D1 test of Li, Raghunathan and Rubin. That of one contrast is its t test.

        A few imputations cannot give the whole covariance between them, so it is taken to be
        proportional to that within them.
        """
        within = replace(self, root=self.root[:, : -self.count])
        test = Estimates.wald(within, matrix, null)
        if np.isnan(test.statistic):
            return test
        root = within.root_of(matrix)
        deviations = matrix @ self.root[:, -self.count :]
        increase = sum(wald(column, root) for column in deviations.T) / test.df
        observed = self._observed_df([own.wald(matrix).df_resid for own in self.each])
        df_resid = self._joint_df(test.df, increase, observed)
        return WaldTest(test.statistic / (1 + increase), test.df, df_resid)

    def _observed_df(self, complete: Sequence[Any]) -> Any:
        """From each fit's degrees of freedom, which in a mixed model depend on the contrast."""
        df = np.min(np.broadcast_arrays(*complete), axis=0)
        df = np.where(np.isfinite(df), df, self.df)
        return df * (1 - 2 / (df + 3))

    def _barnard_rubin(self, share: Any, observed: Any) -> Any:
        with np.errstate(divide="ignore"):
            return 1 / (share**2 / (self.count - 1) + np.divide(1, (1 - share) * observed))

    def _joint_df(self, size: int, increase: float, observed: float) -> float:
        """Reiter's degrees of freedom, or Barnard and Rubin's where his expansion does not hold."""
        t = size * (self.count - 1)
        if size > 1 and t > 4:
            a = increase * t / (t - 2)
            c1 = observed - 2 * (1 + a)
            c2 = observed - 4 * (1 + a)
            if c2 > 0:
                ratio = 1 + 2 * (1 + a) / c2
                first_order = ratio / (1 + a) ** 2 + (8 * ratio + 4) / ((1 + a) * c2)
                second_order = 4 / (c1 * c2) + (16 * ratio + 8) / c2**2
                return 4 + 1 / (1 / c2 + a**2 * (first_order + second_order) / (t - 4))
        return float(self._barnard_rubin(increase / (1 + increase), observed))


def _spanning(directions: Sequence[Array | None]) -> Array | None:
    """A direction of `Estimates` on which all depends that depends on any of several."""
    found = [each for each in directions if each is not None]
    return np.random.default_rng(0).uniform(1, 2, len(found)) @ found if found else None
