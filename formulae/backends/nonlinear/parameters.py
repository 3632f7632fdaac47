"""The user's starting values and bounds, by name, as vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from formulae.arguments import whole_number
from formulae.design.frames.contrasts import labels
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import Array

Bounds = Mapping[str, tuple[float | None, float | None]]
Starts = int | tuple[dict[str, Any], ...] | None


@dataclass(frozen=True, eq=False)
class Parameters:
    """A name, a start and two bounds for each number to estimate, and each parameter's levels."""

    names: tuple[str, ...]
    start: Array
    lower: Array
    upper: Array
    levels: Mapping[str, tuple[Any, ...] | None]

    @classmethod
    def of(
        cls, start: Mapping[str, Any], bounds: Bounds, levels: Mapping[str, tuple[Any, ...] | None]
    ) -> Self:
        """Check the values, and spread a parameter that has `levels` over them."""
        for name in bounds:
            if name not in start:
                near = suggestion(str(name), start)
                raise ValueError(f"bounds= names `{name}`, which is not in start=. {near}".strip())
        names = list[str]()
        rows = list[tuple[float, float, float]]()
        for name, own in levels.items():
            low, high = _limits(name, bounds.get(name, (None, None)))
            names += [name] if own is None else [f"{name}[{text}]" for text in labels(own)]
            for value in _values(name, start[name], own):
                if not low <= value <= high:
                    raise ValueError(
                        f"`{name}` starts at {value:g}, outside its bounds, {low:g} to {high:g}."
                    )
                rows.append((value, low, high))
        values, lower, upper = np.array(rows).T
        return cls(tuple(names), values, lower, upper, levels)

    def named(self, chosen: Any) -> str:
        """The names of the chosen parameters, as prose."""
        return listing(f"`{self.names[j]}`" for j in np.flatnonzero(chosen))

    def describe(self, theta: Array) -> str:
        """Values of the parameters, as prose."""
        return listing(f"{name} = {x:.6g}" for name, x in zip(self.names, theta, strict=True))


def starting_values(start: Any) -> dict[str, Any]:
    """A copy of the user's dict or Series."""
    if not hasattr(start, "items") or not len(start):
        raise TypeError('nls needs a value to start each parameter from: start={"a": 1, "b": 0.5}.')
    return {str(name): dict(x) if hasattr(x, "items") else x for name, x in start.items()}


def further_starts(starts: Any) -> Starts:
    """A number of random starts, or a copy of the user's list or frame of them."""
    if starts is None or isinstance(starts, Real):
        return None if starts is None else whole_number("starts", starts, 0)
    listed = starts.to_dict("records") if isinstance(starts, pd.DataFrame) else starts
    if not (isinstance(listed, list | tuple) and all(hasattr(own, "items") for own in listed)):
        raise TypeError(
            'starts= takes a number of random starts, or a list such as [{"a": 1}, {"a": 5}].'
        )
    return tuple(map(starting_values, listed))


def _values(name: str, given: Any, levels: tuple[Any, ...] | None) -> list[float]:
    by_level = levels is not None and isinstance(given, dict)
    values = [given.get(level) for level in levels or ()] if by_level else [given]
    if not all(isinstance(x, int | float | np.number) and np.isfinite(x) for x in values):
        each = "" if levels is None else f", or a dict with one for {listing(map(repr, levels))}"
        raise ValueError(f"The start of `{name}` must be a finite number{each}, not {given!r}.")
    return [float(x) for x in values] * (1 if by_level or levels is None else len(levels))


def _limits(name: str, given: Any) -> tuple[float, float]:
    if np.shape(given) == (2,):
        low = -np.inf if given[0] is None else float(given[0])
        high = np.inf if given[1] is None else float(given[1])
        if low < high:
            return low, high
    raise ValueError(
        f"The bounds of `{name}` must be (lower, upper) with lower < upper and None for no limit, "
        f"not {given!r}. To fix a parameter, write its value in the formula."
    )
