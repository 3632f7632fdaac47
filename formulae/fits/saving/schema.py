"""The keys of a saved file, each tied to the attribute that it holds.

The keys are the format and never change. When an attribute is renamed, only the tie does.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

State: TypeAlias = dict[str, Any]


class Codec(Protocol):
    """Turns one kind of value into plain data, and back."""

    def write(self, value: Any) -> Any:
        """The value as plain data."""

    def read(self, state: Any) -> Any:
        """The value that was written."""


class Inline(NamedTuple):
    """An attribute whose keys stand among its owner's."""

    attribute: str
    record: "Record"


class Record:
    """How an object of some `kind` is saved, as a dict.

    Each of `keys` names its attribute, with a codec if that is not plain data already. Those in
    `same` have their attribute's name. A key that a file lacks leaves the attribute at its default.
    A cached property may be saved too, if computing it needs the rows.
    """

    def __init__(
        self, kind: Any = None, /, *same: str | Inline, **keys: str | tuple[str, Codec]
    ) -> None:
        self.kind = kind
        self.inline = [x for x in same if isinstance(x, Inline)]
        ties = {x: x for x in same if isinstance(x, str)} | keys
        self.keys: dict[str, Any] = {
            k: (x, None) if isinstance(x, str) else x for k, x in ties.items()
        }

    def extended(self, *same: str | Inline, **keys: str | tuple[str, Codec]) -> "Record":
        """This record with further keys."""
        return Record(self.kind, *self.inline, *same, **self.keys, **keys)

    def write(self, value: Any) -> State:
        """An object as a dict."""
        state = {}
        for key, (attribute, codec) in self.keys.items():
            part = getattr(value, attribute)
            state[key] = part if codec is None or part is None else codec.write(part)
        for attribute, record in self.inline:
            state |= record.write(getattr(value, attribute))
        return state

    def read(self, state: Mapping[str, Any]) -> Any:
        """The object that was written."""
        return self.build(self.kind, state)

    def attributes(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the attributes that were written."""
        given = {}
        rest = dict(state)
        for attribute, record in self.inline:
            given[attribute] = record.read({x: rest.pop(x) for x in record.keys if x in rest})
        for key, part in rest.items():
            if key not in self.keys:
                raise ValueError(f"it has an unknown key, `{key}`")
            attribute, codec = self.keys[key]
            given[attribute] = part if codec is None or part is None else codec.read(part)
        return given

    def build(self, kind: Any, state: Mapping[str, Any], /, **given: Any) -> Any:
        """An object of some class, from a state and any further fields."""
        given |= self.attributes(state)
        parameters = inspect.signature(kind).parameters
        cached = {name: given.pop(name) for name in list(given) if name not in parameters}
        made = kind(**given)
        if cached:
            vars(made).update(cached)
        return made


@dataclass(frozen=True)
class Each:
    """A tuple of records."""

    record: Record

    def write(self, value: Any) -> tuple[State, ...]:
        """A dict for each."""
        return tuple(map(self.record.write, value))

    def read(self, state: Any) -> tuple[Any, ...]:
        """An object for each."""
        return tuple(map(self.record.read, state))


class Pairs:
    """A dict whose order matters, which that of JSON's keys does not. Other values pass through."""

    def write(self, value: Any) -> Any:
        """A dict as its items."""
        return tuple(value.items()) if isinstance(value, Mapping) else value

    def read(self, state: Any) -> Any:
        """Items as a dict."""
        return dict(state) if isinstance(state, tuple) else state
