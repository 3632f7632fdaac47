"""What `quantreg` and `rlm` share: their rows in an orthonormal basis, and their estimates."""

from dataclasses import replace

import numpy as np

from formulae.core.centring import choose_centring
from formulae.core.covariance import Covariance
from formulae.core.estimates import Estimates
from formulae.core.sandwiches import Scores
from formulae.design.inputs import MAX_VALUES
from formulae.errors import DataError, warn
from formulae.fits.model import Model
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.inference.leverage import in_coefficients
from formulae.numerics.linear.least_squares import least_squares
from formulae.numerics.robust.basis import inverse_root, orthonormal, weighted_gram

_RESOLVED = 1e-9  # the least spread of the response, as a share of the size of the fitted values


class RobustDesign:
    """A model's rows, each multiplied by a `power` of its weight."""

    def __init__(self, model: Model, power: float) -> None:
        self.sample = model.sample
        self.centring = choose_centring(self.sample.rows)
        rows = self.centring.apply(self.sample.observations.rows)
        if rows.n_rows * rows.design.n_columns > MAX_VALUES:
            raise DataError(
                f"`{model.backend}` needs all {rows.n_rows:,} rows by {rows.design.n_columns:,} "
                f"columns at once, and the limit is {MAX_VALUES:,} values. Merge rare levels, or "
                "use fewer rows."
            )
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
        self.z, self.y, self.level = orthonormal(rows, self.plain.root.inverse, self.multipliers)

    def bread(self, slopes: Array) -> tuple[Array, Array]:
        """A root of the inverse of the loss's Hessian, and the directions in which it is flat."""
        return inverse_root(weighted_gram(self.z, slopes))

    def estimates(
        self, coef: Array, root: Array, flat: Array, psi: Array, scale: float, asked: Covariance
    ) -> tuple[Estimates, tuple[str, ...]]:
        """The estimates and their notes, from coordinates in the basis and each row's `psi`.

        `root` is the bread if a robust covariance is asked for, and else that of the covariance.
        """
        self._require_digits(coef)
        inverse = self.plain.root.inverse
        weight = self.rows.total_weight
        unknown = None
        if flat.size:
            generic = flat @ np.random.default_rng(0).uniform(1, 2, flat.shape[1])
            unknown = in_coefficients(generic, inverse, weight)
        classical = Estimates(
            self.sample.blueprint.layout.names,
            self.level + inverse @ coef,
            inverse @ root,
            scale,
            self.df_resid,
            self.plain.root.kept,
            self.plain.null_direction(weight, self.centring.coarseness),
            unknown,
            terms=self.sample.blueprint.layout.columns,
        )
        given = self.centring.source(self.sample.rows)
        scores = Scores(
            lambda rows: replace(rows, response=psi, weights=self.multipliers, offset=None),
            design_inverse=least_squares(given).root.inverse if asked.is_robust else None,
            centring=self.centring,
        )
        estimates, remarks = asked.apply(classical, self.sample, scores)
        if np.isnan(scale):
            centred = estimates.of_centred and replace(estimates.of_centred, scale=scale)
            return replace(estimates, scale=scale, of_centred=centred), remarks
        if estimates.unbounded is not None:
            names = listing(estimates.named(estimates.unbounded))
            remarks += (
                f"There is no standard error for {names}: too few distinct responses lie near "
                "the fit to show their density.",
            )
            warn(remarks[-1])
        return estimates, remarks

    def _require_digits(self, coef: Array) -> None:
        """Refuse a fit through outliers so far out that their rounding swamps the other rows."""
        some = slice(None, None, 1 + len(self.y) // 1_000)
        sizes = np.abs(self.y[some])
        sizes = sizes[sizes > 1e-14 * abs(self.level.sum())]
        limit = _RESOLVED * np.sqrt(coef @ coef / len(self.y))
        is_swamped = sizes.size and np.median(sizes) < limit
        if is_swamped and np.median(np.abs(coef @ self.z[:, some])) < 1e3 * limit:
            raise DataError(
                "The fit passes through responses over 1e9 times as far out as the rest, whose "
                "digits would be lost. Drop those rows, or transform the response."
            )
