"""`emmeans` and `emtrends`: a model's predictions and slopes, averaged over a reference grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from formulae.analysis.means.axes import GridAxis, axes_of, resolve, with_counts
from formulae.analysis.means.contrasts import Cells
from formulae.analysis.means.grid import Grid, linear_margins, prediction_margins, with_outer
from formulae.analysis.means.scales import scale_of
from formulae.analysis.means.tables import MarginalMeans
from formulae.analysis.predictors import Predictor, readers, stratifying
from formulae.arguments import check_choice, check_share
from formulae.core.protocols import (
    Differentiable,
    HasEstimates,
    HasLinearPredictor,
    require,
    supplies,
)
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.program import columns_read
from formulae.errors import DataError
from formulae.messages import listing


def emmeans(
    fit: HasEstimates,
    factors: str | Sequence[str],
    *,
    by: str | Sequence[str] = (),
    at: Mapping[str, Any] | None = None,
    scale: Literal["link", "response"] = "link",
    weights: Literal["equal", "proportional"] = "equal",
    alpha: float = 0.05,
) -> MarginalMeans:
    """Estimated marginal means: what each level would average in a balanced design.

    Other factors are averaged over, and numbers are held at their means.

    Parameters
    ----------
    fit
        Any that predicts from coefficients with a covariance. Without a single linear predictor,
        the predictions themselves are averaged, over a grid of at most 50 million points divided by
        the numbers of coefficients and classes. A multinomial logit gives the probability of each
        class, on either `scale`; to compare the classes, name the response among the `factors`.
    factors : str or list of str
        Columns of the data: ``"cyl"`` for ``C(cyl)``. The first varies fastest.
    by : str or list of str
        Columns within each of whose levels the means are given and compared.
    at : dict, optional
        Values at which to hold numbers, or the levels of factors to keep.
    scale : {"link", "response"}
        Whether to undo a link, or a transform of the response such as ``log(y)``, after averaging.
    weights : {"equal", "proportional"}
        Whether the other factors' levels count alike, or by their share of the (weighted) rows.
    alpha : float
        The significance level.

    Returns
    -------
    MarginalMeans
        Its `frame` has `estimate`, `se`, `lower` and `upper`, with NaN where the data cannot
        estimate a mean. Its `pairs()`, `contrast()` and `letters()` compare the means, and `plot()`
        draws them.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + C(cyl)", fm.datasets.load("mtcars")).fit()
    >>> means = fm.emmeans(fit, "cyl")
    >>> means.frame["estimate"].round(2).to_dict()
    {4: 23.68, 6: 19.42, 8: 17.61}
    >>> means.pairs().frame["p_value"].round(4).tolist()
    [0.0127, 0.0028, 0.3871]
    """
    fit = require("emmeans", fit, Differentiable, "a fit whose predictions have a covariance")
    check_choice("scale", scale, ("link", "response"))
    check_share("alpha", alpha)
    cells, notes = _averaged(fit, factors, by, at, weights)
    return MarginalMeans(cells, alpha, scale_of(fit, scale), notes)


def emtrends(
    fit: HasEstimates,
    factors: str | Sequence[str],
    var: str,
    *,
    by: str | Sequence[str] = (),
    at: Mapping[str, Any] | None = None,
    weights: Literal["equal", "proportional"] = "equal",
    alpha: float = 0.05,
) -> MarginalMeans:
    """Slopes by group: the derivative of each marginal mean, on the scale of the link.

    Parameters
    ----------
    fit, factors, by, at, weights, alpha
        As for `emmeans`.
    var : str
        The numeric column whose slope is taken, at its mean or at the values in `at`. Every
        transform, interaction and offset that reads it moves with it.

    Returns
    -------
    MarginalMeans
        As from `emmeans`, with a `statistic` and a `p_value` for each slope.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt * C(cyl)", fm.datasets.load("mtcars")).fit()
    >>> fm.emtrends(fit, "cyl", "wt").frame["estimate"].round(2).to_dict()
    {4: -5.65, 6: -2.78, 8: -2.19}
    """
    fit = require("emtrends", fit, Differentiable, "a fit whose predictions have a covariance")
    check_share("alpha", alpha)
    name = resolve(fit.blueprint, var)
    is_read = name in fit.blueprint.program.readers
    is_numeric = is_read and any(x.levels is None for x in readers(fit.blueprint, name))
    if not is_numeric or (along := Predictor.of(fit.sample, name)).levels is not None:
        raise ValueError(
            f"`{name}` has no slope, since no term takes it as a number. To compare its values, "
            f"use fm.emmeans(fit, {name!r})."
        )
    cells, notes = _averaged(fit, factors, by, at, weights, along)
    scale = replace(scale_of(fit, "link"), is_reversible=False)
    return MarginalMeans(cells, alpha, scale, notes, slope=name)


def _averaged(
    fit: Differentiable,
    factors: str | Sequence[str],
    by: str | Sequence[str],
    at: Mapping[str, Any] | None,
    weights: str,
    along: Predictor | None = None,
) -> tuple[Cells, list[str]]:
    """The means on a reference grid, or their slopes `along` a column, and the notes on them."""
    check_choice("weights", weights, ("equal", "proportional"))
    blueprint = fit.blueprint
    is_linear = supplies(fit, HasLinearPredictor)
    classes = None if is_linear else fit.classes
    outcome = _outcome(blueprint) if classes else None
    compared = _names(blueprint, factors, outcome)
    within = _names(blueprint, by, outcome)
    if not (compared := [name for name in compared if name not in within]):
        raise ValueError("Name at least one predictor that is not also in by=.")
    if along is None and (strata := [x for x in compared if x in stratifying(blueprint)]):
        raise DataError(f"The fit makes no comparison across strata. Give by={strata[0]!r}.")
    compares_classes = outcome in compared
    compared = [name for name in compared if name != outcome]
    within = [name for name in within if name != outcome]
    chosen = {resolve(blueprint, name): values for name, values in (at or {}).items()}
    axes = axes_of(fit.sample, [*compared, *within], chosen)
    axes = axes if weights == "equal" else with_counts(axes, fit.sample)
    within = with_outer(within, axes)
    apart = with_outer([*reversed(within), *reversed(compared)], axes)

    absorbed = _absorbed_notes(blueprint, apart if along is None else None)
    found = (linear_margins if is_linear else prediction_margins)(fit, axes, apart, along)
    index = _index(axes, found.cells, apart, {outcome: classes} if outcome and classes else {})
    spread = 1.0 if along is None else along.spread
    cells = Cells(index, len(within), found.estimate, found.jacobian, fit.centred_estimates, spread)
    notes = _grid_notes(blueprint, axes, apart, weights, along.name if along else None)
    if fit.conditioning and along is None:
        notes.append("Each mean is relative to a row whose columns are at the sample's means.")
    if classes:
        cells = cells.classes_last() if compares_classes else replace(cells, n_by=cells.n_by + 1)
        notes.append(
            "The slopes are of probabilities." if along else "The means are probabilities."
        )
    return cells, [*notes, *absorbed, *fit.caveats]


def _absorbed_notes(blueprint: Blueprint, apart: list[str] | None) -> list[str]:
    """What means by some axes, or else slopes, make of absorbed effects. Refuses what they hide."""
    formula = blueprint.formula
    if any(part.formula.terms for part in formula.absorbed_parts):
        raise DataError(
            "A reference grid has no place for absorbed slopes. Use marginal_effects(), or "
            "average_predictions(at=...)."
        )
    if apart is None or not formula.absorbed_parts:
        return []
    labels = [x for term in formula.implied for x in term.key]
    labels += [str(part.groups_label) for part in formula.absorbed_parts]
    hidden = {*labels, *columns_read(blueprint.program.encoded[x] for x in labels)}
    if names := listing(f"`{x}`" for x in apart if x in hidden):
        raise DataError(
            f"The absorbed effects hold the main effect of {names}, so its levels have no marginal "
            "means. Use marginal_effects(), or average_predictions(by=...)."
        )
    return ["The absorbed effects are averaged over the rows."]


def _outcome(blueprint: Blueprint) -> str:
    """The name by which a user calls the response: its column, if it has only one."""
    response = blueprint.program.response
    assert response is not None
    columns = columns_read([response])
    return columns[0] if len(columns) == 1 else response.node.text


def _names(blueprint: Blueprint, given: str | Sequence[str], outcome: str | None) -> list[str]:
    names = [given] if isinstance(given, str) else given or []
    return list(dict.fromkeys(x if x == outcome else resolve(blueprint, x) for x in names))


def _index(
    axes: dict[str, GridAxis], cells: Grid, names: list[str], outer: Mapping[str, Sequence[Any]]
) -> pd.MultiIndex:
    """The cells' levels on some axes, repeated for each level of any `outer` factor."""
    levels = {**outer, **{x: [axes[x].levels[j] for j in axes[x].sequence] for x in names}}
    shape = [*map(len, outer.values()), len(cells.weights)]
    *repeats, points = np.indices(shape).reshape(len(shape), -1)
    ranks = (pd.Index(axes[x].sequence).get_indexer(pd.Index(cells.codes[x])) for x in names)
    codes: Any = [*repeats, *(own[points] for own in ranks)]
    values: Any = [pd.Index(list(own), tupleize_cols=False) for own in levels.values()]
    return pd.MultiIndex(values, codes, names=list(levels), verify_integrity=False)


def _grid_notes(
    blueprint: Blueprint,
    axes: dict[str, GridAxis],
    apart: list[str],
    weights: str,
    moving: str | None,
) -> list[str]:
    """What was averaged over, held fixed and found nested."""
    others = {x: axis for x, axis in axes.items() if x not in apart and axis.levels != [None]}
    averaged = [x for x, axis in others.items() if len(axis.points) > 1]
    fixed = {x: axis.levels[axis.points[0]] for x, axis in others.items() if x not in averaged}
    held = {x: f"{x} = {v:.6g}" if isinstance(v, float) else f"{x} = {v}" for x, v in fixed.items()}
    notes = [f"Averaged with {weights} weights over {listing(averaged)}."] if averaged else []
    notes += [f"Held at {listing(held.values())}."] if held else []
    for x, axis in axes.items():
        if axis.outer:
            scope = f" The errors hold for these levels of {x} alone, and not for new ones."
            notes.append(f"{x} is nested in {listing(axis.outer)}.{scope if x in averaged else ''}")
    crossed = []
    for label, read in _interactions(blueprint).items():
        if not (judged := [x for x in apart if x in read]):
            continue
        if values := [held[x] for x in held if x in read and x != moving]:
            notes.append(
                f"The model has {label}, so these judge {listing(judged)} at {listing(values)} "
                "alone. Choose other values with at=."
            )
        crossed += [(label, x) for x in averaged if x in read and not axes[x].outer]
    return notes + [f'The model has {label}, so also look at by="{x}".' for label, x in crossed[:1]]


def _interactions(blueprint: Blueprint) -> dict[str, set[str]]:
    """The terms that cross several variables or columns, each with the names of those."""
    found = {}
    for term in blueprint.formula.terms:
        columns = columns_read(blueprint.program.variables[label] for label in term.key)
        if max(len(term.key), len(columns)) > 1:
            found[term.label] = {*term.key, *columns}
    return found
