"""`best_subsets`: the least-squares model of each size that fits best."""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.analysis.selection.linear import LinearSubmodels
from formulae.analysis.selection.scope import Subset, TermNames, TermScope
from formulae.arguments import check_choice, whole_number
from formulae.core.protocols import Fitted, LeastSquares, require, supplies
from formulae.core.search import Fitter, Search
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.linear.triangular import norms
from formulae.numerics.subsets.search import TooLongError, search
from formulae.numerics.threads import blas_threads_for
from formulae.report import Column, Notes, Report, Table, progress_bar
from formulae.report.criteria import criteria_table
from formulae.report.plots.canvas import footnote
from formulae.report.plots.selection import plot_criteria, plot_criterion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Criterion: TypeAlias = Literal["aic", "bic", "cp", "adj_r2"]

_NAMES = {"adj_r2": "Adjusted R²", "cp": "Cp", "aic": "AIC", "bic": "BIC"}


class BestSubsets(Report):
    """The best model of each size. `frame` is indexed by the coefficients besides the intercept."""

    def __init__(
        self,
        fit: LeastSquares,
        subsets: Mapping[int, Subset],
        frame: pd.DataFrame,
        options: dict[str, Any],
    ) -> None:
        self._fit = fit
        self._subsets = dict(subsets)
        self._options = options
        vars(self)["frame"] = frame
        figures = criteria_table(frame.drop(columns="terms"), "Best subsets")
        changes = Column("terms", _changes(list(frame["terms"])), "left")
        table = Table(figures.labels, [*figures.columns, changes], figures.title, "", "size")
        known = [x for x in _NAMES if self._values(x).notna().any()]
        best = listing(f"{self._size(x)} by {self._name(x)}" for x in known)
        notes = [
            "The size counts coefficients. Each model's terms are a change from the one above.",
            f"The best size is {best.replace('Adjusted', 'adjusted').replace('Ext', 'ext')}.",
        ]
        super().__init__([table, Notes([*notes, *fit.caveats])], frame.copy)

    def best(self, criterion: Criterion | int = "bic") -> Any:
        """Fit the best model.

        Parameters
        ----------
        criterion : {"bic", "aic", "cp", "adj_r2"} or int
            What it is best by, or its size.

        Returns
        -------
        Fit

        Examples
        --------
        >>> import formulae as fm
        >>> search = fm.best_subsets(fm.ols("mpg ~ .", fm.datasets.load("mtcars")).fit())
        >>> search.best("bic").terms, search.best(2).terms
        (['wt', 'qsec', 'am'], ['cyl', 'wt'])
        """
        size = self._size(criterion) if isinstance(criterion, str) else criterion
        if size not in self._subsets:
            raise ValueError(f"No model has size {size!r}, only {listing(self._subsets, 20)}.")
        again = partial(_best_again, criterion=criterion, **self._options)
        record = Search.of(self._fit.blueprint.formula, self._fit.search, again)
        return TermScope(self._fit.sample).chosen(self._fit, self._subsets[size], record)

    def plot(self, criterion: Criterion | None = None, ax: "Axes | None" = None) -> Any:
        """Draw adjusted R², Cp and BIC against size, or one criterion.

        Parameters
        ----------
        criterion : {"bic", "aic", "cp", "adj_r2"}, optional
        ax : matplotlib Axes, optional
            Where to draw one criterion, by default BIC.

        Returns
        -------
        Figure, or Axes for one criterion

        Examples
        --------
        >>> import formulae as fm
        >>> search = fm.best_subsets(fm.ols("mpg ~ .", fm.datasets.load("mtcars")).fit())
        >>> search.plot("bic").get_title()
        'BIC: best at 3'
        """
        sizes = list(self._subsets)
        wanted = [criterion or "bic"] if criterion or ax else ["adj_r2", "cp", "bic"]
        wanted = [x for x in wanted if criterion or self._values(x).notna().any()]
        best = {x: self._size(x) for x in wanted}
        # The intercept alone is usually so far off that it would flatten the rest of the curve.
        first = int(sizes[0] == 0 and 0 not in best.values())
        curves = {self._name(x): (self._values(x).to_numpy()[first:], best[x]) for x in wanted}
        if not (criterion or ax):
            return footnote(plot_criteria(sizes[first:], curves), self._fit.caveats)
        ((name, curve),) = curves.items()
        return footnote(plot_criterion(sizes[first:], *curve, name, ax), self._fit.caveats)

    def _values(self, criterion: str) -> "pd.Series[float]":
        check_choice("criterion", criterion, get_args(Criterion))
        column = "rsquared_adj" if criterion == "adj_r2" else criterion
        return self.frame.get(f"extended_{column}", self.frame[column])

    def _name(self, criterion: str) -> str:
        return "Extended " * (f"extended_{criterion}" in self.frame) + _NAMES[criterion]

    def _size(self, criterion: str) -> int:
        values = self._values(criterion)
        if values.isna().all():
            raise DataError(f'The whole fit leaves no noise to scale {criterion} by. Use "bic".')
        return list(self._subsets)[np.nanargmin(-values if criterion == "adj_r2" else values)]


def best_subsets(
    fit: Fitted,
    max_size: int | None = None,
    *,
    keep: TermNames = None,
    budget: float = 300,
    progress: bool = True,
) -> BestSubsets:
    """Find the model with the least residual sum of squares for each number of coefficients.

    The search is exact. A factor moves whole and counts for all its columns, a term stays while an
    interaction that contains it stays, and `x` while `I(x**2)` does.

    Parameters
    ----------
    fit
        A least-squares fit that has all the terms to choose from.
    max_size : int, optional
        The most coefficients to try, besides the intercept.
    keep : str or list of str, optional
        Terms that every model has. They bring the terms that they need.
    budget : float
        A search that is estimated to need more than about this many seconds is refused. The
        estimate counts operations, so the outcome does not depend on the machine.
    progress : bool

    Returns
    -------
    BestSubsets
        Its `frame` has `terms`, `rss`, `rsquared_adj`, Mallows's `cp`, `aic` and `bic`. A size that
        no set of whole terms adds up to has no row. With more columns than rows, `extended_aic` and
        `extended_bic` add a penalty for the number of terms to choose from, and `best` uses them.

    Examples
    --------
    >>> import formulae as fm
    >>> search = fm.best_subsets(fm.ols("mpg ~ .", fm.datasets.load("mtcars")).fit(), max_size=3)
    >>> search.frame["terms"].to_dict()
    {0: (), 1: ('wt',), 2: ('cyl', 'wt'), 3: ('wt', 'qsec', 'am')}
    """
    require("best_subsets", fit, Fitted, "a fit")
    if not supplies(fit, LeastSquares):
        raise TypeError(
            f"best_subsets takes a least-squares fit, not `{fit.model.backend}`: its exact search "
            "rests on sums of squares. For a GLM, use fm.step."
        )
    if not budget > 0:
        raise ValueError(f"budget= must be a positive number of seconds, not {budget!r}.")
    limit = fit.rank if max_size is None else whole_number("max_size", max_size, 0, 10**9)
    scope = TermScope(fit.sample)
    submodels = LinearSubmodels(fit, scope)
    kept = scope.closed(scope.named(keep, "keep"))
    spans = submodels.spans
    free = np.array(sorted(scope.everything - kept), int)
    rank, rest = submodels.regression.given(spans.columns(kept))
    least = rank - len(spans.base)
    # A model with no residuals left fits perfectly whatever its terms are.
    largest = min(limit + len(spans.base), fit.rank, fit.nobs - 1) - rank
    if largest < 0:
        raise DataError(
            f"The kept terms alone have {counted(least, 'coefficient')}, which is too many for "
            f"{f'max_size={limit}' if limit < least else counted(fit.nobs, 'row')}. Keep fewer."
        )
    is_estimable = norms(rest.matrix[:, :-1]) > rest.floors
    groups = [spans.groups[term][is_estimable[spans.groups[term]]] for term in free]
    bar = progress_bar("Searching subsets", enabled=progress)
    try:
        with blas_threads_for(fit.rank), bar as tick:
            records = search(rest, groups, scope.needs[np.ix_(free, free)], largest, budget, tick)
    except TooLongError:
        raise DataError(
            f"An exact search of {len(free)} terms for up to {least + largest} coefficients would "
            f"take more than the budget of {budget:g} seconds. Give a small max_size=, or use "
            'fm.step(fit, "forward") or fm.lasso, which are quick but not exact. To wait longer, '
            "raise budget=."
        ) from None
    added = [int(x) for x in np.flatnonzero(np.isfinite(records.rss)) if rank + x]
    if not added:
        raise DataError(
            "No term fits within max_size=, and there is no intercept to stand alone. Raise "
            "max_size=."
        )
    subsets = {least + x: kept.union(free[records.taken[x]].tolist()) for x in added}
    # The search counts coefficients, so a term that adds none may have come along.
    subsets = {size: [x, *submodels.reductions(x, kept)][-1] for size, x in subsets.items()}
    frame = _figures(submodels, rank + np.array(added), records.rss[added])
    if submodels.is_wide:
        penalties = [
            submodels.search_penalty(subset - kept, fit.nobs - len(spans.base) - size)
            for size, subset in subsets.items()
        ]
        frame = frame.assign(**{f"extended_{x}": frame[x] + penalties for x in ("aic", "bic")})
    frame.index = pd.Index(list(subsets), name="size")
    frame.insert(
        0, "terms", pd.Series({x: scope.labels(subsets[x]) for x in subsets}, dtype=object)
    )
    options = {"max_size": max_size, "keep": scope.labels(kept), "budget": budget}
    return BestSubsets(fit, subsets, frame, options)


def _figures(submodels: LinearSubmodels, ranks: IntArray, rss: Array) -> pd.DataFrame:
    fit = submodels.fit
    n = fit.nobs
    n_parameters, df_resid, _, llf = np.array(list(map(submodels.measure_of, ranks, rss))).T
    noise = (fit.sigma**2 or math.nan) if submodels.has_dispersion else 1
    columns = {
        "rss": rss,
        "rsquared_adj": 1 - rss / df_resid / submodels.null_variance,
        "cp": rss / noise - n + 2 * ranks,
        "aic": 2 * n_parameters - 2 * llf,
        "bic": math.log(n) * n_parameters - 2 * llf,
    }
    return pd.DataFrame(columns)


def _changes(models: list[tuple[str, ...]]) -> list[str]:
    """Each model's terms as a change from those of the one before."""
    return [
        " ".join(
            [f"+ {term}" for term in after if term not in before]
            + [f"- {term}" for term in before if term not in after]
        )
        for before, after in zip([(), *models], models, strict=False)
    ]


def _best_again(sample: Sample, fitter: Fitter, criterion: Any, **options: Any) -> Any:
    return best_subsets(fitter(sample), **options, progress=False).best(criterion)
