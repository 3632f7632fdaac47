"""The multinomial logit, by Newton's method.

The response holds class codes, and class 0 is the baseline. The search runs in a `basis` that
makes the design's columns orthonormal, so that an ill-conditioned design costs no digits.
Coefficients are laid out class by class.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import attrgetter

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.sampling import pilot_rows
from formulae.numerics.data.threaded import threaded
from formulae.numerics.likelihood.derivatives import (
    Likelihood,
    LinearPredictor,
    Objective,
    RowLikelihood,
    is_wide,
)
from formulae.numerics.likelihood.general import Maximum
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, TOLERANCE, Step, descend
from formulae.numerics.likelihood.separation import (
    Separation,
    SeparationCheck,
    find_separation,
    perfect_deviance,
)
from formulae.numerics.linear.gram import column_sums
from formulae.numerics.linear.triangular import CholeskyFactor, block_diagonal, cholesky
from formulae.numerics.threads import blas_threads_for

_PILOT_ROWS = 10_000
_MAX_PAIRED = 20  # classes, of which each pair needs a sparse product
_FLAT = 1e-3  # a whitened score; the deviance errs by its square


def multinomial(
    source: RowSource,
    basis: Array,
    totals: Array,
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    tick: Callable[[], None] | None = None,
) -> Maximum:
    """Fit within the span of `X @ basis`, given each class's total weight."""
    source = threaded(source)
    unit = math.sqrt(totals.sum() / source.n_rows)
    start = np.outer(np.log(totals[1:] / totals[0]), source.total(column_sums) @ basis).ravel()
    first = _MultinomialIterate(source, basis, len(totals), unit, start)
    check = SeparationCheck(_MultinomialIterate.separation)
    with blas_threads_for(len(first.coef)):
        found = descend(
            first.at,
            _from_pilot(first, tolerance, tick),
            is_newton=True,
            tolerance=tolerance,
            max_iterations=max_iterations,
            is_separated=check if tolerance <= TOLERANCE else None,
            tick=tick,
        )
    last = found.point
    coef = last.in_columns(last.coef + found.converged * last.step.change)
    root = last.in_columns(last.root.inverse)
    return Maximum(coef, root, last.objective, found.iterations, found.converged, check.found)


def _from_pilot(
    first: "_MultinomialIterate", tolerance: float, tick: Callable[[], None] | None
) -> "_MultinomialIterate":
    """A start that is often the fit itself, by steps that take the information from some rows.

    The information costs a pass for each pair of classes, and the score only one in all.
    """
    source = first.source
    if (rows := pilot_rows(source, max(_PILOT_ROWS, 80 * len(first.coef)))) is None:
        return first
    few = replace(first, source=rows)
    pilot = descend(few.at, few, is_newton=True, tolerance=3, max_iterations=10, tick=tick)
    root = pilot.point.root
    scale = math.sqrt(source.n_rows / rows.n_rows)
    if not (pilot.converged and root.kept.all()):
        return first
    pilot_root = CholeskyFactor(root.matrix * scale, root.inverse / scale, root.kept)
    point = replace(first, coef=pilot.point.coef + pilot.point.step.change, pilot_root=pilot_root)
    found = descend(
        point.at, point, is_newton=False, tolerance=tolerance / 2, max_iterations=40, tick=tick
    )
    return first.at(found.point.coef)


def least_deviance_along(source: RowSource, directions: Array, start: Array) -> float:
    """The least deviance along directions of unit information; NaN if it is not found."""
    width = source.preview(1).design.n_columns

    def objective(step: Array) -> tuple[float, Array]:
        coef = (start + directions @ step).reshape(-1, width).T
        deviance, score = source.total(partial(_deviance_and_score, coef))
        return deviance / 2, -score.ravel() @ directions

    origin = np.zeros(directions.shape[1])
    if not len(origin):
        return 2 * objective(origin)[0]
    found = scipy.optimize.minimize(objective, origin, jac=True, method="BFGS")
    return 2 * float(found.fun) if np.abs(found.jac).max() < _FLAT else math.nan


def log_probabilities(eta: Array) -> Array:
    """A row for each class, from linear predictors with a row for each but the baseline."""
    eta = np.vstack((np.zeros(eta.shape[1]), eta))
    eta -= eta.max(axis=0)
    eta -= np.log(np.exp(eta).sum(axis=0))
    return eta


def class_totals(n_classes: int, rows: Rows) -> Array:
    """Each class's total weight."""
    return np.bincount(rows.response.astype(np.intp), rows.weights, n_classes).astype(float)


def class_probabilities(design: Design, coef: Array) -> Array:
    """A row of probabilities for each class."""
    return np.exp(log_probabilities((design @ coef.reshape(-1, design.n_columns).T).T))


def class_residuals(codes: Array, probabilities: Array) -> Array:
    """Each class's indicator less its probability."""
    resid: Array = (codes == np.arange(len(probabilities))[:, None]) - probabilities
    return resid


def score_rows(coef: Array, rows: Rows) -> Rows:
    """Rows whose design holds each row's score, with a response of one, for a sandwich."""
    resid = class_residuals(rows.response, class_probabilities(rows.design, coef))
    return replace(rows, design=by_class(rows.design, resid[1:]), response=np.ones(rows.n_rows))


def by_class(design: Design, multipliers: Array) -> Design:
    """Copies of a design side by side, each times its row of multipliers."""
    return reduce(Design.beside, map(design.times, multipliers))


@dataclass(frozen=True, eq=False)
class _MultinomialIterate:
    """The likelihood at some coefficients. A `pilot_root` stands in for the information's."""

    source: RowSource
    basis: Array
    n_classes: int
    unit: float
    coef: Array
    pilot_root: CholeskyFactor | None = None

    def at(self, coef: Array) -> "_MultinomialIterate":
        return replace(self, coef=coef)

    def in_columns(self, values: Array) -> Array:
        """Coefficients in the basis, or columns of them, as those of the design's columns."""
        width = values.shape[1] if values.ndim > 1 else 1
        stacked = values.reshape(self.n_classes - 1, self.basis.shape[1], width)
        return (self.basis @ stacked).reshape((len(stacked) * len(self.basis), *values.shape[1:]))

    @property
    def _slopes(self) -> Array:
        return self.coef.reshape(self.n_classes - 1, self.basis.shape[1])

    @cached_property
    def _deviance_and_score(self) -> tuple[float, Array]:
        return self.source.total(partial(_deviance_and_score, self.basis @ self._slopes.T))

    @property
    def objective(self) -> float:
        return self._deviance_and_score[0]

    @cached_property
    def root(self) -> CholeskyFactor:
        if self.pilot_root:
            return self.pilot_root
        subterms = self.source.preview(1).design.subterms
        if self.n_classes <= _MAX_PAIRED and any(map(is_wide, subterms)):
            information = self._sparse_information()
        else:
            information = self.source.total(partial(_information, self.basis, self._slopes))
        return CholeskyFactor.of(*cholesky(information, 1e-7 * np.sqrt(information.diagonal())))

    def _sparse_information(self) -> Array:
        """The information with each class as a linear predictor, which keeps factors sparse."""
        width = len(self.basis)
        basis = block_diagonal([self.basis] * (self.n_classes - 1))
        places = (slice(start, start + width) for start in range(0, len(basis), width))
        predictors = tuple(LinearPredictor(x, attrgetter("design")) for x in places)
        objective = Objective(self.source, Likelihood(_curvature, predictors), basis)
        return objective.at(self.in_columns(self.coef)).information

    @cached_property
    def step(self) -> Step:
        effects = (self._deviance_and_score[1] @ self.basis).ravel() @ self.root.inverse
        # Rounding in the columns' combination grows with the design's condition number.
        noise = 4 * math.ulp(1.0) * self._condition * float(np.linalg.norm(self.coef))
        return Step(self.root.inverse @ effects, math.sqrt(effects @ effects), noise)

    @property
    def _condition(self) -> float:
        rows = self.source.preview(256)
        lengths = np.linalg.norm(rows.design.dense(), axis=0) / math.sqrt(max(rows.n_rows, 1))
        scale = self.unit * math.sqrt(self.source.n_rows)
        return scale * float((lengths @ np.abs(self.basis)).max(initial=0))

    def whitened(self, changes: Array) -> Array:
        return self.root.matrix @ changes

    def separation(self) -> Separation | None:
        """Any separation, where a row of the data counts once for each class that it is not."""
        floor = perfect_deviance(self)
        # In this basis the information along a direction is a mean of p (1 - p).
        if self.root.kept.all() and (self.root.inverse**2).sum() * floor < 0.1 * self.unit**2:
            return None
        coef = self.in_columns(self.coef)
        contrasts = self.source.map(partial(_class_contrasts, coef, floor))
        return find_separation(contrasts, (self.in_columns(self.step.change), coef))


def _deviance_and_score(coef: Array, rows: Rows) -> tuple[float, Array]:
    """The score has a row for each class but the first, in the design's columns."""
    columns, dense, grouped = rows.design.parts
    tables = [subterm.factor[1].spread(coef[subterm.columns]) for subterm in grouped]
    own = np.empty(rows.n_rows)
    resid = np.empty((coef.shape[1], rows.n_rows))
    score = np.zeros(coef.shape[::-1])
    for where, block in dense.blocks(width=coef.shape[1]):
        eta = coef[columns].T @ block
        codes = rows.response[where].astype(np.intp)
        for subterm, table in zip(grouped, tables, strict=True):
            eta += subterm.gather(where, table).T
        logs = log_probabilities(eta)
        own[where] = logs[codes, np.arange(len(codes))]
        resid[:, where] = class_residuals(rows.response[where], np.exp(logs))[1:]
        if rows.weights is not None:
            resid[:, where] *= rows.weights[where]
        score[:, columns] += resid[:, where] @ block.T
    for subterm in grouped:
        score[:, subterm.columns] = [subterm.sums(each) for each in resid]
    return -2 * float(rows.weigh(own).sum()), score


def _curvature(y: Array, *eta: Array) -> RowLikelihood:
    """Each row's Hessian in the classes' linear predictors, and zeros for the rest."""
    p = np.exp(log_probabilities(np.array(eta)))[1:]
    return 0 * y, 0 * p, p[:, None] * (p - np.eye(len(p))[..., None])


def _information(basis: Array, slopes: Array, rows: Rows) -> Array:
    count, rank = slopes.shape
    information = np.zeros((slopes.size, slopes.size))
    own = np.zeros((count, rank, rank))
    for where, block in rows.design.products(basis):
        roots = 1.0 if rows.weights is None else np.sqrt(rows.weights[where])
        probabilities = np.exp(log_probabilities(slopes @ block.T))
        columns = np.multiply(block.T, roots, order="C")
        scaled = (probabilities[1:, None] * columns).reshape(slopes.size, len(block))
        information -= scaled @ scaled.T
        for k, p in enumerate(probabilities[1:]):
            spread = columns * np.sqrt(p * (1 - p))
            own[k] += spread @ spread.T
    classes = np.arange(count)
    information.reshape(count, rank, count, rank)[classes, :, classes] = own
    return information


def _class_contrasts(coef: Array, floor: float, rows: Rows) -> Rows:
    """For each row and each class that it is not: its own class's predictor less that class's."""
    probabilities = class_probabilities(rows.design, coef)
    classes = np.arange(len(probabilities))[:, None]
    other, row = np.nonzero(classes != rows.response)
    signs = (rows.response[row] == classes[1:]) * 1.0 - (other == classes[1:])
    is_candidate = rows.weigh(probabilities)[other, row] < floor
    return Rows(by_class(rows.design.take(row), signs), is_candidate.astype(float))
