"""The multinomial logit, for a response with any number of classes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from formulae.backends.base import Model
from formulae.backends.likelihood import outcome
from formulae.backends.likelihood.likelihood import LikelihoodFit
from formulae.backends.robust import Covariance, CovType
from formulae.core.covariance import Scores
from formulae.design.layout import INTERCEPT
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.sample import prepare
from formulae.errors import DataError, warn
from formulae.formula.parser import parse_formula
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm.descent import MOST_ITERATIONS
from formulae.numerics.glm.multinomial import (
    class_probabilities,
    class_residuals,
    multinomial,
    score_rows,
)
from formulae.numerics.glm.refits import REFIT_TOLERANCE, root_of_columns
from formulae.numerics.least_squares import least_squares
from formulae.numerics.rows import Rows
from formulae.numerics.triangular import Root
from formulae.report import Block, progress_bar

MOST_COEFFICIENTS = 5_000


def mnlogit(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "MultinomialModel":
    """The log-odds of each class against the first, linear in the terms. R's `nnet::multinom`.

    The response is labels or whole numbers, and the parameters are those of `glm`. The fit's
    coefficients are indexed by class and name, and its predictions have a column for each class.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.mnlogit("Species ~ Sepal.Width", fm.datasets.load("iris")).fit()
    >>> fit.params["virginica"].round(2).to_dict()
    {'Intercept': 13.0, 'Sepal.Width': -4.08}
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions)
    response = sample.blueprint.response
    if response is not None and response.levels is None and response.width is None:
        if strays := sample.rows.total(
            lambda rows: rows.response[rows.response % 1 > 0][:1].tolist()
        ):
            raise DataError(
                f"mnlogit takes classes, but `{response.label}` has the value {strays[0]:g}. For "
                f"a number, use fm.ols; if these are labels, write C({response.label})."
            )
        sample = sample.with_formula(f"C({response.label}) ~ {parse_formula(formula)[1].text}")
    return MultinomialModel("mnlogit", sample, progress)


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialModel(Model):
    """A multinomial logit that has not been fitted yet."""

    progress: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        label, levels, blueprint = self.response.label, self.response.levels, self.sample.blueprint
        if levels is None:
            raise DataError(
                f"mnlogit takes one column of classes, which `{label}` is not. For counts, give "
                "a row to each class, with the count as weights=."
            )
        if len(levels) == 1:
            raise DataError(f"The response `{label}` has only one value, {levels[0]!r}.")
        if offsets := blueprint.formula.offsets:
            problem = "mnlogit takes no offset, since each class would need its own."
            raise blueprint.formula.error(offsets[0], problem, "Make it an ordinary term.")
        outcome.require_columns(blueprint)
        if (count := len(blueprint.layout.names) * (len(levels) - 1)) > MOST_COEFFICIENTS:
            raise DataError(
                f"The {len(levels):,} classes of `{label}` need {count:,} coefficients; the limit "
                f"is {MOST_COEFFICIENTS:,}. Merge rare classes, or use fewer terms."
            )

    def fit(
        self,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxlags: int | None = None,
        maxiter: int = MOST_ITERATIONS,
    ) -> "MultinomialFit":
        """Fit by maximum likelihood. The parameters are a GLM's, less "HC2" and "HC3"."""
        covariance, sample = Covariance(cov_type, groups, maxlags), self.sample
        if cov_type in ("HC2", "HC3"):
            raise ValueError(f'mnlogit has no leverages for {cov_type}. Use cov_type="HC0".')
        (most, chosen), levels = outcome.iteration_limit(maxiter), self.response.levels or ()
        rows, others = sample.rows, len(levels) - 1
        totals, plain = rows.total(partial(_class_totals, len(levels))), least_squares(rows)
        with progress_bar("Fitting", enabled=self.progress) as tick:
            found = multinomial(rows, plain.root.inverse, totals, most_iterations=most, tick=tick)

        columns = sample.blueprint.layout.names
        names = tuple(f"{level}:{name}" for level in levels[1:] for name in columns)
        kept = np.tile(plain.root.kept, others)
        estimates = ClassEstimates(
            names,
            found.coef,
            found.root,
            1.0,
            math.inf,
            kept,
            plain.null_direction(totals.sum()),
            unsettled=kept & (not found.converged),
        )
        scores = Scores(
            partial(score_rows, found.coef), design_inverse=plain.root.inverse, n_equations=others
        )
        terms = tuple[str, ...]()
        robust, remarks = covariance.apply(estimates, sample, scores)
        estimates = replace(
            estimates,
            **{x: getattr(robust, x) for x in ("root", "scale", "unsupported", "confounded")},
        )
        if separation := found.separation:
            unbounded = separation.unbounded
            estimates = replace(estimates, unsettled=unbounded, unbounded=None)
            terms = outcome.terms_of(sample.blueprint, unbounded.reshape(others, -1).sum(0) > 0)
            is_complete = separation.n_rows == sample.nobs * others
            extent = "" if is_complete else "some classes are ruled out for certain in some rows"
            advice = "Merge classes, or drop the terms at fault."
            remarks += (outcome.separation_remark(terms, estimates, extent, advice),)
        elif not found.converged:
            remarks += (outcome.failure_remark(found.iterations, "Raise maxiter=."),)
        if not found.converged:
            warn(remarks[-1])
        options = covariance.options | chosen
        ending = found.deviance, found.iterations, found.converged
        return MultinomialFit(
            self, estimates, terms, plain.root, totals, *ending, options=options, remarks=remarks
        )


def _class_totals(n_classes: int, rows: Rows) -> Array:
    return np.bincount(rows.response.astype(np.intp), rows.weights, n_classes).astype(float)


class ClassEstimates(outcome.UnsettledEstimates):
    """The coefficients of every class but the first, one class after another."""

    def linear_predictor(self, rows: Rows) -> Array:
        raise TypeError("This needs one linear predictor, and mnlogit has one for each class.")


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(LikelihoodFit):
    """A multinomial logit fit. `totals` is each class's weight, and `root` is the design's."""

    root: Root
    totals: Array
    least_deviance: float
    n_iterations: int
    has_converged: bool

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes, the baseline first."""
        return self.model.response.levels or ()

    @property
    def converged(self) -> bool:
        """Whether the likelihood's maximum was found. Under separation there is none."""
        return self.has_converged

    @property
    def iterations(self) -> int:
        """The number of Newton's iterations."""
        return self.n_iterations

    @property
    def deviance(self) -> float:
        """Twice the negative log-likelihood."""
        return self.least_deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the classes' shares, or without an intercept of equal shares."""
        totals = self.totals
        shares = totals / totals.sum() if self.blueprint.formula.intercept else 1 / len(totals)
        return -2 * float(np.sum(totals * np.log(shares)))

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return -self.deviance / 2

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return -self.null_deviance / 2

    @property
    def n_parameters(self) -> int:
        """The number of coefficients estimated."""
        return self.rank

    @property
    def df_model(self) -> int:
        """The number of coefficients estimated, besides the intercepts."""
        return self.rank - self._n_equations * self.blueprint.formula.intercept

    @property
    def df_resid(self) -> int:
        """One for each row and each class but the first, less the coefficients, as in R."""
        return self.nobs * self._n_equations - self.rank

    @property
    def design_root(self) -> Root:
        """A root of the design's cross-products."""
        return self.root

    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The deviance and the number of coefficients with only some of the design's columns."""
        inverse = root_of_columns(self.root, columns).inverse
        basis = np.zeros((len(self.root.kept), inverse.shape[1]))
        basis[columns] = inverse
        return self._within(basis)

    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The same, where each class's coefficients have a zero product with some constraints."""
        free = scipy.linalg.qr((constraints @ self.root.inverse).T)[0][:, len(constraints) :]
        return self._within(self.root.inverse @ free)

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `odds_ratio` of each class to the baseline, with `lower`, `upper` and `p_value`."""
        return self._odds_ratios(self.conf_int(alpha))

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        baseline = f"{self.model.response.label} = {self.classes[0]}"
        return [f"Coefficients are log-odds against {baseline}.", *super().notes]

    @property
    def _n_equations(self) -> int:
        return len(self.totals) - 1

    @property
    def _names(self) -> "pd.Index[Any]":
        levels = [list(self.classes[1:]), list(self.blueprint.layout.names)]
        codes = np.indices([len(level) for level in levels]).reshape(2, -1).tolist()
        return pd.MultiIndex(levels, codes, names=["class", "coefficient"])

    def _within(self, basis: Array) -> tuple[float, int]:
        found = multinomial(self.sample.rows, basis, self.totals, tolerance=REFIT_TOLERANCE)
        return found.deviance if found.converged else math.nan, len(basis.T) * self._n_equations

    def _chances(self, rows: Rows) -> Array:
        chances = class_probabilities(rows.design, self.estimates.coef)
        if (null_direction := self.estimates.null_direction) is not None:
            chances[:, np.abs(rows.design @ null_direction) > 1] = np.nan
        return chances

    def _probabilities(self, observations: Observations) -> Array:
        return self._chances(observations.rows).T

    def _mean(self, observations: Observations) -> Any:
        return self._by_class(self._probabilities(observations))

    def _resid(self, observations: Observations) -> Any:
        rows = observations.rows
        return self._by_class(class_residuals(rows.response, self._chances(rows)).T)

    def _summed_means(self, rows: Rows) -> Array:
        chances, sums = self._chances(rows), rows.design.transpose_times
        weighted = rows.weigh(chances)
        gradients = [
            [sums(own * ((j == k) - chances[k])) for k in range(1, len(chances))]
            for j, own in enumerate(weighted)
        ]
        return np.column_stack((weighted.sum(axis=1), np.reshape(gradients, (len(chances), -1))))

    def _row_figures(self, observations: Observations) -> dict[str, Any]:
        rows = observations.rows
        chances = self._chances(rows)
        own = chances[rows.response.astype(np.intp), np.arange(rows.n_rows)]
        with np.errstate(divide="ignore"):
            deviance_resid = np.sqrt(rows.weigh(-2 * np.log(own)))
        by_class = {f"p_{x}": values for x, values in zip(self.classes, chances, strict=True)}
        return {"fitted": own, "resid": 1 - own, "deviance_resid": deviance_resid} | by_class

    def _summary_blocks(self) -> list[Block]:
        names, label = self.blueprint.layout.names, self.model.response.label
        table, tables = self.estimates.table(), []
        labels = ["(Intercept)" if name == INTERCEPT else name for name in names]
        for place, level in enumerate(self.classes[1:]):
            own = slice(place * len(names), (place + 1) * len(names))
            columns = [replace(column, cells=column.cells[own]) for column in table.columns]
            footer = table.footer if place == self._n_equations - 1 else ""
            title = f"Coefficients for {label} = {level}:"
            tables.append(
                replace(table, labels=labels, columns=columns, title=title, footer=footer)
            )
        return [*tables, *self._deviance_blocks("Newton")]
