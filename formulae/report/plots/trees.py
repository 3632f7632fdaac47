"""The diagram of a decision tree."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulae.report.plots import canvas
from formulae.report.plots.canvas import Axes

_INCHES = (1.15, 0.95)  # for each leaf, and each level of depth
_WIDTH = 18  # characters in a line of a rule


def tree_plot(
    nodes: pd.DataFrame, outcomes: Sequence[str], response: str, ax: "Axes | None"
) -> "Axes":
    """Nodes with their `outcomes`, under the rules that lead to them.

    `nodes` lists parents first, and the children of node `j` are `2j` and `2j + 1`.
    """
    numbers = nodes.index.tolist()
    ends = [number for number in numbers if 2 * number not in nodes.index]
    across = {number: float(place) for place, number in enumerate(ends)}
    for number in reversed(numbers):
        if number not in across:
            across[number] = (across[2 * number] + across[2 * number + 1]) / 2
    deepest = int(nodes["depth"].max())
    size = np.clip(np.multiply(_INCHES, (len(ends), deepest + 1)), (5, 3), 60)
    ax = canvas.axes(ax, (size[0], size[1]))
    style = {"ha": "center", "va": "center", "size": "x-small", "in_layout": False}
    shown = zip(numbers, nodes.to_dict("records"), outcomes, _fills(nodes), strict=True)
    for number, node, outcome, fill in shown:
        x = across[number]
        y = -node["depth"]
        if number > 1:
            ax.plot([across[number // 2], x, x], [y + 1, y + 1, y], c=canvas.GREY, lw=1, zorder=1)
            rule = canvas.literal(_wrapped(node["rule"]))
            blank = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 1}
            ax.text(x, y + 0.53, rule, bbox=blank, **style)  # type: ignore[arg-type]
        more = " ..." if number in ends and not node["leaf"] else ""
        text = canvas.literal(f"{textwrap.fill(outcome, _WIDTH)}\nn = {node['rows']:,}{more}")
        box = {"boxstyle": "round", "facecolor": fill, "edgecolor": canvas.GREY}
        ax.text(x, y, text, color="black", bbox=box, **style)  # type: ignore[arg-type]
    ax.set(xlim=(-0.6, len(ends) - 0.4), ylim=(-deepest - 0.35, 0.35))
    ax.set_axis_off()
    return canvas.label(ax, "", "", f"Tree for {response}")


def _wrapped(rule: str) -> str:
    """A long rule with its condition under its name."""
    lines = [rule] if len(rule) <= _WIDTH else re.split(r" (?=<= |> |= )", rule, maxsplit=1)
    return "\n".join(textwrap.fill(line, _WIDTH + 4, max_lines=2) for line in lines)


def _fills(nodes: pd.DataFrame) -> list[tuple[float, ...]]:
    """Pale colours: a hue for each class, and deeper for a higher probability or mean."""
    from matplotlib.colors import to_rgb

    predicted = nodes["prediction"]
    if "probability" in nodes:
        hues = pd.factorize(predicted)[0]
        depth = nodes["probability"].to_numpy() ** 2
    else:
        hues = np.zeros(len(nodes), int)
        depth = (predicted - predicted.min()).to_numpy() / (np.ptp(predicted) or 1)
    return [
        tuple(1 - (0.05 + 0.45 * share) * (1 - np.array(to_rgb(canvas.colour(int(hue))), float)))
        for hue, share in zip(hues, depth, strict=True)
    ]
