"""A fit under its model's own covariance, which describes the design and not the residuals."""

from typing import TypeVar

from formulae.core.covariance import OPTIONS
from formulae.core.protocols import Fitted
from formulae.errors import muted

_Fit = TypeVar("_Fit", bound=Fitted)


def model_based(fit: _Fit) -> _Fit:
    """The fit without any robust `cov_type=`. A robust one is fitted again."""
    if not fit.covariance.is_robust:
        return fit
    options = {name: value for name, value in fit.options.items() if name not in OPTIONS}
    with muted():
        refit: _Fit = fit.model.quiet().fit(cov_type="nonrobust", **options)
    return refit
