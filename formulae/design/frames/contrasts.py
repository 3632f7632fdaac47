"""How a factor's levels become columns."""

import datetime as dt
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulae.arguments import check_choice
from formulae.design.frames.matching import places_among
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.data.design import Coding

MAX_POLY_LEVELS = 95  # as in R: higher powers are all rounding error


@dataclass(frozen=True)
class Contrast:
    """A coding scheme by its name in patsy, with the level that it leaves out, if chosen."""

    kind: str = "Treatment"
    baseline: Any = None
    scores: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("Treatment", "Sum", "Poly", "Helmert", "Diff"))
        if not isinstance(self.baseline, Hashable):
            raise TypeError("the baseline must be one level")

    def suited_to(self, levels: Sequence[Any]) -> "Contrast":
        """This scheme, without a baseline or scores that some levels cannot have."""
        has_baseline = self._place(levels) >= 0
        has_scores = len(self.scores or ()) == len(levels)
        return self if has_baseline or has_scores else Contrast(self.kind)

    def left_out(self, levels: Sequence[Any], name: str) -> int:
        """The position of the level that gets no column of its own."""
        if self.baseline is None:
            return 0 if self.kind == "Treatment" else len(levels) - 1
        if (place := self._place(levels)) >= 0:
            return place
        raise DataError(
            f"The baseline {self.baseline!r} of `{name}` is not among the levels of the rows used: "
            f"{listing(map(repr, levels))}."
        )

    def _place(self, levels: Sequence[Any]) -> int:
        """The position of the baseline, given as a level or as its label; -1 if it is neither."""
        place = places_among([self.baseline], levels)[0]
        return int(place if place >= 0 else places_among([str(self.baseline)], labels(levels))[0])

    def code(self, levels: Sequence[Any], name: str, *, full: bool) -> tuple[Coding, list[str]]:
        """The coding, and each column's suffix. A `full` coding has a dummy for every level."""
        count = len(levels)
        names = labels(levels)
        left_out = self.left_out(levels, name)
        if full:
            return Coding(count, np.arange(count)), [f"[{label}]" for label in names]
        if self.kind == "Treatment" or count == 1:
            kept = [level for level in range(count) if level != left_out]
            return Coding(count, np.array(kept, int)), [f"[T.{names[level]}]" for level in kept]
        if self.kind == "Poly" and count > MAX_POLY_LEVELS:
            raise DataError(
                f"`{name}` has {count:,} levels; the limit for Poly contrasts is "
                f"{MAX_POLY_LEVELS}. For a trend, use poly() of a number."
            )
        if self.scores is not None and len(self.scores) != count:
            raise DataError(f"`{name}` has {count} levels but {len(self.scores)} scores.")
        import patsy

        options: dict[str, Any] = {
            "Sum": {"omit": names[left_out]},
            "Poly": {"scores": self.scores},
        }
        scheme = getattr(patsy, self.kind)(**options.get(self.kind, {}))
        coded = scheme.code_without_intercept(names)
        return Coding(count, np.asarray(coded.matrix, float)), list(coded.column_suffixes)


def labels(levels: Sequence[Any]) -> list[str]:
    """Levels as tables show them."""
    return [
        str(level).removesuffix(" 00:00:00") if isinstance(level, dt.date) else str(level)
        for level in levels
    ]


def treatment(reference: Any = None) -> Contrast:
    """Dummies against a baseline, by default the first level."""
    return Contrast("Treatment", reference)


def sum_to_zero(omit: Any = None) -> Contrast:
    """Deviations from the mean of the levels."""
    return Contrast("Sum", omit)


def polynomial(scores: Sequence[float] | None = None) -> Contrast:
    """Orthogonal polynomials over the levels, equally spaced unless scored."""
    return Contrast("Poly", scores=None if scores is None else tuple(map(float, scores)))


def helmert() -> Contrast:
    """Each level against the mean of those before it."""
    return Contrast("Helmert")


def difference() -> Contrast:
    """Each level against the one before it."""
    return Contrast("Diff")


CONTRASTS = {
    "Treatment": treatment,
    "Sum": sum_to_zero,
    "Poly": polynomial,
    "Helmert": helmert,
    "Diff": difference,
    "contr.treatment": treatment,
    "contr.sum": sum_to_zero,
    "contr.poly": polynomial,
    "contr.helmert": helmert,
    "contr.sdif": difference,
}
