"""Checks of counts, whose zeros may be too many, and of ordered classes."""

import numpy as np
import scipy

from formulae.analysis.checks.findings import Finding
from formulae.core.protocols import CountModel, CumulativeLink
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array

_MAX_SHOWN = 100
_SLIGHT = 0.005  # as a share of the rows


def count_frequencies(fit: CountModel) -> tuple[Array, Array]:
    """The observed and the expected frequency of each count, from zero to 100 at most."""
    observations = _of_whole_counts(fit)
    rows = observations.rows
    if rows.response.min() > _MAX_SHOWN:
        raise DataError(f"A rootogram shows counts up to {_MAX_SHOWN}, and these are all larger.")
    counts = range(int(min(rows.response.max(), _MAX_SHOWN)) + 1)
    observed = [rows.weigh(rows.response == x).sum() for x in counts]
    expected = [rows.weigh(fit.count_probability(observations, x)).sum() for x in counts]
    return np.array(observed, float), np.array(expected)


def excess_zeros(fit: CountModel, alpha: float) -> Finding:
    """The ratio of observed to expected zeros. Its test ignores the fitting, so is conservative."""
    observations = _of_whole_counts(fit)
    rows = observations.rows
    p = fit.count_probability(observations, 0)
    observed = float(rows.weigh(rows.response == 0).sum())
    expected = float(rows.weigh(p).sum())
    variance = float(rows.weigh(rows.unrepeated.weigh(p * (1 - p))).sum())
    if not (observed and variance > 0):
        return Finding("ok")
    # A multiple of a Poisson count with these moments has the long tail of a few zeros.
    scale = variance / expected
    p_value = float(scipy.special.gammainc(observed / scale, expected / scale))
    if not p_value < alpha:
        return Finding("ok", observed / expected, p_value)
    return Finding(
        "slight" if observed - expected < _SLIGHT * rows.total_weight else "problem",
        observed / expected,
        p_value,
        f"There are {observed:.0f} zeros, where the model expects {expected:.1f}.",
        'See plot("rootogram"). Try fm.hurdle or fm.zeroinflated, or a negative binomial.',
    )


def equal_slopes(fit: CumulativeLink, alpha: float) -> Finding:
    """The test of proportional odds, with the terms that fail it."""
    tests = fit.proportional_odds().frame
    statistic, df, p_value = tests.iloc[-1]
    if not p_value < alpha:
        return Finding("ok", statistic, p_value)
    by_term = tests["p_value"].iloc[:-1]
    terms = by_term.index[by_term <= max(alpha, by_term.min())]
    return Finding(
        "slight" if statistic - df < _SLIGHT * fit.nobs else "problem",
        statistic,
        p_value,
        f"The slopes of {listing(f'`{x}`' for x in terms)} differ from one threshold to another.",
        "Try another link, or fm.mnlogit, which gives each class slopes of its own.",
    )


def _of_whole_counts(fit: CountModel) -> Observations:
    observations = fit.sample.observations
    if (observations.rows.response % 1).any():
        raise DataError("The response has fractions, so its values have no probabilities.")
    return observations
