"""Statistical models from formulas, with R's numbers and tables.

>>> import formulae as fm
>>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
>>> round(fit.rsquared, 4)
0.7528
"""

from formulae import datasets
from formulae.analysis.anova import anova
from formulae.backends.linear import ols, wls
from formulae.backends.registry import fit, register_backend
from formulae.design.functions import register_transform
from formulae.design.matrix import design_matrix
from formulae.errors import (
    DataError,
    ExtrapolationWarning,
    FormulaError,
    HierarchyWarning,
    ModelWarning,
)

__all__ = [
    "DataError",
    "ExtrapolationWarning",
    "FormulaError",
    "HierarchyWarning",
    "ModelWarning",
    "anova",
    "datasets",
    "design_matrix",
    "fit",
    "ols",
    "register_backend",
    "register_transform",
    "wls",
]
