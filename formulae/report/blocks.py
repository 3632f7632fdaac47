"""The parts of a report, as plain strings that know nothing of any output format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Alignment: TypeAlias = Literal["left", "center", "right"]

INDENT = "\N{NO-BREAK SPACE}" * 2  # sets in a row's name, in every format


@dataclass(frozen=True)
class Column:
    """A heading over cells that are already rounded.

    Spaces around a cell keep R's widths in text; the other formats drop them. `marks`, such as
    stars, hang to the right of the cells, so that the digits stay in line.

    Examples
    --------
    >>> Column("Estimate", ["37.285", "-5.344"]).align
    'right'
    """

    heading: str
    cells: Sequence[str]
    align: Alignment = "right"
    marks: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """Columns of equal length, with or without row names.

    Parameters
    ----------
    labels : sequence of str
        Row names; empty for a table without them.
    columns : sequence of Column
    title, footer : str
        Lines above and below the table.
    label_heading : str
        The heading over the row names.
    rules : collection of int
        Positions, from 0, of the rows that have a rule above them.
    scrolls : bool
        Whether, in HTML, a long table may stand in a box that scrolls.

    Examples
    --------
    >>> Table(["wt", "hp"], [Column("VIF", ["1.77", "1.77"])]).row_count
    2
    """

    labels: Sequence[str]
    columns: Sequence[Column]
    title: str = ""
    footer: str = ""
    label_heading: str = ""
    rules: Collection[int] = ()
    scrolls: bool = True

    def __post_init__(self) -> None:
        rows = self.row_count
        for column in self.columns:
            if len(column.cells) != rows:
                raise ValueError(
                    f"Column {column.heading!r} has {len(column.cells)} cells in a table of "
                    f"{rows} rows. Give one cell a row, and '' for a blank."
                )

    @property
    def row_count(self) -> int:
        """The number of rows below the headings."""
        return len(self.labels) or (len(self.columns[0].cells) if self.columns else 0)

    @property
    def all_columns(self) -> Sequence[Column]:
        """The columns, led by the row names where there are any."""
        if len(self.labels):
            return [Column(self.label_heading, self.labels, "left"), *self.columns]
        return self.columns


@dataclass(frozen=True)
class Text:
    """Lines under an optional title; `preformatted` keeps their spacing in every format.

    Examples
    --------
    >>> Text(["ols(mpg ~ wt)"], title="Call:").lines
    ['ols(mpg ~ wt)']
    """

    lines: Sequence[str]
    title: str = ""
    preformatted: bool = False


@dataclass(frozen=True)
class Notes:
    """Remarks shown as a list, each once, and not at all when there are none.

    Examples
    --------
    >>> Notes(["The baseline of C(cyl) is 4."]).lines
    ['The baseline of C(cyl) is 4.']
    """

    lines: Sequence[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "lines", list(dict.fromkeys(self.lines)))


Block: TypeAlias = Table | Text | Notes


def is_empty(block: Block) -> bool:
    """Whether a block has nothing to show, so that it should take no space."""
    if isinstance(block, Table):
        return not (block.columns or len(block.labels))
    return not (block.lines or (isinstance(block, Text) and block.title))
