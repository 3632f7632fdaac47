"""The numbers behind `fit.plot()`: R's panels for `lm` and `glm`, and some for classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from formulae.analysis.checks.responses import count_frequencies, quantile_residuals
from formulae.analysis.classification import confusion_matrix
from formulae.analysis.judged import Judged, probabilities
from formulae.analysis.plots.calibration import calibration_panel
from formulae.analysis.plots.outcomes import (
    class_name,
    classes_of,
    family_of,
    observed,
    on_repeated_rows,
    response_name,
)
from formulae.analysis.prediction import fitted_and_resid
from formulae.arguments import check_choice, whole_number
from formulae.core.protocols import (
    Classifier,
    CountModel,
    HasDistribution,
    HasEstimates,
    Predictive,
    supplies,
)
from formulae.numerics.arrays import Array
from formulae.numerics.glm.families import Family
from formulae.numerics.local.lowess import lowess
from formulae.report.plots.canvas import Axes, Panel, draw, footnote
from formulae.report.plots.residuals import (
    Calibration,
    ClassHistograms,
    Confusion,
    Rootogram,
    ScatterPanel,
)
from formulae.report.plots.selection import mark_out_of_sample

_PROBABILITY_EDGES = np.linspace(0, 1, 21)


def plot(
    fit: Predictive,
    which: str | Sequence[str] | None = None,
    *,
    extremes: int = 3,
    ax: "Axes | None" = None,
) -> Any:
    """Panels that show how well the model suits its rows, with the extreme rows named.

    Parameters
    ----------
    which : str or sequence of str, optional
        A fit with leverages shows R's "residuals", "qq", "scale" and "leverage", and also has
        "cooks". Other regressions show "observed" in place of "leverage". Other classifiers
        show "calibration", "separation" and "confusion", which every classifier has.
        A model of counts also has "rootogram".
    extremes : int
        How many rows to name in each panel.
    ax : matplotlib Axes, optional
        Where to draw a single panel.

    Returns
    -------
    Figure, or Axes for a single panel

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ wt + hp", fm.datasets.load("mtcars")).fit()
    >>> [ax.get_title() for ax in fit.plot().axes]
    ['Residuals vs fitted', 'Normal Q-Q', 'Scale-location', 'Residuals vs leverage']
    """
    fit = on_repeated_rows(fit, "plot")
    available = DiagnosticPanels(
        fit, fit.sample.observations.index, whole_number("extremes", extremes, 0, 100)
    )
    names = available.usual if which is None else [which] if isinstance(which, str) else list(which)
    for name in names or [""]:
        check_choice("which", name, available.panels)
    drawn = draw([available.panels[name]() for name in names], ax, f'which="{names[0]}"')
    return footnote(mark_out_of_sample(drawn) if fit.is_validated else drawn, fit.caveats)


def extreme_rows(values: Array, index: "pd.Index[Any]", count: int) -> dict[int, object]:
    """The labels of the rows whose values are furthest from zero, by position."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    largest = np.argpartition(-sizes, min(count, len(sizes) - 1))[:count].tolist()
    return {row: index[row] for row in largest if sizes[row] > 0}


@dataclass(frozen=True, eq=False)
class DiagnosticPanels:
    """A fit's panels, in each of which the `extremes` most extreme rows are named by `index`."""

    fit: Predictive
    index: "pd.Index[Any]"
    extremes: int

    @cached_property
    def rows(self) -> pd.DataFrame:
        """What the fit says of each row."""
        observations = self.fit.sample.observations
        if not self.fit.is_validated:
            return pd.DataFrame(self.fit.row_figures(observations))
        # A learner can follow its own rows so closely that their residuals show nothing.
        return pd.DataFrame(fitted_and_resid(observations.rows, self.fit.judged_mean()))

    @cached_property
    def has_leverage(self) -> bool:
        """Whether the fit measures its rows' influence."""
        return {"leverage", "std_resid", "cooks_d"} <= set(self.rows.columns)

    @cached_property
    def family(self) -> Family | None:
        """The family of a fit by likelihood; None where that would be plain least squares."""
        return family_of(self.fit)

    @property
    def usual(self) -> list[str]:
        """The panels shown by default."""
        if self.has_leverage:
            return ["residuals", "qq", "scale", "leverage"]
        if classes_of(self.fit):
            return ["calibration", "separation", "confusion"]
        return ["residuals", "qq", "scale", "observed"]

    @cached_property
    def panels(self) -> dict[str, Callable[[], Panel]]:
        """The panels that this fit can show."""
        panels: list[Callable[[], Panel]] = []
        if self.has_leverage or not classes_of(self.fit):
            panels += [self.residuals, self.qq, self.scale, self.observed]
        if self.has_leverage:
            panels += [self.leverage, self.cooks]
        if classes_of(self.fit):
            panels += [self.calibration, self.separation, self.confusion]
        if supplies(self.fit, CountModel):
            panels.append(self.rootogram)
        return {panel.__name__: panel for panel in panels}

    def _column(self, name: str) -> Array:
        return self.rows[name].to_numpy(float)

    @cached_property
    def _along(self) -> tuple[Array, str]:
        """What residuals are plotted against. As in R, it is a GLM's linear predictor."""
        fitted = self._column("fitted")
        if self.family is None or self.family.link.name == "identity":
            return fitted, "Fitted values"
        link = self.family.link
        with np.errstate(all="ignore"):
            return link.predictor(fitted), f"Fitted values, {link.name} scale"

    @cached_property
    def _pearson(self) -> Array:
        """The residuals, each over its own standard deviation, up to a common factor."""
        y, weights = observed(self.fit)
        fitted = self._column("fitted")
        variance = 1 if self.family is None else self.family.variance(fitted)
        with np.errstate(all="ignore"):
            return (y - fitted) * np.sqrt(weights / variance)

    @cached_property
    def _standardised(self) -> tuple[Array, str]:
        """Residuals with a variance of one."""
        if supplies(self.fit, HasDistribution):
            return quantile_residuals(self.fit, self.fit.sample.observations), "Quantile residuals"
        if self.has_leverage and self.family is None:
            return self._column("std_resid"), "Standardised residuals"
        name = "residuals" if self.family is None else "Pearson residuals"
        spread = self._pearson**2
        with np.errstate(all="ignore"):
            if not self.has_leverage:
                return self._pearson / np.sqrt(spread[np.isfinite(spread)].mean()), f"Scaled {name}"
            dispersion = self.fit.dispersion if supplies(self.fit, HasEstimates) else 1
            variance = dispersion * (1 - self._column("leverage"))
            return self._pearson / np.sqrt(np.where(variance > 0, variance, np.nan)), f"Std. {name}"

    def _names(self, sizes: Array) -> dict[int, object]:
        return extreme_rows(sizes, self.index, self.extremes)

    def _smooth(self, x: Array, y: Array) -> tuple[Array, Array]:
        # Rare events have large residuals, which a robust smooth would wrongly discount.
        return lowess(x, y, iterations=3 if self.family is None else 0)

    def residuals(self) -> ScatterPanel:
        """Residuals against fitted values: a bend shows a missing term."""
        x, along = self._along
        y = self._column("resid") if self.family is None else self._pearson
        name = "Residuals" if self.family is None else "Pearson residuals"
        if supplies(self.fit, HasDistribution):
            y, name = self._standardised
        smooth = self._smooth(x, y)
        return ScatterPanel(
            "Residuals vs fitted", along, name, x, y, self._names(y), smooth, (0, 0)
        )

    def qq(self) -> ScatterPanel:
        """Sorted residuals against normal quantiles; for a GLM, half-normal ones, as in R."""
        resid, name = self._standardised
        halved = self.family is not None and self.has_leverage
        if halved:
            resid = np.abs(self._column("std_resid"))
            name = "|Std. deviance residuals|"
        order = np.argsort(resid)
        order = order[np.isfinite(resid[order])]
        y = resid[order]
        shift = 3 / 8 if len(order) <= 10 else 1 / 2

        def quantiles(shares: Array) -> Array:
            return scipy.special.ndtri((1 + shares) / 2 if halved else shares)

        x = quantiles((np.arange(1, len(y) + 1) - shift) / (len(y) + 1 - 2 * shift))
        line = None
        quartiles = np.array([0.25, 0.75])
        if len(y):
            slope, intercept = np.polyfit(quantiles(quartiles), np.quantile(y, quartiles), 1)
            line = (intercept, slope)
        named = self._names(resid)
        places = np.flatnonzero(np.isin(order, list(named))).tolist()
        names = {place: named[order[place]] for place in places}
        title = "Half-normal Q-Q" if halved else "Normal Q-Q"
        return ScatterPanel(title, "Theoretical quantiles", name, x, y, names, reference=line)

    def scale(self) -> ScatterPanel:
        """The residuals' size against fitted values: a slope shows unequal variance."""
        x, along = self._along
        resid, name = self._standardised
        y = np.sqrt(np.abs(resid))
        return ScatterPanel(
            "Scale-location", along, f"√|{name}|", x, y, self._names(y), self._smooth(x, y)
        )

    def leverage(self) -> ScatterPanel:
        """Residuals against leverage: rows beyond Cook's contours sway the fit."""
        x = self._column("leverage")
        y, name = self._standardised
        names = self._names(self._column("cooks_d"))
        rank = float(np.nansum(x))
        smooth = self._smooth(x.round(12), y)  # a balanced design's differ only by rounding
        return ScatterPanel(
            "Residuals vs leverage", "Leverage", name, x, y, names, smooth, (0, 0), rank
        )

    def cooks(self) -> ScatterPanel:
        """Each row's Cook's distance."""
        y = self._column("cooks_d")
        x = np.arange(len(y), dtype=float)
        return ScatterPanel(
            "Cook's distance", "Row position", "Cook's distance", x, y, self._names(y)
        )

    def observed(self) -> ScatterPanel:
        """The response against its fitted values."""
        x = self._column("fitted")
        y = observed(self.fit)[0]
        name = response_name(self.fit)
        names = self._names(y - x)
        return ScatterPanel(
            "Observed vs fitted", "Fitted values", name, x, y, names, reference=(0, 1)
        )

    @cached_property
    def _by_class(self) -> list[tuple[Array, ...]]:
        """For each class, the rows' probabilities of it, their shares of it, and their weights."""
        found = probabilities(self.fit.judged_mean())
        known = np.isfinite(found[:, 0])
        return [
            (probability[known], *(each[known] for each in observed(self.fit, event)))
            for event, probability in enumerate(found.T)
        ]

    def rootogram(self) -> Rootogram:
        """Whether each count occurs as often as the fit says."""
        assert supplies(self.fit, CountModel)
        return Rootogram(response_name(self.fit), *count_frequencies(self.fit))

    def calibration(self) -> Calibration:
        """Whether events happen as often as the fit says."""
        return calibration_panel(Judged.of(self.fit), 0.05)

    def separation(self) -> ClassHistograms:
        """How far apart the fit puts the classes."""
        classes = classes_of(self.fit)
        shares = []
        two = len(classes) == 2
        for probability, share, weights in self._by_class:
            along = self._by_class[1][0] if two else probability
            counts = np.histogram(
                along, len(_PROBABILITY_EDGES) - 1, (0, 1), weights=share * weights
            )
            shares.append(counts[0] / (counts[0].sum() or 1))
        event = class_name(self.fit, classes[1]) if two else "the observed class"
        return ClassHistograms(
            f"Predicted probability of {event}", classes, _PROBABILITY_EDGES, shares
        )

    def confusion(self) -> Confusion:
        """Which classes the fit mistakes for which."""
        assert supplies(self.fit, Classifier)
        return Confusion(confusion_matrix(self.fit))
