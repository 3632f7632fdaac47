"""The numbers behind `fit.plot_posterior()`."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
import scipy

from formulae.arguments import check_share
from formulae.core.protocols import HasEstimates
from formulae.messages import listing, suggestion
from formulae.report.plots.canvas import draw, footnote
from formulae.report.plots.posterior import Densities

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS = 16
_REACH = np.linspace(-4, 4, 201)  # in standard deviations
_WIDEST_PRIOR = 8  # posterior sds; to show all of a wider one would leave the posterior a spike


class HasPrior(HasEstimates, Protocol):
    """A posterior whose `tidy` has each coefficient's `prior_mean`, `prior_sd` and `mle`."""

    @abstractmethod
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame: ...


def plot_posterior(
    fit: HasPrior,
    coefficients: str | Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> Any:
    """Draw each coefficient's prior and marginal posterior, with its least-squares estimate.

    Parameters
    ----------
    coefficients : str or list of str, optional
        The names of coefficients or terms; by default all.
    alpha : float
        The shaded credible interval has a probability of `1 - alpha`.
    ax : matplotlib Axes, optional
        Where to draw one coefficient.

    Returns
    -------
    Figure, or Axes for one coefficient

    Examples
    --------
    >>> import formulae as fm
    >>> cars = fm.datasets.load("mtcars")
    >>> fit = fm.bayes_ols("mpg ~ wt", cars, prior_mean=-3, prior_sd=1).fit()
    >>> fit.plot_posterior("wt").get_xlabel()
    'wt'
    """
    check_share("alpha", alpha)
    table = fit.tidy(alpha=alpha)
    if coefficients is not None:
        wanted = [coefficients] if isinstance(coefficients, str) else coefficients
        table = table.iloc[[j for name in wanted for j in _places(fit, name)]]
    if not 0 < len(table) <= _MAX_PANELS:
        raise ValueError(
            f"A figure holds 1 to {_MAX_PANELS} coefficients, not {len(table)}. Name some, as in "
            f"plot_posterior({list(fit.estimates.names[-2:])})."
        )
    panels = [_densities(str(name), row, fit.estimates.df) for name, row in table.iterrows()]
    shading = f"Shaded: {100 * (1 - alpha):g}% credible interval."
    return footnote(draw(panels, ax, "coefficients="), [shading, *fit.caveats])


def _places(fit: HasPrior, name: str) -> list[int]:
    estimates = fit.estimates
    places = {term: own.tolist() for term, own in estimates.terms.items()}
    places |= {own: [j] for j, own in enumerate(estimates.names)}
    if name not in places:
        fix = suggestion(str(name), places) or f"There are {listing(estimates.names)}."
        raise ValueError(f"`{name}` is no coefficient or term. {fix}")
    return list(places[name])


def _densities(name: str, row: "pd.Series[float]", df: float) -> Densities:
    x = np.append(row["estimate"] + row["se"] * _REACH, row[["lower", "upper", "mle"]].dropna())
    if row["prior_sd"] <= _WIDEST_PRIOR * row["se"]:
        x = np.append(x, row["prior_mean"] + row["prior_sd"] * _REACH)
    x = np.union1d(x, np.linspace(x.min(), x.max(), len(_REACH)))
    is_flat = math.isinf(row["prior_sd"])
    prior = None if is_flat else scipy.stats.norm.pdf(x, row["prior_mean"], row["prior_sd"])
    posterior = scipy.stats.t.pdf(x, df, row["estimate"], row["se"])
    credible = (row["lower"] <= x) & (x <= row["upper"])
    return Densities(name, x, prior, posterior, credible.tolist(), row["mle"])
