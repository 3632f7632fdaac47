"""The equations of a model: that of its formula, and any that `prepare(equations=)` attached.

Each has columns, aliasing and a centring of its own. Their coefficients follow one another, and any
ancillary parameters come last.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from formulae.core.centring import choose_centring
from formulae.core.estimates import Estimates
from formulae.design.sample import Sample
from formulae.errors import FormulaError
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.likelihood.general import Maximum
from formulae.numerics.linear.centring import UNCENTRED, Centring
from formulae.numerics.linear.least_squares import Solution, least_squares
from formulae.numerics.linear.triangular import CholeskyFactor


@dataclass(frozen=True, eq=False)
class Equation:
    """An equation's `place`, of which the formula's own is 0, and a root of its centred columns."""

    place: int
    centring: Centring
    root: CholeskyFactor

    def design(self, rows: Rows) -> Design:
        """Its centred design, on rows whose own design has been centred."""
        return self.centring.columns(_own(self.place, rows)).design if self.place else rows.design

    def regression(self, source: RowSource, response: Callable[[Rows], Any]) -> Solution:
        """The regression of some values on it, with the offset if it is the formula's own."""

        def changed(rows: Rows) -> Rows:
            values = np.zeros(rows.n_rows) + response(rows)
            return Rows(
                self.design(rows), values, rows.weights, None if self.place else rows.offset
            )

        return least_squares(source.map(changed))


def _own(place: int, rows: Rows) -> Rows:
    """An equation's design, with a response that no combination of its columns gives."""
    response = np.resize([0.3, -1.0, 0.8, 0.1, -0.6, 1.0, -0.2], min(rows.n_rows, 4093))
    design = (rows.design, *rows.equations)[place]
    return Rows(design, np.resize(response, rows.n_rows), rows.weights)


def equations_of(sample: Sample) -> tuple[tuple[Equation, ...], Array]:
    """A sample's equations, and the `null_direction` of all their coefficients."""
    equations = []
    directions = []
    for name, layout in sample.blueprint.equation_layouts.items():
        if not layout.names:
            raise FormulaError(f'{name}= has no terms and no intercept. Write {name}="~ 1".')
    for place in range(len(sample.blueprint.layouts)):
        source = sample.rows.map(partial(_own, place))
        centring = choose_centring(source)
        solution = least_squares(centring.source(source))
        direction = None
        if not solution.root.kept.all():
            if place and centring.steps:  # `by_equation` converts only coefficients that all exist
                centring = UNCENTRED
                solution = least_squares(source)
            weight = source.total(lambda rows: rows.total_weight)
            direction = solution.null_direction(weight, centring.coarseness)
        equations.append(Equation(place, centring, solution.root))
        directions.append(0 * solution.coef if direction is None else direction * 1.3**place)
    return tuple(equations), np.concatenate(directions)


def spans(equations: Sequence[Equation]) -> list[slice]:
    """The places of each equation's coefficients."""
    ends = accumulate((len(own.root.kept) for own in equations), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def estimates_at(
    sample: Sample,
    equations: Sequence[Equation],
    aliasing: Array,
    ancillary: Sequence[str],
    found: Maximum,
) -> Estimates:
    """The estimates at a maximum. The further equations' terms are labelled as `zero:x`."""
    layout = sample.blueprint.layout
    names = list(layout.names)
    terms = dict(layout.columns)
    for name, own in sample.blueprint.equation_layouts.items():
        terms |= {f"{name}:{label}": x + len(names) for label, x in own.columns.items()}
        names += [f"{name}:{column}" for column in own.names]
    kept = np.concatenate([*(own.root.kept for own in equations), np.ones(len(ancillary), bool)])
    null = None if kept.all() else np.pad(aliasing, (0, len(ancillary)))
    return Estimates(
        (*names, *ancillary), found.coef, found.root, 1.0, math.inf, kept, null, terms=terms
    )


def by_equation(
    estimates: Estimates, sample: Sample, equations: Sequence[Equation], first: str
) -> Estimates:
    """Estimates under their equations' names, for the further ones' uncentred columns too."""
    if len(equations) == 1:
        return estimates
    blueprint = sample.blueprint
    layouts = {first: blueprint.layout, **blueprint.equation_layouts}
    pairs = [(equation, name) for equation, own in layouts.items() for name in own.names]
    pairs += [("ancillary", name) for name in estimates.names[len(pairs) :]]
    labels, names = zip(*pairs, strict=True)
    matrix = np.eye(len(names))
    for own, places in zip(equations[1:], spans(equations)[1:], strict=True):
        matrix[places] = own.centring.to_original(matrix[places])
    columns = np.arange(len(names))
    columns[len(blueprint.layout.names) :] = -1
    return replace(estimates.transformed(matrix), names=names, equations=labels, columns=columns)
