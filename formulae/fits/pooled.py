"""Fits to several imputations of the same data, as one fit."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NoReturn

import numpy as np

from formulae.analysis import coefficients
from formulae.analysis.naming import attributed
from formulae.core.pooling import PooledEstimates
from formulae.core.protocols import HasEstimates, require
from formulae.errors import DataError, muted, warn
from formulae.fits.fit import Fit
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.report import Block, frame_table

_ONLY_ESTIMATES = "A pooled fit has only coefficients and their covariance. Use each of its `fits`."


def pool(fits: Iterable[HasEstimates]) -> "PooledFit":
    """Combine fits to multiply imputed data by Rubin's rules, as R's `mice::pool` does.

    Parameters
    ----------
    fits : iterable of fits
        The same model, fitted to each completed data set.

    Returns
    -------
    PooledFit
        It has `summary`, `tidy`, `t_test`, `f_test` and `plot_coefficients`, and a place in
        `regression_table`. `tidy` adds Barnard and Rubin's degrees of freedom, `df`, and the
        fraction of missing information, `fmi`.

    Examples
    --------
    >>> import formulae as fm
    >>> completed = [{"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, y, 4, 6, 6]} for y in (2, 3, 5)]
    >>> pooled = fm.pool(fm.ols("y ~ x", each).fit() for each in completed)
    >>> pooled.tidy().columns[-2:].tolist(), float(pooled.params["x"].round(3))
    (['df', 'fmi'], 0.99)
    """
    given = list(fits) if isinstance(fits, Iterable) else [fits]
    if len(given) < 2:
        raise ValueError(
            "pool takes a list of two or more fits, one for each imputation: "
            "fm.pool([fm.ols(formula, each).fit() for each in completed])."
        )
    every: list[Any] = [require("pool", x, HasEstimates, "fits with a covariance") for x in given]
    first = every[0]
    for number, fit in enumerate(every[1:], 2):
        if difference := next(_differences(first, fit), None):
            raise DataError(f"Fits 1 and {number} cannot be pooled: {difference}")
    cautions = []
    if len(sizes := {fit.nobs for fit in every}) > 1:
        cautions.append(f"The fits have from {min(sizes)} to {max(sizes)} observations.")
    if all(np.array_equal(fit.estimates.coef, first.estimates.coef) for fit in every):
        cautions.append("The fits are identical, so the errors allow for no missing values.")
    for caution in cautions:
        warn(caution)
    counts = {max(x.n_events - x.rank, 1) if x.conditioning else x.df_resid for x in every}
    df = min(x.estimates.df for x in every) if np.isfinite(first.estimates.df) else min(counts)
    numbers = [f"Fit {place + 1}" for place in range(len(every))]
    own = attributed([[*fit.remarks, *filter(None, [fit.selection])] for fit in every], numbers)
    return PooledFit(
        first.model,
        PooledEstimates.of([fit.estimates for fit in every], df),
        tuple(every),
        options=first.options,
        remarks=(f"Pooled over {len(every)} imputations by Rubin's rules.", *cautions, *own),
        added=first.added,
    )


def _of_first(name: str) -> Any:
    return property(lambda pooled: getattr(pooled.fits[0], name), doc="That of the first fit.")


@dataclass(frozen=True, eq=False, repr=False)
class PooledFit(Fit):
    """The pooled `estimates` of some `fits`. Its `model` is that of the first."""

    estimates: PooledEstimates
    fits: tuple[Any, ...]

    public = ("fits",)
    family = _of_first("family")
    link = _of_first("link")
    classes = _of_first("classes")
    ratio_name = _of_first("ratio_name")
    conditioning = _of_first("conditioning")
    n_subjects = _of_first("n_subjects")
    is_posterior = _of_first("is_posterior")

    @property
    def converged(self) -> bool:
        """Whether every fit did."""
        return all(fit.converged for fit in self.fits)

    def repooled(self, change: Callable[[Any], Any]) -> "PooledFit":
        """The pool of what a function makes of each fit."""
        with muted():
            return pool([change(fit) for fit in self.fits])

    def tidy_columns(self) -> dict[str, Array]:
        """Each coefficient's degrees of freedom and fraction of missing information."""
        return {"df": self.estimates.df_for(None), "fmi": self.estimates.missing_information}

    def figures(self) -> dict[str, Any]:
        """The number of imputations."""
        return {"imputations": len(self.fits)}

    def summary_blocks(self) -> list[Block]:
        """The coefficients, and what the missing values cost each of them."""
        costs = frame_table(self.tidy()[["df", "fmi"]], title="Missing information:", digits=3)
        return [*coefficients.tables(self.estimates), costs]

    def why_no(self, name: str, protocol: object = None) -> str:
        """One reason for all that it lacks."""
        return _ONLY_ESTIMATES if super().why_no(name, protocol) else ""

    def _refuse(self, *given: Any, **named: Any) -> NoReturn:
        raise TypeError(_ONLY_ESTIMATES)

    augment = refitted = tuned_model = to_state = _refuse


def _differences(first: Any, other: Any) -> Iterator[str]:
    """Why the coefficients of two fits do not mean the same."""
    for (what, own), theirs in zip(_kind(first).items(), _kind(other).values(), strict=True):
        if own != theirs:
            yield f"their {what} differ, {own} and {theirs}. Fit the same model to each."
    labels = list(first.estimates.labels)
    if labels != list(other.estimates.labels):
        odd = listing(sorted(set(labels) ^ set(other.estimates.labels)))
        problem = f"only one has {odd}" if odd else "their coefficients are in different orders"
        yield f"{problem}. Use one formula, and merge any level that some imputation lacks."
    if aliased := first.estimates.named(first.estimates.kept != other.estimates.kept):
        yield f"only one can estimate {listing(aliased)}. Leave that out."
    for label, variable in first.blueprint.variables.items():
        if not _same(variable.levels, other.blueprint.variables.get(label, variable).levels):
            yield f"`{label}` has different levels. Give it the same categories in each."
    learned = other.blueprint.scope.learned
    for text, state in first.blueprint.scope.learned.items():
        if not _same(state, learned.get(text)):
            yield (
                f"`{text}` learned different values from each, so its coefficients differ in "
                "meaning. Write the values out, as in I((x - 50) / 10), poly(x, 2, raw=True) or "
                "ns(x, knots=[40, 60], lower_bound=20, upper_bound=80)."
            )


def _kind(fit: Any) -> dict[str, object]:
    return {
        "back ends": fit.model.backend,
        "responses": fit.model.response.label,
        "classes": fit.classes,
        "families": fit.family and fit.family.name,
        "links": fit.link.name,
        "offsets": sorted(node.text for node in fit.blueprint.formula.offsets),
        "weights": (fit.blueprint.weights, fit.blueprint.freq_weights),
        "covariances": fit.covariance.cov_type,
        "options": fit.model.settings,
    }


def _same(one: Any, other: Any) -> bool:
    """Whether two transforms learned the same, but for rounding."""
    own = list(_values(one))
    theirs = list(_values(other))
    # What is zero but for rounding is so only in relation to the rest.
    noise = 1e-13 * max(
        (abs(x) for x in own if isinstance(x, float) and math.isfinite(x)), default=0
    )
    return len(own) == len(theirs) and all(
        math.isclose(a, b, abs_tol=noise)
        if isinstance(a, float) and isinstance(b, float)
        else a == b
        for a, b in zip(own, theirs, strict=True)
    )


def _values(state: Any) -> Iterator[Any]:
    """The single values within a transform's state."""
    if isinstance(state, Mapping):
        yield from _values(list(state.items()))
    elif is_dataclass(state):
        yield from _values([getattr(state, x.name) for x in fields(state)])
    elif isinstance(state, np.ndarray):
        yield from state.ravel().tolist()
    elif isinstance(state, list | tuple):
        yield from (value for part in state for value in _values(part))
    elif hasattr(state, "apply"):  # a user's transform need not be a dataclass
        yield from _values(vars(state))
    else:
        yield state
