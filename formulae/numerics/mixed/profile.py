"""Profile-likelihood intervals for a linear mixed model's coefficients and standard deviations."""

import math
from typing import Any

import numpy as np
import scipy

from formulae.numerics.arrays import Array
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.mixed.linear import Likelihood
from formulae.numerics.mixed.search import minimise

_FLOOR = 1e-5  # of the first step, below which a standard deviation counts as zero


def contrast_interval(best: Likelihood, contrast: Array, critical: float) -> tuple[float, float]:
    """The interval of `contrast @ coef`, from the optimum by maximum likelihood."""
    sums = best.sums
    matrix = scipy.linalg.block_diag(scipy.linalg.null_space(contrast[None]), np.ones((1, 1)))

    def rise(value: float) -> float:
        matrix[:-1, -1] = -value * contrast / (contrast @ contrast)
        found = minimise(Likelihood(sums.transformed(matrix), best.values))
        return found.at.deviance - best.deviance if found.converged else math.nan

    se = math.sqrt(best.rss / sums.df) * float(np.linalg.norm(contrast @ best.root))
    return profile_interval(rise, float(contrast @ best.coef), se, critical)


def sd_interval(best: Likelihood, form: Array | None, critical: float) -> tuple[float, float]:
    """The interval of the root of `σ² form @ values`, or without a `form` of σ.

    The search is over the entries of each block's root, times σ, and last over `log σ`. It is in
    units of the fitted σ.
    """
    sums = best.sums
    parameters = sums.parameters
    variance = best.rss / sums.df
    length = 1.0 if form is None else float(form @ parameters.is_variance)

    def entries(matrices: list[Array]) -> Array:
        return np.array([matrices[f][a, b] for f, a, b in parameters.entries])

    def roots(point: Array) -> list[Array]:
        return [np.tril(each) for each in parameters.matrices(point[:-1] * units)]

    def covariances(point: Array) -> Array:
        return entries([root @ root.T for root in roots(point)])

    def chained(gradient: Array, point: Array) -> Array:
        slopes = parameters.matrices(gradient / (2 - parameters.is_variance))
        return 2 * units * entries([d @ x for d, x in zip(slopes, roots(point), strict=True)])

    def objective(point: Array) -> tuple[float, Array]:
        ratio = math.exp(2 * point[-1])
        at = Likelihood(sums, covariances(point) / ratio)
        if math.isinf(at.deviance):
            return math.inf, np.zeros(len(point))
        misfit = at.rss / (variance * ratio)
        deviance = at.logdet + sums.df * math.log(2 * math.pi * variance * ratio) + misfit
        gradient = at.traces - misfit * at.falls
        of_scale = 2 * (sums.df - misfit - gradient @ at.values)
        slopes = np.append(chained(gradient / ratio, point), of_scale)
        return (deviance - best.deviance) / levels, slopes / levels

    def sd(point: Array) -> float:
        return (
            math.exp(point[-1]) if form is None else math.sqrt(form @ covariances(point) / length)
        )

    def slope(point: Array) -> Array:
        if form is None:
            return np.append(np.zeros(len(units)), sd(point))
        return np.append(chained(form / length, point) / (2 * sd(point)), 0)

    def rise(value: float) -> float:
        held: Any = {"type": "eq", "fun": lambda x: sd(x) - value, "jac": slope}
        bounds = [(None, None)] * len(units) + [(-30, 30)]
        options: Any = {"ftol": 1e-10 / levels, "maxiter": 300}
        found = scipy.optimize.minimize(
            objective,
            start,
            jac=True,
            method="SLSQP",
            bounds=bounds,
            constraints=held,
            options=options,
        )
        return float(found.fun * levels) if found.success else math.nan

    levels = min(factor.n_levels for factor in sums.structure.factors)
    noise = levels / sums.nobs
    # A root of zero is a stationary point, so the search starts a little inside the boundary.
    inside = [x + 0.01 * noise * np.eye(len(x)) for x in best.covariances]
    units: Array = np.sqrt([inside[f][a, a] + noise for f, a, _ in parameters.entries])
    start = np.append(entries([np.asarray(np.linalg.cholesky(each)) for each in inside]) / units, 0)
    estimate = 1.0 if form is None else math.sqrt(max(float(form @ best.values) / length, 0))
    step = math.sqrt((estimate**2 + noise) / (2 * (sums.df if form is None else levels)))
    floor = _FLOOR * step
    ends = profile_interval(rise, max(estimate, floor), step, critical, (floor, math.inf))
    lower, upper = (0.0 if x <= floor else x * math.sqrt(variance * length) for x in ends)
    return lower, upper
