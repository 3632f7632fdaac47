"""Integers that are too long for float64, such as 64-bit identifiers."""

from typing import Any

import numpy as np

EXACT_INTEGERS = 2**53  # float64 holds every integer below this


def integers(values: Any) -> Any:
    """Whole numbers as int64, or as Python's integers if some are too long for that."""
    try:
        return np.array(values, np.int64)
    except OverflowError:
        return np.array(values, object)


def is_integer(value: Any) -> bool:
    """Whether a value is an integer, or an array of them."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iu" or (value.dtype == object and is_integer(value.sum()))
    return isinstance(value, int | np.integer)


def is_long(value: Any) -> bool:
    """Whether some integers are too long for float64 to tell apart."""
    value = np.asarray(value)
    return bool(value.min(initial=0) <= -EXACT_INTEGERS or value.max(initial=0) >= EXACT_INTEGERS)
