"""`survreg`: parametric models of the time to an event."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formulae.analysis.survival.table import SurvivalTable, check_size, checked_times
from formulae.arguments import check_choice, check_share
from formulae.backends.responses.censored import CensoredFit, LocationScaleModel, scale_design
from formulae.core.equations import Equation
from formulae.core.estimates import Inference
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import over_new_rows, prepare
from formulae.design.survival import (
    count_events,
    event_note,
    stratum_index,
)
from formulae.errors import DataError
from formulae.formula.syntax import Name
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.links import LINKS
from formulae.numerics.likelihood.derivatives import Likelihood, LinearPredictor
from formulae.numerics.likelihood.noise import NOISES, Noise
from formulae.numerics.survival.bounds import Bounds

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


@dataclass(frozen=True, eq=False, repr=False)
class SurvregModel(LocationScaleModel):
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
        return replace(found, predictors=(location, LinearPredictor(places, scale_design)))


def _events_by_scale(rows: Rows) -> Array:
    return scale_design(rows).transpose_times(rows.repeat(rows.response[:, -1]))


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
            jacobian = jacobian.beside(scale_design(observations.rows).times(noise))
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
