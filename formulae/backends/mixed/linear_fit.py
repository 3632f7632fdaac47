"""The fit of a linear mixed model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from formulae.backends.mixed.fit import MAX_GATHERED, MixedFit
from formulae.backends.mixed.tables import interval_rows
from formulae.core.small_sample import SatterthwaiteEstimates
from formulae.design.frames.distribution import quantiles_of_sorted
from formulae.design.observations import Observations
from formulae.design.sample import QUARTILES
from formulae.errors import muted
from formulae.fits.saving.schema import Record, State
from formulae.numerics.arrays import Array
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.mixed.linear import ProfiledLikelihood
from formulae.numerics.mixed.profile import GaussianObjective, Profile, contrast_interval
from formulae.report import Block, Column, Table, quantile_table


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixedFit(MixedFit):
    """A linear mixed model's fit. `sigma` is the noise of a row with a weight of one."""

    model: Any
    estimates: SatterthwaiteEstimates
    sigma: float
    mean_weight: float

    distribution = "gaussian, link: identity"
    public = ("sigma",)
    saved_settings = Record(None, "reml")
    saved = MixedFit.saved.extended("sigma", "mean_weight", "residual_quartiles")

    def to_state(self) -> State:
        own = {"variations": self.estimates.variations, "deflation": self.estimates.deflation}
        return super().to_state() | {"degrees_of_freedom": own}

    @classmethod
    def from_state(cls, model: Any, state: State, **shared: Any) -> Self:
        state = dict(state)
        own = state.pop("degrees_of_freedom")
        shared["estimates"] = SatterthwaiteEstimates.of(shared["estimates"], **own)
        return super().from_state(model, state, **shared)

    @property
    def is_restricted(self) -> bool:
        """Whether `llf` is the restricted likelihood, which depends on the fixed columns."""
        return bool(self.model.reml)

    @cached_property
    def unrestricted(self) -> Self:
        """The fit by maximum likelihood."""
        if not self.is_restricted:
            return self
        options = {name: x for name, x in self.options.items() if name != "ddf"}
        with muted():
            return self.succeeded_by(self.model.fit(reml=False, **options))

    @property
    def method(self) -> str:
        """The summary's line on how the model was fitted."""
        criterion = "REML" if self.is_restricted else "maximum likelihood"
        tests = "Kenward and Roger" if "ddf" in self.options else "Satterthwaite"
        return f"Linear mixed model fit by {criterion}. t-tests use {tests}'s method."

    @property
    def noise_variance(self) -> float:
        """The variance of a row with a weight of one."""
        return self.sigma**2

    @property
    def residual_variance(self) -> float:
        """The variance of a row with the mean weight."""
        return self.sigma**2 / self.mean_weight

    def working_weights(self) -> Array:
        """The precision of each fitted row."""
        rows = self.sample.observations.rows
        return rows.weigh(np.full(rows.n_rows, self.sigma**-2))

    def simulated_response(self, rng: np.random.Generator) -> Array:
        """A response for the fitted rows, with new effects and new noise."""
        return rng.normal(self.simulated_predictor(rng), self.working_weights() ** -0.5)

    def _scaled_residuals(self, observations: Observations) -> Array:
        precisions = observations.rows.weigh(np.array(self.sigma**-2))
        return np.asarray(self.residuals(observations) * np.sqrt(precisions))

    @cached_property
    def residual_quartiles(self) -> list[float]:
        """The minimum, quartiles and maximum of the scaled residuals."""
        step = 1 + self.nobs // MAX_GATHERED

        def thinned(observations: Observations) -> list[Array]:
            values = np.sort(self._scaled_residuals(observations))
            return [values[::step], values[-1:][: step - 1]]

        values = np.sort(np.concatenate(self.sample.total(thinned)), kind="stable")
        return list(quantiles_of_sorted(values, QUARTILES).tolist())

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        population = self.linearised(observations)[0].values
        scaled = self._scaled_residuals(observations)
        return super().row_figures(observations) | {"population": population, "scaled": scaled}

    @cached_property
    def _maximum(self) -> ProfiledLikelihood:
        """The likelihood at its maximum, which is what profiles start from, as in lme4."""
        fit = self.unrestricted
        sums = fit.model.sums(tuple(effects.term for effects in fit.random))[0]
        values = sums.parameters.values([effects.covariance for effects in fit.random])
        return ProfiledLikelihood(sums, values / fit.residual_variance)

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""
        solution = self.model.least_squares
        critical = t_critical(alpha, np.inf)
        lower, upper = contrast_interval(self._maximum, solution.root.inverse[place], critical)
        return solution.coef[place] + lower, solution.coef[place] + upper

    def variance_intervals(self, alpha: float) -> list[dict[str, float]]:
        """The profile intervals for each row of `variance_components`."""
        best = self._maximum
        variance = best.rss / best.sums.df
        leading = np.full((1, 1), (2 * best.sums.df) ** -0.5)
        blocks = [effects.term.blocks for effects in self.random]
        objective = GaussianObjective(best.sums, variance)
        profile = Profile(
            objective, np.ones(1), leading, best.covariances, blocks, self.nobs, alpha
        )
        lower, upper = np.multiply(profile.of_leading(1, leading[0], 0), self.unrestricted.sigma)
        rows = interval_rows(self.random, profile, math.sqrt(variance))
        return [*rows, {"lower": lower, "upper": upper}]

    def tidy_columns(self) -> dict[str, Array]:
        found = self.estimates.coefficients
        return {"df": np.where(np.isnan(found.se), np.nan, found.df)}

    def figures(self) -> dict[str, Any]:
        return {"sigma": self.sigma} | super().figures()

    def summary_blocks(self) -> list[Block]:
        method, components, counts, fixed, shares = super().summary_blocks()
        assert isinstance(fixed, Table)
        df = Column("df", [f"{x:.2f}".replace("nan", "NA") for x in self.tidy_columns()["df"]])
        fixed = replace(fixed, columns=[*fixed.columns[:2], df, *fixed.columns[2:]])
        residuals = quantile_table(self.residual_quartiles, title="Scaled residuals:")
        return [method, residuals, components, counts, fixed, shares]
