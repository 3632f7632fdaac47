"""The bootstrap's arithmetic (Efron and Tibshirani, 1993; Davison and Hinkley, 1997).

A resample is held as *counts*: how many times it takes each row. Its fit is then a weighted fit to
the same rows, and the cross-products of many resamples are one matrix product.
"""

from collections.abc import Iterator

import numpy as np
import scipy

from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import BLOCK_ROWS, BLOCK_VALUES
from formulae.numerics.data.folds import Split, has_few_subjects
from formulae.numerics.data.rows import Rows
from formulae.numerics.glm.families import Family
from formulae.numerics.linear.triangular import norms

_MAX_STEPS = 30
_TOLERANCE = 1e-5  # standard errors
_TIE = 1e-9  # as a share of the draws' range
_MIN_INFORMATION = (
    1e-6  # the share of the fit's information below which a resample may lack a direction
)


def drawn_counts(rng: np.random.Generator, draws: int, units: int) -> IntArray:
    """How many times each of some draws, with replacement, takes each unit."""
    counts = np.empty((draws, units), np.uint8)
    if units <= BLOCK_ROWS:
        step = BLOCK_ROWS // units
        for part in np.split(counts, range(step, draws, step)):
            taken = rng.integers(units, size=part.shape) + units * np.arange(len(part))[:, None]
            part[:] = np.bincount(taken.ravel(), minlength=part.size).reshape(part.shape)
        return counts
    # Each block first gets its share of a draw, so that the counting stays in the cache.
    starts = np.arange(0, units, BLOCK_ROWS)
    sizes = np.diff(starts, append=units)
    for row, shares in zip(counts, rng.multinomial(units, sizes / units, draws), strict=True):
        for start, size, share in zip(starts.tolist(), sizes.tolist(), shares, strict=True):
            taken = rng.integers(size, size=share, dtype=np.uint16)
            row[start : start + size] = np.bincount(taken, minlength=size)
    return counts


def drawn_subjects(rng: np.random.Generator, draws: int, frequencies: IntArray) -> IntArray:
    """How many of each row's subjects each of some draws, with replacement, takes."""
    total = int(frequencies.sum())
    if not has_few_subjects(frequencies):
        return rng.multinomial(total, frequencies / total, draws)
    counts = drawn_counts(rng, draws, total)
    if total == len(frequencies):
        return counts
    return np.add.reduceat(counts, frequencies.cumsum() - frequencies, axis=1, dtype=np.int32)


def jackknife_counts(frequencies: IntArray, split: Split, folds: IntArray) -> IntArray:
    """What is left of each row's subjects without each of some successive folds."""
    counts = np.tile(frequencies.astype(np.min_scalar_type(frequencies.max())), (len(folds), 1))
    inside = (split.folds >= folds[0]) & (split.folds <= folds[-1])
    rows = split.rows[inside]
    counts[split.folds[inside] - folds[0], rows] = frequencies[rows] - split.counts[inside]
    return counts


def refit_all(
    rows: Rows, family: Family, coef: Array, inverse: Array, scale: float, counts: IntArray
) -> Array:
    """The coefficients of each resample, by Fisher scoring on all at once from the fit's `coef`.

    `scale * inverse` is a root of the fit's covariance. A resample that is nearly singular, or that
    plain steps do not settle, gets NaN, and needs a careful fit of its own.
    """
    is_linear = family.name == "gaussian" and family.is_canonical
    moves = np.zeros((len(counts), inverse.shape[1]))
    active = np.arange(len(counts))
    eta = rows.linear_predictor(coef)
    for done in range(_MAX_STEPS):
        own = counts if len(active) == len(counts) else counts[active]
        with np.errstate(all="ignore"):
            gram, score = _information(
                rows, family, eta, inverse, own, moves[active] if done else None
            )
        sound = np.isfinite(gram.sum(axis=(1, 2)) + score.sum(axis=1))
        sound[sound] = np.linalg.eigvalsh(gram[sound])[:, 0] > _MIN_INFORMATION
        moves[active[~sound]] = np.nan
        active = active[sound]
        score = score[sound]
        steps = np.linalg.solve(gram[sound], score[:, :, None])[:, :, 0]
        moves[active] += steps
        active = active[np.einsum("ij,ij->i", steps, steps) > (_TOLERANCE * scale) ** 2]
        if is_linear or not len(active):
            break
    else:
        moves[active] = np.nan
    return coef + moves @ inverse.T


def _information(
    rows: Rows, family: Family, eta: Array, inverse: Array, counts: IntArray, moves: Array | None
) -> tuple[Array, Array]:
    """Each resample's `Q'WQ` and `Q'Wr`, where Q is the fit's orthonormal basis."""
    rank = inverse.shape[1]
    left, right = np.triu_indices(rank)
    pairs = np.zeros((len(counts), len(left)))
    score = np.zeros((len(counts), rank))
    for where, basis in _short_blocks(rows, inverse, max(len(left), 4 * len(counts))):
        y = rows.response[where]
        own = eta[where]
        if moves is not None:
            y = np.tile(y, len(moves))
            own = (own + moves @ basis).ravel()
        deviance, weights, resid = (x.reshape(-1, basis.shape[1]) for x in family.working(y, own))
        weights = weights if rows.weights is None else weights * rows.weights[where]
        weights = np.where(np.isfinite(deviance), weights, np.nan) * counts[:, where].astype(float)
        products = np.empty((len(left), basis.shape[1]))
        for j, first in enumerate(left.searchsorted(range(rank))):
            np.multiply(basis[j], basis[j:], out=products[first : first + rank - j])
        pairs += weights @ products.T
        score += weights @ (resid * basis).T if moves is None else (weights * resid) @ basis.T
    gram = np.empty((len(counts), rank, rank))
    gram[:, left, right] = gram[:, right, left] = pairs
    return gram, score


def _short_blocks(rows: Rows, inverse: Array, width: int) -> Iterator[tuple[slice, Array]]:
    """Blocks of the basis, transposed, short enough for products that are `width` wide."""
    step = max(32, BLOCK_VALUES // 4 // width)
    for where, block in rows.design.products(inverse):
        for start in range(0, len(block), step):
            part = np.ascontiguousarray(block[start : start + step].T)
            yield slice(where.start + start, where.start + start + part.shape[1]), part


def bias_and_se(draws: Array, estimate: Array) -> tuple[Array, Array]:
    """Of each column of draws, NaN among which are ignored."""
    counts = np.count_nonzero(~np.isnan(draws), axis=0)
    means, deviations = _centred(draws)
    return means - estimate, norms(deviations) / np.sqrt(np.where(counts > 1, counts - 1, np.nan))


def _centred(values: Array) -> tuple[Array, Array]:
    """The columns' means, and the deviations from them with zero for NaN."""
    known = ~np.isnan(values)
    counts = np.count_nonzero(known, axis=0)
    means = np.where(known, values, 0).sum(axis=0) / np.where(counts, counts, np.nan)
    return means, np.where(known, values - means, 0)


def acceleration(left_out: Array) -> Array:
    """BCa's acceleration for each column of jackknife estimates, NaN among which are ignored."""
    influence = -_centred(left_out)[1]
    influence /= np.maximum(norms(influence), np.finfo(float).tiny)
    skew: Array = (influence**3).sum(axis=0) / 6
    return skew


def interval(
    draws: Array, estimate: float, alpha: float, accelerated: float | None
) -> tuple[Array, bool]:
    """The percentile interval or, given an acceleration, BCa's; and whether the draws reach it.

    Between order statistics it interpolates on the normal scale.
    """
    ordered = np.sort(draws[~np.isnan(draws)])
    quantile = scipy.special.ndtri
    if len(ordered) < 2 or np.isnan(estimate):
        return np.full(2, np.nan), True
    z = quantile(np.array([alpha / 2, 1 - alpha / 2]))
    if accelerated is not None and ordered[0] < ordered[-1]:
        # A resample that takes every group once is a tie, whichever way it was rounded.
        tie = _TIE * (ordered[-1] - ordered[0])
        below = ordered.searchsorted([estimate - tie, estimate + tie]).mean()
        bias = quantile(np.clip(below, 0.5, len(ordered) - 0.5) / len(ordered))
        z = bias + (bias + z) / np.maximum(1 - accelerated * (bias + z), 1e-9)
    scores = quantile(np.arange(1, len(ordered) + 1) / (len(ordered) + 1))
    return np.interp(z, scores, ordered), bool(np.abs(z).max() <= scores[-1] + 1e-9)
