"""The curves and surfaces of a blueprint: one for each smooth, or for each level of its `by`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulae.design.bases.smooths import Smooth
from formulae.design.blueprint import Blueprint
from formulae.design.frames.contrasts import labels
from formulae.errors import FormulaError
from formulae.formula.syntax import Call, called_name
from formulae.numerics.additive.basis import PenaltyEigenbasis, SmoothBlock
from formulae.numerics.additive.basis_check import KnotAxis
from formulae.numerics.arrays import Array, IntArray


@dataclass(frozen=True, eq=False)
class SmoothComponent:
    """One curve or surface of the `smooth` that a `node` calls. `level` counts those of `by`.

    `grid` has the design's columns for each of the smooth's curves.
    """

    node: Call
    smooth: Smooth
    grid: IntArray
    level: int

    @property
    def columns(self) -> IntArray:
        """This curve's columns."""
        return self.grid[self.level]  # type: ignore[no-any-return]

    @property
    def arguments(self) -> list[str]:
        """The text of the columns that it is a function of."""
        return [argument.text for argument in self.node.arguments]

    @property
    def label(self) -> str:
        """Its name in tables, without its options: `s(x)`, `s(x):z` or `s(x):g[a]`."""
        name = f"{called_name(self.node)}({', '.join(self.arguments)})"
        if self.smooth.by is not None:
            name += f":{self.node.keywords['by'].text}"
        levels = self.smooth.levels
        return name if levels is None else f"{name}[{labels([levels[self.level]])[0]}]"

    @property
    def axes(self) -> list[KnotAxis]:
        """The knots of each argument."""
        return [KnotAxis(np.array(margin.knots), margin.cyclic) for margin in self.smooth.margins]


def curves_of(blueprint: Blueprint) -> list[SmoothComponent]:
    """The curves, in the formula's order."""
    found: dict[str, SmoothComponent] = {}
    for node in blueprint.formula.smooths:
        smooth = blueprint.scope.learned.get(node.text)
        if not isinstance(smooth, Smooth) or not isinstance(node, Call):
            raise FormulaError(f"`{node.text}` is a smooth's name. Call your function otherwise.")
        grid = blueprint.layout.columns[node.text].reshape(-1, smooth.size)
        for level in range(len(grid)):
            curve = SmoothComponent(node, smooth, grid, level)
            if (first := found.setdefault(curve.label, curve)) is not curve:
                problem = f"`{node.text}` repeats `{first.node.text}`."
                raise blueprint.formula.error(node, problem, "Keep one of them.")
    return list(found.values())


def blocks_of(
    curves: Sequence[SmoothComponent], blueprint: Blueprint, means: Array
) -> list[SmoothBlock]:
    """The curves as the solver sees them, given the mean of each of the design's columns.

    As in mgcv, each sums to zero over all the rows, unless a numeric `by` multiplies it.
    """
    blocks = []
    for curve in curves:
        smooth = curve.smooth
        if curve.level == 0:
            margins = tuple(
                PenaltyEigenbasis.of(m.cardinal(), cyclic=m.cyclic) for m in smooth.margins
            )
            centre = means[curve.grid].sum(axis=0) if smooth.is_centred else None
            constants = _indicators(curve, blueprint) if smooth.is_centred else None
        constant = None if constants is None else constants[:, curve.level]
        blocks.append(SmoothBlock(curve.columns, margins, centre, constant, smooth.df))
    return blocks


def _indicators(curve: SmoothComponent, blueprint: Blueprint) -> Array | None:
    """For each level, the combination of the intercept and `by`'s own term that marks its rows."""
    levels = curve.smooth.levels
    layout = blueprint.layout
    by = None if levels is None else curve.node.keywords["by"].text
    count = len(curve.grid)
    columns = list[int]()
    codings = list[Array]()
    for piece in layout.pieces:
        factors = [(variable.label, variable.levels) for variable, _ in piece.factors]
        if not piece.numbers and factors in ([], [(by, levels)]):
            columns += piece.columns[0].tolist()
            codings.append(piece.factors[0][1].matrix() if factors else np.ones((count, 1)))
    if len(columns) != count:
        return None
    combinations = np.zeros((len(layout.names), count))
    combinations[columns] = np.linalg.inv(np.hstack(codings))
    return combinations
