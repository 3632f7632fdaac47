"""Predictors and noise. The slope of `x` is `SLOPE`, and `z` and the factor `f` have no effect."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

SLOPE = 0.5
AUTOCORRELATION = 0.5
GROUP_SD = 0.7

Data = dict[str, np.ndarray]


class Design(NamedTuple):
    """A size in words, and a function that draws predictors and noise of that size."""

    label: str
    draw: Callable[[Generator], Data]


def rows(n: int) -> Design:
    """Independent rows."""
    return Design(f"{n} rows", lambda rng: _columns(*rng.normal(size=(3, n)), np.arange(n)))


def series(n: int) -> Design:
    """One time series, whose predictors and noise are autoregressive."""
    return Design(f"{n} rows", lambda rng: _columns(*_autoregressive(rng, 3, n), np.arange(n)))


def groups(count: int, size: int = 6, treated: int | None = None) -> Design:
    """Groups with a random effect. `z` marks the treated ones, and `f` is constant in each."""

    def draw(rng: Generator) -> Data:
        g = np.arange(count).repeat(size)
        level, effect = rng.normal(scale=GROUP_SD, size=(2, count))[:, g]
        x, noise = rng.normal(size=(2, len(g)))
        z = 1.0 * (g < (treated or count // 2))
        # Labels of its own make the groups of each data set new to the fit of another.
        labels = g + rng.integers(2**40)
        return _columns(level + x, z, effect + noise, g) | {"g": labels, "effect": effect}

    return Design(f"{count} groups of {size}" + (f", {treated} treated" if treated else ""), draw)


def panel(units: int, periods: int, treated: int | None = None) -> Design:
    """Units with autoregressive noise. `z` is a treatment of some of them from half-way on."""

    def draw(rng: Generator) -> Data:
        g, t = np.indices((units, periods)).reshape(2, -1)
        x, noise = _autoregressive(rng, 2, units, periods).reshape(2, -1)
        z = 1.0 * ((g < (treated or units // 2)) & (t >= periods // 2))
        return _columns(x, z, noise, g) | {"g": g, "t": t}

    label = f"{units} units, {periods} periods"
    return Design(label + (f", {treated} treated" if treated else ""), draw)


def shocks(units: int, periods: int) -> Design:
    """Units whose predictors and noise share an autoregressive shock in each period."""

    def draw(rng: Generator) -> Data:
        g, t = np.indices((units, periods)).reshape(2, -1)
        own = rng.normal(size=(3, len(g)))
        return _columns(*(_autoregressive(rng, 3, periods)[:, t] + own), g) | {"g": g, "t": t}

    return Design(f"{units} units, {periods} periods", draw)


def _columns(x: np.ndarray, z: np.ndarray, noise: np.ndarray, unit: np.ndarray) -> Data:
    f = np.array(["a", "b", "c"])[unit % 3]
    return {"x": x, "z": z, "f": f, "eta": SLOPE * x, "noise": noise, "effect": np.zeros(len(x))}


def _autoregressive(rng: Generator, *shape: int) -> np.ndarray:
    """Stationary series of variance 1, along the last axis."""
    innovations = rng.normal(size=shape)
    innovations[..., 1:] *= np.sqrt(1 - AUTOCORRELATION**2)
    return lfilter([1], [1, -AUTOCORRELATION], innovations)
