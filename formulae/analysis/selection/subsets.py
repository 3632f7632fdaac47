"""`best_subsets`: the least-squares model of each size that fits best."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.analysis.selection.scope import Subset, TermNames, TermScope
from formulae.analysis.selection.sequences import Method, SizeSearch, nearest_size, validated_sizes
from formulae.arguments import check_choice, whole_number
from formulae.core.protocols import Fitted, LeastSquares, require, supplies
from formulae.core.search import Fitter, Search
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.messages import listing
from formulae.report import Column, Notes, Report, Table
from formulae.report.estimates import criteria_table
from formulae.report.plots.canvas import Axes, draw, footnote
from formulae.report.plots.selection import CriterionCurve

Criterion: TypeAlias = Literal["aic", "bic", "cp", "adj_r2", "cv", "cv_1se"]

_NAMES = {"adj_r2": "Adjusted R²", "cp": "Cp", "aic": "AIC", "bic": "BIC", "cv": "CV error"}
_TITLES = {
    "exhaustive": "Best subsets",
    "forward": "Forward selection",
    "backward": "Backward selection",
}


class BestSubsets(Report):
    """A model of each size. `frame` is indexed by the coefficients besides the intercept."""

    def __init__(self, search: SizeSearch, validation: dict[str, Any]) -> None:
        self._search = search
        self._validation = validation
        self._cautions: list[str] = []
        self._subsets = search.subsets(progress=validation["progress"])
        frame = vars(self)["frame"] = _figures(search, self._subsets)
        notes = [
            "The size counts coefficients. Each model's terms are a change from the one above."
        ]
        criteria = [x for x in _NAMES if x != "cv" and self._values(x).notna().any()]
        if validation["folds"] is not None:
            frame = vars(self)["frame"] = frame.join(self._validated)
            notes.append("The CV error is an RMSE, with the search repeated without each fold.")
            criteria.append("cv")
        figures = criteria_table(frame.drop(columns="terms"), _TITLES[search.method])
        moves = search.submodels.scope.moves([frozenset(), *self._subsets.values()])
        changes = Column("terms", moves, "left")
        table = Table(figures.labels, [*figures.columns, changes], figures.title, "", "size")
        best = listing(f"{self._size(x)} by {self._name(x)}" for x in criteria)
        notes.append(
            f"The best size is {best.replace('Adjusted', 'adjusted').replace('Ext', 'ext')}."
        )
        super().__init__([table, Notes([*notes, *self._cautions, *search.fit.caveats])], frame.copy)

    def best(self, criterion: Criterion | int = "bic") -> Any:
        """Fit the best model.

        Parameters
        ----------
        criterion : {"bic", "aic", "cp", "adj_r2", "cv", "cv_1se"} or int
            What it is best by, or its size. "cv" is the least cross-validated error, in 10 folds
            unless `folds` was given, and "cv_1se" the smallest size within its standard error.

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
        search = self._search
        fit = search.fit
        options = {x: getattr(search, x) for x in ("method", "max_size", "keep", "budget")}
        options |= self._validation if criterion in ("cv", "cv_1se") else {}
        again = partial(_best_again, criterion, options | {"progress": False})
        record = Search.of(fit.blueprint.formula, fit.search, again)
        return search.submodels.scope.chosen(fit, self._subsets[size], record)

    def plot(self, criterion: Criterion | None = None, ax: "Axes | None" = None) -> Any:
        """Draw adjusted R², Cp, BIC and any cross-validated error against size, or one criterion.

        Parameters
        ----------
        criterion : {"bic", "aic", "cp", "adj_r2", "cv", "cv_1se"}, optional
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
        wanted: list[str] = [criterion or "bic"] if criterion or ax else ["adj_r2", "cp", "bic"]
        wanted += ["cv"] if "cv_error" in self.frame and not (criterion or ax) else []
        wanted = [x for x in wanted if criterion or self._values(x).notna().any()]
        best = {x: self._size(x) for x in wanted}
        # The intercept alone is usually so far off that it would flatten the rest of the curve.
        first = int(0 in self._subsets and 0 not in best.values())
        curves = [
            CriterionCurve(
                self._name(x),
                list(self._subsets)[first:],
                np.asarray(self._values(x), float)[first:],
                best[x],
                self._validated["cv_se"].to_numpy()[first:] if x.startswith("cv") else None,
            )
            for x in wanted
        ]
        notes = [*self._cautions, *self._search.fit.caveats]
        return footnote(draw(curves, ax, "criterion="), notes)

    @cached_property
    def _validated(self) -> pd.DataFrame:
        given = {name: value for name, value in self._validation.items() if value is not None}
        errors, self._cautions = validated_sizes(self._search, self._subsets, **given)
        return errors

    def _values(self, criterion: str) -> "pd.Series[float]":
        check_choice("criterion", criterion, get_args(Criterion))
        if criterion.startswith("cv"):
            return self._validated["cv_error"]
        column = "rsquared_adj" if criterion == "adj_r2" else criterion
        return self.frame.get(f"extended_{column}", self.frame[column])

    def _name(self, criterion: str) -> str:
        is_extended = f"extended_{criterion}" in self.frame
        return "Extended " * is_extended + _NAMES[criterion.removesuffix("_1se")]

    def _size(self, criterion: str) -> int:
        values = self._values(criterion).to_numpy()
        if np.isnan(values).all():
            raise DataError(f'The whole fit leaves no noise to scale {criterion} by. Use "bic".')
        best = np.nanargmin(-values if criterion == "adj_r2" else values)
        if criterion == "cv_1se":
            best = np.argmax(values <= values[best] + self._validated["cv_se"].to_numpy()[best])
        return list(self._subsets)[best]


def best_subsets(
    fit: Fitted,
    max_size: int | None = None,
    *,
    method: Method = "exhaustive",
    keep: TermNames = None,
    folds: Any = None,
    groups: Any = None,
    seed: int = 0,
    budget: float = 300,
    progress: bool = True,
) -> BestSubsets:
    """Find the model with the least residual sum of squares for each number of coefficients.

    R's `regsubsets`. A factor moves whole and counts for all its columns, a term stays while an
    interaction that contains it stays, and `x` while `I(x**2)` does.

    Parameters
    ----------
    fit
        A least-squares fit that has all the terms to choose from.
    max_size : int, optional
        The most coefficients to try, besides the intercept.
    method : {"exhaustive", "forward", "backward"}
        The first is exact. The others add or drop one term at a time, by the change in the sum of
        squares for each coefficient, so that each model contains the smaller ones.
    keep : str or list of str, optional
        Terms that every model has. They bring the terms that they need.
    folds, groups, seed : optional
        As for `cross_validate`. With `folds`, the table has each size's `cv_error` and its `cv_se`,
        for which the search is repeated without each fold.
    budget : float
        An exact search that is estimated to need more than about this many seconds is refused. The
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
    >>> full = fm.ols("mpg ~ .", fm.datasets.load("mtcars")).fit()
    >>> fm.best_subsets(full, method="forward").best(3).terms
    ['cyl', 'hp', 'wt']
    """
    require("best_subsets", fit, Fitted, "a fit")
    if not supplies(fit, LeastSquares):
        raise TypeError(
            f"best_subsets takes a least-squares fit, not `{fit.model.backend}`: its search "
            "rests on sums of squares. For a GLM, use fm.step."
        )
    if not budget > 0:
        raise ValueError(f"budget= must be a positive number of seconds, not {budget!r}.")
    check_choice("method", method, get_args(Method))
    if isinstance(max_size, str):
        raise TypeError(f"Give the method by name: method={max_size!r}.")
    limit = None if max_size is None else whole_number("max_size", max_size, 0, 10**9)
    scope = TermScope(fit.sample)
    search = SizeSearch(fit, method, limit, scope.labels(scope.named(keep, "keep")), budget)
    return BestSubsets(
        search, {"folds": folds, "groups": groups, "seed": seed, "progress": progress}
    )


def _figures(search: SizeSearch, subsets: Mapping[int, Subset]) -> pd.DataFrame:
    submodels = search.submodels
    fit = submodels.fit
    n = fit.nobs
    n_parameters, df_resid, rss, llf = np.array(list(map(submodels.measure, subsets.values()))).T
    noise = (fit.sigma**2 or math.nan) if submodels.has_dispersion else 1
    columns = {
        "terms": list(map(submodels.scope.labels, subsets.values())),
        "rss": rss,
        "rsquared_adj": 1 - rss / df_resid / submodels.null_variance,
        "cp": rss / noise - n + 2 * (n - df_resid),
        "aic": 2 * n_parameters - 2 * llf,
        "bic": math.log(n) * n_parameters - 2 * llf,
    }
    if submodels.is_wide:
        pairs = zip(subsets.values(), df_resid, strict=True)
        penalties = [submodels.search_penalty(subset - search.kept, df) for subset, df in pairs]
        columns |= {f"extended_{x}": columns[x] + penalties for x in ("aic", "bic")}
    return pd.DataFrame(columns, pd.Index(list(subsets), name="size"))


def _best_again(criterion: Any, options: dict[str, Any], sample: Sample, fitter: Fitter) -> Any:
    found = best_subsets(fitter(sample), **options)
    if not isinstance(criterion, str):
        criterion = nearest_size(criterion, list(found.frame.index))
    return found.best(criterion)
