"""Reports as LaTeX, with booktabs rules."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from formulae.report.blocks import INDENT, Block, Column, Notes, Table
from formulae.report.latex_characters import definitions, escape
from formulae.report.text import visible

_MAX_ROWS_ON_A_PAGE = 40

_GAP = "\n\n\\medskip\n"
_LABEL = re.compile(r"[\w:./+-]*", re.ASCII)
_LIGATURE = re.compile(r"([-,])(?=\1)")
_MINUS = re.compile(r"(^\(?|(?<=\d, ))-(?=\d|Inf$)")


def render(blocks: Sequence[Block], caption: str = "", label: str = "") -> str:
    """The blocks as paragraphs or, with a caption, as a numbered table. There is no preamble."""
    check_label(label, caption)
    body = _numbered(blocks, caption, label) if caption else _GAP.join(map(_block, blocks))
    return "\n".join([*definitions(body), body]) + "\n"


def check_label(label: str, caption: str) -> None:
    """Refuse a label that would not compile, or would refer to nothing."""
    if label and not caption:
        raise ValueError("label= refers to a table's number, which comes with caption=. Give both.")
    if not _LABEL.fullmatch(label):
        raise ValueError(
            f'label= takes letters, digits and :._-/+, as in "tab:main", not {label!r}.'
        )


def _numbered(blocks: Sequence[Block], caption: str, label: str) -> str:
    """A float, unless a table runs over pages: then that table holds the caption."""
    heading = rf"\caption{{{_escape(caption)}}}" + (rf"\label{{{label}}}" if label else "")
    tables = (x for x in blocks if isinstance(x, Table) and x.row_count > _MAX_ROWS_ON_A_PAGE)
    long = next(tables, None)
    parts = []
    for block in blocks:
        if isinstance(block, Notes):
            parts.append(_small(block.lines))
        elif isinstance(block, Table) and (block is long or block.title == caption):
            parts.append(_table(block, [], heading if block is long else ""))
        else:
            parts.append(_block(block))
    if long is not None:
        return _GAP.join(parts)
    opening = [r"\begin{table}[htbp]", r"\centering", heading, r"\smallskip"]
    return "\n".join([*opening, _GAP.join(parts), r"\end{table}"])


def _small(lines: Sequence[str]) -> str:
    return _paragraph([rf"{{\footnotesize {_escape(line)}}}" for line in lines]) if lines else ""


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


def _table(table: Table, title: list[str], caption: str = "") -> str:
    columns = table.all_columns
    alignments = "".join(x.align[0] + (r"@{\hspace{2em}}" if x.marks else "") for x in columns)
    head = [r"\toprule", _row([_cell(column.heading) for column in columns]), r"\midrule"]
    body = [
        ("\\midrule\n" if position and position in table.rules else "") + _row(row)
        for position, row in enumerate(zip(*map(_cells, columns), strict=True))
    ]
    if table.row_count > _MAX_ROWS_ON_A_PAGE:
        first = [caption + r" \\", *head, r"\endfirsthead"] if caption else []
        place = "c" if caption else "l"
        opening = [rf"\begin{{longtable}}[{place}]{{{alignments}}}", *first, *head, r"\endhead"]
        grid = [*opening, r"\bottomrule", r"\endfoot", *body, r"\end{longtable}"]
    else:
        opening = [rf"\noindent\begin{{tabular}}{{{alignments}}}", *head]
        grid = [*opening, *body, r"\bottomrule", r"\end{tabular}"]
    parts = [_paragraph(title) if title else "", "\n".join(grid), _small(table.footer.splitlines())]
    return "\n\\par\\nopagebreak\\smallskip\n".join(filter(None, parts))


def _cells(column: Column) -> list[str]:
    return [_cell(*marked) for marked in zip_longest(column.cells, column.marks, fillvalue="")]


def _cell(text: str, mark: str = "") -> str:
    cell = _MINUS.sub(r"\1$-$", _escape(text).strip())
    cell = r"\quad{}" * text.startswith(INDENT) + cell
    hanging = f"$^{{{mark}}}$" if set(mark) == {"*"} else _escape(mark)
    return rf"{cell}\rlap{{{hanging}}}" if mark else cell


def _row(escaped: Sequence[str]) -> str:
    # A rule would take an opening parenthesis after it for its own argument.
    guard = "{}" if escaped[0].startswith("(") else ""
    return guard + " & ".join(escaped) + r" \\"
