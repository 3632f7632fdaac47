"""A GLM at given coefficients, where its deviance is nearly a weighted sum of squares.

The working rows hold that least-squares problem: IRLS's working residuals and working weights. One
pass over them gives both the deviance and the cross-products from which the next step comes.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.design import BLOCK_ROWS
from formulae.numerics.data.rows import Rows, RowSource, merge
from formulae.numerics.glm.families import Family
from formulae.numerics.likelihood.newton import TOLERANCE, Step
from formulae.numerics.linear.gram import Moments, moments
from formulae.numerics.linear.reduction import Reduction, reduce_rows
from formulae.numerics.threads import on_blocks

_MAX_ETA_CHANGE = 3.0
_MAX_WORKING_RESIDUAL = 1e8
_DIFFERENCE_STEP = 1e-3  # the differences' bias is then 1e-7, and their noise 1e-10
MIN_INFORMATION = 1e-3  # the share of the expected information that the observed is held above


@dataclass(frozen=True, eq=False)
class WorkingRows(Rows):
    """Rows whose response is the working residual, with the working weights and no offset.

    `deviance` and `pearson`, the sum of squared Pearson residuals, are totals over these rows.
    """

    deviance: float = 0.0
    pearson: float = 0.0


def working_rows(family: Family, coef: Array, rows: Rows) -> WorkingRows:
    """The working rows at some coefficients. For a source, map `partial(working_rows, ...)`."""
    return working_at(family, rows, rows.linear_predictor(coef))


def deviance_at(source: RowSource, family: Family, coef: Array) -> float:
    """The deviance at some coefficients; not finite where the model is undefined."""
    return source.total(lambda rows: working_rows(family, coef, rows).deviance)


def working_at(family: Family, rows: Rows, eta: Array) -> WorkingRows:
    """The working rows at a linear predictor, which is overwritten."""
    weights = np.empty(len(eta))

    def sums(block: slice) -> tuple[float, float]:
        deviances, own, resid = family.working(rows.response[block], eta[block])
        if rows.weights is not None:
            deviances = deviances * rows.weights[block]
            own = own * rows.weights[block]
        weights[block] = own
        eta[block] = resid
        return float(np.add.reduce(deviances)), float(np.add.reduce(own * resid * resid))

    with np.errstate(all="ignore"):
        deviance, pearson = reduce(merge, on_blocks(sums, len(eta), BLOCK_ROWS) or [(0.0, 0.0)])
    deviance = deviance if math.isfinite(pearson) else math.nan
    return WorkingRows(
        rows.design,
        eta,
        weights,
        None,
        rows.groups,
        rows.start,
        deviance,
        pearson,
        frequencies=rows.frequencies,
        absorbed=rows.absorbed,
    )


def observed_weights(family: Family, coef: Array, rows: Rows) -> tuple[Array, Array]:
    """Each row's weight in the observed information, and its derivative in the linear predictor.

    These are half the second and third derivatives of the deviance. They are central differences of
    the first, which a family gives to full precision.
    """
    eta = rows.linear_predictor(coef)
    with np.errstate(all="ignore"):
        edges = family.link.predictor(np.array(family.mean_range, float))
        room = [np.abs(eta - edge) for edge in edges if abs(edge) < 10]
        delta = _DIFFERENCE_STEP * (np.min(room, axis=0) if room else 1.0)
        around = (family.working(rows.response, eta + side * delta) for side in (-1, 0, 1))
        below, at, above = (working.weights * working.resid for working in around)
        found = (below - above) / (2 * delta), (2 * at - below - above) / delta**2
    weight, slope = (rows.weigh(np.where(np.isfinite(each), each, 0)) for each in found)
    return weight, slope


def _observed_rows(family: Family, coef: Array, rows: Rows) -> WorkingRows:
    """Working rows with the same score, weighted by the observed information."""
    expected = working_rows(family, coef, rows)
    weights = observed_weights(family, coef, rows)[0]
    weights = np.maximum(weights, expected.weigh(np.full(rows.n_rows, MIN_INFORMATION)))
    resid = expected.weigh(expected.response) / np.where(weights > 0, weights, 1)
    return replace(expected, response=resid, weights=weights)


def _near_responses(family: Family, count: float, rows: Rows) -> WorkingRows:
    with np.errstate(all="ignore"):
        mu = family.start(rows.response, count)
        eta = family.link.predictor(mu)
        working = working_at(family, rows, eta.copy())
        working.response[:] += eta if rows.offset is None else eta - rows.offset
    return working if np.isfinite(eta).all() else replace(working, deviance=math.nan)


def _lower_quartile(values: Array) -> float:
    """The lower quartile of the positive values; zero if there are none."""
    positive = np.sort(values[values > 0])
    return float(positive[len(positive) // 4]) if len(positive) else 0.0


def damped(working: Rows) -> Rows:
    """Working rows with the same score, but more weight on those whose residual is huge.

    An outcome that is all but impossible has next to no weight, and asks for a step of 1e100.
    """
    excess = np.maximum(np.abs(working.response) / _MAX_WORKING_RESIDUAL, 1)
    return replace(working, response=working.response / excess, weights=working.weigh(excess))


def _max_eta_change(change: Array, rows: Rows) -> list[float]:
    return [float(np.abs(rows.design @ change).max(initial=0))]


def _summary(rows: Rows) -> tuple[float, float, Moments]:
    assert isinstance(rows, WorkingRows)
    usable = rows if math.isfinite(rows.deviance) else rows.take(slice(0))
    return rows.deviance, rows.pearson, moments(usable)


@dataclass(frozen=True, eq=False)
class GLMProblem:
    """A deviance to minimise. Steps leave `constraints @ coef` as it is."""

    source: RowSource
    family: Family
    constraints: Array | None = None

    @cached_property
    def preview(self) -> Rows:
        """A few of the rows."""
        return self.source.preview(256)

    @cached_property
    def min_unit(self) -> float:
        """A floor for `Iterate.unit`, which keeps steps measurable as the deviance vanishes."""
        if not self.family.is_discrete:
            return 0.0
        weights = self.preview.weights
        weight = 1 if weights is None else _lower_quartile(weights)
        return 0.1 * math.sqrt(self.typical_count ** (2 - self.family.var_power) * weight)

    @cached_property
    def typical_count(self) -> float:
        """A typical positive response, which stands in for the response's units."""
        return _lower_quartile(self.preview.response) or mean_response(self.source) or 1.0

    @cached_property
    def level_columns(self) -> BoolArray:
        """Which columns come from factors alone."""
        design = self.preview.design
        return design.mark([s for s in design.subterms if s.coding and not s.numbers])

    def at(self, coef: Array) -> "Iterate":
        """The problem at some coefficients."""
        return self._around(coef, self.source.map(partial(working_rows, self.family, coef)))

    def newton_change(self, coef: Array) -> Array:
        """The Newton-Raphson step, by the observed information and not the expected."""
        observed = self.source.map(partial(_observed_rows, self.family, coef))
        return self._around(coef, observed).step.change

    def near_responses(self) -> "Iterate":
        """The problem around means that are nearly the responses. Its step is R's first guess."""
        zeros = np.zeros(self.preview.design.n_columns)
        near = partial(_near_responses, self.family, self.typical_count)
        return self._around(zeros, self.source.map(near))

    def max_eta_change(self, change: Array) -> float:
        """About the most that a change adds to any row's linear predictor."""
        changes = np.concatenate((self.preview.design @ change, change[self.level_columns]))
        return float(np.maximum.reduce(np.abs(changes), initial=0))

    def _around(self, coef: Array, working: RowSource) -> "Iterate":
        deviance, pearson, summary = working.total(_summary)
        if self.family.link.clipping and pearson > _MAX_WORKING_RESIDUAL * deviance > 0:
            working = working.map(damped)
            summary = working.total(moments)
        unit = max(math.sqrt(max(deviance, 0) / self.source.n_rows), self.min_unit)
        return Iterate(self, coef, working, deviance, pearson, summary, unit)


@dataclass(frozen=True, eq=False)
class Iterate:
    """A problem at some coefficients. `unit` is roughly the size of a step of one SE."""

    problem: GLMProblem
    coef: Array
    working: RowSource
    deviance: float
    pearson: float
    moments: Moments
    unit: float

    @property
    def objective(self) -> float:
        """The deviance."""
        return self.deviance

    @cached_property
    def reduction(self) -> Reduction:
        """The working rows, reduced."""
        return reduce_rows(self.working, self.moments)

    @property
    def effects(self) -> Array:
        """The score, in the basis where the information is the identity."""
        reduction = self.reduction
        ones = self.moments.ones
        if ones is None:
            return reduction.effects
        return reduction.effects + reduction.centre * reduction.root.matrix[:, ones]

    @cached_property
    def step(self) -> Step:
        """The Fisher scoring step, to the minimum of the working sum of squares."""
        step = self.step_for(self.effects)
        problem = self.problem
        family = problem.family
        if family.is_discrete:
            # With many rows a standard error is small, and a step of a millionth of one may
            # change nothing that is reported. Seeing this saves a pass.
            is_short = TOLERANCE < step.size / self.unit < 1e-6 and family.is_canonical
            if is_short:
                return step._replace(weight_change=problem.max_eta_change(step.change))
            return step
        if family.link.name != "log" or not self.coef.any():
            return step
        # These deviances level off far from the fit. A step must not jump onto such a plateau,
        # nor pass for short there.
        d_eta = problem.max_eta_change(step.change)
        if d_eta > _MAX_ETA_CHANGE or (d_eta > 1e-3 and 1e-3 * self.unit * d_eta > step.size):
            # A level's coefficient overstates it, if it interacts with a column far from zero.
            d_eta = max(problem.source.total(partial(_max_eta_change, step.change)))
        size = max(step.size, 1e-3 * self.unit * d_eta * (d_eta > 1e-3))
        return Step(step.change / max(1, d_eta / _MAX_ETA_CHANGE), size, step.noise)

    def step_for(self, effects: Array) -> Step:
        """The step that some effects call for, within the constraints."""
        inverse = self.reduction.root.inverse
        if self.problem.constraints is not None:
            effects = project(self.problem.constraints @ inverse, effects)
        noise = 2 * math.ulp(1.0) * float(self.reduction.norms.dot(np.abs(self.coef)))
        return Step(inverse.dot(effects), math.sqrt(effects.dot(effects)), noise)

    def whitened(self, changes: Array) -> Array:
        """Columns of changes, in coordinates where the information is the identity."""
        return self.reduction.root.matrix @ changes


def mean_response(source: RowSource) -> float:
    """The weighted mean of the response."""
    total, weight = source.total(lambda rows: (rows.weigh(rows.response).sum(), rows.total_weight))
    return float(total / weight)


def project(constraints: Array, vector: Array) -> Array:
    """The projection of a vector on the null space of the constraints."""
    basis = np.linalg.qr(constraints[constraints.any(axis=1)].T)[0]
    nearest: Array = vector - basis @ (vector @ basis)
    return nearest
