"""A penalised fit: coefficients without tests, and the path that led to them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.coefficients import by_equation, exponentiated
from formulae.analysis.plots import diagnostics
from formulae.analysis.selection.scope import Prerequisites
from formulae.backends.glm.model import GLMModel
from formulae.backends.linear import LinearModel
from formulae.backends.multinomial import MultinomialModel
from formulae.backends.shrinkage.coefficients import coefficient_tables
from formulae.backends.shrinkage.options import PenalisedModel, PenaltyOptions
from formulae.core.responses import two_classes
from formulae.core.search import Search
from formulae.design.blueprint import Blueprint
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.fits.fit import Fit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Inline, Record
from formulae.formula.terms import Term
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family
from formulae.numerics.likelihood.multinomial import class_probabilities
from formulae.numerics.penalised.tuning import Path
from formulae.report import Block, Text, format_number
from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes
from formulae.report.plots.selection import draw_error, draw_path

_NO_INFERENCE = (
    "Its estimates are biased on purpose, so the usual standard errors and criteria do not hold. "
    "refit() gives the unpenalised fit, and fm.cross_validate compares models."
)
_INFERENCE = (
    *("bse", "tvalues", "pvalues", "conf_int", "cov_params", "t_test", "f_test", "interval"),
    *("llf", "aic", "bic", "anova", "drop1", "step", "emmeans", "vif"),
)
_NOT_VALIDATED = "The penalty was given, so nothing was cross-validated. Leave out penalty=."

_TUNING = Record(
    PenaltyOptions, "l1_ratio", "rule", "folds", "seed", "unpenalised", penalty="penalties"
)
_PATH = Record(Path, "penalties", "error", "se", "n_folds", "converged", coefficients="coefs")


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkageFit(Fit):
    """A ridge, lasso or elastic-net fit.

    Attributes
    ----------
    coef, spreads
        Each column's coefficient in the data's units, and its standard deviation, which the
        columns of a basis share. A multinomial fit has a row of coefficients for each class.
    penalty
        The penalty that was given or chosen.
    df_model
        The effective degrees of freedom besides the intercept: the trace of the hat matrix. For
        the lasso this counts the coefficients that are not zero.
    validated
        The cross-validated path, if the penalty was chosen.
    """

    model: PenalisedModel
    coef: Array
    spreads: Array
    penalty: float
    df_model: float = field()
    deviance: float
    null_deviance: float
    converged: bool = field()
    validated: Path | None

    has_baselines = True
    lacks = dict.fromkeys(_INFERENCE, _NO_INFERENCE) | {"rsquared": "Use deviance_explained."}
    public = (
        *("params", "tidy", "selected", "penalty", "path", "cv", "refit", "converged"),
        *("df_model", "df_resid", "deviance", "null_deviance"),
    )
    saved_settings = Record(None, "family", "progress", Inline("tuning", _TUNING))
    saved = Record(
        None,
        *("penalty", "df_model", "deviance", "null_deviance", "converged"),
        coefficients="coef",
        column_sds="spreads",
        path=("validated", _PATH),
    )

    @property
    def family(self) -> Family | None:
        """The family with its canonical link, unless it is multinomial."""
        return self.model.glm_family

    @cached_property
    def blueprint(self) -> Blueprint:
        """The sample's blueprint, which asks new rows only for the terms that were kept."""
        return self.sample.blueprint.needing(self._kept)

    @property
    def params(self) -> "pd.Series[float]":  # type: ignore[override]
        """The coefficients in the data's units, with exact zeros for the columns left out."""
        return pd.Series(self.coef.ravel(), self._index, copy=True)

    @property
    def selected(self) -> list[str]:
        """The labels of the terms that are unpenalised, or have a coefficient other than zero."""
        return [term.label for term in self._kept]

    @property
    def df_resid(self) -> float:
        """The rows less the effective degrees of freedom, the intercept's included."""
        rows = self.nobs - self.blueprint.formula.intercept
        return self.model.n_equations * rows - self.df_model

    @property
    def rsquared(self) -> float:
        """The R² of a Gaussian fit."""
        if self.model.family != "gaussian":
            raise AttributeError("rsquared")
        return float(self.deviance_explained)

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of the classes; of a binomial response, the event is last."""
        if self.family is None:
            return self.model.response.levels
        return two_classes(self.model.response) if self.model.family == "binomial" else None

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients in the data's units, with a row for each penalty.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.lasso("mpg ~ wt + hp", fm.datasets.load("mtcars"), penalty=5).fit()
        >>> fit.path.loc[5].round(2).to_dict()
        {'Intercept': 20.58, 'wt': -0.15, 'hp': 0.0}
        """
        path = self._path
        penalties = pd.Index(path.penalties, name="penalty")
        return pd.DataFrame(
            path.coefs.reshape(len(penalties), -1), penalties, self._index, copy=True
        )

    @property
    def cv(self) -> pd.DataFrame:
        """For each penalty, the cross-validated `error`, its `se`, and the `nonzero` slopes.

        The error is the mean deviance of held-out rows: for a Gaussian fit, their squared error.
        """
        if (path := self.validated) is None:
            raise AttributeError(_NOT_VALIDATED)
        nonzero = [np.count_nonzero(coef) for coef in path.coefs[..., self.spreads > 0]]
        columns = {"error": path.error, "se": path.se, "nonzero": nonzero}
        return pd.DataFrame(columns, pd.Index(path.penalties, name="penalty"))

    def tidy(self, *, exponentiate: bool = False) -> pd.DataFrame:  # type: ignore[override]
        """A row a coefficient: its `estimate`, and that per standard deviation, `standardized`.

        With `exponentiate`, the estimates are ratios.
        """
        standardized = self.coef * self.spreads
        standardized[..., : self.blueprint.formula.intercept] = np.nan
        frame = pd.DataFrame({"estimate": self.params, "standardized": standardized.ravel()})
        return exponentiated(self, frame) if exponentiate else frame

    def refit(self) -> Any:
        """The unpenalised fit of the selected terms, with all that the hierarchy principle needs.

        A factor comes whole, and the rows are the same. The p-values ignore the selection, and so
        are optimistic.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.lasso("mpg ~ wt * hp + qsec", fm.datasets.load("mtcars"), penalty=1).fit()
        >>> fit.refit().formula
        'mpg ~ wt + hp'
        """
        formula = self.blueprint.formula
        wanted = {*self._kept, *self._restored}
        text = formula.with_terms(term for term in formula.terms if term in wanted)
        restored = listing(term.label for term in self._restored)
        note = f"The terms were chosen by {self.model.backend}, so the p-values are optimistic."
        note += f" Restored by the hierarchy principle: {restored}." if restored else ""
        sample = self.sample.with_formula(text, same_rows=True)
        options = {name: getattr(self.model, name) for name in ("backend", "family", "tuning")}
        search = Search.of(formula, None, partial(_refitted, type(self.model), options))
        unpenalised = self.succeeded_by(self._unpenalised(sample).fit())
        return replace(unpenalised, search=search, selection=note)

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        extremes: int = 3,
        ax: "Axes | None" = None,
    ) -> Any:
        """Draw the coefficients and the cross-validated error against the penalty.

        Parameters
        ----------
        which : {"path", "cv"}, optional
            One panel alone. By default both are drawn, or the path if there is `ax` or the
            penalty was given. The panels of other fits, such as "residuals", are there too.
        extremes, ax
            As for a linear fit.

        Returns
        -------
        Axes, or for two panels their Figure

        Examples
        --------
        >>> import formulae as fm
        >>> fm.lasso("mpg ~ .", fm.datasets.load("mtcars")).fit().plot("cv").get_ylabel()
        'Mean squared error'
        """
        if which not in (None, "path", "cv"):
            return diagnostics.plot(self, which, extremes=extremes, ax=ax)
        if which is None and ax is None and self.validated is not None:
            figure, (left, right) = canvas.panels(2)
            self.plot("path", ax=left)
            self.plot("cv", ax=right)
            return figure
        if which != "cv":
            coefs = (self._path.coefs * self.spreads).reshape(len(self._path.penalties), -1)
            names = list(self._index) if self.family else [f"{k}: {x}" for k, x in self._index]
            ax = draw_path(ax, self._path.penalties, coefs, names, self.penalty)
            return canvas.footnote(ax, self.caveats)
        if (path := self.validated) is None:
            raise ValueError(_NOT_VALIDATED)
        rules = sorted(("min", "1se"), key=lambda rule: rule != self.model.tuning.rule)
        marks = {f'rule="{rule}"': path.penalties[path.chosen(rule)] for rule in rules}
        ax = draw_error(ax, path.penalties, path.error, path.se, marks, self._measure.capitalize())
        return canvas.footnote(ax, self.caveats)

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        notes = super().notes
        if lacking := set(self._restored):
            orphans = (x.label for x in self._kept if lacking & set(self._prerequisites.of(x)))
            parts = listing(term.label for term in self._restored)
            notes.append(f"Kept without their parts: {listing(orphans)}. refit() restores {parts}.")
        return notes

    def _unpenalised(self, sample: Sample) -> Model:
        if self.family is None:
            return MultinomialModel("mnlogit", sample)
        if self.model.family == "gaussian":
            return LinearModel("ols", sample)
        return GLMModel("glm", sample, self.model.family, self.link.name)

    @property
    def _index(self) -> "pd.Index[Any]":
        names = self.blueprint.layout.names
        if self.family:
            return pd.Index(names)
        classes = self.classes or ()
        return by_equation([k for k in classes for _ in names], names * len(classes))

    @cached_property
    def _path(self) -> Path:
        return self.validated or self.model.path_through(self.penalty)

    @cached_property
    def _kept(self) -> list[Term]:
        blueprint = self.sample.blueprint
        columns = blueprint.layout.columns
        used = {*self.coef.nonzero()[-1].tolist(), *self.model.unpenalised_columns}
        terms = blueprint.formula.terms
        return [term for term in terms if not used.isdisjoint(columns[term.label].tolist())]

    @cached_property
    def _prerequisites(self) -> Prerequisites:
        return Prerequisites(self.blueprint)

    @cached_property
    def _restored(self) -> list[Term]:
        """The terms that were left out although a kept one needs them."""
        needed = self._prerequisites.closed(self._kept).difference(self._kept)
        return [term for term in self.blueprint.formula.terms if term in needed]

    @property
    def _measure(self) -> str:
        return "mean squared error" if self.model.family == "gaussian" else "mean deviance"

    def mean(self, observations: Observations) -> Array:
        if self.linear_predictor is None:
            return class_probabilities(observations.rows.design, self.coef[1:] - self.coef[0]).T
        return self.link.mean(self.linear_predictor(observations))

    @property
    def linear_predictor(self) -> Callable[[Observations], Array] | None:
        """What gives each row's prediction on the scale of the link. Several classes have none."""
        if self.family is None:
            return None
        return lambda observations: observations.rows.linear_predictor(self.coef)

    def tuned_options(self) -> dict[str, Any]:
        return {"tuning": replace(self.model.tuning, penalties=(self.penalty,), rule="min")}

    def figures(self) -> dict[str, Any]:
        names = ("penalty", "df_model", "deviance", "null_deviance", "deviance_explained")
        error = se = math.nan
        if (path := self.validated) is not None:
            chosen = path.chosen(self.model.tuning.rule)
            error = path.error[chosen]
            se = path.se[chosen]
        return {name: getattr(self, name) for name in names} | {"cv_error": error, "cv_se": se}

    def summary_blocks(self) -> list[Block]:
        return [
            *coefficient_tables(self.model, self.coef, self.spreads),
            Text(self._closing_lines()),
        ]

    def _closing_lines(self) -> list[str]:
        figures = self.figures()
        lines = [f"Penalty: {self.penalty:.4g}"]
        if (path := self.validated) is not None:
            rule = self.model.tuning.rule
            lines[0] += f', chosen by {path.n_folds}-fold cross-validation (rule="{rule}")'
            error = format_number(figures["cv_error"])
            se = format_number(figures["cv_se"])
            lines.append(f"Cross-validated {self._measure}: {error} (SE {se})")
            if self.model.family == "gaussian":
                lines[-1] += f", RMSE {format_number(math.sqrt(figures['cv_error']))}"
        if unpenalised := self.model.tuning.unpenalised:
            lines.append(f"Unpenalised: {listing(unpenalised)}")
        explained = format_number(self.deviance_explained)
        share = "R-squared" if self.model.family == "gaussian" else "Deviance explained"
        return [
            *lines,
            f"Degrees of freedom: {round(self.df_model, 2):g}",
            f"{share}: {explained} on {counted(self.nobs, 'observation')}",
        ]


def _refitted(kind: Any, options: dict[str, Any], sample: Sample, _fit: Any) -> Any:
    """The unpenalised fit of the terms that the same penalised model selects from a sample."""
    return kind(sample=sample, progress=False, **options).fit().refit()
