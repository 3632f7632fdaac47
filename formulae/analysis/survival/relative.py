"""The survival curves of a fit that has a baseline hazard and predicts ratios to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from formulae.analysis.population import Population
from formulae.analysis.predictors import Predictor
from formulae.analysis.settings import Settings
from formulae.analysis.survival.table import (
    SurvivalTable,
    check_size,
    checked_times,
    follow_up_notes,
    from_logarithm,
)
from formulae.core.protocols import Differentiable
from formulae.design.frames.frame import Frame
from formulae.design.observations import Observations
from formulae.design.survival import crosses_strata, strata_of, stratum_index
from formulae.errors import DataError
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.survival.cox import Baseline

_DEFAULT_TIMES = 200


class HasBaseline(Differentiable, Protocol):
    """A fit whose rows, after `centre`, multiply a baseline hazard."""

    @property
    def baseline(self) -> Baseline: ...


def survival(
    fit: HasBaseline, times: Any = None, new: Any = None, *, alpha: float = 0.05
) -> SurvivalTable:
    """The probability of surviving past some times, with an interval made on its logarithm.

    Parameters
    ----------
    times : number, duration or list of them, optional
        By default, zero and up to 200 times of events.
    new : frame or dict of columns, optional
        Each row gets the curve of a subject who keeps its values throughout. By default each
        stratum gets that of a row at the sample's means, which is not the mean of the curves.
    alpha : float
        The significance level: the intervals have a confidence of `1 - alpha`.

    Returns
    -------
    Report
        Its `frame` has `estimate`, `se`, `lower` and `upper`, by row and time. It has a `plot()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.coxph("Surv(time, status) ~ karno", fm.datasets.load("veteran")).fit()
    >>> fit.survival(100, {"karno": [40, 80]}).frame["estimate"].round(2).tolist()
    [0.17, 0.63]
    """
    times = _times(fit, times)
    if new is None:
        if crosses_strata(fit.blueprint):
            raise DataError("Slopes that differ by stratum leave no typical row. Give new= rows.")
        index = stratum_index(fit.blueprint)
        places: IntArray = np.arange(len(index))
        strata = places
        columns = np.zeros((len(index), len(fit.estimates.coef)))
        offset: Any = 0.0
    else:
        frame = Frame.of(new, hold=False)
        observations = fit.blueprint.replay(frame)
        index = frame.index
        places = observations.positions
        strata, columns, offset = _rows(fit, observations)
    check_size(len(index), times)
    logs, se = np.full((2, len(index), len(times)), np.nan)
    for place, time in enumerate(times):
        hazards, jacobian, noise = _hazards(fit, time, strata, columns, offset)
        logs[places, place] = -hazards
        se[places, place] = np.hypot(fit.centred_estimates.delta(hazards, jacobian).se, noise)
    notes = [] if new is not None or not fit.rank else ["The columns are at the sample's means."]
    notes += [*follow_up_notes(times, fit.baseline.ends[strata]), *fit.caveats]
    return SurvivalTable(index, times, from_logarithm(logs, se, alpha), alpha, notes)


def average_survival(
    fit: HasBaseline,
    times: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    alpha: float = 0.05,
) -> SurvivalTable:
    """The mean of the rows' curves, with some columns set for all of them: adjusted curves.

    Parameters
    ----------
    times, alpha
        As for `survival`.
    at : dict, optional
        Columns, each with one value or several. Each combination gets a curve.
    data : frame or dict of columns, optional
        The rows to average over, which are taken as fixed, under the model's weights. By default
        the fit's.

    Returns
    -------
    Report
        As for `survival`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.coxph("Surv(time, status) ~ trt + karno", fm.datasets.load("veteran")).fit()
    >>> curves = fit.average_survival(100, at={"trt": ["standard", "test"]})
    >>> curves.frame["estimate"].round(2).tolist()
    [0.42, 0.36]
    """
    times = _times(fit, times)
    population = Population(fit.sample, data)
    if data is None and fit.sample.has_rows and fit.sample.observations.rows.response.shape[1] == 3:
        raise DataError("A subject may have several periods. Give data=, with a row for each one.")
    settings = Settings.of(fit, population, at)
    blocks: list[Observations] = population.total(lambda block: [block])
    weights = np.concatenate([x.rows.weigh(np.ones(x.rows.n_rows)) for x in blocks])
    index = pd.Index(["all"])
    if settings.at:
        labels = [list(places) for places in settings.at.values()]
        index = pd.MultiIndex.from_product(labels, names=[x.name for x in settings.at])
    found = []
    notes = settings.notes([], len(weights), 0)
    for places in settings.combinations:
        parts = (_rows(fit, _set(fit, block.frame, places)) for block in blocks)
        own = list(map(np.concatenate, zip(*parts, strict=True)))
        found.append([_averaged(fit, time, weights / weights.sum(), *own) for time in times])
        notes += follow_up_notes(times, fit.baseline.ends[own[0]])
    means, se = np.moveaxis(np.array(found), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = from_logarithm(np.log(means), se / means, alpha)
    return SurvivalTable(index, times, columns, alpha, [*notes, *fit.caveats])


def _set(fit: HasBaseline, frame: Frame, places: Mapping[Predictor, float]) -> Observations:
    read = {x.name: x.at(np.full(len(frame), place)) for x, place in places.items()}
    return fit.blueprint.replay(replace(frame, read=frame.read | read))


def _averaged(
    fit: HasBaseline, time: float, shares: Array, strata: IntArray, columns: Array, offset: Any
) -> tuple[float, float]:
    """The mean survival at one time, and its error. The rows of a stratum share their noise."""
    hazards, jacobian, noise = _hazards(fit, time, strata, columns, offset)
    parts = shares * np.exp(-hazards)
    mean = parts.sum(keepdims=True)
    se = fit.centred_estimates.delta(mean, (parts @ jacobian)[None]).se
    return mean[0], float(np.linalg.norm(np.append(se, np.bincount(strata, parts * noise))))


def _times(fit: HasBaseline, times: Any) -> Array:
    if times is not None:
        return checked_times(times)
    events = np.unique(fit.baseline.times)
    places = np.linspace(0, len(events) - 1, min(len(events), _DEFAULT_TIMES)).round()
    return np.union1d([0], events[places.astype(int)])


def _rows(fit: HasBaseline, observations: Observations) -> tuple[IntArray, Array, Any]:
    rows = fit.centre(observations.rows)
    offset = np.zeros(rows.n_rows) if rows.offset is None else rows.offset
    return strata_of(fit.blueprint, observations), rows.design.dense(), offset


def _hazards(
    fit: HasBaseline, time: float, strata: IntArray, columns: Array, offset: Any
) -> tuple[Array, Array, Array]:
    """Rows' cumulative hazards, their Jacobian, and their errors at known coefficients."""
    estimates = fit.centred_estimates
    baseline = fit.baseline
    hazards, variances, slopes = baseline.at(time, strata)
    columns = columns - baseline.centres[strata]
    risks = np.exp(columns @ estimates.coef + offset)
    gaps = hazards[:, None] * columns - slopes
    if estimates.null_direction is not None:
        risks[np.abs(gaps @ estimates.null_direction) > hazards] = np.nan
    return risks * hazards, risks[:, None] * gaps, risks * np.sqrt(variances)
