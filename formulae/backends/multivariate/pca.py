"""Principal component analysis."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from formulae.arguments import check_choice, whole_number
from formulae.backends.multivariate.shared import ScatterModel, matrix_table
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing, Unseen
from formulae.design.preparation import over_new_rows, prepare
from formulae.errors import DataError
from formulae.fits.fit import Fit
from formulae.fits.offered import without_coefficients
from formulae.fits.saving.schema import Record
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows
from formulae.numerics.linear.components import Scatter, grouped_moments, principal_axes
from formulae.report import Block
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.clusters import draw_biplot, draw_by_components

_SHOWN = 6  # components whose loadings the summary has
_IMPORTANCE = ["sd", "share", "cumulative"]
_DRAWN = 2_500


def pca(
    formula: str,
    data: Any,
    *,
    components: int | None = None,
    scale: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "PCAModel":
    """Principal component analysis. R's `prcomp`.

    Parameters
    ----------
    formula : str
        With no response, such as `"~ ."`.
    data, freq_weights, missing, hierarchy, functions
        As for `ols`.
    components : int, optional
        How many have loadings and scores; by default, all that have any variance.
    scale : bool
        Whether the columns are standardised, as well as centred.
    weights : str, array or Series, optional
        They weight the rows in every mean and covariance. Only their ratios matter.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.pca("~ wt + hp + disp", fm.datasets.load("mtcars")).fit().variances.round(2).tolist()
    [2.56, 0.35, 0.09]
    """
    sample = prepare(formula, data, weights, missing, hierarchy, functions, freq_weights)
    return PCAModel("pca", sample, components, scale)


@dataclass(frozen=True, eq=False, repr=False)
class ComponentModel(ScatterModel):
    """A model of some `components` of the columns, which are standardised if `scale`."""

    components: int | None
    scale: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("scale", self.scale, (True, False))
        if self.components is not None:
            count = whole_number("components", self.components, 1, len(self.columns))
            object.__setattr__(self, "components", count)


@dataclass(frozen=True, eq=False, repr=False)
class PCAModel(ComponentModel):
    """A principal component analysis that has not been fitted yet."""

    constructor = staticmethod(pca)

    def __post_init__(self) -> None:
        super().__post_init__()
        formula = self.sample.blueprint.formula
        if formula.response is not None:
            advice = "Start the formula with the `~`, or use fm.pcr."
            raise formula.error(formula.response, "`pca` takes no response.", advice)

    def fit(self) -> "PCAFit":
        """Find the components, in one pass over the rows."""
        rows = self.sample.rows.map(lambda rows: replace(rows, response=np.zeros(rows.n_rows)))
        scatter = Scatter.of(grouped_moments(rows, self.columns, 1)[0], self.sample.nobs)
        remarks = self.remarks_on(scatter)
        squares, axes, units = principal_axes(scatter, scale=self.scale)
        if len(squares) < np.count_nonzero(scatter.sd):
            remarks += (f"The columns are collinear, and span {len(squares)} dimensions.",)
        remarks += ("The columns are standardised.",) * self.scale
        spectrum = squares / scatter.divisor()
        axes = axes[:, : self.components]
        return PCAFit(self, spectrum, axes, scatter.mean[:-1], units, remarks=remarks)


@dataclass(frozen=True, eq=False, repr=False)
class PCAFit(Fit):
    """Principal components: the `axes` of the centred columns, over their `units`."""

    model: PCAModel
    spectrum: Array
    axes: Array
    column_means: Array
    units: Array

    public = ("variances", "explained", "loadings", "scores", "predict", "plot", "save")
    lacks = without_coefficients(
        "Principal components have no response, and so no coefficients.",
        effects="See loadings.",
        terms="To judge a column, see loadings.",
    )
    saved_settings = Record(None, "components", "scale")
    saved = Record(None, "spectrum", "axes", "column_means", "units")

    @property
    def variances(self) -> "pd.Series[float]":
        """The variance of each component."""
        return pd.Series(self.spectrum, _names(len(self.spectrum)), name="variance", copy=True)

    @property
    def explained(self) -> "pd.Series[float]":
        """Each component's share of the variance."""
        return self.variances.rename("share") / float(self.spectrum.sum())

    @property
    def loadings(self) -> pd.DataFrame:
        """The weight of each column in each component. The largest in size is positive."""
        return pd.DataFrame(self.axes, self.model.names, _names(self.axes.shape[1]), copy=True)

    @property
    def scores(self) -> Any:
        """The components of each used row."""
        return self.sample.per_row(self.row_figures)

    def predict(self, new: Any = None, *, unseen: Unseen = "raise") -> Any:
        """The scores of new rows; NaN if an input is missing. `unseen` is as for any fit."""
        if new is None:
            return self.scores
        return over_new_rows(self.blueprint, new, self.row_figures, unseen)

    def plot(  # type: ignore[override]
        self, kind: Literal["scree", "biplot"] = "scree", ax: "Axes | None" = None
    ) -> "Axes":
        """The share of variance by component, or the rows and loadings on the first two."""
        check_choice("kind", kind, ("scree", "biplot"))
        if kind == "scree":
            shares = self.explained.set_axis(range(1, len(self.spectrum) + 1))
            return footnote(draw_by_components(ax, shares, "Share of variance"), self.caveats)
        if self.axes.shape[1] < 2:
            raise DataError('A biplot needs two components, and there is one. Use kind="scree".')
        scores = self._scores(self.sample.rows.preview(_DRAWN))
        titles = [f"{name} ({share:.0%})" for name, share in self.explained[:2].items()]
        return footnote(draw_biplot(ax, scores, self.loadings, titles), self.caveats)

    def _scores(self, rows: Rows) -> Array:
        weights = self.axes / self.units[:, None]
        return rows.design.select(self.model.columns) @ weights - self.column_means @ weights

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        """The scores."""
        return dict(zip(_names(self.axes.shape[1]), self._scores(observations.rows).T, strict=True))

    def figures(self) -> dict[str, Any]:
        count = self.axes.shape[1]
        return {"components": count, "explained": self.explained[:count].sum()}

    @property
    def _importance(self) -> Array:
        shares = self.spectrum / self.spectrum.sum()
        return np.column_stack((np.sqrt(self.spectrum), shares, shares.cumsum()))

    def summary_frame(self) -> pd.DataFrame:
        """The importance of each component."""
        return pd.DataFrame(self._importance, _names(len(self.spectrum)), _IMPORTANCE)

    def summary_blocks(self) -> list[Block]:
        """The importance of the components, and the loadings of the first few."""
        names = _names(len(self.spectrum))
        shown = self.axes[:, :_SHOWN].round(4)
        return [
            matrix_table("Importance of components:", names, _IMPORTANCE, self._importance),
            matrix_table("Loadings:", self.model.names, names[: shown.shape[1]], shown),
        ]


def _names(count: int) -> list[str]:
    return [f"PC{k + 1}" for k in range(count)]
