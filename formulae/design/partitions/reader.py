"""Reads one partition as the whole frame would be read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.expressions.evaluation import LearningExpression, Run
from formulae.design.expressions.foreign import Method, Window
from formulae.design.frames.frame import Frame
from formulae.design.frames.values import Factor
from formulae.design.learning import Dropped, choose_rows
from formulae.design.observations import Observations
from formulae.errors import DataError
from formulae.formula.syntax import Call
from formulae.numerics.arrays import BoolArray
from formulae.numerics.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads a partition for a blueprint, keeping the rows that `chooser` and `filters` do."""

    blueprint: Blueprint
    chooser: Blueprint
    missing: str
    filters: tuple[Callable[[Rows], BoolArray], ...] = ()

    @property
    def columns(self) -> list[str]:
        """The columns to read."""
        return [*self.blueprint.columns, *self.chooser.columns]

    def open(self, part: pd.DataFrame) -> tuple[Run, Dropped]:
        """A run on the partition's usable rows."""
        frame = Frame.of(part, hold=False)
        choosing = self.chooser.run(frame)
        run = self.blueprint.run(frame)
        if not len(frame):  # an empty column has no telling what kind it is
            return run, Dropped()
        run = self.blueprint.with_frequencies(run)
        if counting := run.row_bound | (run.learned.keys() - self.blueprint.scope.learned.keys()):
            raise _needs_all_rows(min(counting))
        choosing = self.chooser.with_frequencies(choosing)
        # What fills a gap does not matter yet, only that it is filled.
        choosing.learned.update(
            {x.node.text: 1.0 for x in pending(self.chooser) if not x.is_column}
        )
        run.kept, dropped = choose_rows(self.chooser.program, choosing, self.missing)
        if foreign := choosing.row_bound | (choosing.learned.keys() & choosing.results.keys()):
            raise _needs_all_rows(min(foreign))
        return run, dropped

    def try_functions(self, rows: pd.DataFrame) -> None:
        """Try the user's functions on rows from all the partitions together.

        Within one partition `x - x.mean()` seems to go row by row, if x is constant there.
        """
        if self.blueprint.scope.functions:
            self.open(rows)

    def observe(self, part: pd.DataFrame) -> Observations:
        """The partition's usable rows, evaluated."""
        run = self.open(part)[0]
        found = self.blueprint.observe(run.frame, run.kept)
        for choose in self.filters:
            found = found.take(np.flatnonzero(choose(found.rows)))
        return found


def levels_of(factor: Factor) -> Factor:
    """The factor with one row for each level used."""
    return replace(factor, codes=factor.used)


def pooled_levels(factors: Sequence[Factor]) -> Factor:
    """A factor with one row for each level that any of some factors uses."""
    longest = max(factors, key=lambda factor: len(factor.levels))
    places = {level: place for place, level in enumerate(longest.levels)}
    ordered = all(factor.ordered for factor in factors)
    used: set[int] = set()
    for factor in factors:
        own = np.array([places.setdefault(level, len(places)) for level in factor.levels], int)
        ordered &= len(places) == len(longest.levels) and bool((np.diff(own) > 0).all())
        used.update(own[factor.codes].tolist())
    return replace(
        longest,
        codes=np.array(sorted(used), int),
        levels=list(places),
        ordered=ordered,
        all_used=False,
    )


def _needs_all_rows(text: str) -> DataError:
    return DataError(
        f"`{text}` depends on other rows than its own, which on Dask lie in other partitions. "
        "Compute it as a column first."
    )


def check_row_wise(blueprint: Blueprint) -> None:
    for call in (part for x in blueprint.program.everything for part in x.walk()):
        # A statistic inside a method could decide which rows are missing, unless it only fills.
        fills = isinstance(call.node, Call) and call.node.function.text.endswith(".fillna")
        learns = isinstance(call, Method) and any(
            isinstance(x, LearningExpression) for x in call.walk()
        )
        if isinstance(call, Window) or (learns and not fills):
            raise _needs_all_rows(call.node.text)


def pending(blueprint: Blueprint) -> list[LearningExpression]:
    """The statistics and transforms that have not been learned, the inner ones first."""
    parts = (part for x in blueprint.program.everything for part in x.walk())
    by_text = {part.node.text: part for part in parts if isinstance(part, LearningExpression)}
    return [x for text, x in by_text.items() if text not in blueprint.scope.learned]
