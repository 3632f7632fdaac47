"""A table of estimates, which may be long, and some of which may not exist."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from formulae.report.blocks import Block, Column, Notes, is_empty
from formulae.report.criteria import headed
from formulae.report.report import Report
from formulae.report.tables import frame_table

MAX_SHOWN = 500


class EstimateTable(Report):
    """The first rows of a frame under a title, with a missing `estimate` marked, and notes.

    It is laid out when first shown, so that those who want only the `frame` do not wait for that.
    """

    def __init__(self, frame: pd.DataFrame, title: str, notes: Sequence[str]) -> None:
        self._source = frame
        self._title = title
        self._remarks = tuple(notes)
        self._make_frame = frame.copy

    @cached_property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        """The table and its notes."""
        frame = self._source
        notes = list(self._remarks)
        shown = frame.iloc[:MAX_SHOWN]
        inner = list[Column]()
        if shown.index.nlevels > 1:
            levels = map(shown.index.get_level_values, range(1, shown.index.nlevels))
            inner = [Column(str(x.name), list(map(str, x)), "left") for x in levels]
            shown = shown.set_axis(shown.index.get_level_values(0))
        table = headed(frame_table(shown, title=self._title, p_values=["p_value"]))
        if "estimate" in frame and frame["estimate"].hasnans:
            first, *rest = table.columns
            cells = ["nonEst" if cell.strip() == "NA" else cell for cell in first.cells]
            table = replace(table, columns=[Column(first.heading, cells), *rest])
            notes.append("nonEst marks what the data cannot estimate, as when a cell has no rows.")
        table = replace(table, columns=[*inner, *table.columns])
        if len(frame) > MAX_SHOWN:
            notes.append(f"These are the first {MAX_SHOWN} of {len(frame):,} rows; see .frame.")
        return tuple(block for block in (table, Notes(notes)) if not is_empty(block))
