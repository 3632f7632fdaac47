"""Centre numeric variables that are far from zero, where that leaves the model as it is.

In `1 + t + g + g:t`, with t in epoch seconds, the columns `g:t` are nearly multiples of `g`. The
same subterms with `t - c` for t have the same span and are well conditioned, and a wide factor
stays as codes. The two designs differ by a known sparse matrix, since `g:(t - c) = g:t - c * g`.
This holds whenever each subterm that has t is also spanned without it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import scipy

from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.design import Coding, Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear import extended
from formulae.numerics.linear.triangular import ALIASED

FAR = 1e3  # the cancellation that is worth avoiding
_NEAR = 10.0  # a variable within so many half-ranges of zero stays as it is
_DENSE = 64  # up to this size, making a sparse matrix takes longer than a dense product

Entries: TypeAlias = tuple[IntArray, IntArray, Array]  # a sparse matrix's rows, columns and values


@dataclass(frozen=True, eq=False)
class Centring:
    """What is subtracted from each variable of each subterm, and from the response.

    Subtracting from one variable turns X into `X - X @ step`, for one of the `steps`. A centred
    column keeps the rounding error of its data, which `coarseness` gives as a multiple of the
    usual. `constant` holds the coefficients that absorb the response's centre.
    """

    centres: tuple[tuple[float, ...], ...] = ()
    steps: tuple[Entries, ...] = ()
    coarseness: Array | None = None
    response: float = 0.0
    constant: Array | None = None

    @property
    def n_columns(self) -> int:
        """The number of the design's columns; zero if nothing is centred."""
        known = self.constant if self.coarseness is None else self.coarseness
        return 0 if known is None else len(known)

    def columns(self, rows: Rows) -> Rows:
        """The rows with the centred design."""
        if (coarseness := self.coarseness) is None:
            return rows
        centred: dict[tuple[int, float], Array] = {}

        def moved(values: Array, centre: float) -> Array:
            if (key := (id(values), centre)) not in centred:
                centred[key] = values - centre if centre else values
            return centred[key]

        subterms = tuple(
            replace(
                subterm,
                numbers=tuple(map(moved, subterm.numbers, centres)),
                coarseness=coarseness[subterm.columns[0]],
            )
            for subterm, centres in zip(rows.design.subterms, self.centres, strict=True)
        )
        return replace(rows, design=replace(rows.design, subterms=subterms))

    def source(self, source: RowSource) -> RowSource:
        """All the parts of the rows, with the centred design."""
        return source.map(self.columns) if self.steps else source

    def apply(self, rows: Rows) -> Rows:
        """The rows with the centred design, and the response less its offset and its centre."""
        rows = self.columns(rows)
        if rows.offset is None:
            return replace(rows, response=rows.response - self.response) if self.response else rows
        response, error = extended.two_sum(rows.response, -rows.offset)
        return replace(rows, response=(response - self.response) + error, offset=None)

    def before(self, lengths: Array) -> Array:
        """The lengths of centred columns, as those that their rounding errors go with."""
        return lengths if self.coarseness is None else lengths * self.coarseness

    def level(self, n_columns: int) -> Array:
        """The coefficients that give the response's centre."""
        return np.zeros(n_columns) if self.constant is None else self.response * self.constant

    def to_original(self, coef: Array) -> Array:
        """Coefficients of the centred columns, a vector or a matrix, as those of the original."""
        for step in self.steps:
            coef = coef - _matrix(step, len(coef)) @ coef
        return coef

    def original_columns(self, coordinates: Array) -> Array:
        """The coordinates of the original columns, from those of the centred ones."""
        for step in self.steps:
            coordinates = coordinates + coordinates @ _matrix(step, coordinates.shape[1])
        return coordinates

    def contrasts(self, matrix: Array) -> Array:
        """Contrasts of the original coefficients, as contrasts of the centred ones."""
        return matrix @ self.to_original(np.eye(matrix.shape[1])) if self.steps else matrix

    def keeps_fit(self, columns: BoolArray | IntArray) -> bool:
        """Whether the model of some of the columns has the same residuals once centred."""
        if not self.n_columns:
            return True
        used = np.zeros(self.n_columns, bool)
        used[columns] = True
        if self.constant is not None and self.constant[~used].any():
            return False
        return all(used[lower[used[own]]].all() for lower, own, _ in self.steps)

    def keeps_aliasing(self, kept: BoolArray) -> bool:
        """Whether the original columns, in order, would be dropped as the centred ones were."""
        return all(
            kept[: lower[lower > own].max(initial=-1) + 1].all() for lower, own, _ in self.steps
        )


UNCENTRED = Centring()


def centre_of(values: Array) -> tuple[float, float]:
    """The middle of the range and its distance from zero in half-ranges; zeros if that is near."""
    head = sorted(values[:5].tolist())  # which settle it for most columns
    if not head or abs(head[0] + head[-1]) < _NEAR * (head[-1] - head[0]):
        return 0.0, 0.0
    low = float(np.minimum.reduce(values))
    high = float(np.maximum.reduce(values))
    if not 0 < high - low < abs(low + high) / _NEAR:
        return 0.0, 0.0
    return (low + high) / 2, abs(low + high) / (high - low)


def centring_of(design: Design, columns: IntArray | None = None) -> Centring:
    """The centring of the columns that a sample of the rows calls for. Usually it does nothing.

    Only the variables of some `columns` are centred, if those are given. Subterms have the same
    variable, or the same factors, if they point at the same array.
    """
    allowed = design if columns is None else design.select(columns)
    numbers = {id(values): values for subterm in allowed.subterms for values in subterm.numbers}
    far = {key: found for key, values in numbers.items() if (found := centre_of(values))[1]}
    if not far:
        return UNCENTRED
    uses = [far[id(x)][1] for subterm in design.subterms for x in subterm.numbers if id(x) in far]
    # The solver's own shift serves main effects beside an intercept, so only per-row results gain.
    is_additive = len(uses) == len(far) and design.intercept is not None
    if max(uses) < FAR**2 if is_additive else math.prod(uses) < FAR:
        return UNCENTRED

    centres = {}
    steps = []
    coarseness = np.ones(design.n_columns)
    for key, (centre, distance) in far.items():
        # A variable that varies only by rounding stays as it is, and is aliased with the constant.
        if distance < 1 / ALIASED and (derivative := _derivative(design, key)) is not None:
            lower, own, values = derivative
            centres[key] = centre
            steps.append((lower, own, values * centre))
            coarseness[np.unique(own)] += distance
    by_strip = tuple(tuple(centres.get(id(x), 0.0) for x in s.numbers) for s in design.subterms)
    return Centring(by_strip, tuple(steps), coarseness) if steps else UNCENTRED


def constant_of_factors(design: Design) -> Array | None:
    """The coefficients that give a column of ones, if an intercept or one factor does."""
    plain = [subterm for subterm in design.subterms if not subterm.numbers]
    if (entries := _in_terms_of(Subterm(np.zeros(1, int)), plain)) is None:
        return None
    return np.bincount(entries[0], entries[2], design.n_columns).astype(float)


def _derivative(design: Design, key: int) -> Entries | None:
    """D such that `X @ D` is the derivative of X by one variable, if X spans that."""
    parts = []
    for subterm in design.subterms:
        rest = sorted(map(id, subterm.numbers))
        if key not in rest:
            continue
        rest.remove(key)
        lower = [other for other in design.subterms if sorted(map(id, other.numbers)) == rest]
        if key in rest or (entries := _in_terms_of(subterm, lower)) is None:
            return None
        parts.append(entries)
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, values


def _in_terms_of(target: Subterm, subterms: Sequence[Subterm]) -> Entries | None:
    """A subterm's coding as a combination of the codings of others, whatever the rows."""
    ones = [subterm.columns for subterm in subterms if subterm.coding is None][:1]
    if target.coding is None and ones:
        return ones[0], target.columns, np.ones(1)
    for subterm in subterms:
        if subterm.coding is None or (
            target.coding is not None and subterm.cells is not target.cells
        ):
            continue
        if target.coding is None and subterm.coding.columns.shape == (subterm.coding.n_cells,):
            return (
                subterm.columns,
                target.columns.repeat(len(subterm.columns)),
                np.ones(len(subterm.columns)),
            )
        constant = Coding(subterm.coding.n_cells, np.ones((subterm.coding.n_cells, 1)))
        wanted = target.coding or constant
        if np.array_equal(subterm.coding.columns, wanted.columns):
            return subterm.columns, target.columns, np.ones(len(target.columns))
        columns = np.concatenate([subterm.columns, *ones])
        if len(columns) == wanted.n_cells:  # enough to give every cell any value
            basis = scipy.sparse.hstack(
                [_sparse(subterm.coding), *(_sparse(constant) for _ in ones)]
            )
            solved = scipy.sparse.linalg.spsolve(basis.tocsc(), _sparse(wanted))
            found = scipy.sparse.coo_array(solved.reshape((len(columns), -1)))
            return columns[found.row], target.columns[found.col], found.data
    return None


def _sparse(coding: Coding) -> "scipy.sparse.csc_array":
    if not coding.is_dummy:
        return scipy.sparse.csc_array(coding.columns)
    return scipy.sparse.eye_array(coding.n_cells, format="csc")[:, coding.columns]


def _matrix(entries: Entries, size: int) -> "Array | scipy.sparse.csr_array":
    rows, columns, values = entries
    if size > _DENSE:
        return scipy.sparse.csr_array((values, (rows, columns)), shape=(size, size))
    matrix = np.zeros((size, size))
    matrix[rows, columns] = values
    return matrix
