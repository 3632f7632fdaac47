"""How a maximisation ended, and what a user is told when it ended badly."""

from dataclasses import replace

from formulae.arguments import whole_number
from formulae.core.estimates import Estimates, along
from formulae.design.terms.layout import INTERCEPT
from formulae.messages import counted, listing
from formulae.numerics.likelihood.newton import MAX_ITERATIONS
from formulae.numerics.likelihood.separation import Separation

PERFECT_REMARK = "The fit is perfect, which leaves no noise to test against."


def iteration_limit(maxiter: int, usual: int = MAX_ITERATIONS) -> tuple[int, dict[str, int]]:
    """The checked `maxiter=`, and the options that a refit needs in order to repeat it."""
    most = whole_number("maxiter", maxiter)
    return most, {} if most == usual else {"maxiter": most}


def settled(
    estimates: Estimates, converged: bool, separation: Separation | None
) -> tuple[Estimates, tuple[str, ...]]:
    """The estimates without errors where the search found no maximum; and any separating terms."""
    if separation is None:
        return estimates if converged else replace(estimates, unbounded=along(estimates.kept)), ()
    terms = [label for label, own in estimates.terms.items() if separation.unbounded[own].any()]
    return replace(estimates, unbounded=separation.direction), tuple(terms or [INTERCEPT])


def separation_remark(
    terms: tuple[str, ...], estimates: Estimates, extent: str, advice: str
) -> str:
    """The warning for separation by some terms. `extent` describes it, unless it is complete."""
    names = estimates.named(estimates.unbounded)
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
