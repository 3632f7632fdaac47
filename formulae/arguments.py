"""Checks of the values that users give to options."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from formulae.messages import listing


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
