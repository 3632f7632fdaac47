"""How a maximisation ended, and what a user is told when it ended badly."""

from dataclasses import dataclass, field

import numpy as np

from formulae.backends.coefficients import Estimates
from formulae.core.estimates import along
from formulae.design.blueprint import Blueprint
from formulae.errors import FormulaError, counted, listing, whole_number
from formulae.numerics.arrays import BoolArray
from formulae.numerics.glm.descent import MOST_ITERATIONS

PERFECT_REMARK = "The fit is perfect, which leaves no noise to test against."


@dataclass(frozen=True, eq=False)
class UnsettledEstimates(Estimates):
    """Estimates of which some are `unsettled`: the search stopped there, so they have no SE."""

    unsettled: BoolArray = field(kw_only=True)

    def __post_init__(self) -> None:
        if self.unbounded is None and self.unsettled.any():
            object.__setattr__(self, "unbounded", along(self.unsettled))


def unsettle(estimates: Estimates, unsettled: BoolArray) -> UnsettledEstimates:
    """The same estimates, with no standard error for some."""
    own = {name: getattr(estimates, name) for name in Estimates.__dataclass_fields__}
    return UnsettledEstimates(**own, unsettled=unsettled)


def require_columns(blueprint: Blueprint) -> None:
    """Refuse a design without columns."""
    if not blueprint.layout.names:
        raise FormulaError("The model has no terms and no intercept, so nothing to estimate.")


def iteration_limit(maxiter: int) -> tuple[int, dict[str, int]]:
    """The checked `maxiter=`, and the options that a refit needs in order to repeat it."""
    most = whole_number("maxiter", maxiter)
    return most, {} if most == MOST_ITERATIONS else {"maxiter": most}


def terms_of(blueprint: Blueprint, marked: BoolArray) -> tuple[str, ...]:
    """The terms that have any of the marked columns; the intercept only if it is alone."""
    columns = blueprint.layout.columns
    return tuple(term for term in columns if marked[columns[term]].any()) or ("Intercept",)


def separation_remark(
    terms: tuple[str, ...], estimates: UnsettledEstimates, extent: str, advice: str
) -> str:
    """The warning for separation by some terms. `extent` describes it, unless it is complete."""
    names = [estimates.names[j] for j in np.flatnonzero(estimates.unsettled).tolist()]
    return (
        f"{'Quasi-complete' if extent else 'Complete'} separation by "
        f"{listing(f'`{term}`' for term in terms)}: {extent or 'every row is predicted perfectly'}"
        f". There is no finite estimate, and so no standard error or p-value, for "
        f"{listing(names)}. {advice}"
    )


def failure_remark(iterations: int, advice: str) -> str:
    """The warning for a search that stopped before it found the maximum."""
    return (
        f"The fit did not converge in {counted(iterations, 'iteration')}, so its coefficients are "
        f"only where the search stopped, and have no standard errors. {advice}"
    )


def fraction_remark(response: str, family: str) -> str:
    """The warning for counts that are not whole."""
    quasi = "quasibinomial" if family == "binomial" else "quasipoisson"
    return (
        f"`{response}` gives counts that are not whole numbers, which the {family} family does "
        f'not expect. Use family="{quasi}".'
    )
