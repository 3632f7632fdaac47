"""`survreg` and `tobit`: a location and a scale for values of which some are only bounds."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.analysis.survival.table import SurvivalTable, check_size, checked_times
from formulae.arguments import check_choice, check_share
from formulae.core.equations import Equation
from formulae.core.estimates import Inference
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import over_new_rows, prepare
from formulae.design.survival import (
    count_events,
    event_note,
    strata_of,
    stratum_index,
    stratum_labels,
)
from formulae.errors import DataError
from formulae.fits.likelihood import LikelihoodFit, LikelihoodModel
from formulae.formula.syntax import Name
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.links import LINKS
from formulae.numerics.likelihood.derivatives import Likelihood, LinearPredictor, RowLikelihood
from formulae.numerics.likelihood.noise import NOISES, Noise, Normal
from formulae.numerics.survival.bounds import Bounds, Standardised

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
        As for `glm`. The response is ``Surv(time, event)``, or with late entry
        ``Surv(start, stop, event)``, and ``strata(g)`` gives each level a scale of its own.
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
    given = weights, missing, hierarchy, functions, freq_weights
    sample = prepare(formula, data, *given, takes_parts=SurvregModel.takes_parts)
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
    """Tobit regression, for a normal response that is censored at a lower or an upper limit.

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
    noise: Any = Normal

    @abstractmethod
    def bounds(self, y: Array) -> Bounds:
        """What the response says of each row's value."""

    def start(self, y: Array) -> Sequence[Any]:
        return (self.bounds(y).values,)

    def starts(self, equations: Sequence[Equation], source: RowSource) -> list[Array]:
        """Least squares, as if nothing were censored."""
        line = equations[0].regression(source, lambda rows: self.start(rows.response)[0])
        variance = line.rss / source.total(lambda rows: rows.total_weight)
        return [np.append(line.coef, [math.log(variance or 1) / 2] * len(self.ancillary))]

    def log_likelihood(self, y: Array, eta: Array, /, *log_scale: Any) -> RowLikelihood:
        values, score, hessian = self.bounds(y).likelihood(self.noise, eta, sum(log_scale))
        return values, score[: 1 + len(log_scale)], hessian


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

    def bounds(self, y: Array) -> Bounds:
        is_above = y > self.left
        is_exact = is_above & (y < self.right)
        return Bounds(y.clip(self.left, self.right), is_exact, 2.0 * is_above - 1)


@dataclass(frozen=True, eq=False, repr=False)
class SurvregModel(_LocationScaleModel):
    """An accelerated failure time model that has not been fitted yet."""

    dist: str = "weibull"

    link = "log"
    takes_survival = True
    takes_parts = ("strata",)

    @property
    def ancillary(self) -> tuple[str, ...]:
        if self.sample.blueprint.formula.strata:
            return tuple(f"log_scale[{level}]" for level in stratum_index(self.sample.blueprint))
        return () if self.dist == "exponential" else ("log_scale",)

    @property
    def noise(self) -> type[Noise]:
        return NOISES[_DISTRIBUTIONS[self.dist]]

    @property
    def fit_class(self) -> "type[SurvregFit]":
        return SurvregFit

    @property
    def settings(self) -> dict[str, str]:
        return {"dist": self.dist} | super().settings

    def check_response(self) -> None:
        blueprint = self.sample.blueprint
        formula = blueprint.formula
        if formula.strata and self.dist == "exponential":
            problem = "Strata have a scale each, but that of the exponential is fixed."
            fix = 'Use dist="weibull", or for a rate in each level C(g).'
            raise formula.error(formula.strata.node, problem, fix)
        inputs = formula.response.children if formula.response else ()
        if any(isinstance(x, Name) and x.name in blueprint.zones for x in inputs):
            raise DataError(
                "survreg models the time since an origin, which dates do not have. Subtract it, as "
                "in Surv(start - origin, stop - origin, event)."
            )

    def check_rows(self) -> tuple[str, ...]:
        zeros = self.sample.rows.total(lambda rows: int(np.sum(rows.response[:, -2] == 0)))
        if zeros:
            raise DataError(
                f"survreg models the logarithm of time, which is 0 in {counted(zeros, 'row')}. "
                "Give them a small positive time, leave them out with subset=, or use fm.coxph."
            )
        events = counted(count_events(self.sample), "event")
        if self.sample.blueprint.formula.strata:
            is_few = self.sample.rows.total(_events_by_scale) < 2
            if few := listing(map(repr, stratum_index(self.sample.blueprint)[is_few].tolist())):
                raise DataError(
                    f"A stratum needs two events for a scale, and these have fewer: {few}. Merge "
                    "them with others, or leave them out with subset=."
                )
        return (
            f"{events} in {self.sample.nobs} observations. {event_note(self.sample.blueprint)}",
        )

    def failure_advice(self, coef: Array) -> str:
        if self.sample.blueprint.formula.strata:
            return "Merge any strata with few events, whose scale can shrink without end."
        return super().failure_advice(coef)

    def bounds(self, y: Array) -> Bounds:
        with np.errstate(divide="ignore"):
            entries = np.log(y[:, 0]) if y.shape[1] == 3 else None
        return Bounds(np.log(y[:, -2]), y[:, -1] > 0, entries=entries, is_logarithm=True)

    def likelihood(self, equations: Sequence[Equation]) -> Likelihood:
        """The likelihood, in which the scales of any strata are one predictor."""
        found = super().likelihood(equations)
        if not self.sample.blueprint.formula.strata:
            return found
        location = found.predictors[0]
        places = slice(location.places.stop, location.places.stop + len(self.ancillary))
        return replace(found, predictors=(location, LinearPredictor(places, _scale_design)))


def _scale_design(rows: Rows) -> Design:
    """The dummies of any strata, and else a column of ones."""
    return rows.equations[0] if rows.equations else Design.ones(rows.n_rows)


def _events_by_scale(rows: Rows) -> Array:
    return _scale_design(rows).transpose_times(rows.repeat(rows.response[:, -1]))


class CensoredFit(LikelihoodFit):
    """The fit of a location and a `scale`."""

    model: _LocationScaleModel

    public: ClassVar[tuple[str, ...]] = ("scale",)

    @property
    def _scales(self) -> Array:
        count = len(self.model.ancillary)
        return np.exp(self.estimates.coef[-count:]) if count else np.ones(1)

    @property
    def scale(self) -> "float | pd.Series[float]":
        """The scale of the noise, or each stratum's. Of normal noise, the standard deviation."""
        if self.blueprint.formula.strata:
            return pd.Series(self._scales, stratum_index(self.blueprint))
        return float(self._scales[0])

    def scales(self, observations: Observations) -> Array:
        """Each row's scale."""
        return self._scales[strata_of(self.blueprint, observations)]

    @property
    def n_point_masses(self) -> int:
        """The censored rows."""
        bounds = self.model.bounds
        return self.sample.rows.total(
            lambda x: int(x.repeat(np.ones(x.n_rows)) @ ~bounds(x.response).is_exact)
        )

    def tails(self, observations: Observations) -> tuple[Array, Array]:
        """Each row's probabilities of a response at most its own, and of one at least that."""
        values, is_exact, sign, entries, _ = self.model.bounds(observations.rows.response)
        eta = self.linear_predictor(observations)
        scales = self.scales(observations)
        logs = self.model.noise((values - eta) / scales).log_sf
        if entries is not None:
            logs = logs - self.model.noise((entries - eta) / scales).log_sf
        at_most = np.where(is_exact | (sign < 0), -np.expm1(logs), 1)
        return at_most, np.where(is_exact | (sign > 0), np.exp(logs), 1)

    def standardised(self) -> Standardised:
        """The fitted rows' bounds on their noise, with the columns that the fit has."""
        observations = self.sample.observations
        rows = observations.rows
        return Standardised(
            self.model.noise,
            self.model.bounds(rows.response),
            self.linear_predictor(observations),
            self.scales(observations),
            self.centre(rows).design @ self.design_root.inverse,
            _scale_design(rows).dense()[:, : len(self.model.ancillary)],
        )

    @property
    def distribution(self) -> str:
        """The back end, and its limits or its distribution, which nested fits must share."""
        own = [f"{x}: {value}" for x, value in self.model.settings.items() if "weights" not in x]
        own += [f"strata: {x}" for x in sorted(stratum_labels(self.blueprint))]
        return ", ".join([self.model.backend, *own])


class SurvregFit(CensoredFit):
    """A fit of times. As in R, `predict` gives the exponential of the linear predictor."""

    model: SurvregModel

    ratio_name = "Time ratio"
    public = ("predict_quantile", "survival")

    def residuals(self, observations: Observations) -> Array:
        """The time less its prediction, which for a censored time is a lower bound."""
        return observations.rows.response[:, -2] - self.mean(observations)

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

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.survreg("Surv(time, status) ~ karno", fm.datasets.load("veteran")).fit()
        >>> fit.predict_quantile(0.5, {"karno": [40, 80]})["estimate"].round().tolist()
        [39.0, 159.0]
        """
        check_share("q", q)
        check_share("alpha", alpha)
        noise = LINKS[_DISTRIBUTIONS[self.model.dist]].predictor(np.array(q))

        def compute(observations: Observations) -> dict[str, Array]:
            found = self._shifted(observations, noise * self.scales(observations))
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

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.survreg("Surv(time, status) ~ karno", fm.datasets.load("veteran")).fit()
        >>> fit.survival(100, {"karno": [40, 80]}).frame["estimate"].round(2).tolist()
        [0.18, 0.64]
        """
        check_share("alpha", alpha)
        times = checked_times(times)
        check_size(self.sample.rows.n_rows if new is None else len(Frame.of(new)), times)
        compute = partial(self._survival, times, alpha)
        if new is None:
            found = self.sample.observations.labelled(compute(self.sample.observations))
        else:
            found = over_new_rows(self.blueprint, new, compute)
        columns = {x: found[x].to_numpy() for x in ("estimate", "se", "lower", "upper")}
        return SurvivalTable(found.index, times, columns, alpha, self.caveats, steps=False)

    def _shifted(self, observations: Observations, noise: Array) -> Inference:
        """A quantile of the log time: eta, plus noise that grows with the scale."""
        ((eta, jacobian),) = self.linearised(observations)
        if self.model.ancillary:
            jacobian = jacobian.beside(_scale_design(observations.rows).times(noise))
        return self.centred_estimates.delta(eta + noise, jacobian)

    def _survival(self, times: Array, alpha: float, observations: Observations) -> dict[Any, Array]:
        name = _DISTRIBUTIONS[self.model.dist]
        eta = self.linear_predictor(observations)
        scales = self.scales(observations)
        columns = {}
        for place, time in enumerate(times):
            gap = math.log(time or 1) - eta
            se = self._shifted(observations, gap).se / scales
            found = Inference(gap / scales, se, self.estimates.df)
            ends = found.interval(alpha)
            points = {"estimate": found.estimate, "lower": ends["upper"], "upper": ends["lower"]}
            for column, z in points.items():
                columns[column, place] = np.exp(self.model.noise(z).log_sf * (time > 0))
            columns["se", place] = se * LINKS[name].slope(found.estimate) * (time > 0)
        return columns
