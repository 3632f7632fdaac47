"""The coefficients together with the absorbed effects, for the delta method.

The effects are those of the response's regression on D, less those of the columns' times the
coefficients. A combination of the first part is the product of the response with one vector in the
span of D, which takes a solve to find. Under the model's own covariance that product is independent
of the coefficients, and under a robust one the vector is one more column in the sandwich.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import scipy

from formulae.core.covariance import Covariance, CovType
from formulae.core.estimates import Estimates, Inference
from formulae.core.sandwiches import Scores
from formulae.design.groups import groupings
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.numerics.absorbed import leave_out
from formulae.numerics.absorbed.identification import Identification
from formulae.numerics.absorbed.within import Within
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.absorbed import add_effects
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.inference.leverage import generic_sum, in_coefficients

_MAX_VALUES = 50_000_000
_WITHOUT_LEVERAGES: dict[CovType, CovType] = {"HC2": "HC1", "HC3": "HC1", "CR2": "cluster"}


@dataclass(frozen=True, eq=False)
class Partialled:
    """A fit's last least-squares problem, with a root of its coefficients' `bread`."""

    within: Within
    scores: Scores
    bread: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class JointEstimates(Estimates):
    """The coefficients and then the effects. `own` are the former alone."""

    own: Estimates
    partialled: Callable[[], Partialled] = field(repr=False)
    sigma: float
    covariance: Covariance
    sample: Sample = field(repr=False)

    def delta(self, values: Array, jacobian: Array | Design) -> Inference:
        """The inference on functions of the coefficients and the effects."""
        if isinstance(jacobian, Design):
            if (most := _MAX_VALUES // len(self.coef)) < len(values):
                raise DataError(
                    f"Each row's interval takes a solve for all the absorbed effects, so this fit "
                    f"gives at most {most:,} at a time. Predict fewer rows."
                )
            jacobian = jacobian.dense()
        jacobian = np.where(np.isnan(values)[:, None], 0, jacobian)
        on_own, on_effects = np.hsplit(jacobian, [len(self.own.coef)])
        if not on_effects.any():
            return self.own.delta(values, on_own)
        if not self.sample.has_rows:
            warn(
                "Whatever depends on the absorbed effects has no standard error, since that needs "
                "the fitted rows and a saved model has none. Fit it again on the data."
            )
            found = self.own.delta(values, on_own)
            return replace(found, se=np.where(on_effects.any(axis=1), np.nan, found.se))
        on_own = self._through_effects(on_own, on_effects)
        found = self._own.delta(values, on_own)
        variances = found.se**2
        alike: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(on_effects.any(axis=1)).tolist():
            alike.setdefault(on_effects[row].tobytes(), []).append(row)
        distinct = on_effects[[rows[0] for rows in alike.values()]]
        vectors, lengths = self._problem.within.representers(distinct)
        is_unsupported = self.own.lacks_error(on_own) & ~on_effects.any(axis=1)
        for rows, vector, length in zip(alike.values(), vectors, lengths, strict=True):
            if self.covariance.is_robust:
                is_unsupported[rows] = self._is_unsupported(
                    on_own[rows], on_effects[rows[0]], length
                )
            noise = self.sigma
            correlations: Array | float = 0.0
            if self.covariance.is_robust and length and not is_unsupported[rows].all():
                noise, correlations = self._robust(vector / length, on_own[rows])
            variances[rows] += noise * length * (noise * length + 2 * correlations * found.se[rows])
        if is_unsupported.any():
            warn(
                "There is no robust standard error for a result that rests on a single row or "
                "cluster, as does the effect of a level that is fitted exactly or lies within one "
                "cluster."
            )
        return replace(found, se=np.sqrt(np.where(is_unsupported, np.nan, variances.clip(0))))

    def root_of(self, matrix: Array) -> Array:
        """A root of the covariance of contrasts that share one average of the effects, as means do.

        Only their correlations need that average's noise, for which the model's own will do.
        """
        on_own, on_effects = np.hsplit(matrix, [len(self.own.coef)])
        if not on_effects.any():
            return self.own.root_of(on_own)
        average = on_effects[np.abs(on_effects).sum(axis=1).argmax()]
        noise = self.sigma * self._problem.within.representers(average[None])[1]
        root = self._own.root_of(self._through_effects(on_own, on_effects))
        return np.column_stack((root, noise * (on_effects @ average) / (average @ average)))

    def _through_effects(self, on_own: Array, on_effects: Array) -> Array:
        """The derivatives in the coefficients, with the effects following them."""
        followers = self._problem.within.effects_of(np.eye(len(self.own.coef) + 1)[:-1])
        return on_own - on_effects @ followers.T

    def df_for(self, contrast: Array | None) -> Array:
        """The degrees of freedom of the coefficients' share of some contrasts."""
        own = None if contrast is None else contrast[:, : len(self.own.coef)]
        return self.own.df_for(own)  # type: ignore[no-any-return]

    @cached_property
    def _problem(self) -> Partialled:
        return self.partialled()

    @cached_property
    def _clusterings(self) -> list[tuple[RowSource, int]]:
        """The working rows in each way of clustering, with its number of clusters."""
        groups = self.covariance.groups
        ways = [] if groups is None else groupings(self.sample, groups)
        return [(way.rows.map(self._problem.scores.of), way.count) for way in ways]

    @cached_property
    def _clusters_of_effects(self) -> list[list[Array]]:
        return [leave_out.clusters_of_effects(source) for source, _ in self._clusterings]

    @cached_property
    def _on_exact_rows(self) -> list[Array]:
        """A change of all the parameters that moves only the rows that are fitted exactly."""
        bread = self._problem.bread
        source = self.sample.rows.map(self._problem.scores.of)
        remainders = leave_out.without_exact_rows(source, bread, of_levels=True)
        return [self._null_direction(x, leave_out.lost_directions(x, bread)) for x in remainders]

    @cached_property
    def _on_lone_clusters(self) -> list[Array]:
        """The same for each cluster that some coefficients need."""
        return [
            self._null_direction(*each)
            for source, count in self._clusterings
            for each in leave_out.without_lone_clusters(source, self._problem.bread, count)
        ]

    def _null_direction(self, remainder: RowSource, lost: Array) -> Array:
        coef = in_coefficients(generic_sum(lost), self._problem.bread, self._problem.within.weight)
        effects = np.zeros(len(self.coef) - len(coef))
        return np.append(coef, Identification.of(remainder, effects, coef).null_direction)

    @cached_property
    def _own(self) -> Estimates:
        """The coefficients, less an `unsupported` direction that those above take the place of."""
        if self.own.unsupported is None or not (self._on_exact_rows or self._on_lone_clusters):
            return self.own
        return replace(self.own, unsupported=None)

    def _is_unsupported(self, on_own: Array, on_effects: Array, length: float) -> BoolArray:
        """Which of some combinations with the same effects rest on a single row or cluster."""
        is_average = False
        for factors in self._clusters_of_effects:
            parts = np.split(on_effects != 0, np.cumsum([len(x) for x in factors[:-1]], dtype=int))
            for clusters, is_used in zip(factors, parts, strict=True):
                spread = np.ptp(clusters[is_used]) if is_used.any() else np.nan
                if spread == 0:
                    return np.ones(len(on_own), bool)
                is_average |= bool(spread > 0)
        # Over levels in several clusters, the model's own variance stands in for what they hide.
        directions = self._on_lone_clusters + ([] if is_average else self._on_exact_rows)
        width = on_own.shape[1]
        moves = [on_own @ x[:width] + on_effects @ x[width:] for x in directions]
        # A row's prediction has a size of about 1, and depends on a direction if it moves by more.
        sizes = np.hypot(length, np.linalg.norm(on_own @ self._problem.bread, axis=1))
        sizes *= np.sqrt(self._problem.within.weight / self.sample.nobs)
        return np.asarray(np.abs(moves).max(axis=0, initial=0) > sizes)

    def _robust(self, effects: Array, contrasts: Array) -> tuple[float, Array]:
        """The robust error of a unit vector's product, and its correlation with some contrasts."""
        problem = self._problem
        working = partial(_with_column, problem.within, problem.scores.working, effects)
        bread = scipy.linalg.block_diag(problem.bread, np.eye(1))
        classical = Estimates(
            (), np.zeros(len(bread)), bread, self.sigma, self.df, np.ones(len(bread), bool)
        )
        kind = self.covariance.cov_type
        covariance = replace(self.covariance, cov_type=_WITHOUT_LEVERAGES.get(kind, kind))
        robust = covariance.robust(
            classical, self.sample, replace(problem.scores, working=working)
        )[0]
        root = robust.scale * robust.root
        noise = float(np.linalg.norm(root[-1]))
        # Residuals sum to zero in each level, so clusters that hold whole levels hide their noise.
        if not kind.startswith("HC") or noise < 1e-6 * self.sigma:
            noise = max(noise, self.sigma)
        others = contrasts @ root[:-1]
        sizes = noise * np.linalg.norm(others, axis=1)
        return noise, others @ root[-1] / np.where(sizes > 0, sizes, 1)


def _with_column(
    within: Within, working: Callable[[Rows], Rows], effects: Array, rows: Rows
) -> Rows:
    column = add_effects(np.zeros(rows.n_rows), within.sweep.slopes.apply(rows).absorbed, effects)
    rows = working(rows)
    return replace(rows, design=rows.design.beside(Design.of(column[:, None])), absorbed=())
