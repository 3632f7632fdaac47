"""How much predictors overlap: variance inflation, and slopes before and after adjustment."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulae.analysis.model_based import model_based
from formulae.analysis.working import WorkingRegression, WorkingResiduals
from formulae.core.protocols import (
    Classifier,
    Differentiable,
    HasEstimates,
    LeastSquares,
    Regression,
    require,
    require_convergence,
    supplies,
)
from formulae.errors import DataError, FormulaError
from formulae.formula.terms import Term
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm.firth import firth
from formulae.numerics.glm.irls import irls
from formulae.numerics.inference.hypotheses import beyond
from formulae.numerics.linear.least_squares import Solution, least_squares
from formulae.numerics.linear.submodels import joined
from formulae.numerics.linear.triangular import (
    ALIASED,
    CholeskyFactor,
    invert,
    norms,
    triangularise,
)
from formulae.report import Report
from formulae.report.estimates import EstimateTable


def vif(fit: HasEstimates) -> Report:
    """Variance inflation factors, generalised to terms of several columns. car's `vif`.

    They come from the model-based covariance, so a robust one does not change them. A term of a
    multinomial logit has its coefficients in every class. An additive model has a row for each
    parametric term, which also counts the overlap with the smooths, and a curve one for each
    parameter. Separated rows, which carry no information, are left out.

    Parameters
    ----------
    fit : Fit
        Any whose coefficients have a covariance.

    Returns
    -------
    Report
        Its `frame` has each term's `vif` (Fox and Monette's GVIF), its `df`, and `se_factor`,
        which is `vif ** (1 / (2 * df))`: how many times wider the other terms make its intervals.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp + C(cyl)", fm.datasets.load("mtcars")).fit()
    >>> fm.vif(fit).frame.round(3)
              vif  df  se_factor
    wt      2.581   1      1.607
    hp      3.496   1      1.870
    C(cyl)  5.106   2      1.503
    """
    fit = require("vif", fit, HasEstimates, "a fit whose coefficients have a covariance")
    require_convergence("vif", fit, or_separation=True)
    if aliased := fit.estimates.aliased:
        raise DataError(
            f"The variance inflation is infinite, since the model has aliased columns: "
            f"{listing(aliased)}. Drop the terms that repeat others."
        )
    used = fit
    has_row_means = fit.family is not None or supplies(fit, Classifier)
    if fit.separated and has_row_means and supplies(fit, Differentiable):
        used = WorkingResiduals(fit, "vif").unseparated().fit
    if supplies(used, Regression):
        working = WorkingRegression.of(used, "vif")
        labels, columns = inflation(working)
        has_constant = working.constant is not None
    else:
        labels, columns = _from_covariance(model_based(used))
        has_constant = fit.blueprint.formula.has_constant
    notes = []
    if fit.estimates.terms and not has_constant:
        notes.append(
            "The model has no constant, so these also count the columns' means as overlap."
        )
    if any(len(term.key) > 1 for term in fit.blueprint.formula.terms):
        notes.append("An interaction overlaps with its parts by construction; center() lessens it.")
    if fit.blueprint.formula.smooths:
        notes.append("These count the overlap with the smooths, which have no row of their own.")
    if fit.separated:
        notes.append("The separated rows are left out, with the columns that only they determine.")
    frame = pd.DataFrame(columns, labels)
    return EstimateTable(frame, "Variance inflation factors:", [*notes, *fit.caveats])


def inflation(working: WorkingRegression) -> tuple[list[str], dict[str, Array]]:
    """The rows and columns of `vif` for a regression, from the root of its cross-products."""
    fit = working.fit
    root = fit.solution.root
    ones = working.constant
    centred = root.matrix
    inverse = root.inverse
    counted = root.kept.copy()
    if ones is not None:
        # One of the columns that add up to the constant stands for it, as an intercept would.
        shares = inverse @ ones
        spare = int((np.abs(shares) * norms(centred) > 1e-6 * np.abs(ones).max()).argmax())
        counted[spare] = False
        if not fit.blueprint.formula.intercept:
            inverse = inverse - np.outer(shares / shares[spare], inverse[spare])
        centred = centred - np.outer(ones, ones @ centred / (ones @ ones))
    terms = {x: own[counted[own]] for x, own in fit.blueprint.layout.columns.items()}
    return _factors(terms, centred, inverse)


def _from_covariance(fit: HasEstimates) -> tuple[list[str], dict[str, Array]]:
    """The same for any fit, from the covariance of all but its intercepts and ancillary ones."""
    require_convergence("vif", fit)
    estimates = fit.estimates
    terms = dict(estimates.terms) or {x: np.array([j]) for j, x in enumerate(estimates.labels)}
    smooths = joined([terms.pop(node.text) for node in fit.blueprint.formula.smooths])
    terms = {label: own[estimates.kept[own]] for label, own in terms.items()}
    root = estimates.root.copy()
    for piece in fit.blueprint.layout.pieces:
        if piece.factors and len(piece.full) == len(piece.factors) and not piece.numbers:
            # These dummies add up to the constant, so the first stands for it in each equation.
            cells = terms[piece.term.label].reshape(-1, piece.columns.size)
            root[cells[:, 1:]] -= root[cells[:, :1]]
            terms[piece.term.label] = cells[:, 1:].ravel()
    places = joined(list(terms.values()))
    if not root[places].any(axis=1).all():
        raise DataError("vif needs standard errors, which this fit lacks: see its notes.")
    # The smooths' coefficients are constrained, so their covariance has no inverse.
    given_smooths = beyond(root[smooths].T, root[places].T) if len(smooths) else root[places].T
    information = np.zeros((len(places), len(root)))
    information[:, places] = invert(np.linalg.qr(given_smooths).R).T
    return _factors(terms, information, root)


def _factors(
    terms: Mapping[str, IntArray], information: Array, covariance: Array
) -> tuple[list[str], dict[str, Array]]:
    """Each term's generalised variance over what it would be alone, from roots of both."""
    if not (terms := {label: own for label, own in terms.items() if len(own)}):
        raise DataError("The model has no terms, or only smooths, so none can be inflated.")
    df = np.array([len(own) for own in terms.values()])
    logs = np.array(
        [_log_volume(information[:, x]) + _log_volume(covariance[x].T) for x in terms.values()]
    )
    with np.errstate(over="ignore"):
        columns = {"vif": np.exp(2 * logs), "df": df, "se_factor": np.exp(logs / df)}
    return list(terms), columns


def _log_volume(columns: Array) -> float:
    sides = norms(columns) if columns.shape[1] == 1 else np.diag(np.linalg.qr(columns, mode="r"))
    return float(np.log(np.abs(sides)).sum())


def slope_table(given: object) -> Report:
    """The table of `correlations`, for a fit."""
    working = WorkingRegression.of(given, "correlations").settled()
    fit = working.fit
    layout = working.fit.blueprint.layout
    terms = [term for term in fit.blueprint.formula.terms if len(layout.columns[term.label])]
    if not fit.blueprint.formula.intercept or not terms:
        raise FormulaError("correlations needs a formula with an intercept and a predictor.")
    is_plain = supplies(fit, LeastSquares) and not fit.blueprint.formula.offsets
    linear = fit.solution if is_plain else least_squares(replace(working.observed, offset=None))
    own = np.concatenate([_own_slopes(working, term) for term in terms])
    adjusted = fit.estimates.values[1:]
    se = fit.estimates.se[1:]
    columns = {
        "correlation": _with_response(linear),
        "own_slope": own,
        "adjusted_slope": adjusted,
        "p_value": fit.estimates.coefficients.p_value[1:],
        # A slope that is zero but for rounding has no sign.
        "sign_change": (own * adjusted < 0) & ~(np.minimum(abs(own), abs(adjusted)) < 1e-9 * se),
    }
    frame = pd.DataFrame(columns, index=list(layout.names[1:]))
    notes = fit.sample.notes
    if changed := frame.index[frame["sign_change"]].tolist():
        notes.append(f"Adjusting for the other predictors changes the sign of {listing(changed)}.")
    if any(len(term.key) > 1 for term in terms):
        notes.append("A part of an interaction has its adjusted slope where the others are zero.")
    if not working.is_linear:
        notes.append(f"Slopes are on the {working.family.link.name} scale.")
    title = f"Response: {fit.model.response.label}"
    return EstimateTable(frame, title, [*notes, *fit.caveats])


def _with_response(solution: Solution) -> Array:
    """The correlation of each column but the intercept with the response."""
    vectors = np.column_stack((solution.root.matrix, solution.effects))
    ones = vectors[:, 0] / np.linalg.norm(vectors[:, 0])
    centred = vectors[:, 1:] - np.outer(ones, ones @ vectors[:, 1:])
    spreads = norms(centred)
    spreads[-1] = np.sqrt(spreads[-1] ** 2 + solution.rss)
    spreads[spreads <= ALIASED * norms(vectors[:, 1:])] = np.nan
    correlation: Array = centred[:, -1] @ centred[:, :-1] / (spreads[:-1] * spreads[-1])
    return correlation


def _own_slopes(working: WorkingRegression, term: Term) -> Array:
    """A term's coefficients in the model of the intercept, its lower-order terms and itself."""
    blueprint = working.fit.blueprint
    columns = blueprint.layout.columns
    others = blueprint.formula.terms if len(term.key) > 1 else ()
    parts = [columns[other.label] for other in others if other.key < term.key]
    used: IntArray = np.concatenate([[0], *parts, columns[term.label]])
    if working.is_linear:
        vectors = working.fit.solution.root.matrix[:, used]
        effects = working.fit.solution.effects[:, None]
        rotated, kept = triangularise(np.hstack((vectors, effects)), ALIASED * norms(vectors))
        rotated = rotated[: kept.sum()]
        coef = CholeskyFactor.of(rotated[:, :-1], kept).inverse @ rotated[:, -1]
    else:
        rows = working.observed
        search = firth if working.fit.is_penalised else irls
        optimum = search(replace(rows, design=rows.design.select(used)), working.family)
        assert optimum.solution is not None
        coef = optimum.coef
        kept = optimum.solution.root.kept & optimum.converged
    return np.where(kept, coef, np.nan)[-len(columns[term.label]) :]
