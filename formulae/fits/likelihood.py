"""A back end that is given by its log-likelihood alone."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from formulae.core.centring import choose_centring
from formulae.core.convergence import failure_remark, iteration_limit, separation_remark, settled
from formulae.core.covariance import Covariance, CovType, Scores
from formulae.core.estimates import Estimates
from formulae.errors import DataError, warn
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Record, State
from formulae.fits.saving.shared import CHOLESKY
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.glm.links import LINKS, Link
from formulae.numerics.glm.refits import basis_of_columns, basis_under
from formulae.numerics.inference.distributions import t_critical
from formulae.numerics.inference.profile import profile_interval
from formulae.numerics.likelihood.general import maximise, score_rows, starting_values
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.linear.triangular import CholeskyFactor
from formulae.report import progress_bar


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodModel(Model):
    """A model of a number whose distribution depends on one linear predictor, `eta`.

    A subclass gives `start` and `log_likelihood`. Its fits have the table of coefficients, robust
    errors, profile intervals, `anova`, `step`, marginal effects and means, plots and saving.
    Weights multiply the rows' log-likelihoods.

    Attributes
    ----------
    ancillary : tuple of str
        The names of any further parameters that all rows share. They must be unconstrained, so
        give the logarithm of a scale.
    link : str
        The link whose inverse turns `eta` into the prediction.
    is_discrete : bool
        Whether the likelihood is a probability, and not a density.

    See Also
    --------
    prepare, register_backend
    """

    ancillary: ClassVar[tuple[str, ...]] = ()
    link: ClassVar[str] = "identity"
    is_discrete: ClassVar[bool] = False

    takes_frequencies = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_numeric_response()
        self.require_columns()

    @abstractmethod
    def start(self, y: Array) -> Sequence[Any]:
        """Rough guesses at `eta`, for all rows or for each, then at each ancillary parameter."""

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, *ancillary: float) -> tuple[Any, Any, Any]:
        """Each row's log-likelihood, and its score and Hessian in `eta` and then the ancillary.

        The score is a list with an entry for each of those, and the Hessian a list of such lists.
        """

    def fit(
        self,
        cov_type: CovType = "nonrobust",
        *,
        groups: Any = None,
        maxlags: int | None = None,
        maxiter: int = MAX_ITERATIONS,
    ) -> "LikelihoodFit":
        """Fit by maximum likelihood, with the observed information.

        Parameters
        ----------
        cov_type, groups, maxlags, maxiter
            As for a GLM, less "HC2" and "HC3".

        Returns
        -------
        Fit
        """
        covariance = Covariance(cov_type, groups, maxlags)
        most, chosen = iteration_limit(maxiter)
        centring = choose_centring(self.sample.rows)
        rows = centring.source(self.sample.rows)
        layout = self.sample.blueprint.layout
        design = least_squares(rows)
        start = starting_values(rows, self)
        with progress_bar("Fitting") as tick:
            basis = self.with_ancillary(design.root.inverse)
            found = maximise(rows, self, basis, start, max_iterations=most, tick=tick)
        if math.isnan(found.deviance):
            raise DataError(
                f"The log-likelihood of `{self.backend}` is not finite at the start. Check that "
                f"every value of `{self.response.label}` lies within the distribution's support."
            )

        padding = (0, len(self.ancillary))
        weight = rows.total(lambda part: part.total_weight)
        aliasing = design.null_direction(weight, centring.coarseness)
        classical = Estimates(
            (*layout.names, *self.ancillary),
            found.coef,
            found.root,
            1.0,
            math.inf,
            np.pad(design.root.kept, padding, constant_values=True),
            None if aliasing is None else np.pad(aliasing, padding),
            terms=layout.columns,
        )
        classical, separated = settled(classical, found.converged, found.separation)
        scores = Scores(
            partial(score_rows, self, found.coef),
            design_inverse=design.root.inverse,
            centring=centring,
        )
        estimates, remarks = covariance.apply(classical, self.sample, scores)
        if separated:
            extent = "the likelihood of some rows tends to 1"
            advice = "Merge or drop the levels or terms at fault."
            remarks += (separation_remark(separated, estimates, extent, advice),)
        elif not found.converged:
            remarks += (failure_remark(found.iterations, "Raise maxiter=, or simplify the model."),)
        if not found.converged:
            warn(remarks[-1])
        return LikelihoodFit(
            self,
            estimates,
            design.root,
            found.deviance,
            found.iterations,
            found.converged,
            separated,
            options=covariance.options | chosen,
            remarks=remarks,
        )

    def from_state(self, state: State, **shared: Any) -> "LikelihoodFit":
        """The fit that was saved."""
        return LikelihoodFit.from_state(self, state, **shared)

    def with_ancillary(self, basis: Array) -> Array:
        """A basis of coefficients, extended by the ancillary parameters."""
        extended = np.zeros(np.add(basis.shape, len(self.ancillary)))
        extended[: len(basis), : basis.shape[1]] = basis
        extended[len(basis) :, basis.shape[1] :] = np.eye(len(self.ancillary))
        return extended


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(LinearPredictorFit):
    """The fit of a `LikelihoodModel`. Its `deviance` is -2 times the log-likelihood."""

    model: LikelihoodModel
    design_root: CholeskyFactor
    deviance: float
    iterations: int
    converged: bool = field()
    separated: tuple[str, ...] = field()

    deviance_explained = math.nan  # there is no saturated model to measure it from
    public = ("deviance", "null_deviance", "llf", "llnull", "converged", "iterations", "separated")
    saved = Record(
        None,
        *("deviance", "null_deviance", "iterations", "converged", "separated"),
        cholesky=("design_root", CHOLESKY),
    )

    @property
    def link(self) -> Link:
        """The link between `eta` and the prediction."""
        return LINKS[self.model.link]

    @property
    def distribution(self) -> str:
        """The back end and the link, which nested fits must share."""
        return f"{self.model.backend}, link: {self.model.link}"

    @property
    def is_discrete(self) -> bool:
        """Whether the likelihood is a probability, and not a density."""
        return self.model.is_discrete

    @property
    def objective(self) -> float:
        """What the fit minimised."""
        return self.deviance

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return -self.deviance / 2

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset, where the formula has them."""
        return self.deviance_of(np.arange(int(self.blueprint.formula.intercept)))[0]

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return -self.null_deviance / 2

    @property
    def df_model(self) -> int:
        """The number of coefficients estimated, besides the constant and the ancillary ones."""
        return self.design_root.rank - self.blueprint.formula.intercept

    def deviance_of(self, columns: IntArray) -> tuple[float, int]:
        """The deviance and the number of parameters with only some of the design's columns."""
        return self._within(basis_of_columns(self.design_root, self.estimates.centring, columns))

    def deviance_under(self, constraints: Array) -> tuple[float, int]:
        """The same, for coefficients that have a zero product with some constraints."""
        return self._within(basis_under(self.design_root, self.estimates.centring, constraints))

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one parameter."""
        coef = self.estimates.coef
        trace, others = self.estimates.profile_directions(place)
        rows = self.estimates.centring.source(self.sample.rows)

        def rise(value: float) -> float:
            start = self.centred_estimates.coef + trace * (value - coef[place])
            found = maximise(rows, self.model, others, start)
            return found.deviance - self.deviance if found.converged else math.nan

        critical = t_critical(alpha, math.inf)
        return profile_interval(rise, coef[place], self.estimates.se[place], critical)

    def _within(self, basis: Array) -> tuple[float, int]:
        """The refit within the span of `X @ basis`, from the projection of the model's start."""
        rows = self.estimates.centring.source(self.sample.rows)
        matrix = self.design_root.matrix
        start = starting_values(rows, self.model)
        start[: len(basis)] = basis @ ((matrix @ start[: len(basis)]) @ (matrix @ basis))
        free = self.model.with_ancillary(basis)
        found = maximise(rows, self.model, free, start)
        return found.deviance if found.converged or found.separation else math.nan, free.shape[1]
