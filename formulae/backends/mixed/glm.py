"""`mixedglm`: a generalised linear model with random effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulae.arguments import check_choice, whole_number
from formulae.backends.glm.family_fit import FAMILY_SETTINGS, with_theta
from formulae.backends.glm.fit import GLMFit
from formulae.backends.glm.model import GLMModel
from formulae.backends.glm.response import check_response_kind, family_settings
from formulae.backends.mixed.fit import MixedFit
from formulae.backends.mixed.terms import (
    RandomTerm,
    boundary_remarks,
    fitted_effects,
    random_terms,
    structure_of,
)
from formulae.core.centring import uncentred
from formulae.core.convergence import failure_remark, separation_remark, settled
from formulae.core.covariance import Covariance
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, muted, warn
from formulae.fits.model import Model
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family, NegativeBinomial, family_named
from formulae.numerics.glm.links import LINKS
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.mixed import quasi_newton
from formulae.numerics.mixed.densities import DENSITIES, count_constant
from formulae.numerics.mixed.marginal import Marginal
from formulae.numerics.mixed.quasi_newton import POINTS, Search
from formulae.numerics.mixed.structure import Structure
from formulae.report import Block, Text, format_number, progress_bar

_LATENT_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}
_CONDITIONAL = "Coefficients and means are those of a typical group, not averages over groups."
_MAX_ITERATIONS = 500
_SEPARATED = 1e4  # a variance, for one row's worth of data, that only separation gives


def mixedglm(
    formula: str,
    data: Any,
    *,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
    progress: bool = True,
) -> "MixedGLMModel":
    """A generalised linear mixed model. R's `lme4::glmer` and `glmmTMB`.

    Parameters
    ----------
    formula, data, freq_weights, missing, hierarchy, functions, progress
        As for `glm`, with random terms such as ``(1 | g)`` as for `mixedlm`.
    family : {"binomial", "poisson", "negativebinomial", "gamma"}
    link : str, optional
        For the binomial family "logit", "probit" or "cloglog", and for the others "log".
    weights : str, array or Series, optional
        They multiply the rows' log-likelihoods. For a binomial share, they are its trials.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> looms = fm.datasets.load("warpbreaks")
    >>> fit = fm.mixedglm("breaks ~ wool + (1 | tension)", looms, family="poisson").fit()
    >>> fit.params.round(2).to_dict()
    {'Intercept': 3.41, 'wool[T.B]': -0.21}
    """
    if family == "gaussian":
        raise ValueError("For a Gaussian response with random effects, use fm.mixedlm.")
    check_choice("family", family, DENSITIES)
    link = next(iter(DENSITIES[family])) if link is None else link
    check_choice(f"With random effects and the {family} family, link", link, DENSITIES[family])
    data = in_memory(data)
    parts = MixedGLMModel.takes_parts
    sample = prepare(
        formula, data, weights, missing, hierarchy, functions, freq_weights, takes_parts=parts
    )
    return MixedGLMModel("mixedglm", sample, family, link, progress)


class _FixedPart(GLMModel):
    """The GLM that ignores the random terms. It checks the response, and finds separation."""

    takes_parts = ("random",)


@dataclass(frozen=True, eq=False, repr=False)
class MixedGLMModel(Model):
    """A generalised linear mixed model that has not been fitted yet."""

    family_name: str
    link_name: str
    progress: bool = True

    takes_parts = ("random",)
    why_not_robust = "Its random effects allow for the groups. For robust errors, use fm.gee."

    def __post_init__(self) -> None:
        super().__post_init__()
        check_response_kind(self, self.family)
        self.require_columns()

    @property
    def family(self) -> Family:
        """The family, with its link."""
        if self.family_name == "negativebinomial":
            return NegativeBinomial(LINKS["log"])
        return family_named(self.family_name, self.link_name)

    @property
    def settings(self) -> dict[str, str]:
        return family_settings(self.family) | super().settings

    def fit(self, *, points: int | None = None, maxiter: int = _MAX_ITERATIONS) -> "MixedGLMFit":
        """Fit by maximum likelihood.

        Parameters
        ----------
        points : int, optional
            The number of points of adaptive quadrature; 1 is Laplace's method. By default, enough
            to settle the answer if the model has one random effect, and otherwise 1.
        maxiter : int
            The limit on the number of iterations.
        """
        most = whole_number("maxiter", maxiter)
        terms = random_terms(self.sample)
        if sum(len(term.names) for term in terms) > 1 and points not in (None, 1):
            raise ValueError("Quadrature takes one random effect, such as (1 | g). Use points=1.")
        options = (
            {} if points is None else {"points": whole_number("points", points, 1, POINTS[-1])}
        )
        options |= {} if most == _MAX_ITERATIONS else {"maxiter": most}
        start = self.fixed_part()
        marginal, found, is_settled = self.search(start, terms, points, most)
        point = quasi_newton.with_exact_zeros(marginal, found.point)

        width = marginal.rows.design.n_columns
        whitened = start.design_root.matrix @ found.directions[:width]
        root = start.design_root.inverse @ np.transpose(np.linalg.qr(whitened.T, mode="r"))
        centred = replace(
            start.centred_estimates, coef=point.params[:width], root=root, scale=1.0, df=math.inf
        )
        centred, _ = settled(centred, found.converged and is_settled, None)
        estimates = uncentred(centred, start.estimates.centring, self.sample.rows)
        estimates, notes = Covariance().supported(estimates, self.sample)
        against = root.T @ marginal.structure.against(marginal.rows.design, point.mode.terms.weight)
        covariances = marginal.covariances(point.params)
        random = fitted_effects(
            terms, point.factorisation, covariances, point.mode.effects, against
        )
        notes += (*boundary_remarks(random), _CONDITIONAL)
        spread = float(point.params[-1]) if marginal.density.constant else 0.0
        if self.family_name == "negativebinomial" and not spread:
            notes += ("Theta is infinite: within groups, the counts vary no more than Poisson's.",)
        cautions = []
        if start.separated:
            extent = "the prediction is perfect in some rows"
            advice = "Merge or drop the levels or terms at fault."
            cautions.append(separation_remark(start.separated, estimates, extent, advice))
        if not found.converged:
            advice = "Raise maxiter=, or simplify the random terms."
            cautions.append(failure_remark(found.iterations, advice))
        elif not is_settled:
            cautions.append(
                f"Quadrature did not settle with {marginal.points} points, so there are no "
                "standard errors. Nearly every group has one outcome: fm.gee can fit such data."
            )
        for caution in cautions:
            warn(caution)
        llf = start.totals.log_combinations - point.value
        if self.family_name == "poisson":
            llf += count_constant(marginal.rows, 0.0)
        return MixedGLMFit(
            self,
            estimates,
            random,
            llf,
            found.converged and is_settled and not start.separated,
            found.iterations,
            marginal.points,
            spread,
            float(np.average(marginal.rows.response, weights=marginal.rows.weights)),
            start.separated,
            options=options,
            remarks=(*notes, *cautions),
        )

    def fixed_part(self) -> GLMFit:
        """The fit without random effects, from which the search starts."""
        name = self.family_name.replace("negativebinomial", "poisson")
        with muted():
            start = _FixedPart(self.backend, self.sample, name, self.link_name).quiet().fit()
        assert isinstance(start, GLMFit)  # nothing is absorbed
        if start.totals.is_fractional:
            raise DataError(
                f"`{self.response.label}` gives counts that are not whole numbers, which have no "
                "likelihood. Use fm.gee, which needs none."
            )
        if not start.dispersion > 0:
            raise DataError("The fixed terms fit perfectly, which leaves no variance to estimate.")
        return start

    def search(
        self, start: GLMFit, terms: Sequence[RandomTerm], points: int | None, most: int
    ) -> tuple[Marginal, Search, bool]:
        """The likelihood, its maximum, and whether more points would leave that as it is."""
        observations = self.sample.observations
        rows = start.centre(observations.rows)
        structure = structure_of(terms, self.sample.blueprint, observations)
        self._check_groups(terms, structure)
        free = [np.tril(term.blocks[:, None] == term.blocks) for term in terms]
        density = DENSITIES[self.family_name][self.link_name]
        marginal = Marginal(rows, structure, free, density, points or 1)
        sd = math.sqrt(min(start.dispersion, 1) / 2)
        roots = [sd * np.eye(len(x))[x] for x in free]
        spread = {"gamma": [math.log(sd)], "negativebinomial": [0.5]}.get(self.family_name, [])
        point = marginal.at(np.concatenate([start.centred_estimates.coef, *roots, spread]))
        if point is None:
            raise DataError("The likelihood is not finite at the start. Check the offset.")
        basis = start.design_root.inverse
        if start.separated:  # what has no finite estimate stays where the GLM left it
            _, lengths, axes = np.linalg.svd(least_squares(rows).root.matrix @ basis)
            basis = basis @ axes[lengths**2 < _SEPARATED].T
        found = Search(point, quasi_newton.first_directions(marginal, point, basis))
        is_settled = True
        with progress_bar("Fitting", enabled=self.progress) as tick:
            if points is None and structure.size == terms[0].n_levels:
                found = quasi_newton.descend(marginal, found, most // 2, tick)
                marginal, found, is_settled = quasi_newton.with_enough_points(
                    marginal, found, most, tick
                )
            return marginal, quasi_newton.checked(marginal, found, most, tick), is_settled

    def _check_groups(self, terms: Sequence[RandomTerm], structure: Structure) -> None:
        """Refuse a factor within whose levels the response cannot show any noise."""
        rows = self.sample.observations.rows
        for term, (codes, n_levels, _) in zip(terms, structure.factors, strict=True):
            if self.family_name == "binomial":
                events = np.bincount(codes, rows.weigh(rows.response))
                others = np.bincount(codes, rows.weigh(1 - rows.response))
                is_lost = not (events * others).any()
            else:
                is_lost = self.family_name == "gamma" and n_levels == rows.n_rows
            if is_lost:
                raise DataError(
                    f"The response never varies within a level of `{term.group}`, so the variance "
                    "between levels cannot be estimated. Leave out that random term."
                )


@dataclass(frozen=True, eq=False, repr=False)
class MixedGLMFit(MixedFit):
    """A fit on some `points` of quadrature. `spread` is as for a `Density`."""

    model: MixedGLMModel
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
        return self.model.family if self.theta is None else with_theta(LINKS["log"], self.theta)

    @property
    def distribution(self) -> str:
        """The family and the link, which nested fits must share."""
        return f"{self.model.family_name}, link: {self.link.name}"

    @property
    def n_parameters(self) -> float:
        """The coefficients, variances and covariances, and any theta or dispersion."""
        return super().n_parameters + (self.model.family_name in ("negativebinomial", "gamma"))

    @property
    def method(self) -> str:
        """The summary's line on how the model was fitted."""
        quadrature = f"adaptive Gauss-Hermite quadrature, {self.points} points"
        how = "Laplace approximation" if self.points == 1 else quadrature
        return f"Generalised linear mixed model fit by maximum likelihood ({how})"

    @property
    def residual_variance(self) -> float:
        """That of the latent variable, or a log-normal one's (Nakagawa et al., 2017)."""
        if self.link.name in _LATENT_VARIANCES:
            return _LATENT_VARIANCES[self.link.name]
        mean = np.array(self.mean_response)
        return math.log1p(self.dispersion * float(self.family.variance(mean) / mean**2))

    def working_weights(self) -> Array:
        """The information in each fitted row, at the modes."""
        observations = self.sample.observations
        rows = observations.rows
        density = DENSITIES[self.model.family_name][self.link.name]
        eta = self.linear_predictor(observations)
        return rows.weigh(density.terms(rows.response, eta, self.spread).weight)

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
        shape = self.theta or 1 / self.dispersion
        if self.family.name != "poisson":
            mean = rng.gamma(shape, mean / shape)
        return mean if self.family.name == "gamma" else rng.poisson(mean).astype(float)

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""
        marginal, found = self._searched([effects.term for effects in self.random])
        centred = replace(self.centred_estimates, root=found.directions[: len(self.params)])
        slopes = uncentred(centred, self.estimates.centring, self.sample.rows).root[place]
        return quasi_newton.profile(marginal, found, self.estimates.coef[place], slopes, alpha)

    def variance_intervals(self, alpha: float) -> Array:
        """The profile interval of each standard deviation in `variance_components`."""
        terms = [effects.term for effects in self.random]
        intervals = []
        for f, term in enumerate(terms):
            for row, block in zip(term.basis, term.blocks, strict=True):
                # Turn the block so that this effect is its first, whose sd is one parameter.
                own = np.flatnonzero(term.blocks == block)
                basis = term.basis.copy()
                basis[:, own] = basis[:, own] @ np.linalg.qr(row[own, None], "complete").Q
                marginal, found = self._searched(
                    [*terms[:f], replace(term, basis=basis), *terms[f + 1 :]]
                )
                place = marginal.places[f].start + marginal.free[f][: own[0]].sum()
                entry = found.point.params[place]
                slopes = found.directions[place] * math.copysign(1, entry)
                ends = quasi_newton.profile(marginal, found, abs(entry), slopes, alpha, least=0)
                intervals.append(np.multiply(ends, np.linalg.norm(row)))
        return np.array(intervals)

    def _searched(self, terms: Sequence[RandomTerm]) -> tuple[Marginal, Search]:
        """The search again, since a fit does not keep its likelihood's rows."""
        most = self.options.get("maxiter", _MAX_ITERATIONS)
        return self.model.search(self.model.fixed_part(), terms, self.points, most)[:2]

    def figures(self) -> dict[str, Any]:
        name = {"negativebinomial": "theta", "gamma": "dispersion"}.get(self.model.family_name)
        return super().figures() | ({name: getattr(self, name)} if name else {})

    def summary_blocks(self) -> list[Block]:
        first, *others = super().summary_blocks()
        own = [(x, value) for x, value in self.figures().items() if x in ("theta", "dispersion")]
        spreads = [f"{name}: {format_number(value)}" for name, value in own]
        return [first, Text([", ".join([f"Family: {self.distribution}", *spreads])]), *others]
