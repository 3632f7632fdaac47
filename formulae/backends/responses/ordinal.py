"""The cumulative link model of ordered classes: `P(y <= k) = F(threshold_k - eta)`.

The likelihood keeps the intercept and holds the first threshold at zero, so that its design is like
any other. Users see the slopes, and then every threshold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from formulae.analysis import coefficients, goodness_of_fit
from formulae.arguments import check_choice
from formulae.core.equations import Equation
from formulae.core.estimates import Estimates
from formulae.core.protocols import Linearisation, require_convergence
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, FormulaError
from formulae.fits.likelihood import LikelihoodModel, MaximumLikelihoodFit
from formulae.formula.parser import parse_formula
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Coding, Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.links import LINKS
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.likelihood.derivatives import (
    Likelihood,
    LinearPredictor,
    Objective,
    RowLikelihood,
)
from formulae.numerics.likelihood.multinomial import class_totals
from formulae.numerics.likelihood.noise import NOISES, grouped, log_between
from formulae.report import Block, Report
from formulae.report.estimates import EstimateTable

MAX_CLASSES = 500
_FAR = 1e15  # stands for the infinite thresholds at either end
# The likelihood depends on each of the upper and lower thresholds less eta.
_CONTRASTS = np.array([[0.0, 0, 0], [-1, 1, 0], [-1, 0, 1]])


def ordinal(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "OrdinalModel":
    """Ordered logit or probit regression. R's `ordinal::clm` and `MASS::polr`.

    A positive slope makes higher classes more probable. The thresholds follow the slopes.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `glm`. The response is an ordered categorical, or a number.
    link : {"logit", "probit", "cloglog"}
        The link of the cumulative probabilities. The logit gives proportional odds.

    Returns
    -------
    Model
        Call its `fit` method. The fit predicts each class's probability.

    Examples
    --------
    >>> import formulae as fm
    >>> list(fm.ordinal("gear ~ wt", fm.datasets.load("mtcars")).fit().params.index)
    ['wt', '3|4', '4|5']
    """
    check_choice("link", link, NOISES)
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return OrdinalModel("ordinal", sample, link)


@dataclass(frozen=True, eq=False, repr=False)
class OrdinalModel(LikelihoodModel):
    """A cumulative link model that has not been fitted yet."""

    link: str = "logit"

    is_discrete = True

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes, from the lowest."""
        return self.response.levels or ()

    @property
    def thresholds(self) -> tuple[str, ...]:
        """The thresholds' names."""
        return tuple(f"{low}|{high}" for low, high in pairwise(self.classes))

    @property
    def ancillary(self) -> tuple[str, ...]:
        return self.thresholds[1:]

    @property
    def fit_class(self) -> "type[OrdinalFit]":
        return OrdinalFit

    @property
    def settings(self) -> dict[str, str]:
        return {"link": self.link} | super().settings

    def check_response(self) -> None:
        label = self.response.label
        formula = self.sample.blueprint.formula
        if not formula.intercept:
            raise FormulaError("ordinal's thresholds are its intercepts. Leave out the 0 or -1.")
        if self.sample.blueprint.response_kind == "number":
            text = f"C({label}) ~ {parse_formula(formula.text)[1].text}"
            object.__setattr__(self, "sample", self.sample.with_formula(text, same_rows=True))
        classes = self.classes
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise DataError(
                f"ordinal takes one column of 2 to {MAX_CLASSES} classes, and `{label}` has "
                f"{len(classes):,}. For a measurement, use fm.ols."
            )
        if not (self.response.is_ordinal or all(isinstance(x, Real) for x in classes)):
            raise DataError(
                f"The classes of `{label}` have no order. Give them one, from the lowest, with "
                "pd.Categorical(column, categories=[...], ordered=True), or use fm.mnlogit."
            )

    def start(self, y: Array, weights: Array | None = None) -> Sequence[Any]:
        counts = np.bincount(y.astype(np.intp), weights, len(self.classes)).astype(float)
        counts[counts == 0] = counts.sum() / len(y) / 2
        thresholds = LINKS[self.link].predictor(counts.cumsum()[:-1] / counts.sum())
        return (-thresholds[0], *(thresholds[1:] - thresholds[0]))

    def starts(self, equations: Sequence[Equation], source: RowSource) -> list[Array]:
        rows = source.preview(10_000)
        eta, *thresholds = self.start(rows.response, rows.weights)
        coef = np.eye(1, rows.design.n_columns)[0] * eta
        if rows.offset is not None:
            coef[0] -= np.average(rows.offset, weights=rows.weights)
        return [np.append(coef, thresholds)]

    def likelihood(self, equations: Sequence[Equation]) -> Likelihood:
        return _with_thresholds(
            super().likelihood(equations), partial(_threshold, len(self.classes))
        )

    def log_likelihood(self, y: Array, eta: Array, /, *thresholds: Any) -> RowLikelihood:
        noise = NOISES[self.link]
        upper = thresholds[0] - eta + _FAR * (y == len(self.classes) - 1)
        lower = thresholds[1] - eta - _FAR * (y == 0)
        return grouped(noise(upper), noise(lower))

    def shown(self, estimates: Estimates) -> Estimates:
        width = len(self.sample.blueprint.layout.names)
        order = np.r_[1:width, 0, width : len(estimates.coef)]
        matrix = np.eye(len(order))[order]
        matrix[width - 1 :, 0] = -1
        return replace(
            estimates.transformed(matrix, order),
            names=(*estimates.names[1:width], *self.thresholds),
            terms={label: own - 1 for label, own in estimates.terms.items()},
            columns=np.where(np.arange(len(order)) < width - 1, order, -1),
        )


def _with_thresholds(
    likelihood: Likelihood, design: Callable[[int, Rows], Design], added: int = 0
) -> Likelihood:
    """The likelihood of eta and of each row's two thresholds, given the design of either side."""
    eta = likelihood.predictors[0]
    places = slice(eta.places.stop, likelihood.predictors[-1].places.stop + added)
    ends = (LinearPredictor(places, partial(design, x)) for x in (0, 1))
    return replace(likelihood, predictors=(eta, *ends), contrasts=_CONTRASTS)


def _threshold(n_classes: int, side: int, rows: Rows) -> Design:
    """The indicators of each row's upper (0) or lower (1) threshold, among all but the first."""
    columns = np.arange(n_classes - 2)
    coding = Coding(n_classes, columns + 1 + side)
    subterm = Subterm(columns, (), rows.response.astype(np.intp), coding)
    return Design((subterm,), rows.n_rows, len(columns))


def _varying_threshold(n_classes: int, slopes: Array, side: int, rows: Rows) -> Design:
    """The same, and then their products with some combinations of the design's columns."""
    indicators = _threshold(n_classes, side, rows)
    products = map(indicators.times, (rows.design @ slopes).T)
    return reduce(Design.beside, products, indicators)


def _in_class(likelihood: Likelihood, coef: Array, k: int, rows: Rows) -> Rows:
    """The rows as if all were in class k, each weighted by the probability of that."""
    rows = replace(rows, response=np.full(rows.n_rows, float(k)))
    logs = likelihood.at(coef, rows, likelihood.designs(rows))[0]
    return replace(rows, weights=rows.weigh(np.exp(logs)))


class OrdinalFit(MaximumLikelihoodFit):
    """A cumulative link fit."""

    model: OrdinalModel

    public = ("proportional_odds",)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes, from the lowest."""
        return self.model.classes

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the classes' shares, unless there is an offset."""
        if self.blueprint.formula.offsets:
            return super().null_deviance
        totals = self.sample.rows.total(partial(class_totals, len(self.classes)))
        return -2 * float(scipy.special.xlogy(totals, totals / totals.sum()).sum())

    def _ends(self, observations: Observations) -> list[Any]:
        """The noise at each threshold less the linear predictor, from minus infinity up."""
        eta = self.centred_estimates.linear_predictor(self.centre(observations.rows))
        thresholds = [-_FAR, 0, *self.centred_estimates.coef[len(self.design_root.kept) :], _FAR]
        return [NOISES[self.model.link](threshold - eta) for threshold in thresholds]

    def mean(self, observations: Observations) -> Array:
        """A column of probabilities for each class."""
        with np.errstate(all="ignore"):
            pairs = pairwise(self._ends(observations))
            return np.exp([log_between(upper, lower) for lower, upper in pairs]).T

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """Each class's probability on the scale of the link, with its Jacobian."""
        design = self.centre(observations.rows).design
        densities = np.exp([end.log_pdf for end in self._ends(observations)])
        free = np.arange(2, len(self.classes))[:, None]  # the ends that are parameters
        linearisations = []
        for k, own in enumerate(self.mean(observations).T):
            values = self.link.predictor(own.clip(1e-120, 1 - 1e-16))
            lower, upper = densities[k : k + 2] / self.link.slope(values)
            thresholds = Design.of((upper * (free == k + 1) - lower * (free == k)).T)
            jacobian = design.times(lower - upper).beside(thresholds)
            linearisations.append(Linearisation(values, jacobian))
        return linearisations

    def summary_blocks(self) -> list[Block]:
        """The slopes, the thresholds and the likelihood."""
        count = len(self.design_root.kept) - 1
        slopes = [coefficients.table(self.estimates, shown=slice(count))] if count else []
        table = coefficients.table(self.estimates, "Thresholds:", slice(count, None))
        table = replace(table, columns=table.columns[:3], footer="")  # zero is no natural null
        return [*slopes, table, *goodness_of_fit.summary_blocks(self)]

    def proportional_odds(self) -> Report:
        """Score tests that each term, and then all, have the same slopes at every threshold.

        Returns
        -------
        Report
            Its `frame` has the chi-squared `statistic`, `df` and `p_value`.
        """
        require_convergence("proportional_odds", self)
        count = len(self.classes) - 2
        if not (count and self.df_model):
            raise DataError("A test of proportional odds needs three classes or more, and a term.")
        root = self.design_root
        design = partial(_varying_threshold, count + 2, root.inverse[:, 1:])
        added = count * self.df_model
        wider = _with_thresholds(self.model.likelihood(self.equations), design, added)
        basis = scipy.linalg.block_diag(self.model.basis([root.inverse]), np.eye(added))
        source = self.estimates.centring.source(self.sample.rows)
        point = np.pad(self.centred_estimates.coef, (0, added))
        score = Objective(source, wider, basis).at(point)[1]
        # Away from the wider model's maximum, the observed information can be nearly singular.
        classes = (partial(_in_class, wider, point, k) for k in range(count + 2))
        information: Any = sum(Objective(source.map(x), wider, basis).at(point)[2] for x in classes)
        fitted, cross = np.hsplit(information[:-added], [-added])
        efficient = information[-added:, -added:] - cross.T @ np.linalg.solve(fitted, cross)
        columns = {x: own[root.kept[own]] for x, own in self.blueprint.layout.columns.items()}
        spans = {x: np.linalg.qr(root.matrix[1:, own]).Q for x, own in columns.items() if len(own)}
        tests = {}
        for label, span in (spans | {"GLOBAL": np.eye(self.df_model)}).items():
            directions = np.kron(span, np.eye(count))
            values, vectors = np.linalg.eigh(directions.T @ efficient @ directions)
            is_testable = values > 1e-10 * information.diagonal().max()
            effects = (score[-added:] @ directions @ vectors)[is_testable]
            statistic = np.sum(effects**2 / values[is_testable])
            tests[label] = statistic, len(effects), float(chi2_p_value(statistic, len(effects)))
        frame = pd.DataFrame(tests.values(), list(tests), ["statistic", "df", "p_value"])
        notes = ["These tests take the rows for independent."] * self.covariance.is_robust
        return EstimateTable(frame, "Score tests of equal slopes:", [*notes, *self.caveats])
