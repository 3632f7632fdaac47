"""Plain values as JSON. A tuple is an array; any other non-scalar is `{kind: contents}`."""

import base64
import datetime as dt
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_DTYPES = {"f": "<f8", "i": "<i8", "u": "<u8", "b": "|b1"}
_MAX_BYTES = 2**32

Convert = Callable[[Any], Any]


def encode(value: Any, other: Convert) -> Any:
    """A value as JSON. `other` encodes what is not plain."""

    def each(items: Any) -> list[Any]:
        return [encode(item, other) for item in items]

    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    match value:
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case tuple() if not hasattr(value, "_fields"):
            return each(value)
        case list() | range():
            return {"list": each(value)}
        case set() | frozenset():
            return {"set": each(sorted(value, key=repr))}
        case dict():
            return {"dict": each(value.items())}
        case np.ndarray() if value.dtype.kind in _DTYPES:
            dtype = _DTYPES[value.dtype.kind]
            packed = zlib.compress(value.astype(dtype, copy=False).tobytes(), 1)
            return {"array": [dtype, list(value.shape), base64.b64encode(packed).decode()]}
        case np.ndarray():
            return {"list": each(value.tolist())}
        case pd.Interval():
            return {"interval": each((value.left, value.right, value.closed))}
    return _encode_time(value, other)


def _encode_time(value: Any, other: Convert) -> Any:
    match value:
        case dt.datetime() | np.datetime64():
            return {"timestamp": pd.Timestamp(value).isoformat()}
        case dt.timedelta():
            return {"timedelta": pd.Timedelta(value).isoformat()}
        case dt.date() | dt.time():
            return {type(value).__name__: value.isoformat()}
        case pd.Period():
            return {"period": [str(value), value.freqstr]}
    return other(value)


def decode(saved: Any, other: Callable[[str, Any], Any]) -> Any:
    """The value that `encode` wrote. `other` decodes any other kind from its contents."""
    if isinstance(saved, list):
        return tuple(decode(item, other) for item in saved)
    if not isinstance(saved, dict):
        return saved
    ((kind, contents),) = saved.items()
    return _READERS[kind](decode(contents, other)) if kind in _READERS else other(kind, contents)


def _array(contents: tuple[str, tuple[int, ...], str]) -> Any:
    dtype, shape, text = contents
    if dtype not in _DTYPES.values() or not 0 <= (size := 8 * math.prod(shape)) < _MAX_BYTES:
        raise ValueError("an array has an impossible type or size")
    raw = zlib.decompressobj().decompress(base64.b64decode(text), size + 1)
    return np.frombuffer(raw, dtype).reshape(shape).copy()


_READERS: dict[str, Convert] = {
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
}
