"""The response of a GLM: which kinds a family takes, and what its likelihood needs of it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from formulae.core.responses import two_classes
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
    power = {} if family.var_power == 1 else {"var_power": f"{family.var_power:.15g}"}
    return {"family": family.name} | link | power


def check_response_kind(model: Model, family: Family) -> None:
    """Refuse a response of a kind that the family does not take, without a look at its rows."""
    response = model.response
    if not isinstance(family, Binomial):
        model.require_numeric_response('family="binomial" or fm.mnlogit')
    elif model.sample.blueprint.response_kind == "columns" and model.sample.has_rows:
        raise DataError(
            f"`{response.label}` has {counted(response.width or 0, 'column')}. A grouped binomial "
            "response has two, and is written cbind(successes, failures)."
        )
    else:
        two_classes(response)


def glm_rows(sample: Sample, family: Family) -> RowSource:
    """A sample's rows for `irls`. Refuses values outside the family's range."""
    response_totals(sample, family)
    return sample.rows


def response_totals(sample: Sample, family: Family) -> Totals:
    """One pass over the response, which refuses values outside the family's range."""
    assert sample.blueprint.response is not None
    label = sample.blueprint.response.label
    is_grouped = sample.blueprint.response_kind == "counts"
    n_outside, example, fractional, ends, *sums = sample.rows.total(partial(_survey, family))
    if n_outside:
        support = "counts of 0 or more" if is_grouped else family.support
        advice = "" if is_grouped else _ADVICE.get(family.distribution, "")
        raise DataError(
            f"The {family.name} family takes {support}, but `{label}` has {example[0]:.15g} "
            f"({counted(n_outside, 'value')} outside).{advice.format(label=label)}"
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
    family: Family, rows: Rows
) -> tuple[int, list[float], int, list[float], int, float, float, float]:
    y = rows.response
    allowed = family.allows(y)
    if not allowed.all():
        return int((~allowed).sum()), [float(y[~allowed][0])], 0, [], 0, 0.0, 0.0, 0.0
    used = rows if rows.trials is None else rows.take(np.flatnonzero(rows.trials))
    ends = [float(used.response.min()), float(used.response.max())] if used.n_rows else []
    constant = 0.0 if family.quasi else family.likelihood_constant(rows)
    combinations = 0.0
    if constant and isinstance(family, Binomial):
        entropy = scipy.special.entr(y) + scipy.special.entr(1 - y)
        combinations = constant + float(rows.weigh(entropy).sum())
    fractional = _count_fractional(family, rows) if family.is_discrete and not family.quasi else 0
    return 0, [], fractional, ends, used.nobs, rows.total_weight, constant, combinations


def _count_fractional(family: Family, rows: Rows) -> int:
    """How many of the counts are not whole numbers."""
    y = rows.response
    if rows.trials is not None:
        counts = rows.trials * np.array([y, 1 - y])
    elif (is_whole := y == np.rint(y)).all():
        return 0
    else:
        counts = (rows.unrepeated.weigh(y) if isinstance(family, Binomial) else y)[~is_whole]
    return int(np.count_nonzero(np.abs(counts - np.rint(counts)) > 1e-3))
