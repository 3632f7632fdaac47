"""A long table of estimates, some of which may not exist."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from formulae.report.blocks import Block, Column, Notes
from formulae.report.tables import frame_table

MOST_SHOWN = 500


def estimate_blocks(frame: pd.DataFrame, title: str, notes: Sequence[str]) -> list[Block]:
    """The first rows of a frame, with a missing `estimate` marked, and then the notes."""
    table = frame_table(frame.iloc[:MOST_SHOWN], title=title, p_values=["p_value"])
    notes = list(notes)
    if "estimate" in frame and frame["estimate"].hasnans:
        first, *rest = table.columns
        cells = ["nonEst" if cell.strip() == "NA" else cell for cell in first.cells]
        table = replace(table, columns=[Column(first.heading, cells), *rest])
        notes.append("nonEst marks what the data cannot estimate, as when a cell has no rows.")
    if len(frame) > MOST_SHOWN:
        notes.append(f"These are the first {MOST_SHOWN} of {len(frame):,} rows; .frame has all.")
    return [table, Notes(notes)]
