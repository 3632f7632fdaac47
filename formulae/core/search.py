"""How a fit's terms were chosen: the search, and the path that a stepwise one took."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import pandas as pd

from formulae.design.sample import Sample
from formulae.formula.terms import Formula
from formulae.report import Report, Table
from formulae.report.estimates import criteria_table

Fitter: TypeAlias = Callable[[Sample], Any]

OPTIMISM = (
    "The terms were chosen on these same rows, so the p-values are optimistic and the intervals "
    "too narrow."
)


@dataclass(frozen=True)
class Search:
    """What it takes to choose a fit's terms again, on other rows.

    `choose` takes a sample with the terms of the formula `scope` and of any further `equations`,
    and a function that fits it. An `earlier` search may have narrowed those terms first.
    """

    choose: Callable[[Sample, Fitter], Any]
    scope: str
    earlier: "Search | None" = None
    equations: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(
        cls, formula: Formula, earlier: "Search | None", choose: Callable[[Sample, Fitter], Any]
    ) -> "Search":
        """The search of a formula's terms, which an `earlier` search may have chosen."""
        if earlier:
            return cls(choose, earlier.scope, earlier, earlier.equations)
        further = tuple((name, x.with_terms(x.terms)) for name, x in formula.equations.items())
        return cls(choose, formula.with_terms(formula.terms), None, further)

    def repeated(self, fitter: Fitter, sample: Sample) -> Any:
        """The fit that the search ends at on a sample, which has all the candidates."""
        return self.choose(
            sample, partial(self.earlier.repeated, fitter) if self.earlier else fitter
        )


@dataclass(frozen=True, repr=False)
class Steps:
    """Each move of a search, after a first row for its start.

    `columns` pairs the name of each figure with its value after every move.
    """

    title: str
    moves: tuple[str, ...]
    columns: tuple[tuple[str, tuple[float, ...]], ...]

    @property
    def frame(self) -> pd.DataFrame:
        """A row a move: its `df`, then the model's `df_resid`, misfit and criterion."""
        return pd.DataFrame(dict(self.columns), index=list(self.moves))

    def table(self) -> Table:
        """The path as the summary shows it."""
        return criteria_table(self.frame, self.title)

    def report(self) -> Report:
        """The path alone, with `to_latex` and its kin."""
        return Report([self.table()], self.frame.copy)

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report().to_html()
