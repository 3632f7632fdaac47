"""Kaplan-Meier curves for groups of rows, and the log-rank test of their differences."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.survival.table import (
    SurvivalTable,
    checked_times,
    curve_names,
    follow_up_notes,
    from_logarithm,
)
from formulae.arguments import check_share
from formulae.core.estimates import Inference
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.survival import Factors, combined, event_note, strata_of, stratum_index
from formulae.errors import DataError
from formulae.fits.fit import Fit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Each, Record
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.survival import curves
from formulae.numerics.survival.curves import Curve, n_passed
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.report import Block, Text, frame_table
from formulae.report.estimates import EstimateTable
from formulae.report.hypothesis import HypothesisTest
from formulae.report.plots.canvas import Axes
from formulae.report.plots.survival import draw_at_risk, draw_curves

MAX_GROUPS = 100


def kaplan_meier(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "off",
    functions: Functions = None,
) -> "KaplanMeierModel":
    """The share that survives to each time, in each group. R's `survfit` and `survdiff`.

    Parameters
    ----------
    formula : str
        Its response is ``Surv(time, event)``, or with late entry ``Surv(start, stop, event)``.
        Each combination of its variables' values has a curve, and ``~ 1`` gives one for all.
        ``strata(g)`` splits the curves too, and the log-rank test then compares only within them.
    weights : None
        Refused, since Greenwood's errors and the log-rank test hold only for counts.
    data, freq_weights, missing, hierarchy, functions
        As for `ols`.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.kaplan_meier("Surv(time, status) ~ trt", fm.datasets.load("veteran")).fit()
    >>> fit.median.to_dict()
    {'standard': 103.0, 'test': 52.5}
    """
    if weights is not None:
        raise ValueError("kaplan_meier takes no weights. For counts, use freq_weights=.")
    sample = prepare(
        formula,
        in_memory(data),
        None,
        missing,
        hierarchy,
        functions,
        freq_weights,
        takes_parts=("strata",),
    )
    return KaplanMeierModel("kaplan_meier", sample)


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeierModel(Model):
    """Curves that have not been estimated yet."""

    takes_survival = True
    takes_frequencies = True
    takes_parts = ("strata",)
    why_not_robust = (
        'Its errors are Greenwood\'s. For clustered ones, use fm.coxph(...).fit("cluster").'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        formula = self.sample.blueprint.formula
        for node in formula.offsets:
            raise formula.error(node, "kaplan_meier takes no offset.", "Use fm.coxph.")

    def factors(self) -> dict[str, tuple[IntArray, Any]]:
        """The codes and levels of each variable, of which a number is a factor too."""
        found = {}
        for label, variable in self.sample.blueprint.variables.items():
            values = self.sample.observations.values[label]
            levels: Any = variable.levels
            if levels is None and variable.width is None:
                values, levels = pd.factorize(values, sort=True)
                levels = [int(x) if x.is_integer() else x for x in levels.tolist()]
            if levels is None or len(levels) > MAX_GROUPS:
                raise DataError(
                    f"`{label}` has too many values for a curve each. Group them, as cut(x, 4) "
                    "does, or use fm.coxph."
                )
            found[label] = values, levels
        return found

    def strata(self) -> Factors:
        """The codes and levels of any strata."""
        blueprint = self.sample.blueprint
        index = stratum_index(blueprint)
        codes = strata_of(blueprint, self.sample.observations)
        return {str(index.name): (codes, index)} if blueprint.formula.strata else {}

    def fit(self) -> "KaplanMeierFit":
        """Estimate the curves."""
        observations = self.sample.observations
        rows = observations.rows
        factors = self.factors() | self.strata()
        codes, groups = combined(factors, rows.n_rows)
        found = curves.kaplan_meier(rows.response, codes, rows.weigh(np.ones(rows.n_rows)))
        return KaplanMeierFit(
            self,
            tuple(found),
            tuple(groups.names),
            tuple(groups.tolist()),
            np.bincount(codes, rows.frequencies).astype(int),
            remarks=(event_note(self.sample.blueprint),),
        )


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeierFit(Fit):
    """The `curves` of some groups, which have `levels` of the `variables`, and `sizes` in rows."""

    model: KaplanMeierModel
    curves: tuple[Curve, ...]
    variables: tuple[Any, ...]
    levels: tuple[Any, ...]
    sizes: IntArray

    public = ("survival", "median", "quantile", "restricted_mean", "logrank", "plot", "save")
    lacks = dict.fromkeys(("predict", "fittedvalues"), "For its curves, see survival(times).")
    saved_settings = Record(None)
    saved = Record(
        None,
        *("variables", "levels", "sizes"),
        curves=("curves", Each(Record(Curve, "times", "at_risk", "events", "censored"))),
        logrank="_logrank",
    )

    @property
    def groups(self) -> "pd.Index[Any]":
        """A label for each curve."""
        if len(self.variables) > 1:
            return pd.MultiIndex.from_tuples(self.levels, names=self.variables)
        index: pd.Index[Any] = pd.Index(self.levels, name=self.variables[0], tupleize_cols=False)
        return index

    def survival(self, times: Any = None, *, alpha: float = 0.05) -> SurvivalTable:
        """The probability of surviving past some times, with an interval made on its logarithm.

        Parameters
        ----------
        times : number, duration or list of them, optional
            By default, zero and every time of an event.
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.

        Returns
        -------
        Report
            Its `frame` has `estimate`, `se`, `lower`, `upper` and `at_risk`, by group and time.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.kaplan_meier("Surv(time, status) ~ 1", fm.datasets.load("veteran")).fit()
        >>> fit.survival([30, 365]).frame["estimate"].round(3).tolist()
        [0.7, 0.09]
        """
        if times is None:
            times = np.unique(np.concatenate([[0], *(x.times[x.events > 0] for x in self.curves)]))
        times = checked_times(times)
        found = [_limits(x, alpha, n_passed(x.times, times)) for x in self.curves]
        columns = {name: np.array([own[name] for own in found]) for name in found[0]}
        columns["at_risk"] = np.array([x.at_risk_at(times) for x in self.curves]).astype(int)
        notes = [*self._follow_up_notes(times), *self.caveats]
        return SurvivalTable(self.groups, times, columns, alpha, notes)

    def _follow_up_notes(self, times: Array) -> list[str]:
        return follow_up_notes(times, [x.times[-1] for x in self.curves if x.survival[-1] > 0])

    def quantile(self, q: float = 0.5, *, alpha: float = 0.05) -> EstimateTable:
        """The time by which a share has had the event; NaN if a curve never falls that far.

        Parameters
        ----------
        q : float
        alpha : float
            The limits are where those of the curve, at this level, fall as far.

        Returns
        -------
        Report
            Its `frame` has the `estimate`, `lower` and `upper` of each group.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.kaplan_meier("Surv(time, status) ~ 1", fm.datasets.load("veteran")).fit()
        >>> fit.quantile(0.25).frame.iloc[0].tolist()
        [25.0, 19.0, 36.0]
        """
        check_share("q", q)
        names = ["estimate", "lower", "upper"]
        pairs = ((curve, _limits(curve, alpha)) for curve in self.curves)
        times = [[curve.time_to(1 - q, own[x]) for x in names] for curve, own in pairs]
        title = f"The time by which {100 * q:g}% have had the event:"
        return EstimateTable(pd.DataFrame(times, self.groups, names), title, self.caveats)

    @property
    def median(self) -> "pd.Series[float]":
        """The median time of each group; NaN if its curve never falls to a half."""
        return pd.Series([x.time_to(0.5, x.survival) for x in self.curves], self.groups)

    def restricted_mean(self, limit: Any = None, *, alpha: float = 0.05) -> EstimateTable:
        """The mean time without the event, up to a limit: the area under each curve.

        Parameters
        ----------
        limit : number or duration, optional
            By default, the longest time to which every group was followed.
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.

        Returns
        -------
        Report
            Its `frame` has the `estimate`, `se`, `lower` and `upper` of each group.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.kaplan_meier("Surv(time, status) ~ trt", fm.datasets.load("veteran")).fit()
        >>> fit.restricted_mean(365).frame["estimate"].round(1).tolist()
        [119.0, 112.4]
        """
        check_share("alpha", alpha)
        times = checked_times(min(x.times[-1] for x in self.curves) if limit is None else [limit])
        means, se = np.array([curve.restricted_mean(times[0]) for curve in self.curves]).T
        columns = {"estimate": means, "se": se, **Inference(means, se, math.inf).interval(alpha)}
        notes = [*self._follow_up_notes(times), *self.caveats]
        title = f"Mean time without the event, up to {times[0]:g}:"
        return EstimateTable(pd.DataFrame(columns, self.groups), title, notes)

    @cached_property
    def _logrank(self) -> tuple[Any, ...] | None:
        """The groups' names, and what `curves.logrank` gives; None without groups to compare."""
        observations = self.sample.observations
        rows = observations.rows
        codes, groups = combined(self.model.factors(), rows.n_rows)
        if not 2 <= len(groups) <= MAX_GROUPS:
            return None
        sets = RiskSets.of(rows.response, strata_of(self.blueprint, observations))
        found = curves.logrank(sets, codes, rows.weigh(np.ones(rows.n_rows)))
        return tuple(curve_names(groups)), *found

    def logrank(self) -> HypothesisTest:
        """Test whether the groups have the same curve, within any strata.

        Returns
        -------
        Report
            It has the chi-squared `statistic`, its `df` and its `p_value`.

        Examples
        --------
        >>> import formulae as fm
        >>> trial = fm.datasets.load("veteran")
        >>> fit = fm.kaplan_meier("Surv(time, status) ~ celltype", trial).fit()
        >>> round(fit.logrank().statistic, 2)
        25.4
        """
        if self._logrank is None:
            raise DataError(
                f"The log-rank test compares from 2 to {MAX_GROUPS} groups. Name them after the "
                "`~`, outside strata()."
            )
        names, observed, expected, statistic, df = self._logrank
        rows = zip(names, observed, expected, strict=True)
        lines = [f"{name}: {x:.0f} events, {mean:.1f} expected" for name, x, mean in rows]
        notes = [] if df else ["No event occurred with two groups at risk, so there is no test."]
        title = "Stratified log-rank test" if self.blueprint.formula.parts else "Log-rank test"
        p_value = float(chi2_p_value(statistic, df))
        notes += self.caveats
        return HypothesisTest(title, lines, "Chisq", statistic, p_value, df=df, notes=notes)

    def plot(  # type: ignore[override]
        self, ax: "Axes | None" = None, *, alpha: float = 0.05, at_risk: bool = True
    ) -> "Axes":
        """Draw the curves with their intervals, and a mark wherever a row was censored.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        alpha : float
            The significance level: the intervals have a confidence of `1 - alpha`.
        at_risk : bool
            Whether to write the numbers at risk beneath the ticks.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.kaplan_meier("Surv(time, status) ~ trt", fm.datasets.load("veteran")).fit()
        >>> fit.plot().get_ylabel()
        'Probability of survival'
        """
        frames = [
            pd.DataFrame(
                _limits(x, alpha) | {"censored": np.append(0, x.censored)}, np.append(0, x.times)
            )
            for x in self.curves
        ]
        names = curve_names(self.groups)
        ax = draw_curves(names, frames, ax)
        if at_risk:
            ticks = ax.get_xticks()
            ticks = ticks[(ticks >= 0) & (ticks <= ax.get_xlim()[1])]
            draw_at_risk(ax, names, ticks, np.array([x.at_risk_at(ticks) for x in self.curves]))
        return ax

    def summary_frame(self) -> pd.DataFrame:
        """Each group's rows and events, and its median with a 95% interval."""
        counts = {"n": self.sizes, "events": [int(x.events.sum()) for x in self.curves]}
        medians = self.quantile().frame.rename(columns={"estimate": "median"})
        return pd.DataFrame(counts | {x: own.to_numpy() for x, own in medians.items()}, self.groups)

    def summary_blocks(self) -> list[Block]:
        """The medians, and the log-rank test."""
        frame = self.summary_frame().set_axis(curve_names(self.groups))
        table = frame_table(frame.rename(columns={"lower": "lower 95%", "upper": "upper 95%"}))
        if self._logrank is None:
            return [table]
        return [table, Text([f"Log-rank test: {self.logrank().figures}"])]

    def figures(self) -> dict[str, Any]:
        """The numbers of events and of curves."""
        events = int(sum(curve.events.sum() for curve in self.curves))
        return {"n_events": events, "n_curves": len(self.curves)}

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The value of each row's curve at its own time."""
        whole = self.sample.observations
        factors = self.model.factors() | self.model.strata()
        rows = observations.rows
        codes = combined(factors, whole.rows.n_rows)[0][rows.start : rows.start + rows.n_rows]
        found = np.empty(rows.n_rows)
        for code, own in pd.Series(codes).groupby(codes).indices.items():
            curve = self.curves[code]  # type: ignore[call-overload]
            found[own] = curve.survival[n_passed(curve.times, rows.response[own, -2])]
        return {"survival": found}


def _limits(curve: Curve, alpha: float, places: Any = slice(None)) -> dict[str, Array]:
    with np.errstate(divide="ignore"):
        return from_logarithm(np.log(curve.survival[places]), curve.log_se[places], alpha)
