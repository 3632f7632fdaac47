"""What a formula takes from outside its data, and what it learns from it."""

import copy
from collections import ChainMap
from collections.abc import Callable, Mapping, MappingView
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from formulae.errors import caller
from formulae.formula.syntax import Name

ABSENT: Any = object()


@dataclass(frozen=True, eq=False)
class Scope:
    """The user's functions and constants, by name, with what was `learned` and is `row_bound`.

    An `open` scope looks up other names where the user called from, and keeps what it finds:
    `borrowed` names the functions found so. `used` names what the present formula has asked for,
    which is all of the caller's that a pickle or a saved file holds.
    """

    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    row_bound: set[str] = field(default_factory=set)
    open: bool = False
    borrowed: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)

    def reopened(self) -> "Scope":
        """A scope with the same functions and constants that has learned and used nothing yet."""
        functions = dict(self.functions)
        constants = dict(self.constants)
        return Scope(functions, constants, open=True, borrowed=set(self.borrowed))

    def in_use(self) -> "Scope":
        """This scope without what it took from the caller for terms that have since gone."""
        stale = self.borrowed - self.used
        return replace(
            self,
            functions={name: x for name, x in self.functions.items() if name not in stale},
            constants={name: x for name, x in self.constants.items() if name in self.used},
            borrowed=self.borrowed - stale,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.in_use())

    def function(self, name: Name) -> Any:
        """The user's function of that name, or ABSENT."""
        if name.name not in self.functions and callable(found := self._from_caller(name)):
            self.functions[name.name] = found
            self.borrowed.add(name.name)
        self.used.add(name.name)
        return self.functions.get(name.name, ABSENT)

    def constant(self, name: Name, *, keep: bool = True) -> Any:
        """The user's value of that name as it was when first kept, or ABSENT."""
        if name.name in self.constants:
            found = self.constants[name.name]
        elif not _is_constant(found := self._from_caller(name)):
            return ABSENT
        return self.kept(name.name, found) if keep else found

    def kept(self, text: str, value: Any) -> Any:
        """The constant that a text stands for: a copy of `value`, unless there is one already."""
        if text not in self.constants:
            plain = list(value) if isinstance(value, MappingView) else value  # type: ignore[call-overload]
            self.constants[text] = copy.deepcopy(plain)
        self.used.add(text)
        return self.constants[text]

    def defines(self, name: Name, *, called: bool) -> bool:
        """Whether the user has a constant of that name or, if it is `called`, a function."""
        if called:
            return name.name in self.functions or callable(self._from_caller(name))
        return self.constant(name, keep=False) is not ABSENT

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
