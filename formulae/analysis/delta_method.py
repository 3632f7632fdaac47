"""`delta_method`: smooth functions of a fit's coefficients, with their standard errors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulae.analysis.hypotheses import tokens
from formulae.arguments import check_share
from formulae.core.estimates import Inference
from formulae.core.protocols import HasEstimates
from formulae.errors import FormulaError, warn
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import Call, Chain, Items, Literal, Name, Node, Unary, called_name
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.differences import derivative
from formulae.numerics.nonlinear.curves import SLOPES, Curve, Operation
from formulae.report.plots.coefficients import PlottedEstimates

Functions = str | Sequence[str] | Mapping[str, str] | Callable[["pd.Series[float]"], Any]

_OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "**": "power"}
_FUNCTIONS = {x: f for x, f in vars(np).items() if isinstance(f, np.ufunc) and f.__name__ in SLOPES}


class _Functions(NamedTuple):
    """The `values` of some functions at any coefficients, and their `jacobian` at the estimates."""

    labels: list[Any]
    values: Callable[[Array], Array]
    jacobian: Array


def delta_method(
    fit: HasEstimates, functions: Functions, alpha: float = 0.05, *, null: float = 0.0
) -> PlottedEstimates:
    """Estimate smooth functions of the coefficients, with this fit's covariance.

    Parameters
    ----------
    functions : str, list of str, dict of str, or callable
        Arithmetic in the coefficients' names, with functions such as `exp`, `log` and `sqrt`,
        which is differentiated exactly. Commas separate several, and a dict labels them. A callable
        takes `params`, returns a number, an array, a Series or a dict, and is differentiated
        numerically.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.
    null : float
        The value against which each is tested.

    Returns
    -------
    PlottedEstimates
        Its `frame` has the columns of `tidy`, and `plot()` draws the intervals. A function of an
        aliased coefficient is NaN, as is the error of one whose coefficient has none.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.logit("am ~ wt", fm.datasets.load("mtcars")).fit()
    >>> fit.delta_method("-Intercept / wt, exp(wt / 10)").frame[["estimate", "se"]].round(3)
                     estimate     se
    -Intercept / wt     2.992  0.151
    exp(wt / 10)        0.669  0.096
    """
    check_share("alpha", alpha)
    estimates = fit.estimates
    with np.errstate(all="ignore"):
        if callable(functions):
            found = _called(functions, fit)
        else:
            found = _written(functions, estimates.labels, estimates.coef)
        values = found.values(estimates.coef)
        # A NaN in a coefficient's place shows what reads it, even where the slope is zero.
        is_aliased, lacks_error = (
            np.isnan(found.values(np.where(marked, np.nan, estimates.coef)))
            | found.jacobian[:, marked].any(axis=1)
            for marked in (~estimates.kept, np.isnan(estimates.se))
        )
        values = np.where(is_aliased | np.isinf(values), np.nan, values)
        inference = estimates.delta(values, found.jacobian)
    se = np.where(lacks_error | ~(inference.se > 0) | np.isinf(inference.se), np.nan, inference.se)
    notes = [f"The tests are against {null:g}."] if null else []
    if np.isnan(se).any():
        lacking = estimates.named(np.isnan(estimates.se) & found.jacobian.any(axis=0))
        reason = f", or it needs {listing(lacking)}, for which there is none" if lacking else ""
        unknown = listing(map(str, compress(found.labels, np.isnan(se))))
        notes.append(
            f"There is no standard error for {unknown}: at the estimates it is undefined or "
            f"flat{reason}."
        )
        warn(notes[-1])
    frame = pd.DataFrame(Inference(values, se, inference.df, null).table(alpha), found.labels)
    title = "Functions of the coefficients:"
    notes += fit.caveats
    return PlottedEstimates(frame, title, notes, "Estimate", alpha=alpha, reference=not null)


def _called(function: Callable[["pd.Series[float]"], Any], fit: HasEstimates) -> _Functions:
    index = fit.params.index
    coef = fit.estimates.coef

    def series(point: Array) -> "pd.Series[float]":
        found = function(pd.Series(point, index, copy=True))
        return pd.Series(
            found if isinstance(found, pd.Series | dict) else np.ravel(found), dtype=float
        )

    def values(point: Array) -> Array:
        return np.asarray(series(point), float)

    def moved(place: int, value: float) -> Array:
        return values(np.where(np.arange(len(coef)) == place, value, coef))

    found = series(coef)
    slopes = [derivative(partial(moved, j), x, found.to_numpy()) for j, x in enumerate(coef)]
    return _Functions(found.index.to_flat_index().tolist(), values, np.column_stack(slopes))


def _written(given: Any, names: Sequence[str], coef: Array) -> _Functions:
    texts = list(given.values()) if isinstance(given, Mapping) else np.ravel(given).tolist()
    if not texts or not all(isinstance(text, str) for text in texts):
        raise TypeError('delta_method takes text, such as "a / b", or a function of the params.')
    labels = []
    curves = []
    for text in texts:
        for label, steps in _parse(text, names):
            labels.append(label)
            curves.append(Curve(tuple(steps), {}, 1, {}))
    if isinstance(given, Mapping) and len(labels) > len(given):
        raise ValueError("Give each function a label of its own, with no comma between functions.")
    return _Functions(
        list(given) if isinstance(given, Mapping) else labels,
        lambda point: np.concatenate([curve.values(point) for curve in curves]),
        np.hstack([curve.linearised(coef)[1] for curve in curves]).T,
    )


def _parse(text: str, names: Sequence[str]) -> list[tuple[str, list[Operation]]]:
    """The text and the steps of each of some expressions that are separated by commas."""
    # A name may hold any character, so the parser sees a blank of the same length in its place.
    blanked = "["
    places = {}
    for token, spelling in tokens(text, names, _FUNCTIONS):
        if isinstance(token, int):
            places[len(blanked)] = token
        blanked += "_" * len(spelling) if isinstance(token, int) else spelling
    fix = 'Write arithmetic in the coefficients, such as "a / b, exp(a + 2 * b)".'
    try:
        parsed = parse_expression(f"{blanked}]")
    except FormulaError:
        parsed = None
    if not (isinstance(parsed, Items) and parsed.items):
        raise FormulaError(f"{text[:200]!r} cannot be read. {fix} To test a value, give null=.")

    def add(node: Node, steps: list[Operation]) -> int:
        """Add the steps of a node, and give the place of the last."""
        function = _FUNCTIONS.get((called_name(node) or "").rpartition(".")[2])
        match node:
            case Literal():
                steps.append(Operation("constant", float(node.value)))
            case Name() if own := [j for at, j in places.items() if at in range(*node.span)]:
                steps.append(Operation("parameter", own[0]))
            case Unary():
                sign = "negative" if node.operator == "-" else "positive"
                steps.append(Operation("numpy", sign, (add(node.operand, steps),)))
            case Chain() if set(node.operators) <= set(_OPERATORS):
                add(node.operands[0], steps)
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    inputs = (len(steps) - 1, add(operand, steps))
                    steps.append(Operation("numpy", _OPERATORS[operator], inputs))
            case Call() if function and len(node.arguments) == function.nin and not node.keywords:
                arguments = tuple(add(argument, steps) for argument in node.arguments)
                steps.append(Operation("numpy", function.__name__, arguments))
            case _:
                raise FormulaError.at(f" {text}", node.span, "This cannot be differentiated.", fix)
        return len(steps) - 1

    found = []
    for item in parsed.items:
        steps: list[Operation] = []
        add(item, steps)
        found.append((f" {text}"[slice(*item.span)], steps))
    return found
