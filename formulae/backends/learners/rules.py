"""A tree's nodes as rules, in the data's units and level names."""

import math
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.learners.model import LearnerModel
from formulae.backends.learners.pruning import RankedTree
from formulae.backends.learners.scaling import Ranks
from formulae.design.frames.contrasts import labels
from formulae.messages import listing
from formulae.numerics.arrays import BoolArray, IntArray
from formulae.report import Text, format_number

_MAX_LEVELS_NAMED = 12
_TIME_UNITS = ((1, "h"), (1 / 60, "min"), (1 / 3600, "s"), (0, "ms"))  # by the gap split, in days


def nodes(model: LearnerModel, learner: RankedTree, max_depth: int | None) -> pd.DataFrame:
    """A row for each node of the pruned tree, parents first."""
    tree = learner.estimator.tree_
    ranks = learner.ranks
    found = {}
    values = tree.value[:, 0]
    # Each entry: the node, its number, its rule and threshold, and the codes that can reach it.
    # Code 0 stands for a missing value, in a number's column too.
    every_code = {
        j: np.arange(0 if has_missing else 1, len(ranks[j]) if j in ranks else 1)
        for j, has_missing in enumerate(_columns_with_missing(model))
    }
    stack = [(0, 1, "root", math.nan, every_code)]
    while stack:
        node, number, rule, threshold, codes = stack.pop()
        depth = number.bit_length() - 1
        left = tree.children_left[node]
        is_leaf = bool(left < 0 or learner.stops[left] != left)
        place = {"depth": depth, "rule": rule, "threshold": threshold}
        rows = int(tree.n_node_samples[node])
        found[number] = place | {"rows": rows, **_outcome(model, values[node]), "leaf": is_leaf}
        if is_leaf or depth == max_depth:
            continue
        column = tree.feature[node]
        cut = tree.threshold[node]
        for side, child in ((1, tree.children_right[node]), (0, tree.children_left[node])):
            if column in ranks:
                own = codes[column][(ranks[column][codes[column]] > cut) == side]
                step = _level_rule(model, column, own), math.nan
            else:
                own = codes[column][: int(tree.missing_go_to_left[node] != side)]
                if math.isinf(cut):
                    state = "missing" if side else "not missing"
                    step = f"{model.inputs.names[column]} is {state}", math.nan
                else:
                    rule, threshold = _number_rule(model, column, cut, ">" if side else "<=")
                    step = rule + " or missing" * len(own), threshold
            stack.append((child, 2 * number + side, *step, codes | {column: own}))
    return pd.DataFrame(list(found.values()), pd.Index(list(found), name="node"))


def _columns_with_missing(model: LearnerModel) -> BoolArray:
    raw = model.inputs.raw(model.sample.observations)
    return np.where(model.inputs.is_numeric, np.isnan(raw), raw == 0).any(axis=0)  # type: ignore[return-value]


def _outcome(model: LearnerModel, value: Any) -> dict[str, Any]:
    if levels := model.response.levels:
        return {"prediction": levels[value.argmax()], "probability": value.max()}
    center, scale = model.response_units
    return {"prediction": center + scale * value[0]}


def _level_rule(model: LearnerModel, column: int, codes: IntArray) -> str:
    variable = model.inputs.columns[column].variable
    assert variable is not None
    assert variable.levels is not None
    names = labels([variable.levels[code - 1] for code in codes if code])
    if not names:
        return f"{variable.label} is missing"
    rule = f"{variable.label} = {listing(names, _MAX_LEVELS_NAMED, last='or')}"
    return rule + " or missing" * (0 in codes)


def _number_rule(model: LearnerModel, column: int, cut: float, sign: str) -> tuple[str, float]:
    frame = model.sample.held_frame
    name = model.inputs.names[column]
    ranks = model.scalings[column]
    assert isinstance(ranks, Ranks)
    threshold = ranks.value_at(cut)
    gap = 2 * min(ranks.value_at(cut + 0.5) - threshold, threshold - ranks.value_at(cut - 0.5))
    source = name.strip("`")
    if source in frame and isinstance(times := frame[source].value, pd.Series):
        start = pd.Timestamp(0, unit="s", tz=times.dt.tz) if times.dtype.kind == "M" else None
        unit = next(unit for least, unit in _TIME_UNITS if gap >= least)
        span = pd.Timedelta(days=threshold).round(unit)
        return f"{name} {sign} {labels([span if start is None else start + span])[0]}", threshold
    # Five digits, or as many as it takes to stay near the middle of the gap.
    texts = (f"{threshold:.{digits}g}" for digits in range(5, 18))
    rounded = next(x for x in map(float, texts) if abs(x - threshold) <= gap / 20)
    return f"{name} {sign} {str(rounded + 0.0).removesuffix('.0')}", threshold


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
