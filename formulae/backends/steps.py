"""How a fit's terms were chosen: the search, and the path that a stepwise one took."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from formulae.report import Report, Table
from formulae.report.criteria import criteria_table

if TYPE_CHECKING:
    from formulae.backends.base import Fit

OPTIMISM = (
    "The terms were chosen on these same rows, so the p-values are optimistic and the intervals "
    "too narrow."
)


@dataclass(frozen=True)
class Search:
    """What it takes to choose a fit's terms again, on other rows.

    `method` is the function that chose, with its `options`, among the terms of the formula `scope`,
    or among those that an `earlier` search left of them.
    """

    method: str
    scope: str
    options: dict[str, Any]
    earlier: "Search | None" = None

    @classmethod
    def of(cls, fit: "Fit", method: str, **options: Any) -> "Search":
        """The search of a fit's terms."""
        formula, earlier = fit.blueprint.formula, fit.search
        scope = earlier.scope if earlier else formula.with_terms(formula.terms)
        return cls(method, scope, options, earlier)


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
