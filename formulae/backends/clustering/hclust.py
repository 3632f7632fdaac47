"""Agglomerative hierarchical clustering."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import scipy

from formulae.arguments import check_choice, whole_number
from formulae.backends.clustering.points import LACKS, ClusterModel
from formulae.design.frames.values import as_series
from formulae.design.inputs import in_memory
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.design.preparation import prepare
from formulae.errors import DataError
from formulae.fits.fit import Fit
from formulae.fits.model import require_at_most
from formulae.fits.offered import default
from formulae.numerics.arrays import Array
from formulae.report import Block, Text, frame_table
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.clusters import dendrogram_plot

Linkage: TypeAlias = Literal["single", "complete", "average", "ward", "centroid"]
Distance: TypeAlias = Literal["euclidean", "manhattan", "correlation"]

MAX_ROWS = 20_000  # their distances take 1.6 GB, and scipy works on a copy
_MERGES_SHOWN = 9


def hclust(
    formula: str,
    data: Any,
    *,
    linkage: Linkage = "complete",
    distance: Distance = "euclidean",
    scale: bool = True,
    weights: None = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "HierarchicalModel":
    """Agglomerative hierarchical clustering. R's `hclust`, for up to 20,000 rows.

    Parameters
    ----------
    formula, data, scale, weights, freq_weights, missing, hierarchy, functions
        As for `kmeans`.
    linkage : {"complete", "single", "average", "ward", "centroid"}
        The distance between two clusters. "ward" is R's "ward.D2".
    distance : {"euclidean", "manhattan", "correlation"}
        That between two rows. "correlation" is 1 less the correlation of their values.

    Returns
    -------
    HierarchicalModel
        Its `fit()` has `cut()`, `heights` and `plot()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.hclust("~ .", fm.datasets.load("USArrests")).fit()
    >>> fit.cut(3).value_counts(sort=False).tolist()
    [8, 11, 31]
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    return HierarchicalModel("hclust", sample, scale, linkage, distance)


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalModel(ClusterModel):
    """A hierarchical clustering that has not been fitted yet."""

    linkage: Linkage
    distance: Distance

    constructor = staticmethod(hclust)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("linkage", self.linkage, get_args(Linkage))
        check_choice("distance", self.distance, get_args(Distance))
        if self.distance != "euclidean" and self.linkage in ("ward", "centroid"):
            raise ValueError(f'{self.linkage} linkage needs Euclidean distances. Use "average".')
        require_at_most(self, MAX_ROWS, "memory", "fm.kmeans")

    def fit(self) -> "HierarchicalFit":
        """Build the tree of merges."""
        points = self.points()
        merges = scipy.cluster.hierarchy.linkage(self._distances(points), self.linkage)
        return HierarchicalFit(self, np.asarray(merges, float), remarks=self.remarks_on(points))

    def _distances(self, points: Array) -> Array:
        if self.distance == "manhattan":
            return scipy.spatial.distance.pdist(points, "cityblock")
        if self.distance == "euclidean":
            return scipy.spatial.distance.pdist(points)
        # Centring the columns changes the rows' correlations, so it comes only with scaling.
        values = points if self.scale else self.inputs.raw(self.sample.observations)
        if (is_flat := np.ptp(values, axis=1) == 0).any():
            row = self.sample.held_frame.label(self.sample.observations.positions[is_flat.argmax()])
            raise DataError(f"Row {row} is the same in every column, so it has no correlations.")
        return scipy.spatial.distance.pdist(values, "correlation")


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalFit(Fit):
    """A tree of clusters. `merges` is scipy's linkage matrix."""

    model: HierarchicalModel
    merges: Array

    public = ("cut", "heights", "merges", "plot")
    lacks = LACKS | {
        "predict": "Its tree holds only the fitted rows: see cut(k), or fm.kmeans for new ones.",
        "labels": "Choose the number of clusters, with cut(k).",
    }

    @property
    def heights(self) -> Array:
        """The distance at which each merge is made, in order."""
        return self.merges[:, 2].copy()

    def cut(self, k: int | None = None, *, height: float | None = None) -> "pd.Series[int]":
        """Each row's cluster when there are `k`, or after the merges up to a `height`.

        Clusters are numbered from 0 in the order of their first rows.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.hclust("~ x", {"x": [0, 1, 10, 11, 30]}, scale=False).fit()
        >>> fit.cut(2).tolist(), fit.cut(height=5).tolist()
        ([0, 0, 0, 0, 1], [0, 0, 1, 1, 2])
        """
        # Steps stand in for heights, which may tie or fall and then do not tell merges apart.
        steps = self.merges.copy()
        steps[:, 2] = np.arange(1, self.nobs)
        made = self.nobs - self._clusters(k, height)
        found = scipy.cluster.hierarchy.fcluster(steps, made + 0.5, "distance")
        return pd.Series(pd.factorize(found)[0], self.sample.observations.index, name="cluster")

    def _clusters(self, k: int | None, height: float | None) -> int:
        if (k is None) == (height is None):
            raise TypeError("Give either k, the number of clusters, or height=.")
        if k is not None:
            if (k := whole_number("k", k)) > self.nobs:
                raise DataError(f"k={k} is more than the {self.nobs} rows.")
            return k
        if height is None or math.isnan(height):
            raise ValueError("height= must be a number, not NaN.")
        below = self.heights <= height
        if not below[: below.sum()].all():
            raise DataError(
                f"A merge below {height:g} follows one above it, as centroid linkage allows, so "
                "this height does not cut the tree. Cut by k instead."
            )
        return self.nobs - int(below.sum())

    @default  # it replaces the plots of residuals, and takes none of their options
    def plot(
        self,
        k: int | None = None,
        *,
        height: float | None = None,
        labels: Any = None,
        leaves: int = 100,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The dendrogram.

        Parameters
        ----------
        k, height : optional
            Colour the clusters of this cut.
        labels : str, array or Series, optional
            The rows' names, such as a column's name; by default the index.
        leaves : int
            The most leaves to draw. A leaf that stands for several rows shows their number.
        ax : Axes, optional
        """
        leaves = whole_number("leaves", leaves, 2)
        clusters = None if k is None and height is None else self.cut(k, height=height).to_numpy()
        names = self._row_names(labels)
        title = f"{self.model.linkage.capitalize()} linkage"
        drawn = dendrogram_plot(self.merges, names, clusters, leaves, title, ax)
        return footnote(drawn, self.caveats)

    def _row_names(self, labels: Any) -> list[Any]:
        observations = self.sample.observations
        if labels is None:
            return observations.index.tolist()
        expression, run = self.blueprint.extra(observations.frame, labels, "labels")
        value = expression.value(run, observations.kept)
        return ["NA" if pd.isna(name) else name for name in as_series(value)]

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        joined = np.empty(2 * self.nobs)
        joined[self.merges[:, :2].astype(int)] = self.merges[:, 2:3]
        order = np.argsort(scipy.cluster.hierarchy.leaves_list(self.merges))
        return {"height": joined[: self.nobs], "order": order}

    def figures(self) -> dict[str, Any]:
        return {"linkage": self.model.linkage, "height": float(self.heights.max())}

    def summary_frame(self) -> pd.DataFrame:
        counts = pd.RangeIndex(2, min(_MERGES_SHOWN + 1, self.nobs) + 1, name="k")
        sizes = [tuple(np.bincount(self.cut(k)).tolist()) for k in counts]
        return pd.DataFrame({"height": self.heights[::-1][: len(counts)], "sizes": sizes}, counts)

    def summary_blocks(self) -> list[Block]:
        lines = [
            f"Cluster method: {self.model.linkage}",
            f"Distance: {self.model.distance.capitalize()}",
            f"Number of objects: {self.nobs}",
        ]
        title = "The last k clusters, and the height of their next merge:"
        return [Text(lines), frame_table(self.summary_frame(), title=title)]
