"""What every model and every fit has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Self, TypeAlias

import numpy as np
import pandas as pd

from formulae.backends.display.diagnostics import plot_fit
from formulae.backends.display.effects import plot_effect
from formulae.backends.steps import Search, Steps
from formulae.design.blueprint import Blueprint
from formulae.design.frame import Frame
from formulae.design.observations import Observations
from formulae.design.options import Unseen
from formulae.design.sample import Sample, over_new_rows
from formulae.design.text import not_a_number
from formulae.design.variables import Variable
from formulae.errors import DataError, FormulaError, NoIntervalError, check_choice, check_share
from formulae.formula.algebra import update_formula
from formulae.numerics.arrays import Array
from formulae.report import Block, Notes, Report, Text

Interval: TypeAlias = Literal["confidence", "prediction"] | None

_LONGEST_SETTING = 60
_OF_A_FIT = frozenset(
    {"summary", "params", "bse", "pvalues", "conf_int", "tidy", "glance", "augment", "rsquared"}
    | {"predict", "fittedvalues", "resid", "plot", "plot_effect", "importance", "labels", "cut"}
)


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A sample, the name of the back end that will fit it, and in subclasses its options."""

    backend: str
    sample: Sample

    takes_smooths = False

    def __post_init__(self) -> None:
        formula = self.sample.blueprint.formula
        if formula.smooths and not self.takes_smooths:
            raise formula.error(
                formula.smooths[0],
                f"`{self.backend}` does not fit penalised smooths.",
                "Use fm.gam, or a fixed spline such as ns(x, df=4).",
            )

    @abstractmethod
    def fit(self) -> "Fit":
        """Fit the model."""

    def on(self, sample: Sample) -> Self:
        """The same model of another sample: other rows, or another formula."""
        return replace(self, sample=sample)

    @property
    def response(self) -> Variable:
        """The response, for a model that needs one."""
        if (response := self.sample.blueprint.response) is None:
            raise FormulaError(f"`{self.backend}` needs a response: write it before the `~`.")
        return response

    def require_numeric_response(self, instead: str = "fm.logit or fm.mnlogit") -> None:
        """Refuse a response that is not one number, or a boolean, for each row."""
        label, levels = self.response.label, self.response.levels
        if self.response.width is not None:
            raise DataError(
                f"`{self.backend}` takes one response, but `{label}` has several columns."
            )
        if levels is not None and tuple(map(repr, levels)) != ("False", "True"):
            if len(levels) == 1:
                raise DataError(f"The response `{label}` has only one value, {levels[0]!r}.")
            cause = not_a_number(label, levels, declared=True)
            raise DataError(f"{cause} To model classes, use {instead}.")

    @property
    def settings(self) -> dict[str, str]:
        """The options that the call line shows, as text."""
        return self._weighting

    @property
    def _weighting(self) -> dict[str, str]:
        weights = self.sample.blueprint.weights
        return {} if weights is None else {"weights": weights.replace("`(weights)`", "<given>")}

    def _changed(self, constructor: Callable[..., "Model"]) -> dict[str, str]:
        """The settings of a model whose fields have the names of its constructor's keywords."""
        shown = {}
        for name, default in (constructor.__kwdefaults__ or {}).items():
            value = default if name == "progress" else getattr(self, name, default)
            if str(value) != str(default):
                text = f'"{value}"' if isinstance(value, str) else str(value)
                shown[name] = text if len(text) <= _LONGEST_SETTING else "<given>"
        return shown | self._weighting

    def __str__(self) -> str:
        shown = {"formula": " ".join(self.sample.blueprint.formula.text.split()), **self.settings}
        return f"{self.backend}({', '.join(f'{key} = {value}' for key, value in shown.items())})"

    def __repr__(self) -> str:
        return f"<{self}, not fitted yet: call .fit()>"

    if not TYPE_CHECKING:  # which would take this to mean that every name exists

        def __getattr__(self, name: str) -> NoReturn:
            if name in _OF_A_FIT:
                raise AttributeError(f"A model has no `{name}` until it is fitted: .fit().{name}")
            return object.__getattribute__(self, name)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    """A fitted model. `options` were given to `fit()`, and `remarks` are notes on the fitting."""

    model: Model
    options: dict[str, Any] = field(default_factory=dict, kw_only=True)
    remarks: tuple[str, ...] = field(default=(), kw_only=True)
    steps: Steps | None = field(default=None, kw_only=True)
    search: Search | None = field(default=None, kw_only=True)

    lacks: ClassVar[Mapping[str, str]] = {}  # names that other fits have, and why this has not

    @property
    def sample(self) -> Sample:
        """The rows that were fitted, and their blueprint."""
        return self.model.sample

    @property
    def blueprint(self) -> Blueprint:
        """What was learned from the rows before fitting: levels, knots, centres."""
        return self.model.sample.blueprint

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self.blueprint.formula.text

    @property
    def terms(self) -> list[str]:
        """The labels of the terms, without the intercept."""
        return [term.label for term in self.blueprint.formula.terms]

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.sample.nobs

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        return [*self.sample.notes, *self.remarks]

    def summary(self) -> Report:
        """The fit's tables: text when printed, HTML in a notebook."""
        call = Text([str(self.model)], title="Call:")
        steps = [self.steps.table()] if self.steps else []
        blocks = [call, *self._summary_blocks(), *steps, Notes(self.notes)]
        return Report(blocks, self._summary_frame)

    def glance(self) -> pd.DataFrame:
        """The fit's figures, in one row."""
        return pd.DataFrame([{"nobs": self.nobs, **self._figures()}])

    def augment(self) -> pd.DataFrame:
        """What the fit says of each row that it used."""
        return self.sample.per_row(self._row_figures)  # type: ignore[no-any-return]

    def update(self, formula: str = "~ .", *, data: Any = None) -> Self:
        """Fit again with a changed formula, or on other `data`. A `.` is what that side was before.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt + qsec", fm.datasets.load("mtcars")).fit()
        >>> fit.update("log(.) ~ . - qsec + hp").formula
        'log(mpg) ~ wt + hp'
        >>> fit.update(data=fm.datasets.load("mtcars").head(20)).nobs
        20
        """
        if not isinstance(formula, str):
            raise TypeError("update takes a formula. For other rows, write update(data=...).")
        text = update_formula(self.blueprint.formula, formula)
        if data is None:
            return self.refitted(self.sample.with_formula(text).announce())
        recipe = replace(self.sample.recipe, formula=text)
        return self.refitted(Sample.learn(recipe, self._other_rows(data)).announce())

    def _other_rows(self, data: Any) -> Frame:
        """A frame to fit in place of this fit's, unless an option had a value for each old row."""
        given = [name for name, value in self.options.items() if np.ndim(value)]
        given += ["weights= or sd"] * ("`(weights)`" in (self.blueprint.weights or ""))
        if given:
            raise ValueError(
                f"{given[0]}= was given as values, so it does not carry over to other data. "
                "Make it a column, and give its name."
            )
        return Frame.of(data)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit as JSON, without its rows, for `fm.load` in this or any later version."""
        from formulae.backends.saving.files import save

        save(self, path)

    def refitted(self, sample: Sample) -> Self:
        """The same model, fitted in the same way to another sample."""
        return self.model.on(sample).fit(**self.options)  # type: ignore[return-value]

    def tuned_model(self) -> Model:
        """The model, with any setting that cross-validation chose held at this fit's value."""
        return replace(self.model, **self._tuned())

    def _tuned(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def _summary_blocks(self) -> list[Block]:
        """What the summary shows between the call and the notes."""

    @abstractmethod
    def _figures(self) -> dict[str, Any]:
        """The columns of `glance`, after `nobs`."""

    @abstractmethod
    def _row_figures(self, observations: Observations) -> dict[str, Any]:
        """The columns of `augment`."""

    def _summary_frame(self) -> pd.DataFrame:
        return self.glance()

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in self.lacks:
                raise AttributeError(f"`{self.model.backend}` has no `{name}`. {self.lacks[name]}")
            return object.__getattribute__(self, name)


class ResponseFit(Fit):
    """A fit that predicts a response."""

    @property
    def fittedvalues(self) -> "pd.Series[float]":
        """The prediction for each used row, on the scale of the response."""
        return self.sample.per_row(self._mean)  # type: ignore[no-any-return]

    @property
    def resid(self) -> "pd.Series[float]":
        """The response less the fitted value, for each used row."""
        return self.sample.per_row(self._resid)  # type: ignore[no-any-return]

    def predict(
        self,
        new: Any = None,
        interval: Interval = None,
        alpha: float = 0.05,
        *,
        weights: Any = None,
        unseen: Unseen = "raise",
    ) -> Any:
        """Predict the response, with one result for each row of `new`, on its index.

        Parameters
        ----------
        new : frame or dict of columns, optional
            By default the rows that were fitted. A row with a missing input, or one that the fit
            cannot estimate, gives NaN.
        interval : {None, "confidence", "prediction"}
            An interval for the mean, or for a new observation.
        alpha : float
            The chance that the interval misses.
        weights : str, number, array or Series, optional
            The new rows' weights for a prediction interval; by default, the model's expression.
        unseen : {"raise", "nan"}
            What a level that the fit has not seen gives.

        Returns
        -------
        Series, or with `interval` a DataFrame of `fit`, `se`, `lower`, `upper` and `extrapolated`
            `se` is the standard error of `fit`, and `extrapolated` marks the rows that lie outside
            the range of the fitted data.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
        >>> fit.predict({"wt": [3, 6]}, interval="prediction").round(2)
             fit    se  lower  upper  extrapolated
        0  21.25  0.55  14.93  27.57         False
        1   5.22  1.65  -1.85  12.29          True
        """
        check_choice("interval", interval, (None, "confidence", "prediction"))
        check_share("alpha", alpha)
        if weights is not None and (new is None or interval != "prediction"):
            raise ValueError('weights= goes with new rows and interval="prediction".')

        def compute(observations: Observations) -> Any:
            if interval is None:
                return self._mean(observations)
            columns = self._interval(observations, interval, alpha)
            outside = observations.extrapolated
            outside = np.zeros(len(columns[0]), bool) if outside is None else outside
            names = ("fit", "se", "lower", "upper", "extrapolated")
            return dict(zip(names, (*columns, outside), strict=True))

        if new is None:
            return self.sample.per_row(compute)
        weighted = interval == "prediction"
        return over_new_rows(self.blueprint, new, compute, unseen, weights, weighted=weighted)

    plot = plot_fit
    plot_effect = plot_effect

    @abstractmethod
    def _mean(self, observations: Observations) -> Array:
        """The prediction for each row."""

    def _interval(
        self, observations: Observations, interval: str, alpha: float
    ) -> tuple[Array, Array, Array, Array]:
        """The prediction, its standard error, and the interval's lower and upper ends."""
        raise NoIntervalError(f"`{self.model.backend}` does not give {interval} intervals.")

    def _resid(self, observations: Observations) -> Array:
        return observations.rows.response - self._mean(observations)

    def _row_figures(self, observations: Observations) -> dict[str, Any]:
        return {"fitted": self._mean(observations), "resid": self._resid(observations)}
