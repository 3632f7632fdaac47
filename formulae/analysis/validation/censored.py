"""Predictions of censored times, and those within matched sets, are judged by their concordance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.judged import Judged
from formulae.analysis.validation.scores import Score
from formulae.core.protocols import Predictive
from formulae.design.options import Unseen
from formulae.design.survival import strata_of
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.concordance import concordance, concordant_pairs
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.report import Notes, Report
from formulae.report.estimates import criteria_table


def is_ranked(fit: Predictive) -> bool:
    """Whether a fit is judged only by the order of its predictions."""
    return fit.predicts_risk or fit.blueprint.response_kind == "survival"


def risks(fit: Predictive, predicted: Array) -> Array:
    """A fit's predictions, on a scale on which more means an earlier event, or a likelier case."""
    is_time = is_ranked(fit) and not fit.predicts_risk
    with np.errstate(divide="ignore"):
        return np.nan_to_num(fit.link.predictor(predicted), posinf=1e3, neginf=-1e3) * (
            -1 if is_time else 1
        )


def shared_strata(fits: Sequence[Predictive]) -> IntArray:
    """The strata within which every one of some fits of the same rows can rank them."""
    codes = [strata_of(fit.blueprint, fit.sample.observations) for fit in fits]
    return np.unique(codes, axis=1, return_inverse=True)[1].ravel()


def score_risks(
    response: Array, weights: Array, risk: Array, strata: IntArray, folds: IntArray
) -> Score:
    """The concordance of the pairs that share a fold, and so were ranked by one fit."""
    parts = pd.Series(folds).groupby(folds).indices.values()
    pairs = [
        concordant_pairs(RiskSets.of(response[x], strata[x]), risk[x], weights[x]) for x in parts
    ]
    concordant, totals = np.array([(own.sum(), every.sum()) for own, every in pairs]).T
    if not totals.any():
        raise DataError(
            "Concordance needs an event and a row that outlives it, in one fold and stratum. Use "
            "more rows, or fewer folds."
        )
    share, influence = concordance(concordant, totals)
    return Score({"concordance": share}, influence)


def score(fit: Predictive, data: Any, unseen: Unseen) -> Report:
    """`score` for a fit that `is_ranked`."""
    judged = Judged.of(fit, data, unseen)
    rows = judged.rows
    folds = np.zeros(rows.n_rows, int)
    strata = strata_of(fit.blueprint, fit.sample.observations) if data is None else rows.groups
    strata = folds if strata is None else strata
    found = score_risks(rows.response, judged.weights, risks(fit, judged.mean), strata, folds)
    frame = pd.DataFrame({"estimate": found.figures})
    title = f"Predictions of {fit.model.response.label} on {counted(rows.nobs, 'row')}"
    return Report([criteria_table(frame, title), Notes([*judged.notes, *fit.caveats])], frame.copy)
