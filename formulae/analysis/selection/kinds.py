"""Which fits have submodels to choose among, and who measures them."""

from collections.abc import Callable

from formulae.analysis.anova.variance import is_absorbing_least_squares
from formulae.analysis.selection.generalised import GLMSubmodels, IRLSFit
from formulae.analysis.selection.linear import LinearSubmodels, RefittedSquares
from formulae.analysis.selection.submodels import AdditiveSubmodels, MixedSubmodels, Submodels
from formulae.core.protocols import (
    Additive,
    Fitted,
    HasLikelihood,
    LeastSquares,
    Mixed,
    Nonlinear,
    Predictive,
    Restrictable,
    require,
    supplies,
)


def submodels_for(function: str, fit: object) -> Callable[..., Submodels]:
    """The quickest way to a fit's submodels. Refuses a fit that has none."""
    fit = require(function, fit, Fitted, "a fit")
    if supplies(fit, LeastSquares):
        return LinearSubmodels
    if is_absorbing_least_squares(fit):
        return RefittedSquares
    if supplies(fit, Additive):
        if function == "drop1":
            return AdditiveSubmodels
        raise TypeError(
            f"{function} does not search among penalised smooths, since each model chooses its own "
            "smoothness and their tests are only approximate. Put every term in and use fm.drop1, "
            "or fm.cross_validate."
        )
    models_dependence = supplies(fit, HasLikelihood) and fit.dependence is not fit.covariance
    if supplies(fit, Mixed) or models_dependence:
        return MixedSubmodels
    if not supplies(fit, Restrictable):
        problem = f"{function} takes least-squares and likelihood fits, not `{fit.model.backend}`."
        raise TypeError(f"{problem} {_why_not(function, fit)}")
    is_plain = supplies(fit, IRLSFit) and not fit.is_penalised and fit.theta is None
    return GLMSubmodels if is_plain else Submodels


def _why_not(function: str, fit: Fitted) -> str:
    if not supplies(fit, Predictive):
        return fit.why_no(function, Predictive)
    if supplies(fit, Nonlinear):
        return "A curve has no terms to add or drop. Give fm.anova a simpler curve beside it."
    reason = fit.why_no(function) or "It maximises no likelihood by which to test a term."
    return f"{reason} Use fm.cross_validate to compare such models."
