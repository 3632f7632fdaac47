"""The three back ends, which differ only in the lasso's share of the penalty."""

from dataclasses import replace
from typing import Any

import numpy as np

from formulae.backends.multinomial import with_classes
from formulae.backends.shrinkage.model import ShrinkageModel
from formulae.backends.shrinkage.options import (
    FamilyName,
    Penalties,
    PenaltyOptions,
    Rule,
    Unpenalised,
)
from formulae.design.blueprint import with_option
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.sample import Sample


def lasso(
    formula: str,
    data: Any,
    *,
    penalty: Penalties = None,
    family: FamilyName = "gaussian",
    unpenalised: Unpenalised = (),
    rule: Rule = "min",
    folds: Any = 10,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> ShrinkageModel:
    """The lasso, whose L1 penalty shrinks the coefficients and sets some to exactly zero.

    It minimises ``deviance / 2n + penalty * sum(abs(b))``, where b are the coefficients of columns
    standardised with divisor n; those of a spline or of `rbf` share one scale. The intercept is
    free, and results are in the data's units.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `ols`. Only the weights' ratios matter.
    penalty : float or sequence of float, optional
        glmnet's lambda. Cross-validation chooses among several, by default a path of 100 or more.
    family : {"gaussian", "binomial", "poisson", "multinomial"}
        A multinomial model has coefficients for every class, as in glmnet.
    unpenalised : str or sequence of str
        Terms, or single coefficients, that are not shrunk and so always stay in the model.
    rule : {"min", "1se"}
        Choose the least cross-validated error, or the largest penalty within one standard error
        of it.
    folds : int, "loo", str, array or Series
        A number of random folds; "loo" to leave out one row at a time; or each row's fold, as a
        column's name or as labels.
    seed : int
        For the random folds.
    progress : bool
        Whether slow work shows a progress bar.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.lasso("mpg ~ wt + hp + drat", fm.datasets.load("mtcars"), penalty=2).fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': 30.578, 'wt': -2.626, 'hp': -0.014, 'drat': 0.0}
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    sample, folds = _prepared("lasso", sample, family, folds)
    tuning = PenaltyOptions.checked(penalty, 1.0, rule, folds, seed, unpenalised)
    return ShrinkageModel("lasso", sample, family, tuning, progress)


def ridge(
    formula: str,
    data: Any,
    *,
    penalty: Penalties = None,
    family: FamilyName = "gaussian",
    unpenalised: Unpenalised = (),
    rule: Rule = "min",
    folds: Any = 10,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> ShrinkageModel:
    """Ridge regression, which shrinks all coefficients and shares an effect among related columns.

    It minimises ``deviance / 2n + penalty * sum(b**2) / 2``. The parameters are those of `lasso`.

    Parameters
    ----------
    formula, data, penalty, family, unpenalised, rule, folds, seed, progress
        As for `lasso`.
    weights, freq_weights, missing, hierarchy, functions
        As for `lasso`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ridge("mpg ~ wt + hp", fm.datasets.load("mtcars"), penalty=0.5).fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': 32.922, 'wt': -2.68, 'hp': -0.029}
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    sample, folds = _prepared("ridge", sample, family, folds)
    tuning = PenaltyOptions.checked(penalty, 0.0, rule, folds, seed, unpenalised)
    return ShrinkageModel("ridge", sample, family, tuning, progress)


def elastic_net(
    formula: str,
    data: Any,
    *,
    penalty: Penalties = None,
    l1_ratio: float = 0.5,
    family: FamilyName = "gaussian",
    unpenalised: Unpenalised = (),
    rule: Rule = "min",
    folds: Any = 10,
    seed: int = 0,
    progress: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> ShrinkageModel:
    """The elastic net, which drops columns as the lasso does but keeps correlated ones together.

    It minimises ``deviance / 2n + penalty * sum(l1_ratio * abs(b) + (1 - l1_ratio) * b**2 / 2)``.

    Parameters
    ----------
    formula, data, penalty, family, unpenalised, rule, folds, seed, progress
        As for `lasso`.
    l1_ratio : float
        From 0, for ridge, to 1, for the lasso.
    weights, freq_weights, missing, hierarchy, functions
        As for `lasso`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fm.elastic_net("am ~ wt + hp + drat", cars, family="binomial", penalty=0.2).fit().selected
    ['wt', 'drat']
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    sample, folds = _prepared("elastic_net", sample, family, folds)
    tuning = PenaltyOptions.checked(penalty, l1_ratio, rule, folds, seed, unpenalised)
    return ShrinkageModel("elastic_net", sample, family, tuning, progress)


def _prepared(backend: str, sample: Sample, family: str, folds: Any) -> tuple[Sample, int | str]:
    """Folds that are given row by row become a column, so that they follow their rows."""
    if family == "multinomial":
        sample = with_classes(backend, sample)
    if not np.ndim(folds):
        return sample, folds
    frame, column = with_option(sample.held_frame, folds, "folds")
    return replace(sample, frame=frame), column
