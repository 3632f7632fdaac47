"""The table of baseline characteristics: each variable, overall and in each group."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulae.analysis.naming import Labels, plain_column, unwrapped, variable_label
from formulae.arguments import check_choice, whole_number
from formulae.design.expressions.evaluation import Run, present
from formulae.design.expressions.program import columns_read
from formulae.design.expressions.scope import Scope
from formulae.design.frames.frame import Frame
from formulae.design.frames.storage import library_of
from formulae.design.frames.times import is_dates
from formulae.design.frames.values import as_factor, as_numbers, is_factor
from formulae.design.learning import Recipe
from formulae.design.options import Functions
from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.messages import counted, listing
from formulae.numerics.arrays import Array, BoolArray, IntArray
from formulae.numerics.inference import groups as between
from formulae.report import Notes, Report
from formulae.report.side_by_side import OVERALL, Characteristic, characteristics_table

_FIGURES = ["n", "missing", "mean", "sd", "median", "q1", "q3", "count", "share"]
_MAX_GROUPS = 20


@dataclass(frozen=True, eq=False)
class Described:
    """A variable in every row: its numbers, or the codes of its `levels`; NaN where missing.

    `names` are what the user may call it, with the plainest first, and it reads `columns`.
    """

    node: Any
    names: list[str]
    columns: list[str]
    places: Array
    levels: tuple[Any, ...] | None
    are_dates: bool = False
    is_binary: bool = False

    def label(self, labels: Labels) -> str:
        """What a table calls it, without the `C()` or `I()` that only the formula needs."""
        label = variable_label(self.node, labels, self.columns)
        return unwrapped(self.names[0] if label == self.node.text else label, self.node)

    def style(self, *, is_ranked: bool) -> str:
        """How a table shows it: see `Characteristic`."""
        if self.levels is not None:
            return "binary" if self.is_binary else "levels"
        return "dates" if self.are_dates else "median" if is_ranked else "mean"

    def known(self, rows: BoolArray) -> Array:
        """The values of those of some rows that have one."""
        return self.places[rows & ~np.isnan(self.places)]

    def counts(self, values: Array) -> IntArray:
        """How many of some values have each level."""
        return np.bincount(values.astype(int), minlength=len(self.levels or ()))

    def figures(self, rows: BoolArray) -> pd.DataFrame:
        """A row for each level, or one for a number."""
        values = pd.Series(self.known(rows))
        found: dict[str, Any] = {"n": len(values), "missing": rows.sum() - len(values)}
        if self.levels is None:
            found |= {"mean": values.mean(), "sd": values.std()}
            found |= zip(("q1", "median", "q3"), values.quantile([0.25, 0.5, 0.75]), strict=True)
        else:
            counts = self.counts(np.asarray(values, float))
            found |= {"count": counts, "share": counts / (len(values) or math.nan)}
        return pd.DataFrame(found, list(map(str, self.levels or [""]))).reindex(columns=_FIGURES)

    def compared(
        self, groups: list[BoolArray], *, is_ranked: bool, smd: bool, tests: bool
    ) -> tuple[str, dict[str, float]]:
        """The name of any test, and the `smd` and `p_value` among the groups that have values."""
        samples = [values for rows in groups if len(values := self.known(rows))]
        name = ""
        difference = p_value = math.nan
        if len(samples) > 1 and self.levels is not None:
            counts = np.array(list(map(self.counts, samples)))
            counts = counts[:, counts.any(axis=0)]
            difference = between.categorical_difference(counts) if smd else difference
            name, p_value = between.independence(counts) if tests else (name, p_value)
        elif len(samples) > 1:
            difference = between.numeric_difference(samples)
            if tests:
                name = "Kruskal-Wallis" if is_ranked else "Welch's"
                p_value = (between.kruskal_wallis if is_ranked else between.welch)(samples)
        return name, ({"smd": difference} if smd else {}) | ({"p_value": p_value} if tests else {})


def read_variables(
    formula: str, frame: Frame, scope: Scope, *, as_levels: bool = False
) -> list[Described]:
    """A formula's variables, each evaluated on the rows that have it."""
    recipe = Recipe(formula, None, "drop", "off", scope)
    frame = recipe.matched(frame)
    parsed, program, _ = recipe.read(frame)
    if parsed.response is not None or parsed.offsets or any(len(x.key) > 1 for x in parsed.terms):
        raise ValueError(
            'describe takes a sum of variables, and their groups apart: describe("~ age + sex", '
            'data, by="arm").'
        )
    found = []
    for node in parsed.variables:
        text = node.text
        expression = program.variables[text]
        run = Run(frame, {}, set())
        run.kept = kept = present(expression.missing(run))
        rows = slice(None) if kept is None else kept
        places = np.full(len(frame), np.nan)
        names = [plain_column(node, frame) or text, text]
        described = Described(node, names, columns_read([expression]), places, None)
        if not run.count(kept):
            found.append(described)
            continue
        value = expression.value(run, kept)
        if is_factor(value) or as_levels:
            factor = as_factor(value, text)
            variable = Variable.of_factor(
                text, replace(factor, declared=True) if as_levels else factor, len(factor)
            )
            places[rows] = variable.encode(factor)
            described = replace(described, levels=variable.levels)
            if as_levels or not all(isinstance(x, bool | np.bool_) for x in variable.levels or ()):
                found.append(described)
                continue
        are_dates = is_dates(value)
        numbers = as_numbers(value.dt.tz_localize(None) if are_dates else value, text)
        if numbers.ndim > 1:
            raise DataError(f"`{text}` has several columns. Describe the column that it reads.")
        run.check_finite(numbers, kept, text)
        places[rows] = numbers
        is_binary = bool(np.isin(numbers, (0, 1)).all())
        levels = (0, 1) if is_binary else None
        found.append(replace(described, levels=levels, are_dates=are_dates, is_binary=is_binary))
    return found


def describe(
    formula: str,
    data: Any,
    by: str | None = None,
    *,
    median: bool | str | Collection[str] = False,
    overall: bool = True,
    smd: bool = False,
    tests: bool = False,
    labels: Labels = None,
    digits: int = 1,
    caption: str = "",
    label: str = "",
    functions: Functions = None,
) -> Report:
    """The table of baseline characteristics. Each variable uses all the rows that have it.

    Parameters
    ----------
    formula : str
        The variables, such as ``"~ age + log(crp) + C(stage)"``, or ``"~ ."`` for all. A number
        gets its mean and SD, a factor each level's count and share, and a boolean or a column of
        0 and 1 those of its ones.
    data : frame or dict of columns
    by : str, optional
        The column or expression whose values each get a column.
    median : bool, str or collection of str
        The numbers that get their median and quartiles instead, or True for all.
    overall : bool
        Whether there is a column for all the rows.
    smd : bool
        Add the absolute standardised mean difference: of three or more groups, the largest.
    tests : bool
        Add p-values: Welch's for means, Kruskal and Wallis's for medians, and chi-squared for
        counts. Where an expected count is below 5, that is Fisher's test or is simulated.
    labels : dict, optional
        What to call a variable or a column.
    digits : int
        Decimals. A number in small units gets as many more as it needs.
    caption, label : str
        As for `regression_table`.
    functions : dict, optional
        Functions of your own for the formula.

    Returns
    -------
    Report
        Its `frame` is indexed by `variable`, `level` and `group`, and has `n`, `missing`, `mean`,
        `sd`, `median`, `q1`, `q3`, `count` and `share`, with any `smd` and `p_value`.

    Examples
    --------
    >>> import formulae as fm
    >>> fm.describe("~ mpg + vs", fm.datasets.load("mtcars"), by="am")
                       Overall      am = 0      am = 1
                      (N = 32)    (N = 19)    (N = 13)
    --------------------------------------------------
    mpg, mean (SD)  20.1 (6.0)  17.1 (3.8)  24.4 (6.2)
    vs, n (%)        14 (43.8)    7 (36.8)    7 (53.8)
    """
    if library_of(data) == "dask":
        raise DataError("describe needs the rows in memory. Give it data[columns].compute().")
    if by is None and (smd or tests):
        raise ValueError("smd= and tests= compare groups. Name their column with by=.")
    frame = Frame.of(data)
    if not len(frame):
        raise DataError("There are no rows to describe.")
    scope = Scope(dict(functions or {}))
    variables = read_variables(formula, frame, scope)
    members = {OVERALL: np.ones(len(frame), bool)} if overall or by is None else {}
    groups: dict[str, Any] = {}
    notes = []
    if by is not None:
        grouping = _grouping(by, frame, scope)
        variables = [each for each in variables if each.names[0] != grouping.names[0]]
        groups = _groups(grouping, labels)
        if lacking := np.count_nonzero(np.isnan(grouping.places)):
            notes.append(f"No group holds the {counted(int(lacking), 'row')} without `{by}`.")
    if not variables:
        raise ValueError('describe needs a variable besides by=, as in "~ age + sex".')
    members |= groups
    known = [name for each in variables for name in (*each.names, *each.columns)]
    for name in labels or ():
        check_choice(
            "labels",
            name,
            dict.fromkeys([*known, *((*grouping.names, *grouping.columns) if by else ())]),
        )
    asked = _medians(median, variables)

    rows = []
    tested: dict[str, list[str]] = {}
    for each in variables:
        is_ranked = each.are_dates or any(name in asked for name in each.names)
        figures = pd.concat({name: each.figures(own) for name, own in members.items()})
        shown = each.label(labels)
        test, found = each.compared(
            list(groups.values()), is_ranked=is_ranked, smd=smd, tests=tests
        )
        tested.setdefault(test, []).append(shown)
        style = each.style(is_ranked=is_ranked)
        rows.append(Characteristic(shown, style, figures.assign(**found)))
    if any(row.figures["missing"].any() for row in rows):
        notes.append("Each variable's figures, shares included, are of the rows that have it.")
    if smd:
        which = "the largest of any two groups" if len(groups) > 2 else "without its sign"
        notes.append(f"SMD: the standardised mean difference, {which}.")
    if used := [f"{test} for {listing(own, len(own))}" for test, own in tested.items() if test]:
        notes.append(f"Tests: {'; '.join(used)}.")
    sizes = {name: int(own.sum()) for name, own in members.items()}
    table = characteristics_table(rows, sizes, whole_number("digits", digits, 0, 15), caption)
    parts = {each.names[0]: row.figures for each, row in zip(variables, rows, strict=True)}
    whole = pd.concat(parts, names=["variable", "group", "level"]).swaplevel()
    return Report([table, Notes(notes)], whole.copy, caption=caption, label=label)


def _medians(median: bool | str | Collection[str], variables: list[Described]) -> Collection[str]:
    """The names of the variables that get medians."""
    numeric = dict.fromkeys(x for each in variables if each.levels is None for x in each.names)
    if isinstance(median, bool):
        return numeric if median else ()
    asked = [median] if isinstance(median, str) else median
    for name in asked:
        check_choice("median", name, numeric)
    return asked


def _grouping(by: str, frame: Frame, scope: Scope) -> Described:
    found = (
        read_variables(f"~ {frame.spelt(by)}", frame, scope, as_levels=True)
        if isinstance(by, str)
        else []
    )
    if len(found) != 1:
        raise ValueError('by= takes the name of one column, as in by="arm".')
    return found[0]


def _groups(grouping: Described, labels: Labels) -> dict[str, Any]:
    """Each group's rows under its heading, which names the variable unless the value is a word."""
    levels = grouping.levels or ()
    name = grouping.label(labels)
    if not 0 < len(levels) <= _MAX_GROUPS:
        raise DataError(
            f"by= takes 1 to {_MAX_GROUPS} groups, and `{name}` makes {len(levels):,}. Merge "
            'them, as in by="cut(x, 3)".'
        )
    are_words = all(isinstance(level, str) and level != OVERALL for level in levels)
    headings = levels if are_words else [f"{name} = {level}" for level in levels]
    return {heading: grouping.places == code for code, heading in enumerate(headings)}
