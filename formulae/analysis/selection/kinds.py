"""Which fits have submodels to choose among, and who measures them."""

from typing import Any

from formulae.analysis.selection.generalised import GLMSubmodels
from formulae.analysis.selection.linear import LinearSubmodels
from formulae.analysis.selection.submodels import Submodels
from formulae.core.protocols import (
    Fitted,
    LeastSquares,
    Regression,
    Restrictable,
    require,
    supplies,
)


def submodels_for(function: str, fit: Any) -> type[Submodels]:
    """The quickest way to a fit's submodels. Refuses a fit that has none."""
    require(function, fit, Fitted, "a fit")
    if supplies(fit, LeastSquares):
        return LinearSubmodels
    if not supplies(fit, Restrictable):
        problem = f"{function} takes least-squares and likelihood fits, not `{fit.model.backend}`."
        if fit.blueprint.response is None:
            raise TypeError(problem)
        raise TypeError(f"{problem} Use fm.cross_validate to compare such models.")
    is_plain = supplies(fit, Regression) and not fit.is_penalised and fit.theta is None
    return GLMSubmodels if is_plain else Submodels
