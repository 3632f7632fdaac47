"""The fits of `lda`, `qda` and `naive_bayes`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.design.observations import Observations
from formulae.fits.fit import Fit
from formulae.fits.reasons import without_coefficients
from formulae.fits.saving.schema import Record
from formulae.fits.saving.shared import CENTRING
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.triangular import norms
from formulae.report import Block, frame_table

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
        means = self.centres
        if self.centring.steps:
            means = self.centring.original_columns(np.insert(means, 0, 1, axis=1))[:, 1:]
        return pd.DataFrame(means, list(self.classes), self.model.names, copy=True)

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
        """The columns of `glance`."""
        return {"n_classes": len(self.shares)}

    def summary_frame(self) -> pd.DataFrame:
        """The means by class."""
        return self.means

    def summary_blocks(self) -> list[Block]:
        """The prior probabilities and the means."""
        prior = frame_table(self.prior.to_frame(), title="Prior probabilities:")
        return [prior, frame_table(self.means.T, title="Means:")] if self.centres.size else [prior]


@dataclass(frozen=True, eq=False, repr=False)
class LDAFit(ClassifierFit):
    """Normal classes with one covariance, which Fisher's linear discriminants separate."""

    public = ("scaling", "explained")

    @cached_property
    def _discriminants(self) -> tuple[Array, Array]:
        """Directions of unit variance within the classes, and their variances between them."""
        between = (self.centres - self.shares @ self.centres) @ self.roots[0]
        _, lengths, axes = np.linalg.svd(np.sqrt(self.shares)[:, None] * between, False)
        count = min(len(self.shares) - 1, len(axes))
        axes = axes[:count].T
        return self.roots[0] @ axes * np.where(between[-1] @ axes < 0, -1, 1), lengths[:count] ** 2

    @property
    def explained(self) -> "pd.Series[float]":
        """Each discriminant's share of the variance between the classes."""
        variances = self._discriminants[1]
        names = [f"LD{k + 1}" for k in range(len(variances))]
        return pd.Series(variances / (variances.sum() or np.nan), names, name="share")

    @property
    def scaling(self) -> pd.DataFrame:
        """The coefficients of the discriminants, on each of which the last class is positive."""
        coef = self._discriminants[0]
        if self.centring.steps:
            coef = self.centring.to_original(np.insert(coef, 0, 0, axis=0))[1:]
        return pd.DataFrame(coef, self.model.names, self.explained.index, copy=True)

    def _scores(self, observations: Observations) -> Array:
        coef = self._discriminants[0]
        return self.centre(observations.rows).design @ coef - self.shares @ self.centres @ coef

    def log_densities(self, observations: Observations) -> Array:
        """A row for each class, which is linear in the discriminants."""
        places = (self.centres - self.shares @ self.centres) @ self._discriminants[0]
        return places @ self._scores(observations).T - norms(places.T)[:, None] ** 2 / 2

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The fitted probabilities, and each row's place on the discriminants."""
        scores = zip(self.explained.index, self._scores(observations).T, strict=True)
        return super().row_figures(observations) | dict(scores)

    def summary_blocks(self) -> list[Block]:
        """The prior probabilities, the means and the discriminants."""
        return [
            *super().summary_blocks(),
            frame_table(self.scaling, title="Coefficients of linear discriminants:"),
            frame_table(self.explained.to_frame(), title="Proportion of trace:"),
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
        inverse = self.roots.sum(axis=2)
        sds = 1 / np.where(inverse > 0, inverse, np.inf)
        return pd.DataFrame(sds, list(self.classes), self.model.names)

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
            logs += np.log(np.where(shares > 0, shares, UNSEEN_SHARE))[
                :, observations.values[label]
            ]
        return logs

    def summary_blocks(self) -> list[Block]:
        """The prior probabilities, and the distribution of each predictor in each class."""
        tables = {f"Shares of {label}:": table for label, table in self.tables.items()}
        tables = {"Standard deviations:": self.sds} | tables
        own = [frame_table(table.T, title=title) for title, table in tables.items() if table.size]
        return [*super().summary_blocks(), *own]
