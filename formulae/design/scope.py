"""What a formula takes from outside its data, and what it learns from it."""

import copy
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from formulae.errors import caller
from formulae.formula.syntax import Name

ABSENT: Any = object()


@dataclass(frozen=True, eq=False)
class Scope:
    """The user's functions and constants, by name, with what was `learned` and is `row_bound`.

    An `open` scope looks up other names where the user called from, and keeps what it finds.
    """

    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    row_bound: set[str] = field(default_factory=set)
    open: bool = False

    def reopened(self) -> "Scope":
        """A scope with the same functions and constants that has learned nothing yet."""
        return Scope(dict(self.functions), dict(self.constants), open=True)

    def function(self, name: Name) -> Any:
        """The user's function of that name, or ABSENT."""
        if name.name not in self.functions and callable(found := self._from_caller(name)):
            self.functions[name.name] = found
        return self.functions.get(name.name, ABSENT)

    def constant(self, name: Name) -> Any:
        """The user's value of that name as it was when first asked for, or ABSENT."""
        if name.name not in self.constants:
            found = self._from_caller(name)
            if not _is_constant(found):
                return ABSENT
            self.constants[name.name] = copy.deepcopy(found)
        return self.constants[name.name]

    def knows(self, name: Name) -> bool:
        """Whether the caller has data of that name, which a formula cannot use."""
        return hasattr(found := self._from_caller(name), "__len__") and not callable(found)

    def _from_caller(self, name: Name) -> Any:
        frame = caller()[0] if self.open and not name.quoted else None
        first, *attributes = name.name.split(".")
        if frame is None or any(attribute.startswith("_") for attribute in attributes):
            return ABSENT
        names: Mapping[str, Any] = ChainMap(dict(frame.f_locals), frame.f_globals)
        start = names.get(first, ABSENT)
        return reduce(lambda owner, part: getattr(owner, part, ABSENT), attributes, start)


def _is_constant(value: Any) -> bool:
    """Whether a value is plain data, and not a table's column."""
    library = type(value).__module__.partition(".")[0]
    if library in ("builtins", "numpy", "datetime"):
        return value is not ABSENT and not callable(value) and not hasattr(value, "__spec__")
    return library == "pandas" and not hasattr(value, "__len__")
