"""Tests of a fit's residuals: constant variance, linearity, independence and normality."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy

from formulae.analysis.working import WorkingResiduals
from formulae.arguments import check_choice, whole_number
from formulae.core.estimates import Estimates
from formulae.core.protocols import Differentiable, LeastSquares, supplies
from formulae.core.sandwiches import Scores
from formulae.design.groups import is_by_name
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.formula.parser import parse_expression, parse_formula
from formulae.formula.syntax import Chain
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference import serial
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.linear.least_squares import least_squares
from formulae.report.hypothesis import HypothesisTest

SHAPIRO_ROWS = 5000  # Royston's p-values hold up to here

_ROUNDING = 1e-10  # as a share of a typical residual
_ALTERNATIVES = {"greater": "positive", "less": "negative", "two-sided": "not zero"}


def breusch_pagan(
    fit: Differentiable, on: str | None = None, *, studentize: bool = True
) -> HypothesisTest:
    """Test whether the noise varies with the predictors. lmtest's `bptest`.

    After a weighted fit, it tests whether the weights have made the variance constant.

    Parameters
    ----------
    fit : Fit
        By least squares, or with a Gaussian family.
    on : str, optional
        What the variance may depend on: ``"fitted"``, or a formula such as ``"~ wt"``. By
        default, the model's terms.
    studentize : bool
        Use Koenker's statistic, which does not assume that the noise is normal.

    Returns
    -------
    HypothesisTest
        It has the `statistic` and the `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fm.breusch_pagan(fit).figures
    'BP = 0.88072 on 2 DF, p-value = 0.6438'
    """
    working = WorkingResiduals.of(fit, "breusch_pagan").gaussian().noisy()
    return breusch_pagan_of(working, on, studentize=studentize)


def breusch_pagan_of(
    working: WorkingResiduals, on: str | None, *, studentize: bool
) -> HypothesisTest:
    """Regress the squared residuals on what their variance may depend on."""
    nobs = working.fit.nobs
    squares = working.pearson**2 * (nobs / working.pearson_chi2) - 1
    rows = Rows(_with_constant(_variance_design(working, on)), squares, working.rows.frequencies)
    solution = least_squares(rows)
    if not (df := solution.root.rank - 1):
        raise DataError('The variance has nothing to depend on. Name columns with on="~ x".')
    explained = float(solution.effects @ solution.effects)
    total = float(rows.weigh(squares) @ squares)
    if total < _ROUNDING**2 * nobs:
        raise DataError("The residuals are all of one size, so their variance cannot be tested.")
    statistic = nobs * explained / total if studentize else explained / 2
    title = "Studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    subject = {None: "the model's terms", "fitted": "the fitted values"}.get(on, on)
    lines = [f"Alternative: the variance depends on {subject}"]
    p_value = chi2_p_value(statistic, df)
    return HypothesisTest(title, lines, "BP", statistic, p_value, df=df, notes=working.notes)


def glejser_of(working: WorkingResiduals) -> HypothesisTest:
    """Regress the absolute residuals on the fitted values.

    Unlike the squares, they are not swamped by a few large ones. Taking off the residual times the
    mean sign keeps the test valid under skewed noise (Machado and Santos Silva; Im).
    """
    rows = working.rows
    resid = working.pearson
    rounding = _ROUNDING * math.sqrt(working.pearson_chi2 / rows.nobs)
    signs = (resid > rounding).view(np.int8) - (resid < -rounding).view(np.int8)
    sizes = np.abs(resid) - np.average(signs, weights=rows.frequencies) * resid
    sizes -= np.average(sizes, weights=rows.frequencies)
    fitted = _centred_fitted(working)
    squares = float(rows.repeat(sizes) @ sizes) * float(rows.repeat(fitted) @ fitted)
    if not squares:
        raise DataError("The fitted values are all the same, so no variance can follow them.")
    statistic = rows.nobs * float(rows.repeat(sizes) @ fitted) ** 2 / squares
    return HypothesisTest("Glejser test", [], "LM", statistic, chi2_p_value(statistic, 1), df=1)


def _centred_fitted(working: WorkingResiduals) -> Array:
    """The fitted values on a unit scale; zeros if they differ only by rounding."""
    fitted = working.fit.mean(working.fit.sample.observations)
    spread = np.ptp(fitted)
    scale = 1 / spread if spread > 1e-13 * np.abs(fitted).max() else 0
    centred: Array = (fitted - np.average(fitted, weights=working.rows.frequencies)) * scale
    return centred


def _variance_design(working: WorkingResiduals, on: str | None) -> Design:
    fit = working.fit
    if on is None:
        return working.rows.design
    if on == "fitted":
        return Design.of(_centred_fitted(working)[:, None])
    left, right = parse_formula(on if "~" in on else f"~ {on}")
    if left is not None:
        raise ValueError(f'on= has no response. Write "~ {right.text}".')
    formula = f"{fit.model.response.label} ~ {right.text}"
    other = fit.sample.with_formula(formula).announce()
    if not np.array_equal(other.observations.positions, fit.sample.observations.positions):
        if not np.isin(fit.sample.observations.positions, other.observations.positions).all():
            raise DataError(f"on={on!r} is missing in rows that the model uses.")
        other = fit.sample.with_formula(formula, same_rows=True)
    return other.observations.rows.design


def _with_constant(design: Design) -> Design:
    if design.intercept is not None:
        return design
    return Design((Subterm(np.array([0])),), design.n_rows, 1).beside(design)


def reset(fit: Differentiable, powers: int | Sequence[int] = (2, 3)) -> HypothesisTest:
    """Ramsey's RESET: do powers of the fitted values improve the fit? lmtest's `resettest`.

    A fit with a robust covariance gets Wald's test with that covariance. A GLM gets the score
    test for powers of its linear predictor, which also checks the link.

    Parameters
    ----------
    fit : Fit
        By least squares, or a GLM or a GAM.
    powers : int or sequence of int
        From 2 to 10.

    Returns
    -------
    HypothesisTest
        It has the `statistic` and the `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.reset(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).figures
    'RESET = 5.1315 on 2 and 28 DF, p-value = 0.01263'
    """
    exponents = [whole_number("powers", x, 2, 10) for x in np.ravel(powers).tolist()]
    return reset_of(WorkingResiduals.of(fit, "reset").noisy(), exponents)


def reset_of(working: WorkingResiduals, exponents: Sequence[int]) -> HypothesisTest:
    """Regress the residuals on the design and on powers of the linear predictor."""
    fit = working.fit
    rows = working.rows
    predictor = working.predictor
    size = np.abs(predictor).max()
    if working.constant is not None:
        predictor -= np.average(predictor, weights=working.observed.weights)
    spread = np.abs(predictor).max()
    predictor *= 1 / spread if spread > 1e-13 * size else 0
    # Products of the one vector, which the design multiplies out a block at a time.
    subterms = [Subterm(np.array([j]), (predictor,) * power) for j, power in enumerate(exponents)]
    powers = Design(tuple(subterms), rows.n_rows, len(subterms))
    rows = replace(rows, design=rows.design.beside(powers))
    solution = least_squares(rows)
    root = solution.root
    width = working.rows.design.n_columns
    added = width + root.kept[width:].nonzero()[0]
    df = len(added)
    df_resid = fit.nobs - root.rank
    if not df or not df_resid:
        cause = "too few rows" if df else "too few distinct fitted values to show a curve"
        raise DataError(f"RESET has nothing to test: the model has {cause}.")

    scale = 1.0 if working.is_dispersion_known else math.sqrt(solution.rss / df_resid)
    df_tests = math.inf if working.is_dispersion_known else df_resid
    classical = Estimates((), solution.coef, root.inverse, scale, df_tests, root.kept)

    def residuals(part: Rows) -> Rows:
        left = rows.response - rows.design @ solution.coef
        return replace(rows, response=left, groups=part.groups)

    is_linear = supplies(fit, LeastSquares)
    estimates, notes = fit.covariance.robust(
        classical, fit.sample, Scores(residuals, is_linear=is_linear)
    )
    test = estimates.wald(np.eye(len(root.kept))[added])
    test = test if scale else test._replace(statistic=math.inf)
    subject = "fitted values" if working.is_linear else "linear predictor"
    return HypothesisTest(
        "RESET test",
        [f"Alternative: the model lacks the {subject} to the power {listing(exponents)}"],
        "RESET",
        test.statistic,
        test.p_value,
        df=df,
        df_resid=estimates.df,
        notes=list(dict.fromkeys([*notes, *working.notes])),
    )


def durbin_watson(
    fit: Differentiable,
    alternative: Literal["greater", "less", "two-sided"] = "greater",
    *,
    order: str | None = None,
) -> HypothesisTest:
    """Test whether successive residuals are correlated. lmtest's `dwtest`.

    The statistic is near 2 if they are not, and smaller if they are alike. The p-value is exact
    below 100 rows, and from the statistic's exact mean and variance above. Weighted fits and GLMs
    are tested on their Pearson residuals, which for a GLM is an approximation.

    Parameters
    ----------
    fit : Fit
        By least squares, or a GLM or a GAM.
    alternative : {"greater", "less", "two-sided"}
        Whether the autocorrelation suspected is positive, negative or either.
    order : str, array or Series, optional
        What to sort the rows by, such as a column of dates; ``"year + month"`` sorts by the first
        and then by the second. By default they stay as they are.

    Returns
    -------
    HypothesisTest
        It has the `statistic` and the `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.durbin_watson(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).figures
    'DW = 1.2517, p-value = 0.0102'
    """
    check_choice("alternative", alternative, _ALTERNATIVES)
    return durbin_watson_of(WorkingResiduals.of(fit, "durbin_watson").noisy(), alternative, order)


def durbin_watson_of(
    working: WorkingResiduals, alternative: str, order: str | None
) -> HypothesisTest:
    """Compare the steps between successive residuals with the residuals themselves."""
    fit = working.fit
    sequence = np.arange(working.rows.n_rows) if order is None else _sorted_rows(fit, order)
    if not working.frequencies.all():
        sequence = sequence[working.frequencies[sequence] > 0]
    steps = np.diff(working.pearson[sequence])
    statistic = float(steps @ steps / working.pearson_chi2)
    smaller, larger = serial.tails(statistic, working.rows, working.fitted_span, sequence)
    p_values = {"greater": smaller, "less": larger, "two-sided": 2 * min(smaller, larger)}
    lines = [f"Alternative: the autocorrelation is {_ALTERNATIVES[alternative]}"]
    p_value = p_values[alternative]
    return HypothesisTest(
        "Durbin-Watson test", lines, "DW", statistic, p_value, notes=working.notes
    )


def _sorted_rows(fit: Differentiable, order: object) -> IntArray:
    sample = fit.sample
    keys = []
    for key in _sort_keys(sample, order):
        expression, run = fit.blueprint.extra(sample.held_frame, key, "order")
        missing = expression.missing(run)
        if missing is not None and missing[sample.observations.positions].any():
            raise DataError("order= is missing in rows that the model uses.")
        keys.append(expression.numbers(run, sample.kept))
    return np.lexsort(keys[::-1])


def _sort_keys(sample: Sample, order: object) -> Sequence[object]:
    """Each column of a list such as `year + month`, whose sum would mix up the rows."""
    if isinstance(order, list | tuple) and is_by_name(order):
        return order
    if not isinstance(order, str):
        return [order]
    whole = parse_expression(sample.available.spelt(order).strip().removeprefix("~"))
    is_list = isinstance(whole, Chain) and set(whole.operators) <= {"+", ":"}
    # A part that is scaled, as in year + month / 12, makes a time on purpose.
    if is_list and not any(isinstance(part, Chain) for part in whole.children):
        return [part.text for part in whole.children if part.columns(sample.available)]
    return [whole.text]


def normality(
    fit: Differentiable, method: Literal["shapiro", "jarque_bera"] | None = None
) -> HypothesisTest:
    """Test whether the (weighted) residuals of a least-squares or Gaussian fit are normal.

    Parameters
    ----------
    fit : Fit
        By least squares, or with a Gaussian family.
    method : {"shapiro", "jarque_bera"}, optional
        By default the Shapiro-Wilk test up to 5,000 rows, and the Jarque-Bera test above.

    Returns
    -------
    HypothesisTest
        It has the `statistic` and the `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.normality(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).figures
    'W = 0.94508, p-value = 0.1044'
    """
    check_choice("method", method, (None, "shapiro", "jarque_bera"))
    return normality_of(WorkingResiduals.of(fit, "normality").gaussian().noisy(), method)


def normality_of(working: WorkingResiduals, method: str | None) -> HypothesisTest:
    """Test the shape of the residuals' distribution."""
    nobs = working.fit.nobs
    notes = working.notes
    skewness, kurtosis = shape(working)
    lines = [f"Residuals have skewness {skewness:.3g} and excess kurtosis {kurtosis:.3g}"]
    if method == "jarque_bera" or (method is None and nobs > SHAPIRO_ROWS):
        statistic = nobs * (skewness**2 / 6 + kurtosis**2 / 24)
        p_value = chi2_p_value(statistic, 2)
        title = "Jarque-Bera normality test"
        return HypothesisTest(title, lines, "JB", statistic, p_value, df=2, notes=notes)
    if not 3 <= nobs <= SHAPIRO_ROWS:
        raise DataError(
            f"The Shapiro-Wilk test takes 3 to {SHAPIRO_ROWS:,} rows, not {nobs:,}. "
            'Use method="jarque_bera".'
        )
    resid = working.pearson.repeat(working.frequencies)
    statistic, p_value = scipy.stats.shapiro(resid / np.abs(resid).max())
    title = "Shapiro-Wilk normality test"
    return HypothesisTest(title, lines, "W", statistic, p_value, notes=notes)


def shape(working: WorkingResiduals) -> tuple[float, float]:
    """The skewness and the excess kurtosis of the residuals."""
    rows = working.rows
    nobs = rows.nobs
    centred = working.pearson - np.average(working.pearson, weights=rows.frequencies)
    centred /= math.sqrt(rows.repeat(centred) @ centred / nobs) or math.nan
    squares = centred * centred
    counted = rows.repeat(squares)
    return float(counted @ centred) / nobs, float(counted @ squares) / nobs - 3
