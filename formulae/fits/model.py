"""A model: a sample and a back end's options before they are fitted, and what it may require."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from formulae.arguments import whole_number
from formulae.design.frames.text import not_a_number
from formulae.design.sample import Sample
from formulae.design.terms.variables import Variable
from formulae.errors import DataError, FormulaError
from formulae.fits.compat.advice import for_model
from formulae.fits.compat.calls import fitting
from formulae.fits.offered import default
from formulae.formula.parts import check_parts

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
    takes_survival = False  # whether the response is `Surv(...)`, as it then must be
    takes_frequencies = False  # if not, each row is repeated as often as `freq_weights` says
    takes_parts: ClassVar[tuple[str, ...]] = ()  # the constructor gives these to `prepare` too
    constructor = default(None)  # if given, the call line shows its keywords that were changed
    is_plain_regression = default(False)  # whether `fit` learns only a regression's coefficients
    why_not_robust = (
        "A robust covariance is made from the scores of unpenalised coefficients, and it has none. "
        "For intervals, see fm.bootstrap."
    )

    def __init_subclass__(cls) -> None:
        if "fit" in vars(cls):
            cls.fit = fitting(vars(cls)["fit"])  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        formula = self.sample.blueprint.formula
        check_parts(formula, self.takes_parts)
        if formula.smooths and not self.takes_smooths:
            raise formula.error(
                formula.smooths[0],
                f"`{self.backend}` does not fit penalised smooths.",
                "Use fm.gam, or a fixed spline such as ns(x, df=4).",
            )
        self._check_survival()
        if not self.takes_frequencies:
            object.__setattr__(self, "sample", self.sample.repeated(self.backend))

    def _check_survival(self) -> None:
        is_survival = self.sample.blueprint.response_kind == "survival"
        if is_survival and not self.takes_survival:
            raise DataError(
                f"`{self.backend}` does not model censored times. For `{self.response.label}`, use "
                "fm.kaplan_meier, fm.coxph or fm.survreg."
            )
        if self.takes_survival and not is_survival:
            raise DataError(
                f"`{self.backend}` needs censored times as its response. Write Surv(time, event) "
                f"in place of `{self.response.label}`."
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

    @property
    def has_log_link(self) -> bool:
        """Whether an offset multiplies the mean, as `exposure=` needs."""
        family = getattr(self, "family", None)
        link = getattr(family, "link", None) or getattr(self, "link", None)
        return family == "poisson" or getattr(link, "name", link) == "log"

    def require_columns(self) -> None:
        """Refuse a design without columns."""
        blueprint = self.sample.blueprint
        if not (blueprint.layout.names or blueprint.formula.absorbed_parts):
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
        return self._changed(self.constructor) if self.constructor else self._weighting

    @property
    def _weighting(self) -> dict[str, str]:
        blueprint = self.sample.blueprint
        given = {"weights": blueprint.weights, "freq_weights": blueprint.freq_weights}
        return {x: text.replace(f"`({x})`", "<given>") for x, text in given.items() if text}

    def _changed(self, constructor: Callable[..., "Model"]) -> dict[str, str]:
        """The settings of a model whose fields have the names of its constructor's keywords."""
        shown = {}
        for name, usual in (constructor.__kwdefaults__ or {}).items():
            value = usual if name == "progress" else getattr(self, name, usual)
            if str(value) != str(usual):
                text = f'"{value}"' if isinstance(value, str) else str(value)
                shown[name] = text if len(text) <= _LONGEST_SETTING else "<given>"
        return shown | self._weighting

    def __str__(self) -> str:
        shown = {"formula": " ".join(self.sample.blueprint.formula.text.split()), **self.settings}
        return f"{self.backend}({', '.join(f'{key} = {value}' for key, value in shown.items())})"

    def __dir__(self) -> list[str]:
        return sorted({"backend", "sample", "response", "settings", "fit", "on", *dir(object)})

    def __repr__(self) -> str:
        return f"<{self}, not fitted yet: call .fit()>"

    if not TYPE_CHECKING:  # which would take this to mean that every name exists

        def __getattr__(self, name: str) -> NoReturn:
            if name in _OF_A_FIT:
                raise AttributeError(f"A model has no `{name}` until it is fitted: .fit().{name}")
            if hasattr(type(self), name):  # a property that failed: let its own error show
                return object.__getattribute__(self, name)
            raise AttributeError(f"A model has no `{name}`. {for_model(name)}".rstrip())


def require_plain_terms(model: Model, *, weighted: bool) -> None:
    """Refuse a formula with no terms or with an offset, and weights unless `weighted`."""
    formula = model.sample.blueprint.formula
    if not formula.terms:
        raise FormulaError(f"`{model.backend}` needs at least one variable after the `~`.")
    if formula.offsets:
        problem = f"`{model.backend}` cannot honour an offset."
        raise formula.error(formula.offsets[0], problem, "Write it as an ordinary term.")
    if model.sample.blueprint.weights is not None and not weighted:
        instead = ", or use a method that can, such as fm.forest" if formula.response else ""
        raise ValueError(f"`{model.backend}` cannot honour weights=. Leave them out{instead}.")


def require_at_most(model: Model, max_rows: int, need: str, instead: str) -> None:
    """Refuse more rows than a method that works on every pair of them can bear."""
    if model.sample.nobs > max_rows:
        raise DataError(
            f"`{model.backend}` needs {need} that grows with the square of the number of rows, so "
            f"it takes at most {max_rows:,}, and there are {model.sample.nobs:,}. Use {instead}, "
            f"or a sample: data.sample({max_rows})."
        )


def settle_counts(model: Model, *required: str, optional: Collection[str] = ()) -> None:
    """Make a new model's counts and `seed` the ints that scikit-learn insists on, or refuse."""
    for name in (*required, *(name for name in optional if getattr(model, name) is not None)):
        limits = (0, 2**32 - 1) if name == "seed" else ()
        object.__setattr__(model, name, whole_number(name, getattr(model, name), *limits))
