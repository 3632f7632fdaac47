"""Predictions of censored times are judged by their concordance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.unseen import level_mean
from formulae.analysis.validation.scores import Score
from formulae.core.protocols import Predictive
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.design.outcomes import weighted
from formulae.design.survival import strata_of
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.concordance import concordance, concordant_pairs
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.report import Notes, Report
from formulae.report.estimates import criteria_table


def risks(fit: Predictive, predicted: Array) -> Array:
    """A fit's positive predictions, on a scale on which more means an earlier event."""
    return np.log(predicted) * (1 if fit.predicts_risk else -1)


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


def score(fit: Predictive, data: Any, unseen: str) -> Report:
    """`score` for a fit of censored times."""
    blueprint = fit.blueprint
    notes = list[str]()
    if data is None:
        found = fit.sample.observations
        response = found.rows.response
        rows = found.rows
    else:
        found, response = _with_response(fit, Frame.of(data, hold=False), unseen)
        rows, notes = weighted(blueprint, found, found.rows)
    risk = risks(fit, level_mean(fit, fit.mean, found))
    own = np.flatnonzero(~np.isnan(risk))
    if not len(own):
        raise DataError("None of these rows has both a response and a prediction.")
    if data is not None and (left_out := len(found.frame) - len(own)):
        notes.append(
            f"Left out for lack of a response or a prediction: {counted(left_out, 'row')}."
        )
    weights = rows.weigh(np.ones(len(risk)))[own]
    strata = strata_of(blueprint, found)[own]
    figures = score_risks(response[own], weights, risk[own], strata, np.zeros_like(own)).figures
    frame = pd.DataFrame({"estimate": figures})
    title = f"Predictions of {fit.model.response.label} on {counted(len(own), 'row')}"
    return Report([criteria_table(frame, title), Notes([*notes, *fit.caveats])], frame.copy)


def _with_response(fit: Predictive, frame: Frame, unseen: str) -> tuple[Observations, Array]:
    blueprint = fit.blueprint
    found = blueprint.replay(frame, unseen)
    run = blueprint.run(found.frame)
    if (missing := blueprint.program.encoded[fit.model.response.label].missing(run)) is not None:
        found = found.take(np.flatnonzero(~missing[found.positions]))
    return found, blueprint.encode(fit.model.response, run, found.positions)
