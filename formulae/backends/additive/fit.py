"""A fitted generalised additive model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis import coefficients
from formulae.analysis.anova.additive import family_lines
from formulae.analysis.model_based import model_based
from formulae.analysis.plots import diagnostics
from formulae.arguments import check_choice
from formulae.backends.additive import effects
from formulae.backends.additive.terms import SmoothComponent, curves_of
from formulae.backends.glm.family_fit import FAMILY_KEYS, FAMILY_SETTINGS, FamilyFit
from formulae.design.observations import Observations
from formulae.fits.saving.schema import Each, Inline, Record
from formulae.numerics.arrays import Array
from formulae.report import Block, Table, Text, anova_table, format_number
from formulae.report.plots.canvas import Axes, draw, footnote

_PATTERN_P_VALUE = 1e-3
_PATTERN_SHARE = 0.01


@dataclass(frozen=True)
class SmoothFigures:
    """What a fit says of one curve or surface: see `GAMFit.smooths`."""

    label: str
    edf: float
    ref_df: float
    statistic: float
    p_value: float
    max_edf: int
    pattern: float
    pattern_p_value: float

    @property
    def needs_larger_k(self) -> bool:
        """Whether the residuals' pattern is both real and large enough to matter."""
        return self.pattern_p_value < _PATTERN_P_VALUE and self.pattern > _PATTERN_SHARE


@dataclass(frozen=True)
class Overall:
    """The figures of the whole fit. `charged_df` adds to `edf` for having chosen the smoothness."""

    deviance: float
    dispersion: float
    rsquared_adj: float
    edf: float
    ref_df: float
    charged_df: float
    converged: bool
    iterations: int


_SMOOTH = Record(
    SmoothFigures,
    *("label", "edf", "ref_df", "statistic", "p_value", "max_edf", "pattern", "pattern_p_value"),
)
_OVERALL = Record(
    Overall,
    *("deviance", "dispersion", "rsquared_adj", "edf", "ref_df", "converged", "iterations"),
    aic_df="charged_df",
)


@dataclass(frozen=True, eq=False, repr=False)
class GAMFit(FamilyFit):
    """A generalised additive fit.

    A smooth's coefficients are its heights at its knots, and the covariance is the Bayesian one.
    `theta` is that of a negative binomial family.
    """

    overall: Overall
    by_smooth: tuple[SmoothFigures, ...]
    theta: float | None = field()

    public = ("edf", "smooths", "partial_effect", "rsquared_adj", "theta")
    saved_settings = FAMILY_SETTINGS
    saved = FAMILY_KEYS.extended(
        "theta", Inline("overall", _OVERALL), smooths=("by_smooth", Each(_SMOOTH))
    )
    is_penalised = True

    @property
    def edf(self) -> "pd.Series[float]":
        """The effective degrees of freedom of each smooth: 1 for a straight line."""
        return pd.Series({each.label: each.edf for each in self.by_smooth}, dtype=float)

    @property
    def smooths(self) -> pd.DataFrame:
        """A row for each smooth, or for each level of its `by`.

        `statistic` and `p_value` test that it is zero, on `ref_df`: by F where the dispersion is
        estimated, and else by chi-squared. `max_edf` is the most that its `k` allows. `pattern`
        is the share of the residual variance that lies along it, with its `pattern_p_value`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.gam("wage ~ s(age) + education", fm.datasets.load("Wage")).fit()
        >>> fit.smooths[["edf", "ref_df", "statistic", "max_edf"]].round(1)
                edf  ref_df  statistic  max_edf
        s(age)  5.0     6.1       37.1        9
        """
        names = list(SmoothFigures.__dataclass_fields__)
        rows = [[getattr(each, name) for name in names] for each in self.by_smooth]
        return pd.DataFrame(rows, columns=names).set_index("label").rename_axis(None)

    @property
    def converged(self) -> bool:
        """Whether the coefficients and the smoothness settled at finite values."""
        return self.overall.converged

    @property
    def iterations(self) -> int:
        """The number of rounds of the search for the smoothness."""
        return self.overall.iterations

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a perfect fit, times the dispersion."""
        return self.overall.deviance

    @property
    def rsquared_adj(self) -> float:
        """The share of the response's variance that the model explains, charged for its edf."""
        return self.overall.rsquared_adj

    @property
    def dispersion(self) -> float:
        """The estimate of the dispersion, or 1 where the family fixes it."""
        return self.overall.dispersion

    @property
    def df_resid(self) -> float:
        """The number of rows less the model's effective degrees of freedom."""
        return self.nobs - self.overall.edf

    @property
    def df_model(self) -> float:
        """The model's effective degrees of freedom, besides the constant."""
        return self.overall.edf - self.blueprint.formula.intercept

    @property
    def df_tested(self) -> float:
        """What a test of deviances counts besides the constant: more than the edf, as in mgcv."""
        return (
            self.overall.ref_df
            + self.overall.charged_df
            - self.overall.edf
            - self.blueprint.formula.intercept
        )

    @property
    def n_parameters(self) -> float:
        """The edf with an allowance for choosing the smoothness, and any dispersion or theta."""
        return self.overall.charged_df + (self.family.has_dispersion or self.theta is not None)

    @property
    def notes(self) -> list[str]:
        """The sentences that end the summary."""
        pairs = zip(self._curves.values(), self.by_smooth, strict=True)
        advice = [_k_note(curve, own) for curve, own in pairs if own.needs_larger_k]
        return [*super().notes, *advice]

    def partial_effect(self, smooth: str, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """One smooth's part of the linear predictor; under a numeric `by`, for each unit of it.

        Parameters
        ----------
        smooth : str
            Its label, as in `edf`.
        at : array, or dict or frame of the smooth's arguments, optional
            By default, a grid over the range of the knots.
        alpha : float
            The significance level, on average along the smooth.

        Returns
        -------
        DataFrame of `effect`, `se`, `lower` and `upper`, indexed by the arguments

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.gam("wage ~ s(age) + education", fm.datasets.load("Wage")).fit()
        >>> fit.partial_effect("s(age)", [25, 50])["effect"].round().tolist()
        [-20.0, 6.0]
        """
        check_choice("smooth", smooth, self._curves)
        return effects.partial_effect(self._curves[smooth], self.estimates, at, alpha)

    def plot(
        self,
        which: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        extremes: int = 3,
        ax: "Axes | None" = None,
    ) -> Any:
        """The partial effect of each smooth, on the scale of the linear predictor.

        Parameters
        ----------
        which : str or sequence of str, optional
            Labels of smooths, as in `edf`; by default all. Or else the panels of a linear fit's
            `plot`, such as "residuals" and "qq".
        alpha : float
            The significance level, on average along its curve.
        extremes : int
            How many rows to name in a panel of residuals.
        ax : matplotlib Axes, optional
            Where to draw a single panel.

        Returns
        -------
        Figure, or Axes for a single panel

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.gam("wage ~ s(age) + education", fm.datasets.load("Wage")).fit()
        >>> fit.plot().get_xlabel()
        'age'
        """
        curves = self._curves
        edf = self.edf
        names = list(curves if which is None else [which] if isinstance(which, str) else which)
        if plain := [name for name in names if name in self.terms and "(" not in name]:
            raise ValueError(f'`{plain[0]}` is not a smooth. Use plot_effect("{plain[0]}").')
        if not any("(" in name for name in names):
            return diagnostics.plot(self, which, extremes=extremes, ax=ax)
        for name in names:
            check_choice("which", name, curves)
        panels = [
            effects.panel(curves[x], edf[x], self.estimates, self.sample, alpha) for x in names
        ]
        drawn = draw(panels, ax, f'which="{names[0]}"')
        if len(names) > 1:
            effects.share_scale([curves[name] for name in names], drawn.axes)
        return footnote(drawn, self.caveats)

    def smooth_table(self) -> Table:
        """The table of the smooths' tests, as mgcv prints it."""
        own = self.by_smooth
        heading = "F" if self.family.has_dispersion else "Chisq"
        columns = {
            "edf": [round(each.edf, 3) for each in own],
            "Ref.df": [round(each.ref_df, 3) for each in own],
            heading: [round(each.statistic, 3) for each in own],
            f"Pr(>{heading})": [each.p_value for each in own],
        }
        title = "Approximate significance of smooth terms:"
        return anova_table([each.label for each in own], columns, title=title)

    @cached_property
    def _curves(self) -> dict[str, SmoothComponent]:
        return {curve.label: curve for curve in curves_of(self.blueprint)}

    @property
    def unscaled_root(self) -> Array:
        """A root of the Bayesian covariance at a dispersion of 1, for the centred columns."""
        return model_based(self).centred_estimates.root

    def _unknown(self, observations: Observations) -> Array:
        """NaN on rows that are in none of the levels of some smooth's `by`, and else zero."""
        marks = np.zeros(observations.rows.n_rows)
        for curve in self._curves.values():
            if curve.smooth.levels is not None and curve.level == 0:
                marks[~observations.values[curve.node.text].any(axis=1)] = np.nan
        return marks

    def linear_predictor(self, observations: Observations) -> Array:
        """Each row's prediction on the scale of the link."""
        return super().linear_predictor(observations) + self._unknown(observations)

    def figures(self) -> dict[str, Any]:
        names = ("rsquared_adj", "deviance_explained", "dispersion")
        return {name: getattr(self, name) for name in names} | super().figures()

    def summary_blocks(self) -> list[Block]:
        plain = np.ones(len(self.estimates.coef), bool)
        for curve in self._curves.values():
            plain[curve.columns] = False
        tables = [self.smooth_table()] if self.by_smooth else []
        if plain.any():
            tables.insert(0, coefficients.table(self.estimates, "Parametric coefficients:", plain))
        if len(tables) == 2 and tables[1].footer:
            tables[0] = replace(tables[0], footer="")
        lines = [
            f"R-sq.(adj) = {format_number(self.rsquared_adj, 3)},  "
            f"Deviance explained = {format_number(100 * self.deviance_explained, 3)}%",
            f"Scale est. = {format_number(self.dispersion, 5)},  "
            f"AIC = {format_number(self.aic, 5)},  n = {self.nobs}",
        ]
        return [family_lines(self), *tables, Text(lines)]


def _k_note(curve: SmoothComponent, figures: SmoothFigures) -> str:
    if (df := curve.smooth.df) is not None:
        return (
            f"df={df:g} looks too small for {curve.label}: a pattern along it holds "
            f"{figures.pattern:.0%} of the residual variance. Raise df, or leave it out."
        )
    doubled = [2 * len(axis.knots) for axis in curve.axes]
    return (
        f"k looks too small for {curve.label}: a pattern along it holds {figures.pattern:.0%} of "
        f"the residual variance, and its edf is {figures.edf:.1f} of at most {figures.max_edf}. "
        f"Try k={doubled[0] if len(set(doubled)) == 1 else doubled}."
    )
