"""R² and its kin, for fits by least squares that are not the linear model's projection."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from formulae.backends.base import ResponseFit
from formulae.numerics.arrays import Array
from formulae.numerics.rows import Rows


class ExplainingFit(ResponseFit):
    """A fit that gives `rss` and `df_resid`. Its sums of squares are about the response's mean."""

    lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("fvalue", "f_pvalue"),
        "The overall F test needs a linear model. To compare fits, see fm.cross_validate.",
    )

    if TYPE_CHECKING:  # a field in some subclasses and a property in others

        @property
        def rss(self) -> float: ...

        @property
        def df_resid(self) -> float: ...

    @cached_property
    def tss(self) -> float:
        """The (weighted) sum of squares of the response, less any offset, about its mean."""
        weight, total, _ = self.sample.rows.total(partial(_sums, 0.0))
        _, total, squares = self.sample.rows.total(partial(_sums, total / weight))
        return max(0.0, float(squares - total**2 / weight))

    @property
    def ess(self) -> float:
        """`tss` less `rss`."""
        return self.tss - self.rss

    @property
    def rmse(self) -> float:
        """The root of the mean squared residual, with divisor n."""
        return math.sqrt(self.rss / self.nobs)

    @property
    def rsquared(self) -> float:
        """`ess` over `tss`. It is negative if the mean alone fits better."""
        return self.ess / (self.tss or math.nan)

    @property
    def rsquared_adj(self) -> float:
        """R² charged for the degrees of freedom that the fit used."""
        return 1 - (1 - self.rsquared) * (self.nobs - 1) / (self.df_resid or math.nan)


def _sums(centre: float, rows: Rows) -> Array:
    gaps = less_offset(rows) - centre
    weights = rows.weigh(np.ones(rows.n_rows))
    return np.array([weights.sum(), weights @ gaps, weights @ gaps**2])


def less_offset(rows: Rows) -> Array:
    """What is left of the response for a surface to fit."""
    return rows.response if rows.offset is None else rows.response - rows.offset
