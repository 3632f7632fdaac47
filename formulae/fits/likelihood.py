"""A back end that is given by its log-likelihood alone."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.core.convergence import failure_remark, iteration_limit, separation_remark, settled
from formulae.core.covariance import Covariance, CovType
from formulae.core.equations import Equation, by_equation, equations_of, estimates_at, spans
from formulae.core.estimates import Estimates, rests_on
from formulae.core.sandwiches import Scores
from formulae.core.small_sample import few_units
from formulae.errors import DataError, warn
from formulae.fits.deviance import DevianceFit, equation_fit
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.fits.offered import default
from formulae.fits.saving.schema import Each, Record, State
from formulae.fits.saving.shared import CENTRING, CHOLESKY
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.links import LINKS, Link
from formulae.numerics.glm.refits import basis_of_columns
from formulae.numerics.likelihood.derivatives import Likelihood, LinearPredictor, RowLikelihood
from formulae.numerics.likelihood.general import Maximum, highest_maximum, least_deviance
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.linear.centring import UNCENTRED
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.linear.triangular import CholeskyFactor, block_diagonal
from formulae.report import progress_bar

_WITH_UNITS = ("identity", "sqrt", "inverse")
_EQUATION = Record(Equation, "place", centring=("centring", CENTRING), cholesky=("root", CHOLESKY))


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodModel(Model):
    """A model of a response whose distribution depends on a linear predictor, `eta`.

    A subclass gives `start` and `log_likelihood`. Its fits have the table of coefficients, robust
    errors, profile intervals, `anova`, `step`, marginal effects and means, plots and saving.
    Weights multiply the rows' log-likelihoods. Each further equation that was given to `prepare`
    adds a predictor, which comes after `eta` and before the ancillary parameters.

    Attributes
    ----------
    ancillary : tuple of str
        The names of any further parameters that all rows share. They must be unconstrained, so
        give the logarithm of a scale.
    link : str
        The link whose inverse turns `eta` into the prediction.
    is_discrete : bool
        Whether the likelihood is a probability, and not a density.
    equation : str
        The name of the formula's own equation, if there are others.

    See Also
    --------
    prepare, register_backend
    """

    ancillary = default(())
    link = default("identity")
    is_discrete: ClassVar[bool] = False
    equation: ClassVar[str] = "mean"

    takes_frequencies = True
    takes_parts = ("equation",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_response()
        self.require_columns()

    @abstractmethod
    def start(self, y: Array) -> Sequence[Any]:
        """Rough guesses at `eta`, for all rows or for each, then at each other predictor."""

    @abstractmethod
    def log_likelihood(self, y: Array, eta: Array, /, *others: Any) -> RowLikelihood:
        """Each row's log-likelihood, and its score and Hessian in `eta` and then the others.

        The score is a list with an entry for each of those, and the Hessian a list of such lists.
        """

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
        cov_type, groups, maxlags, maxiter
            As for a GLM, less "HC2" and "HC3".

        Returns
        -------
        Fit
        """
        covariance = Covariance(cov_type, groups, maxlags)
        most, chosen = iteration_limit(maxiter)
        notes = self.check_rows()
        equations, aliasing = equations_of(self.sample)
        main = equations[0]
        rows = main.centring.source(self.sample.rows)
        likelihood = self.likelihood(equations)
        basis = self.basis([own.root.inverse for own in equations])
        starts = partial(self.starts, equations)
        with progress_bar("Fitting") as tick:
            found = highest_maximum(rows, likelihood, basis, starts, max_iterations=most, tick=tick)
        if math.isnan(found.deviance):
            raise DataError(
                f"The log-likelihood of `{self.backend}` is not finite at the start. Check that "
                f"every value of `{self.response.label}` lies within the distribution's support."
            )

        found = self.concluded(found, rows, likelihood, basis)
        classical = estimates_at(self.sample, equations, aliasing, self.ancillary, found)
        classical, separated = settled(classical, found.converged, found.separation)
        scores = Scores(
            partial(likelihood.score_rows, found.coef),
            design_inverse=main.root.inverse,
            centring=main.centring,
        )
        estimates, remarks = covariance.apply(classical, self.sample, scores)
        estimates = self.shown(by_equation(estimates, self.sample, equations, self.equation))
        remarks = (*notes, *remarks)
        if not self.is_discrete and not covariance.is_robust:
            remarks += few_units(self.sample.nobs, main.root.rank)
        if separated:
            remarks += (self.separation_remark(separated, estimates),)
        elif not found.converged:
            remarks += (failure_remark(found.iterations, self.failure_advice(found.coef)),)
        if not found.converged:
            warn(remarks[-1])
        return self.fit_class(
            self,
            estimates,
            main.root,
            found.deviance,
            found.iterations,
            found.converged,
            separated,
            equations[1:],
            options=covariance.options | chosen,
            remarks=remarks,
        )

    def from_state(self, state: State, **shared: Any) -> Any:
        """The fit that was saved."""
        return self.fit_class.from_state(self, state, **shared)

    def basis(self, bases: Sequence[Array]) -> Array:
        """The orthonormal bases of the equations' coefficients, and of the ancillary parameters."""
        weight = self.sample.rows.total(lambda rows: rows.total_weight)
        return block_diagonal([*bases, np.eye(len(self.ancillary)) / math.sqrt(weight)])

    # What a back end may override

    @property
    def fit_class(self) -> "type[MaximumLikelihoodFit]":
        """The class of its fits."""
        return LikelihoodFit

    @property
    def settings(self) -> dict[str, str]:
        return dict(self.sample.recipe.equations) | super().settings

    def check_response(self) -> None:
        """Refuse a response of the wrong kind, without a look at its rows."""
        self.require_numeric_response()

    def check_rows(self) -> tuple[str, ...]:
        """Refuse values that the model cannot fit, and return any notes on them."""
        return ()

    def likelihood(self, equations: Sequence[Equation]) -> Likelihood:
        """The likelihood, with a predictor for each equation and each ancillary parameter."""
        places = spans(equations)
        predictors = [
            LinearPredictor(x, own.design) for x, own in zip(places, equations, strict=True)
        ]
        shared = range(places[-1].stop, places[-1].stop + len(self.ancillary))
        predictors += [LinearPredictor(slice(place, place + 1)) for place in shared]
        is_unitless = self.link == "logit" or (self.is_discrete and self.link not in _WITH_UNITS)
        return Likelihood(self.log_likelihood, tuple(predictors), is_unitless)

    def starts(self, equations: Sequence[Equation], source: RowSource) -> Iterable[Array]:
        """The parameters to search from: here, the regressions of the guesses of `start`."""

        def guess(place: int, rows: Rows) -> Any:
            return self.start(rows.response)[place]

        coefs = [own.regression(source, partial(guess, own.place)).coef for own in equations]
        ancillary = self.start(source.preview(10_000).response)[len(equations) :]
        return [np.concatenate([*coefs, ancillary])]

    def concluded(
        self, found: Maximum, source: RowSource, likelihood: Likelihood, basis: Array
    ) -> Maximum:
        """The end of the search as it is reported. The covariance is the observed information's."""
        return found

    def shown(self, estimates: Estimates) -> Estimates:
        """The estimates that users see, given those of the likelihood's own parameters."""
        return estimates

    def failure_advice(self, coef: Array) -> str:
        """What to do about a search that stopped at some parameters short of a maximum."""
        return "Raise maxiter=, or simplify the model."

    def separation_remark(self, terms: tuple[str, ...], estimates: Estimates) -> str:
        """The warning that some terms have no finite estimate."""
        extent = "the likelihood of some rows rises without end"
        advice = "Merge or drop the levels or terms at fault."
        return separation_remark(terms, estimates, extent, advice)


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihoodFit(DevianceFit):
    """A fit of a `LikelihoodModel`, less its predictions.

    `further` are its equations but the first.
    """

    model: LikelihoodModel
    further: tuple[Equation, ...] = ()

    has_baselines = True
    spread = ""
    saved = DevianceFit.saved.extended(equations=("further", Each(_EQUATION)))

    @property
    def equations(self) -> tuple[Equation, ...]:
        """The formula's own equation, and any others."""
        return (Equation(0, self.estimates.centring, self.design_root), *self.further)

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
    def n_parameters(self) -> int:
        """What AIC and BIC charge for: all the likelihood's parameters, shown or not."""
        return int(np.count_nonzero(self.centred_estimates.kept))

    @property
    def _intercepts(self) -> list[bool]:
        formula = self.blueprint.formula
        return [formula.intercept, *(x.formula.intercept for x in formula.parts if x.name)]

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercepts and the offset, where the formula has them."""
        if not all(self._intercepts):
            pairs = zip(self.equations, self._intercepts, strict=True)
            bases = [basis_of_columns(x.root, x.centring, np.arange(int(has))) for x, has in pairs]
            return self._within(*bases)[0]
        rows = self.sample.rows.map(partial(_intercepts_only, len(self.further), self.is_discrete))
        weight = rows.total(lambda part: part.total_weight)
        root = CholeskyFactor.of(np.sqrt([[weight]]), np.ones(1, bool))
        equations = [Equation(own.place, UNCENTRED, root) for own in self.equations]
        basis = self.model.basis([root.inverse] * len(equations))

        def starts(source: RowSource) -> Iterable[Array]:
            return islice(self.model.starts(equations, source), 1)

        return least_deviance(rows, self.model.likelihood(equations), basis, starts)

    @property
    def df_model(self) -> int:
        """The number of coefficients estimated, besides the constants and the ancillary ones."""
        return sum(own.root.rank for own in self.equations) - sum(self._intercepts)

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one parameter."""
        rows = self.estimates.centring.source(self.sample.rows)
        # Directions of unit information are not orthonormal, so steps in them have no usual size.
        likelihood = replace(self.model.likelihood(self.equations), is_unitless=False)
        least = partial(least_deviance, rows, likelihood)
        return self._profiled(place, alpha, lambda basis, start: least(basis, lambda _: [start]))

    def predictors(self, rows: Rows) -> tuple[list[Design], list[Array]]:
        """Each equation's centred design and linear predictor; NaN where it cannot be estimated."""
        rows = self.centre(rows)
        estimates = self.centred_estimates
        designs = [own.design(rows) for own in self.equations]
        values = [estimates.linear_predictor(rows)]
        for design, places in zip(designs[1:], spans(self.equations)[1:], strict=True):
            values.append(design @ estimates.coef[places])
            if estimates.null_direction is not None:
                values[-1][rests_on(design, estimates.null_direction[places])] = np.nan
        return designs, values

    def gain_from(self, place: int, columns: Callable[[Rows], Design]) -> tuple[float, int]:
        """The drop in deviance, and its df, if one predictor gains `columns` of centred rows."""
        rows = self.estimates.centring.source(self.sample.rows)
        likelihood = self.model.likelihood(self.equations)
        basis = self.model.basis([own.root.inverse for own in self.equations])

        def wider(part: Rows) -> Design:
            return likelihood.designs(part)[place].beside(columns(part))

        root = least_squares(rows.map(lambda x: Rows(wider(x), np.zeros(x.n_rows), x.weights))).root
        is_replaced = basis[likelihood.predictors[place].places].any(axis=0)
        free = block_diagonal([basis[:, ~is_replaced], root.inverse])
        start = np.pad(self.centred_estimates.coef, (0, len(root.kept)))
        extended = likelihood.extended(place, LinearPredictor(slice(len(basis), None), wider))
        deviance = least_deviance(rows, extended, free, lambda _: [start])
        return self.deviance - deviance, free.shape[1] - basis.shape[1]

    def further_fits(self) -> dict[str, DevianceFit]:
        """Each further equation by its name, as a fit whose refits leave the others whole."""
        bases = [own.root.inverse for own in self.equations]
        return {
            name: equation_fit(
                self, name, self.equations[: k + 1], partial(self._within, *bases[:k])
            )
            for k, name in enumerate(self.blueprint.formula.equations, 1)
        }

    def _within(self, *bases: Array) -> tuple[float, int]:
        """The refit whose leading equations are within the spans of `X @ basis`."""
        equations = self.equations
        bases += tuple(own.root.inverse for own in equations[len(bases) :])
        pairs = zip(bases, (own.root.matrix for own in equations), strict=True)
        projections = [basis @ (matrix @ basis).T @ matrix for basis, matrix in pairs]
        projection = block_diagonal([*projections, np.eye(len(self.model.ancillary))])

        def starts(source: RowSource) -> Iterable[Array]:
            return (projection @ start for start in self.model.starts(equations, source))

        rows = self.estimates.centring.source(self.sample.rows)
        free = self.model.basis(bases)
        rank = free.shape[1] - (self.n_parameters - self.rank)
        return least_deviance(rows, self.model.likelihood(equations), free, starts), rank


def _intercepts_only(n_further: int, tabulate: bool, rows: Rows) -> Rows:
    """Rows with a column of ones in each equation. Those with the same count or class may merge."""
    y = rows.response
    weights = rows.weights
    if tabulate and rows.offset is None and y.ndim == 1:
        codes, y = pd.factorize(y)
        weights = np.bincount(codes, weights).astype(float)
    ones = Design.ones(len(y))
    designs = (ones,) * n_further + rows.equations[n_further:]  # those of ancillary parameters stay
    return Rows(ones, y, weights, rows.offset, equations=designs)


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(MaximumLikelihoodFit, LinearPredictorFit):
    """Such a fit whose prediction is the link's inverse of `eta`."""
