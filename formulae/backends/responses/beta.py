"""Beta regression, for shares strictly between 0 and 1 (Ferrari and Cribari-Neto, 2004)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError
from formulae.fits.likelihood import LikelihoodFit, LikelihoodModel
from formulae.messages import counted
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.links import LINKS
from formulae.numerics.likelihood.derivatives import Likelihood, RowLikelihood
from formulae.numerics.likelihood.gamma import stirling_remainders
from formulae.numerics.likelihood.general import Maximum, covariance_root


def betareg(
    formula: str,
    data: Any,
    *,
    precision: str = "~ 1",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "BetaModel":
    """Beta regression. R's `betareg`, with its expected information.

    The coefficients are those of the logit of the mean, then of the log of the precision, phi. The
    variance is `mean * (1 - mean) / (1 + phi)`.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `glm`. The response lies strictly between 0 and 1.
    precision : str
        The terms of the precision's equation.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.betareg("I(mpg / 50) ~ wt", fm.datasets.load("mtcars")).fit()
    >>> fit.params["mean"].round(1).to_dict()
    {'Intercept': 1.1, 'wt': -0.5}
    """
    options = weights, missing, hierarchy, functions, freq_weights
    sample = prepare(formula, data, *options, equations={"precision": precision})
    return BetaModel("betareg", sample)


class BetaFit(LikelihoodFit):
    """A beta regression."""

    spread = "precision"

    def tails(self, observations: Observations) -> tuple[Array, Array]:
        """Each row's probabilities of a smaller share, and of a larger one."""
        y = observations.rows.response
        eta, log_precision = self.predictors(observations.rows)[1]
        a, b = np.exp(log_precision) * scipy.special.expit([eta, -eta])
        return scipy.special.betainc(a, b, y), scipy.special.betaincc(a, b, y)


class BetaModel(LikelihoodModel):
    """A beta regression that has not been fitted yet."""

    link = "logit"
    fit_class = BetaFit

    def check_rows(self) -> tuple[str, ...]:
        def survey(rows: Rows) -> tuple[list[float], int]:
            outside = rows.response[(rows.response <= 0) | (rows.response >= 1)]
            return outside[:1].tolist(), len(outside)

        examples, count = self.sample.rows.total(survey)
        if count:
            raise DataError(
                f"betareg takes shares strictly between 0 and 1, but `{self.response.label}` has "
                f"{examples[0]:.15g} ({counted(count, 'value')} outside). "
                "Divide percentages by 100. "
                'For shares that reach 0 or 1, use fm.glm with family="quasibinomial", or fm.tobit '
                "with left=0 and right=1."
            )
        return ()

    def start(self, y: Array) -> Sequence[Any]:
        mean = y.mean()
        precision = mean * (1 - mean) / (y.var() or 1)
        return LINKS["logit"].predictor((9 * y + mean) / 10), np.log(precision)

    def log_likelihood(
        self, y: Array, eta: Array, /, *log_precision: Any, is_expected: bool = False
    ) -> RowLikelihood:
        phi = np.exp(log_precision[0])
        odds = np.exp(eta)
        rest = 1 / (1 + odds)
        mean = odds * rest
        a = mean * phi
        b = rest * phi
        is_constant = len(phi) and (phi == phi[0]).all()
        every = stirling_remainders(np.concatenate((a, b, phi[:1] if is_constant else phi)))
        log_gamma_a, digamma_a, trigamma_a = (x[: len(y)] for x in every)
        log_gamma_b, digamma_b, trigamma_b = (x[len(y) : 2 * len(y)] for x in every)
        log_gamma, digamma, trigamma = (x[2 * len(y) :] for x in every)
        log_y = np.log(y)
        log_other = np.log1p(-y)
        log_rest = -np.log1p(odds)
        # With the logs of y over the mean, and of 1 - y over the rest, no large terms cancel.
        above = log_y - (eta + log_rest)
        below = log_other - log_rest
        values = (a - 0.5) * above + (b - 0.5) * below + log_gamma - log_gamma_a - log_gamma_b
        values += (log_precision[0] - np.log(2 * np.pi) - log_y - log_other) / 2
        of_a = above - digamma_a + digamma
        of_b = below - digamma_b + digamma
        rate = a * rest  # of a, and of -b, as eta grows
        score = [rate * (of_a - of_b), a * of_a + b * of_b]
        of_eta, of_phi = (0.0, 0.0) if is_expected else score
        mixed = of_eta - rate * (a * trigamma_a - b * trigamma_b)
        hessian = [
            [of_eta * (rest - mean) - rate**2 * (trigamma_a + trigamma_b), mixed],
            [mixed, of_phi + phi**2 * trigamma - a**2 * trigamma_a - b**2 * trigamma_b],
        ]
        return values, score, hessian

    def failure_advice(self, coef: Array) -> str:
        return (
            "The precision grows without end where the means can match the shares, as in a level "
            "with one row. Merge such levels, or leave their terms out of precision=."
        )

    def concluded(
        self, found: Maximum, source: RowSource, likelihood: Likelihood, basis: Array
    ) -> Maximum:
        """The covariance is that of the expected information."""
        expected = replace(likelihood, function=partial(self.log_likelihood, is_expected=True))
        return replace(found, root=covariance_root(source, expected, basis, found.coef))
