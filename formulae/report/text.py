"""Reports as plain text, in R's layout."""

import re
import unicodedata
from collections.abc import Sequence

from formulae.report.blocks import Block, Column, Notes, Table

_PAD = {"left": str.ljust, "center": str.center, "right": str.rjust}
# Up to 78 characters that end with a word, or else one longer word. A summary has long notes as
# a rule, and `textwrap` would take longer over them than the tables take.
_NOTE_LINE = re.compile(r"\S.{0,77}(?!\S)|\S+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def render(blocks: Sequence[Block]) -> str:
    """The blocks with a blank line between them."""
    return "\n\n".join(["\n".join(_lines(block)) for block in blocks])


def visible(text: str) -> str:
    """Text on one line, with line breaks and other control characters spelt as escapes."""
    return text if text.isprintable() else _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def aligned(column: Column) -> list[str]:
    """The heading and the cells, padded to take the same width on a screen."""
    cells = [column.heading, *column.cells]
    if column.marks:
        room = max(map(len, column.marks))
        marked = zip(cells, ["", *column.marks], strict=True)
        cells = [cell + mark.ljust(room) for cell, mark in marked]
    pad = _PAD[column.align]
    joined = "".join(cells)
    if joined.isascii() and joined.isprintable():
        width = max(map(len, cells))
        return [pad(cell, width) for cell in cells]
    cells = [visible(cell) for cell in cells]
    widths = [sum(map(_screen_width, cell)) for cell in cells]
    width = max(widths)
    return [pad(cell, width + len(cell) - own) for cell, own in zip(cells, widths, strict=True)]


def _screen_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _lines(block: Block) -> list[str]:
    if isinstance(block, Notes):
        notes = ["- " + "\n  ".join(_NOTE_LINE.findall(visible(note))) for note in block.lines]
        return ["Notes:", *notes]
    lines = _table_lines(block) if isinstance(block, Table) else list(block.lines)
    return [block.title, *lines] if block.title else lines


def _table_lines(table: Table) -> list[str]:
    rows = list(map(" ".join, zip(*map(aligned, table.all_columns), strict=True)))
    lines = list(map(str.rstrip, rows))
    for position in sorted(table.rules, reverse=True):
        lines.insert(position + 1, "-" * len(rows[0]))
    return [*lines, "---", table.footer] if table.footer else lines
