"""An orthonormal basis of the absorbed factors' span, for leverages and for CR2.

The widest factor's scaled columns are orthonormal as they are, however many. The rest of the basis
is what those leave of the other factors' columns, times a root of the reduced system's inverse.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from formulae.numerics.absorbed.slopes import Orthogonalisation
from formulae.numerics.absorbed.system import NormalEquations
from formulae.numerics.absorbed.tables import Table
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.absorbed import AbsorbedFactor, blocks
from formulae.numerics.data.design import BLOCK_VALUES
from formulae.numerics.data.rows import Rows

MAX_NARROW = 3_000  # effects besides the widest factor's, whose system is inverted densely


def has_basis(rows: Rows) -> bool:
    """Whether the factors besides the widest have few enough effects."""
    return sum(sorted(factor.width for factor in rows.absorbed)[:-1]) <= MAX_NARROW


@dataclass(frozen=True, eq=False)
class Basis:
    """The scaled columns of the `widest` factor, which is `factor`, and of the `others`."""

    equations: NormalEquations
    factor: AbsorbedFactor
    widest: Table
    others: Table

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """The basis that is orthonormal under some rows' weights."""
        rows = Orthogonalisation.of(rows).apply(rows)
        equations = NormalEquations.of(rows)
        ordered = [rows.absorbed[place] for place in equations.order]
        scales = np.concatenate([equations.scales[equations.place_of(x)] for x in equations.order])
        each = np.arange(rows.n_rows)
        columns = []
        for factor, numbers, place in blocks(ordered):
            values = scales[place].take(factor.codes) * (1 if numbers is None else numbers)
            shape = rows.n_rows, factor.n_levels
            columns.append(scipy.sparse.csr_array((values, (each, factor.codes)), shape))
        whole = scipy.sparse.hstack(columns, "csr")
        width = ordered[0].width
        return cls(equations, ordered[0], whole[:, :width], whole[:, width:])

    def rest(self, rows: IntArray) -> Array:
        """Some rows of the part of the basis that lies beyond the widest factor."""
        if not self.others.shape[1]:
            return np.zeros((len(rows), 0))
        root = self.equations.reduced_root
        own = self.widest[rows]
        used = np.unique(own.indices)
        return np.asarray(
            self.others[rows] @ root - own[:, used] @ (self.equations.cross[used] @ root)
        )

    def squared_norms(self) -> Array:
        """The squared length of each row of the basis. Times its weight, that is its leverage."""
        squares: Array = (self.widest**2).sum(axis=1)
        order = np.argsort(self.factor.codes)
        for rows in np.array_split(order, 1 + len(order) * self.others.shape[1] // BLOCK_VALUES):
            rest = self.rest(rows)
            squares[rows] += np.vecdot(rest, rest)
        return squares
