"""The psi functions of M-estimators, of residuals in units of their scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.numerics.arrays import Array


@dataclass(frozen=True)
class Psi:
    """A `weight`, which is psi(u) / u, and the `slope` of psi, as functions of |u| and `tuning`."""

    weight_at: Callable[..., Any]
    slope_at: Callable[..., Any]
    tuning: tuple[float, ...]

    def weight(self, u: Array) -> Array:
        """The weight of each residual."""
        return np.asarray(self.weight_at(np.abs(u), *self.tuning), float)

    def slope(self, u: Array) -> Array:
        """The derivative of psi."""
        return np.asarray(self.slope_at(np.abs(u), *self.tuning), float)


def _bisquare_slope(u: Array, c: float) -> Array:
    squares: Array = np.minimum(u / c, 1) ** 2
    return (1 - squares) * (1 - 5 * squares)


def _hampel_weight(u: Array, a: float, b: float, c: float) -> Array:
    weight: Array = a / np.maximum(u, a) * ((c - u) / (c - b)).clip(0, 1)
    return weight


# The tuning constants are statsmodels'. The first two are 95% efficient for normal errors.
PSI = {
    "huber": Psi(lambda u, t: t / np.maximum(u, t), lambda u, t: u <= t, (1.345,)),
    "bisquare": Psi(lambda u, c: (1 - np.minimum(u / c, 1) ** 2) ** 2, _bisquare_slope, (4.685,)),
    "hampel": Psi(
        _hampel_weight, lambda u, a, b, c: (u <= a) - (b < u) * (u <= c) * a / (c - b), (2, 4, 8)
    ),
    "andrews": Psi(
        lambda u, a: np.sinc(u / (a * math.pi)) * (u <= a * math.pi),
        lambda u, a: np.cos(u / a) * (u <= a * math.pi),
        (1.339,),
    ),
    "ramsay": Psi(lambda u, a: np.exp(-a * u), lambda u, a: np.exp(-a * u) * (1 - a * u), (0.3,)),
    "trimmed": Psi(lambda u, c: u <= c, lambda u, c: u <= c, (2,)),
}
