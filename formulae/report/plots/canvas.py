"""What every plot is drawn with: axes, colours, users' text, and a scatter for any number of rows.

A plot of one panel starts with `axes(ax)` and returns the axes. A plot of several starts with
`panels(count)` and returns the figure. Colours come from `colour`, or `ink` in place of black, so
that the user's matplotlib style, light or dark, is respected. Users' text passes through `literal`,
which `label` and `legend` do by themselves.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from formulae.report.text import visible

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure
    from matplotlib.artist import Artist
    from matplotlib.axis import Axis
    from matplotlib.collections import PathCollection

# Only drawing imports matplotlib, which is slow to load, so annotations name its classes in quotes.
Axes: TypeAlias = "matplotlib.axes.Axes"
Figure: TypeAlias = "matplotlib.figure.Figure"
Floats = NDArray[np.float64]
Drawn = TypeVar("Drawn", bound=Any)  # Axes, or a Figure

# Okabe and Ito's colours, which people with any common colour blindness can tell apart. Grey
# stands for their black, and the yellow is darkened, so that each shows on white and on black.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C8C8C", "#B8AD1E")
BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, GREY, YELLOW = PALETTE
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
BAND_OPACITY = 0.2
LEVEL_WIDTH = 0.7

MAX_POINTS = 5_000
_CELLS = (150, 110)
_PANEL_INCHES = (4.6, 3.6)
_LABEL_WIDTH = 48
_MAX_TICKS = 30
_MAX_NOTE_LETTERS = 500
_CAPTION = "caption"
_TYPE = (0.56, 1.25)  # a letter's mean width and a line's height, as shares of the font's size
_GAP = 4  # points above a caption
_LETTER = (0.015, 0.05)  # the width and height of a small letter, as shares of a panel


def colour(position: int) -> str:
    """The colour of the series at `position`, from 0."""
    return PALETTE[position % len(PALETTE)]


def marker(position: int) -> str:
    """The marker of the series at `position`: it tells series apart in print without colour."""
    return MARKERS[position % len(MARKERS)]


def dodge(place: int, count: int) -> float:
    """How far from a level's tick the group at `place` stands."""
    return LEVEL_WIDTH * ((place + 0.5) / count - 0.5)


def ink() -> Any:
    """The colour of text in the current style: black, or white on a dark theme."""
    import matplotlib as mpl

    return mpl.rcParams["text.color"]


def literal(text: object) -> str:
    r"""A user's text, such that matplotlib does not read it as mathematics.

    Examples
    --------
    >>> print(literal("from $5 to $10"))
    from \$5 to \$10
    """
    return "\n".join(visible(line) for line in str(text).split("\n")).replace("$", r"\$")


def clipped(text: object, width: int = 32) -> str:
    """A long name with its middle left out, so that it cannot squeeze the panel away."""
    whole = str(text)
    return whole if len(whole) <= width else f"{whole[: width // 2]}…{whole[1 - width // 2 :]}"


def axes(ax: "Axes | None" = None, size: tuple[float, float] | None = None) -> "Axes":
    """The user's axes as they are, or else those of a new figure of `size` inches."""
    if ax is None:
        return _new_panel(_figure(size), 1, 1, 1)
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes):
        raise TypeError(f"ax= takes one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def panels(count: int) -> "tuple[Figure, list[Axes]]":
    """A new figure and its `count` panels, row by row."""
    columns = count if count <= 3 else min(4, math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = _figure((_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows) if count > 1 else None)
    return figure, [_new_panel(figure, rows, columns, place + 1) for place in range(count)]


class Panel(Protocol):
    """Something that can be drawn on one pair of axes."""

    def draw(self, ax: "Axes") -> None:
        """Draw it."""


def draw(contents: Sequence[Panel], ax: "Axes | None", choice: str) -> Any:
    """One panel on axes, or several on a figure. `choice` is the argument that picks one."""
    if len(contents) == 1:
        contents[0].draw(ax := axes(ax))
        return ax
    if ax is not None:
        raise ValueError(f"ax= takes one panel of these {len(contents)}. Choose it with {choice}.")
    figure, places = panels(len(contents))
    for content, place in zip(contents, places, strict=True):
        content.draw(place)
    return figure


def _figure(size: tuple[float, float] | None) -> "Figure":
    import matplotlib.pyplot as plt

    from formulae.report.plots.figure import ShownOnce

    return plt.figure(figsize=size, layout="constrained", FigureClass=ShownOnce)


def _new_panel(figure: "Figure", rows: int, columns: int, place: int) -> "Axes":
    ax = figure.add_subplot(rows, columns, place)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(ax: "Axes", x: object, y: object, title: object = None) -> "Axes":
    """Name the axes, and the panel if there is a `title`. Long names are wrapped."""
    ax.set_xlabel(wrapped(x))
    ax.set_ylabel(wrapped(y))
    if title is not None:
        ax.set_title(wrapped(title), fontsize="medium")
    return ax


def wrapped(text: object, width: int = _LABEL_WIDTH, max_lines: int = 3) -> str:
    """A user's text, made `literal`, with each line wrapped into `max_lines` at most."""
    lines = str(text).split("\n")
    return literal("\n".join(textwrap.fill(line, width, max_lines=max_lines) for line in lines))


def name_ticks(axis: "Axis", names: Iterable[object], max_ticks: int = _MAX_TICKS) -> None:
    """Put names at 0, 1, 2 and so on: at even steps if not all fit, and slanted if crowded."""
    texts = [literal(clipped(name)) for name in names]
    box = axis.axes.bbox
    inches = (box.width if axis is axis.axes.xaxis else box.height) / axis.axes.figure.dpi
    step = math.ceil(len(texts) / min(max_ticks, max(6 * inches, 8)))
    shown = texts[::step]
    crowded = axis is axis.axes.xaxis and max(map(len, shown)) * len(shown) > 12 * inches
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(0, len(texts), step), shown, **slant)


def legend(
    ax: "Axes",
    handles: "Sequence[Artist | tuple[Artist, ...]]",
    names: Sequence[object],
    title: object = None,
    loc: Any = "best",
    *,
    outside: bool = False,
) -> None:
    """A key to `handles`, which also shows names that start with an underscore."""
    # matplotlib before 3.10 leaves such names out, so they are filled in afterwards.
    key = ax.legend(
        handles,
        ["-"] * len(names),
        title=None if title is None else literal(title),
        loc="upper left" if outside else loc,
        bbox_to_anchor=(1, 1) if outside else None,
        fontsize="small",
        title_fontsize="small",
        ncols=math.ceil(len(names) / 12) or 1,
    )
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(literal(clipped(name, _LABEL_WIDTH)))


def log_axis(ax: "Axes", name: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers at its ticks."""
    from formulae.report.plots.figure import PlainLogFormatter, RatioLocator

    ax.set(**{f"{name}scale": "log"})
    axis = ax.xaxis if name == "x" else ax.yaxis
    axis.set_major_formatter(PlainLogFormatter())
    axis.set_minor_locator(RatioLocator(subs="auto"))
    axis.set_minor_formatter(PlainLogFormatter(minor_thresholds=(2, 0.5)))


def on_scales(ax: "Axes", x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Points as the axes space them: not finite where a logarithmic one has no place for them."""
    with np.errstate(all="ignore"):
        across = np.log(x) if ax.get_xscale() == "log" else x
        return across, np.log(y) if ax.get_yscale() == "log" else y


def reference_line(ax: "Axes", *, x: float | None = None, y: float | None = None) -> None:
    """A faint line across the panel, at `x` or at `y`."""
    if x is not None:
        ax.axvline(x, color=GREY, linestyle=":", linewidth=1, zorder=1)
    if y is not None:
        ax.axhline(y, color=GREY, linestyle=":", linewidth=1, zorder=1)


def scatter(
    ax: "Axes", x: ArrayLike, y: ArrayLike, color: Any = BLUE, marker: str = "o"
) -> "PathCollection":
    """Draw the finite points, however many there are.

    Beyond `MAX_POINTS`, those that share a cell of a fine grid become one marker at their mean,
    darker for more rows. Unlike a random sample, this shows every outlier, and where it lies.
    """
    from matplotlib.colors import to_rgba

    across = np.asarray(x, dtype=float)
    up = np.asarray(y, dtype=float)
    if not (finite := np.isfinite(np.add(*on_scales(ax, across, up)))).all():
        across = across[finite]
        up = up[finite]
    if (count := len(across)) <= MAX_POINTS:
        size = np.interp(math.log10(count or 1), [1.5, 3.7], [24, 6])
        opacity = float(np.interp(math.log10(count or 1), [2, 3.7], [0.8, 0.35]))
        return ax.scatter(across, up, size, color=color, marker=marker, alpha=opacity, linewidths=0)
    cells = _cells(*on_scales(ax, across, up))
    counts = np.bincount(cells)
    taken = counts.nonzero()[0]
    counts = counts[taken]
    across, up = (np.bincount(cells, values)[taken] / counts for values in (across, up))
    shades = np.tile(to_rgba(color), (len(taken), 1))
    shades[:, 3] = 0.25 + 0.55 * np.sqrt(counts / max(counts.max(), 25))
    return ax.scatter(across, up, 6, color=shades, marker=marker, linewidths=0, rasterized=True)


def foremost(xs: Sequence[Floats], ys: Sequence[Floats]) -> list[NDArray[np.bool_]]:
    """Which of each group's finite points to draw.

    Dense clouds on top of each other blend into one muddy colour. So beyond `MAX_POINTS`, each
    cell of the grid is left to the group that has the largest share of its own rows there.
    """
    x = np.concatenate(xs)
    y = np.concatenate(ys)
    sizes = [len(own) for own in xs]
    shown = np.isfinite(x + y)
    if len(xs) > 1 and np.count_nonzero(shown) > MAX_POINTS:
        group = np.repeat(np.arange(len(xs)), sizes)[shown]
        cells = _cells(x[shown], y[shown])
        counts = np.bincount(cells * len(xs) + group, minlength=math.prod(_CELLS) * len(xs))
        winners = (counts.reshape(-1, len(xs)) / np.maximum(sizes, 1)).argmax(axis=1)
        shown[shown.nonzero()] = winners[cells] == group
    return np.split(shown, np.cumsum(sizes)[:-1])


def _cells(x: Floats, y: Floats) -> NDArray[np.intp]:
    return _cell(x, _CELLS[0]) * _CELLS[1] + _cell(y, _CELLS[1])


def _cell(values: Floats, count: int) -> NDArray[np.intp]:
    low = values.min()
    span = np.ptp(values)
    return np.asarray((values - low) * ((count - 0.5) / (span or 1)), np.intp)


def name_points(ax: "Axes", x: ArrayLike, y: ArrayLike, names: Sequence[object]) -> None:
    """Write a name beside each point, on the side that faces the middle of the panel.

    A name that would cover another name or named point steps aside, on a thin line.
    """
    ax.autoscale_view()
    points = np.column_stack((x, y)).astype(float)
    places = (ax.transScale + ax.transLimits).transform(points)  # as shares of the panel
    taken = [(across - 0.01, across + 0.01, up) for across, up in places]
    for point, (across, up), name in zip(points, places, map(clipped, names), strict=True):
        side = 1 if across < 0.5 else -1
        start = across + side * 0.02
        left, right = sorted((start, start + side * _LETTER[0] * len(name)))
        crossed = [level for low, high, level in taken if low < right and high > left]
        steps = up + np.arange(len(taken) + 1) * _LETTER[1] * (-1 if up > 0.5 else 1)
        level = next((k for k in steps if all(abs(k - z) > 0.8 * _LETTER[1] for z in crossed)), up)
        taken.append((left, right, level))
        leader = {"arrowstyle": "-", "color": GREY, "lw": 0.6, "relpos": (side < 0, 0.5)}
        text = ax.annotate(
            literal(name),
            tuple(point),
            (start, level),
            textcoords="axes fraction",
            arrowprops=None if level == up else leader,
        )
        text.set(size="x-small", ha="left" if side > 0 else "right", va="center", in_layout=False)


def footnote(drawn: Drawn, notes: Sequence[str]) -> Drawn:
    """Write notes in small type, each once and on lines of its own.

    A figure of ours grows to hold them along its foot. On a user's axes they are captions.
    """
    from formulae.report.plots.figure import ShownOnce

    figure = drawn.figure
    if isinstance(figure, ShownOnce) and (drawn is figure or figure.axes == [drawn]):
        written = figure.get_supxlabel()
        texts = [_paragraphs(note, figure.get_figwidth(), "small") for note in dict.fromkeys(notes)]
        if new := "\n".join(text for text in texts if text not in written):
            figure.set_figheight(figure.get_figheight() + _inches_high(new, "small"))
            text = f"{written}\n{new}".strip()
            figure.supxlabel(text, x=0.01, ha="left", size="small", alpha=0.8)
    else:
        for note in notes:
            caption(drawn, note, "x-small")
    return drawn


def caption(ax: "Axes", words: str, size: str = "small") -> None:
    """Write beneath a panel's label and its earlier captions, unless one of them says the same."""
    earlier = [each for each in ax.texts if each.get_gid() == _CAPTION]
    if any(each.get_label() == words for each in earlier):
        return
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    text = _paragraphs(words, inches, size)
    beneath = [ax.xaxis.label if ax.axison else ax, *earlier][-1]
    below: Any = {"xycoords": beneath, "xytext": (0, -_GAP), "textcoords": "offset points"}
    look: Any = {"ha": "center", "va": "top", "size": size, "alpha": 0.8}
    written = ax.annotate(text, (0.5, 0), gid=_CAPTION, label=words, **below, **look)
    if not ax.figure.get_constrained_layout():
        _make_room(
            ax, sum(_inches_high(x.get_text(), x.get_fontsize()) for x in [*earlier, written])
        )


def _make_room(ax: "Axes", inches: float) -> None:
    """Widen the margin beneath each row of panels to hold its labels and so much more."""
    if (spec := ax.get_subplotspec()) is None:
        return
    figure = ax.figure
    margins = figure.subplotpars
    rows = spec.get_topmost_subplotspec().get_gridspec().nrows
    labels = ax.xaxis.get_tightbbox() or ax.bbox
    pixels = ax.bbox.y0 - labels.y0 + (inches + _GAP / 72) * figure.dpi
    room = min(pixels / figure.bbox.height, 0.5 * margins.top / rows)
    bottom = max(margins.bottom, room)
    gap = room + min(room, _inches_high("Title", "large") * figure.dpi / figure.bbox.height)
    height = (margins.top - bottom - (rows - 1) * gap) / rows
    if height > 0:
        figure.subplots_adjust(bottom=bottom, hspace=max(margins.hspace, gap / height))


def _paragraphs(words: str, inches: float, size: str) -> str:
    letters = max(20, int(72 * inches / (_TYPE[0] * _points(size))))
    return wrapped(words, letters, math.ceil(_MAX_NOTE_LETTERS / letters))


def _inches_high(text: str, size: str | float) -> float:
    return (len(text.splitlines()) * _TYPE[1] * _points(size) + _GAP) / 72


def _points(size: str | float) -> float:
    from matplotlib.font_manager import FontProperties

    return FontProperties(size=size).get_size_in_points()
