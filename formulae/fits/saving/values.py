"""Plain values as JSON. What JSON has no form for is `{"$tag": contents}`."""

import base64
import datetime as dt
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from formulae.fits.saving.transforms import transform_from_state, transform_to_state

_DTYPES = {"f": "<f8", "i": "<i8", "u": "<u8", "b": "|b1"}
_MAX_BYTES = 2**32


def encode(value: Any) -> Any:
    """A value as JSON."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    match value:
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case tuple() if not hasattr(value, "_fields"):
            return [encode(item) for item in value]
        case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
    tag, contents = _tagged(value)
    return {f"${tag}": encode(contents)}


def _tagged(value: Any) -> tuple[str, Any]:
    match value:
        case list() | range():
            return "list", tuple(value)
        case set() | frozenset():
            return "set", tuple(sorted(value, key=repr))
        case dict():
            return "dict", tuple(value.items())
        case np.ndarray() if value.dtype.kind in _DTYPES:
            dtype = _DTYPES[value.dtype.kind]
            packed = zlib.compress(value.astype(dtype, copy=False).tobytes(), 1)
            return "array", (dtype, value.shape, base64.b64encode(packed).decode())
        case np.ndarray():
            return "list", tuple(value.tolist())
        case pd.Interval():
            return "interval", (value.left, value.right, value.closed)
        case dt.datetime() | np.datetime64():
            return "timestamp", pd.Timestamp(value).isoformat()
        case dt.timedelta():
            return "timedelta", pd.Timedelta(value).isoformat()
        case dt.date() | dt.time():
            return type(value).__name__, value.isoformat()
        case pd.Period():
            return "period", (str(value), value.freqstr)
    return "transform", transform_to_state(value)


def decode(saved: Any) -> Any:
    """The value that `encode` wrote."""
    if isinstance(saved, list):
        return tuple(map(decode, saved))
    if not isinstance(saved, dict):
        return saved
    items = {key: decode(item) for key, item in saved.items()}
    if not any(key.startswith("$") for key in items):
        return items
    ((tag, contents),) = items.items()
    return READERS[tag[1:]](contents)


def _array(contents: tuple[str, tuple[int, ...], str]) -> Any:
    dtype, shape, text = contents
    if dtype not in _DTYPES.values() or not 0 <= (size := 8 * math.prod(shape)) < _MAX_BYTES:
        raise ValueError("an array has an impossible type or size")
    raw = zlib.decompressobj().decompress(base64.b64decode(text), size + 1)
    return np.frombuffer(raw, dtype).reshape(shape).copy()


READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "list": list,
    "set": set,
    "dict": dict,
    "array": _array,
    "timestamp": pd.Timestamp,
    "timedelta": pd.Timedelta,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "interval": lambda contents: pd.Interval(*contents),
    "period": lambda contents: pd.Period(*contents),
    "transform": lambda contents: transform_from_state(**contents),
}
