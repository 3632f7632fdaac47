"""Wald tests of linear hypotheses about a fit's coefficients."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.coefficients import inference_table
from formulae.analysis.constraints import Constraints
from formulae.core.estimates import Estimates, depends_on
from formulae.core.protocols import HasEstimates
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.linear.triangular import norms, triangularise
from formulae.report import Notes, Report
from formulae.report.hypothesis import HypothesisTest


def t_test(fit: HasEstimates, hypotheses: Any, alpha: float = 0.05) -> Report:
    """Test linear hypotheses about the coefficients one by one, with this fit's covariance.

    Parameters
    ----------
    hypotheses : str, list of str, dict, matrix, or tuple of a matrix and constants
        Equations in the coefficients' names, such as ``"wt = hp, C(cyl)[T.6] = -2"``.
        Without ``=``, the right side is zero.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.

    Returns
    -------
    Report
        Its `frame` has the columns of `tidy`. The `estimate` is that of the left side, once all
        the coefficients have been moved there.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fit.t_test("wt = hp").frame[["estimate", "se", "statistic"]].round(3)
                 estimate     se  statistic
    wt - hp = 0    -3.846  0.639     -6.022
    """
    constraints = Constraints.of(hypotheses, fit.estimates.labels)
    notes = [*_aliasing_notes(fit.estimates, constraints), *fit.caveats]
    found = fit.estimates.linear(constraints.matrix, constraints.constants)
    labels = constraints.labels
    blocks = inference_table(labels, found, "Linear hypotheses:"), Notes(notes)
    return Report(blocks, partial(pd.DataFrame, found.table(alpha), labels))


def f_test(fit: HasEstimates, hypotheses: Any) -> HypothesisTest:
    """Test that linear hypotheses all hold, with this fit's covariance. car's `linearHypothesis`.

    Parameters
    ----------
    hypotheses
        As for `t_test`.

    Returns
    -------
    HypothesisTest
        It has the F `statistic`, its `df` and `df_resid`, and the `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> fit.f_test("wt = 0, hp = 0")
    Linear hypothesis test
    wt = 0 and hp = 0
    F = 69.211 on 2 and 29 DF, p-value = 9.109e-12
    """
    constraints = Constraints.of(hypotheses, fit.estimates.labels)
    notes = _aliasing_notes(fit.estimates, constraints)
    needed = _independent(constraints.matrix)
    if not needed.all():
        equations = np.column_stack((constraints.matrix, constraints.constants))
        if _independent(equations).sum() > needed.sum():
            raise ValueError(f"These contradict each other: {listing(constraints.labels)}.")
        notes.append("Hypotheses that follow from the others add no degrees of freedom.")

    test = fit.estimates.wald(constraints.matrix[needed], constraints.constants[needed])
    if fit.estimates.lacks_error(constraints.matrix).any():
        notes.append("There is no test, since a hypothesis involves what has no standard error.")
        warn(notes[-1])
    elif np.isnan(test.statistic):
        raise DataError(
            "These hypotheses cannot be tested together, since their covariance is singular or "
            "unknown. With clustered errors, test fewer hypotheses than there are groups."
        )
    elif np.isinf(test.df_resid):
        chi2 = test.statistic * test.df
        notes.append(f"This is Wald's test: chi-squared = {chi2:.5g} on {test.df} DF.")
    return HypothesisTest(
        "Linear hypothesis test",
        [listing(constraints.labels, most=20)],
        "F",
        test.statistic,
        test.p_value,
        df=test.df,
        df_resid=test.df_resid,
        notes=[*notes, *fit.caveats],
    )


def _aliasing_notes(estimates: Estimates, constraints: Constraints) -> list[str]:
    """Refuse a hypothesis about an aliased column, and note any that depends on its being zero."""
    matrix = constraints.matrix
    if (direction := estimates.null_direction) is None:
        return []
    arbitrary = depends_on(matrix, direction)
    if (refused := arbitrary & matrix[:, ~estimates.kept].any(axis=1)).any():
        raise DataError(
            f"The data cannot test {constraints.labels[refused.argmax()]}, since the model has "
            f"aliased columns: {listing(estimates.aliased)}."
        )
    is_held = (np.abs(matrix[arbitrary] @ direction) > 1).any()
    return [f"As in the summary, {listing(estimates.aliased)} is held at zero."] if is_held else []


def _independent(matrix: Array) -> BoolArray:
    """The rows that do not follow from those before them, whatever the columns' units."""
    used = matrix[:, matrix.any(axis=0)]
    scaled = (used / norms(used)).T
    return triangularise(scaled, 1e-12 * norms(scaled))[1]
