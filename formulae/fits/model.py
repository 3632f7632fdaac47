"""A model: a sample and a back end's options, before they are fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NoReturn, Self

from formulae.design.frames.text import not_a_number
from formulae.design.sample import Sample
from formulae.design.terms.variables import Variable
from formulae.errors import DataError, FormulaError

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
    def fit(self) -> Any:
        """Fit the model."""

    def from_state(self, state: dict[str, Any], **shared: Any) -> Any:
        """A registered back end's saved fit, from its `to_state` and the fields that all share."""
        raise DataError(
            f"The back end that is registered as `{self.backend}` has no from_state. Call "
            "fm.register_backend with the one that saved this fit."
        )

    def on(self, sample: Sample) -> Self:
        """The same model of another sample: other rows, or another formula."""
        return replace(self, sample=sample)

    def quiet(self) -> Self:
        """The same model without a progress bar of its own, for refitting under another."""
        names = {each.name for each in fields(self)}
        return replace(self, progress=False) if "progress" in names else self  # type: ignore[call-arg]

    def require_columns(self) -> None:
        """Refuse a design without columns."""
        if not self.sample.blueprint.layout.names:
            raise FormulaError("The model has no terms and no intercept, so nothing to estimate.")

    @property
    def response(self) -> Variable:
        """The response, for a model that needs one."""
        if (response := self.sample.blueprint.response) is None:
            raise FormulaError(f"`{self.backend}` needs a response: write it before the `~`.")
        return response

    def require_numeric_response(self, instead: str = "fm.logit or fm.mnlogit") -> None:
        """Refuse a response that is not one number, or a boolean, for each row."""
        label = self.response.label
        levels = self.response.levels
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
