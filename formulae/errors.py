"""What formulae raises and warns of."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_CONTEXT = 60  # characters of a long formula shown on each side of a fault


class FormulaError(ValueError):
    """A formula cannot be read, or asks for something that does not exist."""

    @classmethod
    def at(cls, text: str, span: tuple[int, int], problem: str, fix: str = "") -> "FormulaError":
        """The problem, the formula with carets under `span`, and what to write instead."""
        start = span[0]
        end = min(span[1], span[0] + 2 * _CONTEXT)
        first = max(0, start - _CONTEXT)
        shown = "".join(" " if c.isspace() else c for c in text[first : end + _CONTEXT])
        carets = " " * (start - first) + "^" * max(1, end - start)
        return cls(f"{problem}\n    {shown}\n    {carets}\n{fix}".rstrip())


class DataError(ValueError):
    """The data cannot be used as the model asks."""


class NoIntervalError(ValueError):
    """A back end does not give the kind of interval that was asked for."""


class ModelWarning(UserWarning):
    """Something about a model that its user should know."""


class HierarchyWarning(ModelWarning):
    """Terms were added to a formula so that each interaction has its lower-order terms."""


class ExtrapolationWarning(ModelWarning):
    """A prediction lies far outside the data that the model was fitted on."""


class FewGroupsWarning(ModelWarning):
    """Standard errors rest on so few groups that tests reject too often."""


def caller() -> tuple[FrameType | None, int]:
    """The innermost frame outside formulae, and how many frames above our caller it lies."""
    frame = inspect.currentframe()
    depth = -1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _TRANSPARENT:
        frame = frame.f_back
        depth = depth + 1
    return frame, depth


# Cached properties, and context managers that decorate, put their frames between ours.
_TRANSPARENT = ("formulae", "functools", "contextlib")


_MUTED: ContextVar[tuple[tuple[type[ModelWarning], list[str]], ...]] = ContextVar(
    "muted", default=()
)


@contextmanager
def muted(category: type[ModelWarning] = ModelWarning) -> Iterator[list[str]]:
    """Collect the messages of our warnings of a category, in place of issuing them.

    The warning filters belong to the whole process, so `warnings.catch_warnings` is not safe
    among threads. This holds for the calling thread alone. The innermost block that matches a
    warning takes it.

    Examples
    --------
    >>> with muted() as messages:
    ...     warn("Unheard.")
    >>> messages
    ['Unheard.']
    """
    messages: list[str] = []
    token = _MUTED.set(((category, messages), *_MUTED.get()))
    try:
        yield messages
    finally:
        _MUTED.reset(token)


def warn(message: str, category: type[ModelWarning] = ModelWarning) -> None:
    """Warn, pointing at the user's line."""
    for muted_category, messages in _MUTED.get():
        if issubclass(category, muted_category):
            messages.append(message)
            return
    warnings.warn(message, category, stacklevel=caller()[1] + 1)
