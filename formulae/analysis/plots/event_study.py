"""The numbers behind the event-study plot."""

from typing import TYPE_CHECKING

from formulae.analysis.naming import coefficient_frames, plain_column
from formulae.arguments import check_choice, check_share
from formulae.core.protocols import HasEstimates
from formulae.design.terms.layout import Piece
from formulae.messages import listing
from formulae.report.plots.canvas import footnote
from formulae.report.plots.coefficients import draw_event_study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_event_study(
    fit: HasEstimates, term: str | None = None, *, alpha: float = 0.05, ax: "Axes | None" = None
) -> "Axes":
    """Each period's coefficient and interval, along time, with the reference period at zero.

    Parameters
    ----------
    term : str, optional
        A term such as ``"C(period, baseline=5):treat"`` or ``"C(since, baseline=-1)"``, as
        `fit.terms` spells it. It is needed only if several could be meant.
    alpha : float
        The significance level: each interval has a confidence of `1 - alpha`.
    ax : matplotlib Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import formulae as fm
    >>> fit = fm.ols("wage ~ C(year, baseline=2005) * jobclass", fm.datasets.load("Wage")).fit()
    >>> fit.plot_event_study().get_xlabel()
    'year'
    """
    check_share("alpha", alpha)
    piece = _chosen(fit, term)
    time, coding = max(piece.factors, key=lambda factor: factor[1].n_cells)
    levels = time.levels or ()
    frame, *others = coefficient_frames(fit, alpha).values()
    if others:
        raise ValueError("An event study is drawn for one equation. See plot_coefficients().")
    frame = frame.iloc[piece.columns.ravel()].set_axis(coding.columns).reindex(range(len(levels)))
    node = next(node for node in piece.term.variables if node.text == time.label)
    x_label = plain_column(node, fit.blueprint.columns) or time.label
    y_label = f"Estimate and {100 * (1 - alpha):g}% interval"
    reference = time.contrast.left_out(levels, time.label)
    return footnote(draw_event_study(frame, levels, reference, x_label, y_label, ax), fit.caveats)


def _chosen(fit: HasEstimates, term: str | None) -> Piece:
    """The term that was named, or else the one most like an event study."""
    layout = fit.blueprint.layout
    studies = {
        piece.term.label: piece
        for piece in layout.pieces
        if _is_by_period(piece) and piece.columns.size == len(layout.columns[piece.term.label])
    }
    if not studies:
        raise ValueError(
            "An event study needs a coefficient for each period but one. Fit a term such as "
            "C(period, baseline=5) * treat, or C(since, baseline=-1)."
        )
    if term is not None:
        check_choice("term", term, studies)
        return studies[term]
    ranks = {
        label: (any(x.contrast.baseline is not None for x, _ in own.factors), len(own.term.key))
        for label, own in studies.items()
    }
    best = [label for label, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(f"Say which term to plot, with term=: {listing(map(repr, best))}.")
    return studies[best[0]]


def _is_by_period(piece: Piece) -> bool:
    """Whether the columns are one factor's dummies against a baseline, times a single column."""
    if not piece.factors or piece.full or not all(own.is_dummy for _, own in piece.factors):
        return False
    return piece.columns.size == max(own.n_cells for _, own in piece.factors) - 1
