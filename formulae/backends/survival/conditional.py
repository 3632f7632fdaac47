"""The conditional logit, for matched sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulae.arguments import check_choice
from formulae.backends.survival.partial import PARTS, PartialFit, PartialModel
from formulae.core.covariance import Covariance, CovType
from formulae.design.groups import groupings
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.survival import strata_of, stratum_labels
from formulae.errors import DataError, FormulaError
from formulae.fits.saving.schema import Record
from formulae.messages import counted
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.rows import Rows
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.survival.conditional import ConditionalLikelihood
from formulae.numerics.survival.cox import CoxLikelihood
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.numerics.survival.search import PartialLikelihood


def conditional_logit(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "ConditionalLogitModel":
    """Conditional logistic regression, for matched sets of cases and controls. R's exact `clogit`.

    Parameters
    ----------
    formula : str
        Its response is 0 and 1, a boolean, or two labels of which the last is a case.
        ``strata(g)`` names the sets.
    weights : None
        Refused, since the exact likelihood has no place for them.
    data, freq_weights, missing, hierarchy, functions, progress
        As for `glm`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> pairs = {"case": [1, 0] * 4, "exposed": [1, 0] * 3 + [0, 1], "pair": list("aabbccdd")}
    >>> fit = fm.conditional_logit("case ~ exposed + strata(pair)", pairs).fit()
    >>> fit.odds_ratios().frame["odds_ratio"].round(2).tolist()
    [3.0]
    """
    if weights is not None:
        raise ValueError("conditional_logit takes no weights. For counts, use freq_weights=.")
    given = weights, missing, hierarchy, functions, freq_weights
    sample = prepare(formula, in_memory(data), *given, takes_parts=PARTS)
    return ConditionalLogitModel("conditional_logit", sample, progress)


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalLogitModel(PartialModel):
    """A conditional logit that has not been fitted yet. A bootstrap names its sets in `groups`."""

    groups: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not stratum_labels(self.sample.blueprint):
            raise FormulaError(
                "conditional_logit needs the matched sets: add strata(set) to the formula. For "
                "rows that are not matched, use fm.logit."
            )
        if self.response.width is not None or len(self.response.levels or "01") != 2:
            raise DataError(
                f"conditional_logit takes a response of two values, which `{self.response.label}` "
                "is not. For counts, give a row to the cases and one to the controls, with "
                "freq_weights=."
            )

    def strata(self, observations: Observations) -> IntArray:
        """Each row's set."""
        own = strata_of(self.sample.blueprint, observations)
        if self.groups is None:
            return own
        copies = groupings(self.sample, self.groups)[0].codes
        return pd.factorize(copies * (int(own.max()) + 1) + own)[0]

    def risk_sets(self, observations: Observations) -> RiskSets:
        """The matched sets, as if all their cases were events at one time."""
        return RiskSets.of(observations.rows.response, self.strata(observations))

    def likelihood(self, sets: RiskSets, rows: Rows, columns: Array) -> PartialLikelihood:
        """The exact likelihood, which with one case in a set is Cox's."""
        if np.count_nonzero(sets.events) > sets.count:
            return ConditionalLikelihood(sets, columns, rows.offset)
        return CoxLikelihood(sets, columns, np.ones(rows.n_rows), rows.offset)

    def fit(
        self,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxiter: int = MAX_ITERATIONS,
    ) -> "ConditionalLogitFit":
        """Maximise the conditional likelihood.

        Parameters
        ----------
        cov_type : {"nonrobust", "cluster"}
        groups, maxiter
            As for a GLM. Each set must lie within one group.

        Returns
        -------
        Fit
        """
        check_choice("cov_type", cov_type, ("nonrobust", "cluster"))
        covariance = Covariance(cov_type, groups)
        observations = self.sample.observations
        strata = self.strata(observations)
        for way in groupings(self.sample, groups) if covariance.is_robust else ():
            if len(np.unique(way.codes * len(strata) + strata)) > strata.max() + 1:
                raise DataError("groups= splits a matched set. Cluster by the sets, or by more.")
        cases = observations.rows.response
        if (is_other := (cases != 0) & (cases != 1)).any():
            row = observations.frame.label(observations.positions[is_other.argmax()])
            raise DataError(
                f"`{self.response.label}` must be 0 or 1, but is {cases[is_other][0]:g} in row "
                f"{row}. Say which value is a case, as in I({self.response.label} == 1)."
            )
        shares = np.bincount(strata, cases) / np.bincount(strata)
        n_idle = np.count_nonzero(shares % 1 == 0)
        if n_idle == len(shares):
            raise DataError("No set has both a case and a control, so there is nothing to compare.")
        idle = f", of which {n_idle:,} had only cases or only controls, and so add nothing"
        notes = [f"The rows are in {counted(len(shares), 'matched set')}{idle if n_idle else ''}."]
        if levels := self.response.levels:
            notes.append(f"A case is {self.response.label} = {levels[1]}.")
        return ConditionalLogitFit(**self.fitted_fields(covariance, maxiter, notes))


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalLogitFit(PartialFit):
    """A conditional logit fit. It predicts the odds relative to a row at the sample's means."""

    ratio_name = "Odds ratio"
    lacks = {"plot_surface": "Its odds are only relative. See plot_effect()."}  # noqa: RUF012
    saved_settings = Record(None, "progress")

    plot = PartialFit.plot_coefficients  # type: ignore[assignment]

    @property
    def dependence(self) -> Covariance:
        """What resampling keeps whole: any clusters, and else the sets."""
        if self.covariance.is_robust:
            return self.covariance
        return Covariance("cluster", ":".join(stratum_labels(self.blueprint)))
