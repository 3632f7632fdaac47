"""A smooth's partial effect: its own part of the linear predictor, as numbers and as a panel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulae.backends.additive.terms import SmoothComponent
from formulae.core.estimates import Estimates
from formulae.design.sample import Sample
from formulae.numerics.additive.basis_check import positions
from formulae.numerics.arrays import Array
from formulae.report.plots.canvas import Axes, Panel
from formulae.report.plots.effects import CurvePanel, SurfacePanel

_ALONG_A_CURVE = 200
_ALONG_A_SURFACE = 50
_RUG_ROWS = 1_000


def partial_effect(
    curve: SmoothComponent, estimates: Estimates, at: Any, alpha: float
) -> pd.DataFrame:
    """The effect with its interval, at given values of the curve's arguments or else on a grid."""
    names = curve.arguments
    if at is None:
        points = [each.ravel() for each in np.meshgrid(*_grid(curve), indexing="ij")]
    else:
        if np.ndim(at) < 2 and not isinstance(at, Mapping) and len(names) == 1:
            at = {names[0]: at}
        if isinstance(at, np.ndarray | list) or any(name not in at for name in names):
            raise ValueError(f"at= takes the values of {names}, by name.")
        points = list(np.broadcast_arrays(*(np.ravel(np.asarray(at[x], float)) for x in names)))
    contrasts = np.zeros((len(points[0]), len(estimates.coef)))
    contrasts[:, curve.columns] = curve.smooth.basis(*points)
    found = estimates.linear(contrasts)
    index = pd.MultiIndex.from_arrays(points, names=names)
    columns = {"effect": found.estimate, "se": found.se, **found.interval(alpha)}
    return pd.DataFrame(columns, index if len(names) > 1 else index.get_level_values(0))


def panel(
    curve: SmoothComponent, edf: float, estimates: Estimates, sample: Sample, alpha: float
) -> Panel:
    """The picture of a curve or a surface."""
    grid = _grid(curve)
    names = curve.arguments
    frame = partial_effect(curve, estimates, None, alpha)
    rug = _rug(curve, sample)
    effect, lower, upper = (frame[x].to_numpy(float) for x in ("effect", "lower", "upper"))
    name = f"{curve.label}, edf {edf:.2f}"
    if len(grid) == 1:
        return CurvePanel(names[0], name, grid[0], effect, (lower, upper), rug[0])
    name += "".join(f", {x} = {held[0]:.4g}" for x, held in zip(names[2:], grid[2:], strict=True))
    surface = effect.reshape(len(grid[0]), -1)
    return SurfacePanel((names[0], names[1]), name, grid[0], grid[1], surface, (rug[0], rug[1]))


def share_scale(curves: Sequence[SmoothComponent], axes: Sequence["Axes"]) -> None:
    """Put curves on one vertical scale, but for those under a numeric `by`, whose units differ."""
    alike = [
        ax
        for curve, ax in zip(curves, axes, strict=False)
        if len(curve.axes) == 1 and (curve.smooth.by is None or curve.smooth.levels)
    ]
    ends = [end for ax in alike for end in ax.get_ylim()]
    for ax in alike:
        ax.set_ylim(min(ends), max(ends))


def _grid(curve: SmoothComponent) -> list[Array]:
    """Points along the first two arguments. Any others are held at their middle knots."""
    axes = curve.axes
    count = _ALONG_A_CURVE if len(axes) == 1 else _ALONG_A_SURFACE
    spanned = [np.linspace(axis.knots[0], axis.knots[-1], count) for axis in axes[:2]]
    return [*spanned, *(np.median(axis.knots, keepdims=True) for axis in axes[2:])]


def _rug(curve: SmoothComponent, sample: Sample) -> list[Array]:
    """Where some of the rows lie. A saved fit has none, and a cycle's basis hides their places."""
    if sample.frame is None or any(axis.cyclic for axis in curve.axes):
        return [np.zeros(0)] * len(curve.axes)
    return positions(sample.rows.preview(_RUG_ROWS).design.select(curve.columns), curve.axes)[2]
