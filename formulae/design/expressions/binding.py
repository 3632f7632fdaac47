"""Resolves the names in a syntax tree: columns first, then functions and constants."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import attrgetter, getitem
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.expressions import functions as known
from formulae.design.expressions.advice import R_CONSTANTS, for_unknown_function
from formulae.design.expressions.evaluation import (
    Constant,
    Expression,
    Read,
    Run,
    Statistic,
    Transform,
)
from formulae.design.expressions.foreign import Lookup, Method, UserFunction, Window
from formulae.design.expressions.lags import Lag
from formulae.design.expressions.methods import (
    call_method,
    call_window,
    is_among,
    isin,
    series_method,
)
from formulae.design.expressions.operators import Apply, Arithmetic, Comparison, Setting
from formulae.design.expressions.scope import ABSENT, Scope
from formulae.design.frames.frame import Frame
from formulae.errors import FormulaError
from formulae.formula.syntax import (
    Attribute,
    Call,
    Chain,
    Index,
    Items,
    Literal,
    Name,
    Node,
    Unary,
    called_name,
)
from formulae.messages import listing


@dataclass(frozen=True, eq=False)
class Binder:
    """Binds nodes of one `source` text. `hint` says what the data suggests for an unknown name.

    Unless it `keeps` them, the scope does not hold on to the constants that are looked up.
    """

    source: str
    columns: Container[str]
    scope: Scope
    hint: Callable[[str], str] = lambda _: ""
    keeps: bool = True

    def column(self, node: Node) -> Expression:
        """Bind a node that must have a value for each row."""
        if isinstance(node, Name) and not node.split(self.columns):
            raise self._unknown(node)
        bound = self.bind(node)
        if not bound.is_column:
            for name in (part for part in node.walk() if isinstance(part, Name)):
                if name.name in self.scope.constants and not node.columns(self.columns):
                    raise self._unknown(name)
            raise self._error(node, f"`{node.text}` does not have a value for each row.")
        return bound

    def bind(self, node: Node) -> Expression:
        """Bind any node."""
        if self.keeps and self._picks_a_constant(node):
            return self._kept(node, node.text)
        match node:
            case Name(name=name) if name in self.columns:
                return Read(node, self.source, True, name)
            case Literal():
                return Constant(node, self.source, False, node.value)
            case Name() if not node.split(self.columns):
                return self._constant(node)
            case Name() | Attribute():
                owner, path = self._path(node)
                return self._method(node, owner, path, None)
            case Call():
                return self._call(node)
            case Chain():
                return self._chain(node)
            case Unary():
                return self._make(Arithmetic, node, known.PREFIXES[node.operator], [node.operand])
            case Items():
                return self._make(Setting, node, _pairs if node.paired else _items, node.items)
            case Index():
                owner, path = self._path(node.owner)
                if path == ["str"]:
                    return self._make(Method, node, lambda x, i: x.str[i], [owner, node.index])
                entry = self._make(Apply, node, getitem, node.children)
                return replace(entry, function=lambda x, i: x[:, i]) if entry.is_column else entry
        raise self._error(node, "`.` stands for terms, so it cannot go inside an expression.")

    def _picks_a_constant(self, node: Node) -> bool:
        """Whether a node is like `config["k"]` or `config.get("k")`, whose result alone is kept."""
        if not isinstance(node, Index | Call) or called_name(node) in known.FUNCTIONS:
            return False
        is_known = self.scope.open or node.text in self.scope.constants
        return is_known and not node.columns(self.columns)

    def _kept(self, node: Node, key: str, reduced: Callable[[Any], Any] = lambda x: x) -> Constant:
        """A constant of which the scope keeps, under `key`, only what is used."""
        value = None
        if key not in self.scope.constants:
            bound = replace(self, scope=self.scope.reopened(), keeps=False).bind(node)
            value = reduced(bound.value(Run(Frame({}, pd.RangeIndex(0)), {}, set()), None))
        return Constant(node, self.source, False, self.scope.kept(key, value))

    def _members(self, node: Node) -> Expression:
        """Bind what `isin` looks in. Of the caller's dict, that is the keys."""
        key = f"members of {node.text}"
        is_named = isinstance(node, Name | Index | Call) and not node.columns(self.columns)
        if self.keeps and is_named and (self.scope.open or key in self.scope.constants):
            return self._kept(node, key, lambda x: list(x) if isinstance(x, dict) else x)
        return self.bind(node)

    def _error(self, node: Node, problem: str, fix: str = "") -> FormulaError:
        return FormulaError.at(self.source, node.span, problem, fix)

    def _unknown(self, node: Name) -> FormulaError:
        fix = R_CONSTANTS.get(node.name) or self.hint(node.name)
        if self.scope.knows(node):
            fix = f"Columns come only from the data, not from your variable `{node.name}`. {fix}"
        return self._error(node, f"The data has no column `{node.name}`.", fix)

    def _make(
        self,
        kind: type[Expression],
        node: Node,
        function: Any,
        arguments: Sequence[Node],
        keywords: dict[str, Node] | None = None,
    ) -> Expression:
        if kind in (Statistic, UserFunction) and node.text in self.scope.learned:
            return Constant(node, self.source, False, self.scope.learned[node.text])
        bind = self._members if function in (isin, is_among) else self.bind
        positional = (*map(self.bind, arguments[:1]), *map(bind, arguments[1:]))
        named = {key: bind(value) for key, value in (keywords or {}).items()}
        has_column = any(part.is_column for part in (*positional, *named.values()))
        if kind in (Statistic, Transform) and not (positional and positional[0].is_column):
            for argument in arguments[:1]:
                self.column(argument)
            raise self._error(node, f"`{node.text}` needs a column as its first argument.")
        if kind is Setting and has_column:
            fix = "For contrasts, write C(g, Sum); for several columns, cbind(a, b)."
            raise self._error(node, f"`{node.text}` holds constants, not columns.", fix)
        if kind is Lookup and _looks_across_rows(node, (*positional[1:], *named.values())):
            kind = Window
        kind = Apply if issubclass(kind, Method) and not has_column else kind
        is_column = has_column and kind is not Statistic
        return kind(node, self.source, is_column, function, positional, named)

    def _constant(self, node: Name) -> Expression:
        value = ABSENT if node.quoted else known.CONSTANTS.get(node.name, ABSENT)
        if value is ABSENT and (value := self.scope.constant(node, keep=self.keeps)) is ABSENT:
            raise self._unknown(node)
        return Constant(node, self.source, False, value)

    def _chain(self, node: Chain) -> Expression:
        operators = node.operators
        operands = node.operands
        if "||" in operators:
            raise self._error(node, "`||` joins no values.", "For `or`, write a | b.")
        if operators[0] in known.ARITHMETIC:
            return self._make(Arithmetic, node, partial(_fold, operators), operands)
        if operators == ("%in%",):
            return self._make(Lookup, node, is_among, operands)
        if operators[0] not in known.COMPARISONS:
            raise self._error(
                node, f"`{operators[0]}` joins terms, not values.", "Multiply with *."
            )
        return self._make(Comparison, node, partial(_compare, operators), operands)

    def _path(self, node: Node) -> tuple[Node, list[str]]:
        """A node without the attributes that follow it, and their names."""
        if isinstance(node, Attribute):
            owner, path = self._path(node.owner)
            return owner, path + node.name.split(".")
        if isinstance(node, Name) and (parts := node.split(self.columns)):
            return replace(node, name=parts[0], quoted=True), parts[1]
        return node, []

    def _call(self, node: Call) -> Expression:
        function = node.function
        if isinstance(function, Name):
            entry = known.FUNCTIONS.get(function.name)
            if entry and entry[0] is Lag and "time" not in node.keywords and not node.arguments[2:]:
                entry = None  # without times, only a function of the user's own can be meant
            if function.name in self.scope.functions:
                entry = UserFunction, self.scope.function(function)
            if entry is None and not self._path(function)[1]:
                entry = UserFunction, self._user_function(function)
            if entry is not None:
                return self._make(entry[0], node, entry[1], node.arguments, node.keywords)
        owner, path = self._path(function)
        return self._method(node, owner, path, node)

    def _user_function(self, name: Name) -> Any:
        if (found := self.scope.function(name)) is ABSENT:
            fix = for_unknown_function(name.name, self.scope.functions)
            raise self._error(name, f"There is no function `{name.name}`.", fix)
        return found

    def _method(self, node: Node, owner: Node, path: list[str], call: Call | None) -> Expression:
        """Bind `owner.path`, or the `call` of it."""
        arguments, keywords = ([owner, *call.arguments], call.keywords) if call else ([owner], {})
        if any(name.startswith("_") for name in path) or "inplace" in keywords:
            raise self._error(node, "A formula cannot use underscore attributes or inplace=.")
        name = ".".join(path)
        if len(path) == 2 and path[0] in known.ACCESSORS:
            function = partial(call_method, name) if call else attrgetter(name)
            # Which columns get_dummies gives depends on the levels in the other rows.
            kind = Window if name == "str.get_dummies" else Method
            return self._make(kind, node, function, arguments, keywords)
        if call and isinstance(owner, Call):
            column, opener = self._path(owner.function)
            closers = (*known.STATISTIC_METHODS, *known.SERIES_METHODS, "transform")
            if ".".join(opener) in known.WINDOW_OPENERS and name in closers:
                function = partial(call_window, opener[0], len(owner.arguments), name)
                named = {f"_{key}": value for key, value in owner.keywords.items()} | keywords
                inputs = [column, *owner.arguments, *call.arguments]
                return self._make(Window, node, function, inputs, named)
        if call and name in known.STATISTIC_METHODS:
            return self._make(Statistic, node, known.STATISTIC_METHODS[name], arguments, keywords)
        if call and name in known.SERIES_METHODS:
            method = series_method(name, owner, self.scope)
            return self._make(known.SERIES_METHODS[name], node, method, arguments, keywords)
        if isinstance(node, Name):
            raise self._unknown(node)
        offered = listing(sorted((*known.STATISTIC_METHODS, *known.SERIES_METHODS)), most=50)
        raise self._error(
            node,
            f"`{node.text}` is not a call that a formula knows.",
            f"Columns have .dt and .str, and the methods {offered}. For more, pass functions=.",
        )


def _looks_across_rows(node: Node, arguments: Sequence[Expression]) -> bool:
    """Whether a value is looked up in a whole column, as in `id.isin(boss)`."""
    is_range = isinstance(node, Call) and node.function.text.endswith(".between")
    return not is_range and any(part.is_column for part in arguments)


def _fold(operators: tuple[str, ...], first: Any, *rest: Any) -> Any:
    for operator, operand in zip(operators, rest, strict=True):
        first = known.ARITHMETIC[operator](first, operand)
    return first


def _compare(operators: tuple[str, ...], *values: Any) -> Any:
    """As in Python, `a < x < b` is `a < x` and `x < b`."""
    steps = zip(operators, pairwise(values), strict=True)
    return reduce(np.logical_and, (known.COMPARISONS[operator](*pair) for operator, pair in steps))


def _items(*items: Any) -> list[Any]:
    return list(items)


def _pairs(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))
