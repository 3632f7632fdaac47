"""statsmodels' keywords on the package's functions and on every model's `fit`."""

import inspect
import math
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from formulae.arguments import check_choice
from formulae.core.protocols import HasEstimates, supplies
from formulae.fits.compat.families import family_names, link_name
from formulae.fits.compat.rows import OFFSETS, add_keywords, with_offset, with_subset
from formulae.keywords import advising

FIT_KEYWORDS = ("cov_kwds", "use_t", "disp", "full_output", "method")
# They all seek the same optimum, so the choice changes nothing.
_SOLVERS = ("pinv", "qr", "irls", "newton", "bfgs", "lbfgs", "nm", "cg", "ncg", "powell")
_ROW_OPTIONS = """subset : str, array or Series, optional
    The rows to use: a condition such as ``"x > 0"``, booleans, or labels of the index.
offset, exposure : str, number, array or Series, optional
    Add ``offset(offset)`` and ``offset(log(exposure))`` to the formula, if the model takes one.
var_weights : str, array or Series, optional
    statsmodels' name for `weights`.
"""


@cache
def public(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function as users call it. A back end's constructor gains the options for its rows."""
    parameters = inspect.signature(function).parameters
    is_constructor = list(parameters)[:2] == ["formula", "data"] and "weights" in parameters
    is_constructor &= "takes_parts" not in parameters  # as in `prepare`
    wrapped = backend(function) if is_constructor else advising(function)
    wrapped.__module__ = "formulae"  # where pickle finds it
    return wrapped


def backend(constructor: Callable[..., Any]) -> Callable[..., Any]:
    """A back end's constructor, with `subset=`, `offset=`, `exposure=` and family objects."""
    own = frozenset(inspect.signature(constructor).parameters)

    @wraps(constructor)
    def call(formula: Any, data: Any, *given: Any, **options: Any) -> Any:
        if not options:
            return constructor(formula, data, *given)
        added = {x: options.pop(x, None) for x in ("subset", *OFFSETS) if x not in own}
        if "var_weights" in options and "weights" in options:
            raise TypeError("var_weights= is another name for weights=. Give only one.")
        options = {"weights" if x == "var_weights" else x: value for x, value in options.items()}
        _name_family(options, own)
        if added.get("subset") is not None:
            data = with_subset(data, added["subset"], options.get("functions"))
        for option in OFFSETS:
            if added.get(option) is not None and isinstance(formula, str):
                formula, data = with_offset(formula, data, option, added[option])
        model = constructor(formula, data, *given, **options)
        if added.get("exposure") is not None and not model.has_log_link:
            raise ValueError(
                f"exposure= multiplies the mean, which needs a log link, and this `{model.backend}`"
                ' has another. To add a logarithm to its predictor, write offset="log(t)".'
            )
        return model

    add_keywords(call, "subset", *OFFSETS, "var_weights")
    text = inspect.getdoc(constructor) or ""
    call.__doc__ = text.replace("\n\nReturns\n", f"\n{_ROW_OPTIONS}\nReturns\n", 1)
    return advising(call, getattr(constructor, "__name__", "the model"))


def _name_family(options: dict[str, Any], own: frozenset[str]) -> None:
    """Put names in the place of family and link objects."""
    if "link" in options:
        options["link"] = link_name(options["link"])
    if "family" not in own or isinstance(options.get("family"), str | None):
        return
    family = options["family"]
    options["family"], link = family_names(family)
    if options["family"] == "tweedie" and "var_power" in own:
        power = getattr(family, "var_power", None)
        options.setdefault("var_power", 1 if power is None else power)  # statsmodels' default
    if link is None:
        return
    if "link" not in own:
        usual = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}
        if link != usual.get(options["family"], link):
            raise ValueError(f"This model has no choice of link. For the {link} link, use fm.glm.")
    elif options.setdefault("link", link) != link:
        raise ValueError(f"The family has the {link} link, and link= another. Give only one.")


def fitting(fit: Callable[..., Any]) -> Callable[..., Any]:
    """A model's `fit` method, with statsmodels' keywords."""
    own = inspect.signature(fit).parameters
    advised = advising(fit)

    @wraps(fit)
    def call(model: Any, *given: Any, **options: Any) -> Any:
        if not (given or options):
            return advised(model)
        if given and len(own) == 1:
            raise TypeError(
                f"`{model.backend}` has its data already, so write .fit(). For scikit-learn's "
                "fit(X, y), use fm.Estimator."
            )
        if "cov_type" not in own and options.keys() & {"cov_type", "cov_kwds"}:
            raise TypeError(f"`{model.backend}` takes no option `cov_type`. {model.why_not_robust}")
        theirs = {x: options.pop(x) for x in FIT_KEYWORDS if x in options and x not in own}
        if "method" in theirs:
            check_choice("method", str(theirs["method"]).lower(), _SOLVERS)
        if not theirs.get("disp", True):
            model = model.quiet()
        if given and list(own)[1] == "cov_type" and "cov_type" not in options:
            options["cov_type"] = given[0]
            given = given[1:]
        _name_covariance(options, dict(theirs.get("cov_kwds") or {}))
        result = advised(model, *given, **options)
        check_use_t(result, theirs.get("use_t"))
        return result

    return call


def _name_covariance(options: dict[str, Any], keywords: dict[str, Any]) -> None:
    """Put our options in the place of `cov_kwds`, and of `cov_type` in lower case."""
    cov_type = options.get("cov_type", "nonrobust")
    if not isinstance(cov_type, str):
        raise TypeError('cov_type= takes a name, such as "HC3". For fit(X, y), use fm.Estimator.')
    if cov_type.upper() in ("HC0", "HC1", "HC2", "HC3", "CR2", "HAC", "DK"):
        options["cov_type"] = cov_type.upper()
    usual = {"use_correction": cov_type == "cluster", "df_correction": True, "kernel": "bartlett"}
    for name, value in keywords.items():
        check_choice("cov_kwds", name, ("groups", "maxlags", *usual))
        if name in options:
            raise TypeError(f"{name}= is also in cov_kwds=. Give it once.")
        if name not in usual:
            options[name] = value
        elif value != usual[name]:
            raise ValueError(
                f'cov_type="{cov_type}" always has {name}={usual[name]!r}. Leave it out.'
            )


def uses_t(fit: HasEstimates) -> bool:
    """Whether the tests and intervals come from Student's t, and not from the normal."""
    return math.isfinite(fit.estimates.df)


def check_use_t(fit: object, use_t: bool | None) -> None:
    """Refuse a distribution for the tests that is not the fit's own."""
    if use_t is None or (supplies(fit, HasEstimates) and use_t == uses_t(fit)):
        return
    line = "t.sf(abs(fit.tvalues), fit.df_resid)" if use_t else "norm.sf(abs(fit.tvalues))"
    raise ValueError(
        "Tests use Student's t where a dispersion is estimated, and else the normal, so leave out "
        f"use_t={use_t}. For those p-values, write 2 * scipy.stats.{line}."
    )
