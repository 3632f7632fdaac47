"""k-means clustering."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from formulae.analysis.prediction import Interval
from formulae.analysis.unseen import level_mean
from formulae.backends.clustering.points import LACKS, ClusterModel
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import as_numbers
from formulae.design.inputs import in_memory, seeded_order
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing, Unseen
from formulae.design.preparation import over_new_rows, prepare
from formulae.errors import DataError, NoIntervalError
from formulae.fits.fit import Fit
from formulae.fits.model import settle_counts
from formulae.fits.offered import default
from formulae.messages import counted, listing
from formulae.numerics import kmeans as partitions
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import threads_for
from formulae.report import Block, Text, format_number, frame_table, progress_bar
from formulae.report.plots.canvas import Axes, footnote
from formulae.report.plots.clusters import cluster_plot

_MAX_COLUMNS_SHOWN = 12
_MAX_ROWS_NAMED = 60


def kmeans(
    formula: str,
    data: Any,
    k: int | None = None,
    *,
    init: Any = None,
    starts: int | None = None,
    scale: bool = True,
    seed: int = 0,
    progress: bool = True,
    weights: None = None,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> "KMeansModel":
    """K-means clustering, which minimises the within-cluster sum of squares. R's `kmeans`.

    Parameters
    ----------
    formula : str
        With no response, such as ``"~ Murder + log(Assault)"`` or ``"~ ."``.
    data, freq_weights, missing, hierarchy, functions
        As for `ols`. `weights` are refused.
    k : int
        The number of clusters, unless `init` says it. `elbow` helps to choose.
    init : array or frame, optional
        Centres to start from, one a row, in the data's units: an array with a column for each of
        the formula's, another fit's `centers`, or rows of data. The clusters keep this order.
    starts : int, optional
        The number of random starts: by default 200, falling to 10 on large data.
    scale : bool
        Whether to standardise the columns.
    seed : int
    progress : bool

    Returns
    -------
    KMeansModel
        Its `fit()` has `labels`, `centers`, `predict()` and `plot()`.

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.kmeans("~ .", fm.datasets.load("USArrests"), k=4).fit()
    >>> fit.sizes.tolist(), round(fit.wcss, 2)
    ([16, 13, 13, 8], 56.4)
    """
    sample = prepare(formula, in_memory(data), weights, missing, hierarchy, functions, freq_weights)
    if isinstance(init, str):
        raise TypeError("init= takes centres. For random starts, leave it out.")
    if init is not None:
        is_table = isinstance(init, pd.DataFrame | Mapping) or hasattr(init, "schema")
        init = Frame.of(init) if is_table else np.array(init, float, ndmin=1)
        k = len(init) if k is None else k
    if k is None:
        raise TypeError("kmeans needs k=, or centres as init=. To choose k, see fm.elbow.")
    return KMeansModel("kmeans", sample, scale, k, init, starts, seed, progress)


@dataclass(frozen=True, eq=False, repr=False)
class KMeansModel(ClusterModel):
    """A k-means clustering that has not been fitted yet."""

    k: int
    init: Frame | Array | None
    starts: int | None
    seed: int
    progress: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        settle_counts(self, "k", "seed", optional=["starts"])
        if self.starts is not None and self.init is not None:
            raise ValueError("init= is the one start, so leave out starts=.")

    @property
    def settings(self) -> dict[str, str]:
        given = {} if self.init is None else {"init": "<given>"}
        return {"k": str(self.k)} | self._changed(kmeans) | given

    def fit(self) -> "KMeansFit":
        """Search for the best clusters."""
        points = self.points()
        if (distinct := distinct_rows(points, self.k)) < self.k:
            raise DataError(f"k={self.k} is more than the {counted(distinct, 'distinct row')}.")
        shuffled = points.take(seeded_order(list(points.T), self.seed), axis=0)
        with threads_for(points.size):
            if self.init is None:
                starts = self.starts or partitions.default_starts(len(points))
                with progress_bar("Starts", starts, enabled=self.progress) as tick:
                    centres = partitions.best_centres(shuffled, self.k, starts, self.seed, tick)
                estimator = partitions.lloyd(
                    points, _largest_first(partitions.lloyd(points, centres))
                )
            else:
                centres = partitions.descend(shuffled, self._given_centres())
                estimator = partitions.lloyd(points, centres)
        within = partitions.within_squares(points, estimator.labels_, self.k)
        total = float(np.vdot(points, points))
        return KMeansFit(self, estimator, within, total, remarks=self.remarks_on(points))

    def _given_centres(self) -> Array:
        given = self.init
        names = self.inputs.names
        if isinstance(given, Frame) and all(name in given.keys for name in names):
            if any(given[name].missing is not None for name in names):
                raise DataError("init= has missing values.")
            given = np.column_stack([as_numbers(given[name].value, name) for name in names])
        elif isinstance(given, Frame):
            given = self.inputs.raw(self.sample.blueprint.replay(given))
        assert given is not None
        given = given[:, None] if given.ndim == len(names) == 1 else given
        if given.shape != (self.k, len(names)) or not np.isfinite(given).all():
            raise DataError(
                f"init= needs {counted(self.k, 'complete row')} of {listing(names)}, but has "
                f"{np.isfinite(given).sum()} finite values in shape {given.shape}."
            )
        if distinct_rows(given, self.k) < self.k:
            raise DataError("init= has the same centre twice. Give distinct centres.")
        return self.inputs.standardised(given)


def _largest_first(estimator: Any) -> Array:
    """The centres of a fitted `KMeans`, by the size of their clusters and then by their values."""
    centres: Array = estimator.cluster_centers_
    return centres[np.lexsort((*centres.T[::-1], -np.bincount(estimator.labels_)))]


def distinct_rows(points: Array, enough: int) -> int:
    """The number of distinct rows, or `enough` if there are at least so many."""
    if len(np.unique(points[: 10 * enough], axis=0)) >= enough:
        return enough
    return min(enough, len(np.unique(points, axis=0)))


@dataclass(frozen=True, eq=False, repr=False)
class KMeansFit(Fit):
    """Clusters numbered from 0, the largest first. `estimator` is scikit-learn's `KMeans`.

    `within` has each cluster's sum of squares, and `tss` is the sum around the grand mean.
    """

    model: KMeansModel
    estimator: Any
    within: Array
    tss: float

    public = (
        *("labels", "sizes", "centers", "within", "wcss", "bcss", "tss"),
        *("estimator", "predict", "plot"),
    )
    lacks = LACKS

    @property
    def labels(self) -> "pd.Series[int]":
        """The cluster of each used row."""
        index = self.sample.observations.index
        return pd.Series(self.estimator.labels_.astype(int), index, name="cluster")

    @property
    def sizes(self) -> "pd.Series[int]":
        """The number of rows in each cluster."""
        return pd.Series(np.bincount(self.estimator.labels_), name="size").rename_axis("cluster")

    @property
    def centers(self) -> pd.DataFrame:
        """Each cluster's means, in the data's units."""
        inputs = self.model.inputs
        raw = inputs.raw(self.sample.observations)
        means = partitions.centres_of(raw, self.estimator.labels_, self.model.k)
        return pd.DataFrame(means, self.sizes.index, inputs.names)

    @property
    def wcss(self) -> float:
        """The total within-cluster sum of squares."""
        return float(self.within.sum())

    @property
    def bcss(self) -> float:
        """The between-cluster sum of squares."""
        return max(0.0, self.tss - self.wcss) if self.model.k > 1 else 0.0

    def predict(
        self,
        new: Any = None,
        interval: Interval = None,
        alpha: float = 0.05,
        *,
        kind: str = "response",
        threshold: float | None = None,
        weights: Any = None,
        unseen: Unseen = "raise",
    ) -> Any:
        """The cluster whose centre is nearest to each row of `new`; NaN if an input is missing.

        `unseen` is as for any fit. The other options need a response, and are refused.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.kmeans("~ wt + hp", fm.datasets.load("mtcars"), k=2).fit()
        >>> fit.predict({"wt": [2, 5], "hp": [70, 250]}).tolist()
        [0, 1]
        """
        if interval is not None:
            raise NoIntervalError(f"`kmeans` has no intervals. {self.why_no('interval')}")
        if kind not in ("response", "class") or threshold is not None or weights is not None:
            raise ValueError("`kmeans` predicts labels: leave out kind=, threshold= and weights=.")
        if new is None:
            return self.labels
        return over_new_rows(self.blueprint, new, self._nearest, unseen).rename("cluster")

    @default  # it replaces the plots of residuals, and takes none of their options
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The clusters and their centres; beyond two columns, on two principal components."""
        inputs = self.model.inputs
        labels = self.estimator.labels_
        rows = self.sample.observations
        if len(inputs.names) <= 2:
            shown = inputs.raw(rows)
            names = inputs.names
        else:
            shown, names = _components(self.model.points(), inputs.names)
        centres = partitions.centres_of(shown, labels, self.model.k)
        is_named = self.nobs <= _MAX_ROWS_NAMED and pd.api.types.is_string_dtype(rows.index)
        drawn = cluster_plot(
            shown, labels, centres, names, list(rows.index) if is_named else [], ax
        )
        return footnote(drawn, self.caveats)

    def _distances(self, observations: Observations) -> Array:
        points = self.model.points(observations)
        return scipy.spatial.distance.cdist(points, self.estimator.cluster_centers_)

    def _nearest(self, observations: Observations) -> IntArray:
        squares = level_mean(self, lambda rows: self._distances(rows) ** 2, observations)
        return squares.argmin(axis=1)  # type: ignore[no-any-return]

    def row_figures(self, observations: Observations) -> dict[str, Any]:
        return {"cluster": self.labels.array, "distance": self._distances(observations).min(axis=1)}

    def figures(self) -> dict[str, Any]:
        return {"k": self.model.k, "wcss": self.wcss, "bcss": self.bcss, "tss": self.tss}

    def summary_frame(self) -> pd.DataFrame:
        return pd.concat(
            [self.sizes.to_frame().assign(within_ss=self.within), self.centers], axis=1
        )

    def summary_blocks(self) -> list[Block]:
        sizes = ", ".join(map(str, self.sizes))
        heading = f"K-means clustering with {counted(self.model.k, 'cluster')} of sizes {sizes}"
        within = ", ".join(map(format_number, self.within))
        squares = [
            f"Within cluster sum of squares: {format_number(self.wcss)} ({within})",
            f"between_SS / total_SS = {100 * self.bcss / (self.tss or 1):.1f} %",
        ]
        return [Text([heading]), self._means_table(), Text(squares)]

    def _means_table(self) -> Block:
        centers = self.centers
        title = "Cluster means:"
        if centers.shape[1] > _MAX_COLUMNS_SHOWN:
            between = self.sizes.to_numpy() @ self.estimator.cluster_centers_**2
            title = (
                f"Cluster means of the {_MAX_COLUMNS_SHOWN} columns that differ most "
                f"(centers has all {centers.shape[1]:,}):"
            )
            centers = centers.iloc[:, np.sort(np.argsort(-between)[:_MAX_COLUMNS_SHOWN])]
        return frame_table(centers, title=title)


def _components(points: Array, names: list[str]) -> tuple[Array, list[str]]:
    """The first two principal components, each named with the columns that weigh most in it."""
    from sklearn.decomposition import PCA

    # Constant columns have no variance to share out.
    with threads_for(points.size), np.errstate(invalid="ignore"):
        found = PCA(2, random_state=0).fit(points)
        scores = found.transform(points)
    titles = []
    for place, loadings in enumerate(found.components_):
        sizes = np.abs(loadings)
        leading = [j for j in np.argsort(-sizes)[:3] if sizes[j] > 0.6 * sizes.max()]
        parts = ", ".join(("low " if loadings[j] < 0 else "high ") + names[j] for j in leading)
        share = np.nan_to_num(found.explained_variance_ratio_[place])
        titles.append(f"Component {place + 1} ({share:.0%} of the variance)\n{parts}")
    return scores, titles
