"""The choice of a covariance that does not trust the model's variance: `fit(cov_type=...)`."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np

from formulae.arguments import check_choice, whole_number
from formulae.core.centring import uncentred
from formulae.core.confounding import mark_confounded
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Sandwiches, Scores
from formulae.core.small_sample import few_clusters, few_units
from formulae.design.frames.storage import library_of
from formulae.design.groups import groupings, lists_factors, periods
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.messages import listing
from formulae.numerics.linear.least_squares import Solution

CovType: TypeAlias = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "CR2", "HAC", "DK"]

OPTIONS = ("cov_type", "groups", "maxlags")
_GROUPED = {"cluster": "cluster", "CR2": "cluster", "DK": "period"}


@dataclass(frozen=True, eq=False)
class Covariance:
    """The arguments of `fit` that choose a covariance."""

    cov_type: CovType = "nonrobust"
    groups: Any = None
    maxlags: int | None = None

    def __post_init__(self) -> None:
        check_choice("cov_type", self.cov_type, get_args(CovType))
        if (self.cov_type in _GROUPED) != (self.groups is not None):
            cov_type = self.cov_type if self.groups is None else "cluster"
            meaning = " Give groups= the column of times." if cov_type == "DK" else ""
            raise ValueError(f'cov_type="{cov_type}" and groups= go together.{meaning}')
        if self.maxlags is not None and not self.is_serial:
            raise ValueError('cov_type="HAC" and maxlags= go together.')

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Self:
        """The covariance that the arguments of some `fit` asked for."""
        return cls(**{name: options[name] for name in OPTIONS if name in options})

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich."""
        return self.cov_type != "nonrobust"

    @property
    def is_serial(self) -> bool:
        """Whether it allows for correlation between neighbours in time."""
        return self.cov_type in ("HAC", "DK")

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that were given, out of the reach of later edits."""
        given = vars(self).items() if self.is_robust else ()
        return {name: _copied(value) for name, value in given if value is not None}

    def scale(self, dispersion: float, pearson: float) -> float:
        """The root of the dispersion, or zero if a sandwich would have no residuals to use."""
        return 0.0 if self.is_robust and not pearson else math.sqrt(dispersion)

    def apply(
        self, classical: Estimates, sample: Sample, scores: Scores, within: Solution | None = None
    ) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates with this covariance and only the errors that the data supports; notes.

        Beside absorbed factors, the regression `within` them shows how the columns are aliased.
        """
        robust, notes = self.robust(classical, sample, scores)
        original = uncentred(robust, scores.centring, sample.rows, regression=within)
        estimates, cautions = self.supported(original, sample)
        return estimates, (*notes, *cautions)

    def supported(self, robust: Estimates, sample: Sample) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates without the errors that the data cannot support, with warnings of those."""
        estimates, cautions = mark_confounded(robust, sample)
        if estimates.unsupported is not None:
            lost = np.isnan(estimates.se) & ~np.isnan(replace(estimates, unsupported=None).se)
            if names := listing(estimates.named(lost)):
                unit = _GROUPED.get(self.cov_type, "row")
                cautions += (
                    f"There is no robust standard error for {names}: the estimate rests on a "
                    f"single {unit}, or on too few to show its noise.",
                )
        for caution in cautions:
            warn(caution)
        return estimates, cautions

    def robust(
        self, classical: Estimates, sample: Sample, scores: Scores
    ) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates with this covariance, and a note on it."""
        if not self.is_robust:
            return classical, ()
        work = Sandwiches(classical, sample, scores)
        if work.df_resid <= 0:
            raise DataError("Robust standard errors need more rows than coefficients.")
        ways = groupings(sample, self.groups) if self.cov_type == "cluster" else []
        cautions: tuple[str, ...] = ()
        if ways:
            found = work.clustered(ways)
        elif self.cov_type == "CR2":
            found = work.bias_reduced(groupings(sample, self.groups))
        elif self.is_serial:
            times = periods(sample, self.groups) if self.cov_type == "DK" else None
            count = times.count if times else work.nobs
            lags = self._lags(count**0.25 if times else 4 * (count / 100) ** (2 / 9), count)
            found = work.clustered([times], lags) if times else work.newey_west(lags)
            cautions = few_units(max(count // (lags + 1), 2), 1, "independent spans of time")
        else:
            found = work.heteroskedastic(self.cov_type)
        estimates = replace(
            classical,
            root=found.root,
            scale=math.sqrt(found.factor) if classical.scale else 0.0,  # a perfect fit stays one
            df=found.df,
            unsupported=found.unsupported if found.unsupported.any() else None,
            clusters=found.clusters,
            satterthwaite=found.satterthwaite,
        )
        if self.cov_type in ("cluster", "HC0", "HC1") and classical.terms and found.root.size:
            cautions = few_clusters(work, estimates, ways)
        return estimates, (found.note, *cautions)

    def _lags(self, usual: float, n_periods: int) -> int:
        lags = min(int(usual), n_periods - 1) if self.maxlags is None else self.maxlags
        return whole_number("maxlags", lags, 0, n_periods - 1)


def _copied(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [_copied(each) for each in given] if lists_factors(given) else list(given)
    return given.copy() if library_of(given) == "dask" else copy.deepcopy(given)
