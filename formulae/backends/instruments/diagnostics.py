"""Tests of the instruments, and the confidence set that does not need them to be strong."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy

from formulae.backends.instruments.stages import Stages
from formulae.core.covariance import CovType
from formulae.core.estimates import Estimates, WaldTest
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.data.design import Design

_UNADJUSTED: dict[CovType, CovType] = {"HC1": "HC0", "HC2": "HC0", "HC3": "HC0", "CR2": "cluster"}


def _all_zero(estimates: Estimates, places: IntArray) -> WaldTest:
    test = estimates.wald(np.eye(len(estimates.coef))[places])
    return test if estimates.scale or not len(places) else test._replace(statistic=math.inf)


def first_stage(stages: Stages) -> list[WaldTest]:
    """For each endogenous column, the test that the excluded instruments do not predict it."""
    return [_all_zero(stages.estimates(*stage), stages.tested) for stage in stages.first]


def conditional_f(stages: Stages) -> list[float]:
    """Sanderson and Windmeijer's F for each endogenous column, given the others.

    Instruments may predict each column well and yet fail to tell them apart.
    """
    inverse = stages.second[0].root.inverse[stages.endogenous]
    count = len(stages.tested)
    found = []
    # A column of the inverse of X'X gives what the other columns leave of one, up to its scale.
    for combination in inverse @ inverse.T:
        stage = stages.regress(stages.instruments, stages.instrumented @ combination)
        statistic = _all_zero(stages.estimates(*stage), stages.tested).statistic
        found.append(statistic * count / (count - len(inverse) + 1))
    return found


def wu_hausman(stages: Stages) -> WaldTest:
    """The test that the first stages' residuals add nothing to least squares."""
    design = stages.rows.design
    stage = stages.regress(design.beside(stages.derived(stages.first_residuals)), stages.response)
    added = design.n_columns + np.flatnonzero(stage[0].root.kept[design.n_columns :])
    if not stages.df_resid(stage[0].root.rank) or not stages.rss:
        return WaldTest(math.nan, len(added), math.nan)
    return _all_zero(stages.estimates(*stage), added)


def overidentification(stages: Stages) -> WaldTest:
    """Sargan's test that the spare instruments do not predict the residuals; if robust, Hansen's.

    It is the score test in the directions that the instruments span beyond the projected design.
    """
    count = len(stages.tested) - len(stages.endogenous)
    if not count or not stages.rss:
        return WaldTest(math.nan, count, math.inf)
    solution, rows = stages.first[0]
    exogenous = solution.centred.root.matrix[:, : len(stages.exogenous)]
    exogenous = exogenous[:, solution.root.kept[: len(stages.exogenous)]]
    spanned = np.column_stack((exogenous, *(each.effects for each, _ in stages.first)))
    beyond = np.linalg.qr(spanned, "complete")[0][:, -count:]
    spare = Design.of(rows.design @ (solution.centred.root.inverse @ beyond))
    working = replace(stages.second[1], design=spare)
    sums = spare.transpose_times(working.weigh(working.response))
    scale = math.sqrt(stages.rss / stages.sample.nobs)
    estimates = Estimates((), sums, np.eye(count), scale, math.inf, np.ones(count, bool))
    if (covariance := stages.covariance).is_robust:
        cov_type = _UNADJUSTED.get(covariance.cov_type, covariance.cov_type)
        scores = stages.scores(working, solution.root.rank)
        robust = replace(covariance, cov_type=cov_type).robust(estimates, stages.sample, scores)[0]
        estimates = replace(robust, scale=1.0)
    return estimates.wald(np.eye(count))


def anderson_rubin(stages: Stages, alpha: float) -> list[tuple[float, float]]:
    """The stretches of values b for which the instruments do not predict `y - b d`.

    The instruments' coefficients are linear in b and their covariance is quadratic, so the ends
    are among the eigenvalues of a quadratic matrix polynomial.
    """
    solution, working = stages.second
    column = stages.instrumented[:, 0]
    centre = solution.coef[stages.endogenous[0]]
    unit = math.sqrt(stages.rss / (stages.first[0][0].rss or math.nan))
    if not unit > 0:
        unit = math.sqrt(stages.rss) * np.linalg.norm(solution.root.inverse[stages.endogenous])
    count = len(stages.tested)

    def at(step: float) -> Estimates:
        response = working.response - step * unit * column
        return stages.estimates(*stages.regress(stages.instruments, response))

    def excess(step: float) -> float:
        return _all_zero(at(step), stages.tested).p_value - alpha

    trials = [at(step) for step in (-1, 0, 1)]
    test = _all_zero(trials[1], stages.tested)
    if math.isnan(test.statistic) or not stages.rss:
        raise ValueError(
            "There is no Anderson-Rubin interval, since the residuals are too few to test all the "
            "instruments at once. Use fewer instruments."
        )
    critical = count * scipy.stats.f.isf(alpha, count, test.df_resid)
    lengths = np.linalg.norm(stages.first[0][0].centred.root.inverse, axis=1)
    selector = np.eye(len(lengths))[stages.tested] / lengths[stages.tested, None]

    def margin(estimates: Estimates) -> Array:
        root = estimates.root_of(selector)
        coef = selector @ estimates.coef
        return np.asarray((critical * root @ root.T - np.outer(coef, coef)) / stages.rss)

    below, middle, above = map(margin, trials)
    roots = _real_eigenvalues(middle, (above - below) / 2, (above + below) / 2 - middle)
    # The test itself decides between the roots, and confirms each end.
    probes = [0.0]
    if len(roots):
        reach = 1 + np.abs(roots).max()
        probes = [roots[0] - reach, *(roots[1:] + roots[:-1]) / 2, roots[-1] + reach]
    is_inside = [excess(step) >= 0 for step in probes]
    ends = [-math.inf] * is_inside[0]
    for (left, right), (was, now) in zip(pairwise(probes), pairwise(is_inside), strict=True):
        if was != now:
            ends.append(float(centre + unit * scipy.optimize.brentq(excess, left, right)))
    ends += [math.inf] * is_inside[-1]
    return list(zip(ends[::2], ends[1::2], strict=True))


def _real_eigenvalues(constant: Array, linear: Array, quadratic: Array) -> Array:
    """The real t, in order, at which `constant + t linear + t² quadratic` is singular."""
    size = np.abs(constant).max()
    identity = size * np.eye(len(constant))
    zero = 0 * identity
    left = np.block([[zero, identity], [-constant, -linear]])
    values = scipy.linalg.eigvals(left, scipy.linalg.block_diag(identity, quadratic))
    return np.sort(values[np.isfinite(values) & (values.imag == 0)].real)
