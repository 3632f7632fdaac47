"""Checks of counts, of ordered classes, and of likelihoods that are no weighted regression."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from formulae.analysis.checks.findings import Finding, chi2_finding, some_rows
from formulae.core.protocols import (
    CountModel,
    CumulativeLink,
    Extensible,
    HasDistribution,
    supplies,
)
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.formula.terms import sum_text
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design
from formulae.numerics.data.rows import Rows

_MAX_SHOWN = 100
_MIN_ROWS = 20
_SEED = 738_201  # not one by which users simulate their predictors
_SLIGHT = 0.005  # as a share of the rows


def likelihood_checks(fit: object, alpha: float) -> dict[str, Callable[[], Finding]]:
    """The checks of a fit's columns and of its distribution."""
    checks: dict[str, Callable[[], Finding]] = {}
    if supplies(fit, CountModel):
        checks["zeros"] = partial(excess_zeros, fit, alpha)
    if supplies(fit, CumulativeLink):
        checks["proportional odds"] = partial(_equal_slopes, fit, alpha)
    if supplies(fit, Extensible):
        checks["linearity"] = partial(_linearity, fit, alpha)
        if fit.spread:
            checks[fit.spread] = partial(_spread, fit, alpha)
    if supplies(fit, HasDistribution):
        checks["distribution"] = partial(_distribution, fit, alpha)
        checks["outliers"] = partial(_outliers, fit, alpha)
    return checks


def _linearity(fit: Extensible, alpha: float) -> Finding:
    """RESET, as a likelihood-ratio test of the square and the cube of the linear predictor."""
    few = fit.centre(fit.sample.rows.preview(1_000))
    coef = fit.centred_estimates.coef[: few.design.n_columns]
    eta = few.design @ coef
    centre = eta.mean()
    scale = eta.std() or 1

    def powers(rows: Rows) -> Design:
        values = (rows.design @ coef - centre) / scale
        return Design.of(np.column_stack((values**2, values**3)))

    text = "The response curves away from the linear predictor (RESET)."
    advice = "Try ns(x, df=4) for a predictor, or an interaction."
    return _gain(fit, fit.gain_from(0, powers), alpha, text, advice)


def _spread(fit: Extensible, alpha: float) -> Finding:
    """The likelihood-ratio test of the formula's own columns in the equation of the spread."""
    formula = fit.blueprint.formula
    text = f"The {fit.spread} varies with the predictors."
    advice = "That biases the estimates. Try a transform of the response, or fm.quantreg."
    if fit.spread in formula.equations:
        terms = dict.fromkeys((*formula.equations[fit.spread].terms, *formula.terms))
        advice = f'Write {fit.spread}="~ {sum_text(terms)}".'
    return _gain(fit, fit.gain_from(1, lambda rows: rows.design), alpha, text, advice)


def _gain(
    fit: Extensible, gain: tuple[float, int], alpha: float, text: str, advice: str
) -> Finding:
    statistic, df = gain
    if np.isnan(statistic):
        raise DataError("A check is skipped, since the wider model that it needs did not converge.")
    text += " This test takes the rows for independent." * fit.covariance.is_robust
    return chi2_finding(max(statistic, 0), df, fit.nobs, alpha, text, advice)


def quantile_residuals(fit: HasDistribution, observations: Observations) -> Array:
    """Dunn and Smyth's residuals, which are standard normal if the model is right.

    A response that has a probability, such as a count, gets a seeded random place within it.
    """
    at_most, at_least = fit.tails(observations)
    places = np.random.default_rng(_SEED).random(len(at_most))
    own = np.maximum(at_most + at_least - 1, 0)
    lower = at_most - places * np.minimum(own, at_most)
    upper = at_least - (1 - places) * np.minimum(own, at_least)
    sizes = scipy.special.ndtri(np.maximum(np.minimum(lower, upper), 1e-300))
    return np.where(lower < upper, sizes, -sizes)


def _distribution(fit: HasDistribution, alpha: float) -> Finding:
    """D'Agostino and Pearson's test of the quantile residuals."""
    resid = quantile_residuals(fit, fit.sample.repeated("diagnose").observations)
    if len(resid) < _MIN_ROWS:
        raise DataError(f"The check of the distribution needs {_MIN_ROWS} rows.")
    statistic, p_value = map(float, scipy.stats.normaltest(resid))
    if not p_value < alpha:
        return Finding("ok", statistic, p_value)
    is_slight = np.all(np.abs(scipy.stats.describe(resid)[-2:]) < [0.25, 0.5])  # skewness, kurtosis
    return Finding(
        "slight" if is_slight else "problem",
        statistic,
        p_value,
        "The response does not follow the model's distribution (quantile residuals).",
        'See plot("qq"). Try another family, and use cov_type="HC1".',
    )


def _outliers(fit: HasDistribution, alpha: float) -> Finding:
    """The least probable rows, with Bonferroni's correction."""
    observations = fit.sample.observations
    tails = np.minimum(*fit.tails(observations)).clip(1e-300, 0.5)
    p_values = np.minimum(2 * fit.nobs * tails, 1)
    worst = abs(float(scipy.special.ndtri(tails.min())))
    if not (count := np.count_nonzero(p_values < alpha)):
        return Finding("ok", worst, p_values.min())
    rows = some_rows(observations.index[np.argsort(tails)[:count]])
    text = f"The model misses {rows} by more than chance explains (Bonferroni)."
    return Finding("problem", worst, p_values.min(), text, "Look for errors in the data there.")


def count_frequencies(fit: CountModel) -> tuple[Array, Array]:
    """The observed and the expected frequency of each count, from zero to 100 at most."""
    observations = fit.sample.observations
    rows = _whole_counts(observations)
    if rows.response.min() > _MAX_SHOWN:
        raise DataError(f"A rootogram shows counts up to {_MAX_SHOWN}, and these are all larger.")
    counts = range(int(min(rows.response.max(), _MAX_SHOWN)) + 1)
    observed = [rows.weigh(rows.response == x).sum() for x in counts]
    expected = [rows.weigh(fit.count_probability(observations, x)).sum() for x in counts]
    return np.array(observed, float), np.array(expected)


def excess_zeros(fit: CountModel, alpha: float) -> Finding:
    """The ratio of observed to expected zeros. Its test ignores the fitting, so is conservative."""

    def measure(observations: Observations) -> Array:
        rows = _whole_counts(observations)
        p = fit.count_probability(observations, 0)
        each = rows.response == 0, p, rows.unrepeated.weigh(p * (1 - p)), np.ones_like(p)
        return rows.weigh(np.array(each)).sum(axis=1)  # type: ignore[no-any-return]

    observed, expected, variance, weight = fit.sample.total(measure).tolist()
    if not (observed and variance > 0):
        return Finding("ok")
    # A multiple of a Poisson count with these moments has the long tail of a few zeros.
    scale = variance / expected
    p_value = float(scipy.special.gammainc(observed / scale, expected / scale))
    if not p_value < alpha:
        return Finding("ok", observed / expected, p_value)
    return Finding(
        "slight" if observed - expected < _SLIGHT * weight else "problem",
        observed / expected,
        p_value,
        f"There are {observed:.0f} zeros, where the model expects {expected:.1f}.",
        'See plot("rootogram"). Try fm.hurdle or fm.zeroinflated, or a negative binomial.',
    )


def _equal_slopes(fit: CumulativeLink, alpha: float) -> Finding:
    """The test of proportional odds, with the terms that fail it."""
    tests = fit.proportional_odds().frame
    statistic, df, _ = tests.iloc[-1]
    by_term = tests["p_value"].iloc[:-1]
    terms = listing(f"`{x}`" for x in by_term.index[by_term <= max(alpha, by_term.min())])
    text = f"The slopes of {terms} differ from one threshold to another."
    advice = "Try another link, or fm.mnlogit, which gives each class slopes of its own."
    return chi2_finding(statistic, df, fit.nobs, alpha, text, advice)


def _whole_counts(observations: Observations) -> Rows:
    if (observations.rows.response % 1).any():
        raise DataError("The response has fractions, so its values have no probabilities.")
    return observations.rows
