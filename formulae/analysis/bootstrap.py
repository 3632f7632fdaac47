"""`bootstrap`: standard errors and intervals from refitting to resampled rows."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.resamples import Refitter, SimulatingRefitter, Units
from formulae.analysis.working import is_partly_separated
from formulae.arguments import check_choice, check_share, whole_number
from formulae.core.protocols import (
    Fitted,
    HasCoefficients,
    HasEstimates,
    Simulates,
    require,
    require_convergence,
    supplies,
)
from formulae.errors import warn
from formulae.messages import counted, listing
from formulae.numerics import resampling
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.data.folds import split_subjects
from formulae.numerics.threads import FILTERS_RESTORED
from formulae.report import progress_bar
from formulae.report.estimates import EstimateTable

Method: TypeAlias = Literal["bca", "percentile"]

_MAX_JACKKNIFED = 200  # more units than this are left out in as many random groups
_BATCH_COUNTS = 64_000_000


@FILTERS_RESTORED
def bootstrap(
    fit: Fitted,
    draws: int = 999,
    *,
    method: Method = "bca",
    alpha: float = 0.05,
    statistic: Callable[[Any], Any] | None = None,
    groups: Any = None,
    parametric: bool = False,
    seed: int | None = 0,
    progress: bool = True,
) -> "Bootstrap":
    """Refit a model to rows drawn with replacement, each with its weight and offset.

    Terms, levels, knots, centres and the penalty of a ridge or lasso stay those of the fit, so that
    a coefficient keeps its meaning. Of binomial counts and `freq_weights=`, single trials and
    subjects are drawn.

    Parameters
    ----------
    fit : Fit
        From any back end.
    draws : int
        The number of resamples.
    method : {"bca", "percentile"}
        The interval. BCa corrects the percentiles for bias and skew.
    alpha : float
        The significance level.
    statistic : callable, optional
        Takes a fit and returns a number, an array, a dict or a Series. By default, its `params`.
    groups : str, array or Series, optional
        Draw whole groups of rows. By default, those of a fit with clustered errors.
    parametric : bool
        For a mixed model, simulate responses from the fit, and give percentile intervals.
    seed : int or None
        For the resamples.
    progress : bool
        Whether to show a progress bar on a long run.

    Returns
    -------
    Bootstrap
        Its `frame` has `estimate`, `bias`, `se`, `lower` and `upper`.

    Examples
    --------
    >>> import formulae as fm
    >>> result = fm.bootstrap(fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit())
    >>> result.draws.shape, round(float(result.frame.loc["wt", "se"]), 1)
    ((999, 2), 0.7)
    """
    require("bootstrap", fit, Fitted, "a fit")
    check_choice("method", method, ("bca", "percentile"))
    check_share("alpha", alpha)
    draws = whole_number("draws", draws, 2, 1_000_000)
    if statistic is None and not (supplies(fit, HasCoefficients) and len(fit.params)):
        raise TypeError(
            f"`{fit.model.backend}` has no coefficients. Say what to measure with statistic=."
        )
    # The coefficients that separation leaves finite have intervals. A statistic may need others.
    is_tabled = statistic is None and not parametric
    require_convergence("bootstrap", fit, or_separation=is_tabled and is_partly_separated(fit))
    if parametric:
        if groups is not None:
            raise ValueError("parametric=True draws no groups. Leave out groups=.")
        model = require("A parametric bootstrap", fit, Simulates, "a mixed model")
        return _simulated(model, draws, alpha, statistic, seed, progress)
    units = Units.of(fit, groups)
    refitter = Refitter(fit, units, statistic)
    rng = np.random.default_rng(seed)
    estimate = refitter.estimate
    sizes = units.sizes
    folds = min(int(sizes.sum()), _MAX_JACKKNIFED)
    batch = max(1, min(1000, _BATCH_COUNTS // max(units.cost, 32 * len(estimate) ** 2)))

    with progress_bar("Bootstrapping", draws + folds, enabled=progress) as tick:

        def refit(total: int, count: Callable[[IntArray], IntArray]) -> Array:
            batches = np.split(np.arange(total), range(batch, total, batch))
            return np.vstack([refitter.values(count(own), tick) for own in batches])

        values = refit(draws, lambda own: resampling.drawn_subjects(rng, len(own), sizes))
        failures = refitter.failures.copy()
        parts = split_subjects(
            sizes, folds, [seed or 0, 1], lambda subjects: rng.permutation(len(subjects)) % folds
        )
        left_out = refit(folds, lambda own: resampling.jackknife_counts(sizes, parts, own))

    notes = [f"From {draws:,} resamples of the {units.description}."]
    if supplies(fit, HasCoefficients) and (penalty := fit.figures().get("penalty")) is not None:
        notes.append(f"The penalty is held at {penalty:.4g}; intervals ignore its bias.")
    notes += fit.caveats
    table = pd.DataFrame(values, columns=estimate.index)
    unsupported = estimate.index[_lacks_error(fit, estimate, left_out) if statistic is None else []]
    table[unsupported] = np.nan
    cautions = _cautions(estimate.drop(unsupported), table.drop(columns=unsupported), failures)
    if len(unsupported):
        separation = ", or separation leaves it infinite" * bool(fit.separated)
        cautions.append(
            f"There is no standard error or interval for {listing(unsupported)}: the estimate "
            f"rests on a single row or group, or on which level was aliased{separation}."
        )
    return Bootstrap(
        estimate, table, resampling.acceleration(left_out), method, alpha, notes, cautions
    )


def _simulated(
    fit: Simulates, draws: int, alpha: float, statistic: Any, seed: int | None, progress: bool
) -> "Bootstrap":
    refitter = SimulatingRefitter(fit, Units(fit.sample, None, ""), statistic)
    seeds = np.random.default_rng(seed).integers(2**62, size=(draws, 1))
    with progress_bar("Bootstrapping", draws, enabled=progress) as tick:
        table = pd.DataFrame(refitter.values(seeds, tick), columns=refitter.estimate.index)
    notes = [f"From {draws:,} responses simulated from the fit.", *fit.caveats]
    cautions = _cautions(refitter.estimate, table, refitter.failures)
    level = np.zeros(table.shape[1])
    return Bootstrap(refitter.estimate, table, level, "percentile", alpha, notes, cautions)


class Bootstrap(EstimateTable):
    """A bootstrap's table. `draws` has a row for each resample, with NaN for what it lacks."""

    def __init__(
        self,
        estimate: "pd.Series[float]",
        draws: pd.DataFrame,
        acceleration: Array,
        method: Method,
        alpha: float,
        notes: list[str],
        cautions: list[str],
    ) -> None:
        self.draws = draws
        self._estimate = estimate
        self._acceleration = acceleration
        self._method = method
        ends, unreached = self._intervals(alpha, method)
        bias, se = resampling.bias_and_se(draws.to_numpy(), np.asarray(estimate, float))
        figures = np.column_stack((estimate, bias, se, ends))
        frame = pd.DataFrame(figures, estimate.index, ["estimate", "bias", "se", "lower", "upper"])
        kind = "BCa" if method == "bca" else method
        notes = [*notes, f"Intervals are {100 * (1 - alpha):.6g}% {kind} intervals."]
        for caution in (*cautions, *unreached):
            warn(caution)
        super().__init__(frame, "Bootstrap:", [*notes, *cautions, *unreached])

    def conf_int(self, alpha: float = 0.05, method: Method | None = None) -> pd.DataFrame:
        """The `lower` and `upper` ends of other intervals from the same resamples."""
        check_choice("method", method, (None, "bca", "percentile"))
        check_share("alpha", alpha)
        ends, unreached = self._intervals(alpha, method or self._method)
        for caution in unreached:
            warn(caution)
        return pd.DataFrame(ends, self._estimate.index, ["lower", "upper"])

    def _intervals(self, alpha: float, method: Method) -> tuple[Array, list[str]]:
        columns = zip(self.draws.to_numpy().T, self._estimate, self._acceleration, strict=True)
        found = [
            resampling.interval(x, t, alpha, a if method == "bca" else None) for x, t, a in columns
        ]
        short = [
            x for x, (_, reached) in zip(self._estimate.index, found, strict=True) if not reached
        ]
        caution = f"The interval of {listing(short)} ends at the most extreme draw. Raise draws=."
        return np.array([ends for ends, _ in found]), [caution] if short else []


def _lacks_error(fit: Fitted, estimate: "pd.Series[float]", left_out: Array) -> BoolArray:
    """The coefficients that are confounded or infinite, or that leaving out one unit loses.

    Every resample that has such a coefficient has that unit, and so shows nothing of its noise.
    """
    is_lost = np.isnan(left_out)
    lacking: BoolArray = np.any(is_lost[~is_lost.all(axis=1)], axis=0)
    if supplies(fit, HasEstimates):
        own = fit.estimates
        for marked in (own.confounded, own.unsupported, own.unbounded):
            lacking |= False if marked is None else marked != 0
    return lacking & ~np.isnan(estimate.to_numpy())


def _cautions(estimate: "pd.Series[float]", draws: pd.DataFrame, failures: list[str]) -> list[str]:
    lacking = np.isnan(draws.to_numpy()) & ~np.isnan(estimate.to_numpy())
    cautions = []
    if count := int(lacking.any(axis=1).sum()):
        names = listing(estimate.index[lacking.any(axis=0)], last="or")
        cautions.append(
            f"{counted(count, 'resample')} could not estimate {names}, as when a rare level is "
            "not drawn. The figures come from the others."
        )
    if failures:
        cautions.append(
            f"Fitting went badly in {counted(len(failures), 'resample')}, which can inflate the "
            f"bias and the standard errors. In the first: {failures[0]}"
        )
    return cautions
