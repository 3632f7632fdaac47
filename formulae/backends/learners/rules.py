"""A tree's nodes as rules, in the data's units and level names."""

import math
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.learners.model import LearnerModel
from formulae.design.contrasts import labels
from formulae.errors import listing
from formulae.numerics.arrays import IntArray
from formulae.report import Text, format_number

_MOST_LEVELS_NAMED = 12
_TIME_UNITS = ((400, "h"), (4, "min"), (0.05, "s"), (0, "ms"))  # by a column's spread, in days


def nodes(
    model: LearnerModel, tree: Any, ranks: dict[int, IntArray], most_depth: int | None
) -> pd.DataFrame:
    """A row for each node, parents first. `ranks` are those of each factor column's codes."""
    found, values = {}, tree.value[:, 0]
    # Each entry: the node, its number, its rule and threshold, and the codes that can reach it.
    waiting = [(0, 1, "root", math.nan, {j: np.arange(1, len(r)) for j, r in ranks.items()})]
    while waiting:
        node, number, rule, threshold, codes = waiting.pop()
        depth, is_leaf = number.bit_length() - 1, bool(tree.children_left[node] < 0)
        place = {"depth": depth, "rule": rule, "threshold": threshold}
        rows = int(tree.n_node_samples[node])
        found[number] = place | {"rows": rows, **_outcome(model, values[node]), "leaf": is_leaf}
        if is_leaf or depth == most_depth:
            continue
        column, cut = tree.feature[node], tree.threshold[node]
        for side, child in ((1, tree.children_right[node]), (0, tree.children_left[node])):
            if column in ranks:
                own = codes[column][(ranks[column][codes[column]] > cut) == side]
                step = _level_rule(model, column, own), math.nan, codes | {column: own}
            else:
                step = *_number_rule(model, column, cut, ">" if side else "<="), codes
            waiting.append((child, 2 * number + side, *step))
    return pd.DataFrame(list(found.values()), pd.Index(list(found), name="node"))


def _outcome(model: LearnerModel, value: Any) -> dict[str, Any]:
    if levels := model.response.levels:
        return {"prediction": levels[value.argmax()], "probability": value.max()}
    center, scale = model.response_units
    return {"prediction": center + scale * value[0]}


def _level_rule(model: LearnerModel, column: int, codes: IntArray) -> str:
    variable = model.inputs.columns[column].variable
    assert variable is not None
    assert variable.levels is not None
    names = labels([variable.levels[code - 1] for code in codes])
    return f"{variable.label} = {listing(names, _MOST_LEVELS_NAMED, last='or')}"


def _number_rule(model: LearnerModel, column: int, cut: float, sign: str) -> tuple[str, float]:
    inputs, frame = model.inputs, model.sample.held_frame
    name, scale = inputs.columns[column].name, inputs.scale[column]
    threshold = float(inputs.center[column] + scale * cut)
    source = name.strip("`")
    if source in frame and isinstance(times := frame[source].value, pd.Series):
        start = pd.Timestamp(0, unit="s", tz=times.dt.tz) if times.dtype.kind == "M" else None
        unit = next(unit for least, unit in _TIME_UNITS if scale > least)
        span = pd.Timedelta(days=threshold).round(unit)
        return f"{name} {sign} {labels([span if start is None else start + span])[0]}", threshold
    # Digits follow the column's spread and not its size, so that epoch seconds keep theirs.
    decimals = 4 - math.floor(math.log10(scale * max(1, abs(cut) / 10)))
    return f"{name} {sign} {round(threshold, decimals) + 0.0:.15g}", threshold


def outcomes(table: pd.DataFrame) -> list[str]:
    """Each node's prediction, as text."""
    if "probability" in table:
        pairs = zip(labels(table["prediction"].tolist()), table["probability"], strict=True)
        return [f"{label} ({share:.0%})" for label, share in pairs]
    means = table["prediction"]
    spread = float(means.max() - means.min())
    shared = math.floor(math.log10(max(1, means.abs().max() / spread))) if spread else 0
    return [format_number(mean, min(15, 4 + shared)) for mean in means]


def printed(table: pd.DataFrame) -> Text:
    """The nodes as indented lines, in the manner of rpart."""
    is_cut_off = ~table["leaf"] & (table["depth"] == table["depth"].max())
    marks = np.where(table["leaf"], " *", np.where(is_cut_off, " ...", ""))
    cells = table.index, table["depth"], table["rule"], table["rows"], outcomes(table), marks
    lines = [
        f"{'  ' * depth}{number}) {rule}  {rows}  {outcome}{mark}"
        for number, depth, rule, rows, outcome, mark in zip(*cells, strict=True)
    ]
    more = ", and ... splits that rules() shows" if is_cut_off.any() else ""
    outcome = "class" if "probability" in table else "mean"
    title = f"Rules (node, split, rows, {outcome}; * marks a leaf{more}):"
    return Text(lines, title, preformatted=True)
