"""Plain values and what transforms have learned, as JSON.

What JSON has no form for is `{"$tag": contents}`. A transform is saved under the name by which
formulas call it.
"""

import base64
import dataclasses
import datetime as dt
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.bases import radial, smooths, splines, transforms
from formulae.design.expressions.evaluation import Transform
from formulae.design.expressions.functions import FUNCTIONS
from formulae.design.expressions.survival import EventCoding
from formulae.design.frames.contrasts import Contrast
from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.fits.saving.schema import Record, State

_DTYPES = {"f": "<f8", "i": "<i8", "u": "<u8", "b": "|b1"}
_MAX_BYTES = 2**32
VARIABLE = Record(
    Variable,
    *("label", "width", "levels", "respelt", "may_be_infinite", "is_ordinal"),
    contrast=("contrast", Record(Contrast, "kind", "baseline", "scores")),
)

_BUILT_IN = {
    "scale": Record(transforms.Scale, "centre", "spread"),
    "center": Record(transforms.Center, "centre", "spread"),
    "standardize": Record(transforms.Standardize, "centre", "spread"),
    "poly": Record(transforms.Poly, "degree", "centre", "shifts", "norms"),
    "cut": Record(transforms.Cut, "edges", "labels", "right"),
    "bs": Record(splines.BSpline, "knots", "degree", "intercept"),
    "ns": Record(splines.NaturalSpline, "knots"),
    "cr": Record(splines.CubicSpline, "knots"),
    "cc": Record(splines.CyclicSpline, "knots"),
    "Surv": Record(EventCoding, "event"),
    "rbf": Record(radial.RadialBasis, "centres", "widths"),
    "s": Record(smooths.Smooth, "margins", "df", by=("by", VARIABLE)),
    "te": Record(smooths.TensorSmooth, "margins", by=("by", VARIABLE)),
}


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


def transform_to_state(value: Any) -> State:
    """A learned transform as plain data. Refuses any other object."""
    for name, record in _BUILT_IN.items():
        if type(value) is record.kind:
            return {"name": name, "registered": False, "state": record.write(value)}
    for name, entry in FUNCTIONS.items():
        if entry == (Transform, type(value)) and dataclasses.is_dataclass(value):
            return {"name": name, "registered": True, "state": _registered(name).write(value)}
    raise DataError(
        f"The fit holds a {type(value).__name__}, which cannot be saved. Levels and constants "
        "must be numbers, text or dates, and a transform of your own a registered dataclass."
    )


def transform_from_state(name: str, registered: bool, state: State) -> Any:
    """The learned transform that was saved."""
    return (_registered(name) if registered else _BUILT_IN[name]).read(state)


def _registered(name: str) -> Record:
    role, kind = FUNCTIONS.get(name, (None, None))
    if role is not Transform or not dataclasses.is_dataclass(kind):
        raise DataError(
            f"The model needs the transform `{name}`: call fm.register_transform first."
        )
    return Record(kind, *(field.name for field in dataclasses.fields(kind)))
