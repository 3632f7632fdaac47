"""`survreg` and `tobit`: a location and a scale for values of which some are only bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from formulae.analysis.survival.table import SurvivalTable, checked_times
from formulae.arguments import check_choice, check_share
from formulae.core.equations import Equation
from formulae.core.estimates import Inference
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import over_new_rows, prepare
from formulae.design.survival import count_events, event_note
from formulae.errors import DataError
from formulae.fits.likelihood import LikelihoodFit, LikelihoodModel
from formulae.messages import counted
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.links import LINKS
from formulae.numerics.likelihood.derivatives import RowLikelihood
from formulae.numerics.likelihood.noise import NOISES, Normal, censored

# Each distribution of times, and the link whose inverse is the distribution of its noise.
_DISTRIBUTIONS = {
    "weibull": "cloglog",
    "exponential": "cloglog",
    "lognormal": "probit",
    "loglogistic": "logit",
}


def survreg(
    formula: str,
    data: Any,
    *,
    dist: str = "weibull",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "SurvregModel":
    """An accelerated failure time model: the log of a censored time is linear in the terms.

    A positive coefficient means a longer life. The coefficients end with the log of the scale.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `glm`. The response is ``Surv(time, event)``.
    dist : {"weibull", "exponential", "lognormal", "loglogistic"}
        The distribution of the times. The exponential is Weibull's with a scale of one.

    Returns
    -------
    Model
        Call its `fit` method. The fit has `predict_quantile` and `survival`.

    Examples
    --------
    >>> import formulae as fm
    >>> data = {"time": [2, 3, 7, 8], "died": [1, 1, 0, 0]}
    >>> fit = fm.survreg("Surv(time, died) ~ 1", data, dist="exponential").fit()
    >>> fit.predict().round(3).tolist()
    [10.0, 10.0, 10.0, 10.0]
    """
    check_choice("dist", dist, _DISTRIBUTIONS)
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return SurvregModel("survreg", sample, dist)


def tobit(
    formula: str,
    data: Any,
    *,
    left: float | None = 0,
    right: float | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "TobitModel":
    """A linear model of a normal response that is seen only between two limits.

    Coefficients and predictions are of the uncensored response. The last is the log of the scale.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, hierarchy, functions
        As for `glm`.
    left, right : float or None
        A value at or beyond a limit is censored there. None is no limit.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.tobit("mpg ~ wt", fm.datasets.load("mtcars"), right=30).fit()
    >>> list(fit.params.index)
    ['Intercept', 'wt', 'log_scale']
    """
    low = -math.inf if left is None else float(left)
    high = math.inf if right is None else float(right)
    if not low < high:
        raise ValueError(f"left={left} must be below right={right}. For no limit, write left=None.")
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return TobitModel("tobit", sample, low, high)


class _LocationScaleModel(LikelihoodModel):
    ancillary: Any = ("log_scale",)

    def starts(self, equations: Sequence[Equation], source: RowSource) -> list[Array]:
        """Least squares, as if nothing were censored."""
        line = equations[0].regression(source, lambda rows: self.start(rows.response)[0])
        variance = line.rss / source.total(lambda rows: rows.total_weight)
        log_scale = [math.log(variance or 1) / 2] if self.ancillary else []
        return [np.append(line.coef, log_scale)]


@dataclass(frozen=True, eq=False, repr=False)
class TobitModel(_LocationScaleModel):
    """A tobit model that has not been fitted yet."""

    left: float = 0.0
    right: float = math.inf

    @property
    def fit_class(self) -> "type[CensoredFit]":
        return CensoredFit

    @property
    def settings(self) -> dict[str, str]:
        limits = {"left": self.left, "right": self.right}
        finite = {name: f"{x:.15g}" for name, x in limits.items() if math.isfinite(x)}
        return finite | super().settings

    def check_rows(self) -> tuple[str, ...]:
        def count(rows: Rows) -> Array:
            ends = rows.response <= self.left, rows.response >= self.right
            return np.array([rows.repeat(end.astype(float)).sum() for end in ends])

        low, high = map(int, self.sample.rows.total(count))
        if not (exact := self.sample.nobs - low - high):
            raise DataError(
                f"Every value of `{self.response.label}` is at or beyond a limit, which leaves the "
                "scale unknown. Check left= and right=, or for two outcomes use fm.probit."
            )
        return (f"{low} left-censored, {exact} uncensored and {high} right-censored observations.",)

    def start(self, y: Array) -> Sequence[Any]:
        return (y.clip(self.left, self.right),)

    def log_likelihood(self, y: Array, eta: Array, /, *log_scale: Any) -> RowLikelihood:
        is_above = y > self.left
        gap = y.clip(self.left, self.right) - eta
        return censored(Normal, gap, is_above & (y < self.right), log_scale[0], 2.0 * is_above - 1)


@dataclass(frozen=True, eq=False, repr=False)
class SurvregModel(_LocationScaleModel):
    """An accelerated failure time model that has not been fitted yet."""

    dist: str = "weibull"

    link = "log"
    takes_survival = True

    @property
    def ancillary(self) -> tuple[str, ...]:
        return () if self.dist == "exponential" else ("log_scale",)

    @property
    def fit_class(self) -> "type[SurvregFit]":
        return SurvregFit

    @property
    def settings(self) -> dict[str, str]:
        return {"dist": self.dist} | super().settings

    def check_response(self) -> None:
        if self.response.width != 2:
            raise DataError("survreg takes Surv(time, event). For start times, use fm.coxph.")

    def check_rows(self) -> tuple[str, ...]:
        zeros = self.sample.rows.total(lambda rows: int(np.sum(rows.response[:, 0] == 0)))
        if zeros:
            raise DataError(
                f"survreg models the logarithm of time, which is 0 in {counted(zeros, 'row')}. "
                "Give them a small positive time, leave them out with subset=, or use fm.coxph."
            )
        events = counted(count_events(self.sample), "event")
        return (
            f"{events} in {self.sample.nobs} observations. {event_note(self.sample.blueprint)}",
        )

    def start(self, y: Array) -> Sequence[Any]:
        return (np.log(y[:, 0]),)

    def log_likelihood(self, y: Array, eta: Array, /, *log_scale: Any) -> RowLikelihood:
        logs = np.log(y[:, 0])
        is_event = y[:, 1] > 0
        noise = NOISES[_DISTRIBUTIONS[self.dist]]
        values, score, hessian = censored(noise, logs - eta, is_event, sum(log_scale))
        return values - logs * is_event, score[: 1 + len(log_scale)], hessian


class CensoredFit(LikelihoodFit):
    """The fit of a location and a `scale`."""

    public: ClassVar[tuple[str, ...]] = ("scale",)

    @property
    def scale(self) -> float:
        """The scale of the noise, which for a normal distribution is its standard deviation."""
        return math.exp(self.estimates.coef[-1]) if self.model.ancillary else 1.0

    @property
    def distribution(self) -> str:
        """The back end, and its limits or its distribution, which nested fits must share."""
        own = (f"{x}: {value}" for x, value in self.model.settings.items() if "weights" not in x)
        return ", ".join([self.model.backend, *own])


class SurvregFit(CensoredFit):
    """A fit of times. As in R, `predict` gives the exponential of the linear predictor."""

    model: SurvregModel

    public = ("predict_quantile", "survival")

    def residuals(self, observations: Observations) -> Array:
        """The time less its prediction, which for a censored time is a lower bound."""
        return observations.rows.response[:, 0] - self.mean(observations)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The prediction and the residual."""
        return {"fitted": self.mean(observations), "resid": self.residuals(observations)}

    def predict_quantile(self, q: float = 0.5, new: Any = None, alpha: float = 0.05) -> Any:
        """The time by which a share of those like each row have had the event.

        Parameters
        ----------
        q : float
            The share. By default, the median is predicted.
        new, alpha
            As for `predict`.

        Returns
        -------
        DataFrame
            Each row's `estimate`, `se`, `lower` and `upper`.
        """
        check_share("q", q)
        check_share("alpha", alpha)
        noise = self.scale * LINKS[_DISTRIBUTIONS[self.model.dist]].predictor(np.array(q))

        def compute(observations: Observations) -> dict[str, Array]:
            found = self._shifted(observations, noise)
            return found.through(self.link, found.margin(alpha))

        if new is None:
            return self.sample.per_row(compute)
        return over_new_rows(self.blueprint, new, compute)

    def survival(self, times: Any, new: Any = None, alpha: float = 0.05) -> SurvivalTable:
        """The probability of lasting beyond some times.

        Parameters
        ----------
        times : number or sequence of numbers
        new, alpha
            As for `predict`.

        Returns
        -------
        Report
            Its `frame` has a row for each row and time, and `plot` draws the curves.
        """
        check_share("alpha", alpha)
        times = checked_times(times)
        compute = partial(self._survival, times, alpha)
        if new is None:
            found = self.sample.observations.labelled(compute(self.sample.observations))
        else:
            Frame.of(new)  # which refuses rows that are not in memory
            found = over_new_rows(self.blueprint, new, compute)
        columns = {x: found[x].to_numpy() for x in ("estimate", "se", "lower", "upper")}
        return SurvivalTable(found.index, times, columns, alpha, self.caveats, steps=False)

    def _shifted(self, observations: Observations, noise: Any) -> Inference:
        """A quantile of the log time: eta, plus noise that grows with the scale."""
        ((eta, jacobian),) = self.linearised(observations)
        if self.model.ancillary:
            jacobian = jacobian.beside(Design.of((np.zeros_like(eta) + noise)[:, None]))
        return self.centred_estimates.delta(eta + noise, jacobian)

    def _survival(self, times: Array, alpha: float, observations: Observations) -> dict[Any, Array]:
        name = _DISTRIBUTIONS[self.model.dist]
        eta = self.linear_predictor(observations)
        columns = {}
        for place, time in enumerate(times):
            gap = math.log(time or 1) - eta
            se = self._shifted(observations, gap).se / self.scale
            found = Inference(gap / self.scale, se, self.estimates.df)
            ends = found.interval(alpha)
            points = {"estimate": found.estimate, "lower": ends["upper"], "upper": ends["lower"]}
            for column, z in points.items():
                columns[column, place] = np.exp(NOISES[name](z).log_sf * (time > 0))
            columns["se", place] = se * LINKS[name].slope(found.estimate) * (time > 0)
        return columns
