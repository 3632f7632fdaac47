"""Tests of a mixed model's fixed terms, and likelihood-ratio tests of nested mixed models."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from formulae.analysis.anova.deviance import likelihood_ratios
from formulae.analysis.anova.layout import VARIANCE
from formulae.analysis.anova.nesting import check_nested, comparable_likelihoods, not_nested
from formulae.analysis.anova.wald import term_tests, wald_by_term
from formulae.core.protocols import (
    Fitted,
    LeastSquares,
    Mixed,
    Restrictable,
    Serial,
    require_convergence,
    supplies,
)
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.report import Report

_BY_TERM = VARIANCE.renamed(df="NumDF", df_resid="DenDF", statistic="F value")
_OUTSIDE = 1e-6  # the share of a vector that rounding may put outside a span that holds it
_ZERO = 1e-10  # beside variances of about 1
_MAX_PRODUCTS = 20_000_000


def mixed_by_term(fit: Mixed, kind: int) -> Report:
    """The F test of each fixed term, on denominator degrees of freedom of its own."""
    if math.isinf(fit.estimates.df):
        return wald_by_term(fit, kind)
    require_convergence("anova", fit)
    tests = term_tests(fit, kind)
    rows = [
        (x.df, x.df_resid if x.df else math.nan, x.statistic, x.p_value) for x in tests.values()
    ]
    names = ("df", "df_resid", "statistic", "p_value")
    columns = dict(zip(names, np.reshape(rows, (-1, 4)).T, strict=True))
    return _BY_TERM.by_term(fit, kind, list(tests), columns)


def mixed_by_model(given: Sequence[Any]) -> Report:
    """The test of each of some fits against the one before. The smallest may lack random terms."""
    given = sorted(given, key=lambda fit: fit.n_parameters)
    added = []
    for small, large in pairwise(given):
        is_limit = _distribution(small) in large.boundary_distributions
        if not is_limit and _distribution(small) != _distribution(large):
            raise not_nested(small, large)
        added.append(_added_variances(small, large) + is_limit)
        check_nested(small, large)
    boundaries = {
        step: f"Model {step} has a variance of model {step + 1} at zero, on the boundary"
        for step, count in enumerate(added, 1)
        if count
    }
    notes = ["A test of several variances at once is conservative."] * (max(added) > 1)
    return _tested(given, boundaries, notes)


def serial_by_model(given: Sequence[Any]) -> Report:
    """The same for autoregressive errors, of which the smallest may have none."""
    given = sorted(given, key=lambda fit: fit.n_parameters)
    for small, large in pairwise(given):
        if supplies(small, Serial) and supplies(large, Serial):
            is_within = small.n_correlations <= large.n_correlations
            is_within &= np.allclose(small.lags(), large.lags(), 0, 1e-6, equal_nan=True)
        else:
            is_within = supplies(small, LeastSquares) and not small.has_known_noise
            is_within &= supplies(large, Serial) or supplies(large, LeastSquares)
        if not is_within:
            raise not_nested(small, large)
        check_nested(small, large)
    orders = (f"AR({fit.n_correlations if supplies(fit, Serial) else 0})" for fit in given)
    return _tested(given, {}, [f"The models' errors are {listing(orders, last='and')}."])


def _tested(given: Sequence[Any], boundaries: dict[int, str], notes: list[str]) -> Report:
    fits, refitted = comparable_likelihoods(given)
    for fit in fits:
        require_convergence("anova", fit)
    return likelihood_ratios(fits, boundaries, refitted + notes)


def _added_variances(small: Fitted, large: Fitted) -> int:
    """How many of the large fit's variances are zero where it matches the small one.

    The covariance of two rows is linear in the covariances of the effects. So the large model holds
    the small one if, on pairs of rows, it can match the small one's with generic parameters.
    """
    inner, outer = (x.random_blocks() if supplies(x, Mixed) else [] for x in (small, large))
    if not outer:
        if inner:
            raise not_nested(small, large)
        return 0
    rng = np.random.default_rng(0)
    # Each row is paired with itself, and with the next in each of its groups.
    shuffled = rng.permutation(len(outer[0][0]))
    orders = [shuffled[codes[shuffled].argsort(kind="stable")] for codes, _ in inner + outer]
    first = np.concatenate([shuffled, *orders])
    second = np.concatenate([shuffled, *(np.roll(order, 1) for order in orders)])
    step = 1 + len(first) * sum(len(z) ** 2 for _, z in outer) // _MAX_PRODUCTS
    first = first[::step]
    second = second[::step]

    def products(codes: IntArray, columns: Array) -> Array:
        both = columns[:, None, first] * columns[:, second] * (codes[first] == codes[second])
        return np.reshape(both + both.swapaxes(0, 1), (-1, len(first)))

    target = np.zeros(len(first))
    for codes, columns in inner:
        root = np.eye(len(columns)) + rng.uniform(0, 0.5, (len(columns), len(columns)))
        target += (root @ root.T).ravel() @ products(codes, columns)
    features = np.vstack([products(*block) for block in outer])
    entries = np.linalg.lstsq(features.T, target, 1e-11)[0]
    parts = np.split(entries, np.cumsum([len(z) ** 2 for _, z in outer])[:-1])
    matrices = (x.reshape(len(z), -1) for x, (_, z) in zip(parts, outer, strict=True))
    variances = np.concatenate([np.linalg.eigvalsh(x) for x in matrices])
    is_matched = np.linalg.norm(target - entries @ features) <= _OUTSIDE * np.linalg.norm(target)
    if not is_matched or variances.min() < -_OUTSIDE:
        raise not_nested(small, large)
    return int((variances < _ZERO).sum())


def _distribution(fit: Any) -> str | None:
    """That of the response given any random effects; None if the likelihood is of another kind."""
    if supplies(fit, LeastSquares):
        return None if fit.has_known_noise else "gaussian, link: identity"
    return fit.distribution if supplies(fit, Mixed) or supplies(fit, Restrictable) else None
