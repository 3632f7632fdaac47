"""The within transformation: columns less their regression on the absorbed factors.

By the theorem of Frisch, Waugh and Lovell, least squares on what is left gives the coefficients
and the residuals of the model with dummies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from formulae.errors import DataError
from formulae.numerics.absorbed.slopes import Orthogonalisation
from formulae.numerics.absorbed.system import TOLERANCE, NormalEquations
from formulae.numerics.arrays import Array, BoolArray
from formulae.numerics.data.absorbed import add_effects, blocks, is_constant, level_values
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.linear.centring import Centring
from formulae.numerics.linear.least_squares import Solution, least_squares
from formulae.numerics.linear.triangular import ALIASED, CholeskyFactor
from formulae.numerics.threads import on_each

_CANCELLED = 1e-2  # a column of which a smaller share is left is partialled out again
_MAX_INFLATION = 1e4  # of a standard error, from which the solver's error could hide aliasing
_MANY_COLUMNS = 200
_MAX_VALUES = 200_000_000  # in a design of more columns than that
_ROUGHEST = 3e-3  # the limits of a rough solve's tolerance
_FINEST = 1e-4
_NEARLY_DONE = 1e-8  # a smaller share calls for an exact solve


@dataclass(frozen=True, eq=False)
class _Sweep:
    """What to take from each column, the response last: a centre, then each round's effects."""

    slopes: Orthogonalisation
    centres: Array
    rounds: tuple[Array, ...] = ()
    is_absorbed: BoolArray | None = None

    def columns(self, rows: Rows) -> Array:
        """What is left of the columns, transposed."""
        values = np.empty((len(self.centres), rows.n_rows))
        for subterm in rows.design.subterms:
            subterm.write(slice(None), values, self.centres[subterm.columns[0]])
        response = rows.response if rows.offset is None else rows.response - rows.offset
        np.subtract(response, self.centres[-1], out=values[-1])
        factors = self.slopes.apply(rows).absorbed
        for effects in self.rounds:
            for column, own in zip(values, -effects, strict=True):
                add_effects(column, factors, own)
        if self.is_absorbed is not None:
            values[self.is_absorbed] = 0
        return values

    def apply(self, rows: Rows) -> Rows:
        """The rows with what is left of their design and response."""
        values = self.columns(rows)
        return replace(rows, design=Design.of(values[:-1].T), response=values[-1], offset=None)

    def sums(self, rows: Rows) -> tuple[Array, Array]:
        """`D'W` times what is left of each column, and its sum of squares."""
        factors = self.slopes.apply(rows).absorbed

        def of_column(column: Array) -> tuple[Array, float]:
            weighted = rows.weigh(column)
            sums = [factor.sums(numbers, weighted) for factor, numbers, _ in blocks(factors)]
            return np.concatenate(sums), np.einsum("i,i", weighted, column)

        sums, squares = zip(*on_each(of_column, self.columns(rows), rows.n_rows), strict=True)
        return np.array(sums), np.array(squares)


@dataclass(frozen=True, eq=False)
class Within:
    """A `source`, and its `rows` with the absorbed factors partialled out.

    For each column, and last for the response less its offset, `spreads` has its weighted length
    about a rough mean, and `lengths` the length of what is left: zero if it `is_absorbed`.
    """

    source: RowSource
    rows: RowSource
    equations: NormalEquations
    sweep: _Sweep
    spreads: Array
    lengths: Array
    is_rough: bool = False

    @property
    def rank(self) -> int:
        """The degrees of freedom that the absorbed factors use, the constant among them."""
        return self.equations.rank

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return float(self.equations.diagonal[: self.equations.n_levels[0]].sum())

    @property
    def is_absorbed(self) -> BoolArray:
        """Which columns of the design the factors span."""
        return np.asarray(self.lengths[:-1] == 0)

    @cached_property
    def magnitudes(self) -> Array:
        """Roughly the columns' lengths before any centring, which their rounding errors go with."""
        found: Array = self.spreads + np.abs(self.sweep.centres) * np.sqrt(self.weight)
        for subterm in self.source.preview(1).design.subterms:
            found[subterm.columns] *= subterm.coarseness
        return found

    @cached_property
    def coarseness(self) -> Array:
        """The error in each column that is left, as a multiple of the usual rounding error."""
        found: Array = 10 * self.magnitudes / np.where(self.lengths > 0, self.lengths, np.inf)
        return found[:-1]

    @cached_property
    def solution(self) -> Solution:
        """Least squares on what is left."""
        if not len(self.coarseness):
            from_nothing = np.zeros(0)
            root = CholeskyFactor(np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0, bool))
            rss = float(self.lengths[-1] ** 2)
            return Solution(from_nothing, root, from_nothing, rss, from_nothing)
        rows = self.rows.map(partial(_plain, self.coarseness))
        return least_squares(rows, Centring(coarseness=self.coarseness))

    @property
    def inflation(self) -> float:
        """The most by which the factors and the other columns widen a standard error."""
        errors = np.linalg.norm(self.solution.root.inverse, axis=1)
        return float((self.spreads[:-1] * errors).max(initial=0))

    def residuals(self, coef: Array) -> Callable[[Rows], Rows]:
        """Gives the source's rows what is left of their columns, and the residual at `coef`."""
        if isinstance(self.rows, Rows):
            return partial(in_groups, _residuals(coef, self.rows))
        return lambda rows: _residuals(coef, self.sweep.apply(rows))

    def effects_of(self, combination: Array) -> Array:
        """The effects in the regression on D of a combination of the columns and the response."""
        effects: Array = combination @ np.sum(self.sweep.rounds, axis=0)
        effects[..., : self.equations.n_levels[0]] += (combination @ self.sweep.centres)[..., None]
        return self.sweep.slopes.to_original(effects, self.equations.starts)

    @property
    def null_direction(self) -> Array | None:
        """A generic change of the coefficients that effects can undo, scaled as in `Estimates`."""
        if self.solution.root.kept.all():
            return None
        dependencies = self.solution.dependencies()
        noise = 1e-5 * self.spreads[:-1] / np.sqrt(self.weight)
        noise += ALIASED * self.magnitudes[:-1] / np.sqrt(self.weight)
        sizes = noise @ np.abs(dependencies)
        draws = np.random.default_rng(0).uniform(1, 2, len(sizes))
        return dependencies @ (draws / np.where(sizes > 0, sizes, 1e-100))

    def representers(self, gradients: Array) -> tuple[Array, Array]:
        """For combinations of the effects in a regression on D alone, the vectors that give them.

        Each is the weighted product of the response with `D @ effects`, for the orthogonal slopes.
        These are those effects, and that vector's length.
        """
        own = self.sweep.slopes.gradients(gradients, self.equations.starts)
        lengths = np.linalg.norm(own * self.equations.scales, axis=1)
        effects = self.equations.solve(own, 10 * TOLERANCE * lengths)
        return effects, np.sqrt(np.vecdot(own, effects))

    def nested_rank(self, clusterings: Sequence[RowSource]) -> int:
        """The rank, less one, of the factors nested in the `groups` of any of some rows.

        As in fixest, that is the rank of their intercepts, and any slopes are still charged for.
        """
        nested = [
            place
            for place in range(len(self.equations.order))
            if any(is_constant(x.total(partial(_level_groups, place))) for x in clusterings)
        ]
        if len(nested) < 2:
            return self.equations.n_used[nested[0]] - 1 if nested else 0
        return NormalEquations.of(self.source.map(partial(_intercepts, nested))).rank - 1


def partial_out(source: RowSource, *, rough: bool = False) -> Within:
    """Partial the rows' absorbed factors out of their design, and their response less its offset.

    The number of passes does not depend on how well the levels are connected. A `rough` solve is
    for a step of Newton's method: its error is the share of the response that the factors explain.
    """
    _check_size(source)
    slopes = Orthogonalisation.of(source)
    equations = NormalEquations.of(source.map(slopes.apply))
    few = source.preview(256)
    values = _Sweep(Orthogonalisation(), np.zeros(few.design.n_columns + 1)).columns(few)
    centres = values @ few.weigh(np.ones(few.n_rows)) / (few.total_weight or 1)
    centres[:-1][few.design.mark([x for x in few.design.subterms if x.coding])] = 0
    centres[-1] *= not rough
    sweep = _Sweep(slopes, centres)
    is_rough = False
    starting_lengths = []
    for _ in range(2):
        sums, squares = source.total(sweep.sums)
        starting_lengths.append(np.sqrt(squares))
        tolerances = np.full(len(sums), TOLERANCE)
        if rough and not sweep.rounds:
            share = np.linalg.norm(sums[-1] * equations.scales) / (starting_lengths[0][-1] or 1)
            if is_rough := bool(share > _NEARLY_DONE):
                tolerances[:] = min(max(share, _FINEST), _ROUGHEST)
                tolerances[-1] *= share
        effects = equations.solve(sums, tolerances * starting_lengths[-1])
        sweep = replace(sweep, rounds=(*sweep.rounds, effects))
        rows = source.map(sweep.apply)
        lengths = np.sqrt(rows.total(_squares))
        if (lengths >= _CANCELLED * starting_lengths[0]).all():
            break
    spreads = starting_lengths[0]
    found = Within(source, rows, equations, sweep, spreads, lengths, is_rough)
    is_absorbed = lengths <= ALIASED * (spreads + found.magnitudes / 10)
    if is_absorbed.any():
        sweep = replace(sweep, is_absorbed=is_absorbed)
        lengths = lengths * ~is_absorbed
        found = replace(found, rows=source.map(sweep.apply), sweep=sweep, lengths=lengths)
    return found if is_rough or found.inflation < _MAX_INFLATION else _refined(found)


def _check_size(source: RowSource) -> None:
    """Refuse a wide design that is too large once it is dense, as the factors leave it."""
    few = source.preview(1)
    width = few.design.n_columns
    height = source.n_rows * isinstance(source, Rows) + sum(x.width for x in few.absorbed)
    if width > _MANY_COLUMNS and width * height > _MAX_VALUES:
        raise DataError(
            f"Beside absorbed factors each column is held in full, and {width:,} columns would "
            f"take {8e-9 * width * height:.1f} GB. Move the factors with many levels after the bar."
        )


def _refined(within: Within) -> Within:
    """One more round, on orthonormal columns, for a combination that the factors may absorb."""
    root = within.solution.root
    orthonormal = within.rows.map(lambda x: replace(x, design=Design.of(x.design @ root.inverse)))
    sums, squares = orthonormal.total(_Sweep(within.sweep.slopes, np.zeros(root.rank + 1)).sums)
    effects = within.equations.solve(sums, _FINEST * np.sqrt(squares))
    effects = np.vstack((root.matrix.T @ effects[:-1], effects[-1]))
    sweep = replace(within.sweep, rounds=(*within.sweep.rounds, effects))
    return replace(within, rows=within.source.map(sweep.apply), sweep=sweep)


def in_groups(held: Rows, rows: Rows) -> Rows:
    """Some rows that are held in memory, in the groups of the rows that they were made from."""
    return replace(held, groups=rows.groups)


def _residuals(coef: Array, rows: Rows) -> Rows:
    fitted = rows.design @ coef
    return replace(rows, response=np.subtract(rows.response, fitted, out=fitted))


def _plain(coarseness: Array, rows: Rows) -> Rows:
    return replace(rows, design=with_coarseness(rows.design, coarseness), absorbed=())


def with_coarseness(design: Design, coarseness: Array) -> Design:
    """A dense design whose columns have some multiples of the usual rounding error."""
    pairs = zip(design.subterms, coarseness.tolist(), strict=True)
    return replace(design, subterms=tuple(replace(own, coarseness=x) for own, x in pairs))


def _squares(rows: Rows) -> Array:
    columns = (*(subterm.numbers[0] for subterm in rows.design.subterms), rows.response)
    weights = [] if rows.weights is None else [rows.weights]
    spec = "i,i,i->" if weights else "i,i->"
    return np.array([np.einsum(spec, *weights, column, column) for column in columns])


def _level_groups(place: int, rows: Rows) -> list[Array | None]:
    assert rows.groups is not None
    return level_values(rows.absorbed[place], rows.groups)


def _intercepts(places: list[int], rows: Rows) -> Rows:
    return replace(rows, absorbed=tuple(replace(rows.absorbed[x], slopes=()) for x in places))
