"""`bootstrap`: standard errors and intervals from refitting to resampled rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.working import WorkingRegression
from formulae.arguments import check_choice, check_share, whole_number
from formulae.core.protocols import (
    Fitted,
    HasCoefficients,
    HasEstimates,
    Regression,
    Unfitted,
    require,
    require_convergence,
    supplies,
)
from formulae.design.groups import one_grouping
from formulae.errors import DataError, muted, warn
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference import resampling
from formulae.numerics.threads import FILTERS_RESTORED
from formulae.report import progress_bar
from formulae.report.estimates import EstimateTable

Method: TypeAlias = Literal["bca", "percentile"]

_MAX_JACKKNIFED = 200  # more units than this are left out in as many random groups
_BATCH_COUNTS = 64_000_000
_NARROW = 32  # coefficients, up to which resamples are fitted together on any number of rows


@FILTERS_RESTORED
def bootstrap(
    fit: Fitted,
    draws: int = 999,
    *,
    method: Method = "bca",
    alpha: float = 0.05,
    statistic: Callable[[Any], Any] | None = None,
    groups: Any = None,
    seed: int | None = 0,
    progress: bool = True,
) -> "Bootstrap":
    """Refit a model to rows drawn with replacement, each with its weight and offset.

    Terms, levels, knots, centres and the penalty of a ridge or lasso stay those of the fit, so that
    a coefficient keeps its meaning.

    Parameters
    ----------
    fit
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
    seed : int or None
    progress : bool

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
    if statistic is None and not supplies(fit, HasCoefficients):
        raise TypeError(
            f"`{fit.model.backend}` has no coefficients. Say what to measure with statistic=."
        )
    require_convergence("bootstrap", fit)
    codes, units = _units(fit, groups)
    refitter = _Refitter(fit, statistic)
    rng = np.random.default_rng(seed)
    estimate = refitter.estimate
    folds = min(units, _MAX_JACKKNIFED)
    batch = max(1, min(1000, _BATCH_COUNTS // max(fit.nobs, 32 * len(estimate) ** 2)))

    with progress_bar("Bootstrapping", draws + folds, enabled=progress) as tick:

        def refit(total: int, count: Callable[[IntArray], IntArray]) -> Array:
            by_unit = map(count, np.split(np.arange(total), range(batch, total, batch)))
            by_row = (x if codes is None else x.take(codes, axis=1) for x in by_unit)
            return np.vstack([refitter.values(counts, tick) for counts in by_row])

        values = refit(draws, lambda own: resampling.drawn_counts(rng, len(own), units))
        troubled = refitter.troubles.copy()
        fold = rng.permutation(units) % folds
        left_out = refit(folds, lambda own: (fold != own[:, None]).view(np.uint8))

    drawn = "rows" if codes is None else f"{units:,} groups of rows"
    notes = [f"From {draws:,} resamples of the {drawn}."]
    if supplies(fit, HasCoefficients) and (penalty := fit.figures().get("penalty")) is not None:
        notes.append(f"The penalty is held at {penalty:.4g}; intervals ignore its bias.")
    notes += fit.caveats
    table = pd.DataFrame(values, columns=estimate.index)
    cautions = _cautions(estimate, table, troubled)
    return Bootstrap(
        estimate, table, resampling.acceleration(left_out), method, alpha, notes, cautions
    )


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


def _units(fit: Fitted, groups: Any) -> tuple[IntArray | None, int]:
    """Each row's group, if whole groups are drawn, and the number of units to draw from."""
    covariance = fit.covariance
    codes = None
    count = fit.sample.observations.rows.n_rows
    if (groups := covariance.groups if groups is None else groups) is not None:
        grouping = one_grouping(fit.sample, groups)
        codes = grouping.codes
        count = grouping.count
    elif covariance.cov_type == "HAC":
        raise ValueError(
            "Drawing single rows would break the dependence that HAC errors allow for. "
            "Draw stretches of time with groups=."
        )
    if count < 2:
        raise DataError("The bootstrap needs at least two rows or groups to draw from.")
    return codes, count


def _cautions(estimate: "pd.Series[float]", draws: pd.DataFrame, troubles: list[str]) -> list[str]:
    lacking = np.isnan(draws.to_numpy()) & ~np.isnan(estimate.to_numpy())
    cautions = []
    if count := int(lacking.any(axis=1).sum()):
        names = listing(estimate.index[lacking.any(axis=0)], last="or")
        cautions.append(
            f"{counted(count, 'resample')} could not estimate {names}, as when a rare level is "
            "not drawn. The figures come from the others."
        )
    if troubles:
        cautions.append(
            f"Fitting went badly in {counted(len(troubles), 'resample')}, which can inflate the "
            f"bias and the standard errors. In the first: {troubles[0]}"
        )
    return cautions


@dataclass(frozen=True, eq=False)
class _Refitter:
    """Fits a model to resamples, and keeps what those that went badly said in `troubles`."""

    fit: Fitted
    statistic: Callable[[Any], Any] | None
    troubles: list[str] = field(default_factory=list)

    def measured(self, fit: Any) -> "pd.Series[float]":
        """The statistic of a fit."""
        found = fit.params if self.statistic is None else self.statistic(fit)
        if isinstance(found, pd.DataFrame):
            found = found.unstack()
        is_number = not (np.ndim(found) or isinstance(found, dict))
        return pd.Series({"statistic": found} if is_number else found, dtype=float)

    @cached_property
    def estimate(self) -> "pd.Series[float]":
        """The statistic of the fit itself."""
        return self.measured(self.fit)

    @cached_property
    def model(self) -> Unfitted:
        """The model to refit, not tuned again: folds that shared a row's copies would overfit."""
        return self.fit.tuned_model().quiet()

    @cached_property
    def working(self) -> WorkingRegression | None:
        """The fit's regression, if its resamples can be fitted together."""
        fit = self.fit
        if (
            self.statistic is not None
            or not supplies(fit, Regression)
            or fit.theta is not None
            or fit.solution.centred
        ):
            return None
        working = WorkingRegression.of(fit, "bootstrap")
        rank = working.root.rank
        is_narrow = 0 < rank <= _NARROW or 0 < fit.nobs * rank**2 < 20_000_000
        return working if is_narrow and not working.fit.is_penalised else None

    def values(self, counts: IntArray, tick: Callable[[], None]) -> Array:
        """The statistic of each resample."""
        values = np.full((len(counts), len(self.estimate)), np.nan)
        if (working := self.working) is not None:
            own = working.fit.estimates
            scale = np.sqrt(working.fit.solution.rss / working.fit.nobs)
            values = resampling.refit_all(
                working.observed, working.family, own.coef, working.root.inverse, scale, counts
            )
        for j, is_unknown in enumerate(np.isnan(values[:, 0]).tolist()):
            if is_unknown:
                values[j] = self._alone(counts[j])
            tick()
        values[:, np.isnan(self.estimate.to_numpy())] = np.nan
        return values

    def _alone(self, counts: IntArray) -> Array | float:
        fit = self.fit
        sample = self.fit.sample
        kept = sample.observations.positions.repeat(counts)
        robust = fit.covariance.options if self.statistic is None else {}
        options = {name: value for name, value in fit.options.items() if name not in robust}
        with muted() as caught:
            try:
                refit = self.model.on(replace(sample, kept=kept, nobs=len(kept))).fit(**options)
                found = self.measured(refit)
            except DataError as error:
                self.troubles.append(str(error))
                return np.nan
        self.troubles.extend(caught[:1])
        values: Array = np.asarray(found.reindex(self.estimate.index), float)
        if self.statistic is None and supplies(refit, HasEstimates):
            return np.where(self._has_moved(refit), np.nan, values)
        return values

    def _has_moved(self, refit: HasEstimates) -> Any:
        """The coefficients whose meaning a lost column changes, as a lost baseline does."""
        assert supplies(self.fit, HasEstimates)
        lost = self.fit.estimates.kept & ~refit.estimates.kept
        if not lost.any() or not supplies(refit, Regression):
            return lost.any()
        solution = refit.solution
        shares = np.abs(solution.root.inverse @ solution.root.matrix[:, lost])
        return (shares * solution.norms[:, None] > 1e-8 * solution.norms[lost]).any(axis=1)
