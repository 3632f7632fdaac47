"""statsmodels' keywords on the package's functions and on every model's `fit`.

`offset=` and `exposure=` become terms of the formula, so every refit carries them.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache, wraps
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd

from formulae.arguments import check_choice
from formulae.core.protocols import HasEstimates, supplies
from formulae.design.blueprint import with_option
from formulae.design.expressions.aliases import with_aliases
from formulae.design.expressions.binding import Binder
from formulae.design.expressions.evaluation import Run, present
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import SUBSET, Frame
from formulae.design.frames.storage import for_pandas, library_of
from formulae.design.frames.values import as_numbers
from formulae.design.options import Functions
from formulae.errors import DataError
from formulae.fits.compat.families import family_names, link_name
from formulae.formula.parser import parse_expression, parse_formula
from formulae.formula.syntax import Bars, quote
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
OFFSETS = {"offset": "offset({})", "exposure": "offset(log({}))"}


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
        if "groups" in options and "groups" not in own:
            raise TypeError(f"`fit` takes no option `groups` here. {model.why_not_robust}")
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


def with_offset(formula: str, data: Any, option: str, given: Any) -> tuple[str, Any]:
    """The formula with the term that an option stands for, and data that has what it reads."""
    if library_of(data) != "dask":
        data = Frame.of(data)
        data, text = with_option(data, _each_row(given, data), option)
    elif isinstance(given, str):
        text = quote(given) if given in data.columns else given
    else:
        raise DataError(f"On Dask, {option}= takes a column's name or an expression.")
    parse_expression(text)  # so that it cannot close the bracket and add terms
    right = parse_formula(formula)[1]
    end = formula.index("|", right.terms.span[1]) if isinstance(right, Bars) else len(formula)
    term = OFFSETS[option].format(text)
    return f"{formula[:end].rstrip()} + {term} {formula[end:]}".rstrip(), data


def with_subset(data: Any, given: Any, functions: Functions) -> Frame:
    """The data, marked with the rows to use: by a condition, booleans, or the rows' labels."""
    if library_of(data) == "dask":
        raise DataError("On Dask, choose the rows in place of subset=: data[data.x > 0].")
    frame = Frame.of(data)
    if not isinstance(given, str):
        given = for_pandas(given)
        if np.ndim(given) == 1 and pd.api.types.infer_dtype(given) != "boolean":
            labels = pd.Index(given)
            if labels.has_duplicates or not labels.isin(frame.index).all():
                raise DataError(
                    "subset= takes a condition, a boolean for each row, or labels of the data's "
                    "index, each once. For a column of 0 and 1, write subset=column == 1."
                )
            given = frame.index.isin(labels)
    frame, text = with_option(frame, given, "subset")
    scope = Scope(dict(functions or {})).reopened()
    run = Run(with_aliases(frame, None, text, scope), scope.learned, scope.row_bound)
    condition = Binder(text, run.frame, scope, frame.hint).column(parse_expression(text))
    known = present(condition.missing(run))
    chosen = np.zeros(len(frame))
    chosen[slice(None) if known is None else known] = as_numbers(condition.value(run, known), text)
    if not np.isin(chosen, (0, 1)).all():
        raise DataError(f'subset= takes a condition, such as "{text} > 0".')
    if not chosen.any():
        raise DataError("subset= chooses no rows.")
    return frame.with_vector(SUBSET, chosen, "subset")


def taking_offsets(predict: Callable[..., Any]) -> Callable[..., Any]:
    """`predict`, with the new rows' `offset=` and `exposure=`."""

    @wraps(predict)
    def call(fit: Any, new: Any = None, *given: Any, **options: Any) -> Any:
        for option in OFFSETS:
            if (values := options.pop(option, None)) is not None:
                new = _with_values(fit, new, option, values)
        return predict(fit, new, *given, **options)

    add_keywords(call, *OFFSETS)
    return call


def add_keywords(function: Any, *names: str) -> None:
    """Show in a wrapper's signature the keywords that it takes for itself."""
    own = signature(function)
    added = [
        Parameter(x, Parameter.KEYWORD_ONLY, default=None) for x in names if x not in own.parameters
    ]
    ordered = sorted([*own.parameters.values(), *added], key=lambda each: each.kind)
    function.__signature__ = own.replace(parameters=ordered)


def _with_values(fit: Any, new: Any, option: str, values: Any) -> Frame:
    if f"({option})" not in fit.blueprint.columns:
        terms = " + ".join(node.text for node in fit.blueprint.formula.offsets)
        own = f"It reads {terms} from the new rows" if terms else "It has no offset"
        raise ValueError(f"This model was not given {option}= as values. {own}: leave it out.")
    if new is None:
        new = fit.sample.held_out(np.arange(len(fit.sample.observations.index)))
    frame = Frame.of(new, hold=False)
    return frame.with_vector(f"({option})", _each_row(values, frame), option)


def _each_row(given: Any, frame: Frame) -> Any:
    return np.full(len(frame), given) if isinstance(given, int | float | np.number) else given
