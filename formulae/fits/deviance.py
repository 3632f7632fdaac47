"""Fits by maximum likelihood that can be refitted within part of a design."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from formulae.core.centring import uncentred
from formulae.core.covariance import CovType
from formulae.core.equations import Equation, spans
from formulae.core.estimates import Estimates
from formulae.fits.fit import Fit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record
from formulae.fits.saving.shared import CHOLESKY
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm.refits import basis_of_columns, basis_under
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.linear.centring import UNCENTRED
from formulae.numerics.linear.triangular import CholeskyFactor


@dataclass(frozen=True, eq=False, repr=False)
class DevianceFit(Fit):
    """A fit whose `deviance` is `-2 llf`, and that can be refitted within part of its design."""

    estimates: Estimates
    design_root: CholeskyFactor
    deviance: float
    iterations: int
    converged: bool = field()
    separated: tuple[str, ...] = field()

    deviance_explained = math.nan  # there is no saturated model to measure it from
    public: ClassVar[tuple[str, ...]] = (
        *("deviance", "null_deviance", "llf", "llnull", "converged", "iterations", "separated"),
    )
    saved = Record(
        None,
        *("deviance", "null_deviance", "iterations", "converged", "separated"),
        cholesky=("design_root", CHOLESKY),
    )

    @abstractmethod
    def _within(self, basis: Array, /) -> tuple[float, int]:
        """The least deviance within the span of `X @ basis`, and the number of parameters."""

    @property
    def objective(self) -> float:
        """What the fit minimised."""
        return self.deviance

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return -self.deviance / 2

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return -float(self.null_deviance) / 2

    def _profiled(
        self, place: int, alpha: float, least: Callable[[Array, Array], float]
    ) -> tuple[float, float]:
        """A profile interval, given the `least` deviance along a basis and from a start."""
        own = self.estimates
        trace, others = own.profile_directions(place)

        def rise(value: float) -> float:
            start = self.centred_estimates.coef + trace * (value - own.coef[place])
            return least(others, start) - self.deviance

        return profile_interval(rise, own.coef[place], own.se[place], t_critical(alpha, math.inf))

    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The deviance and the number of parameters with only some of the design's columns."""
        return self._within(basis_of_columns(self.design_root, self.estimates.centring, columns))

    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The same, for coefficients that have a zero product with some constraints."""
        return self._within(basis_under(self.design_root, self.estimates.centring, constraints))


Refit: TypeAlias = Callable[[Array], tuple[float, int]]


def equation_fit(
    whole: DevianceFit, name: str, equations: Sequence[Equation], refit: Refit
) -> DevianceFit:
    """The last of a fit's leading `equations`, as a fit that `refit` restricts to some basis."""
    own = equations[-1]
    sample = whole.sample.of_equation(name)
    layout = sample.blueprint.layout
    places = spans(equations)[-1]
    every = whole.centred_estimates
    part = every.transformed(np.eye(len(every.coef))[places], places)
    part = replace(
        part, names=layout.names, terms=layout.columns, centring=UNCENTRED, of_centred=None
    )
    return _EquationFit(
        _EquationModel(whole.model.backend, sample, whole.model, name),
        uncentred(part, own.centring, sample.rows),
        own.root,
        whole.deviance,
        whole.iterations,
        whole.converged,
        whole.separated,
        whole.df_resid,
        refit,
        options=whole.options,
    )


@dataclass(frozen=True, eq=False, repr=False)
class _EquationModel(Model):
    whole: Any
    name: str

    def __post_init__(self) -> None:
        """The whole model has been checked."""

    def fit(self, cov_type: CovType = "nonrobust", *, maxiter: int = MAX_ITERATIONS) -> Any:
        return self.whole.fit(cov_type, maxiter=maxiter).further_fits()[self.name]


@dataclass(frozen=True, eq=False, repr=False)
class _EquationFit(DevianceFit):
    df_resid: float = field()
    refit: Refit = field()

    def _within(self, basis: Array, /) -> tuple[float, int]:
        return self.refit(basis)[0], basis.shape[1]
