"""The multinomial logit, for a response with any number of classes."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from formulae.analysis import coefficients
from formulae.analysis.goodness_of_fit import deviance_blocks
from formulae.analysis.prediction import class_columns, fitted_and_resid
from formulae.core.centring import choose_centring
from formulae.core.convergence import failure_remark, iteration_limit, separation_remark, settled
from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import Estimates, rests_on
from formulae.core.protocols import Linearisation
from formulae.core.sandwiches import Scores
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.fits.deviance import DevianceFit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record
from formulae.fits.saving.shared import CHOLESKY
from formulae.formula.parser import parse_formula
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.glm.links import LINKS
from formulae.numerics.glm.refits import REFIT_TOLERANCE
from formulae.numerics.likelihood.general import Maximum
from formulae.numerics.likelihood.multinomial import (
    by_class,
    class_probabilities,
    class_totals,
    least_deviance_along,
    multinomial,
    score_rows,
)
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.linear.least_squares import least_squares
from formulae.report import Block, progress_bar

MAX_COEFFICIENTS = 5_000


def mnlogit(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "MultinomialModel":
    """Multinomial logistic regression, of each class against the first. R's `nnet::multinom`.

    The response is labels or whole numbers. The fit's coefficients are indexed by class and name,
    and its predictions have a column for each class.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.mnlogit("Species ~ Sepal.Width", fm.datasets.load("iris")).fit()
    >>> fit.params["virginica"].round(2).to_dict()
    {'Intercept': 13.0, 'Sepal.Width': -4.08}
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return MultinomialModel("mnlogit", with_classes("mnlogit", sample), progress)


def with_classes(caller: str, sample: Sample) -> Sample:
    """The sample with a response of whole numbers read as classes."""
    response = sample.blueprint.response
    if response is not None and sample.blueprint.response_kind == "number":
        if fractions := sample.rows.total(
            lambda rows: rows.response[rows.response % 1 > 0][:1].tolist()
        ):
            raise DataError(
                f"{caller} takes classes, but `{response.label}` has the value {fractions[0]:g}. "
                f"For a number, use fm.ols; if these are labels, write C({response.label})."
            )
        right = parse_formula(sample.blueprint.formula.text)[1].text
        return sample.with_formula(f"C({response.label}) ~ {right}")
    return sample


def checked_classes(model: Model) -> tuple[Any, ...]:
    """The classes of a multinomial model. Refuses any other response, and an offset."""
    label = model.response.label
    levels = model.response.levels
    blueprint = model.sample.blueprint
    if levels is None:
        raise DataError(
            f"{model.backend} takes one column of classes, which `{label}` is not. For counts, "
            "give a row to each class, with the count as freq_weights=."
        )
    if len(levels) == 1:
        raise DataError(f"The response `{label}` has only one value, {levels[0]!r}.")
    if offsets := blueprint.formula.offsets:
        problem = f"{model.backend} takes no offset, since each class would need its own."
        raise blueprint.formula.error(offsets[0], problem, "Make it an ordinary term.")
    return levels


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialModel(Model):
    """A multinomial logit that has not been fitted yet."""

    progress: bool = True

    takes_frequencies = True

    def __post_init__(self) -> None:
        super().__post_init__()
        levels = checked_classes(self)
        label = self.response.label
        blueprint = self.sample.blueprint
        self.require_columns()
        if (count := len(blueprint.layout.names) * (len(levels) - 1)) > MAX_COEFFICIENTS:
            raise DataError(
                f"The {len(levels):,} classes of `{label}` need {count:,} coefficients; the limit "
                f"is {MAX_COEFFICIENTS:,}. Merge rare classes, or use fewer terms."
            )

    def fit(
        self,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxlags: int | None = None,
        maxiter: int = MAX_ITERATIONS,
    ) -> "MultinomialFit":
        """Fit by maximum likelihood. The parameters are a GLM's, less "HC2" and "HC3"."""
        covariance = Covariance(cov_type, groups, maxlags)
        sample = self.sample
        max_iterations, chosen = iteration_limit(maxiter)
        levels = self.response.levels or ()
        centring = choose_centring(sample.rows)
        rows = centring.source(sample.rows)
        others = len(levels) - 1
        totals = rows.total(partial(class_totals, len(levels)))
        plain = least_squares(rows)
        with progress_bar("Fitting", enabled=self.progress) as tick:
            found = multinomial(
                rows, plain.root.inverse, totals, max_iterations=max_iterations, tick=tick
            )

        aliasing = plain.null_direction(totals.sum(), centring.coarseness)
        estimates = self._classical(found, plain.root.kept, aliasing)
        separation = found.separation
        estimates, terms = settled(estimates, found.converged, separation)
        working = partial(score_rows, found.coef)
        scores = Scores(
            working, design_inverse=plain.root.inverse, n_equations=others, centring=centring
        )
        estimates, remarks = covariance.apply(estimates, sample, scores)
        if separation:
            is_complete = separation.n_rows == rows.n_rows * others
            extent = "" if is_complete else "some classes are ruled out for certain in some rows"
            advice = "Merge classes, or drop the terms at fault."
            remarks += (separation_remark(terms, estimates, extent, advice),)
        elif not found.converged:
            remarks += (failure_remark(found.iterations, "Raise maxiter=."),)
        if not found.converged:
            warn(remarks[-1])
        return MultinomialFit(
            self,
            estimates,
            plain.root,
            found.deviance,
            found.iterations,
            found.converged,
            terms,
            totals,
            options=covariance.options | chosen,
            remarks=remarks,
        )

    def _classical(self, found: Maximum, kept: BoolArray, aliasing: Array | None) -> Estimates:
        """The estimates of every class but the first, one class after another."""
        layout = self.sample.blueprint.layout
        others = (self.response.levels or ())[1:]
        starts = len(layout.names) * np.arange(len(others))
        generic = np.random.default_rng(0).uniform(1, 2, len(others))
        return Estimates(
            layout.names * len(others),
            found.coef,
            found.root,
            1.0,
            math.inf,
            np.tile(kept, len(others)),
            None if aliasing is None else np.outer(generic, aliasing).ravel(),
            terms={x: np.add.outer(starts, own).ravel() for x, own in layout.columns.items()},
            equations=tuple(level for level in others for _ in layout.names),
        )


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialFit(DevianceFit):
    """A multinomial logit fit. `totals` is each class's weight."""

    totals: Array

    link = LINKS["logit"]  # of each class against all the others
    distribution = "multinomial, link: logit"
    has_baselines = True
    saved_settings = Record(None, "progress")
    saved = Record(
        None,
        *("deviance", "llr_pvalue", "iterations", "converged", "separated"),
        class_totals="totals",
        cholesky=("design_root", CHOLESKY),
    )

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes, the baseline first."""
        return self.model.response.levels or ()

    @property
    def null_deviance(self) -> float:
        """The deviance of the classes' shares, or without an intercept of equal shares."""
        totals = self.totals
        shares = totals / totals.sum() if self.blueprint.formula.intercept else 1 / len(totals)
        return -2 * float(np.sum(totals * np.log(shares)))

    @property
    def df_model(self) -> int:
        """The number of coefficients estimated, besides the intercepts."""
        return self.rank - self._n_equations * self.blueprint.formula.intercept

    @property
    def df_resid(self) -> int:
        """One for each row and each class but the first, less the coefficients, as in R."""
        return self.nobs * self._n_equations - self.rank

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""
        least = partial(least_deviance_along, self.estimates.centring.source(self.sample.rows))
        return self._profiled(place, alpha, least)

    @property
    def _n_equations(self) -> int:
        return len(self.totals) - 1

    def _within(self, basis: Array) -> tuple[float, int]:
        rows = self.estimates.centring.source(self.sample.rows)
        found = multinomial(rows, basis, self.totals, tolerance=REFIT_TOLERANCE)
        return found.deviance if found.converged else math.nan, len(basis.T) * self._n_equations

    def mean(self, observations: Observations) -> Array:
        """A column of probabilities for each class."""
        design = self.centre(observations.rows).design
        found = class_probabilities(design, self.centred_estimates.coef).T
        if (direction := self.centred_estimates.null_direction) is not None:
            found[rests_on(design, direction)] = np.nan
        return found

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The log-odds of each class against all the others, with its Jacobian."""
        design = self.centre(observations.rows).design
        found = self.mean(observations).T
        linearisations = []
        for place, own in enumerate(found):
            others = found * (np.arange(len(found)) != place)[:, None]
            rest = np.maximum(others.sum(axis=0), np.finfo(float).tiny)
            slopes = -others / rest
            slopes[place] = 1
            with np.errstate(divide="ignore"):
                log_odds = np.log(own) - np.log(rest)
            linearisations.append(Linearisation(log_odds, by_class(design, slopes[1:])))
        return linearisations

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The figures of each row's own class, and the probability of every class."""
        found = self.mean(observations)
        own = fitted_and_resid(observations.rows, found)
        deviances = scipy.special.xlogy(-2, own["fitted"])
        own["deviance_resid"] = np.sqrt(observations.rows.unrepeated.weigh(deviances))
        return own | class_columns(self.classes, found)

    def summary_blocks(self) -> list[Block]:
        """A table for each class, and the deviance."""
        tables = coefficients.tables(self.estimates, self.model.response.label)
        return [*tables, *deviance_blocks(self, "Newton")]
