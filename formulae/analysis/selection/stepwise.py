"""`step`: add and drop one term at a time, for as long as the model gets better."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple, TypeAlias, get_args

from formulae.analysis.selection.kinds import submodels_for
from formulae.analysis.selection.scope import AnyFit, Scope, Subset, TermNames
from formulae.analysis.selection.submodels import Measure, Score, Submodels
from formulae.analysis.validation.splits import fold_count
from formulae.backends.steps import Search, Steps
from formulae.errors import DataError, check_choice, check_share
from formulae.numerics.blas import blas_threads_for
from formulae.numerics.folds import RandomFolds
from formulae.report import progress_bar

Direction: TypeAlias = Literal["both", "backward", "forward"]
Criterion: TypeAlias = Literal["aic", "bic", "adj_r2", "p_value", "cv"]

_LEAST_GAIN = 1e-10  # as a share of the criterion; a smaller gain is rounding


def step(
    fit: AnyFit,
    direction: Direction = "both",
    criterion: Criterion = "aic",
    *,
    keep: TermNames = None,
    alpha: float | None = None,
    folds: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> AnyFit:
    """Choose among a fit's terms by adding or dropping one at a time. R's `step`.

    A factor moves whole. A term stays while an interaction that contains it stays, and `x` while
    `I(x**2)` does. Every candidate is fitted on the rows of the given fit.

    Parameters
    ----------
    fit
        A least-squares or likelihood fit that has all the terms to choose from.
    direction : {"both", "backward", "forward"}
        "forward" starts from the intercept and the kept terms, the others from the whole fit.
    criterion : {"aic", "bic", "adj_r2", "p_value", "cv"}
        For a GLM, "adj_r2" is the adjusted share of the deviance that is explained, and "cv" is
        the held-out deviance for each row.
    keep : str or list of str, optional
        Terms that must stay, such as ``"age + sex"``. They bring the terms that they need.
    alpha : float
        For "p_value", the level below which a term enters and above which it goes; by default 0.05.
    folds : int
        For "cv", the number of folds; by default 10.
    seed : int
        The seed of the folds.
    progress : bool

    Returns
    -------
    Fit
        The chosen model. Its `steps` are the path to it, which its summary also shows.

    Examples
    --------
    >>> import formulae as fm
    >>> chosen = fm.step(fm.ols("mpg ~ .", fm.datasets.load("mtcars")).fit(), "forward")
    >>> chosen.formula
    'mpg ~ cyl + hp + wt'
    >>> chosen.steps.frame["aic"].round(1).to_dict()
    {'<start>': 208.8, '+ wt': 166.0, '+ cyl': 156.0, '+ hp': 155.5}
    """
    kind = submodels_for("step", fit)
    check_choice("direction", direction, get_args(Direction))
    check_choice("criterion", criterion, get_args(Criterion))
    for option, value, user in (("alpha", alpha, "p_value"), ("folds", folds, "cv")):
        if value is not None and criterion != user:
            raise ValueError(f'{option}= goes with criterion="{user}".')
    options = {"direction": direction, "criterion": criterion, "alpha": alpha, "folds": folds}
    check_share("alpha", alpha := 0.05 if alpha is None else alpha)
    dealt = None
    if criterion == "cv":
        n_rows = fit.sample.nobs
        dealt = RandomFolds(n_rows, fold_count(10 if folds is None else folds, n_rows), seed)
    scope = Scope(fit.sample)
    kept = scope.closed(scope.named(keep, "keep"))

    threads = blas_threads_for(len(fit.blueprint.layout.names))
    with threads, progress_bar("Trying models", enabled=progress) as tick:
        submodels = kind(fit, scope, dealt, tick)
        search = _Moves(submodels, direction, kept)
        _check_start(search, criterion)
        rule = _rule(submodels, criterion, alpha)
        path = list(rule.walk(search))
    subset = path[-1].subset
    if not subset and not fit.blueprint.formula.intercept:
        raise DataError("No term earns its place, and without an intercept nothing is left to fit.")
    steps = _steps(
        submodels, path, f"Stepwise selection ({direction}) by {rule.name}:", rule.column
    )
    record = Search.of(fit, "step", keep=scope.labels(kept), seed=seed, **options)
    return replace(scope.chosen(fit, subset, record), steps=steps)


class _Stop(NamedTuple):
    """A model on the path, the term that was moved to reach it, and the criterion's value."""

    subset: Subset
    term: int | None
    value: float


@dataclass(frozen=True, eq=False)
class _Moves:
    """The moves that are open from any subset."""

    submodels: Submodels
    direction: Direction
    kept: Subset

    @property
    def start(self) -> Subset:
        return self.kept if self.direction == "forward" else self.submodels.scope.everything

    def moves(self, subset: Subset, score: Score | None = None) -> dict[int, Measure]:
        """The terms to drop and then to add, each with the measure after its move.

        As in R, a term that adds nothing to the others goes first, the last of them first of all.
        """
        scope, own = self.submodels.scope, self.submodels.measure(subset)
        terms = [] if self.direction == "forward" else scope.droppable(subset)
        terms = [term for term in terms if term not in self.kept]
        terms += [] if self.direction == "backward" else scope.addable(subset)
        found = self.submodels.neighbours(subset, terms, score)
        idle = [term for term, other in found.items() if other.df_resid == own.df_resid]
        if spare := [term for term in idle if term in subset]:
            return {spare[-1]: found[spare[-1]]}
        least_df = int(self.submodels.has_dispersion)
        return {t: x for t, x in found.items() if t not in idle and x.df_resid >= least_df}

    def is_idle(self, subset: Subset, other: Measure) -> bool:
        """Whether a move leaves the model as it was."""
        return other.df_resid == self.submodels.measure(subset).df_resid


@dataclass(frozen=True, eq=False)
class _Descent:
    """Make the move that lowers a cost most. `score` gives it from a measure, if that suffices."""

    name: str
    column: str
    cost: Callable[[Subset, Measure], float]
    score: Score | None = None
    shown: Callable[[float], float] = float

    def walk(self, search: _Moves) -> Iterator[_Stop]:
        subset, term = search.start, None
        value = self.cost(subset, search.submodels.measure(subset))
        while True:
            yield _Stop(subset, term, self.shown(value))
            if not (moves := search.moves(subset, self.score)):
                return
            costs = {t: self.cost(subset ^ {t}, other) for t, other in moves.items()}
            least = min(costs.values())
            margin = _LEAST_GAIN * abs(least) if math.isfinite(least) else 0
            term = next(t for t, cost in costs.items() if cost <= least + margin)
            if not (costs[term] < value - margin or search.is_idle(subset, moves[term])):
                return
            subset, value = subset ^ {term}, costs[term]


@dataclass(frozen=True)
class _Testing:
    """Drop the least significant term above `alpha`; if there is none, add the most below it."""

    name: str
    alpha: float
    column = "p_value"

    def walk(self, search: _Moves) -> Iterator[_Stop]:
        stop, seen = _Stop(search.start, None, math.nan), set[Subset]()
        while stop.subset not in seen:  # tests of different sizes can lead round in a circle
            yield stop
            seen.add(subset := stop.subset)
            moves = search.moves(subset)
            tests = {t: search.submodels.test(subset, t, other) for t, other in moves.items()}
            # The statistic ranks p-values that are too small for a float to tell apart.
            order = sorted(tests, key=lambda t: (tests[t].p_value, -tests[t].statistic))
            weak = [t for t in order if t in subset and not tests[t].p_value <= self.alpha]
            strong = [t for t in order if t not in subset and tests[t].p_value < self.alpha]
            if weak or strong:
                term = weak[-1] if weak else strong[0]
                stop = _Stop(subset ^ {term}, term, tests[term].p_value)


def _rule(submodels: Submodels, criterion: Criterion, alpha: float) -> _Descent | _Testing:
    if criterion == "p_value":
        return _Testing(f"p-value at {alpha:g}", alpha)
    if criterion == "cv":
        assert submodels.folds is not None
        error = cache(submodels.held_out_error)
        name = f"{submodels.folds.count}-fold cross-validation"
        return _Descent(name, "cv_error", lambda subset, _: error(subset))
    if criterion == "adj_r2":
        variance = submodels.null_variance

        def unexplained(measure: Measure) -> float:
            return measure.deviance / measure.df_resid / variance if measure.df_resid else math.inf

        return _Descent(
            "adjusted R²", "rsquared_adj", lambda _, x: unexplained(x), unexplained, lambda x: 1 - x
        )
    penalty = 2 if criterion == "aic" else math.log(submodels.fit.nobs)

    def information(measure: Measure) -> float:
        return -2 * measure.llf + penalty * measure.n_parameters

    return _Descent(criterion.upper(), criterion, lambda _, x: information(x), information)


def _check_start(search: _Moves, criterion: Criterion) -> None:
    start = search.submodels.measure(search.start)
    if criterion in ("aic", "bic") and math.isnan(search.submodels.fit.llf):
        raise ValueError(
            f"This family has no likelihood, and so no {criterion.upper()}. Use "
            'criterion="p_value" or "cv".'
        )
    if start.df_resid <= 0 and search.submodels.has_dispersion:
        raise DataError(
            "The search would start from a model with as many coefficients as rows, which fits "
            'perfectly. Use direction="forward" and keep few terms, or fm.lasso.'
        )


def _steps(submodels: Submodels, path: list[_Stop], title: str, column: str) -> Steps:
    terms, measures = submodels.scope.terms, [submodels.measure(stop.subset) for stop in path]
    moves = [
        "<start>" if term is None else f"{'+' if term in subset else '-'} {terms[term].label}"
        for subset, term, _ in path
    ]
    sizes = [measure.n_parameters for measure in measures]
    columns = {
        "df": [
            abs(after - before) for before, after in zip(sizes[:1] + sizes, sizes, strict=False)
        ],
        "df_resid": [measure.df_resid for measure in measures],
        submodels.misfit: [measure.deviance for measure in measures],
        column: [stop.value for stop in path],
    }
    return Steps(title, tuple(moves), tuple((name, tuple(x)) for name, x in columns.items()))
