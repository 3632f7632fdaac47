"""The fit of a generalised linear mixed model."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from formulae.backends.glm.family_fit import FAMILY_SETTINGS, with_theta
from formulae.backends.mixed.fit import MixedFit
from formulae.backends.mixed.tables import interval_rows
from formulae.backends.mixed.terms import structure_of
from formulae.design.observations import Observations
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family
from formulae.numerics.mixed.marginal import Marginal
from formulae.numerics.mixed.profile import Profile
from formulae.report import Block, Text, format_number

_LATENT_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}
_SPREADS = {"negativebinomial": "theta", "gamma": "dispersion"}


@dataclass(frozen=True, eq=False, repr=False)
class MixedGLMFit(MixedFit):
    """A fit on some `points` of quadrature. `spread` is as for a `Density`."""

    model: Any
    points: int
    spread: float
    mean_response: float
    separated: tuple[str, ...] = field()

    public = ("family", "points", "dispersion", "theta", "separated")
    saved_settings = FAMILY_SETTINGS
    saved = MixedFit.saved.extended("points", "spread", "mean_response", "separated")

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta: its variance is `mu + mu² / theta`."""
        if self.model.family_name != "negativebinomial":
            return None
        return self.spread**-2 if self.spread else math.inf

    @property
    def dispersion(self) -> float:
        """The gamma's squared coefficient of variation; for other families, 1."""
        return math.exp(2 * self.spread) if self.model.family_name == "gamma" else 1.0

    @property
    def family(self) -> Family:
        """The family, with its link."""
        family: Family = self.model.family
        return family if self.theta is None else with_theta(family.link, self.theta)

    @property
    def distribution(self) -> str:
        """The family and the link, which nested fits must share."""
        return f"{self.model.family_name}, link: {self.link.name}"

    @property
    def boundary_distributions(self) -> tuple[str, ...]:
        """Poisson's, at an infinite theta."""
        return (f"poisson, link: {self.link.name}",) if self.theta else ()

    @property
    def n_parameters(self) -> float:
        """The coefficients, variances and covariances, and any theta or dispersion."""
        return super().n_parameters + (self.model.family_name in _SPREADS)

    @property
    def method(self) -> str:
        """The summary's line on how the model was fitted."""
        quadrature = f"adaptive Gauss-Hermite quadrature, {self.points} points"
        how = "Laplace approximation" if self.points == 1 else quadrature
        return f"Generalised linear mixed model fit by maximum likelihood ({how})"

    @property
    def residual_variance(self) -> float:
        """A latent variable's, a log-normal one's or the delta method's (Nakagawa et al., 2017)."""
        if self.link.name in _LATENT_VARIANCES:
            return _LATENT_VARIANCES[self.link.name]
        mean = np.array(self.mean_response)
        relative = self.dispersion * float(self.family.variance(mean) / mean**2)
        if self.link.name == "log":
            return math.log1p(relative)
        return relative * float(self.model.unit(self.mean_response)) ** 2

    def working_weights(self) -> Array:
        """The information in each fitted row, at the modes."""
        observations = self.sample.observations
        rows = observations.rows
        eta = self.linear_predictor(observations)
        return rows.weigh(self.model.density.terms(rows.response, eta, self.spread).weight)

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        rows = observations.rows
        variance = self.dispersion * self.family.variance(self.mean(observations))
        scaled = self.residuals(observations) * np.sqrt(rows.weigh(1 / variance))
        return super().row_figures(observations) | {"scaled": scaled}

    def simulated_response(self, rng: np.random.Generator) -> Array:
        """A response for the fitted rows, with new effects and new noise."""
        rows = self.sample.observations.rows
        mean = self.link.mean(self.simulated_predictor(rng))
        weights = rows.weigh(np.ones(rows.n_rows))
        is_binomial = self.model.family_name == "binomial"
        trials = weights.round() if rows.trials is None else rows.trials
        if (weights != (trials if is_binomial else 1)).any():
            raise ValueError(
                "Weights that count no trials give no distribution to simulate from. Leave out "
                "parametric=True."
            )
        if is_binomial:
            return rng.binomial(trials.round().astype(int), mean) / np.fmax(trials, 1)
        if not (mean > 0).all():
            raise ValueError(
                f"Under the {self.link.name} link, new effects may make a mean negative. Leave out "
                'parametric=True, or use link="log".'
            )
        shape = self.theta or 1 / self.dispersion
        if self.family.name != "poisson":
            mean = rng.gamma(shape, mean / shape)
        return mean if self.family.name == "gamma" else rng.poisson(mean).astype(float)

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""
        estimates = self.estimates
        if math.isnan(estimates.se[place]):
            return math.nan, math.nan
        return self._profile(alpha).of_leading(estimates.coef[place], estimates.root[place])

    def variance_intervals(self, alpha: float) -> list[dict[str, float]]:
        """The profile intervals for each row of `variance_components`."""
        return interval_rows(self.random, self._profile(alpha))

    def _profile(self, alpha: float) -> Profile:
        terms = [effects.term for effects in self.random]
        observations = self.sample.observations
        structure = structure_of(terms, self.blueprint, observations)
        rows = self.centre(observations.rows)
        marginal = Marginal(rows, structure, self.model.density, self.points)
        estimates = self.centred_estimates
        leading = np.append(estimates.coef, self.spread)
        directions = scipy.linalg.block_diag(estimates.root, marginal.spread_directions)
        covariances = [effects.covariance for effects in self.random]
        information = self.working_weights().sum() * self.model.unit(self.mean_response) ** 2
        blocks = [term.blocks for term in terms]
        return Profile(marginal, leading, directions, covariances, blocks, information, alpha)

    def figures(self) -> dict[str, Any]:
        name = _SPREADS.get(self.model.family_name)
        return super().figures() | ({name: getattr(self, name)} if name else {})

    def summary_blocks(self) -> list[Block]:
        first, *others = super().summary_blocks()
        own = [(x, value) for x, value in self.figures().items() if x in _SPREADS.values()]
        spreads = [f"{name}: {format_number(value)}" for name, value in own]
        return [first, Text([", ".join([f"Family: {self.distribution}", *spreads])]), *others]
