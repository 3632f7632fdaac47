"""Kaplan-Meier curves for groups of rows, and the log-rank test of their differences."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.survival.table import (
    SurvivalTable,
    check_size,
    checked_times,
    curve_names,
    follow_up_notes,
    from_logarithm,
)
from formulae.arguments import check_share
from formulae.backends.survival.covariance import AutoCovType, chosen_covariance
from formulae.core.covariance import Covariance
from formulae.core.estimates import Inference
from formulae.design.groups import groupings
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.design.survival import (
    Factors,
    combined,
    event_note,
    independent_units,
    strata_of,
    stratum_index,
)
from formulae.errors import DataError, warn
from formulae.fits.fit import Fit
from formulae.fits.model import Model
from formulae.fits.saving.schema import Each, Record
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.distributions import chi2_p_value
from formulae.numerics.survival import curves
from formulae.numerics.survival.curves import RiskTable, n_passed
from formulae.numerics.survival.risk_sets import RiskSets
from formulae.numerics.survival.scores import ScoreClusters
from formulae.report import Block, Text, frame_table
from formulae.report.estimates import EstimateTable
from formulae.report.hypothesis import HypothesisTest
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.survival import draw_at_risk, draw_curves

MAX_GROUPS = 100

_ONLY_CURVES = (
    "It has only curves: see survival(times), and to compare groups logrank(). For coefficients, "
    "a likelihood and predictions, use fm.coxph."
)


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
    """Kaplan-Meier survival curves by group, with the log-rank test. R's `survfit` and `survdiff`.

    Parameters
    ----------
    formula : str
        Its response is ``Surv(time, event)``, or with late entry ``Surv(start, stop, event)``.
        Each combination of its variables' values has a curve, and ``~ 1`` gives one for all.
        ``strata(g)`` splits the curves too, and the log-rank test then compares only within them.
    data, weights, freq_weights, missing, hierarchy, functions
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
    given = weights, missing, hierarchy, functions, freq_weights
    sample = prepare(formula, in_memory(data), *given, takes_parts=("strata",))
    return KaplanMeierModel("kaplan_meier", sample)


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeierModel(Model):
    """Curves that have not been estimated yet."""

    takes_survival = True
    takes_frequencies = True
    takes_parts = ("strata",)

    def __post_init__(self) -> None:
        super().__post_init__()
        formula = self.sample.blueprint.formula
        for node in formula.offsets:
            raise formula.error(node, "kaplan_meier takes no offset.", "Use fm.coxph.")

    def factors(self) -> Factors:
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

    def groups(self) -> tuple[IntArray, "pd.Index[Any]"]:
        """Each row's curve, and the curves' labels."""
        blueprint = self.sample.blueprint
        factors = self.factors()
        if part := blueprint.formula.strata:
            codes = strata_of(blueprint, self.sample.observations)
            factors[part.title] = codes, stratum_index(blueprint)
        return combined(factors, self.sample.rows.n_rows)

    def members(self) -> list[IntArray]:
        """The rows of each curve."""
        codes = self.groups()[0]
        return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

    def samples(self, covariance: Covariance) -> list[tuple[Array, ScoreClusters]]:
        """The response and the independent units of each curve."""
        response = self.sample.observations.rows.response
        codes, weights = independent_units(self.sample, covariance.groups)
        return [(response[own], ScoreClusters(codes[own], weights[own])) for own in self.members()]

    def fit(self, cov_type: AutoCovType = "auto", *, groups: Any = None) -> "KaplanMeierFit":
        """Estimate the curves.

        Parameters
        ----------
        cov_type : {"auto", "nonrobust", "HC0", "cluster"}
            "nonrobust" is Greenwood's formula, which takes weights for counts. "HC0" is R's
            `robust = TRUE`, and as in R the default if any weight is not whole.
        groups : str or array, optional
            The clusters.

        Returns
        -------
        Fit
        """
        covariance, options = chosen_covariance(self.sample, cov_type, groups)
        if groups is not None and len(groupings(self.sample, groups)) > 1:
            raise ValueError("kaplan_meier clusters in one way only. Give groups= one factor.")
        rows = self.sample.observations.rows
        codes, labels = self.groups()
        found = curves.kaplan_meier(rows.response, codes, rows.weigh(np.ones(rows.n_rows)))
        remarks = [event_note(self.sample.blueprint)]
        if covariance.is_robust:
            by = "" if groups is None else ", and allow for the clusters"
            remarks.append(f"Standard errors and the log-rank test are robust{by}.")
            alone = []
            for place, (response, units) in enumerate(self.samples(covariance)):
                variances = found[place].robust_variances(response, units)
                if groups is not None and not np.ptp(units.codes):
                    alone.append(curve_names(labels)[place])
                    variances *= np.nan
                found[place] = replace(found[place], robust=variances)
            if alone:
                remarks.append(f"A curve of a single cluster has no errors: {listing(alone)}.")
                warn(remarks[-1])
        return KaplanMeierFit(
            self,
            tuple(found),
            tuple(labels.names),
            tuple(labels.tolist()),
            np.bincount(codes, rows.frequencies).astype(int),
            options=options,
            remarks=tuple(remarks),
        )


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeierFit(Fit):
    """The `curves` of some groups, which have `levels` of the `variables`, and `sizes` in rows."""

    model: KaplanMeierModel
    curves: tuple[RiskTable, ...]
    variables: tuple[Any, ...]
    levels: tuple[Any, ...]
    sizes: IntArray

    public = ("survival", "median", "quantile", "restricted_mean", "logrank", "plot", "save")
    saved_settings = Record(None)
    saved = Record(
        None,
        *("variables", "levels", "sizes"),
        curves=(
            "curves",
            Each(Record(RiskTable, "times", "at_risk", "events", "censored", "robust")),
        ),
        logrank="_logrank",
    )

    def why_no(self, name: str, protocol: object = None) -> str:
        """The reason for lacking something, with the nearest thing that curves offer."""
        return super().why_no(name, protocol) and _ONLY_CURVES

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
        check_size(len(self.curves), times)
        found = [_limits(x, alpha, n_passed(x.times, times)) for x in self.curves]
        columns = {name: np.array([own[name] for own in found]) for name in found[0]}
        columns["at_risk"] = self._counts([x.at_risk_at(times) for x in self.curves])
        notes = [*self._follow_up_notes(times), *self.caveats]
        return SurvivalTable(self.groups, times, columns, alpha, notes)

    def _counts(self, sums: Any) -> Any:
        """Sums of weights, which are integers if the model has none."""
        return np.array(sums, int if self.blueprint.weights is None else float)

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
        means = np.array([curve.areas(times[0])[0] for curve in self.curves])
        is_robust = self.covariance.is_robust
        samples = self.model.samples(self.covariance) if is_robust else [None] * len(means)
        se = np.array(
            [x.area_se(times[0], own) for x, own in zip(self.curves, samples, strict=True)]
        )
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
        covariance = self.covariance
        units = independent_units(self.sample, covariance.groups) if covariance.is_robust else None
        found = curves.logrank(sets, codes, rows.weigh(np.ones(rows.n_rows)), units)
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
        lines = [
            f"{name}: {round(x, 1):.10g} events, {mean:.1f} expected" for name, x, mean in rows
        ]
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
        return footnote(ax, self.caveats)

    def summary_frame(self) -> pd.DataFrame:
        """Each group's rows and events, and its median with a 95% interval."""
        counts = {"n": self.sizes, "events": self._counts([x.events.sum() for x in self.curves])}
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
        events = self._counts([curve.events.sum() for curve in self.curves]).sum()
        return {"n_events": events, "n_curves": len(self.curves)}

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The value of each row's curve at its own time."""
        times = self.sample.observations.rows.response[:, -2]
        found = np.empty(len(times))
        for curve, own in zip(self.curves, self.model.members(), strict=True):
            found[own] = curve.survival[n_passed(curve.times, times[own])]
        return {"survival": found[observations.rows.start :][: observations.rows.n_rows]}


def _limits(curve: RiskTable, alpha: float, places: Any = slice(None)) -> dict[str, Array]:
    with np.errstate(divide="ignore"):
        return from_logarithm(np.log(curve.survival[places]), curve.log_se[places], alpha)
