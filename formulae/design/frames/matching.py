"""When two spellings are one level or one column's name, and two stored numbers one value."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulae.numerics.arrays import Array, IntArray

_ZERO_WIDTH = "\u200b\ufeff"


def normalised(level: Any) -> Any:
    """Text in Unicode's composed form, with no outer or no-break spaces. Other levels stay."""
    if not isinstance(level, str):
        return level
    if level.isascii():
        return level.strip()
    return (
        unicodedata.normalize("NFC", level).replace("\xa0", " ").strip().strip(_ZERO_WIDTH).strip()
    )


def places_among(levels: Sequence[Any], known: Sequence[Any]) -> IntArray:
    """The position of each level among the known ones, or -1. An exact match comes first."""
    exact = {level: place for place, level in enumerate(known)}
    places = [exact.get(level, -1) for level in levels]
    if -1 in places:
        near = {_key(level): place for level, place in reversed(exact.items())}
        pairs = zip(levels, places, strict=True)
        places = [near.get(_key(level), -1) if place < 0 else place for level, place in pairs]
    return np.array(places, np.int32)


def _key(level: Any) -> Any:
    """What a level is, however it was typed or stored."""
    if isinstance(level, pd.Period):
        return level.to_timestamp()
    if isinstance(level, float) and abs(level) < 2**24 and float(np.float32(level)) == level:
        return float(decimals(np.array([level], np.float32))[0])
    return normalised(level)


def as_text(level: Any) -> Any:
    """A level, or each part of a combination of levels, as it would be written."""
    if isinstance(level, tuple):
        return tuple(map(as_text, level))
    return normalised(level) if isinstance(level, str) else str(level).removesuffix(".0")


def is_short_float(value: Any) -> bool:
    """Whether a value is an array of float32 or float16."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.itemsize < 8


def decimals(values: NDArray[Any]) -> Array:
    """Short floats in float64, each as the short decimal that it stands for, if there is one."""
    found = wide = values.astype(float)
    sure = np.finfo(values.dtype).precision
    with np.errstate(all="ignore"):
        for digits in (sure + 1, sure):
            scale = 10 ** (digits - 1 - np.floor(np.log10(np.abs(wide))))
            rounded = np.round(wide * scale) / scale
            found = np.where((scale > 1) & (rounded.astype(values.dtype) == values), rounded, found)
    return found


def folded(name: str) -> str:
    """A column's name, whatever its case and outer spaces."""
    return str(normalised(name)).casefold()


def near_columns(
    names: Iterable[str], columns: Iterable[str], taken: Collection[str] = ()
) -> dict[str, str]:
    """For each name, the one column that it equals but for case or outer spaces.

    A column that is `taken`, or that two of the names would share, goes to none.
    """
    wanted: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        wanted.setdefault(folded(name), []).append(name)
    found: dict[str, list[str]] = {}
    for column in columns if wanted else ():
        if (key := folded(column)) in wanted:
            found.setdefault(key, []).append(column)
    return {
        wanted[key][0]: own[0]
        for key, own in found.items()
        if len(own) == len(wanted[key]) == 1 and own[0] not in taken
    }
