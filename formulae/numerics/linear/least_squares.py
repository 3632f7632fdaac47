"""Weighted least squares by Cholesky QR, with iterative refinement where digits are at risk."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.data.threaded import threaded
from formulae.numerics.linear import extended
from formulae.numerics.linear.centring import (
    FAR,
    UNCENTRED,
    Centring,
    centre_of,
    centring_of,
    constant_of_factors,
)
from formulae.numerics.linear.gram import column_sums
from formulae.numerics.linear.reduction import reduce_rows
from formulae.numerics.linear.triangular import ALIASED, CholeskyFactor, norms

_CANCELLATION = 1e-3  # an RSS below this share of the squares is not found by subtraction
_MAX_REFINEMENTS = 4
_ROUNDING = 2 * math.ulp(1.0)
_PERFECT = 1e-10  # a fit that leaves a greater share of the response's variation is not perfect
_TOLERANCE = 1e-3  # the error, in standard errors or as a share of one, that fails the check


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares fit. Any model on these columns can be solved from it, without the rows.

    For all b, the weighted sum of squared residuals is `rss + |effects - root.matrix @ b|²`.
    Aliased columns have a `coef` of zero. `rss` is exactly zero when it is only rounding noise.
    `norms` are the weighted lengths of the columns. A solution that has not `converged` failed its
    own check. `of_centred` is the solution after any `centring`, in the same basis Q.
    """

    coef: Array
    root: CholeskyFactor
    effects: Array
    rss: float
    norms: Array
    converged: bool = True
    centring: Centring = UNCENTRED
    of_centred: "Solution | None" = None

    @property
    def centred(self) -> "Solution":
        """The solution on the rows that `centring` gives, which may be the rows as they are."""
        return self.of_centred or self

    def residuals(self, rows: Rows) -> Rows:
        """Rows with the `centred` solution's columns, and the residual as their response."""
        rows = self.centring.apply(rows)
        fitted = rows.design @ self.centred.coef
        return replace(rows, response=np.subtract(rows.response, fitted, out=fitted), offset=None)

    def dependencies(self) -> Array:
        """For each aliased column, the combination of it and the kept ones that is zero."""
        aliased = np.flatnonzero(~self.root.kept)
        if self.of_centred is not None:
            found = self.centring.to_original(self.of_centred.dependencies())
            return np.asarray(np.linalg.solve(found[aliased].T, found.T).T, float)
        return self.root.null_vectors(aliased)

    def null_direction(self, total_weight: float, coarseness: Array | None = None) -> Array | None:
        """A vector whose product with a row exceeds 1 only if that row cannot be estimated.

        It is a random combination of the dependencies among the columns, in units of the noise
        that rounding leaves in each. None at full rank.
        """
        if np.count_nonzero(self.root.kept) == len(self.coef):
            return None
        dependencies = self.dependencies()
        shares = 1e-8 if coarseness is None else 1e-8 + ALIASED * coarseness
        noise = (shares * self.norms) @ np.abs(dependencies)
        if self.of_centred is None:  # ill-conditioned columns blur the dependencies themselves
            root = self.root
            noise += 1e-14 * self.norms @ np.abs(root.inverse) @ np.abs(root.matrix[:, ~root.kept])
        noise /= math.sqrt(total_weight)
        draws = np.random.default_rng(0).uniform(1, 2, len(noise))
        return dependencies @ (draws / np.maximum(noise, 1e-100))

    def to_original(self, coef: Array) -> Array:
        """Coefficients of the centred columns as those of the original, with aliased ones zero."""
        coef = self.centring.to_original(coef)
        aliased = ~self.root.kept
        if coef[aliased].any():
            coef = coef - self.dependencies() @ coef[aliased]
            coef[aliased] = 0
        return coef

    def uncentred(self, centring: Centring) -> "Solution":
        """This solution on centred rows, as one on the original rows."""
        if not centring.steps and not centring.response:
            return self
        root = self.root
        level = centring.level(len(self.coef))
        effects = self.effects + root.matrix @ level
        own = replace(self, effects=effects, centring=centring, of_centred=self)
        matrix = centring.original_columns(root.matrix)
        root = CholeskyFactor(matrix, own.to_original(root.inverse), root.kept)
        return replace(own, coef=own.to_original(self.coef + level), root=root, norms=norms(matrix))


def least_squares(source: RowSource, centring: Centring = UNCENTRED) -> Solution:
    """Regress the response, less any offset, on the design, after any centring of both."""
    source = threaded(source)
    first = source.preview(1)
    if first.offset is not None or centring.steps or centring.response:
        source = source.map(centring.apply)
    reduction = reduce_rows(source)
    root = reduction.root
    effects = reduction.effects
    lengths = reduction.norms
    coef = root.inverse @ effects
    rss = reduction.squares - float(effects @ effects)
    if (ones := first.design.intercept) is not None:
        coef[ones] += reduction.centre
        effects = effects + reduction.centre * root.matrix[:, ones]

    solution = Solution(coef, root, effects, rss, lengths)
    if not reduction.direct or rss <= _CANCELLATION * reduction.squares:
        solution = _refined(source, solution)
    if not reduction.direct and not _is_orthonormal(source, root):
        solution = replace(solution, converged=False)
    if root.rank >= source.n_rows or _is_perfect(solution, reduction.squares, centring):
        solution = replace(solution, rss=0.0)
    return solution


def centred_least_squares(source: RowSource) -> Solution:
    """Least squares that loses no digits to the origin of a predictor or of the response.

    Products of rows with the result's own `coef` and `root` may cancel badly. Use the `centred`
    solution for those, on the rows that its `centring` gives.
    """
    sample = source.preview(256)
    centring = centring_of(sample.design)
    response = sample.response if sample.offset is None else sample.response - sample.offset
    centre, distance = centre_of(response)
    if distance > FAR and (constant := constant_coefficients(source, centring)) is not None:
        centring = replace(centring, response=centre, constant=constant)
    centred = least_squares(source, centring)
    if not centring.keeps_aliasing(centred.root.kept):
        return least_squares(source)
    return centred.uncentred(centring)


def constant_coefficients(source: RowSource, centring: Centring = UNCENTRED) -> Array | None:
    """The coefficients of the centred columns that give a column of ones, if any do."""
    if (coef := constant_of_factors(source.preview(1).design)) is not None:
        return coef
    ones = source.map(lambda rows: replace(rows, response=np.ones(rows.n_rows), offset=None))
    found = least_squares(ones, replace(centring, response=0.0, constant=None))
    length = float(np.linalg.norm(found.effects))
    if not length or found.rss > (ALIASED * length) ** 2:
        return None
    # Noise in the coefficients of other columns would be multiplied by the response's centre.
    needed = np.flatnonzero(np.abs(found.coef) * found.norms > 1e-8 * length)
    fewer = ones.map(centring.columns).map(lambda x: replace(x, design=x.design.select(needed)))
    if (sparse := least_squares(fewer)).rss > (ALIASED * length) ** 2:
        return found.coef
    return np.bincount(needed, sparse.coef, len(found.coef)).astype(float)


def constant_direction(
    source: RowSource, root: CholeskyFactor, centring: Centring = UNCENTRED
) -> Array | None:
    """The coordinates of a column of ones in the centred columns' root, if they span it."""
    design = source.preview(1).design
    if design.intercept is not None:
        return root.matrix[:, design.intercept]
    sums, weight = centring.source(source).total(lambda x: (column_sums(x), x.total_weight))
    if np.sum((sums @ root.inverse) ** 2) < 0.9 * weight:  # which usually spares a second solve
        return None
    coef = constant_coefficients(source, centring)
    return None if coef is None else root.matrix @ coef


def _refined(source: RowSource, solution: Solution) -> Solution:
    """Iterative refinement with extended-precision residuals, while the corrections shrink."""
    coef = solution.coef
    inverse = solution.root.inverse
    lengths = solution.norms
    error = math.inf
    for _ in range(_MAX_REFINEMENTS):
        parts, squares = source.total(partial(_precise_gradient, coef=coef, norms=lengths))
        remainder = extended.exact_sum(parts) @ inverse
        size = float(np.linalg.norm(remainder))
        if not size < error:
            break
        step = inverse @ remainder
        coef = coef + step
        error = size
        solution = replace(solution, coef=coef, rss=max(squares - size**2, 0.0))
        if (np.abs(step) <= 1e-8 * np.abs(coef)).all():
            return solution
    allowed = _TOLERANCE * math.sqrt(max(solution.rss, 0) / source.n_rows)
    rounding = 4 * _ROUNDING * float(lengths @ np.abs(coef) + np.linalg.norm(solution.effects))
    return replace(solution, converged=size <= allowed + rounding)


def _is_orthonormal(source: RowSource, root: CholeskyFactor) -> bool:
    """Whether `X @ root.inverse` keeps the length of a random vector, on the rows themselves."""
    draws = np.random.default_rng(0).normal(size=root.rank)
    coef = root.inverse @ draws
    squares = source.total(lambda rows: float(rows.weigh((rows.design @ coef) ** 2).sum()))
    return math.isclose(squares, draws @ draws, rel_tol=_TOLERANCE)


def _is_perfect(solution: Solution, variation: float, centring: Centring) -> bool:
    """Whether rounding the response, or else the columns, could leave the residuals."""
    response = math.sqrt(solution.effects.dot(solution.effects))
    if centring.constant is not None:
        ones = solution.root.matrix @ centring.constant
        response += abs(centring.response) * float(np.linalg.norm(ones))
    if solution.rss <= (_ROUNDING * response) ** 2:
        return True
    if solution.rss > _PERFECT * variation:
        return False
    lengths = centring.before(solution.norms)
    return solution.rss <= (_ROUNDING * float(lengths @ np.abs(solution.coef))) ** 2


def _precise_gradient(rows: Rows, coef: Array, norms: Array) -> tuple[list[Array], float]:
    """Two parts that add up to `X'Wr`, and `r'Wr`, with the cancellation in them made harmless."""
    columns, dense, grouped = rows.design.parts
    scales = extended.power_of_two(norms[columns])
    tables = [subterm.factor[1].spread(coef[subterm.columns]) for subterm in grouped]
    weighted = np.empty(rows.n_rows)
    squares = 0.0
    sums = [np.zeros(len(columns))]
    for where, block in dense.blocks(width=4 * len(columns)):
        block *= 1 / scales[:, None]
        terms = max(block.shape)
        values = extended.split(block, terms)
        fitted, rest = extended.product(extended.split(coef[columns] * scales, terms), values)
        response = rows.response[where]
        for subterm, table in zip(grouped, tables, strict=True):
            response = response - subterm.gather(where, table)
        resid, error = extended.two_sum(response, -fitted)
        resid, error = extended.two_sum(resid, error - rest)
        weights = 1.0 if rows.weights is None else rows.weights[where]
        weighted[where] = resid * weights
        squares += float(weighted[where] @ resid)
        sums += extended.product(values, extended.split(weighted[where], terms))
        sums.append(block @ (error * weights))
    leading = extended.exact_sum(sums)
    gradient, rest = np.zeros((2, len(coef)))
    gradient[columns], rest[columns] = scales * [leading, extended.exact_sum([*sums, -leading])]
    for subterm in grouped:
        gradient[subterm.columns] = subterm.sums(weighted)
    return [gradient, rest], squares
