"""R's layouts of a table of tests, of a fit's terms or of nested fits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from formulae.analysis.anova.terms import TITLES, term_notes
from formulae.core.protocols import Fitted, HasEstimates
from formulae.design.terms.layout import INTERCEPT
from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import f_p_value
from formulae.report import Block, Notes, Report, Table, anova_table

_MIN_DF = 0.01  # a smooth that has shrunk away leaves a step of less, which no test can judge


@dataclass(frozen=True)
class TableFormat:
    """A table's title, and the heading of each column of its frame that it shows.

    `misfit` and `drop` name the columns of what a fit leaves unexplained and what a step removes.
    """

    title: str
    headings: Mapping[str, str]
    misfit: str = "resid_deviance"
    drop: str = "deviance"
    is_chi2: bool = False

    def renamed(self, **headings: str) -> Self:
        """This layout with other headings. An empty one hides its column."""
        return replace(self, headings={**self.headings, **headings})

    def on(self, df_noise: float, chi2_heading: str) -> Self:
        """This layout, with chi-squared in place of F if the noise is known."""
        if math.isfinite(df_noise):
            return self
        return replace(self.renamed(statistic=chi2_heading, p_value="Pr(>Chi)"), is_chi2=True)

    def tests(self, ratios: Array, df: Array, df_noise: float) -> dict[str, Array]:
        """The columns of some F ratios."""
        statistic = ratios * df if self.is_chi2 else ratios
        return {"statistic": statistic, "p_value": f_p_value(ratios, df, df_noise)}

    def table(self, labels: Sequence[str], columns: Mapping[str, Array], subtitle: str) -> Table:
        """The columns under their headings."""
        headed = {self.headings[x]: values for x, values in columns.items() if self.headings[x]}
        return anova_table(labels, headed, title=self.title + subtitle)

    def by_term(
        self,
        fit: Fitted,
        kind: int,
        labels: list[str],
        columns: Mapping[str, Array],
        lost: str = "test",
        notes: Sequence[str] = (),
    ) -> Report:
        """A row for each term of a fit. The notes name those that have `lost` their test or row."""
        tested = [label for label, df in zip(labels, columns["df"], strict=True) if df]
        shown = ["(Intercept)" if label == INTERCEPT else label for label in labels]
        subtitle = f"{TITLES[kind]}\n\nResponse: {fit.model.response.label}"
        notes = [*term_notes(fit, kind, tested, lost), *notes]
        blocks = self.table(shown, columns, subtitle), Notes(notes)
        return Report(blocks, lambda: pd.DataFrame(columns, index=labels))

    def comparison(
        self, fits: Sequence[Fitted], columns: Mapping[str, Array], notes: Sequence[str]
    ) -> Report:
        """A row for each of some fits, smallest first, with every fit's caveats."""
        numbers = [str(number) for number in range(1, len(fits) + 1)]
        shared = fits[-1].caveats
        lines = []
        caveats = list(shared)
        for number, fit in zip(numbers, fits, strict=True):
            formula = fit.blueprint.formula
            text = formula.with_terms(formula.terms) if formula.added else formula.text
            lines.append(f"Model {number}: {text}{fit.sample.recipe.further}")
            caveats += [f"Model {number}: {x}" for x in fit.caveats if x not in shared]
        table = self.table(numbers, columns, "\n\n" + "\n".join(lines))
        blocks: list[Block] = [table, Notes([*caveats, *notes])]
        return Report(blocks, lambda: pd.DataFrame(columns, index=[fit.formula for fit in fits]))


_SHARED = {"df": "Df", "statistic": "F", "p_value": "Pr(>F)", "partial_r2": "Partial R2"}
VARIANCE = TableFormat(
    "Analysis of Variance Table",
    _SHARED | {"df_resid": "Res.Df", "rss": "RSS", "sum_sq": "Sum of Sq"},
    misfit="rss",
    drop="sum_sq",
)
DEVIANCE = TableFormat(
    "Analysis of Deviance Table",
    _SHARED | {"df_resid": "Resid. Df", "resid_deviance": "Resid. Dev", "deviance": "Deviance"},
)
WALD = TableFormat("Wald Tests", _SHARED | {"df_resid": "Res.Df"})


@dataclass(frozen=True, eq=False)
class NestedFits:
    """Fits, smallest first, with each one's residual sum of squares or deviance: its `misfit`.

    Unless the nesting `is_exact`, a step may raise the misfit, and then has no test. Unless a
    perfect fit `has_zero` misfit, no share of it means anything.
    """

    fits: Sequence[Fitted]
    df_resid: Array
    misfit: Array
    is_exact: bool = True
    has_zero: bool = True

    @classmethod
    def of(cls, fits: Sequence[HasEstimates], misfit: Sequence[float]) -> Self:
        """Fits that lie exactly within each other."""
        return cls(fits, np.array([fit.df_resid for fit in fits]), np.array(misfit))

    @cached_property
    def _df(self) -> Array:
        return -np.diff(self.df_resid, prepend=np.nan)

    @cached_property
    def _before(self) -> Array:
        return np.append(np.nan, self.misfit[:-1])

    @cached_property
    def _drop(self) -> Array:
        if self.is_exact:
            return reduction(self._before, self.misfit, self._df)
        return self._before - self.misfit

    def f_ratios(self, noise: float) -> Array:
        """Each step's drop for each degree of freedom, over the variance of the noise."""
        df = np.where((self._df > _MIN_DF) & (self._drop >= 0), self._df, np.nan)
        ratios: Array = self._drop / df / (noise or np.nan)
        return ratios[1:]

    def report(
        self, layout: TableFormat, ratios: Array, df_noise: float, notes: Sequence[str] = ()
    ) -> Report:
        """The table, given the F ratio of each step."""
        whole = np.where(self.has_zero & (self._before > 0), self._before, np.nan)
        columns = {
            "df_resid": self.df_resid,
            layout.misfit: self.misfit,
            "df": self._df,
            layout.drop: self._drop,
            **layout.tests(np.append(np.nan, ratios), self._df, df_noise),
            "partial_r2": self._drop / whole,
        }
        shown = layout if self.has_zero else layout.renamed(partial_r2="")
        return shown.comparison(self.fits, columns, notes)


def reduction(before: Array, after: Array, df: Array) -> Array:
    """The drop in misfit from a model to one that contains it, without its rounding."""
    return np.where(df == 0, 0, np.maximum(before - after, 0))
