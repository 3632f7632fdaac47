"""Cox's proportional hazards model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from formulae.analysis.survival import relative
from formulae.analysis.survival.proportional import ProportionalHazards
from formulae.arguments import check_choice
from formulae.backends.survival.covariance import AutoCovType, chosen_covariance
from formulae.backends.survival.partial import PARTS, PartialFit, PartialModel
from formulae.core.protocols import require_convergence
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.survival import count_events, event_note, strata_of
from formulae.fits.saving.schema import Record
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.survival.cox import Baseline, CoxLikelihood, CoxPoint
from formulae.numerics.survival.risk_sets import RiskSets

Ties: TypeAlias = Literal["efron", "breslow"]


def coxph(
    formula: str,
    data: Any,
    *,
    ties: Ties = "efron",
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "CoxModel":
    """Cox's proportional hazards regression, for censored times to an event. R's `coxph`.

    Parameters
    ----------
    formula : str
        Its response is ``Surv(time, event)`` or ``Surv(start, stop, event)``, and ``strata(g)``
        gives each level a baseline hazard of its own.
    ties : {"efron", "breslow"}
        How events at the same time are treated. Efron's method is the more accurate.
    data, weights, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.coxph("Surv(time, status) ~ trt + karno", fm.datasets.load("veteran")).fit()
    >>> fit.params.round(3).to_dict(), round(fit.concordance, 3)
    ({'trt[T.test]': 0.177, 'karno': -0.034}, 0.712)
    """
    given = weights, missing, hierarchy, functions, freq_weights
    sample = prepare(formula, in_memory(data), *given, takes_parts=PARTS)
    return CoxModel("coxph", sample, progress, ties)


@dataclass(frozen=True, eq=False, repr=False)
class CoxModel(PartialModel):
    """A Cox model that has not been fitted yet."""

    ties: Ties = "efron"

    takes_survival = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, get_args(Ties))

    @property
    def settings(self) -> dict[str, str]:
        return ({} if self.ties == "efron" else {"ties": f'"{self.ties}"'}) | super().settings

    def risk_sets(self, observations: Observations) -> RiskSets:
        """The rows at risk at each event time of each stratum."""
        strata = strata_of(self.sample.blueprint, observations)
        return RiskSets.of(observations.rows.response, strata, survivors=self.ties == "efron")

    def likelihood(self, sets: RiskSets, rows: Rows, columns: Array) -> CoxLikelihood:
        """The partial likelihood."""
        weights = rows.weigh(np.ones(rows.n_rows))
        return CoxLikelihood(sets, columns, weights, rows.offset)

    def fit(
        self,
        cov_type: AutoCovType = "auto",
        *,
        groups: Any = None,
        maxiter: int = MAX_ITERATIONS,
    ) -> "CoxFit":
        """Maximise the partial likelihood.

        Parameters
        ----------
        cov_type : {"auto", "nonrobust", "HC0", "HC1", "cluster"}
            "HC0" is R's `robust = TRUE`, and as in R the default if any weight is not whole. If a
            subject has several rows, cluster by subject.
        groups, maxiter
            As for a GLM.

        Returns
        -------
        Fit
        """
        covariance, options = chosen_covariance(self.sample, cov_type, groups, "HC1")
        count_events(self.sample)
        fields = self.fitted_fields(covariance, maxiter, [event_note(self.sample.blueprint)])
        fields["options"] |= options
        return CoxFit(**fields)


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(PartialFit):
    """A Cox fit. It predicts the hazard relative to that of a row at the sample's means."""

    model: CoxModel

    ratio_name = "Hazard ratio"
    public = ("survival", "average_survival", "proportional_hazards", "schoenfeld_resid")
    lacks = {  # noqa: RUF012
        "odds_ratios": "Its ratios are of hazards: see tidy(exponentiate=True).",
        "plot_surface": "See plot_effect(), or survival(times, new).plot().",
    }
    saved_settings = Record(None, "progress", "ties")
    saved = PartialFit.saved.extended(
        baseline=("baseline", Record(Baseline, *Baseline.__dataclass_fields__))
    )

    survival = relative.survival
    average_survival = relative.average_survival

    @property
    def conditioning(self) -> str:
        """What the likelihood is conditional on, and how it treats ties."""
        return f"{super().conditioning}, ties: {self.model.ties}"

    @property
    def bic(self) -> float:  # type: ignore[override]
        """The Bayesian information criterion, which as in R counts events and not rows."""
        return self.deviance + math.log(self.n_events) * self.rank

    @cached_property
    def baseline(self) -> Baseline:
        """The cumulative hazard of each stratum."""
        problem, point = self.at_estimates()
        design = problem.design
        ends = np.full(len(design.centres), -np.inf)
        np.maximum.at(
            ends, point.likelihood.sets.strata, self.sample.observations.rows.response[:, -2]
        )
        centres = design.centres - design.means
        with np.errstate(all="ignore"):
            found: Baseline = point.baseline(design.matrix, centres, ends, self._inflation(point))
        return found

    def _inflation(self, point: CoxPoint) -> Array:
        """What turns a variance of counts into a robust one: each set's mean weight of events."""
        weights = self.sample.observations.rows.unrepeated.weigh(np.ones(1))
        return point.likelihood.event_means(weights if self.covariance.is_robust else np.ones(1))

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The relative hazard, and the martingale and deviance residuals."""
        found = super().row_figures(observations)
        resid = found["resid"]
        events = observations.rows.response[:, -1]
        squares = -2 * (resid + np.log(np.where(events > 0, events - resid, 1)))
        return found | {"deviance_resid": np.sign(resid) * np.sqrt(np.maximum(squares, 0))}

    @property
    def schoenfeld_resid(self) -> pd.DataFrame:
        """For each event in order of time, its columns less their means among those at risk."""
        problem, point = self.at_estimates()
        observations = self.sample.observations
        events = np.flatnonzero(problem.likelihood.sets.events)
        times = observations.rows.response[events, -2]
        labels = observations.index[events].to_flat_index()
        index = pd.MultiIndex.from_arrays([times, labels], names=["time", labels.name])
        values = point.schoenfeld() @ self.estimates.centring.original_columns(
            problem.design.matrix
        )
        return pd.DataFrame(values, index, self.params.index).iloc[np.argsort(times, kind="stable")]

    def proportional_hazards(self) -> ProportionalHazards:
        """Test whether each term's effect drifts with time. R's `cox.zph`.

        These are score tests of adding the term times the Kaplan-Meier estimate of failure
        (Grambsch and Therneau, 1994), under the model's own covariance.

        Returns
        -------
        Report
            Its `frame` has the `statistic`, `df` and `p_value` of each term, and then of all of
            them. Its `plot()` shows each coefficient against time.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.coxph("Surv(time, status) ~ trt + karno", fm.datasets.load("veteran")).fit()
        >>> fit.proportional_hazards().frame["p_value"].round(3).to_dict()
        {'trt': 0.579, 'karno': 0.001, 'GLOBAL': 0.001}
        """
        require_convergence("proportional_hazards", self)
        problem, point = self.at_estimates()
        inflation = np.average(self._inflation(point), weights=point.likelihood.deaths)
        matrix = problem.design.matrix
        return ProportionalHazards(self, point, matrix, self.design_root.inverse, inflation)

    def plot(self, coefficients: Any = None, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw each coefficient against time, as `proportional_hazards().plot()` does."""
        return self.proportional_hazards().plot(coefficients, ax)
