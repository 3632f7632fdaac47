"""The fits whose mean is a link's inverse of one linear predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.core.estimates import Estimates, rests_on
from formulae.core.protocols import Linearisation, Slope
from formulae.core.responses import two_classes
from formulae.design.expressions.derivatives import Derivatives
from formulae.design.observations import Observations
from formulae.fits.fit import Fit
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design


@dataclass(frozen=True, eq=False, repr=False)
class LinearPredictorFit(Fit):
    """A fit whose leading `estimates` are the coefficients of the design's columns.

    A subclass that overrides `linearised` must override `linearised_slope` to match.
    """

    estimates: Estimates

    has_baselines = True

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels of a binomial response, the event last."""
        is_binomial = self.family is not None and self.family.distribution == "binomial"
        return two_classes(self.model.response) if is_binomial else None

    def linear_predictor(self, observations: Observations) -> Array:
        """Each row's prediction on the scale of the link; NaN where it cannot be estimated."""
        return self.centred_estimates.linear_predictor(self.centre(observations.rows))

    def mean(self, observations: Observations) -> Array:
        """Each row's prediction."""
        with np.errstate(over="ignore", divide="ignore"):
            return self.link.mean(self.linear_predictor(observations))

    def linearised(self, observations: Observations) -> list[Linearisation]:
        """The linear predictor, whose Jacobian is the design."""
        design = self.centre(observations.rows).design
        return [Linearisation(self.linear_predictor(observations), design)]

    def _slope_jacobian(
        self, observations: Observations, derivatives: Derivatives
    ) -> tuple[Design, IntArray]:
        design = self.centre(observations.rows).design
        return self.blueprint.layout.derivative(design, derivatives.values)

    def linearised_slope(self, observations: Observations, derivatives: Derivatives) -> list[Slope]:
        """The linear predictor's derivative, whose Jacobian is that of the design."""
        jacobian, columns = self._slope_jacobian(observations, derivatives)
        estimates = self.centred_estimates
        values = jacobian @ estimates.coef[columns]
        if (direction := estimates.null_direction) is not None:
            values[rests_on(jacobian, direction[columns] * derivatives.spread)] = np.nan
        return [Slope(values, jacobian, columns)]
