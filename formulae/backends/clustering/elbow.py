"""The choice of the number of clusters for k-means."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from formulae.arguments import whole_number
from formulae.backends.clustering.kmeans import distinct_rows, kmeans
from formulae.design.inputs import seeded_order
from formulae.design.options import Functions, Hierarchy, Missing
from formulae.errors import DataError
from formulae.numerics import kmeans as partitions
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.threads import threads_for
from formulae.report import Notes, Report, Text, frame_table, progress_bar
from formulae.report.plots.canvas import Figure, footnote
from formulae.report.plots.clusters import elbow_plot

SILHOUETTE_ROWS = 4_000  # a silhouette needs the distance between every pair
GAP_ERRORS = 2  # standard errors by which a gap must exceed that of one cluster
WEAK_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's bound for "no substantial structure"


class Elbow(Report):
    """A table of `wcss`, `explained`, `silhouette`, `gap` and `gap_se` by k, and the `suggested` k.

    `null_gap` is the gap statistic of one cluster. If no gap is clearly larger, 1 is suggested, and
    otherwise the k with the widest mean silhouette.
    """

    def __init__(self, frame: pd.DataFrame, null_gap: float, notes: list[str]) -> None:
        self._notes = notes
        if (frame["gap"] - GAP_ERRORS * frame["gap_se"] > null_gap).any():
            self.suggested = int(frame.index[int(frame["silhouette"].argmax())])
            lines = [f"Suggested k: {self.suggested}, which has the widest mean silhouette."]
            if frame["silhouette"].max() <= WEAK_SILHOUETTE:
                lines.append(f"No silhouette is above {WEAK_SILHOUETTE}: the clusters are weak.")
        else:
            self.suggested = 1
            lines = ["Suggested k: 1. By the gap statistic, no k is clearly better than one."]
        table = frame_table(frame, title="K-means by number of clusters:")
        super().__init__([table, Text(lines), Notes(notes)], frame.copy)

    def plot(self) -> "Figure":
        """The within-cluster sum of squares, the silhouette and the gap against k."""
        return footnote(elbow_plot(self.frame, self.suggested), self._notes)


def elbow(
    formula: str,
    data: Any,
    k: int | Iterable[int] = 10,
    *,
    starts: int | None = None,
    scale: bool = True,
    seed: int = 0,
    progress: bool = True,
    freq_weights: Any = None,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> Elbow:
    """Compare k-means clusterings with different numbers of clusters.

    The gap statistic (Tibshirani, Walther and Hastie, 2001) compares each with the clustering of
    uniform points, and so can tell that there is only one cluster.

    Parameters
    ----------
    formula, data, scale, seed, progress, freq_weights, missing, hierarchy, functions
        As for `kmeans`.
    k : int or iterable of int
        The most clusters to try, or the numbers to try. Those that the rows cannot fill are left
        out.
    starts : int, optional
        The starts for each k: by default a quarter of those of `kmeans`, and at least 10.

    Returns
    -------
    Elbow
        A table, with `frame`, the `suggested` k and `plot()`.

    Examples
    --------
    >>> import formulae as fm
    >>> table = fm.elbow("~ .", fm.datasets.load("USArrests"), k=4)
    >>> table.suggested, table.frame["wcss"].round(1).tolist()
    (2, [196.0, 102.9, 78.3, 56.4])
    """
    wanted = [whole_number("k", count) for count in (k if isinstance(k, Iterable) else [k])]
    rules: dict[str, Any] = {"missing": missing, "hierarchy": hierarchy, "functions": functions}
    model = kmeans(
        formula, data, 1, starts=starts, scale=scale, seed=seed, freq_weights=freq_weights, **rules
    )
    points = model.points()
    seed = model.seed
    points = points[seeded_order(list(points.T), seed)]
    max_k = min(distinct_rows(points, max(wanted, default=1)), len(points) - 1)
    counts = [j for j in range(1, max_k + 1) if j in wanted or not isinstance(k, Iterable)]
    if max(counts, default=0) < 2:
        raise DataError("elbow needs a k of at least 2, and more rows than that which differ.")
    starts = model.starts or max(10, partitions.default_starts(len(points)) // 4)
    bar = progress_bar("Starts", starts * sum(j > 1 for j in counts), enabled=progress)
    with threads_for(points.size), bar as tick:
        centres = {j: partitions.best_centres(points, j, starts, seed, tick) for j in counts}
        found = {j: partitions.lloyd(points, centres[j]).labels_ for j in counts}
        silhouettes = [_silhouette(points, labels) for labels in found.values()]
        expected, se = partitions.null_log_wcss(points, [1, *counts], seed)
    wcss = np.array([partitions.within_squares(points, found[j], j).sum() for j in counts])
    total = np.vdot(points, points)
    with np.errstate(divide="ignore"):  # as many clusters as distinct rows leave nothing
        gap = expected - np.log(np.append(total, wcss))
    columns = {
        "wcss": wcss,
        "explained": (1 - wcss / total).round(12) + 0.0,
        "silhouette": silhouettes,
        "gap": gap[1:],
        "gap_se": se[1:],
    }
    notes = [*model.sample.notes, *model.remarks_on(points)]
    if len(points) > SILHOUETTE_ROWS:
        notes.append(f"Silhouettes are those of about {SILHOUETTE_ROWS:,} random rows.")
    return Elbow(pd.DataFrame(columns, pd.Index(counts, name="k")), gap[0], notes)


def _silhouette(shuffled: Array, labels: IntArray) -> float:
    from sklearn.metrics import silhouette_score

    if labels.max() == 0:
        return np.nan
    # A cluster of a few outliers may have no row among the first ones.
    firsts = np.unique(labels, return_index=True)[1]
    rows = np.union1d(np.arange(min(len(labels), SILHOUETTE_ROWS)), firsts)
    return float(silhouette_score(shuffled[rows], labels[rows]))
