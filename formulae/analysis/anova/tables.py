"""`anova`: the tests of one fit's terms, or of nested fits against each other."""

from itertools import pairwise
from typing import Any, Literal

from formulae.analysis.anova.additive import additive_by_model, additive_by_term
from formulae.analysis.anova.curves import curves_by_model
from formulae.analysis.anova.deviance import deviance_by_model, deviance_by_term
from formulae.analysis.anova.mixed import mixed_by_model, mixed_by_term, serial_by_model
from formulae.analysis.anova.nesting import check_comparable, check_nested, check_offsets
from formulae.analysis.anova.variance import (
    absorbed_by_term,
    is_absorbing_least_squares,
    variance_by_model,
    variance_by_term,
)
from formulae.analysis.anova.wald import TermTest, step_tests, wald_by_model, wald_by_term
from formulae.arguments import check_choice
from formulae.core.protocols import (
    Additive,
    Fitted,
    HasEstimates,
    LeastSquares,
    Mixed,
    Nonlinear,
    Regression,
    Restrictable,
    Serial,
    require,
    supplies,
)
from formulae.messages import listing
from formulae.report import Report


def anova(*fits: Fitted, type: Literal[1, 2, 3] = 1, progress: bool = True) -> Report:
    """Test each term of one fit, or each of several nested fits against the one before it.

    Parameters
    ----------
    *fits
        Several fits may come in any order. They must have the same rows, response and weights,
        and each must lie within the span of the next larger.
    type : {1, 2, 3}
        For one fit: test each term after those before it (1), after all that do not contain it
        (2), or after all others under sum-to-zero coding (3).
    progress : bool
        Whether a long analysis of deviance shows a progress bar.

    Returns
    -------
    Report
        Its `frame` has the numbers. `partial_r2` is the share of the variance left without a term
        or step that the term or step explains. A fit with a robust covariance gets Wald tests.
        Likelihood fits get an analysis of deviance: chi-squared tests, or F tests where the
        dispersion is estimated. Any other fit with a covariance gets Wald tests. Poisson against
        negative binomial is tested on the boundary, by a mixture of chi-squared distributions.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fm.anova(fm.ols("mpg ~ wt", cars).fit(), fm.ols("mpg ~ wt + hp", cars).fit())
    Analysis of Variance Table
    <BLANKLINE>
    Model 1: mpg ~ wt
    Model 2: mpg ~ wt + hp
      Res.Df    RSS Df Sum of Sq      F   Pr(>F)    Partial R2
    1     30 278.32
    2     29 195.05  1    83.274 12.381 0.001451 **     0.2992
    ---
    Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1
    """
    check_choice("type", type, (1, 2, 3))
    if not fits:
        raise TypeError("anova takes one fit, or several nested ones.")
    given = [_testable(fit) for fit in fits]
    if len(given) == 1:
        return _by_term(given[0], type, progress)
    if type != 1:
        raise ValueError("type= applies to the terms of one fit, not to a comparison of fits.")
    check_comparable(fits)
    return _by_model(sorted(given, key=_size))


def _size(fit: HasEstimates) -> tuple[float, float]:
    return -fit.df_resid, fit.n_parameters if supplies(fit, Restrictable) else 0


def _testable(given: Fitted) -> HasEstimates:
    fit = require("anova", given, HasEstimates, "fits whose coefficients have a covariance")
    if fit.is_posterior:
        raise TypeError(
            f"anova has no test for {fit.model.backend}: a posterior is no sampling distribution, "
            "so it gives no p-values. Use fm.cross_validate to compare such fits."
        )
    return fit


def _by_term(fit: HasEstimates, kind: int, progress: bool) -> Report:
    if supplies(fit, LeastSquares):
        return variance_by_term(fit, kind)
    if is_absorbing_least_squares(fit):
        return absorbed_by_term(fit, kind)  # type: ignore[arg-type]
    if supplies(fit, Restrictable):
        return deviance_by_term(fit, kind, progress)
    if supplies(fit, Mixed):
        return mixed_by_term(fit, kind)
    if supplies(fit, Additive):
        return additive_by_term(fit, kind)
    if supplies(fit, Nonlinear):
        raise TypeError("A curve has no terms to test. Give anova a simpler fit beside it.")
    return wald_by_term(fit, kind)


def _by_model(fits: list[Any]) -> Report:
    def each_supplies(*protocols: Any) -> bool:
        return all(any(supplies(fit, protocol) for protocol in protocols) for fit in fits)

    if any(supplies(fit, Mixed) for fit in fits):
        return mixed_by_model(fits)
    if any(supplies(fit, Serial) for fit in fits):
        return serial_by_model(fits)
    if all(supplies(fit, LeastSquares) or is_absorbing_least_squares(fit) for fit in fits):
        return variance_by_model(fits)
    if each_supplies(Restrictable):
        return deviance_by_model(fits)
    if each_supplies(Nonlinear, LeastSquares):
        return curves_by_model(fits)
    if each_supplies(Additive, Regression):
        return additive_by_model(fits)
    if len(names := dict.fromkeys(fit.model.backend for fit in fits)) > 1:
        raise TypeError(
            f"anova has no test for {listing(names)}, which are different models of the response. "
            "Use fm.cross_validate to compare them."
        )
    for small, large in pairwise(fits):
        check_nested(small, large)
    check_offsets(fits)
    return wald_by_model(fits, list(map(TermTest.of, step_tests(fits))))
