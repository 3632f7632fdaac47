"""The object that `summary()`, `anova()` and their kin return."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from formulae.keywords import advise_methods
from formulae.report import html, latex, markdown, text
from formulae.report.blocks import Block, Notes, is_empty

# statsmodels' names for a report's methods, and for a test's figures or the columns of its frame.
_METHODS = {"as_latex": "to_latex", "as_html": "to_html", "as_text": "__repr__"}
_FIGURES = {"pvalue": "p_value", "fvalue": "statistic", "tvalue": "statistic", "sd": "se"}
_FIGURES |= {"effect": "estimate", "df_num": "df", "df_denom": "df_resid"}


class Report:
    """Tables and text that print as R does and display as HTML in a notebook.

    Parameters
    ----------
    blocks : sequence of Table, Text or Notes
        What to show, from top to bottom.
    make_frame : callable
        Makes `frame`. It is called once, when the frame is first used or the report is pickled.
    caption, label : str
        What `to_latex` uses unless it is given others.

    Examples
    --------
    >>> from formulae.report import Text, frame_table
    >>> frame = pd.DataFrame({"vif": [1.766625]}, index=["wt"])
    >>> report = Report([Text(["mpg ~ wt + hp"]), frame_table(frame)], frame.copy)
    >>> report
    mpg ~ wt + hp
    <BLANKLINE>
         vif
    wt 1.767
    >>> float(report.frame.loc["wt", "vif"])
    1.766625
    """

    _caption = ""
    _label = ""

    def __init__(
        self,
        blocks: Sequence[Block],
        make_frame: Callable[[], pd.DataFrame],
        *,
        caption: str = "",
        label: str = "",
    ) -> None:
        latex.check_label(label, caption)
        self._caption = caption
        self._label = label
        self.blocks = tuple(block for block in blocks if not is_empty(block))
        self._make_frame = make_frame

    def __init_subclass__(cls) -> None:
        advise_methods(cls, vars(cls))

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The numbers behind the main table, unrounded."""
        return self._make_frame()

    def to_html(self) -> str:
        """An HTML fragment with its own styles, which takes its colours from the page."""
        return html.render(self.blocks)

    def to_latex(self, caption: str = "", label: str = "") -> str:
        r"""A LaTeX fragment. It needs the package booktabs, and longtable above 40 rows.

        Parameters
        ----------
        caption : str
            Plain text, which makes this a numbered table.
        label : str
            The key by which ``\ref`` gives that number.
        """
        return latex.render(self.blocks, caption or self._caption, label or self._label)

    def to_markdown(self) -> str:
        """Markdown with pipe tables, as GitHub, Jupyter and pandoc read it."""
        return markdown.render(self.blocks)

    def __repr__(self) -> str:
        return text.render(self.blocks)

    def _repr_html_(self) -> str:
        return self.to_html()

    if not TYPE_CHECKING:  # which would take this to mean that every name exists

        def __getattr__(self, name: str) -> Any:
            if name in _METHODS:
                return getattr(self, _METHODS[name])
            if (figure := _FIGURES.get(name)) in vars(self):
                return vars(self)[figure]
            if figure is not None and figure in self.frame:
                return self.frame[figure].to_numpy()
            if hasattr(type(self), name):  # a property that failed: let its own error show
                return object.__getattribute__(self, name)
            raise AttributeError(f"A report has no `{name}`. Print it, or see its numbers: .frame")

    def __getstate__(self) -> dict[str, Any]:
        # The frame travels in place of its maker, which may be a lambda or hold a whole fit.
        return {**vars(self), "frame": self.frame, "_make_frame": None}


advise_methods(Report, vars(Report))


class NotedFrame(pd.DataFrame):
    """A frame that is shown above its `attrs["notes"]`. What is computed from it is a plain one."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{text.render(self._notes())}".rstrip()

    def _repr_html_(self) -> str:
        return self.to_html() + html.render(self._notes())

    def _notes(self) -> list[Block]:
        return [Notes(self.attrs["notes"])] if self.attrs.get("notes") else []
