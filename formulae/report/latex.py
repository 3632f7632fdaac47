"""Reports as LaTeX, with booktabs rules."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from formulae.report.blocks import Block, Column, Notes, Table
from formulae.report.latex_characters import definitions, escape
from formulae.report.text import visible

_MAX_ROWS_ON_A_PAGE = 40

_LIGATURE = re.compile(r"([-,])(?=\1)")
_MINUS = re.compile(r"(^\(?|(?<=\d, ))-(?=\d|Inf$)")


def render(blocks: Sequence[Block]) -> str:
    """The blocks as paragraphs, without a preamble or a float around them."""
    body = "\n\n\\medskip\n".join(map(_block, blocks))
    return "\n".join([*definitions(body), body]) + "\n"


def _escape(text: str, font: str = "%s") -> str:
    return _LIGATURE.sub(r"\1{}", escape(visible(text), font))


def _block(block: Block) -> str:
    if isinstance(block, Notes):
        items = [rf"\item {_escape(note)}" for note in block.lines]
        return "\n".join(
            [r"\noindent\textbf{Notes:}", r"\begin{itemize}", *items, r"\end{itemize}"]
        )
    title = [rf"\textbf{{{_escape(line)}}}" for line in block.title.splitlines() if line.strip()]
    if isinstance(block, Table):
        return _table(block, title)
    lines = "\n".join(block.lines).splitlines()
    if block.preformatted:
        # The typewriter font has other glyphs in the places of some accents.
        kept = [_escape(line.expandtabs(), r"\textrm{%s}").replace(" ", "~") for line in lines]
        # Without the empty box, TeX drops the spaces that start a line.
        return _paragraph(title + [rf"\texttt{{\mbox{{}}{line}}}" for line in kept])
    return _paragraph(title + [_escape(line) if line.strip() else r"\mbox{}" for line in lines])


def _paragraph(lines: list[str]) -> str:
    return "\\noindent " + "\\\\\n".join(lines)


def _table(table: Table, title: list[str]) -> str:
    columns = table.all_columns
    alignments = "".join(x.align[0] + (r"@{\hspace{2em}}" if x.marks else "") for x in columns)
    head = [r"\toprule", _row([_cell(column.heading) for column in columns]), r"\midrule"]
    body = [
        ("\\midrule\n" if position and position in table.rules else "") + _row(row)
        for position, row in enumerate(zip(*map(_cells, columns), strict=True))
    ]
    if table.row_count > _MAX_ROWS_ON_A_PAGE:
        opening = [rf"\begin{{longtable}}[l]{{{alignments}}}", *head, r"\endhead"]
        grid = [*opening, r"\bottomrule", r"\endfoot", *body, r"\end{longtable}"]
    else:
        opening = [rf"\noindent\begin{{tabular}}{{{alignments}}}", *head]
        grid = [*opening, *body, r"\bottomrule", r"\end{tabular}"]
    footer = [rf"{{\footnotesize {_escape(line)}}}" for line in table.footer.splitlines()]
    parts = [
        _paragraph(title) if title else "",
        "\n".join(grid),
        _paragraph(footer) if footer else "",
    ]
    return "\n\\par\\nopagebreak\\smallskip\n".join(filter(None, parts))


def _cells(column: Column) -> list[str]:
    return [_cell(*marked) for marked in zip_longest(column.cells, column.marks, fillvalue="")]


def _cell(text: str, mark: str = "") -> str:
    cell = _MINUS.sub(r"\1$-$", _escape(text).strip())
    hanging = f"$^{{{mark}}}$" if set(mark) == {"*"} else _escape(mark)
    return rf"{cell}\rlap{{{hanging}}}" if mark else cell


def _row(escaped: Sequence[str]) -> str:
    # A rule would take an opening parenthesis after it for its own argument.
    guard = "{}" if escaped[0].startswith("(") else ""
    return guard + " & ".join(escaped) + r" \\"
