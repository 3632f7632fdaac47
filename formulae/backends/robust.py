"""The choice of a covariance that does not trust the model's variance: `fit(cov_type=...)`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

from formulae.backends.coefficients import Estimates
from formulae.design.sample import Sample
from formulae.errors import DataError, check_choice, counted, whole_number
from formulae.numerics import sandwich
from formulae.numerics.rows import Rows

CovType: TypeAlias = Literal["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"]

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True, eq=False)
class Covariance:
    """The arguments of `fit` that choose a covariance."""

    cov_type: CovType = "nonrobust"
    groups: Any = None
    maxlags: int | None = None

    def __post_init__(self) -> None:
        check_choice("cov_type", self.cov_type, get_args(CovType))
        for cov_type, option in (("cluster", "groups"), ("HAC", "maxlags")):
            if (self.cov_type == cov_type) != (getattr(self, option) is not None):
                raise ValueError(f'cov_type="{cov_type}" and {option}= go together.')

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that were given."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {} if self.cov_type == "nonrobust" else given

    def apply(
        self,
        classical: Estimates,
        sample: Sample,
        working: Callable[[Rows], Rows],
        *,
        is_linear: bool = True,
        nobs: int | None = None,
    ) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates with this covariance, and a note on it.

        `working` gives rows whose response is the residual, with the weights of the final solve.
        As in R's `vcovCL`, clustered errors are charged for the coefficients only if `is_linear`.
        `nobs` is given where some of the sample's rows are no observations.
        """
        if self.cov_type == "nonrobust":
            return classical, ()
        inverse, n, df = classical.root, nobs or sample.nobs, classical.df
        df_resid = n - inverse.shape[1]
        if df_resid <= 0:
            raise DataError("Robust standard errors need more rows than coefficients.")
        if self.cov_type == "cluster":
            rows, count = sample.grouped(self.groups)
            if count < 2:
                raise DataError("Clustered standard errors need at least two groups.")
            root = sandwich.clustered(rows.map(working), inverse, count)
            factor = count / (count - 1) * ((n - 1) / df_resid if is_linear else 1)
            df = df if math.isinf(df) else count - 1
            by = f" by {self.groups}" if isinstance(self.groups, str) else ""
            tests = "" if math.isinf(df) else f"; tests have {df} degrees of freedom"
            note = f"Standard errors are clustered{by} ({count} groups){tests}."
        elif self.cov_type == "HAC":
            lags = whole_number("maxlags", self.maxlags, 0, n - 1)
            root, factor = sandwich.newey_west(working(sample.observations.rows), inverse, lags), 1
            note = (
                f"Standard errors are Newey-West (HAC) with {counted(lags, 'lag')}, in row order."
            )
        else:
            power = _LEVERAGE_POWERS[self.cov_type]
            root = sandwich.heteroskedastic(sample.rows.map(working), inverse, power)
            factor = n / df_resid if self.cov_type == "HC1" else 1
            note = f"Standard errors are robust to heteroskedasticity ({self.cov_type})."
        scale = math.sqrt(factor) if classical.scale else 0.0  # a perfect fit stays one
        return replace(classical, root=root, scale=scale, df=df), (note,)
