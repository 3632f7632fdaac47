"""From rows to a penalised fit: the grid of penalties, and the choice among them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family
from formulae.numerics.penalised.active_set import degrees_of_freedom, unpenalised_gain
from formulae.numerics.penalised.likelihood import GLMPath
from formulae.numerics.penalised.multinomial import MultinomialPath, for_each_class
from formulae.numerics.penalised.paths import GaussianPath, PathSegment, PenalisedProblem
from formulae.numerics.penalised.training_sets import training_sets_of

N_PENALTIES = 100
_MIN_RATIO = 1e-4
_WIDE_MIN_RATIO = 1e-2  # the last penalty of a path, as a share of its first
_RIDGE_START = 1e3  # the least first penalty of a ridge path, in units of a column's X'WX
_EXTENSION = np.geomspace(1, 1e-2, 21)[1:]  # further penalties, as shares of a path's last
_MAX_EXTENSIONS = 5  # smaller penalties are lost in the rounding of the cross-products
_FLAT = 1e-3  # a fall in the error by a smaller share is not worth an extension


@dataclass(frozen=True, eq=False)
class Path:
    """Coefficients of the design's columns, a row for each of the falling `penalties`.

    A multinomial path has an axis of classes between the two. `error` is the cross-validated
    deviance per unit of weight, and `se` its standard error over the `n_folds`.
    Without folds they are NaN.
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

    @property
    def final_fall(self) -> float:
        """How far the error fell over the last tenth of the path, if it is least at the end."""
        last = len(self.error) - 1
        if not self.n_folds or self.chosen("min") < last:
            return 0.0
        return float(self.error[last - math.ceil(last / 10)] - self.error[last])

    def is_cut_short(self, resolution: float) -> bool:
        """Whether the error is least at the last penalty, and was still clearly falling.

        A fall below `resolution` times the first error does not count.
        """
        least = max(self.se[-1], 0.01 * self.error[-1], resolution * self.error[0])
        return bool(self.final_fall > least)


def penalised_problem(
    source: RowSource,
    family: Family | int,
    l1_ratio: float,
    n_folds: int,
    bases: Sequence[IntArray] = (),
    unpenalised: Sequence[int] = (),
) -> PenalisedProblem:
    """The problem of rows whose `groups` are folds, after one pass over them.

    The multinomial `family` is given as its number of classes. The columns of each of the `bases`
    share one scale.
    """
    is_gaussian = not isinstance(family, int) and family.name == "gaussian"
    sets = partial(training_sets_of, source, n_folds, bases, unpenalised)
    table = centred = sets(revisited=not is_gaussian)
    quadratics = moments = table.quadratics()
    if not table.intercept:
        centred = sets(shifted=True)
        moments = centred.quadratics()
    scalings = centred.scalings([each.hessian for each in moments])
    if isinstance(family, int):
        scalings = [for_each_class(scaling, family) for scaling in scalings]
        return MultinomialPath(table, scalings, l1_ratio, family)
    if is_gaussian:
        return GaussianPath(table, scalings, l1_ratio, quadratics)
    return GLMPath(table, scalings, l1_ratio, family)


def penalty_grid(problem: PenalisedProblem) -> Array:
    """Penalties from one that leaves no penalised slope down to one that hardly shrinks."""
    null = problem.null
    scaling = problem.scalings[0]
    share = problem.l1_ratio
    n_columns = int(np.count_nonzero(scaling.spreads[: len(problem.table.order)]))
    min_ratio = _WIDE_MIN_RATIO if problem.table.n_rows < n_columns else _MIN_RATIO
    # The ridge part is measured against X'WX, so unlike the lasso's it has no units of y.
    first = max(_RIDGE_START, 10 * n_columns) * null.variance
    last = min_ratio * null.variance
    steepest = (
        np.abs(null.slope * scaling.units)[scaling.scales > 0].max(initial=0) / scaling.weight
    )
    if share > 0 and steepest > 1e-13 * math.sqrt(max(null.deviance, 0) / scaling.weight):
        first = steepest / share
        last = min(first * min_ratio, last / (1 - share) if share < 1 else math.inf)
    return np.geomspace(first, last, N_PENALTIES)


def fit_path(
    problem: PenalisedProblem, penalties: Array | None, tick: Callable[[], None]
) -> tuple[Path, Array]:
    """The path over some penalties, and its working coefficients.

    By default they are a grid, which is extended for as long as smaller ones might do better.
    """
    extensions = _MAX_EXTENSIONS if penalties is None else 0
    penalties = penalty_grid(problem) if penalties is None else penalties
    starts = np.tile(problem.null.coef, (len(problem.scalings), 1))
    segment = problem.trace(penalties, starts, tick)
    path = _path_of(problem, penalties, segment)
    for _ in range(extensions):
        if not _needs_extension(problem, path, segment.coefs[-1]):
            break
        further = penalties[-1] * _EXTENSION
        more = problem.trace(further, segment.ends, tick)
        penalties = np.concatenate((penalties, further))
        coefs = np.vstack((segment.coefs, more.coefs))
        held_out = np.hstack((segment.held_out, more.held_out))
        segment = PathSegment(coefs, held_out, more.ends, segment.converged and more.converged)
        path = _path_of(problem, penalties, segment)
    return path, segment.coefs


def _needs_extension(problem: PenalisedProblem, path: Path, coef: Array) -> bool:
    """Whether the error is still falling, or the last penalty still hides a part of the fit.

    Nearly collinear columns, such as a year and its square, leave the error flat or rising over
    many decades before the penalty is small enough to let their difference in. What the penalty
    hides of a basis is its freedom in the gaps of the data, so a basis needs a clear fall.
    """
    bases = problem.table.bases
    if path.is_cut_short(problem.resolution):
        return True
    if not bases and path.final_fall > _FLAT * path.error[-1]:
        return bool(path.error[-1] > problem.resolution * path.error[0])
    units = problem.scalings[0].units.copy()
    df_resid = problem.table.n_rows - np.count_nonzero(units)
    if not path.n_folds or df_resid < 1:
        return False
    deviance, slope, hessian = problem.derivatives(coef)
    if deviance <= problem.resolution * problem.null.deviance:
        return False
    for basis in bases:
        units.reshape(-1, len(problem.table.order))[:, basis] = 0
    gain = unpenalised_gain(hessian, slope, units)
    return bool(gain > (deviance - gain) / df_resid)


def _path_of(problem: PenalisedProblem, penalties: Array, segment: PathSegment) -> Path:
    table = problem.table
    error = se = np.full(len(penalties), np.nan)
    if table.n_folds:
        whole, *training = (scaling.weight for scaling in problem.scalings)
        weights = whole - np.array(training)
        error = segment.held_out.sum(axis=0) / whole
        used = weights > 1e-14 * whole  # groups without trials weigh nothing
        with np.errstate(all="ignore"):
            gaps = segment.held_out[used] / weights[used, None] - error
            se = np.sqrt(weights[used] @ gaps**2 / whole / (used.sum() - 1))
    coefs = table.restore(problem.unshift(segment.coefs))
    return Path(penalties, coefs, error, se, table.n_folds, segment.converged)


def has_aliased_free_columns(problem: PenalisedProblem) -> bool:
    """Whether the unpenalised columns are collinear, which no penalty on the others resolves."""
    scaling = problem.scalings[0]
    free = scaling.only(scaling.scales == 0)
    coef = problem.null.coef
    rank = degrees_of_freedom(problem.derivatives(coef)[2], free, coef)
    return bool(rank < np.count_nonzero(free.units))


def folds_with_each_outcome(
    source: RowSource, count: int, outcomes: Callable[[Rows], Sequence[Array]]
) -> IntArray:
    """The number of folds that have each outcome, given how much of it each row has."""

    def outcome_weights(rows: Rows) -> Array:
        assert rows.groups is not None
        return np.array([np.bincount(rows.groups, own, count) for own in outcomes(rows)], float)

    return np.count_nonzero(source.total(outcome_weights), axis=1)  # type: ignore[no-any-return]
