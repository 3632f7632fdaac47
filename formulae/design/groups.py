"""The factors that `groups=` names: one for each way in which the rows are clustered."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.frames.frame import Frame
from formulae.design.sample import Sample, groups_of
from formulae.errors import DataError, FormulaError
from formulae.formula.parser import parse_expression
from formulae.formula.syntax import Chain, Name, Node, Unary
from formulae.messages import listing
from formulae.numerics.arrays import IntArray
from formulae.numerics.data.rows import Rows, RowSource

GIVEN_GROUPS = "`(groups)`"  # stands for values that were not kept
_MAX_WAYS = 4
_COMBINING = (":", "**")  # `a^b`, as fixest spells a combination, is parsed as a power


@dataclass(frozen=True, eq=False)
class Grouping:
    """Rows whose `groups` hold the codes of `count` groups. Given as values, it has no `name`."""

    name: str
    rows: RowSource
    count: int

    @property
    def codes(self) -> IntArray:
        """The group of every row."""
        return np.concatenate(self.rows.total(lambda rows: [np.asarray(rows.groups)]))

    @property
    def codes_as_met(self) -> IntArray:
        """Those, numbered as the rows meet them, which does not depend on how labels are stored."""
        return pd.factorize(self.codes)[0]

    def cross(self, other: "Grouping") -> "Grouping":
        """The grouping by the combinations of both factors' levels that occur."""
        paired = self.rows.pair(other.rows, partial(_paired, other.count))
        keys = np.unique(np.concatenate(paired.total(_distinct)))
        return Grouping(f"{self.name}:{other.name}", paired.map(partial(_coded, keys)), len(keys))


def groupings(sample: Sample, given: Any, option: str = "groups") -> list[Grouping]:
    """Read `"firm"`, `"firm + year"`, `"~firm"`, `"month:day"`, values, or a list of these."""
    found = []
    for factors in _ways(sample, given, option):
        parts = (
            Grouping(each if isinstance(each, str) else "", *sample.grouped(each, option))
            for each in factors
        )
        found.append(reduce(Grouping.cross, parts))
    return found


def one_grouping(sample: Sample, given: Any, option: str = "groups") -> Grouping:
    """The groups for a method that keeps each of them whole, which crossed factors do not allow."""
    first, *others = groupings(sample, given, option)
    if others:
        names = [each.name or "values" for each in (first, *others)]
        example = f'{option}="{first.name}"' if first.name else f"one column as {option}="
        raise ValueError(
            f"The rows are grouped in {len(names)} ways, by {listing(names)}, and whole groups "
            f"can be resampled in only one. Choose it: give {example}."
        )
    return first


def group_columns(sample: Sample, given: Any) -> list[str]:
    """The columns of the data that `groups=` reads."""
    texts = [x for factors in _ways(sample, given, "groups") for x in factors if isinstance(x, str)]
    return [name for text in texts for name in _columns_in(sample.available, text)]


def is_by_name(option: Any) -> bool:
    """Whether an option is a plain value or names columns, and so suits any rows."""
    if isinstance(option, list | tuple):
        return len(option) <= _MAX_WAYS and all(isinstance(each, str) for each in option)
    return isinstance(option, str | int | float | None)


def _columns_in(frame: Frame, text: str) -> list[str]:
    """The columns that an expression may read, under whatever case and spacing they have."""
    names = {
        part.name.casefold() for part in parse_expression(text).walk() if isinstance(part, Name)
    }
    loose = [name for name in frame.keys if name.strip().casefold() in names]
    return [*parse_expression(text).columns(frame), *loose]


def _ways(sample: Sample, given: Any, option: str) -> Iterator[list[Any]]:
    """For each way of clustering, the factors whose combination it is."""
    if isinstance(given, str):
        text = sample.available.spelt(given).strip().removeprefix("~")
        whole = parse_expression(text)
        for way in {way.text: way for way in _operands(whole, ("+",))}.values():
            factors = list(_operands(way, _COMBINING))
            for node in factors:
                _check_no_arithmetic(text, whole, node, option)
            yield [node.text for node in factors]
    elif isinstance(given, pd.DataFrame):
        yield from ([column] for _, column in given.items())
    elif isinstance(given, np.ndarray) and given.ndim == 2:
        yield from ([column] for column in given.T)
    elif isinstance(given, list | tuple) and lists_factors(given, sample.nobs):
        for each in given:
            yield from _ways(sample, each, option)
    else:
        yield [given]


def lists_factors(given: Sequence[Any], n_rows: float = math.inf) -> bool:
    """Whether a list holds factors, by name or as values, and not a label for each row."""
    if any(np.ndim(each) for each in given[:_MAX_WAYS]):
        return True
    return bool(given) and is_by_name(given) and len(given) < n_rows


def _operands(node: Node, operators: tuple[str, ...]) -> Iterator[Node]:
    if isinstance(node, Chain) and set(node.operators) <= set(operators):
        for operand in node.operands:
            yield from _operands(operand, operators)
    else:
        yield node.operand if isinstance(node, Unary) and node.operator == "~" else node


def _check_no_arithmetic(text: str, whole: Node, node: Node, option: str) -> None:
    """Refuse a factor such as `firm * year`, or `100 * firm` in a sum."""
    is_arithmetic = isinstance(node, Chain) and set(node.operators) <= set("+-*/|&")
    is_on_ids = is_arithmetic and any(isinstance(part, Name) for part in node.children)
    if is_on_ids and sum(isinstance(part, Name) for part in whole.walk()) > 1:
        raise FormulaError.at(
            text,
            node.span,
            f"{option}= lists factors, and arithmetic on their ids would merge unrelated groups.",
            "For two-way clusters write a + b, and for the combination a:b. To compute a "
            "grouping, put it inside I(), as in I(year // 10).",
        )


def _paired(count: int, rows: Rows, other: Rows) -> Rows:
    assert rows.groups is not None
    return replace(rows, groups=np.multiply(rows.groups, count, dtype=np.int64) + other.groups)


def _distinct(rows: Rows) -> list[IntArray]:
    return [pd.unique(np.asarray(rows.groups))]


def _coded(keys: IntArray, rows: Rows) -> Rows:
    return replace(rows, groups=pd.Index(keys).get_indexer(pd.Index(np.asarray(rows.groups))))


def periods(sample: Sample, given: Any) -> Grouping:
    """The rows' periods of time, with codes in the order of time."""
    ways = list(_ways(sample, given, "groups"))
    if len(ways) > 1 or len(ways[0]) > 1:
        raise ValueError('With cov_type="DK", groups= is the one column that holds the time.')
    time = ways[0][0]
    factor = groups_of(sample.blueprint, sample.observations, time, "groups")
    used = factor.used.tolist()
    if not factor.is_ordinal and any(isinstance(factor.levels[code], str) for code in used):
        raise DataError(
            "Text does not say which period comes first. Give groups= numbers, dates or an "
            "ordered categorical."
        )
    places = np.zeros(len(factor.levels), int)
    places[used if factor.is_ordinal else sorted(used, key=factor.levels.__getitem__)] = range(
        len(used)
    )
    rows = replace(sample.observations.rows, groups=places[factor.codes])
    return Grouping(time if isinstance(time, str) else "", rows, len(used))
