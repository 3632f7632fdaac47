"""`glm` and its shorthands."""

from typing import Any

from formulae.backends.glm.model import GLMModel, chosen_family
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare

_PARTS = GLMModel.takes_parts


def glm(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    var_power: float | None = None,
    firth: bool = False,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> GLMModel:
    """A generalised linear model. R's `glm`.

    Parameters
    ----------
    formula, data, freq_weights, missing, hierarchy, functions
        As for `ols`. A binomial response is 0 and 1, a boolean, two labels of which the second is
        the event, a share with the trials as `weights`, or ``cbind(successes, failures)``.
    family : str
        "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasibinomial",
        "quasipoisson" or "tweedie".
    link : str, optional
        "identity", "log", "inverse", "sqrt", "1/mu^2", "logit", "probit", "cloglog" or "cauchit".
        By default, the family's canonical link.
    var_power : float, optional
        The Tweedie family's variance is in proportion to the mean to this power, between 1 and 2.
        By default it is 1.5, and the link is the log.
    firth : bool
        Penalise a binomial or Poisson likelihood as Firth does, which gives finite estimates
        under separation.
    weights : str, array or Series, optional
        Prior weights, which divide the variance.
    progress : bool
        Whether a long fit shows a progress bar.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.glm("mpg ~ wt", fm.datasets.load("mtcars"), family="gamma", link="log").fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': 3.832, 'wt': -0.269}
    """
    link = chosen_family(family, link, var_power).link.name
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=_PARTS
    )
    return GLMModel("glm", sample, family, link, firth, progress, var_power=var_power)


def logit(
    formula: str,
    data: Any,
    *,
    firth: bool = False,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> GLMModel:
    """Logistic regression: `glm` with the binomial family.

    Parameters
    ----------
    formula, data, firth, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit().params.round(3).to_dict()
    {'Intercept': 12.04, 'wt': -4.024}
    """
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=_PARTS
    )
    return GLMModel("logit", sample, "binomial", "logit", firth, progress)


def probit(
    formula: str,
    data: Any,
    *,
    firth: bool = False,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> GLMModel:
    """Probit regression: `glm` with the binomial family and the probit link.

    Parameters
    ----------
    formula, data, firth, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.probit("am ~ wt", fm.datasets.load("mtcars")).fit().params.round(3).to_dict()
    {'Intercept': 6.726, 'wt': -2.258}
    """
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=_PARTS
    )
    return GLMModel("probit", sample, "binomial", "probit", firth, progress)


def poisson(
    formula: str,
    data: Any,
    *,
    firth: bool = False,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> GLMModel:
    """Poisson regression: `glm` with the Poisson family. For rates, add `offset(log(exposure))`.

    Parameters
    ----------
    formula, data, firth, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.poisson("breaks ~ wool", fm.datasets.load("warpbreaks")).fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': 3.435, 'wool[T.B]': -0.206}
    """
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=_PARTS
    )
    return GLMModel("poisson", sample, "poisson", "log", firth, progress)
