"""Generalised linear models with absorbed factors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from formulae.analysis import coefficients
from formulae.backends.absorbed.estimates import with_covariance, within_estimates
from formulae.backends.absorbed.fit import ABSORBED_KEYS, Absorbed, AbsorbedFit
from formulae.backends.glm.family_fit import FAMILY_KEYS
from formulae.backends.glm.fit import BaseGLMFit
from formulae.backends.glm.response import response_totals
from formulae.core.convergence import PERFECT_REMARK, fraction_remark
from formulae.core.covariance import Covariance
from formulae.core.sandwiches import Scores
from formulae.design.absorbed import without_uninformative_levels
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.messages import counted, listing
from formulae.numerics.absorbed.centring import absorbed_centring
from formulae.numerics.absorbed.irls import (
    AbsorbedIterate,
    SeparationError,
    absorbed_irls,
    limits_of,
)
from formulae.numerics.absorbed.within import in_groups, partial_out
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.null import null_deviance
from formulae.numerics.glm.working import working_rows
from formulae.numerics.likelihood.newton import MAX_ITERATIONS, Descent
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.triangular import CholeskyFactor
from formulae.report import Block, Text, format_number

SHORT_GROUPS = 20  # observations a level, below which the bias exceeds about 5%


class FiniteMaximum(NamedTuple):
    """The `sample` on which a likelihood has a maximum, and how many rows were separated."""

    sample: Sample
    centring: Centring
    descent: Descent[AbsorbedIterate]
    n_separated: int


def absorbed_fields(model: Any, maximum: FiniteMaximum, covariance: Covariance) -> dict[str, Any]:
    """The fields of the fit of a generalised linear model whose formula has absorbed factors."""
    sample, centring, descent, n_separated = maximum
    if not descent.converged:
        raise DataError(
            f"The fit did not converge in {counted(descent.iterations, 'iteration')}, so there is "
            "no result. Raise maxiter=, use the family's usual link, or simplify the model."
        )
    family = descent.point.family
    totals = response_totals(sample, family)
    point = descent.point
    within = point.within
    coef, effects = point.estimate
    df: float = totals.nobs - within.rank - within.solution.root.rank
    pearson = point.working.pearson if within.solution.rss > point.step.noise**2 else 0.0
    dispersion = pearson / (df or math.nan) if family.has_dispersion else 1.0
    df = df if family.has_dispersion else math.inf
    scale = covariance.scale(dispersion, pearson)
    classical = within_estimates(sample, within, coef, scale, df)
    assert isinstance(within.rows, Rows)
    working = partial(in_groups, replace(point.working, design=within.rows.design))
    scores = Scores(working, nobs=totals.nobs, centring=centring)
    estimates, notes = with_covariance(classical, covariance, sample, within, scores)
    absorbed = Absorbed.of(within, effects)

    cautions = [] if scale > 0 else [PERFECT_REMARK]
    separated: tuple[str, ...] = ()
    if n_separated:
        lost = partial_out(centring.source(model.sample.rows)).solution.root.kept & ~estimates.kept
        separated = tuple(label for label, own in estimates.terms.items() if lost[own].any())
        cautions.append(_separation_remark(separated, estimates.named(lost), n_separated))
    if totals.is_fractional and not covariance.options:
        cautions.append(fraction_remark(model.response.label, family.name))
    if family.distribution == "binomial" and estimates.kept.any():
        cautions += _short_group_remarks(model.sample, absorbed, point.rows)
    for caution in cautions:
        warn(caution)
    return {
        "model": model.on(sample),
        "estimates": estimates,
        "family": family,
        "totals": totals,
        "separated": separated,
        "absorbed": absorbed,
        "deviance": max(point.objective, 0.0),
        "pearson_chi2": pearson,
        "iterations": descent.iterations,
        "options": covariance.options,
        "remarks": (*notes, *cautions),
    }


def maximise(
    sample: Sample, family: Family, max_iterations: int, tick: Callable[[], None]
) -> FiniteMaximum:
    """Maximise the likelihood, leaving out rows until it has a maximum."""
    if not isinstance(sample.rows, Rows):
        raise DataError(
            "On Dask only least squares absorbs factors. Write them as terms, such as C(firm), or "
            "bring the rows into memory with data.compute()."
        )
    response_totals(sample, family)  # which refuses values outside the family's range
    centring = absorbed_centring(sample.rows)
    n_separated = 0
    start = None
    while True:
        sample = without_uninformative_levels(sample, limits_of(family))
        try:
            rows = centring.columns(sample.observations.rows)
            descent = absorbed_irls(rows, family, max_iterations, tick, start)
            return FiniteMaximum(sample, centring, descent, n_separated)
        except SeparationError as error:
            separated = error.separated
            start = error.point
        if separated.all():
            raise DataError(
                "Complete separation: the terms and the absorbed factors predict every row "
                "perfectly, so no estimate is finite. Use fewer of them."
            )
        before = sample.nobs
        sample = sample.keeping(lambda _, found=separated: ~found)  # type: ignore[misc]
        n_separated += before - sample.nobs


def _separation_remark(terms: tuple[str, ...], names: list[str], count: int) -> str:
    cause = listing(f"`{term}`" for term in terms) or "the absorbed factors"
    lost = f" There is no finite estimate for {listing(names)}." if names else ""
    return (
        f"Quasi-complete separation by {cause}: the prediction is perfect in "
        f"{counted(count, 'observation')}, which the fit leaves out.{lost}"
    )


def _short_group_remarks(sample: Sample, absorbed: Absorbed, rows: Rows) -> list[str]:
    trials = rows.nobs if rows.trials is None else rows.repeat(rows.trials).sum()
    if rows.trials is None and ((rows.response > 0) & (rows.response < 1)).any():
        trials = rows.total_weight
    if (size := trials / max(absorbed.n_levels)) >= SHORT_GROUPS:
        return []
    groups = sample.blueprint.formula.absorbed_parts[int(np.argmax(absorbed.n_levels))].groups
    assert groups is not None
    return [
        f"The levels of `{groups.label}` average only {size:.1f} observations, so estimating an "
        "effect for each biases the coefficients away from zero, up to twofold. "
        f"fm.conditional_logit with strata({', '.join(x.text for x in groups.variables)}) among "
        "the terms has no such bias."
    ]


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedGLMFit(AbsorbedFit, BaseGLMFit):
    """A generalised linear fit with absorbed factors. Its null model has only a constant."""

    deviance: float
    pearson_chi2: float
    iterations: int

    saved = FAMILY_KEYS.extended("deviance", "pearson_chi2", "iterations", **ABSORBED_KEYS)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only a constant and the offset."""
        return null_deviance(self.rows, self.family, intercept=True)

    def working_of(self, rows: Rows) -> Rows:
        """Rows with the working residual as their response, and the working weights."""
        coef = self.estimates.centred.coef
        return working_rows(self.family, coef, self.with_effects(self.centre(rows)))

    @property
    def working(self) -> Callable[[Rows], Rows]:
        """The same."""
        return self.working_of

    def _residuals(self, given: Rows) -> tuple[Array, Array]:
        return super()._residuals(self.with_effects(given))

    @property
    def objective(self) -> float:
        """What the fit minimised."""
        return self.deviance

    @property
    def design_root(self) -> CholeskyFactor:
        """The root of the information about the coefficients."""
        return partial_out(self.rows.map(self.working)).solution.root

    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The least deviance with the factors and some columns, and the number of coefficients."""
        return self._least(self.sample.observations.rows.design.select(columns))

    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The same, for coefficients that have a zero product with some constraints."""
        dropped = constraints.any(axis=0)
        if dropped.sum() == len(constraints):  # which leaves columns that can be centred
            return self.deviance_of(np.flatnonzero(~dropped))
        free = scipy.linalg.null_space(self.estimates.centring.contrasts(constraints))
        return self._least(Design.of(self.centre(self.sample.observations.rows).design @ free))

    def _least(self, design: Design) -> tuple[float, int]:
        rows = replace(self.sample.observations.rows, design=design)
        descent = absorbed_irls(absorbed_centring(rows).columns(rows), self.family, MAX_ITERATIONS)
        deviance = descent.point.objective if descent.converged else math.nan
        return deviance, descent.point.within.solution.root.rank

    def summary_blocks(self) -> list[Block]:
        lines = [
            self._dispersion_line,
            f"Residual deviance: {format_number(self.deviance, 5)}  on {self.df_resid}  "
            "degrees of freedom",
        ]
        if math.isfinite(self.llf):
            lines.append(
                f"Log-likelihood: {format_number(self.llf, 5)},  AIC: {format_number(self.aic, 5)}"
            )
        lines.append(f"Number of Fisher Scoring iterations: {self.iterations}")
        tables = [coefficients.table(self.estimates)] if self.terms else []
        return [self.absorbed_text(), *tables, Text(lines)]
