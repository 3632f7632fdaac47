"""A fit under its model's own covariance, which describes the design and not the residuals."""

from typing import Any, TypeVar

from formulae.core.covariance import OPTIONS
from formulae.core.protocols import Fitted, Pooled, supplies
from formulae.errors import muted

_Fit = TypeVar("_Fit", bound=Fitted)


def model_based(fit: _Fit) -> _Fit:
    """The fit without any robust `cov_type=`. A robust one is fitted again."""
    if not fit.covariance.is_robust:
        return fit
    options = {name: value for name, value in fit.options.items() if name not in OPTIONS}
    return with_options(fit, options | {"cov_type": "nonrobust"})  # type: ignore[no-any-return]


def with_options(fit: Fitted, options: dict[str, Any]) -> Any:
    """The same model and rows, fitted with other arguments to `fit`."""
    if supplies(fit, Pooled):
        return fit.repooled(lambda each: with_options(each, options))
    with muted():
        return fit.model.quiet().fit(**options)
