"""Classifiers by Bayes' rule, from a normal distribution for each class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from formulae.backends.multinomial import checked_classes, with_classes
from formulae.backends.multivariate.classifier_fit import (
    UNSEEN_SHARE,
    ClassifierFit,
    LDAFit,
    NaiveBayesFit,
)
from formulae.backends.multivariate.shared import ScatterModel
from formulae.core.centring import choose_centring
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.rows import RowSource
from formulae.numerics.likelihood.multinomial import class_totals
from formulae.numerics.linear.centring import UNCENTRED
from formulae.numerics.linear.components import Scatter, grouped_moments
from formulae.numerics.linear.triangular import CholeskyFactor, cholesky

Prior: TypeAlias = Mapping[Any, float] | Sequence[float] | None

MAX_CLASSES = 1_000
_COLLINEAR = 1e-6  # the share of a column's spread below which cross-products cannot resolve it


def lda(
    formula: str,
    data: Any,
    *,
    prior: Prior = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "DiscriminantModel":
    """Linear discriminant analysis: normal classes with one covariance. R's `MASS::lda`.

    Parameters
    ----------
    formula, data, freq_weights, missing, hierarchy, functions
        As for `mnlogit`.
    prior : dict or list of float, optional
        The probability of each class; by default, its share of the rows.
    weights : str, array or Series, optional
        They weight the rows in every mean and covariance. Only their ratios matter.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.lda("Species ~ .", fm.datasets.load("iris")).fit()
    >>> fit.explained.round(4).tolist()
    [0.9912, 0.0088]
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return DiscriminantModel("lda", with_classes("lda", sample), prior)


def qda(
    formula: str,
    data: Any,
    *,
    prior: Prior = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "DiscriminantModel":
    """Quadratic discriminant analysis: normal classes, each with its covariance. `MASS::qda`.

    Parameters
    ----------
    formula, data, prior, weights, freq_weights, missing, hierarchy, functions
        As for `lda`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.qda("Species ~ Petal.Width", fm.datasets.load("iris")).fit()
    >>> fit.predict({"Petal.Width": [1.4]}, kind="class").tolist()
    ['versicolor']
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return DiscriminantModel("qda", with_classes("qda", sample), prior)


def naive_bayes(
    formula: str,
    data: Any,
    *,
    prior: Prior = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "NaiveBayesModel":
    """Naive Bayes, for predictors that are independent within each class. R's `e1071::naiveBayes`.

    A number is normal in each class, and a factor has each class's shares of its levels.

    Parameters
    ----------
    formula, data, prior, weights, freq_weights, missing, hierarchy, functions
        As for `lda`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.naive_bayes("Species ~ Petal.Width", fm.datasets.load("iris")).fit()
    >>> fit.sds["Petal.Width"].round(3).tolist()
    [0.105, 0.198, 0.275]
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return NaiveBayesModel("naive_bayes", with_classes("naive_bayes", sample), prior)


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierModel(ScatterModel):
    """A model of the columns in each class. Any `prior` is kept as pairs of class and share."""

    prior: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        classes = checked_classes(self)
        if len(classes) > MAX_CLASSES:
            raise DataError(
                f"`{self.response.label}` has {len(classes):,} classes, and the limit is "
                f"{MAX_CLASSES:,}. Merge rare classes or, for a number, use fm.ols."
            )
        if (given := self.prior) is None:
            return
        if isinstance(given, Mapping | pd.Series) or np.ndim(given) == 2:
            named = dict(given)
            given = [named.get(label, 0) for label in classes]
        shares = np.asarray(given, float)
        if shares.shape != (len(classes),) or shares.min() <= 0 or not abs(shares.sum() - 1) < 1e-5:
            raise ValueError(
                f"prior= takes a positive probability for each of {listing(map(repr, classes))}, "
                "and they must add up to 1."
            )
        object.__setattr__(self, "prior", tuple(zip(classes, shares.tolist(), strict=True)))

    @property
    def settings(self) -> dict[str, str]:
        return ({"prior": str(dict(self.prior))} if self.prior else {}) | super().settings

    def scatters(self, rows: RowSource) -> tuple[list[Scatter], Scatter, Array]:
        """The scatter of each class and of all the rows, and the classes' prior probabilities."""
        rows = rows.map(lambda own: replace(own, groups=own.response.astype(np.intp)))
        found = grouped_moments(rows, self.columns, len(checked_classes(self)))
        counts = np.array([each.total_weight for each in found])
        prior = np.array([share for _, share in self.prior]) if self.prior else counts
        sizes = counts
        if self.sample.blueprint.weights is not None:
            sizes = rows.total(
                lambda x: class_totals(len(found), replace(x, weights=x.frequencies))
            )
        whole = Scatter.of(reduce(add, found), sizes.sum())
        return list(map(Scatter.of, found, sizes)), whole, prior / prior.sum()

    def root(self, products: Array, df: float, used: BoolArray, where: str, instead: str) -> Array:
        """A root of the inverse of a covariance of the `used` columns. Refuses a singular one."""
        factor = _factor(products * np.outer(used, used))
        if (lost := used & ~factor.kept).any():
            raise DataError(
                f"Within {where}, these are constant or a combination of earlier columns: "
                f"{self.named(lost)}. Drop them, or use {instead}."
            )
        return factor.inverse * math.sqrt(df)

    @property
    def class_names(self) -> list[str]:
        """Each class, for a message."""
        return [f"`{self.response.label}` = {label!r}" for label in checked_classes(self)]


def _factor(products: Array) -> CholeskyFactor:
    return CholeskyFactor.of(*cholesky(products, _COLLINEAR * np.sqrt(products.diagonal())))


@dataclass(frozen=True, eq=False, repr=False)
class DiscriminantModel(ClassifierModel):
    """A linear or quadratic discriminant analysis that has not been fitted yet."""

    def fit(self) -> ClassifierFit:
        """Estimate the classes' means and covariances, in one pass over the rows."""
        has_intercept = self.sample.blueprint.formula.intercept
        centring = choose_centring(self.sample.rows) if has_intercept else UNCENTRED
        classes, whole, prior = self.scatters(centring.source(self.sample.rows))
        remarks = self.remarks_on(whole)
        used = _factor(whole.products[:-1, :-1]).kept
        if (aliased := ~used & (whole.sd > 0)).any():
            remarks += (f"A combination of earlier columns, so left out: {self.named(aliased)}.",)
            warn(remarks[-1])
        centres = np.array([each.mean[:-1] for each in classes])
        if self.backend == "lda":
            pooled = np.sum([each.products[:-1, :-1] for each in classes], axis=0)
            root = self.root(pooled, whole.divisor(len(classes)), used, "every class", "fm.tree")
            return LDAFit(self, prior, centres, root[None], centring, remarks=remarks)
        roots = [
            self.root(each.products[:-1, :-1], each.divisor(), used, name, "fm.lda")
            for each, name in zip(classes, self.class_names, strict=True)
        ]
        return ClassifierFit(self, prior, centres, np.array(roots), centring, remarks=remarks)


@dataclass(frozen=True, eq=False, repr=False)
class NaiveBayesModel(ClassifierModel):
    """A naive Bayes classifier that has not been fitted yet."""

    @property
    def factors(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each term that is one factor."""
        blueprint = self.sample.blueprint
        alone = (term.label for term in blueprint.formula.terms if len(term.variables) == 1)
        return {x: levels for x in alone if (levels := blueprint.variables[x].levels)}

    @property
    def columns(self) -> IntArray:
        """The places in the design of the columns that are taken as normal."""
        places = self.sample.blueprint.layout.columns
        coded = [place for label in self.factors for place in places[label]]
        return np.setdiff1d(super().columns, np.array(coded, int))

    def fit(self) -> NaiveBayesFit:
        """Estimate each class's means, standard deviations and shares of levels."""
        classes, whole, prior = self.scatters(self.sample.rows)
        remarks = self.remarks_on(whole) if len(self.columns) else ()
        roots = [
            self.root(np.diag(each.sd**2), 1, whole.sd > 0, name, "C() to make them factors")
            for each, name in zip(classes, self.class_names, strict=True)
        ]
        counts = self.sample.total(partial(_level_counts, self.factors, len(classes)))
        shares = tuple(each / each.sum(axis=1, keepdims=True) for each in counts)
        if rare := [x for x, each in zip(self.factors, shares, strict=True) if not each.all()]:
            remarks += (
                f"Some class lacks a level of {listing(rare)}; its share counts as {UNSEEN_SHARE}.",
            )
        centres = np.array([each.mean[:-1] for each in classes])
        return NaiveBayesFit(
            self, prior, centres, np.array(roots), UNCENTRED, shares, remarks=remarks
        )


def _level_counts(
    factors: dict[str, tuple[Any, ...]], n_classes: int, observations: Observations
) -> tuple[Array, ...]:
    rows = observations.rows
    counts = []
    for label, levels in factors.items():
        cells = rows.response.astype(np.intp) * len(levels) + observations.values[label]
        table = np.bincount(cells, rows.weights, n_classes * len(levels))
        counts.append(table.reshape(n_classes, -1).astype(float))
    return tuple(counts)
