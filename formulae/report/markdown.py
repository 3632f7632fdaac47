"""Reports as Markdown, with pipe tables."""

import re
from collections.abc import Sequence

from formulae.report.blocks import Block, Column, Notes, Table
from formulae.report.text import aligned, visible

_ESCAPES = str.maketrans({character: "\\" + character for character in "\\`*_[]<>|&$~^#@"})
# The place for a backslash in a line that would otherwise open a list or underline a heading.
_LINE_MARKER = re.compile(r"^(?=[-+=:])|^\d+(?=[.)](?: |$))")
_RULE_ENDS = {"left": (":", "-"), "center": (":", ":"), "right": ("-", ":")}


def render(blocks: Sequence[Block]) -> str:
    """The blocks with a blank line between them."""
    return "\n\n".join(part for block in blocks for part in _parts(block) if part) + "\n"


def _escape(text: str) -> str:
    return visible(text).strip(" ").translate(_ESCAPES)


def _line(text: str) -> str:
    return _LINE_MARKER.sub(r"\g<0>\\", _escape(text))


def _paragraph(text: str, emphasis: str = "") -> str:
    lines = [emphasis + _line(line) + emphasis for line in text.splitlines() if line.strip()]
    return "  \n".join(lines)


def _parts(block: Block) -> list[str]:
    if isinstance(block, Notes):
        return ["**Notes:**", "\n".join(f"- {_line(note)}" for note in block.lines)]
    title = _paragraph(block.title, "**")
    if isinstance(block, Table):
        return [title, _table(block), _paragraph(block.footer)]
    text = "\n".join(block.lines)
    return [title, _fenced(text) if block.preformatted else _paragraph(text)]


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _table(table: Table) -> str:
    rows = zip(*map(_column, table.all_columns), strict=True)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _column(column: Column) -> list[str]:
    """The heading, the rule that sets the alignment, and the cells."""
    escaped = [_escape(cell) for cell in column.cells]
    marks = [_escape(mark) for mark in column.marks]
    heading, *cells = aligned(Column(_escape(column.heading), escaped, column.align, marks))
    left, right = _RULE_ENDS[column.align]
    return [heading, left + "-" * max(1, len(heading) - 2) + right, *cells]
