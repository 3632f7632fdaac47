"""The fits of `lda`, `qda` and `naive_bayes`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.backends.multivariate.shared import matrix_table
from formulae.design.observations import Observations
from formulae.fits.fit import Fit
from formulae.fits.offered import without_coefficients
from formulae.fits.saving.schema import Record
from formulae.fits.saving.shared import CENTRING
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.triangular import norms
from formulae.report import Block

UNSEEN_SHARE = 0.001  # as in e1071, so that one level cannot rule a class out


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierFit(Fit):
    """Normal classes with prior `shares`, whose `centres` are the means of the centred columns.

    `roots` has a root of the inverse covariance for each class, or one for them all.
    """

    model: Any
    shares: Array
    centres: Array
    roots: Array
    centring: Centring

    public: ClassVar[tuple[str, ...]] = ("prior", "means", "save")
    lacks = without_coefficients(
        "It models the predictors within each class, and has no coefficients to test.",
        effects="See marginal_effects(), or fm.mnlogit.",
        terms="To judge a term, see fm.cross_validate.",
    )
    saved_settings = Record(None, "prior")
    saved = Record(None, "shares", "centres", "roots", centring=("centring", CENTRING))

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes; of two, the event is the last."""
        return tuple(self.model.response.levels)

    @property
    def prior(self) -> "pd.Series[float]":
        """The probability of each class before the predictors are seen."""
        return pd.Series(self.shares, list(self.classes), name="prior", copy=True)

    @property
    def means(self) -> pd.DataFrame:
        """The mean of each column in each class."""
        return pd.DataFrame(self._means, list(self.classes), self.model.names, copy=True)

    @property
    def _means(self) -> Array:
        if not self.centring.steps:
            return self.centres
        return self.centring.original_columns(np.insert(self.centres, 0, 1, axis=1))[:, 1:]

    def centre(self, rows: Rows) -> Rows:
        """Rows with the model's columns, as they were centred."""
        return replace(rows, design=self.centring.columns(rows).design.select(self.model.columns))

    def log_densities(self, observations: Observations) -> Array:
        """A row for each class: its log density at each observation, up to a shared constant."""
        design = self.centre(observations.rows).design
        used = self.roots[0].any(axis=1)
        logs = np.empty((len(self.centres), design.n_rows))
        for where, block in design.blocks():
            for own, centre, root in zip(logs, self.centres, self.roots, strict=True):
                own[where] = -(norms(root.T @ (block - centre[:, None])) ** 2) / 2
        return logs + np.linalg.slogdet(self.roots[:, used]).logabsdet[:, None]  # type: ignore[no-any-return]

    def mean(self, observations: Observations) -> Array:
        """The posterior probability of the event or, of more than two classes, of each."""
        logs = self.log_densities(observations) + np.log(self.shares)[:, None]
        odds = np.exp(logs - logs.max(axis=0))
        found: Array = odds / odds.sum(axis=0)
        return found[1] if len(found) == 2 else found.T

    def figures(self) -> dict[str, Any]:
        return {"n_classes": len(self.shares)}

    def summary_frame(self) -> pd.DataFrame:
        """The means by class."""
        return self.means

    def summary_blocks(self) -> list[Block]:
        """The prior probabilities and the means."""
        prior = matrix_table("Prior probabilities:", [""], self.classes, self.shares[None])
        return [prior, *self._by_class("Means:", self.model.names, self._means)]

    def _by_class(self, title: str, labels: Any, values: Array) -> list[Block]:
        return [matrix_table(title, labels, self.classes, values.T)] if values.size else []


@dataclass(frozen=True, eq=False, repr=False)
class LDAFit(ClassifierFit):
    """Normal classes with one covariance, which Fisher's linear discriminants separate."""

    public = ("scaling", "explained")

    @cached_property
    def _discriminants(self) -> tuple[Array, Array]:
        """Directions of unit variance within the classes, and their shares of that between."""
        between = (self.centres - self.shares @ self.centres) @ self.roots[0]
        _, lengths, axes = np.linalg.svd(np.sqrt(self.shares)[:, None] * between, False)
        count = min(len(self.shares) - 1, len(axes))
        axes = axes[:count].T
        signs = np.where(between[-1] @ axes < 0, -1, 1)
        return self.roots[0] @ axes * signs, lengths[:count] ** 2 / (lengths @ lengths or np.nan)

    @property
    def explained(self) -> "pd.Series[float]":
        """Each discriminant's share of the variance between the classes."""
        return pd.Series(self._discriminants[1], self._names, name="share", copy=True)

    @property
    def scaling(self) -> pd.DataFrame:
        """The coefficients of the discriminants, on each of which the last class is positive."""
        return pd.DataFrame(self._scaling, self.model.names, self._names, copy=True)

    @property
    def _scaling(self) -> Array:
        coef = self._discriminants[0]
        if not self.centring.steps:
            return coef
        return self.centring.to_original(np.insert(coef, 0, 0, axis=0))[1:]

    @property
    def _names(self) -> list[str]:
        return [f"LD{k + 1}" for k in range(len(self._discriminants[1]))]

    def _scores(self, observations: Observations) -> Array:
        coef = self._discriminants[0]
        return self.centre(observations.rows).design @ coef - self.shares @ self.centres @ coef

    def log_densities(self, observations: Observations) -> Array:
        """A row for each class, which is linear in the discriminants."""
        places = (self.centres - self.shares @ self.centres) @ self._discriminants[0]
        return places @ self._scores(observations).T - norms(places.T)[:, None] ** 2 / 2

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The fitted probabilities, and each row's place on the discriminants."""
        scores = zip(self._names, self._scores(observations).T, strict=True)
        return super().row_figures(observations) | dict(scores)

    def summary_blocks(self) -> list[Block]:
        """The prior probabilities, the means and the discriminants."""
        return [
            *super().summary_blocks(),
            matrix_table("Linear discriminants:", self.model.names, self._names, self._scaling),
            matrix_table("Proportion of trace:", [""], self._names, self._discriminants[1][None]),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class NaiveBayesFit(ClassifierFit):
    """Independent normal columns, and for each factor its `level_shares` by class."""

    level_shares: tuple[Array, ...]

    public = ("sds", "tables")
    saved = Record(None, "level_shares", **ClassifierFit.saved.keys)

    @property
    def sds(self) -> pd.DataFrame:
        """The standard deviation of each numeric column in each class."""
        return pd.DataFrame(self._sds, list(self.classes), self.model.names)

    @property
    def _sds(self) -> Array:
        inverse = self.roots.sum(axis=2)
        return 1 / np.where(inverse > 0, inverse, np.inf)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """For each factor, the shares of its levels in each class."""
        pairs = zip(self.model.factors.items(), self.level_shares, strict=True)
        return {
            label: pd.DataFrame(shares, list(self.classes), list(levels), copy=True)
            for (label, levels), shares in pairs
        }

    def log_densities(self, observations: Observations) -> Array:
        """A row for each class, which adds up those of the columns and the factors."""
        logs = super().log_densities(observations)
        for label, shares in zip(self.model.factors, self.level_shares, strict=True):
            codes = observations.values[label]
            logs += np.log(np.where(shares > 0, shares, UNSEEN_SHARE))[:, codes]
        return logs

    def summary_blocks(self) -> list[Block]:
        """The prior probabilities, and the distribution of each predictor in each class."""
        blocks = super().summary_blocks()
        blocks += self._by_class("Standard deviations:", self.model.names, self._sds)
        for label, table in self.tables.items():
            blocks += self._by_class(f"Shares of {label}:", table.columns, table.to_numpy())
        return blocks
