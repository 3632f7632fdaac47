"""What formulae raises and warns of."""

import difflib
import inspect
import math
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from types import FrameType
from typing import Any

_CONTEXT = 60  # characters of a long formula shown on each side of a fault


class FormulaError(ValueError):
    """A formula cannot be read, or asks for something that does not exist."""

    @classmethod
    def at(cls, text: str, span: tuple[int, int], problem: str, fix: str = "") -> "FormulaError":
        """The problem, the formula with carets under `span`, and what to write instead."""
        start, end = span[0], min(span[1], span[0] + 2 * _CONTEXT)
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


def caller() -> tuple[FrameType | None, int]:
    """The innermost frame outside formulae, and how many frames above our caller it lies."""
    frame, depth = inspect.currentframe(), -1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _TRANSPARENT:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


# Cached properties put a frame of functools between ours.
_TRANSPARENT = ("formulae", "functools")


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


def listing(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Items as prose, "a, b and c", cut short after `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: int, noun: str) -> str:
    """A number with its noun: "1 row", "2 rows"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, if any is near."""
    folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f"Did you mean `{folded[near[0]]}`?" if near else ""


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that an option does not take."""
    if not any(value == choice for choice in choices):
        allowed = listing(map(repr, choices), most=40, last="or")
        raise ValueError(f"{option}= takes {allowed}, not {value!r}.")


def check_share(option: str, value: float) -> None:
    """Refuse a value that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise ValueError(f"{option}= must lie between 0 and 1, not {value!r}.")


def check_positive(option: str, value: Any, *, or_zero: bool = False) -> None:
    """Refuse a value that is not a finite number above zero."""
    if not (_is_finite_number(value) and (value >= 0 if or_zero else value > 0)):
        bound = "zero or more" if or_zero else "above zero"
        raise ValueError(f"{option}= must be a number {bound}, not {value!r}.")


def whole_number(option: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """An option that must be a whole number in a range."""
    if not (_is_finite_number(value) and value % 1 == 0 and least <= value <= most):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{option}= must be a whole number {bounds}, not {value!r}.")
    return int(value)


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
