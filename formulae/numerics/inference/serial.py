"""The null distribution of the Durbin-Watson statistic (Durbin and Watson, 1950 and 1971).

The statistic is `e'Ae / e'e`, where `e'Ae` sums the squared differences of successive residuals.
Its distribution depends on the design through an orthonormal basis Q of the weighted columns.
"""

import math

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray, Selection
from formulae.numerics.data.design import BLOCK_ROWS, BLOCK_VALUES, Subterm
from formulae.numerics.data.rows import Rows

EXACT_BELOW = 100  # rows; from here on the normal approximation is close


def tails(statistic: float, rows: Rows, inverse: Array, order: IntArray) -> tuple[float, float]:
    """The probabilities of a smaller and of a larger statistic for the rows in `order`.

    `inverse` makes the basis Q. The copies of a row with a frequency follow one another.
    """
    counts = np.ones(len(order), int) if rows.frequencies is None else rows.frequencies[order]
    n = int(counts.sum())
    df = n - inverse.shape[1]
    if rows.frequencies is not None:
        # Beyond its second copy, a row adds nothing to the first or the second differences.
        order = order.repeat((counts if n < EXACT_BELOW else np.minimum(counts, 2)).astype(int))
        rows = rows.unrepeated
    if n < EXACT_BELOW:
        scale = np.sqrt(rows.weigh(np.ones(rows.n_rows)))
        basis = (scale[:, None] * (rows.design @ inverse))[order]
        differences = np.diff(np.linalg.qr(basis, mode="complete")[0][:, n - df :], axis=0)
        gaps = np.linalg.eigvalsh(differences.T @ differences) - statistic
        if gaps.sum() > 0:
            return (smaller := _probability_negative(gaps)), 1 - smaller
        return 1 - (larger := _probability_negative(-gaps)), larger
    qaq, trace_qaaq = _projections(rows, inverse, order)
    first = 2 * (n - 1) - np.trace(qaq)
    second = 2 * (3 * n - 4) - 2 * trace_qaaq + np.vdot(qaq, qaq)
    mean = first / df
    z = (statistic - mean) / math.sqrt(2 * (second - first * mean) / (df * (df + 2)))
    return float(scipy.special.ndtr(z)), float(scipy.special.ndtr(-z))


def _probability_negative(weights: Array) -> float:
    """The probability that a weighted sum of squared normals is negative.

    The moment generating function is inverted along a line through its saddle point, so that
    a tiny probability keeps its digits.
    """
    if weights.min() >= 0:
        return 0.0
    points = np.linspace(0.02, 0.98, 25) / (2 * weights.min())
    exponents = -np.log1p(-2 * points[:, None] * weights).sum(axis=1) / 2 - np.log(-points)
    saddle = points[exponents.argmin()]
    exponent = exponents.min()
    rates = 2 * weights / (1 - 2 * saddle * weights)
    width = 1 / math.sqrt(rates @ rates / 2 + 1 / saddle**2)
    step = 0.08
    u = np.arange(step / 2, 6 + 70 / len(weights), step)
    t = width * np.sinh(u)
    angles = t[:, None] * rates
    size = np.exp(-np.log1p(angles**2).sum(axis=1) / 4) / np.hypot(1, t / saddle)
    phase = np.arctan(angles).sum(axis=1) / 2 - np.arctan(t / saddle)
    return math.exp(exponent) * float(size * np.cos(phase) @ np.cosh(u)) * width * step / math.pi


def _projections(rows: Rows, inverse: Array, order: IntArray) -> tuple[Array, float]:
    """`Q'AQ` and the trace of `Q'AAQ`, from the first and second differences of Q's rows.

    Q is `[dense cells] @ mixture`. The dense columns are made well conditioned before they are
    squared, and wide factors stay sparse, as indicators of their cells.
    """
    columns, dense, grouped = rows.design.parts
    rotation, triangle = np.linalg.qr(inverse[columns].T)
    tables = [subterm.factor[1].spread(inverse[subterm.columns]) for subterm in grouped]
    mixture = np.vstack([rotation.T, *tables])
    width = len(triangle)
    grams = np.zeros((2, len(mixture), len(mixture)))
    padded = np.pad(order, 1, mode="edge")  # a repeated end row has no difference
    # Each block adds to a square table of the cells, so many cells call for long blocks.
    step = max(min(BLOCK_ROWS, BLOCK_VALUES // (width + 1)), 64 * (len(mixture) - width))
    for start in range(0, len(order), step):
        taken = _as_slice(padded[start : start + step + 2])
        scale = None if rows.weights is None else np.sqrt(rows.weights[taken])
        block = triangle @ dense.take(taken).dense().T
        if scale is not None:
            block *= scale
        cells = _cells(grouped, taken, block.shape[1], scale) if grouped else None
        for gram, skip in zip(grams, (1, 0), strict=True):
            block = block[:, 1:] - block[:, :-1]
            own = block[:, skip:]
            gram[:width, :width] += own @ own.T
            if cells is not None:
                cells = cells[1:] - cells[:-1]
                own_cells = cells[skip:]
                gram[width:, :width] += own_cells.T @ own.T
                gram[width:, width:] += (own_cells.T @ own_cells).toarray()
    grams[:, :width, width:] = grams[:, width:, :width].transpose(0, 2, 1)
    return mixture.T @ grams[0] @ mixture, float(np.vdot(mixture, grams[1] @ mixture))


def _as_slice(rows: IntArray) -> Selection:
    """Rows as a slice if they are consecutive, which spares copying them."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows


def _cells(
    grouped: tuple[Subterm, ...], taken: Selection, count: int, scale: Array | None
) -> "scipy.sparse.csr_array":
    """Some rows of the subterms, with a column for each cell."""
    shape = (count, len(grouped))
    codes = np.empty(shape, np.int32)
    entries = np.empty(shape)
    first = 0
    for j, subterm in enumerate(grouped):
        cells, coding = subterm.factor
        values = subterm.values(taken)
        codes[:, j] = cells[taken]
        entries[:, j] = 1 if values is None else values
        codes[:, j] += first
        first += coding.n_cells
    if scale is not None:
        entries *= scale[:, None]
    starts = np.arange(0, codes.size + 1, len(grouped), dtype=np.int32)
    return scipy.sparse.csr_array((entries.ravel(), codes.ravel(), starts), (count, first))
