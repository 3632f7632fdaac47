"""Tests of the instruments."""

import math
from dataclasses import replace

import numpy as np

from formulae.backends.instruments.stages import Stages
from formulae.core.covariance import CovType
from formulae.core.estimates import Estimates, WaldTest
from formulae.numerics.arrays import IntArray
from formulae.numerics.data.design import Design

_UNADJUSTED: dict[CovType, CovType] = {"HC1": "HC0", "HC2": "HC0", "HC3": "HC0", "CR2": "cluster"}


def all_zero(estimates: Estimates, places: IntArray) -> WaldTest:
    """The test that some coefficients are zero, which a perfect fit rejects."""
    test = estimates.wald(np.eye(len(estimates.coef))[places])
    return test if estimates.scale or not len(places) else test._replace(statistic=math.inf)


def first_stage(stages: Stages) -> list[WaldTest]:
    """For each endogenous column, the test that the excluded instruments do not predict it."""
    return [all_zero(stages.estimates(*stage), stages.tested) for stage in stages.first]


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
        statistic = all_zero(stages.estimates(*stage), stages.tested).statistic
        found.append(statistic * count / (count - len(inverse) + 1))
    return found


def wu_hausman(stages: Stages) -> WaldTest:
    """The test that the first stages' residuals add nothing to least squares."""
    design = stages.rows.design
    stage = stages.regress(design.beside(stages.derived(stages.first_residuals)), stages.response)
    added = design.n_columns + np.flatnonzero(stage[0].root.kept[design.n_columns :])
    if not stages.df_resid(stage[0].root.rank) or not stages.rss:
        return WaldTest(math.nan, len(added), math.nan)
    return all_zero(stages.estimates(*stage), added)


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
