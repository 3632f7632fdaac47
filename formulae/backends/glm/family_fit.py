"""What the fits of an exponential family with one linear predictor share: GLMs and GAMs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from formulae.backends.glm.response import Totals
from formulae.design.observations import Observations
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.saving.schema import Record, State
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family, NegativeBinomial, Poisson
from formulae.numerics.glm.links import Link
from formulae.numerics.glm.null import null_deviance
from formulae.numerics.glm.working import working_rows
from formulae.numerics.inference.leverage import glm_influence, leverage
from formulae.numerics.likelihood import counts, tweedie
from formulae.numerics.linear.centring import Centring

_COUNT_FAMILIES = ("poisson", "negativebinomial")
_TOTALS = Record(
    Totals, "nobs", "weight", "constant", "log_combinations", fractional="is_fractional"
)
FAMILY_SETTINGS = Record(None, "progress", family="family_name", link="link_name")
FAMILY_KEYS = Record(None, "separated", "null_deviance", "amounts", response=("totals", _TOTALS))


@dataclass(frozen=True, eq=False, repr=False)
class FamilyFit(LinearPredictorFit):
    """A subclass gives the `deviance`, the `dispersion` and the `unscaled_root`."""

    family: Family = field()
    totals: Totals
    separated: tuple[str, ...] = field()

    public: ClassVar[tuple[str, ...]] = (
        *("family", "deviance", "null_deviance", "dispersion", "llf", "llnull"),
        *("resid_deviance", "resid_pearson", "converged", "iterations", "separated"),
    )

    @classmethod
    def from_state(cls, model: Any, state: State, **shared: Any) -> Self:
        """The saved fit, whose family is its model's at any estimated theta."""
        family = model.family
        if (theta := state.get("theta")) is not None:
            family = with_theta(family.link, theta)
        return super().from_state(model, state, family=family, **shared)

    @property
    def nobs(self) -> int:
        """The number of rows used, less any groups without trials."""
        return self.totals.nobs

    @property
    def n_subjects(self) -> int:
        """The number of observations or, where they count binomial trials, of trials."""
        own = self.totals
        is_whole = not own.is_fractional and own.weight % 1 == 0
        return (
            round(own.weight) if self.family.distribution == "binomial" and is_whole else self.nobs
        )

    @property
    def noise_variance(self) -> float | None:
        """The dispersion of a Gaussian fit."""
        return self.dispersion if self.family.name == "gaussian" else None

    @property
    def log_combinations(self) -> float:
        """The part of a binomial likelihood that counts the orders of each row's trials."""
        return self.totals.log_combinations

    @property
    def rows(self) -> RowSource:
        """The rows as the family sees them."""
        return self.sample.rows

    @property
    def working(self) -> Callable[[Rows], Rows]:
        """Gives rows the centred columns, the working residual as response, and working weights."""
        return partial(_working, self.family, self.estimates.centring, self.centred_estimates.coef)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset, where the formula has them."""
        if self.df_model == 0:
            return float(self.deviance)
        return null_deviance(self.rows, self.family, intercept=self.blueprint.formula.intercept)

    @property
    def count_probability(self) -> Callable[[Observations, int], Array] | None:
        """Gives each row's probability of a count, if the family is one of counts."""
        return self._count_probability if self.family.name in _COUNT_FAMILIES else None

    def _count_probability(self, observations: Observations, count: int) -> Array:
        mean = self.mean(observations)
        theta = [math.log(self.family.theta)] if isinstance(self.family, NegativeBinomial) else []
        return np.exp(counts.count(count, np.log(mean), *theta)[0])  # type: ignore[no-any-return]

    def _residuals(self, given: Rows) -> tuple[Array, Array]:
        """The deviance and the Pearson residuals."""
        rows = given.unrepeated
        family = self.family
        eta = self.centre(rows).linear_predictor(self.centred_estimates.coef)
        deviance, weights, resid = family.working(rows.response, eta)
        signs = np.sign(resid * family.link.slope(eta))
        squares = np.maximum(deviance, 0), weights * resid * resid
        return signs * np.sqrt(rows.weigh(squares[0])), signs * np.sqrt(rows.weigh(squares[1]))

    @property
    def resid_deviance(self) -> "pd.Series[float]":
        """Each used row's signed root of its share of the deviance."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[0])  # type: ignore[no-any-return]

    @property
    def resid_pearson(self) -> "pd.Series[float]":
        """Each used row's residual over the root of its variance at unit dispersion."""
        return self.sample.per_row(lambda each: self._residuals(each.rows)[1])  # type: ignore[no-any-return]

    @cached_property
    def amounts(self) -> tuple[Array, Array, float] | None:
        """What a Tweedie likelihood needs of the rows."""
        is_known = self.family.name == "tweedie" and self.sample.has_rows
        return tweedie.amounts(self.rows, self.family.var_power) if is_known else None

    @property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability, and not a density."""
        return self.family.is_discrete and self.family.name != "tweedie"

    @property
    def n_point_masses(self) -> int:
        """The zeros of a Tweedie response."""
        if self.amounts is None:
            return 0
        return self.nobs - round(float(self.amounts[1].sum()))

    def llf_at(self, deviance: float) -> float:
        """The log-likelihood of any model of this response and family that has this deviance."""
        own = self.totals
        if math.isnan(deviance):
            return math.nan
        if self.amounts is not None:
            return tweedie.log_likelihood(deviance, self.family.var_power, *self.amounts)
        return self.family.log_likelihood(deviance, own.constant, own.nobs, own.weight)

    @cached_property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi family."""
        return self.llf_at(self.deviance)

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood with only the intercept and the offset."""
        return self.llf_at(self.null_deviance)

    def leverages(self, rows: Rows) -> Array | None:
        """Those of the last least-squares problem."""
        return leverage(self.working(rows.unrepeated), self.unscaled_root)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The residuals, and any measures of influence."""
        deviance, pearson = self._residuals(observations.rows)
        figures = super().row_figures(observations)
        figures |= {"deviance_resid": deviance, "pearson_resid": pearson}
        if (hat := self.leverages(observations.rows)) is None:
            return figures
        dispersion = self.dispersion if self.family.has_dispersion else None
        sizes = self.deviance, self.df_resid, self.nobs - self.df_resid
        return figures | glm_influence(deviance, pearson, hat, *sizes, dispersion)


def _working(family: Family, centring: Centring, coef: Array, rows: Rows) -> Rows:
    return working_rows(family, coef, centring.columns(rows))


def with_theta(link: Link, theta: float) -> Family:
    """The negative binomial family, which at an infinite theta is Poisson's."""
    return Poisson(link) if math.isinf(theta) else NegativeBinomial(link, theta=theta)
