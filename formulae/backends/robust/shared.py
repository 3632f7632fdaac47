"""What `quantreg` and `rlm` share: their rows in an orthonormal basis, and their estimates."""

from dataclasses import replace
from typing import Any

import numpy as np

from formulae.core.centring import choose_centring
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.inputs import check_dense
from formulae.errors import DataError, warn
from formulae.fits.model import Model
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.inference.leverage import in_coefficients
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.robust.basis import (
    OrthonormalRows,
    inverse_root,
    leverage_weights,
    middle,
    weighted_gram,
)

_CANCELLING = (
    "Huge coefficients cancel in most rows, so predictions and contrasts lose digits. If a "
    "factor's baseline has outliers, choose another with C(g, baseline=)."
)


class RobustDesign:
    """A model's rows, each multiplied by a `power` of its weight.

    For a method that `resists_leverage`, rows whose predictors are far out do not shape the basis.
    """

    def __init__(self, model: Model, power: float, *, resists_leverage: bool = False) -> None:
        self.sample = model.sample
        self.centring = choose_centring(self.sample.rows)
        rows = self.centring.apply(self.sample.observations.rows)
        check_dense(rows.n_rows, rows.design.n_columns)
        self.multipliers = None if rows.weights is None else rows.weights**power
        if self.multipliers is not None:
            rows = replace(rows, weights=self.multipliers**2)
        self.rows = rows
        self.plain = least_squares(rows)
        self.df_resid = rows.n_rows - self.plain.root.rank
        if not self.plain.root.rank:
            raise DataError("Every column of the model is zero, so there is nothing to estimate.")
        if self.df_resid <= 0:
            raise DataError(f"`{model.backend}` needs more rows than coefficients. Drop terms.")
        root = self.plain.root
        if resists_leverage and (shrunk := leverage_weights(rows)) is not None:
            rows = replace(rows, response=np.zeros(rows.n_rows), weights=rows.weigh(shrunk**2))
            root = least_squares(rows).root
        self.basis = OrthonormalRows(
            replace(self.rows, weights=rows.weights), root, self.multipliers
        )

    def coefficients(self, coordinates: Array, taken: Array) -> Array:
        """The coefficients at some coordinates, with those that were `taken` from the response."""
        return taken + (self.basis.level + self.basis.root.inverse @ coordinates)

    def bread(self, slopes: Array) -> tuple[Array, Array]:
        """A root of the inverse of the loss's Hessian, and the directions in which it is flat."""
        return inverse_root(weighted_gram(self.basis.z, slopes))

    def estimates(
        self,
        coef: Array,
        root: Array,
        flat: Array,
        psi: Array,
        scale: float,
        asked: Covariance,
        counted: Any = True,
    ) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates and their notes, from the coefficients and each row's `psi`.

        In the basis, `root` is the bread if a robust covariance is asked for, and else that of the
        covariance. Only the `counted` rows have a part in the fit.
        """
        inverse = self.basis.root.inverse
        weight = self.rows.total_weight
        unknown = None
        if flat.size:
            generic = flat @ np.random.default_rng(0).uniform(1, 2, flat.shape[1])
            unknown = in_coefficients(generic, inverse, weight)
        classical = Estimates(
            self.sample.blueprint.layout.names,
            coef,
            inverse @ root,
            scale,
            self.df_resid,
            self.plain.root.kept,
            self.plain.null_direction(weight, self.centring.coarseness),
            unknown,
            terms=self.sample.blueprint.layout.columns,
        )

        def regressors(rows: Rows) -> Rows:
            return replace(rows, weights=rows.weigh(np.ones(rows.n_rows) * counted))

        given = self.centring.source(self.sample.rows)
        own = least_squares(given.map(regressors)).root if asked.is_robust else None
        scores = Scores(
            lambda rows: replace(rows, response=psi, weights=self.multipliers, offset=None),
            design_inverse=own.inverse if own else None,
            regressors=regressors,
            centring=self.centring,
        )
        estimates, remarks = asked.apply(classical, self.sample, scores)
        if self._cancels(coef):
            remarks += (_CANCELLING,)
            warn(_CANCELLING)
        if np.isnan(scale):
            centred = estimates.of_centred and replace(estimates.of_centred, scale=scale)
            return replace(estimates, scale=scale, of_centred=centred), remarks
        if estimates.unbounded is not None:
            names = listing(estimates.named(estimates.unbounded))
            remarks += (
                f"There is no standard error for {names}: too few distinct responses lie near "
                "the fit.",
            )
            warn(remarks[-1])
        return estimates, remarks

    def _cancels(self, coef: Array) -> bool:
        """Whether rounding the coefficients shows in the fitted value of a typical row."""
        x = self.rows.preview(256).design.dense()
        coef = coef - self.basis.level
        terms = middle(np.abs(x) @ np.abs(coef))
        return terms > 1e12 * max(self.basis.typical, middle(np.abs(x @ coef))) > 0
