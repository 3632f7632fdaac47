"""What the clustering methods share: a model with no response, and its rows as points."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulae.arguments import check_choice
from formulae.design.inputs import Inputs, mean_and_sd
from formulae.design.observations import Observations
from formulae.errors import DataError, warn
from formulae.fits.model import Model, require_plain_terms
from formulae.fits.offered import without_coefficients
from formulae.messages import listing
from formulae.numerics.arrays import Array

LACKS = {
    **without_coefficients(
        "A clustering has no response, and so no coefficients.",
        effects="To describe the clusters, group the data by their labels.",
        terms="To judge a column, compare the clusters that are found without it.",
    ),
    "interval": "A cluster is a label, with no distribution. See augment().",
    "save": "A clustering is of its own rows, which a saved fit never holds. Use pickle.",
}


@dataclass(frozen=True, eq=False, repr=False)
class ClusterModel(Model):
    """Rows to be clustered by Euclidean distance, on standardised columns if `scale`."""

    scale: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        formula = self.sample.blueprint.formula
        if formula.response is not None:
            problem = f"`{self.backend}` takes no response."
            raise formula.error(formula.response, problem, "Start the formula with the `~`.")
        check_choice("scale", self.scale, (True, False))
        require_plain_terms(self, weighted=False)
        if self.sample.nobs < 2:
            raise DataError(f"`{self.backend}` needs at least 2 rows.")

    @cached_property
    def inputs(self) -> Inputs:
        """The columns. They are centred even when not scaled, which keeps distances accurate."""
        inputs = Inputs.of(self.sample)
        center, sd = np.transpose([mean_and_sd(x) for x in inputs.raw(self.sample.observations).T])
        return replace(inputs, center=center, scale=sd if self.scale else inputs.scale)

    def points(self, observations: Observations | None = None) -> Array:
        """Some rows, by default the model's own, in the space where distances are measured."""
        return self.inputs.points(observations or self.sample.observations)

    def remarks_on(self, points: Array) -> tuple[str, ...]:
        """Notes on the columns of the model's points, with a warning of any that is constant."""
        remarks = ["Distances and sums of squares are on standardised columns."] * self.scale
        variables = self.sample.blueprint.variables
        if factors := [label for label, each in variables.items() if each.levels is not None]:
            weight = " Once standardised, each counts as much as a numeric column." * self.scale
            remarks.append(f"The levels of {listing(factors)} enter as columns of 0 and 1.{weight}")
        columns = zip(self.inputs.names, points.T, strict=True)
        if constant := [name for name, values in columns if not values.any()]:
            remarks.append(f"Constant, and so of no effect on the clusters: {listing(constant)}.")
            warn(remarks[-1])
        return tuple(remarks)
