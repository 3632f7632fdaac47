"""Reports as HTML that takes its colours from the page around it."""

import re
from collections.abc import Sequence
from html import escape
from itertools import zip_longest

from formulae.report.blocks import Block, Column, Notes, Table, Text
from formulae.report.text import visible

_MAX_ROWS_UNSCROLLED = 30
_IN_BACKTICKS = re.compile(r"(?<![^\s(])`([^`]+)`(?=[.,:;?)]?(?:\s|$))")

# "&" stands for the report's own element, named twice to outrank Jupyter's rules for tables. The
# sticky header hides the rows beneath it with the theme's background, or failing that a blur.
_STYLE = """
& {line-height: 1.45; font-variant-numeric: tabular-nums;
  border-left: 2px solid #8886; padding-left: .8em}
& .fm-block {margin: 0 0 1em}
& .fm-title {font-weight: 600; white-space: pre-wrap; margin-bottom: .2em}
& .fm-lines {white-space: pre-wrap}
& .fm-small {font-size: .9em; opacity: .8; white-space: pre-wrap; margin-top: .3em}
& .fm-box {overflow: auto; width: fit-content; max-width: 100%}
& .fm-long {max-height: 32em}
& pre {margin: 0; padding: 0; color: inherit; background: none; white-space: pre}
& code {padding: 0 .2em; color: inherit; background: #8882}
& ul {margin: 0; padding-left: 1.4em}
& table {border: 0; border-collapse: separate; border-spacing: 0; table-layout: auto; margin: 0;
  color: inherit; font-size: inherit}
& table tbody tr {background: none}
& table tbody tr:hover {background: #8882}
& th, & td {border: 0; padding: .2em .7em; max-width: none; text-align: right; white-space: pre}
& tbody th {font-weight: normal}
& thead th {font-weight: 600; border-top: 1px solid; border-bottom: 1px solid #888}
& tbody tr:last-child > * {border-bottom: 1px solid}
& .fm-rule > * {border-top: 1px solid #888}
& .fm-mark {display: inline-block; width: 1.6em; text-align: left}
& .fm-left {text-align: left}
& .fm-center {text-align: center}
& .fm-long thead th {position: sticky; top: 0; backdrop-filter: blur(12px);
  background: var(--jp-layout-color0, var(--vscode-editor-background, transparent))}
""".replace("&", "div.formulae.formulae")


def render(blocks: Sequence[Block]) -> str:
    """One element with its styles, marked so that MathJax leaves dollar signs alone."""
    body = "\n".join(f'<div class="fm-block">{_block(block)}</div>' for block in blocks)
    return (
        f'<div class="formulae tex2jax_ignore mathjax_ignore">\n<style>{_STYLE}</style>\n'
        f"{body}\n</div>"
    )


def _block(block: Block) -> str:
    if isinstance(block, Notes):
        items = "".join(f"<li>{_prose(note)}</li>" for note in block.lines)
        return _div("fm-title", "Notes:") + _box(f"<ul>{items}</ul>", len(block.lines))
    body = _table(block) if isinstance(block, Table) else _text(block)
    heading, _, details = block.title.partition("\n")
    return _div("fm-title", heading) + _div("fm-lines", details.lstrip("\n")) + body


def _prose(text: str) -> str:
    return _IN_BACKTICKS.sub(r"<code>\1</code>", escape(visible(text)))


def _text(block: Text) -> str:
    text = "\n".join(block.lines)
    content = f"<pre>{escape(text)}</pre>" if block.preformatted else _div("fm-lines", text)
    return _box(content, text.count("\n") + 1)


def _table(table: Table) -> str:
    columns = table.all_columns
    head = "".join(map(_heading, columns))
    cells = [
        _cells(column, are_labels=position == 0 and len(table.labels) > 0)
        for position, column in enumerate(columns)
    ]
    body = "\n".join(
        ('<tr class="fm-rule">' if position and position in table.rules else "<tr>")
        + "".join(row)
        + "</tr>"
        for position, row in enumerate(zip(*cells, strict=True))
    )
    grid = f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}\n</tbody>\n</table>"
    is_long = table.scrolls and table.row_count > _MAX_ROWS_UNSCROLLED
    count = _div("fm-small", f"{table.row_count:,} rows: scroll for more." if is_long else "")
    return _box(grid, table.row_count if is_long else 0) + count + _div("fm-small", table.footer)


def _heading(column: Column) -> str:
    room = _mark("") if column.marks else ""
    return f'<th scope="col"{_alignment(column)}>{_cell(column.heading)}{room}</th>'


def _mark(text: str) -> str:
    return f'<span class="fm-mark">{escape(text)}</span>'


def _cells(column: Column, *, are_labels: bool) -> list[str]:
    tag, scope = ("th", ' scope="row"') if are_labels else ("td", "")
    opening = f"<{tag}{scope}{_alignment(column)}>"
    marked = zip_longest(column.cells, map(_mark, column.marks), fillvalue="")
    return [f"{opening}{_cell(cell)}{mark}</{tag}>" for cell, mark in marked]


def _cell(text: str) -> str:
    return escape(visible(text).strip(" "))


def _alignment(column: Column) -> str:
    return "" if column.align == "right" else f' class="fm-{column.align}"'


def _box(content: str, rows: int) -> str:
    """Content that scrolls when it is too wide or too long for the page."""
    if rows > _MAX_ROWS_UNSCROLLED:
        return f'<div class="fm-box fm-long" tabindex="0">{content}</div>'
    return f'<div class="fm-box">{content}</div>'


def _div(style: str, text: str) -> str:
    return f'<div class="{style}">{escape(text)}</div>' if text else ""
