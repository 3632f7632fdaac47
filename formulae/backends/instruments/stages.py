"""The regressions that make up two-stage least squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from formulae.backends.absorbed.estimates import check_solved, with_covariance
from formulae.core.centring import choose_centring
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.blueprint import Blueprint
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.formula.terms import Part
from formulae.messages import counted, listing
from formulae.numerics.absorbed.centring import absorbed_centring
from formulae.numerics.absorbed.within import Within, in_groups, partial_out, with_coarseness
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.centring import UNCENTRED, Centring, centring_of
from formulae.numerics.linear.least_squares import Solution, centred_least_squares

_SOLVED = 1e3  # the error that a regression leaves, as a multiple of rounding error
_ROUNDING = 1e-13  # residuals below this share of the range of the response are none


def instruments_of(blueprint: Blueprint) -> Part:
    """The part of the formula that lists the excluded instruments."""
    return next(part for part in blueprint.formula.parts if part.kind == "instruments")


def endogenous_columns(blueprint: Blueprint) -> IntArray:
    """The instrumented columns of the design."""
    columns = blueprint.layout.columns
    return np.concatenate([columns[term.label] for term in blueprint.formula.instrumented])


def _centred_instruments(rows: Rows, excluded: Design, endogenous: IntArray) -> Design:
    """The excluded instruments, centred where the exogenous columns and a constant allow it."""
    exogenous = rows.design.select(np.setdiff1d(np.arange(rows.design.n_columns), endogenous))
    constant = Design.ones(rows.n_rows)
    whole = replace(rows, design=excluded.beside(exogenous).beside(constant))
    return centring_of(whole.design).columns(whole).design.select(np.arange(excluded.n_columns))


@dataclass(frozen=True, eq=False)
class Stages:
    """A structural equation, some of whose columns are `endogenous`, and its instruments.

    The `rows` have some `centring`. They and the `excluded` instruments are what is left `within`
    any absorbed factors.
    """

    sample: Sample
    covariance: Covariance
    rows: Rows
    excluded: Design
    centring: Centring = UNCENTRED
    within: Within | None = None

    @classmethod
    def of(cls, sample: Sample, covariance: Covariance) -> Self:
        """The stages of a sample's formula."""
        seen = sample.observations
        rows = seen.rows
        layout = sample.blueprint.part_layout(instruments_of(sample.blueprint))
        own = np.concatenate(list(layout.columns.values()))
        excluded = layout.design(seen.values, rows.n_rows).select(own)
        if not rows.absorbed:
            centring = choose_centring(rows)
            return cls(sample, covariance, centring.columns(rows), excluded, centring)
        excluded = _centred_instruments(rows, excluded, endogenous_columns(sample.blueprint))
        centring = absorbed_centring(rows)
        within = partial_out(replace(rows, design=centring.columns(rows).design.beside(excluded)))
        assert isinstance(within.rows, Rows)
        both = with_coarseness(within.rows.design, within.coarseness)
        terms, others = np.split(np.arange(both.n_columns), [rows.design.n_columns])
        rows = replace(within.rows, design=both.select(terms))
        return cls(sample, covariance, rows, both.select(others), centring, within)

    @cached_property
    def endogenous(self) -> IntArray:
        """The instrumented columns."""
        return endogenous_columns(self.sample.blueprint)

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
        check_solved(solution)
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

    @property
    def redundant(self) -> list[str]:
        """The names of the excluded instruments that are aliased."""
        blueprint = self.sample.blueprint
        layout = blueprint.part_layout(instruments_of(blueprint))
        own = np.concatenate(list(layout.columns.values()))
        return [layout.names[j] for j in np.delete(own, self.tested - len(self.exogenous))]

    def derived(self, columns: Array) -> Design:
        """A design with a column for each endogenous one, which has the first stage's rounding."""
        return with_coarseness(Design.of(columns), np.full(columns.shape[1], _SOLVED))

    @cached_property
    def projected(self) -> Design:
        """The design, with its endogenous columns as the first stages predict them."""
        predicted = self.derived(self.instrumented - self.first_residuals)
        both = self.rows.design.select(self.exogenous).beside(predicted)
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
                "model. Leave out any column that is a combination of the others or of "
                "absorbed factors."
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
        return self.sample.nobs - rank - (self.within.rank if self.within else 0)

    def scores(self, working: Rows, rank: int) -> Scores:
        """The scores of a regression whose rows have residuals as their response."""
        scores = Scores(partial(in_groups, working), is_linear=True, df_resid=self.df_resid(rank))
        return replace(scores, nested_rank=self.within.nested_rank) if self.within else scores

    def classical(self, solution: Solution, rss: float) -> Estimates:
        """A regression's estimates, with the variance of some residuals."""
        root = solution.root
        if (df := self.df_resid(root.rank)) <= 0:
            raise DataError("`iv` needs more rows than it has instruments and other columns.")
        return Estimates((), solution.coef, root.inverse, math.sqrt(rss / df), df, root.kept)

    def estimates(self, solution: Solution, working: Rows) -> Estimates:
        """The estimates of what `regress` gave, under the model's covariance."""
        classical = self.classical(solution.centred, solution.rss)
        scores = self.scores(working, solution.root.rank)
        return self.covariance.robust(classical, self.sample, scores)[0]

    def structural(self) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates of the formula's own columns, and the remarks on them."""
        sample = self.sample
        layout = sample.blueprint.layout
        solution, working = self.second
        classical = replace(
            self.classical(solution, self.rss), names=layout.names, terms=layout.columns
        )
        scores = replace(self.scores(working, solution.root.rank), centring=self.centring)
        if self.within is None:
            null = solution.null_direction(working.total_weight, self.centring.coarseness)
            return self.covariance.apply(replace(classical, null_direction=null), sample, scores)
        width = len(layout.names)
        own = replace(self.within, lengths=self.within.lengths[np.r_[:width, -1]])
        if not classical.kept.all():
            own = partial_out(self.centring.source(sample.rows))
            classical = replace(classical, null_direction=own.null_direction)
        return with_covariance(classical, self.covariance, sample, own, scores)
