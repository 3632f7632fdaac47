"""The null model: the intercept and the offset alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from formulae.numerics.arrays import Array
from formulae.numerics.data.design import Design, Subterm
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Family, frequency_table
from formulae.numerics.glm.irls import irls
from formulae.numerics.glm.working import deviance_at


def null_deviance(source: RowSource, family: Family, *, intercept: bool) -> float:
    """The deviance of the model with only the offset and, if there is one, the intercept."""
    if intercept and source.preview(1).offset is None:
        # Like a sum of squares, a deviance is that within the parts plus that between them.
        within, parts = source.total(partial(_around_own_mean, family))
        return within + _around_mean(family, *np.transpose(parts))[1] if parts[1:] else within
    ones = (Subterm(np.zeros(1, int)),) * intercept
    source = source.map(lambda x: replace(x, design=Design(ones, x.n_rows, len(ones)), absorbed=()))
    if intercept:
        return irls(source, family, tolerance=1e-7).deviance
    return deviance_at(source, family, np.zeros(0))


def _around_own_mean(family: Family, rows: Rows) -> tuple[float, list[tuple[float, float]]]:
    """A part's deviance, and its mean with its weight if it has any."""
    if not (weight := rows.total_weight):
        return 0.0, []
    mean, deviance = _around_mean(family, *frequency_table(rows))
    return deviance, [(mean, weight)]


def _around_mean(family: Family, y: Array, weights: Array) -> tuple[float, float]:
    mean = float((weights * y).sum() / weights.sum())
    if mean in family.mean_range:
        return mean, 0.0
    return mean, float((weights * family.deviance(y, np.full(len(y), mean))).sum())
