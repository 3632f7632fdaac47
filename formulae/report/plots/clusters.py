"""Plots of clusters and components: the points, the choice of their number, the dendrogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes, Figure

_NAME_SIZE = 6  # points
_SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_MAX_ARROWS = 15


def cluster_plot(
    points: NDArray[Any],
    labels: NDArray[Any],
    centres: NDArray[Any],
    names: Sequence[str],
    rows: Sequence[object],
    ax: "Axes | None",
) -> "Axes":
    """Points of two columns by cluster, with each centre numbered and any `rows` named.

    One column gets a strip for each cluster.
    """
    ax = canvas.axes(ax, (8, 6) if rows else None)
    if len(names) == 1:
        points = np.column_stack((points, labels))
        centres = np.column_stack((centres, range(len(centres))))
        names = [*names, "Cluster"]
        ax.locator_params(axis="y", integer=True)
    for cluster, centre in enumerate(centres):
        colour = canvas.colour(cluster)
        x, y = points[labels == cluster].T
        canvas.scatter(ax, x, y, colour, canvas.marker(cluster))
        disc = {"boxstyle": "circle", "facecolor": colour, "edgecolor": canvas.ink()}
        ax.text(centre[0], centre[1], str(cluster), ha="center", va="center", c="white", bbox=disc)
    if rows:
        _name_rows(ax, points, centres, list(map(canvas.clipped, rows)))
    return canvas.label(ax, names[0], names[1], "Clusters and their centres")


def _name_rows(ax: "Axes", points: NDArray[Any], centres: NDArray[Any], names: list[str]) -> None:
    """Write each name on the side of its point where it covers least of what is there already."""
    from matplotlib.transforms import Bbox

    ax.autoscale_view()
    places, discs = (ax.transData.transform(x) * 72 / ax.figure.dpi for x in (points, centres))
    taken = [Bbox([at - 2, at + 2]) for at in places] + [Bbox([at - 8, at + 8]) for at in discs]
    for point, place, name in zip(points, places, names, strict=True):
        half = np.array([0.3 * len(name), 0.5]) * _NAME_SIZE
        shifts = _SIDES * (half + np.array([4, 3]))
        boxes = [Bbox([place + shift - half, place + shift + half]) for shift in shifts]
        best = int(np.argmin([box.count_overlaps(taken) for box in boxes]))
        taken.append(boxes[best])
        text = ax.annotate(canvas.literal(name), point, shifts[best], textcoords="offset points")
        text.set(size=_NAME_SIZE, alpha=0.8, ha="center", va="center")


def elbow_plot(frame: pd.DataFrame, suggested: int) -> "Figure":
    """The columns `wcss`, `silhouette` and `gap` against k, with a line at the suggested k."""
    figure, panels = canvas.panels(3)
    titles = {
        "wcss": "Within-cluster sum of squares",
        "silhouette": "Mean silhouette",
        "gap": "Gap statistic",
    }
    for ax in panels[1:]:
        ax.sharex(panels[0])
    for ax, (column, title) in zip(panels, titles.items(), strict=True):
        ax.plot(frame.index, frame[column], marker="o", color=canvas.BLUE)
        ax.locator_params(axis="x", integer=True)
        canvas.reference_line(ax, x=suggested)
        canvas.label(ax, f"Number of clusters (suggested: {suggested})", title)
    return figure


def dendrogram_plot(
    merges: NDArray[Any],
    names: Sequence[object],
    clusters: NDArray[Any] | None,
    max_leaves: int,
    title: str,
    ax: "Axes | None",
) -> "Axes":
    """The last merges of a linkage matrix, with the branches of each of the `clusters` coloured."""
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    n = len(names)
    children = merges[:, :2].astype(int).tolist()
    first_drawn = 2 * n - min(n, max_leaves)  # nodes are the n rows, and then the merges
    leaves = []
    waiting = [2 * n - 2]
    while waiting:
        if (node := waiting.pop()) < first_drawn:
            leaves.append(node)
        else:
            waiting += children[node - n][::-1]

    cluster = [None] * n if clusters is None else clusters.tolist()
    for left, right in children:
        cluster.append(cluster[left] if cluster[left] == cluster[right] else None)
    colours = [canvas.ink() if each is None else canvas.colour(each) for each in cluster]

    at = {leaf: (float(place), 0.0) for place, leaf in enumerate(leaves)}
    links = []
    for node in range(first_drawn, 2 * n - 1):
        a, b = (at[child] for child in children[node - n])
        height = merges[node - n, 2]
        at[node] = (a[0] + b[0]) / 2, height
        links.append([a, (a[0], height), (b[0], height), b])

    ax = canvas.axes(ax, (min(40, max(6.4, 0.16 * len(leaves))), 4.8))
    ax.add_collection(LineCollection(links, colors=colours[first_drawn:], linewidths=1.2))
    shown = [names[j] if j < n else f"({merges[j - n, 3]:.0f} rows)" for j in leaves]
    ax.set_xticks(range(len(leaves)), map(canvas.literal, shown), rotation=90, fontsize="x-small")
    for text, leaf in zip(ax.get_xticklabels(), leaves, strict=True):
        text.set_color(colours[leaf])
    ax.tick_params(axis="x", length=0)
    ax.set(xlim=(-1, len(leaves)), ylim=(0, 1.05 * merges[:, 2].max() or 1))
    if clusters is not None and clusters.max() < len(canvas.PALETTE):
        numbers = range(clusters.max() + 1)
        keys = [Line2D([], [], color=canvas.colour(number)) for number in numbers]
        canvas.legend(ax, keys, numbers, "Cluster", outside=True)
    return canvas.label(ax, "", "Height", title)


def draw_by_components(
    ax: "Axes | None", values: "pd.Series[float]", label: str, chosen: int | None = None
) -> "Axes":
    """Values against the number of components, with a line at any that was `chosen`."""
    ax = canvas.axes(ax)
    ax.plot(values.index, values, color=canvas.BLUE, marker="o")
    ax.locator_params(axis="x", integer=True)
    canvas.reference_line(ax, x=chosen)
    return canvas.label(ax, "Components", label)


def draw_biplot(
    ax: "Axes | None", scores: NDArray[np.float64], loadings: pd.DataFrame, titles: Sequence[str]
) -> "Axes":
    """The rows on two components, and the longest loadings as arrows stretched to match them."""
    ax = canvas.axes(ax)
    canvas.scatter(ax, scores[:, 0], scores[:, 1], canvas.GREY)
    tips = loadings.to_numpy()[:, :2]
    longest = np.argsort(-np.hypot(*tips.T))[:_MAX_ARROWS]
    room = np.abs(scores[:, :2]).max(axis=0) / np.abs(tips).max(axis=0)
    tips = tips[longest] * 0.8 * room.min()
    for tip in tips:
        ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": canvas.VERMILION})
    ax.update_datalim(tips)
    ax.autoscale_view()
    canvas.name_points(ax, tips[:, 0], tips[:, 1], list(loadings.index[longest]))
    return canvas.label(ax, *titles)
