"""`correlations`, which fits a model by whichever back end the formula calls for."""

from typing import Any

from formulae.analysis.checks.collinearity import slope_table
from formulae.core.protocols import Fitted
from formulae.registry import fit
from formulae.report import Report


def correlations(formula: str | Fitted, data: Any = None, **options: Any) -> Report:
    """Set each predictor's own slope beside its slope adjusted for the others.

    Parameters
    ----------
    formula : str, or a least-squares fit or a GLM
    data : frame or dict of columns
        Goes with a formula.
    **options
        As for `fit`, such as ``weights=`` or ``backend="poisson"``. Any other is a `TypeError`.

    Returns
    -------
    Report
        Its `frame` has a row for each coefficient: the column's `correlation` with the response,
        its `own_slope` in a model of that term alone (with its parts, for an interaction), its
        `adjusted_slope` in the whole model with that one's `p_value`, and `sign_change`.

    Examples
    --------
    >>> import formulae as fm
    >>> table = fm.correlations("Sepal.Length ~ Sepal.Width + Species", fm.datasets.load("iris"))
    >>> table.frame[["own_slope", "adjusted_slope", "sign_change"]].round(2)
                           own_slope  adjusted_slope  sign_change
    Sepal.Width                -0.22            0.80         True
    Species[T.versicolor]       0.93            1.46        False
    Species[T.virginica]        1.58            1.95        False
    """
    if not isinstance(formula, str) and (data is not None or options):
        raise TypeError("correlations takes a formula with its data, or a fit alone.")
    return slope_table(fit(formula, data, **options) if isinstance(formula, str) else formula)
