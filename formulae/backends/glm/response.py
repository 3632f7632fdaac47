"""The response of a GLM: which kinds a family takes, and how they are coded."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from formulae.core.responses import coded, two_classes
from formulae.design.sample import Sample
from formulae.errors import DataError
from formulae.fits.model import Model
from formulae.messages import counted
from formulae.numerics.data.rows import Rows, RowSource
from formulae.numerics.glm.families import Binomial, Family

_ADVICE = {
    "binomial": " For counts, write cbind(successes, failures); for two labels, write C({label}).",
    "gamma": ' For a response with zeros, use family="quasipoisson".',
    "inverse_gaussian": ' For a response with zeros, use family="quasipoisson".',
}


@dataclass(frozen=True)
class Totals:
    """What a likelihood needs of the response, whatever the coefficients.

    `nobs` leaves out groups without trials. `is_fractional` marks counts that are not whole.
    `log_combinations` is the part of the `constant` that counts the orders of binomial trials.
    """

    nobs: int
    weight: float
    constant: float
    is_fractional: bool
    log_combinations: float = 0.0


def family_settings(family: Family) -> dict[str, str]:
    """The family as a call line shows it, with its link unless that is the default."""
    link = {} if family.link.name == family.links[0] else {"link": family.link.name}
    return {"family": family.name} | link


def check_response_kind(model: Model, family: Family) -> None:
    """Refuse a response of a kind that the family does not take, without a look at its rows."""
    response = model.response
    if not isinstance(family, Binomial):
        model.require_numeric_response('family="binomial" or fm.mnlogit')
    elif response.width not in (None, 2):
        raise DataError(
            f"`{response.label}` has {counted(response.width or 0, 'column')}. A grouped binomial "
            "response has two: cbind(successes, failures)."
        )
    else:
        two_classes(response)


def glm_rows(sample: Sample, family: Family) -> RowSource:
    """A sample's rows for `irls`. Refuses values outside the family's range."""
    response_totals(sample, family)
    return sample.rows.map(coded)


def response_totals(sample: Sample, family: Family) -> Totals:
    """One pass over the response, which refuses values outside the family's range."""
    assert sample.blueprint.response is not None
    label = sample.blueprint.response.label
    is_grouped = sample.blueprint.response.width
    strays, example, fractional, ends, *sums = sample.rows.total(partial(_survey, family))
    if strays:
        support = "counts of 0 or more" if is_grouped else family.support
        advice = "" if is_grouped else _ADVICE.get(family.distribution, "")
        raise DataError(
            f"The {family.name} family takes {support}, but `{label}` has {example[0]:.15g} "
            f"({counted(strays, 'value')} outside).{advice.format(label=label)}"
        )
    if not ends:
        raise DataError(f"`{label}` has no trials in any row.")
    if min(ends) == max(ends) in family.mean_range and sample.blueprint.formula.intercept:
        what = f"only {'successes' if ends[0] else 'failures'}" if is_grouped else None
        raise DataError(
            f"The response `{label}` has {what or f'only one value, {ends[0]:g}'}, so the "
            f"{family.name} family has nothing to estimate."
        )
    return Totals(int(sums[0]), float(sums[1]), float(sums[2]), bool(fractional), float(sums[3]))


def _survey(
    family: Family, given: Rows
) -> tuple[int, list[float], int, list[float], int, float, float, float]:
    y = given.response
    allowed = family.allows(y) if y.ndim == 1 else y >= 0
    if not allowed.all():
        return int((~allowed).sum()), [float(y[~allowed][0])], 0, [], 0, 0.0, 0.0, 0.0
    rows = coded(given)
    fractional = 0
    if family.is_discrete and not family.quasi:
        whole = y == np.rint(y)
        if not whole.all():
            is_share = isinstance(family, Binomial) and y.ndim == 1
            counts = (given.unrepeated.weigh(y) if is_share else y)[~whole]
            fractional = int(np.count_nonzero(np.abs(counts - np.rint(counts)) > 1e-3))
    used = rows.response if y.ndim == 1 else rows.response[y.any(axis=1)]
    ends = [float(used.min()), float(used.max())] if len(used) else []
    constant = 0.0 if family.quasi else family.likelihood_constant(given)
    combinations = 0.0
    if constant and isinstance(family, Binomial):
        entropy = scipy.special.entr(rows.response) + scipy.special.entr(1 - rows.response)
        combinations = constant + float(rows.weigh(entropy).sum())
    nobs = rows.nobs if y.ndim == 1 else int(rows.repeat(y.any(axis=1)).sum())
    return 0, [], fractional, ends, nobs, rows.total_weight, constant, combinations
