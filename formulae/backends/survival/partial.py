"""What Cox's model and the conditional logit share: comparisons within risk sets."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.core.centring import choose_centring
from formulae.core.convergence import failure_remark, iteration_limit, separation_remark, settled
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.groups import groupings
from formulae.design.observations import Observations
from formulae.design.survival import stratum_labels
from formulae.errors import DataError, warn
from formulae.fits.deviance import DevianceFit
from formulae.fits.fit import Fit
from formulae.fits.linear_predictor import LinearPredictorFit
from formulae.fits.model import Model
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.links import LINKS
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.linear.least_squares import Solution
from formulae.numerics.survival.concordance import concordance, concordant_pairs
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.numerics.survival.search import (
    PartialLikelihood,
    Problem,
    Whitened,
    regressors,
    without_constant,
)
from formulae.numerics.threads import blas_threads_for_pass
from formulae.report import (
    Block,
    Column,
    Table,
    Text,
    format_number,
    format_numbers,
    format_p_value,
    progress_bar,
)

PARTS = ("strata", "constant")

_MANY_COLUMNS = 500
_MAX_VALUES = 100_000_000
_MONOTONE = "the likelihood rises without end, as when a group has no events, or has them all first"
_ADVICE = "The likelihood-ratio tests of fm.anova still hold. Merge or drop the levels at fault."


def _mean_offset(rows: Rows) -> float:
    return 0.0 if rows.offset is None else float(np.average(rows.offset, weights=rows.weights))


@dataclass(frozen=True, eq=False, repr=False)
class PartialModel(Model):
    """A model whose likelihood compares each event with the rows that might have had it."""

    progress: bool = True

    takes_parts = PARTS
    link: ClassVar[str] = "log"

    @abstractmethod
    def risk_sets(self, observations: Observations) -> RiskSets:
        """The sets within which the rows are compared."""

    @abstractmethod
    def likelihood(self, sets: RiskSets, rows: Rows, columns: Array) -> PartialLikelihood:
        """The likelihood of some rows, with other columns."""

    def problem(self) -> Problem:
        """The rows, made ready. It is as large as the design, so no fit keeps it."""
        observations = self.sample.observations
        width = observations.rows.design.n_columns
        if width > _MANY_COLUMNS and width * observations.rows.n_rows > _MAX_VALUES:
            raise DataError(
                f"`{self.backend}` holds every column in memory, and {width:,} are too many for "
                "these rows. Put a factor with many levels in strata(), where it takes none."
            )
        sets = self.risk_sets(observations)
        centring = without_constant(choose_centring(regressors(observations.rows)))
        rows = centring.columns(observations.rows)
        design = Whitened.of(rows, sets.strata)
        if rows.offset is not None:
            rows = replace(rows, offset=rows.offset - _mean_offset(rows))
        likelihood = self.likelihood(sets, rows, design.columns)
        return Problem(centring, design, likelihood, rows.total_weight, design.inverse)

    def fitted_fields(
        self, covariance: Covariance, maxiter: int, notes: list[str]
    ) -> dict[str, Any]:
        """The fields of a `PartialFit`. Warns of what deserves it."""
        most, chosen = iteration_limit(maxiter)
        problem = self.problem()
        design = problem.design
        sets = problem.likelihood.sets
        rows = self.sample.observations.rows
        with blas_threads_for_pass(rows.n_rows, len(design.matrix)):
            null = problem.likelihood.derivatives(np.zeros(len(design.matrix)))
            if not math.isfinite(null.deviance):
                raise DataError("The offset's exponential overflows. Check its units.")
            event_share = float(rows.weigh(sets.events.astype(float)).sum()) / problem.weight
            root = design.identified(null.information, event_share)
            problem = replace(problem, basis=root.inverse, null=null)
            origin = np.zeros(len(root.kept))
            with progress_bar("Fitting", enabled=self.progress) as tick:
                found = problem.maximum(origin, max_iterations=most, tick=tick)
            eta = problem.likelihood.eta(design.matrix @ found.coef)

        layout = self.sample.blueprint.layout
        solution = Solution(found.coef, root, origin, 0, design.plain.norms[1:])
        aliasing = solution.null_direction(problem.weight, problem.centring.coarseness)
        classical = Estimates(
            layout.names,
            found.coef,
            found.root,
            1.0,
            math.inf,
            root.kept,
            aliasing,
            terms=layout.columns,
        )
        classical, separated = settled(classical, found.converged, found.separation)
        estimates, remarks = self._with_covariance(classical, covariance, problem)
        if separated:
            remarks += (separation_remark(separated, estimates, _MONOTONE, _ADVICE),)
        elif not found.converged:
            remarks += (failure_remark(found.iterations, "Raise maxiter=, or simplify the model."),)
        if not found.converged:
            warn(remarks[-1])
        share, influence = concordance(*concordant_pairs(sets, eta, rows.weights))
        ways = () if covariance.groups is None else groupings(self.sample, covariance.groups)
        by_unit: list[Any] = [np.bincount(way.codes, influence) for way in ways] or [influence]
        return {
            "model": self,
            "estimates": estimates,
            "design_root": root,
            "means": design.means,
            "offset_centre": _mean_offset(rows),
            "deviance": found.deviance,
            "null_deviance": null.deviance,
            "score_statistic": float(np.sum(problem.at(origin).score ** 2)),
            "concordance": share,
            "concordance_se": 2 * float(max(map(np.linalg.norm, by_unit))),  # a pair has two rows
            "n_events": int(np.count_nonzero(sets.events)),
            "iterations": found.iterations,
            "converged": found.converged,
            "separated": separated,
            "options": covariance.options | chosen,
            "remarks": (*notes, *remarks),
        }

    def _with_covariance(
        self, classical: Estimates, covariance: Covariance, problem: Problem
    ) -> tuple[Estimates, tuple[str, ...]]:
        if covariance.is_robust:
            matrix = problem.design.matrix
            with np.errstate(all="ignore"):
                by_row = problem.likelihood.at(matrix @ classical.coef).scores() @ matrix

        def working(rows: Rows) -> Rows:
            design = Design.of(by_row[rows.start : rows.start + rows.n_rows])
            return replace(rows, design=design, response=np.ones(rows.n_rows), offset=None)

        # The constant comes last here, so that a baseline level that rests on one cluster is seen.
        inverse = np.roll(problem.design.plain.root.inverse, -1, axis=0)
        scores = Scores(
            working,
            design_inverse=inverse,
            centring=problem.centring,
            regressors=partial(regressors, last=True),
            corrects_clusters=False,
        )
        return covariance.apply(classical, self.sample, scores)


@dataclass(frozen=True, eq=False, repr=False)
class PartialFit(DevianceFit, LinearPredictorFit):
    """A fit by partial likelihood. It predicts a ratio to a row at the columns' `means`."""

    model: PartialModel
    means: Array
    offset_centre: float
    null_deviance: float
    score_statistic: float
    concordance: float
    concordance_se: float
    n_events: int

    link = LINKS["log"]
    is_discrete = True
    predicts_risk = True
    linearised_slope = Fit.linearised_slope  # `centre` does not keep the design's subterms
    public: ClassVar[tuple[str, ...]] = "concordance", "concordance_se", "n_events", "global_tests"
    saved = DevianceFit.saved.extended(
        *("means", "offset_centre", "score_statistic", "concordance", "concordance_se", "n_events")
    )

    @property
    def conditioning(self) -> str:
        """What the likelihood is conditional on. Only fits that share it can be compared."""
        labels = sorted(stratum_labels(self.blueprint))
        return f"{self.model.backend}{f', strata: {listing(labels)}' if labels else ''}"

    @property
    def distribution(self) -> str:
        """What nested fits must share."""
        return self.conditioning

    def centre(self, rows: Rows) -> Rows:
        """Rows less the means of the sample's columns and offset."""
        design = Design.of(super().centre(rows).design.dense() - self.means)
        offset = None if rows.offset is None else rows.offset - self.offset_centre
        return replace(rows, design=design, offset=offset)

    def at_estimates(self) -> tuple[Problem, Any]:
        """The model's problem, and its likelihood at the fit's coefficients."""
        problem = self.model.problem()
        with np.errstate(all="ignore"):
            point = problem.likelihood.at(problem.design.matrix @ self.centred_estimates.coef)
        return problem, point

    def residuals(self, observations: Observations) -> Array:
        """Martingale residuals: each fitted row's event, 0 or 1, less what was expected."""
        problem, point = self.at_estimates()
        weights = self.sample.observations.rows.weigh(np.ones(1))
        found: Array = problem.likelihood.sets.events - point.expected() / weights
        return found[observations.rows.start :][: observations.rows.n_rows]

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The predicted ratio, and the martingale residual."""
        return {"fitted": self.mean(observations), "resid": self.residuals(observations)}

    def _within(self, basis: Array, /) -> tuple[float, int]:
        return self.model.problem().least_deviance(basis, np.zeros(len(basis))), basis.shape[1]

    def profile_interval(self, place: int, alpha: float) -> tuple[float, float]:
        """The profile-likelihood interval of one coefficient."""
        return self._profiled(place, alpha, self.model.problem().least_deviance)

    def _global_tests(self) -> dict[str, tuple[float, int, float]]:
        wald = self.estimates.wald(self.estimates.selector(*self.terms))
        statistics = {
            "Likelihood ratio": self.llr if self.converged or self.separated else math.nan,
            "Wald": wald.statistic * wald.df,
            "Score": self.score_statistic,
        }
        df = self.rank
        return {
            name: (x, df, chi2_p_value(x, df) if df else math.nan) for name, x in statistics.items()
        }

    @property
    def global_tests(self) -> pd.DataFrame:
        """The likelihood-ratio, Wald and score tests that every coefficient is zero."""
        columns = ["statistic", "df", "p_value"]
        return pd.DataFrame.from_dict(self._global_tests(), "index", columns=columns)

    def figures(self) -> dict[str, Any]:
        """The usual figures, with the number of events and the concordance."""
        return {"n_events": self.n_events, "concordance": self.concordance, **super().figures()}

    def summary_blocks(self) -> list[Block]:
        """The coefficients, their ratios, the concordance and the three global tests."""
        counts = Text([f"n = {self.nobs}, number of events = {self.n_events}"])
        likelihood = f"Log-likelihood: {format_number(self.llf, 5)}"
        if not self.rank:
            return [counts, Text([likelihood])]
        found = self.estimates.coefficients
        with np.errstate(over="ignore"):
            ends = np.exp([found.estimate, *found.interval(0.05).values()])
        headings = self.ratio_name, "Lower 95%", "Upper 95%"
        ratios = Table(self.estimates.names, list(map(Column, headings, map(format_numbers, ends))))
        lines = [
            f"Concordance: {self.concordance:.3f} (se = {self.concordance_se:.3f})",
            f"{likelihood},  AIC: {format_number(self.aic, 5)}",
        ]
        lines += [
            f"{name} test: {format_number(statistic, 4)} on {df} DF,  p-value: {format_p_value(p)}"
            for name, (statistic, df, p) in self._global_tests().items()
            if not math.isnan(statistic)
        ]
        if self.covariance.is_robust:
            lines.append("Of these tests only Wald's is robust.")
        return [counts, coefficients.table(self.estimates), ratios, Text(lines)]
