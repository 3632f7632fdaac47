"""`mixedglm`: a generalised linear model with random effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from formulae.arguments import check_choice, whole_number
from formulae.backends.glm.fit import GLMFit
from formulae.backends.glm.model import GLMModel
from formulae.backends.glm.response import check_response_kind, family_settings
from formulae.backends.mixed.glm_fit import MixedGLMFit
from formulae.backends.mixed.terms import (
    RandomTerm,
    boundary_remarks,
    check_identified,
    fitted_effects,
    random_terms,
    structure_of,
)
from formulae.core.centring import uncentred
from formulae.core.convergence import failure_remark, separation_remark, settled
from formulae.core.covariance import Covariance
from formulae.core.small_sample import USE_GEE, few_units
from formulae.design.inputs import in_memory
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError, muted, warn
from formulae.fits.model import Model
from formulae.numerics.data.rows import Rows
from formulae.numerics.data.sampling import random_rows
from formulae.numerics.glm.families import Family, NegativeBinomial, family_named
from formulae.numerics.glm.links import LINKS
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.mixed import quasi_newton
from formulae.numerics.mixed.densities import DENSITIES, Density, count_constant
from formulae.numerics.mixed.linear import VarianceParameters
from formulae.numerics.mixed.marginal import POINTS, Marginal, with_enough_points
from formulae.numerics.mixed.quasi_newton import QuasiNewtonResult
from formulae.numerics.mixed.search import redundant
from formulae.numerics.mixed.structure import Structure
from formulae.numerics.threads import blas_threads_for
from formulae.report import progress_bar

_CONDITIONAL = "Coefficients and means are those of a typical group, not averages over groups."
_VAST_REMARK = (
    "The random effects all but decide the outcomes, where Laplace's method fails: the estimates "
    "and their tests may be far off. Use fm.gee."
)
_MAX_LAPLACE = 36  # the variance of a binomial row's effects, beyond which false maxima are common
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
        For the binomial family "logit", "probit" or "cloglog". For the others "log", the default,
        or "identity"; and also "sqrt" for counts, and "inverse" for the gamma family.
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
            return NegativeBinomial(LINKS[self.link_name])
        return family_named(self.family_name, self.link_name)

    @property
    def density(self) -> Density:
        """The likelihood of a row, given its random effects."""
        return DENSITIES[self.family_name][self.link_name]

    def unit(self, mean: float) -> float:
        """The change on the scale of the link that multiplies a mean by about e; 1 for shares."""
        link = self.family.link
        if self.family_name == "binomial" or link.name == "log":
            return 1.0
        return abs(mean / float(link.slope(link.predictor(np.array(mean)))))

    @property
    def settings(self) -> dict[str, str]:
        return family_settings(self.family) | super().settings

    def fit(self, *, points: int | None = None, maxiter: int = _MAX_ITERATIONS) -> MixedGLMFit:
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
        options = {} if most == _MAX_ITERATIONS else {"maxiter": most}
        if points is not None:
            options["points"] = whole_number("points", points, 1, POINTS[-1])
        start = self.fixed_part()
        rows = self.sample.observations.rows
        mean = float(np.average(rows.response, weights=rows.weights))
        terms = tuple(replace(term, basis=term.basis * self.unit(mean)) for term in terms)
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
        random = fitted_effects(terms, point.factorisation, point.mode.effects, against)
        notes += (*boundary_remarks(random), _CONDITIONAL, *self._few_groups(terms))
        spread = float(point.params[width])
        if self.family_name == "negativebinomial" and not spread:
            notes += ("Theta is infinite: within groups, the counts vary no more than Poisson's.",)
        cautions: list[str] = []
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
                "standard errors. That is so if nearly every group has one outcome, or if the link "
                "lets a mean reach zero. Use fm.gee."
            )
        elif marginal.points == 1 and self.family_name == "binomial":
            variance = float(sum(x.covariance.trace() for x in random))
            cautions += [_VAST_REMARK] * (variance > _MAX_LAPLACE)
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
            mean,
            start.separated,
            options=options,
            remarks=(*notes, *cautions),
        )

    def _few_groups(self, terms: Sequence[RandomTerm]) -> tuple[str, ...]:
        """A note, if terms that are constant within groups are tested on few of those."""
        term = terms[-1]
        some = random_rows(self.sample.rows.n_rows, 1_000)
        x = self.sample.observations.rows.design.take(some).dense()
        _, first, codes = np.unique(self.sample.observations.values[term.label][some], True, True)
        n_coef = int((x == x[first[codes]]).all(axis=0).sum())
        return few_units(term.n_levels, n_coef, "groups to compare", USE_GEE) if n_coef > 1 else ()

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
        is_completely_separated = start.separated and start.deviance < 1e-8 * start.null_deviance
        if is_completely_separated or not start.dispersion > 0:
            raise DataError("The fixed terms fit perfectly, which leaves no variance to estimate.")
        return start

    def search(
        self, start: GLMFit, terms: Sequence[RandomTerm], points: int | None, most: int
    ) -> tuple[Marginal, QuasiNewtonResult, bool]:
        """The likelihood, its maximum, and whether more points would leave that as it is."""
        observations = self.sample.observations
        rows = start.centre(observations.rows)
        structure = structure_of(terms, self.sample.blueprint, observations)
        self._check_groups(terms, structure, rows)
        marginal = Marginal(rows, structure, self.density, points or 1)
        sd = math.sqrt(min(start.dispersion, 1) / 2)
        axes = [np.eye(len(term.names)) for term in terms]
        spread = {"gamma": math.log(sd), "negativebinomial": 0.5}.get(self.family_name, 0)
        point = marginal.at(
            np.r_[start.centred_estimates.coef, spread, sd * np.concatenate(axes, None)]
        )
        if point is None:
            raise DataError(
                "The likelihood is not finite at the start. Check any offset. If the link lets the "
                'mean of a group reach zero, use link="log".'
            )
        basis = start.design_root.inverse
        if start.separated:  # what has no finite estimate stays where the GLM left it
            _, lengths, turn = np.linalg.svd(least_squares(rows).root.matrix @ basis)
            basis = basis @ turn[lengths**2 < _SEPARATED].T
        directions = scipy.linalg.block_diag(
            marginal.coefficient_directions(point, basis),
            marginal.spread_directions,
            quasi_newton.root_directions(point.factorisation, [x.blocks for x in terms], axes),
        )
        found = QuasiNewtonResult(point, directions)
        is_settled = True
        threads = blas_threads_for(structure.n_crossed)
        with threads, progress_bar("Fitting", enabled=self.progress) as tick:
            if points is None and structure.size == terms[0].n_levels:
                found = quasi_newton.descend(marginal, found, most // 2, tick)
                marginal, found, is_settled = with_enough_points(marginal, found, most, tick)
            return marginal, quasi_newton.checked(marginal, found, most, tick), is_settled

    def _check_groups(self, terms: Sequence[RandomTerm], structure: Structure, rows: Rows) -> None:
        """Refuse a factor within whose levels the response cannot show any noise, or alike ones."""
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
        parameters = VarianceParameters([term.blocks for term in terms])
        if len(parameters.entries) > 1 or rows.design.n_columns >= terms[0].n_levels:
            basis = least_squares(Rows(rows.design, rows.response)).root.inverse
            fixed = basis.T @ structure.against(rows.design, None)
            check_identified(terms, parameters, redundant(structure, parameters, fixed))
