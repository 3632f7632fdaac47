"""`zeroinflated` and `hurdle`: counts whose zeros have an equation of their own."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from formulae.analysis import coefficients, goodness_of_fit
from formulae.arguments import check_choice
from formulae.core.equations import Equation, spans
from formulae.core.estimates import Estimates
from formulae.core.protocols import Linearisation
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError
from formulae.fits.likelihood import LikelihoodModel, MaximumLikelihoodFit
from formulae.formula.parser import parse_formula
from formulae.formula.parts import summands
from formulae.formula.syntax import PRECEDENCE, bracketed, called_name
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.links import LINKS, Link
from formulae.numerics.likelihood import counts
from formulae.numerics.likelihood.derivatives import Likelihood
from formulae.numerics.likelihood.general import Maximum, covariance_root, highest_maximum
from formulae.numerics.likelihood.noise import Logistic
from formulae.numerics.likelihood.separation import Separation
from formulae.numerics.linear.least_squares import constant_coefficients
from formulae.report import Block, Text, format_number

_FAMILIES = ("poisson", "negativebinomial")
_VANISHING = -10.0  # a log of theta that is on its way to minus infinity
_MAX_TILTED = 3  # the columns of the zero equation along which further searches start


def zeroinflated(
    formula: str,
    data: Any,
    *,
    zero: str | None = None,
    family: str = "poisson",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "ZeroInflatedModel":
    """A zero-inflated model: a mixture of counts and of excess zeros. R's `pscl::zeroinfl`.

    The coefficients are those of the count's log mean, then of the log-odds of an excess zero.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `glm`. An offset belongs to the count equation.
    zero : str, optional
        The terms of the zero equation, such as ``"~ z"``. By default, those of the formula.
    family : {"poisson", "negativebinomial"}
        The distribution of the counts.

    Returns
    -------
    Model
        Call its `fit` method. `predict` also takes the kinds "count", "zero" and "prob_zero".

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.zeroinflated("y ~ 1", {"y": [0, 0, 0, 0, 2, 3, 4, 5]}).fit()
    >>> round(float(fit.predict(kind="prob_zero")[0]), 3)
    0.5
    """
    options = weights, missing, hierarchy, functions, freq_weights
    return ZeroInflatedModel("zeroinflated", _prepared(formula, data, options, zero), family)


def hurdle(
    formula: str,
    data: Any,
    *,
    zero: str | None = None,
    family: str = "poisson",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "HurdleModel":
    """A hurdle model: a logit of whether a count is positive, and a truncated model of its size.

    The coefficients are those of the count's log mean before truncation, then of the log-odds of a
    positive count. R's `pscl::hurdle`.

    Parameters
    ----------
    formula, data, zero, family, weights, freq_weights, missing, hierarchy, functions
        As for `zeroinflated`.

    Returns
    -------
    Model
        Call its `fit` method. `predict` also takes the kinds "count", "zero" and "prob_zero".

    Examples
    --------
    >>> import formulae as fm
    >>> round(float(fm.hurdle("y ~ 1", {"y": [0, 0, 0, 0, 2, 3, 4, 5]}).fit().predict()[0]), 3)
    1.75
    """
    options = weights, missing, hierarchy, functions, freq_weights
    return HurdleModel("hurdle", _prepared(formula, data, options, zero), family)


def _prepared(formula: str, data: Any, options: Any, zero: str | None) -> Any:
    if zero is None:
        right = parse_formula(formula)[1]
        terms = ((sign, x) for sign, x in summands(right) if called_name(x) != "offset")
        text = " ".join(f"{sign} {bracketed(x, PRECEDENCE['+'])}" for sign, x in terms)
        zero = f"~ {text.removeprefix('+ ') or 1}"
    return prepare(formula, data, *options, equations={"zero": zero})


@dataclass(frozen=True, eq=False, repr=False)
class _ZeroModel(LikelihoodModel):
    family: str = "poisson"

    link = "log"
    is_discrete = True
    equation = "count"
    outcome: ClassVar[str]  # whose log-odds the zero equation gives

    @abstractmethod
    def log_share(self, eta: Array, zeta: Array, *log_theta: float) -> tuple[Any, list[Any]]:
        """The log of the mean over the count equation's, and its slope in each predictor."""

    @property
    def fit_class(self) -> "type[ZeroFit]":
        return ZeroFit

    @property
    def ancillary(self) -> tuple[str, ...]:
        return () if self.family == "poisson" else ("log_theta",)

    @property
    def settings(self) -> dict[str, str]:
        return {"family": self.family} | super().settings

    def check_response(self) -> None:
        check_choice("family", self.family, _FAMILIES)
        super().check_response()

    def check_rows(self) -> tuple[str, ...]:
        def survey(rows: Rows) -> tuple[list[float], int]:
            y = rows.response
            return y[(y < 0) | (y != np.rint(y))][:1].tolist(), int(np.count_nonzero(y))

        label = self.response.label
        outside, positive = self.sample.rows.total(survey)
        if outside:
            raise DataError(
                f"{self.backend} takes whole counts of 0 or more, but `{label}` has "
                f'{outside[0]:.15g}. For amounts with zeros, use fm.glm with family="tweedie".'
            )
        if not positive:
            raise DataError(f"The response `{label}` has only one value, 0.")
        if positive == self.sample.rows.n_rows:
            raise DataError(f"`{label}` has no zeros. Use fm.poisson or fm.negativebinomial.")
        return ()

    def start(self, y: Array) -> Sequence[Any]:
        typical = y.sum() / max(np.count_nonzero(y), 1)
        return (np.log(np.where(y > 0, y, max(typical, 1))), 0.0, *[0.0] * len(self.ancillary))

    def concluded(
        self, found: Maximum, source: RowSource, likelihood: Likelihood, basis: Array
    ) -> Maximum:
        """An infinite theta is no failure: it is Poisson's distribution."""
        separation = found.separation
        if self.ancillary and separation and found.coef[-1] > 0 and separation.unbounded[-1]:
            found.coef[-1] = counts.INFINITE
            separation.direction[-1] = 0
            root = covariance_root(source, likelihood, basis[:, :-1], found.coef)
            found = replace(found, root=root)
            if not separation.unbounded[:-1].any():
                return replace(found, converged=True, separation=None)
        return found

    def shown(self, estimates: Estimates) -> Estimates:
        """Theta stands apart from the coefficients."""
        order = np.arange(len(estimates.coef) - len(self.ancillary))
        return estimates.transformed(np.eye(len(estimates.coef))[order], order)


class ZeroInflatedModel(_ZeroModel):
    """A zero-inflated model that has not been fitted yet."""

    outcome = "an excess zero"
    log_likelihood = staticmethod(counts.zero_inflated)

    def log_share(self, eta: Array, zeta: Array, *log_theta: float) -> tuple[Any, list[Any]]:
        excess = Logistic(zeta)
        return excess.log_sf, [0, -np.exp(excess.log_cdf)]

    def starts(self, equations: Sequence[Equation], source: RowSource) -> Iterator[Array]:
        """Zeros put down to excess; to the counts; and to excess at either end of a column."""
        count, zero = equations
        (first,) = super().starts(equations, source)
        excess = zero.regression(source, lambda rows: 3.0 * (rows.response == 0) - 2)
        first[spans(equations)[1]] = excess.coef
        yield first
        low = count.regression(source, lambda rows: np.log(rows.response + 0.5)).coef
        rare = zero.regression(source, lambda _: -2.5)
        unit = math.sqrt(source.total(lambda rows: rows.total_weight))
        directions = unit * rare.root.inverse[:, 1:]
        if directions.shape[1] > _MAX_TILTED:  # those of a wide factor move few rows, and too far
            moved = np.abs(zero.design(source.preview(256)) @ directions) > 0.3
            directions = directions[:, moved.mean(axis=0) > 0.4][:, :_MAX_TILTED]
        tilts = [sign * x for x in directions.T for sign in (2, -2)]
        ancillary = np.zeros(len(self.ancillary))
        yield from (np.concatenate([low, rare.coef + x, ancillary]) for x in tilts or [0])

    def separation_remark(self, terms: tuple[str, ...], estimates: Estimates) -> str:
        unbounded = estimates.named(estimates.unbounded)
        if unbounded != [x for x in estimates.named(estimates.kept) if x.startswith("zero:")]:
            return super().separation_remark(terms, estimates)
        plain = "fm.negativebinomial" if self.ancillary else "fm.poisson"
        return (
            "The zero part vanishes: in all rows, or all but some that are zero for certain, the "
            "probability of an excess zero tends to 0. There is no finite estimate for "
            f"{listing(unbounded)}. Use {plain}, or fm.hurdle."
        )


class HurdleModel(_ZeroModel):
    """A hurdle model that has not been fitted yet."""

    outcome = "a positive count"
    log_likelihood = staticmethod(counts.hurdle)

    def log_share(self, eta: Array, zeta: Array, *log_theta: float) -> tuple[Any, list[Any]]:
        positive = Logistic(zeta)
        log_zero, score, _ = counts.count(0, eta, *log_theta)
        of_eta, *of_theta = (x / np.expm1(-log_zero) for x in score)
        slopes = [of_eta, np.exp(positive.log_sf), *of_theta]
        return positive.log_cdf - np.log(-np.expm1(log_zero)), slopes

    def concluded(
        self, found: Maximum, source: RowSource, likelihood: Likelihood, basis: Array
    ) -> Maximum:
        """As theta and the mean tend to 0 together, the counts tend to the logarithmic series.

        The slopes and the predictions have limits, so this is treated as separation is.
        """
        is_vanishing = self.ancillary and not found.converged and found.coef[-1] < _VANISHING
        if not is_vanishing or (constant := constant_coefficients(source)) is None:
            return super().concluded(found, source, likelihood, basis)
        ridge = np.zeros(len(found.coef))
        ridge[: len(constant)] = constant
        ridge[-1] = 1
        start = found.coef + ridge * (-counts.INFINITE - found.coef[-1])
        limit = highest_maximum(source, likelihood, basis[:, :-1], lambda _: [start])
        if not (limit.converged or limit.separation):
            return found
        other = limit.separation or Separation(0, ridge != 0, np.zeros_like(ridge))
        separation = Separation(0, other.unbounded | (ridge != 0), other.direction + 1e3 * ridge)
        return replace(limit, iterations=found.iterations, converged=False, separation=separation)

    def separation_remark(self, terms: tuple[str, ...], estimates: Estimates) -> str:
        if not (self.ancillary and estimates.centred.coef[-1] < _VANISHING):
            return super().separation_remark(terms, estimates)
        return (
            "Theta tends to 0, where the positive counts follow the logarithmic series. There is "
            f"no finite estimate for {listing(estimates.named(estimates.unbounded))}, but the "
            "other coefficients, the tests and the predicted means stand. For a finite theta, use "
            "fm.negativebinomial."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ZeroFit(MaximumLikelihoodFit):
    """A fit with a zero equation, whose `mean` is of the given `kind`."""

    model: _ZeroModel
    kind: str = "response"

    kinds = ("count", "zero", "prob_zero")
    public = ("theta",)

    def predicting(self, kind: str) -> "ZeroFit":
        """The fit whose prediction is another of the `kinds`."""
        return replace(self, kind=kind)

    @property
    def link(self) -> Link:
        """The scale on which intervals are made."""
        return LINKS["logit" if "zero" in self.kind else "log"]

    @property
    def _log_theta(self) -> Array:
        return self.centred_estimates.coef[len(self.estimates.coef) :]

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta: a count's variance is `mu + mu² / theta`."""
        return next(
            (math.exp(x) if x < counts.INFINITE else math.inf for x in self._log_theta), None
        )

    @property
    def distribution(self) -> str:
        """What nested fits must share."""
        return f"{super().distribution}, family: {self.model.family}"

    @property
    def boundary_distributions(self) -> tuple[str, ...]:
        """At an infinite theta, the counts are Poisson's."""
        return (f"{super().distribution}, family: poisson",) if self.theta else ()

    def count_probability(self, observations: Observations, count: int) -> Array:
        """Each row's probability of a count."""
        rows = observations.rows
        predictors = self.predictors(rows)[1]
        y = np.full(rows.n_rows, count)
        return np.exp(self.model.log_likelihood(y, *predictors, *self._log_theta)[0])  # type: ignore[no-any-return]

    def tails(self, observations: Observations) -> tuple[Array, Array]:
        """Each row's probabilities of a count at most its own, and of one at least that."""
        y = observations.rows.response
        eta, zeta = self.predictors(observations.rows)[1]
        with np.errstate(all="ignore"):
            share = self.model.log_share(eta, zeta, *self._log_theta)[0]
            own = np.exp(self.model.log_likelihood(y, eta, zeta, *self._log_theta)[0])
            above = np.exp(share) * counts.upper_tail(y, eta, *self._log_theta)
        return np.maximum(1 - above, own), np.minimum(above + own, 1)

    def mean(self, observations: Observations) -> Array:
        """Each row's prediction."""
        return self.link.mean(self.linearised(observations)[0].values)

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The prediction on the scale of the link, with its Jacobian."""
        designs, (eta, zeta) = self.predictors(observations.rows)
        zeros = np.zeros_like(eta)
        slopes: list[Any]
        with np.errstate(all="ignore"):
            if self.kind == "response":
                share, slopes = self.model.log_share(eta, zeta, *self._log_theta)
                values = eta + share
                slopes[0] += 1
            elif self.kind == "prob_zero":
                logs, score, _ = self.model.log_likelihood(zeros, eta, zeta, *self._log_theta)
                rest = np.maximum(-np.expm1(logs), 1e-300)
                values = logs - np.log(rest)
                slopes = [x / rest for x in score]
            else:
                values, slopes = (eta, [1, 0]) if self.kind == "count" else (zeta, [0, 1])
        designs += [Design.ones(len(eta))] * len(self._log_theta)
        parts = (x.times(zeros + slope) for x, slope in zip(designs, [*slopes, 0], strict=False))
        return [Linearisation(values, reduce(Design.beside, parts))]

    def summary_blocks(self) -> list[Block]:
        """A table for each equation, theta and the likelihood."""
        count, zero = coefficients.tables(self.estimates)
        blocks: list[Block] = [
            replace(count, title="Count equation (log of the mean):"),
            replace(zero, title=f"Zero equation (log-odds of {self.model.outcome}):"),
        ]
        if self.theta == math.inf:
            blocks.append(Text(["Theta is infinite: the counts vary no more than Poisson's do."]))
        elif self.theta is not None and self._log_theta[0] > _VANISHING:
            se = format_number(self.theta * self.centred_estimates.se[-1], 4)
            blocks.append(Text([f"Theta: {format_number(self.theta, 4)},  standard error: {se}"]))
        return [*blocks, *goodness_of_fit.summary_blocks(self)]
