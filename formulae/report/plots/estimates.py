"""Estimates and their intervals, a row for each label: effects, means and contrasts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from formulae.report.estimates import EstimateTable
from formulae.report.plots import canvas
from formulae.report.plots.coefficients import draw_coefficients

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_estimates(
    frame: pd.DataFrame,
    labels: Sequence[str],
    x_label: str,
    ax: "Axes | None",
    *,
    reference: bool = True,
    log: bool = False,
) -> "Axes":
    """A frame's `estimate` and any `lower` and `upper`, with a `reference` line at no effect."""
    if frame.empty:
        raise ValueError("The table has no rows to plot.")
    frames = {"": frame.reindex(columns=["estimate", "lower", "upper"])}
    ax = draw_coefficients(frames, labels, x_label, ax, reference=reference, log=log)
    ax.set_ylabel("")
    return ax


class PlottedEstimates(EstimateTable):
    """A table of estimates, whose intervals have a confidence of `1 - alpha`, and its plot."""

    def __init__(
        self,
        frame: pd.DataFrame,
        title: str,
        notes: Sequence[str],
        x_label: str,
        *,
        alpha: float = 0.05,
        reference: bool = True,
        log: bool = False,
    ) -> None:
        super().__init__(frame, title, notes)
        self.notes = list(notes)
        self.alpha = alpha
        self._x_label = x_label
        self._look = {"reference": reference, "log": log}

    @property
    def labels(self) -> list[str]:
        """A text for each row."""
        return [", ".join(map(str, row)) for row in self.frame.index.to_frame().to_numpy(object)]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimates and their intervals.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.logit("vs ~ wt + am", fm.datasets.load("mtcars")).fit()
        >>> [tick.get_text() for tick in fit.marginal_effects().plot().get_yticklabels()]
        ['wt', 'am: 1 - 0']
        """
        interval = f", with {100 * (1 - self.alpha):g}% interval" * ("lower" in self.frame)
        drawn = draw_estimates(self.frame, self.labels, self._x_label + interval, ax, **self._look)
        return canvas.footnote(drawn, self.notes)
