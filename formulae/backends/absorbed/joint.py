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
from formulae.design.sample import Sample
from formulae.errors import DataError, warn
from formulae.numerics.absorbed.within import Within
from formulae.numerics.arrays import Array
from formulae.numerics.data.absorbed import add_effects
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows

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
        found = self.own.delta(values, on_own)
        variances = found.se**2
        alike: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(on_effects.any(axis=1)).tolist():
            alike.setdefault(on_effects[row].tobytes(), []).append(row)
        distinct = on_effects[[rows[0] for rows in alike.values()]]
        vectors, lengths = self._problem.within.representers(distinct)
        for rows, vector, length in zip(alike.values(), vectors, lengths, strict=True):
            noise = self.sigma
            correlations: Array | float = 0.0
            if self.covariance.is_robust and length:
                noise, correlations = self._robust(vector / length, on_own[rows])
            variances[rows] += noise * length * (noise * length + 2 * correlations * found.se[rows])
        return replace(found, se=np.sqrt(np.maximum(variances, 0)))

    def root_of(self, matrix: Array) -> Array:
        """A root of the covariance of contrasts that share one average of the effects, as means do.

        Only their correlations need that average's noise, for which the model's own will do.
        """
        on_own, on_effects = np.hsplit(matrix, [len(self.own.coef)])
        if not on_effects.any():
            return self.own.root_of(on_own)
        average = on_effects[np.abs(on_effects).sum(axis=1).argmax()]
        noise = self.sigma * self._problem.within.representers(average[None])[1]
        root = self.own.root_of(self._through_effects(on_own, on_effects))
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
    return replace(rows, design=rows.design.beside(Design.of(column[:, None])))
