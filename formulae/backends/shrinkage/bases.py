"""Find the columns that must share one scale in a penalty.

A bump that lies in a gap of the data is nearly zero on every row. Standardised by itself it could
take a huge coefficient at no cost, and the fit in the gap would be as huge.
"""

import math

from formulae.design.bases.radial import RadialBasis
from formulae.design.bases.splines import BSpline, CubicSpline, NaturalSpline
from formulae.design.blueprint import Blueprint
from formulae.design.terms.variables import Variable
from formulae.numerics.arrays import IntArray

# Not `poly`: its columns have equal scales already or, if raw, different units.
_BASES = (RadialBasis, BSpline, NaturalSpline, CubicSpline)


def basis_columns(blueprint: Blueprint) -> list[IntArray]:
    """The columns of each basis; in an interaction with a factor, those of each level."""
    found: list[IntArray] = []
    for piece in blueprint.layout.pieces:
        axes = [axis for axis, x in enumerate(piece.numbers) if _is_basis(x, blueprint)]
        if axes:
            grid = piece.columns.reshape(*(x.width or 1 for x in piece.numbers), -1)
            others = [axis for axis in range(grid.ndim) if axis not in axes]
            size = math.prod(grid.shape[axis] for axis in axes)
            found.extend(grid.transpose(others + axes).reshape(-1, size))
    return found


def _is_basis(variable: Variable, blueprint: Blueprint) -> bool:
    if variable.width is None:
        return False
    parts = blueprint.program.encoded[variable.label].walk()
    return any(isinstance(blueprint.scope.learned.get(x.node.text), _BASES) for x in parts)
