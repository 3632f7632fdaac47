"""From rows to a penalised fit: the grid of penalties, and the choice among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.folds import RandomFolds
from formulae.numerics.glm.families import Family
from formulae.numerics.penalised.likelihood import Likelihood
from formulae.numerics.penalised.paths import LeastSquares, Problem
from formulae.numerics.penalised.table import tabulate
from formulae.numerics.rows import Rows, RowSource

N_PENALTIES = 100
_DEPTH, _WIDE_DEPTH = 1e-4, 1e-2  # the last penalty of a path, as a share of its first
_RIDGE_START = 1e3  # the least first penalty of a ridge path, in units of a column's curvature
_DEEPER = 1e-4  # how much further a path goes if the error is still falling at its end


@dataclass(frozen=True, eq=False)
class Path:
    """Coefficients of the design's columns, a row for each of the falling `penalties`.

    `error` is the cross-validated deviance per unit of weight, and `se` its standard error over
    the `n_folds`. Without folds they are NaN.
    """

    penalties: Array
    coefs: Array
    error: Array
    se: Array
    n_folds: int
    converged: bool

    def chosen(self, rule: str) -> int:
        """The place of the least error, or of the largest penalty within one `se` of it."""
        best = int(self.error.argmin())
        if rule == "min":
            return best
        return int((self.error <= self.error[best] + self.se[best]).argmax())

    def is_cut_short(self, resolution: float) -> bool:
        """Whether the error is least at the last penalty, and was still clearly falling.

        A fall below `resolution` times the first error does not count.
        """
        last = len(self.error) - 1
        if not self.n_folds or last == 0 or self.chosen("min") < last:
            return False
        fall = self.error[last - math.ceil(last / 10)] - self.error[last]
        return bool(fall > max(self.se[last], 0.01 * self.error[last], resolution * self.error[0]))


def pose(source: RowSource, family: Family, l1_ratio: float, n_folds: int) -> Problem:
    """The problem of rows whose `groups` are folds, after one pass over them."""
    table = centred = tabulate(source, n_folds, revisited=family.name != "gaussian")
    quadratics = moments = table.quadratics()
    if not table.intercept:
        centred = tabulate(source, n_folds, shifted=True)
        moments = centred.quadratics()
    scalings = centred.scalings([each.curvature for each in moments])
    if family.name == "gaussian":
        return LeastSquares(table, scalings, l1_ratio, quadratics)
    return Likelihood(table, scalings, l1_ratio, family)


def penalty_grid(problem: Problem, depth: float = 1.0) -> Array:
    """Penalties from one that leaves no slope down to one that hardly shrinks, or `depth` of it."""
    null, scaling, share = problem.null, problem.scalings[0], problem.l1_ratio
    n_columns = int(np.count_nonzero(scaling.spreads))
    reach = _WIDE_DEPTH if problem.table.n_rows < n_columns else _DEPTH
    # The ridge part is measured against X'WX, so unlike the lasso's it has no units of y.
    first, last = max(_RIDGE_START, 10 * n_columns) * null.variance, reach * null.variance
    steepest = np.abs(null.slope * scaling.units)[1:].max(initial=0) / scaling.weight
    if share > 0 and steepest > 1e-13 * math.sqrt(max(null.deviance, 0) / scaling.weight):
        first = steepest / share
        last = min(first * reach, last / (1 - share) if share < 1 else math.inf)
    return np.geomspace(first, depth * last, N_PENALTIES)


def follow(
    problem: Problem, penalties: Array | None, tick: Callable[[], None]
) -> tuple[Path, Array]:
    """The path over some penalties, by default a grid, and its working coefficients."""
    if penalties is None:
        found = follow(problem, penalty_grid(problem), tick)
        if not found[0].is_cut_short(problem.resolution):
            return found
        penalties = penalty_grid(problem, _DEEPER)
    traced, table = problem.trace(penalties, tick), problem.table
    error = se = np.full(len(penalties), np.nan)
    if table.n_folds:
        whole, *training = (scaling.weight for scaling in problem.scalings)
        weights = whole - np.array(training)
        error = traced.held_out.sum(axis=0) / whole
        used = weights > 1e-14 * whole  # groups without trials weigh nothing
        with np.errstate(all="ignore"):
            gaps = traced.held_out[used] / weights[used, None] - error
            se = np.sqrt(weights[used] @ gaps**2 / whole / (used.sum() - 1))
    coefs = table.restore(problem.unshift(traced.coefs))
    return Path(penalties, coefs, error, se, table.n_folds, traced.converged), traced.coefs


def with_folds(source: RowSource, count: int, seed: int, *, stratified: bool) -> RowSource:
    """The rows with random folds. If `stratified`, the folds share out the zero responses."""
    if not stratified:
        return source.map(RandomFolds(source.n_rows, count, seed).assign)
    tallies = source.total(lambda rows: [(rows.start, int(np.count_nonzero(rows.response)))])
    n_events = sum(events for _, events in tallies)
    decks = (
        RandomFolds(n_events, count, seed),
        RandomFolds(source.n_rows - n_events, count, seed, 1),
    )
    return source.map(partial(_deal, decks, tallies))


def _deal(decks: tuple[RandomFolds, ...], tallies: list[tuple[int, int]], rows: Rows) -> Rows:
    events, others = decks
    is_event: BoolArray = rows.response != 0
    before = sum(count for start, count in tallies if start < rows.start)
    folds, count = np.empty(rows.n_rows, np.intp), int(is_event.sum())
    folds[is_event] = events.labels(before, count)
    # The deal goes on from the fold where the events ended, which keeps the sizes even.
    folds[~is_event] = others.labels(rows.start - before, rows.n_rows - count) + events.n_rows
    return replace(rows, groups=folds % events.count)


def folds_with_each_outcome(source: RowSource, count: int, top: float) -> int:
    """The fewer of the folds that have a response above zero and those with one below `top`."""

    def tally(rows: Rows) -> Array:
        assert rows.groups is not None
        sides = np.array([rows.response > 0, rows.response < top], float)
        return np.array([np.bincount(rows.groups, rows.weigh(side), count) for side in sides])

    return int(np.count_nonzero(source.total(tally), axis=1).min())
