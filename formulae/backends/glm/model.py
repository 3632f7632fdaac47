"""A generalised linear model, and how it is fitted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from formulae.arguments import check_choice
from formulae.backends.glm.absorbed import AbsorbedGLMFit, absorbed_fields, maximise
from formulae.backends.glm.fit import GLMFit
from formulae.backends.glm.matched import matched_remarks
from formulae.backends.glm.response import (
    Totals,
    check_response_kind,
    family_settings,
    response_totals,
)
from formulae.backends.glm.separation import separation_notes
from formulae.core.centring import choose_centring
from formulae.core.convergence import (
    PERFECT_REMARK,
    failure_remark,
    fraction_remark,
    iteration_limit,
    separation_remark,
    settled,
)
from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.errors import warn
from formulae.fits.model import Model
from formulae.numerics.data.rows import RowSource
from formulae.numerics.glm.boundary import is_on_boundary, separation_at
from formulae.numerics.glm.families import (
    FAMILIES,
    Family,
    Poisson,
    Tweedie,
    family_named,
    link_for,
)
from formulae.numerics.glm.firth import firth
from formulae.numerics.glm.irls import Optimum, irls
from formulae.numerics.glm.working import working_rows
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.likelihood.separation import Separation, SeparationCheck
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.least_squares import least_squares
from formulae.report import progress_bar

_FIRTH = "Estimates, tests and profiles are those of Firth's penalised likelihood."


@dataclass(frozen=True, eq=False, repr=False)
class GLMModel(Model):
    """A generalised linear model that has not been fitted yet."""

    family_name: str
    link_name: str
    firth: bool = False
    progress: bool = True
    var_power: float | None = field(default=None, kw_only=True)

    takes_frequencies = True
    takes_parts = ("absorbed",)

    def __post_init__(self) -> None:
        super().__post_init__()
        family = self.family
        check_response_kind(self, family)
        self.require_columns()
        check_choice("firth", self.firth, (False, True))
        if self.firth and self.sample.blueprint.formula.absorbed_parts:
            raise ValueError("firth=True needs the factors as terms, such as C(firm), with no bar.")
        if self.firth and not _takes_firth(family):
            raise ValueError(
                "firth=True goes with the binomial family under the logit, probit, cloglog or "
                "cauchit link, or with the poisson family under the log link."
            )

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return chosen_family(self.family_name, self.link_name, self.var_power)

    @property
    def rows(self) -> RowSource:
        """The rows as the family sees them."""
        return self.sample.rows

    @property
    def is_plain_regression(self) -> bool:
        """Whether nothing but the coefficients is learned, as a subclass's own `fit` might."""
        is_own = type(self).fit is GLMModel.fit
        return is_own and not self.sample.blueprint.formula.absorbed_parts

    @property
    def settings(self) -> dict[str, str]:
        own = family_settings(self.family) if self.backend == "glm" else {}
        return own | super().settings | ({"firth": "True"} if self.firth else {})

    def fit(
        self,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxlags: int | None = None,
        maxiter: int = MAX_ITERATIONS,
    ) -> Any:
        """Fit by maximum likelihood.

        Parameters
        ----------
        cov_type, groups, maxlags
            The covariance behind the standard errors, as for a linear model.
        maxiter : int
            The limit on the number of iterations.
        """
        covariance = Covariance(cov_type, groups, maxlags)
        max_iterations, chosen = iteration_limit(maxiter)
        with progress_bar("Fitting", enabled=self.progress) as tick:
            is_absorbed = bool(self.sample.blueprint.formula.absorbed_parts)
            fitter = self._fit_absorbed if is_absorbed else self._fit
            fit = fitter(covariance, max_iterations, tick)
        return replace(fit, options=fit.options | chosen) if chosen else fit

    def _fit_absorbed(
        self, covariance: Covariance, max_iterations: int, tick: Callable[[], None]
    ) -> AbsorbedGLMFit:
        maximum = maximise(self.sample, self.family, max_iterations, tick)
        return AbsorbedGLMFit(**absorbed_fields(self, maximum, covariance))

    def _fit(self, covariance: Covariance, max_iterations: int, tick: Callable[[], None]) -> GLMFit:
        family = self.family
        check = SeparationCheck(separation_at)
        totals = response_totals(self.sample, family)
        search = firth if self.firth else partial(irls, is_separated=check)
        centring = choose_centring(self.rows)
        rows = centring.source(self.rows)
        optimum = search(rows, family, max_iterations=max_iterations, tick=tick)
        return GLMFit(**self._fields(family, totals, centring, optimum, check.found, covariance))

    def _fields(
        self,
        family: Family,
        totals: Totals,
        centring: Centring,
        optimum: Optimum,
        separation: Separation | None,
        covariance: Covariance,
    ) -> dict[str, Any]:
        """The fields of the fit at an optimum on the centred columns. Warns of what deserves it."""
        optimum = optimum.without_rounding(centring)
        classical = self._classical(family, totals, centring, optimum, covariance)
        has_lost_columns = np.count_nonzero(classical.kept) > classical.root.shape[1]
        if optimum.converged and (
            has_lost_columns or is_on_boundary(centring.source(self.rows), family, optimum.coef)
        ):
            optimum = replace(optimum, converged=False)  # steps are short, but the score is not 0
        working = partial(working_rows, family, optimum.coef)
        scores = Scores(working, is_penalised=self.firth, nobs=totals.nobs, centring=centring)
        classical, terms = settled(classical, optimum.converged, separation)
        estimates, notes = covariance.apply(classical, self.sample, scores)
        notes += (_FIRTH,) if self.firth else ()
        cautions = []
        if totals.is_fractional and not covariance.options:
            cautions.append(fraction_remark(self.response.label, family.name))
        if family.link.name == "logit" and not self.firth:
            cautions += matched_remarks(self.sample.blueprint, max(totals.weight, totals.nobs))
        if separation is not None:
            extent = f"the prediction is perfect in {separation.nobs} of {totals.nobs} rows"
            extent = extent if separation.nobs < totals.nobs else ""
            advice = self._separation_advice(family, terms)
            cautions.append(separation_remark(terms, estimates, extent, advice))
        elif not optimum.converged:
            cautions.append(failure_remark(optimum.iterations, _failure_advice(family)))
        elif not classical.scale > 0:
            cautions.append(PERFECT_REMARK)
        for caution in cautions:
            warn(caution)
        own = {"model": self, "estimates": estimates, "totals": totals}
        own |= {
            "optimum": optimum.uncentred(centring),
            "family": family,
            "is_penalised": self.firth,
        }
        remarks = (*notes, *cautions)
        return own | {"separated": terms, "options": covariance.options, "remarks": remarks}

    def _separation_advice(self, family: Family, terms: tuple[str, ...]) -> str:
        is_binomial = family.distribution == "binomial"
        causes = separation_notes(self.sample.blueprint, self.rows, terms, is_binomial=is_binomial)
        if _takes_firth(self.family):
            return " ".join([*causes, "For finite estimates, pass firth=True."])
        return " ".join([*causes, "Merge or drop the levels or terms at fault."])

    def _classical(
        self,
        family: Family,
        totals: Totals,
        centring: Centring,
        optimum: Optimum,
        covariance: Covariance,
    ) -> Estimates:
        """The estimates with the model's own covariance."""
        assert optimum.solution is not None
        root = optimum.solution.root
        null_direction = None
        kept = root.kept
        if not kept.all():
            # Working weights that all but vanish must not decide what can be estimated.
            plain = least_squares(self.rows, centring)
            null_direction = plain.null_direction(totals.weight, centring.coarseness)
            kept = kept if plain.root.rank <= root.rank else plain.root.kept
        dispersion = 1.0
        df = math.inf
        if family.has_dispersion:
            df = totals.nobs - int(kept.sum())
            dispersion = optimum.pearson / (df or math.nan)
        layout = self.sample.blueprint.layout
        return Estimates(
            layout.names,
            optimum.coef,
            root.inverse,
            covariance.scale(dispersion, optimum.pearson),
            df,
            kept,
            null_direction,
            terms=layout.columns,
        )


def chosen_family(name: str, link: str | None, var_power: float | None) -> Family:
    """The family that the user's options name."""
    check_choice("family", name, [*FAMILIES, Tweedie.distribution])
    if name == Tweedie.distribution:
        return Tweedie(link_for(Tweedie, link), power=1.5 if var_power is None else var_power)
    if var_power is not None:
        raise ValueError('var_power= goes with family="tweedie".')
    return family_named(name, link)


def _takes_firth(family: Family) -> bool:
    is_log_linear = isinstance(family, Poisson) and family.is_canonical
    return not family.quasi and (is_log_linear or family.link.tails is not None)


def _failure_advice(family: Family) -> str:
    link = family.link
    is_binomial = family.distribution == "binomial"
    if link.tails is not None or (link.name == "log" and not is_binomial):
        return "Raise maxiter=, or simplify the model."
    return (
        f"Under the {link.name} link the best fit may lie where a mean leaves the family's range: "
        f'try link="{"logit" if is_binomial else "log"}".'
    )
