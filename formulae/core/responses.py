"""A response as the solvers and the scores see it."""

from typing import Any

from formulae.design.terms.variables import Variable
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array
from formulae.numerics.data.rows import Rows


def two_classes(response: Variable) -> tuple[Any, Any]:
    """The labels of a binomial response, the event last. Refuses any other number of levels."""
    levels = response.levels
    if levels is None:
        return (0, 1)
    if len(levels) == 1:
        raise DataError(f"The response `{response.label}` has only one value, {levels[0]!r}.")
    if len(levels) > 2:
        raise DataError(
            f"The response `{response.label}` has {len(levels)} classes, "
            f"{listing(map(repr, levels))}, and a binomial model takes two. Use fm.mnlogit, or "
            f"name the event: I({response.label} == {levels[-1]!r})."
        )
    return levels[0], levels[1]


def less_offset(rows: Rows) -> Array:
    """What is left of the response for a surface to fit."""
    return rows.response if rows.offset is None else rows.response - rows.offset


def class_weights(rows: Rows, n_classes: int) -> list[Array]:
    """For each class, how much of each row belongs to it."""
    y = rows.response
    shares = [1 - y, y] if n_classes == 2 else [(y == k) * 1.0 for k in range(n_classes)]
    return [rows.weigh(share) for share in shares]
