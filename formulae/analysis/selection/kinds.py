"""Which fits have submodels to choose among, and who measures them."""

from formulae.analysis.selection.generalised import GLMSubmodels
from formulae.analysis.selection.linear import LinearSubmodels
from formulae.analysis.selection.submodels import Submodels
from formulae.analysis.working import require_fit
from formulae.backends.base import Fit
from formulae.backends.likelihood.fit import GLMFit
from formulae.backends.likelihood.likelihood import LikelihoodFit
from formulae.backends.linear import LinearFit


def submodels_for(function: str, fit: Fit) -> type[Submodels]:
    """The quickest way to a fit's submodels. Refuses a fit that has none."""
    require_fit(function, fit)
    if isinstance(fit, LinearFit):
        return LinearSubmodels
    if not isinstance(fit, LikelihoodFit) or fit.model.takes_smooths:
        problem = f"{function} takes least-squares and likelihood fits, not `{fit.model.backend}`."
        if fit.blueprint.response is None:
            raise TypeError(problem)
        raise TypeError(f"{problem} Use fm.cross_validate to compare such models.")
    is_plain = type(fit) is GLMFit and not fit.model.firth
    return GLMSubmodels if is_plain else Submodels
