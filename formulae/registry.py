"""Back ends by name, and the choice of one from the formula and its response."""

import inspect
from collections.abc import Callable, Container
from typing import Any

from formulae.arguments import check_choice
from formulae.backends.additive.model import gam
from formulae.backends.bayes import bayes_ols
from formulae.backends.clustering.hclust import hclust
from formulae.backends.clustering.kmeans import kmeans
from formulae.backends.correlated.gee import gee
from formulae.backends.correlated.gls import gls
from formulae.backends.glm.constructors import glm, logit, poisson, probit
from formulae.backends.glm.negative_binomial import negativebinomial
from formulae.backends.instruments.model import iv
from formulae.backends.learners.boosting import boosting
from formulae.backends.learners.forest import bagging, forest
from formulae.backends.learners.knn import knn
from formulae.backends.learners.neural_net import neural_net
from formulae.backends.learners.svm import svm
from formulae.backends.learners.tree import tree
from formulae.backends.linear import ols, wls
from formulae.backends.local.kernel_ridge import kernel_ridge
from formulae.backends.local.kernel_smooth import kernel_smooth
from formulae.backends.local.loess import loess
from formulae.backends.mixed.glm import mixedglm
from formulae.backends.mixed.linear import mixedlm
from formulae.backends.multinomial import mnlogit
from formulae.backends.multivariate.classifiers import lda, naive_bayes, qda
from formulae.backends.multivariate.pca import pca
from formulae.backends.multivariate.regression import pcr, pls
from formulae.backends.nonlinear.model import nls
from formulae.backends.responses.beta import betareg
from formulae.backends.responses.censored import tobit
from formulae.backends.responses.ordinal import ordinal
from formulae.backends.responses.survreg import survreg
from formulae.backends.responses.zeros import hurdle, zeroinflated
from formulae.backends.robust.quantreg import quantreg
from formulae.backends.robust.rlm import rlm
from formulae.backends.shrinkage.constructors import elastic_net, lasso, ridge
from formulae.backends.survival.conditional import conditional_logit
from formulae.backends.survival.cox import coxph
from formulae.backends.survival.kaplan_meier import kaplan_meier
from formulae.core.covariance import OPTIONS
from formulae.design.preparation import response_of
from formulae.errors import FormulaError
from formulae.fits.compat import calls
from formulae.fits.compat.calls import FIT_KEYWORDS
from formulae.fits.model import Model
from formulae.formula.parser import parse_formula
from formulae.formula.parts import summands
from formulae.formula.syntax import Bars, Chain, Node, called_name
from formulae.formula.terms import SMOOTHS
from formulae.keywords import unknown_options

BACKENDS: dict[str, Callable[..., Model]] = {
    "ols": ols,
    "wls": wls,
    "iv": iv,
    "negativebinomial": negativebinomial,
    "mnlogit": mnlogit,
    "mixedlm": mixedlm,
    "betareg": betareg,
    "survreg": survreg,
    "tobit": tobit,
    "ordinal": ordinal,
    "hurdle": hurdle,
    "zeroinflated": zeroinflated,
    "ridge": ridge,
    "lasso": lasso,
    "elastic_net": elastic_net,
    "glm": glm,
    "logit": logit,
    "poisson": poisson,
    "probit": probit,
    "mixedglm": mixedglm,
    "gee": gee,
    "gls": gls,
    "gam": gam,
    "kernel_ridge": kernel_ridge,
    "kernel_smooth": kernel_smooth,
    "loess": loess,
    "bayes_ols": bayes_ols,
    "nls": nls,
    "conditional_logit": conditional_logit,
    "coxph": coxph,
    "kaplan_meier": kaplan_meier,
    "tree": tree,
    "bagging": bagging,
    "forest": forest,
    "boosting": boosting,
    "svm": svm,
    "knn": knn,
    "neural_net": neural_net,
    "quantreg": quantreg,
    "rlm": rlm,
    "lda": lda,
    "qda": qda,
    "naive_bayes": naive_bayes,
    "pca": pca,
    "pcr": pcr,
    "pls": pls,
    "kmeans": kmeans,
    "hclust": hclust,
}
BACKENDS |= {name: calls.public(constructor) for name, constructor in BACKENDS.items()}


def register_backend(name: str, constructor: Callable[..., Model]) -> None:
    """Make a back end known to `fit` and to `load`.

    Parameters
    ----------
    name : str
    constructor : callable
        Takes a formula, the data and options by keyword, and returns a model with a `fit` method.
        `load` gives it a saved sample as the data, which `prepare` passes through.

    Examples
    --------
    >>> import formulae as fm
    >>> def as_written(formula, data):
    ...     return fm.ols(formula, data, hierarchy="off")
    >>> fm.register_backend("as_written", as_written)
    >>> fm.fit("mpg ~ wt:hp", fm.datasets.load("mtcars"), "as_written").terms
    ['wt:hp']
    """
    BACKENDS[name] = calls.backend(constructor)


def fit(formula: str, data: Any, backend: str | None = None, **options: Any) -> Any:
    """Make a model and fit it, in one call.

    Parameters
    ----------
    formula, data
        As for `ols`.
    backend : str, optional
        The name of a back end. By default it is `gam` if the formula has a smooth term, and else
        `ols` for a numeric response, `logit` for two classes and `mnlogit` for more. The options
        `family`, `start` and `sd` choose `glm`, `nls` and `wls`.
    **options
        Those of the back end and of its `fit` method. Any other is a `TypeError`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> import formulae as fm
    >>> fm.fit("mpg ~ wt", fm.datasets.load("mtcars"), cov_type="HC3").bse.round(3).tolist()
    [2.427, 0.738]
    """
    reason = None
    if backend is None:
        backend, reason, implied = _choose(formula, data, options)
        options = implied | options
    check_choice("backend", backend, BACKENDS)
    constructor = BACKENDS[backend]
    own = take_options(options, constructor, (*OPTIONS, *FIT_KEYWORDS, "maxiter"))
    model = constructor(formula, data, **own)
    fitting = take_options(options, model.fit)
    fitting |= {name: options.pop(name) for name in FIT_KEYWORDS if name in options}
    if options:
        known = [name for x in (constructor, model.fit) for name in inspect.signature(x).parameters]
        raise unknown_options(backend, options, known)
    if reason is not None:
        model = model.on(model.sample.noting(f"Fitted by {backend}, since {reason}."))
    return model.fit(**fitting)


def take_options(
    options: dict[str, Any], function: Callable[..., Any], leaving: Container[str] = ()
) -> dict[str, Any]:
    """Remove and return the options that a function names, or that its `**` may take."""
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    taken = [x for x in options if x in parameters or (takes_all and x not in leaving)]
    return {name: options.pop(name) for name in taken}


def _choose(formula: str, data: Any, options: dict[str, Any]) -> tuple[str, str, dict[str, Any]]:
    """A back end, the reason for it, and the options that the response implies."""
    left, right = parse_formula(formula)
    if left is None:
        raise FormulaError('With no response, name a back end: backend="kmeans" or "hclust".')
    if isinstance(right, Bars) and right.instrumented:
        return "iv", "the formula has instruments", {}
    is_smooth = any(called_name(node) in SMOOTHS for node in right.walk())
    if any(isinstance(x, Chain) and x.operators[0] in ("|", "||") for x in _summands(right)):
        return _choose_mixed(formula, data, options)
    for option, backend in (("start", "nls"), ("family", "glm"), ("sd", "wls")):
        if option in options and not is_smooth:
            return backend, f"{option}= was given", {}
    alone = response_of(formula, data, options.get("functions"))
    assert alone.response is not None
    if alone.response_kind == "survival":
        return "kaplan_meier" if right.text == "1" else "coxph", "the times are censored", {}
    if any(called_name(node) == "strata" for node in _summands(right)):
        return "conditional_logit", "the formula has strata", {}
    classes = 2 if alone.response_kind == "counts" else len(alone.response.levels or ())
    if is_smooth:
        return "gam", "the formula has a smooth term", {"family": "binomial"} if classes else {}
    if not classes:
        return "ols", "the response is numeric", {}
    reason = f"the response has {classes} classes"
    if classes > 2 and alone.response_kind == "ordered classes":
        reason += "; to use their order, see fm.ordinal"
    return "mnlogit" if classes > 2 else "logit", reason, {}


def _summands(right: Node) -> list[Node]:
    return [node for _, node in summands(right.terms if isinstance(right, Bars) else right)]


def _choose_mixed(
    formula: str, data: Any, options: dict[str, Any]
) -> tuple[str, str, dict[str, Any]]:
    kind = response_of(formula, data, options.get("functions")).response_kind
    if kind == "number" and "family" not in options:
        return "mixedlm", "the formula has a random term", {}
    return "mixedglm", "the formula has a random term", {"family": "binomial"}
