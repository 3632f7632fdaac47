"""What a back end may supply. Everything else is written once, against these protocols.

A fit follows a protocol if it has the members that are marked abstract; it need not inherit from
it. The other members are what `Fit` then provides, and a back end may override them.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeGuard, TypeVar

from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates, Inference
from formulae.core.search import Search
from formulae.design.blueprint import Blueprint
from formulae.design.expressions.derivatives import Derivatives
from formulae.design.observations import Observations
from formulae.design.sample import Sample
from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family
from formulae.numerics.glm.links import Link
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.linear.triangular import CholeskyFactor
from formulae.report import Table

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Supplied = TypeVar("Supplied")


class Linearisation(NamedTuple):
    """Predictions on the scale of the link, and their derivatives in the coefficients."""

    values: Array
    jacobian: Design


class Slope(NamedTuple):
    """A `Linearisation`'s derivative in a column, whose Jacobian is zero but in some `columns`."""

    values: Array
    jacobian: Design
    columns: IntArray


class Unfitted(Protocol):
    """A model: a sample, and the options of the back end that will fit it."""

    @property
    def backend(self) -> str: ...
    @property
    def sample(self) -> Sample: ...
    @property
    def response(self) -> Variable: ...
    @property
    def settings(self) -> dict[str, str]: ...
    @property
    def is_plain_regression(self) -> bool: ...
    @abstractmethod
    def fit(self, *options: Any, **named: Any) -> Any: ...
    @abstractmethod
    def on(self, sample: Sample) -> Self: ...
    def quiet(self) -> Self: ...


class Fitted(Protocol):
    """What every fit has. `Fit` documents each member."""

    @property
    @abstractmethod
    def model(self) -> Unfitted: ...
    @property
    def sample(self) -> Sample: ...
    @property
    def blueprint(self) -> Blueprint: ...
    @property
    def formula(self) -> str: ...
    @property
    def terms(self) -> list[str]: ...
    @property
    def nobs(self) -> int: ...
    @property
    def options(self) -> dict[str, Any]: ...
    @property
    def covariance(self) -> Covariance: ...
    @property
    def dependence(self) -> Covariance: ...
    @property
    def remarks(self) -> tuple[str, ...]: ...
    @property
    def caveats(self) -> list[str]: ...
    @property
    def selection(self) -> str: ...
    @property
    def n_subjects(self) -> int: ...
    @property
    def search(self) -> Search | None: ...
    @property
    def family(self) -> Family | None: ...
    @property
    def link(self) -> Link: ...
    @property
    def classes(self) -> tuple[Any, ...] | None: ...
    @property
    def converged(self) -> bool: ...
    @property
    def is_posterior(self) -> bool: ...
    @property
    def is_restricted(self) -> bool: ...
    @property
    def separated(self) -> tuple[str, ...]: ...
    @property
    def max_leverage(self) -> float: ...
    @property
    def ratio_name(self) -> str: ...
    @property
    def conditioning(self) -> str: ...
    @abstractmethod
    def refitted(self, sample: Sample) -> Self: ...
    def tuned_model(self) -> Unfitted: ...
    def figures(self) -> dict[str, Any]: ...
    def row_figures(self, observations: Observations) -> dict[str, Any]: ...
    def why_no(self, name: str, protocol: object = None) -> str: ...


class Predictive(Fitted, Protocol):
    """A fit that predicts a response. It gets `predict`, residuals, plots and cross-validation."""

    @abstractmethod
    def mean(self, observations: Observations) -> Array:
        """Each row's prediction: of two classes the event's probability, of more a column each."""

    @property
    def noise_variance(self) -> float | None: ...
    @property
    def is_smooth(self) -> bool: ...
    @property
    def predicts_risk(self) -> bool: ...
    @property
    def is_validated(self) -> bool: ...
    @property
    def kinds(self) -> tuple[str, ...]: ...
    def predicting(self, kind: str) -> Self: ...
    def residuals(self, observations: Observations) -> Array: ...
    def judged_mean(self) -> Array: ...


class Classifier(Predictive, Protocol):
    """A fit of classes. It gets labels, the confusion matrix and the ROC curve."""

    @property
    @abstractmethod
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes; of two, the event is the last."""


class HasStandardErrors(Predictive, Protocol):
    """A fit without coefficients whose predictions have errors. It gets their intervals."""

    @abstractmethod
    def mean_with_errors(self, observations: Observations) -> Inference:
        """Each row's prediction and its standard error."""


class HasLinearPredictor(Predictive, Protocol):
    """A fit whose leading coefficients multiply the columns of the design."""

    @abstractmethod
    def linear_predictor(self, observations: Observations) -> Array:
        """Each row's prediction on the scale of the link."""


class HasCoefficients(Fitted, Protocol):
    """A fit with coefficients. It gets a place in `regression_table` and `plot_coefficients`."""

    @property
    @abstractmethod
    def params(self) -> "pd.Series[float]":
        """The coefficients by name."""

    def tidy(self) -> "pd.DataFrame": ...


class HasEstimates(HasCoefficients, Protocol):
    """A fit whose coefficients have a covariance. It gets their tests, intervals and tables."""

    @property
    @abstractmethod
    def estimates(self) -> Estimates:
        """The coefficients and their covariance."""

    @property
    def params(self) -> "pd.Series[float]": ...
    @property
    def rank(self) -> int: ...
    @property
    def df_model(self) -> float: ...
    @property
    def df_resid(self) -> float: ...
    @property
    def dispersion(self) -> float: ...
    @property
    def theta(self) -> float | None: ...
    @property
    def is_penalised(self) -> bool: ...
    def tidy_columns(self) -> dict[str, Array]: ...


class Differentiable(Predictive, HasEstimates, Protocol):
    """A fit that predicts from its estimates. It gets intervals, marginal effects and means."""

    @property
    def centred_estimates(self) -> Estimates: ...
    def centre(self, rows: Rows) -> Rows: ...
    def linearised(self, observations: Observations) -> list[Linearisation]: ...
    def linearised_slope(
        self, observations: Observations, derivatives: Derivatives
    ) -> list[Slope]: ...


class HasLinearEstimates(HasLinearPredictor, Differentiable, Protocol):
    """A fit with one linear predictor, and a covariance for its coefficients."""


class HasSumsOfSquares(Predictive, Protocol):
    """A fit by least squares. It gets R² and its kin."""

    @property
    @abstractmethod
    def rss(self) -> float:
        """The (weighted) sum of squared residuals."""

    @property
    def df_resid(self) -> float: ...
    @property
    def tss(self) -> float: ...
    @property
    def ess(self) -> float: ...
    @property
    def rsquared(self) -> float: ...


class HasLikelihood(HasEstimates, Protocol):
    """A fit with a likelihood. It gets AIC, BIC and `compare`."""

    @property
    @abstractmethod
    def llf(self) -> float:
        """The log-likelihood."""

    @property
    def n_parameters(self) -> float: ...
    @property
    def is_discrete(self) -> bool: ...
    @property
    def n_point_masses(self) -> int: ...
    @property
    def unrestricted(self) -> Self: ...
    @property
    def aic(self) -> float: ...
    @property
    def bic(self) -> float: ...


class HasDeviance(Fitted, Protocol):
    """A fit with a `deviance` and a `null_deviance`. It gets the share that is explained."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a perfect fit, times the dispersion."""

    @property
    def null_deviance(self) -> float: ...


class HasNullModel(HasDeviance, HasLikelihood, Protocol):
    """A maximum-likelihood fit with an `llnull`. It gets the overall test and McFadden's R²."""

    @property
    def llnull(self) -> float: ...
    @property
    def llr(self) -> float: ...
    @property
    def llr_pvalue(self) -> float: ...
    @property
    def prsquared(self) -> float: ...
    @property
    def df_tested(self) -> float: ...
    @property
    def log_combinations(self) -> float: ...
    @property
    def iterations(self) -> int: ...


class Restrictable(HasNullModel, Protocol):
    """A fit that can be refitted under a restriction. It gets an analysis of deviance and `step`.

    Each refit gives the least `objective`, which is the deviance plus any penalty, and the number
    of coefficients that it estimated.
    """

    @abstractmethod
    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The refit with only some of the design's columns."""

    @abstractmethod
    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The refit whose coefficients, in every equation, have a zero product with a matrix."""

    @property
    def objective(self) -> float: ...
    @property
    def design_root(self) -> CholeskyFactor: ...
    @property
    def distribution(self) -> str: ...
    @property
    def boundary_distributions(self) -> tuple[str, ...]: ...


class HasEquations(Restrictable, Protocol):
    """A fit that may have further equations, whose terms `anova` tests too."""

    @abstractmethod
    def further_fits(self) -> dict[str, Restrictable]:
        """Each further equation by its name, as a fit whose refits leave the others whole."""


class Pooled(HasEstimates, Protocol):
    """Fits to several imputations, as one. It gets Wald tests."""

    @abstractmethod
    def repooled(self, change: Callable[[Any], Any]) -> Self:
        """The pool of what a function makes of each fit."""


class HasProfile(HasEstimates, Protocol):
    """A fit whose likelihood can be profiled. It gets `conf_int(method="profile")`."""

    @abstractmethod
    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""


class CountModel(Predictive, Protocol):
    """A fit of counts. It gets a rootogram, and a check for excess zeros."""

    @abstractmethod
    def count_probability(self, observations: Observations, count: int) -> Array:
        """Each row's probability of a count."""


class HasDistribution(Predictive, Protocol):
    """A fit of each row's whole distribution. Its checks and plots use quantile residuals."""

    @abstractmethod
    def tails(self, observations: Observations) -> tuple[Array, Array]:
        """Each row's probabilities of a response at most its own, and of one at least that."""


class Extensible(Differentiable, Restrictable, Protocol):
    """A fit that can be refitted with more columns. `diagnose` tests for those that it lacks."""

    @abstractmethod
    def gain_from(self, place: int, columns: Callable[[Rows], Design]) -> tuple[float, int]:
        """The drop in deviance, and its df, if one predictor gains `columns` of centred rows."""

    @property
    def spread(self) -> str:
        """What the second predictor is, if it governs the response's spread."""


class CumulativeLink(Fitted, Protocol):
    """A fit of ordered classes. `diagnose` runs its test."""

    @abstractmethod
    def proportional_odds(self) -> Any:
        """The tests that each term, and then all, have the same slopes at every threshold."""


class Regression(HasLinearEstimates, HasLikelihood, Protocol):
    """A fit that ends in a weighted least-squares problem. It gets the checks of residuals."""

    @property
    @abstractmethod
    def solution(self) -> Solution:
        """That problem's solution, whose root is the information's."""

    @abstractmethod
    def working(self, rows: Rows) -> Rows:
        """Rows of the sample, `centred`, with the working residual and the working weights."""


class LeastSquares(Regression, HasSumsOfSquares, Protocol):
    """A projection onto the design's span. It gets an analysis of variance and subset searches."""

    @property
    def sigma(self) -> float: ...
    @property
    def has_known_noise(self) -> bool: ...
    @property
    def log_weights(self) -> float: ...
    @property
    def constant(self) -> Array | None: ...


class Additive(HasLinearEstimates, HasNullModel, Protocol):
    """A fit with penalised smooths. It gets mgcv's tests."""

    @abstractmethod
    def smooth_table(self) -> Table:
        """The tests of the smooths, as the summary shows them."""

    @property
    def smooths(self) -> "pd.DataFrame": ...
    def working(self, rows: Rows) -> Rows: ...


class Mixed(HasLinearEstimates, HasLikelihood, Protocol):
    """A fit with random effects. It gets likelihood-ratio tests by refitting, and `step`."""

    @abstractmethod
    def random_blocks(self) -> list[tuple[IntArray, Array]]:
        """Each block of correlated effects, as the rows' levels and an array for each effect."""

    @property
    def distribution(self) -> str: ...
    def variance_components(self) -> Any: ...
    def without_groups(self, *, varying: bool) -> Self: ...


class Multilevel(Mixed, Protocol):
    """A mixed fit whose `row_figures` have `scaled` residuals. It gets checks at each level."""

    @abstractmethod
    def standardised_effects(self) -> "dict[str, pd.Series[float]]":
        """For each random effect, its groups' modes over their standard deviations."""


class Correlated(HasLinearEstimates, Protocol):
    """A fit whose rows are correlated within groups. It gets checks of decorrelated residuals."""

    @abstractmethod
    def whitened(self, columns: Array) -> tuple[IntArray, IntArray, Array]:
        """The rows' places and groups, and some columns with the residuals, decorrelated."""

    @property
    def n_correlations(self) -> int: ...


class Serial(Correlated, HasLikelihood, Protocol):
    """A fit with autoregressive errors. It gets likelihood-ratio tests."""

    @abstractmethod
    def lags(self) -> Array:
        """For each row, the one before it in its series and the steps between them; or NaN."""


class Simulates(Predictive, Protocol):
    """A fit that can draw a new response. It gets the parametric bootstrap."""

    @abstractmethod
    def simulated_response(self, rng: "np.random.Generator") -> Array:
        """A response for the fitted rows, drawn from the fitted model."""


class Integrated(HasLikelihood, Protocol):
    """A fit whose likelihood is an integral. It is compared only with ones that are as exact."""

    @property
    @abstractmethod
    def points(self) -> int:
        """The number of points of quadrature, which `fit` takes too; 1 is Laplace's method."""


class Nonlinear(Differentiable, HasSumsOfSquares, Protocol):
    """A curve, which has no column span. It gets F tests against the fits that lie within it."""

    @abstractmethod
    def least_rss(self, target: Array) -> float:
        """The least sum of squares by which the curve can miss another response."""

    @property
    def has_known_noise(self) -> bool: ...


class ProportionalHazardsFit(Differentiable, Protocol):
    """A fit whose hazards are proportional by assumption. `diagnose` checks that."""

    @abstractmethod
    def proportional_hazards(self) -> Any:
        """A report whose `frame` has the test of each term, and then of all."""


class CensoredRegression(Differentiable, Protocol):
    """A fit of a location and a scale to censored values. `diagnose` runs its score tests."""

    @abstractmethod
    def standardised(self) -> Any:
        """The fitted rows' bounds on their noise, with the tests of it."""


def supplies(fit: object, protocol: Callable[..., Supplied]) -> TypeGuard[Supplied]:
    """Whether a fit follows a protocol: whether it has every abstract member, and none is None."""
    members = protocol.__abstractmethods__  # type: ignore[attr-defined]
    return all(getattr(fit, name, None) is not None for name in members)


def require(caller: str, fit: object, protocol: Callable[..., Supplied], wanted: str) -> Supplied:
    """A fit that follows a protocol, which `wanted` describes. Refuses anything else."""
    if supplies(fit, protocol):
        return fit
    if supplies(fit, Fitted):
        reason = fit.why_no(caller, protocol)
        raise TypeError(
            f"{caller} takes {wanted}, not one by `{fit.model.backend}`. {reason}".strip()
        )
    if supplies(fit, Unfitted):
        raise TypeError(
            f"{caller} takes a fit, and this model has not been fitted: call .fit() on it."
        )
    if isinstance(fit, str):
        raise TypeError(f"{caller} takes a fit: write fm.{caller}(fm.ols(formula, data).fit()).")
    fix = " Give fits one by one, or as *fits." if isinstance(fit, list | tuple) else ""
    raise TypeError(f"{caller} takes {wanted}, not {type(fit).__name__}.{fix}")


def require_convergence(caller: str, fit: Fitted, *, or_separation: bool = False) -> None:
    """Refuse a fit whose search stopped short. Under separation, it has the least deviance."""
    if not (fit.converged or (or_separation and fit.separated)):
        raise DataError(
            f"{caller} needs a fit that converged to finite estimates, and `{fit.formula}` did "
            "not. The notes in its summary say what to try."
        )
