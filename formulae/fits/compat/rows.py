"""`subset=`, `offset=` and `exposure=`. An offset becomes a term, so every refit carries it."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd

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
from formulae.formula.parser import parse_expression, parse_formula
from formulae.formula.syntax import Bars, quote

OFFSETS = {"offset": "offset({})", "exposure": "offset(log({}))"}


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
