"""The numbers behind the coefficient plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from formulae.analysis.coefficients import ratio_name
from formulae.analysis.naming import (
    Drop,
    Labels,
    attributed,
    coefficient_frames,
    headings,
    shown_rows,
)
from formulae.arguments import check_share
from formulae.core.protocols import HasCoefficients
from formulae.design.terms.layout import INTERCEPT
from formulae.report.plots.canvas import footnote
from formulae.report.plots.coefficients import draw_coefficients

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_coefficients(
    fit: HasCoefficients,
    *others: HasCoefficients,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    keep: Drop | None = None,
    drop: Drop = (),
    exponentiate: bool = False,
    intercept: bool = False,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Axes":
    """The coefficients and their intervals, beside those of any other fits.

    Parameters
    ----------
    *others
        More fits with coefficients.
    names, labels, keep, drop, alpha
        As for `regression_table`.
    exponentiate : bool
        Show odds, rate or other ratios, on a logarithmic axis with a line at 1.
    intercept : bool
        Whether to show the intercept, whose size often dwarfs the rest.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("mpg ~ scale(wt) + scale(hp)", fm.datasets.load("mtcars")).fit()
    >>> [tick.get_text() for tick in fit.plot_coefficients().get_yticklabels()]
    ['scale(wt)', 'scale(hp)']
    """
    check_share("alpha", alpha)
    fits = (fit, *others)
    titles = headings(names, len(fits))
    frames = {
        " ".join(filter(None, (heading if others else "", equation))): frame
        for each, heading in zip(fits, titles, strict=True)
        for equation, frame in coefficient_frames(each, alpha, exponentiate=exponentiate).items()
    }
    blueprints = [each.blueprint for each in fits]
    rows, shown, _ = shown_rows(list(frames.values()), blueprints, labels, keep, drop)
    if not intercept and keep is None and len(shown) > 1:
        shown.pop(INTERCEPT, None)
    if not shown:
        raise ValueError("drop= leaves no coefficient to plot.")
    frames = {name: own.reindex(list(shown)) for name, own in zip(frames, rows, strict=True)}
    kinds = set(map(ratio_name, fits)) if exponentiate else {"Estimate"}
    x_label = kinds.pop() if len(kinds) == 1 else "Ratio"
    if any(frame["lower"].notna().any() for frame in frames.values()):
        x_label += f" and {100 * (1 - alpha):g}% interval"
    drawn = draw_coefficients(frames, list(shown.values()), x_label, ax, log=exponentiate)
    return footnote(drawn, attributed([each.caveats for each in fits], titles))
