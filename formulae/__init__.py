"""Statistical models from formulas, with R's numbers and tables.

>>> import formulae as fm
>>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
>>> round(fit.rsquared, 4)
0.7528
"""

from typing import TYPE_CHECKING

from formulae import datasets
from formulae.analysis.anova import anova
from formulae.analysis.bootstrap import bootstrap
from formulae.analysis.checks.collinearity import correlations, vif
from formulae.analysis.checks.diagnose import diagnose
from formulae.analysis.checks.outliers import outliers
from formulae.analysis.checks.residuals import breusch_pagan, durbin_watson, normality, reset
from formulae.analysis.comparison import compare
from formulae.analysis.means.emmeans import emmeans
from formulae.analysis.regression_table import regression_table
from formulae.analysis.selection.single_terms import add1, drop1
from formulae.analysis.selection.stepwise import step
from formulae.analysis.selection.subsets import best_subsets
from formulae.analysis.validation.cross_validation import cross_validate
from formulae.backends.additive.model import gam
from formulae.backends.bayes import bayes_ols
from formulae.backends.clustering.elbow import elbow
from formulae.backends.clustering.hclust import hclust
from formulae.backends.clustering.kmeans import kmeans
from formulae.backends.learners.boosting import boosting
from formulae.backends.learners.forest import bagging, forest
from formulae.backends.learners.knn import knn
from formulae.backends.learners.neural_net import neural_net
from formulae.backends.learners.svm import svm
from formulae.backends.learners.tree import tree
from formulae.backends.likelihood.model import glm, logit, poisson, probit
from formulae.backends.likelihood.multinomial import mnlogit
from formulae.backends.likelihood.negative_binomial import negativebinomial
from formulae.backends.linear import ols, wls
from formulae.backends.local.kernel_ridge import kernel_ridge
from formulae.backends.local.kernel_smooth import kernel_smooth
from formulae.backends.local.loess import loess
from formulae.backends.nonlinear.model import nls
from formulae.backends.registry import fit, register_backend
from formulae.backends.saving.files import load
from formulae.backends.shrinkage.constructors import elastic_net, lasso, ridge
from formulae.design.functions import register_transform
from formulae.design.matrix import design_matrix
from formulae.errors import (
    DataError,
    ExtrapolationWarning,
    FormulaError,
    HierarchyWarning,
    ModelWarning,
)

if TYPE_CHECKING:
    from formulae.analysis.estimator import Estimator

__all__ = [
    "DataError",
    "Estimator",
    "ExtrapolationWarning",
    "FormulaError",
    "HierarchyWarning",
    "ModelWarning",
    "add1",
    "anova",
    "bagging",
    "bayes_ols",
    "best_subsets",
    "boosting",
    "bootstrap",
    "breusch_pagan",
    "compare",
    "correlations",
    "cross_validate",
    "datasets",
    "design_matrix",
    "diagnose",
    "drop1",
    "durbin_watson",
    "elastic_net",
    "elbow",
    "emmeans",
    "fit",
    "forest",
    "gam",
    "glm",
    "hclust",
    "kernel_ridge",
    "kernel_smooth",
    "kmeans",
    "knn",
    "lasso",
    "load",
    "loess",
    "logit",
    "mnlogit",
    "negativebinomial",
    "neural_net",
    "nls",
    "normality",
    "ols",
    "outliers",
    "poisson",
    "probit",
    "register_backend",
    "register_transform",
    "regression_table",
    "reset",
    "ridge",
    "step",
    "svm",
    "tree",
    "vif",
    "wls",
]


def __getattr__(name: str) -> "type[Estimator]":
    """`Estimator` is loaded on first use, since it imports scikit-learn."""
    if name != "Estimator":
        raise AttributeError(f"module 'formulae' has no attribute {name!r}")
    from formulae.analysis.estimator import Estimator

    return Estimator
