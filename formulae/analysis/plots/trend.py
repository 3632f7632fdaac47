"""The equation and R² of a curve along one predictor, as a spreadsheet's trend line has them."""

import numpy as np

from formulae.analysis.goodness_of_fit import deviance_explained
from formulae.analysis.plots.outcomes import classes_of, family_of, response_name
from formulae.analysis.predictors import Predictor, counterfactual
from formulae.core.protocols import (
    Fitted,
    HasCoefficients,
    HasDeviance,
    HasSumsOfSquares,
    Nonlinear,
    Predictive,
    supplies,
)
from formulae.design.terms.layout import INTERCEPT
from formulae.numerics.arrays import Array

_MAX_TERMS = 7
_SHARES = {
    "rsquared": "R²",
    "rsquared_adj": "Adjusted R²",
    "prsquared": "Pseudo R²",
    "deviance_explained": "Deviance explained",
}
_POWERS = ("", *"¹²³⁴⁵⁶")
_FIDELITY = 1e-3  # the share of the curve's height by which its rounded equation may miss it


def trend_line(fit: Fitted, x: Predictor, grid: Array, curve: Array) -> str:
    """A line for the equation, if the curve has a short one, and a line for R²."""
    lines = [_equation(fit, x, grid, curve) if x.levels is None else "", _rsquared(fit)]
    return "\n".join(filter(None, lines))


def _rsquared(fit: Fitted) -> str:
    """The first of these figures that the fit itself reports."""
    figures = {"rsquared": fit.rsquared} if supplies(fit, HasSumsOfSquares) else fit.figures()
    if supplies(fit, HasDeviance):
        figures["deviance_explained"] = deviance_explained(fit)
    for name, label in _SHARES.items():
        if np.isfinite(figures.get(name, np.nan)):
            is_validated = supplies(fit, Predictive) and fit.is_validated
            return f"{'Out-of-sample ' * is_validated}{label} = {figures[name]:.4f}"
    return ""


def _equation(fit: Fitted, x: Predictor, grid: Array, curve: Array) -> str:
    if not (supplies(fit, HasCoefficients) and np.isfinite(curve).all()):
        return ""
    blueprint = fit.blueprint
    params = fit.params
    if len(params) > _MAX_TERMS:
        return ""
    if supplies(fit, Nonlinear):
        # The formula of a nonlinear fit is its equation.
        values = ", ".join(f"{name} = {value:.4g}" for name, value in params.items())
        return f"{fit.formula.replace('~', '=', 1)}\n{values}"
    formula = blueprint.formula
    if formula.offsets or formula.smooths or tuple(params.index) != blueprint.layout.names:
        return ""
    columns = counterfactual(blueprint, {x.name: x.at(grid)}).rows.design.dense()
    coef: Array = np.nan_to_num(params.to_numpy())
    family = family_of(fit)
    implied = columns @ coef if family is None else family.link.mean(columns @ coef)
    if np.abs(implied - curve).max() > _FIDELITY * np.abs(curve).max():
        return ""  # the back end does more with its coefficients than a link does
    names = ["" if name == INTERCEPT else _plain(name) for name in params.index]
    if any(variable.width for variable in blueprint.variables.values()) or blueprint.scope.learned:
        # The coefficients of a learned basis mean nothing to a reader; those of powers do.
        if (powers := _as_polynomial(grid, columns @ coef, len(coef))) is None:
            return ""
        coef = powers
        columns = np.vander(grid, len(powers), increasing=True)
        names = ["", x.name, *(x.name + power for power in _POWERS[2:])]
    unit = {"M": f"  ({x.name} in days from 1970)", "m": f"  ({x.name} in days)"}
    return f"{_left_side(fit)} = {_sum(coef, columns, names)}{unit.get(x.time_kind, '')}"


def _plain(name: str) -> str:
    """A column's name without `I()`, and with its power raised."""
    if not (name.startswith("I(") and name.endswith(")")):
        return name.replace("`", "")
    base, _, power = name[2:-1].partition(" ** ")
    if base.isidentifier() and power in tuple("23456"):
        return base + _POWERS[int(power)]
    return name[1:]


def _left_side(fit: Fitted) -> str:
    family = family_of(fit)
    link = "identity" if family is None else family.link.name
    label = response_name(fit)
    mean = "P" if classes_of(fit) else label if link == "identity" else f"mean {label}"
    return mean if link == "identity" else f"{link}({mean})"


def _as_polynomial(x: Array, y: Array, count: int) -> Array | None:
    """The coefficients of powers that pass through the points, if `count` or fewer terms do."""
    for degree in range(1, min(count + 1, _MAX_TERMS, len(x) - 1)):
        line = np.polynomial.Polynomial.fit(x, y, degree, full=True)[0]
        if np.abs(line(x) - y).max() <= 1e-9 * np.ptp(y):
            return np.asarray(line.convert().coef, float)
    return None


def _sum(coef: Array, columns: Array, names: list[str]) -> str:
    """The terms, with the fewest digits that give the curve back: a cubic in years needs many."""
    exact = columns @ coef
    for digits in range(4, 18):
        rounded = np.array([float(f"{value:.{digits}g}") for value in coef])
        if np.abs(columns @ rounded - exact).max() <= _FIDELITY * (np.ptp(exact) or abs(exact[0])):
            break
    terms = [
        f"{'−' if value < 0 else '+'} {abs(value):.{digits}g} {name}".rstrip()
        for value, name in zip(coef, names, strict=False)
        if value
    ]
    text = " ".join(terms) or "+ 0"
    return text[2:] if text[0] == "+" else "−" + text[2:]
