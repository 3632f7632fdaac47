"""A figure that a notebook shows once. Importing this module imports matplotlib."""

from collections.abc import Sequence

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, LogLocator, MaxNLocator


class ShownOnce(Figure):
    """A notebook shows a cell's value and then every open figure, so this one closes when shown."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> None:
        if "inline" in mpl.get_backend():
            plt.close(self)


class RatioLocator(LogLocator):
    """Minor ticks of a logarithmic axis, evenly valued where it spans too little for the usual."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        """The ticks between two limits."""
        is_narrow = 0 < max(vmin, vmax) < 3 * min(vmin, vmax)
        return (
            MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(vmin, vmax)
            if is_narrow
            else super().tick_values(vmin, vmax)
        )


class PlainLogFormatter(LogFormatter):
    """The ticks that matplotlib would name on a logarithmic axis, as 0.5 and not as a power."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        """A tick's label."""
        return f"{x:g}" if super().__call__(x, pos) else ""
