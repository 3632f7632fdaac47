"""Long rows in memory, cut into a part for each thread."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

from formulae.numerics.data.rows import Rows, RowSource, Summary, merge
from formulae.numerics.threads import on_each, threads_for_rows


@dataclass(frozen=True, eq=False)
class ThreadedRows:
    """A `RowSource` whose parts are worked on at once. `sample` gives a preview of some size."""

    parts: list[Rows]
    n_rows: int
    sample: Callable[[int], Rows]

    def total(self, measure: Callable[[Rows], Summary]) -> Summary:
        """One pass. The parts are added in their order, so that every run rounds alike."""
        return reduce(merge, on_each(measure, self.parts, self.n_rows))

    def map(self, change: Callable[[Rows], Rows]) -> "ThreadedRows":
        """The parts, changed."""
        parts = on_each(change, self.parts, self.n_rows)
        return ThreadedRows(parts, self.n_rows, lambda size: change(self.sample(size)))

    def pair(self, other: RowSource, join: Callable[[Rows, Rows], Rows]) -> Rows:
        """All the rows, joined with the same rows of another model, however those are cut."""
        return self.sample(self.n_rows).pair(other, join)

    def preview(self, size: int) -> Rows:
        """The same rows as of one part."""
        return self.sample(size)


def _most_parts(rows: Rows) -> int:
    """Each part has a matrix of cross-products, which must cost less to add than to make."""
    return 2 * rows.n_rows // (rows.design.n_columns**2 + 1)


def threaded(source: RowSource) -> RowSource:
    """Long rows in parts, for a solver whose passes read nothing but the part that they are given.

    Any other source stays as it is. Absorbed factors are summed on threads of their own.
    """
    n_rows = source.n_rows
    if (threads := threads_for_rows(n_rows)) < 2 or not isinstance(source, Rows) or source.absorbed:
        return source
    if (count := min(threads, _most_parts(source))) < 2:
        return source
    bounds = pairwise(n_rows * part // count for part in range(count + 1))
    parts = [replace(source.take(slice(a, b)), start=source.start + a) for a, b in bounds]
    return ThreadedRows(parts, n_rows, source.preview)
