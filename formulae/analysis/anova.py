"""`anova`: the tests of one fit's terms, or of nested fits against each other."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from formulae.analysis.additive import additive_by_model, additive_by_term
from formulae.analysis.curve_tests import curve_by_term, curves_by_model
from formulae.analysis.deviance import deviance_by_model, deviance_by_term
from formulae.analysis.nesting import check_comparable
from formulae.analysis.variance import variance_by_model, variance_by_term
from formulae.backends.additive.fit import GAMFit
from formulae.backends.base import Fit, Model
from formulae.backends.likelihood.fit import GLMFit
from formulae.backends.likelihood.multinomial import MultinomialFit
from formulae.backends.linear import LinearFit
from formulae.backends.nonlinear.fit import NonlinearFit
from formulae.errors import check_choice
from formulae.report import Report


class _Tables(NamedTuple):
    by_term: Callable[..., Report]
    by_model: Callable[[Sequence[Any]], Report]
    refits: bool = False  # whether `by_term` fits other models, and so takes `progress`


# The first entry whose classes cover all the fits makes the table.
_KINDS: dict[tuple[type, ...], _Tables] = {
    (LinearFit,): _Tables(variance_by_term, variance_by_model),
    (GLMFit, MultinomialFit): _Tables(deviance_by_term, deviance_by_model, refits=True),
    (NonlinearFit, LinearFit): _Tables(curve_by_term, curves_by_model),
    (GAMFit, GLMFit, LinearFit): _Tables(additive_by_term, additive_by_model),
}


def anova(*fits: Fit, type: Literal[1, 2, 3] = 1, progress: bool = True) -> Report:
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
        dispersion is estimated.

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
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        unfitted = any(isinstance(fit, Model) for fit in fits)
        raise TypeError("anova takes fits" + (": call .fit() on the model." if unfitted else "."))
    tables = next(
        (t for kinds, t in _KINDS.items() if all(isinstance(f, kinds) for f in fits)), None
    )
    if tables is None:
        names = " and ".join(dict.fromkeys(fit.model.backend for fit in fits))
        raise TypeError(f"anova has no test for {names}. Use fm.cross_validate to compare them.")
    if len(fits) == 1:
        return tables.by_term(fits[0], type, *([progress] if tables.refits else []))
    if type != 1:
        raise ValueError("type= applies to the terms of one fit, not to a comparison of fits.")
    check_comparable(fits)
    ordered: list[Any] = list(fits)
    return tables.by_model(sorted(ordered, key=lambda fit: -fit.df_resid))
