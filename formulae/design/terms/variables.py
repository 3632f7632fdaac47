"""A model's variables: numbers, matrices of numbers, and factors with their levels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulae.design.frames.contrasts import Contrast
from formulae.design.frames.matching import normalised, places_among
from formulae.design.frames.text import check_levels
from formulae.design.frames.values import Factor, Value, as_factor, as_numbers, is_factor
from formulae.errors import DataError
from formulae.numerics.arrays import BoolArray

MAX_COLUMNS = 20_000
UNSEEN = -1  # the code of a level that the fit has not seen
MISSING = -2  # the code of a missing level, on a row that a model keeps

Encoded = NDArray[Any]  # numbers, or a factor's codes


@dataclass(frozen=True)
class Variable:
    """A factor if it has `levels`; else a matrix if it has a `width`; else a number.

    `respelt` are the values that count as a level from which they differ in spaces or encoding.
    """

    label: str
    width: int | None = None
    levels: tuple[Any, ...] | None = None
    contrast: Contrast = Contrast()  # noqa: RUF009
    respelt: tuple[str, ...] = field(default=(), compare=False)
    may_be_infinite: bool = False
    is_ordinal: bool = field(default=False, compare=False)

    @classmethod
    def learn(cls, label: str, value: Value) -> tuple["Variable", Encoded]:
        """What kind of variable a value is, and the value encoded."""
        if not is_factor(value):
            numbers = as_numbers(value, label)
            return cls(label, numbers.shape[1] if numbers.ndim > 1 else None), numbers
        factor = as_factor(value, label, merge=False)
        variable = cls.of_factor(label, factor, len(factor))
        return variable, variable.encode(factor)

    @classmethod
    def of_factor(cls, label: str, factor: Factor, n_rows: int) -> "Variable":
        """The variable that has those of a factor's levels that are used, in their order."""
        # A fold in which a factor is always missing must still know it for a factor.
        levels = list(factor.levels)
        if 0 < len(used_codes := factor.used) < len(levels):
            levels = [levels[code] for code in used_codes.tolist()]
        if not levels:
            raise DataError(f"`{label}` is missing in every row. Leave it out.")
        texts = () if set(map(type, levels)) == {int} else (x for x in levels if isinstance(x, str))
        if respelt := tuple(sorted(x for x in texts if normalised(x) != x)):
            used = set(map(normalised, levels))
            levels = [level for level in factor.merged().levels if level in used]
        if not factor.declared:
            check_levels(label, levels, n_rows)
        if len(levels) > MAX_COLUMNS and not factor.is_grouping:
            raise DataError(
                f"`{label}` has {len(levels):,} levels, and a model has at most {MAX_COLUMNS:,} "
                "columns. If it identifies rows, leave it out; otherwise merge its rare levels."
            )
        if not factor.ordered:
            try:
                levels.sort()
            except TypeError:
                levels.sort(key=str)
        return cls(
            label, None, tuple(levels), factor.contrast, respelt, is_ordinal=factor.is_ordinal
        )

    def encode(self, value: Value) -> Encoded:
        """A value as numbers, or as codes of this variable's levels with UNSEEN for any other."""
        if self.levels is None:
            numbers: Encoded = as_numbers(value, self.label)
            if numbers.shape[1:] != (() if self.width is None else (self.width,)):
                raise DataError(f"`{self.label}` has other columns on these rows than in the fit.")
            return numbers
        factor = as_factor(value, self.label, merge=False)
        if tuple(factor.levels) == self.levels:
            return factor.codes
        return places_among(factor.levels, self.levels).take(factor.codes)

    def blank(self, count: int) -> Encoded:
        """The encoded value of rows on which the variable is missing."""
        if self.levels is not None:
            return np.full(count, MISSING, np.int32)
        return np.full(count if self.width is None else (count, self.width), np.nan, order="F")

    def padded(self, encoded: Encoded, gaps: BoolArray | None) -> Encoded:
        """The values of the rows that have one, with a blank in each gap."""
        if gaps is None:
            return encoded
        whole = self.blank(len(gaps))
        whole[~gaps] = encoded
        return whole
