"""Tests of a fit's residuals: constant variance, linearity, independence and normality."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy

from formulae.analysis.working import WorkingRegression
from formulae.arguments import check_choice, whole_number
from formulae.core.covariance import Scores
from formulae.core.estimates import Estimates
from formulae.core.protocols import HasEstimates, LeastSquares, supplies
from formulae.errors import DataError
from formulae.formula.parser import parse_formula
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design, Strip
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference import serial
from formulae.numerics.inference.distributions import chi2_p_value, f_p_value
from formulae.numerics.linear.least_squares import least_squares
from formulae.report.hypothesis import HypothesisTest

SHAPIRO_ROWS = 5000  # Royston's p-values hold up to here

_ALTERNATIVES = {"greater": "positive", "less": "negative", "two-sided": "not zero"}


def breusch_pagan(
    fit: HasEstimates, on: str | None = None, *, studentize: bool = True
) -> HypothesisTest:
    """Test whether the noise varies with the predictors. lmtest's `bptest`.

    After a weighted fit, it tests whether the weights have made the variance constant.

    Parameters
    ----------
    fit
        A least-squares or Gaussian fit.
    on : str, optional
        What the variance may depend on: ``"fitted"``, or a formula such as ``"~ wt"``. By
        default, the model's terms.
    studentize : bool
        Use Koenker's statistic, which does not assume that the noise is normal.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fm.breusch_pagan(fit).figures
    'BP = 0.88072 on 2 DF, p-value = 0.6438'
    """
    working = WorkingRegression.of(fit, "breusch_pagan").gaussian().noisy()
    return breusch_pagan_of(working, on, studentize=studentize)


def breusch_pagan_of(
    working: WorkingRegression, on: str | None, *, studentize: bool
) -> HypothesisTest:
    """Regress the squared residuals on what their variance may depend on."""
    squares = working.pearson**2
    squares /= squares.mean()
    squares -= 1
    design = _with_constant(_variance_design(working, on))
    solution = least_squares(Rows(design, squares))
    if not (df := solution.root.rank - 1):
        raise DataError('The variance has nothing to depend on. Name columns with on="~ x".')
    explained = float(solution.effects @ solution.effects)
    total = float(squares @ squares)
    if total < 1e-20 * len(squares):
        raise DataError("The residuals are all of one size, so their variance cannot be tested.")
    statistic = len(squares) * explained / total if studentize else explained / 2
    title = "Studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    subject = {None: "the model's terms", "fitted": "the fitted values"}.get(on, on)
    lines = [f"Alternative: the variance depends on {subject}"]
    return HypothesisTest(title, lines, "BP", statistic, chi2_p_value(statistic, df), df=df)


def _variance_design(working: WorkingRegression, on: str | None) -> Design:
    fit = working.fit
    if on is None:
        return working.rows.design
    if on == "fitted":
        return Design.of(fit.mean(fit.sample.observations)[:, None])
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
    return Design((Strip(np.array([0])),), design.n_rows, 1).beside(design)


def reset(fit: HasEstimates, powers: int | Sequence[int] = (2, 3)) -> HypothesisTest:
    """Ramsey's RESET: do powers of the fitted values improve the fit? lmtest's `resettest`.

    A fit with a robust covariance gets Wald's test with that covariance. A GLM gets the score
    test for powers of its linear predictor, which also checks the link.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.reset(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).figures
    'RESET = 5.1315 on 2 and 28 DF, p-value = 0.01263'
    """
    exponents = [whole_number("powers", x, 2, 10) for x in np.ravel(powers).tolist()]
    return reset_of(WorkingRegression.of(fit, "reset").noisy(), exponents)


def reset_of(working: WorkingRegression, exponents: Sequence[int]) -> HypothesisTest:
    """Regress the residuals on the design and on powers of the linear predictor."""
    fit = working.fit
    rows = working.rows
    predictor = working.rows.design @ fit.solution.conditioned.coef
    size = np.abs(predictor).max()
    if working.constant is not None:
        predictor -= np.average(predictor, weights=working.observed.weights)
    spread = np.abs(predictor).max()
    predictor *= 1 / spread if spread > 1e-13 * size else 0
    # Products of the one vector, which the design multiplies out a block at a time.
    strips = [Strip(np.array([j]), (predictor,) * power) for j, power in enumerate(exponents)]
    powers = Design(tuple(strips), rows.n_rows, len(strips))
    rows = replace(rows, design=rows.design.beside(powers))
    solution = least_squares(rows)
    root = solution.root
    width = len(fit.estimates.coef)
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
    statistic = estimates.wald(np.eye(len(root.kept))[added]).statistic if scale else math.inf
    subject = "fitted values" if working.is_linear else "linear predictor"
    return HypothesisTest(
        "RESET test",
        [f"Alternative: the model lacks the {subject} to the power {listing(exponents)}"],
        "RESET",
        statistic,
        f_p_value(statistic, df, estimates.df),
        df=df,
        df_resid=estimates.df,
        notes=notes,
    )


def durbin_watson(
    fit: HasEstimates,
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
    fit
    alternative : {"greater", "less", "two-sided"}
        Whether the autocorrelation suspected is positive, negative or either.
    order : str, array or Series, optional
        What to sort the rows by, such as a column of dates. By default they stay as they are.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.durbin_watson(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).figures
    'DW = 1.2517, p-value = 0.0102'
    """
    check_choice("alternative", alternative, _ALTERNATIVES)
    return durbin_watson_of(WorkingRegression.of(fit, "durbin_watson").noisy(), alternative, order)


def durbin_watson_of(
    working: WorkingRegression, alternative: str, order: str | None
) -> HypothesisTest:
    """Compare the steps between successive residuals with the residuals themselves."""
    fit = working.fit
    sequence = np.arange(working.rows.n_rows) if order is None else _sorted_rows(fit, order)
    if fit.nobs < len(sequence):  # groups without trials
        sequence = sequence[working.observed.weigh(np.ones(1))[sequence] > 0]
    resid = working.pearson[sequence]
    steps = np.diff(resid)
    statistic = float(steps @ steps / (resid @ resid))
    smaller, larger = serial.tails(statistic, working.rows, working.root.inverse, sequence)
    p_values = {"greater": smaller, "less": larger, "two-sided": 2 * min(smaller, larger)}
    lines = [f"Alternative: the autocorrelation is {_ALTERNATIVES[alternative]}"]
    return HypothesisTest("Durbin-Watson test", lines, "DW", statistic, p_values[alternative])


def _sorted_rows(fit: HasEstimates, order: object) -> IntArray:
    sample = fit.sample
    expression, run = fit.blueprint.extra(sample.held_frame, order, "order")
    missing = expression.missing(run)
    if missing is not None and missing[sample.observations.positions].any():
        raise DataError("order= is missing in rows that the model uses.")
    return np.argsort(expression.numbers(run, sample.kept), kind="stable")


def normality(
    fit: HasEstimates, method: Literal["shapiro", "jarque_bera"] | None = None
) -> HypothesisTest:
    """Test whether the (weighted) residuals of a least-squares or Gaussian fit are normal.

    By default this is the Shapiro-Wilk test up to 5,000 rows, and the Jarque-Bera test above.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.normality(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()).figures
    'W = 0.94508, p-value = 0.1044'
    """
    check_choice("method", method, (None, "shapiro", "jarque_bera"))
    return normality_of(WorkingRegression.of(fit, "normality").gaussian().noisy(), method)


def normality_of(working: WorkingRegression, method: str | None) -> HypothesisTest:
    """Test the shape of the residuals' distribution."""
    resid = working.pearson
    skewness, kurtosis = shape(resid)
    lines = [f"Residuals have skewness {skewness:.3g} and excess kurtosis {kurtosis:.3g}"]
    if method == "jarque_bera" or (method is None and len(resid) > SHAPIRO_ROWS):
        statistic = len(resid) * (skewness**2 / 6 + kurtosis**2 / 24)
        p_value = chi2_p_value(statistic, 2)
        return HypothesisTest("Jarque-Bera normality test", lines, "JB", statistic, p_value, df=2)
    if not 3 <= len(resid) <= SHAPIRO_ROWS:
        raise DataError(
            f"The Shapiro-Wilk test takes 3 to {SHAPIRO_ROWS:,} rows, not {len(resid):,}. "
            'Use method="jarque_bera".'
        )
    statistic, p_value = scipy.stats.shapiro(resid / np.abs(resid).max())
    return HypothesisTest("Shapiro-Wilk normality test", lines, "W", statistic, p_value)


def shape(values: Array) -> tuple[float, float]:
    """The skewness and the excess kurtosis."""
    centred = values - values.mean()
    centred /= math.sqrt(centred @ centred / len(values)) or math.nan
    squares = centred * centred
    return float(squares @ centred) / len(values), float(squares @ squares) / len(values) - 3
