"""The regressions that make up two-stage least squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulae.core.covariance import Covariance, Scores
from formulae.core.estimates import Estimates
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.least_squares import Solution, centred_least_squares

_ROUNDING = 1e-13  # residuals below this share of the range of the response are none


@dataclass(frozen=True, eq=False)
class Stages:
    """A structural equation, some of whose columns are `endogenous`, and its instruments.

    Factors of `absorbed_rank` have been partialled out of the `rows` and `excluded` instruments.
    """

    sample: Sample
    covariance: Covariance
    rows: Rows
    endogenous: IntArray
    excluded: Design
    absorbed_rank: int = 0

    @cached_property
    def exogenous(self) -> IntArray:
        """The columns that are their own instruments."""
        return np.setdiff1d(np.arange(self.rows.design.n_columns), self.endogenous)

    @cached_property
    def instruments(self) -> Design:
        """The exogenous columns, and then the excluded instruments."""
        return self.rows.design.select(self.exogenous).beside(self.excluded)

    @cached_property
    def instrumented(self) -> Array:
        """The endogenous columns."""
        return self.rows.design.select(self.endogenous).dense()

    def regress(self, design: Design, response: Array) -> tuple[Solution, Rows]:
        """A regression with the model's weights, and its centred rows with their residuals."""
        rows = replace(self.rows, design=design, response=response, offset=None)
        solution = centred_least_squares(rows)
        if not solution.converged:
            raise DataError(
                "The columns are too nearly dependent for the solution to pass its check. Centre "
                "each number before taking its powers or products, as poly() and center() do."
            )
        return solution, solution.residuals(rows)

    @cached_property
    def first(self) -> list[tuple[Solution, Rows]]:
        """The regression of each endogenous column on the instruments."""
        return [self.regress(self.instruments, column) for column in self.instrumented.T]

    @cached_property
    def first_residuals(self) -> Array:
        """What the instruments leave of each endogenous column."""
        return np.array([rows.response * bool(solution.rss) for solution, rows in self.first]).T

    @cached_property
    def tested(self) -> IntArray:
        """The places among the `instruments` of the excluded ones that are not aliased."""
        start = len(self.exogenous)
        return start + np.flatnonzero(self.first[0][0].root.kept[start:])

    @cached_property
    def projected(self) -> Design:
        """The design, with its endogenous columns as the first stages predict them."""
        both = self.rows.design.select(self.exogenous).beside(
            Design.of(self.instrumented - self.first_residuals)
        )
        return both.select(np.argsort(np.concatenate((self.exogenous, self.endogenous))))

    @cached_property
    def response(self) -> Array:
        """The response less any offset."""
        rows = self.rows
        return rows.response if rows.offset is None else rows.response - rows.offset

    @cached_property
    def second(self) -> tuple[Solution, Rows]:
        """The regression on the `projected` design, and its rows with the structural residuals."""
        names = self.sample.blueprint.layout.names
        instrumented = listing(f"`{names[j]}`" for j in self.endogenous)
        if len(self.tested) < len(self.endogenous):
            raise DataError(
                f"There are too few instruments for {instrumented}: each column needs one, and "
                f"they add {counted(len(self.tested), 'column')} to the rest of the model. Add "
                "instruments that vary apart from the other terms, or instrument fewer columns."
            )
        solution, rows = self.regress(self.projected, self.response)
        exogenous_rank = self.first[0][0].root.rank - len(self.tested)
        if solution.root.rank < exogenous_rank + len(self.endogenous):
            raise DataError(
                f"The instruments cannot tell the effect of {instrumented} from the rest of the "
                "model. Leave out any column that is a combination of the others."
            )
        residuals = rows.response - self.first_residuals @ solution.coef[self.endogenous]
        if np.abs(residuals).max() <= _ROUNDING * np.ptp(self.response):
            residuals[:] = 0
        return solution, replace(rows, design=self.projected, response=residuals)

    @cached_property
    def rss(self) -> float:
        """The (weighted) sum of squares of the structural residuals."""
        rows = self.second[1]
        return float(rows.weigh(rows.response) @ rows.response)

    def df_resid(self, rank: int) -> int:
        """The residual degrees of freedom of a regression of some rank."""
        return self.sample.nobs - rank - self.absorbed_rank

    def scores(self, working: Rows, rank: int) -> Scores:
        """The scores of a regression whose rows have residuals as their response."""
        return Scores(
            lambda rows: replace(working, groups=rows.groups),
            is_linear=True,
            df_resid=self.df_resid(rank),
        )

    def classical(self, solution: Solution, rss: float) -> Estimates:
        """A regression's estimates, with the variance of some residuals."""
        root = solution.root
        if (df := self.df_resid(root.rank)) <= 0:
            raise DataError("`iv` needs more rows than it has instruments and other columns.")
        return Estimates((), solution.coef, root.inverse, math.sqrt(rss / df), df, root.kept)

    def estimates(self, solution: Solution, working: Rows) -> Estimates:
        """The estimates of what `regress` gave, under the model's covariance."""
        classical = self.classical(solution.conditioned, solution.rss)
        scores = self.scores(working, solution.root.rank)
        return self.covariance.robust(classical, self.sample, scores)[0]
