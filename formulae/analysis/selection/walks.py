"""The rules by which a stepwise search picks each move, and stops.

Single terms are tried first, as in R. When none helps, a term may enter together with the terms
that it needs, so that a square or an interaction is found even if its parents do nothing alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from formulae.analysis.selection.scope import Subset
from formulae.analysis.selection.submodels import Measure, Score, Submodels

Direction: TypeAlias = Literal["both", "backward", "forward"]
Candidates: TypeAlias = dict[Subset, Measure]

_MIN_GAIN = 1e-10  # as a share of the criterion; a smaller gain is rounding
_PATIENCE = 10  # moves past the best model so far


class PathPoint(NamedTuple):
    """A model on the path, and the criterion's value there."""

    subset: Subset
    value: float


@dataclass(frozen=True, eq=False)
class Moves:
    """The models that are one move from any subset."""

    submodels: Submodels
    direction: Direction
    kept: Subset

    @property
    def start(self) -> Subset:
        """The first model of the path."""
        return self.kept if self.direction == "forward" else self.submodels.scope.everything

    def single(self, subset: Subset, score: Score | None = None) -> Candidates:
        """The models with one term less, and then those with one more.

        As in R, a term that adds nothing to the others goes first, the last of them first of all.
        """
        scope = self.submodels.scope
        terms = [] if self.direction == "forward" else scope.droppable(subset)
        terms = [term for term in terms if term not in self.kept]
        terms += [] if self.direction == "backward" else scope.addable(subset)
        return self._measured(subset, [subset ^ {term} for term in terms], score)

    def joint(self, subset: Subset, score: Score | None = None) -> Candidates:
        """The models with one more term and the terms that it needs, where it needs any."""
        if self.direction == "backward":
            return {}
        scope = self.submodels.scope
        blocked = sorted(scope.everything - subset - set(scope.addable(subset)))
        others = [subset | scope.closed(frozenset({term})) for term in blocked]
        return self._measured(subset, others, score) if others else {}

    def changes_nothing(self, subset: Subset, other: Measure) -> bool:
        """Whether a move leaves the model as it was."""
        own = self.submodels.measure(subset)
        return other.df_resid == own.df_resid or self.submodels.are_perfect(own, other)

    def _measured(self, subset: Subset, others: list[Subset], score: Score | None) -> Candidates:
        is_perfect = self.submodels.are_perfect(self.submodels.measure(subset))
        found = self.submodels.neighbours(subset, others, None if is_perfect else score)
        found = {x: own for x, own in found.items() if not math.isnan(own.deviance)}
        redundant = dict.fromkeys(x for x in found if self.changes_nothing(subset, found[x]))
        if smaller := [other for other in redundant if other < subset]:
            return {smaller[-1]: found[smaller[-1]]}
        least_df = int(self.submodels.has_dispersion)
        return {x: found[x] for x in found if x not in redundant and found[x].df_resid >= least_df}


@dataclass(frozen=True, eq=False)
class GreedySearch:
    """Make the move that lowers a cost most. `score` gives it from a measure, if that suffices."""

    name: str
    column: str
    cost: Callable[[Subset, Measure], float]
    score: Score | None = None
    shown: Callable[[float], float] = float

    def walk(self, moves: Moves) -> Iterator[PathPoint]:
        """The path from the start."""
        start = moves.start
        point: PathPoint | None = PathPoint(start, self.cost(start, moves.submodels.measure(start)))
        while point is not None:
            yield PathPoint(point.subset, self.shown(point.value))
            point = self._next(moves, point)

    def _next(self, moves: Moves, point: PathPoint) -> PathPoint | None:
        for kind in (moves.single, moves.joint):
            if found := kind(point.subset, self.score):
                best = _best(found, self.cost)
                is_better = _is_less(best.value, point.value)
                if is_better or moves.changes_nothing(point.subset, found[best.subset]):
                    return best
        return None


@dataclass(frozen=True, eq=False)
class ExtendedSearch:
    """Go forward by an extended criterion, and end the path where that was least.

    A move may gain less than its penalty only because other real terms are still in the residuals,
    so the search looks past a minimum for as long as the plain criterion, `score`, falls. Some
    term of noise nearly always lowers that, so terms with their parents compete from the start.
    """

    name: str
    column: str
    score: Score

    def walk(self, moves: Moves) -> Iterator[PathPoint]:
        """The path from the start."""
        submodels = moves.submodels

        def cost(subset: Subset, measure: Measure) -> float:
            penalty = submodels.search_penalty(subset - moves.kept, measure.df_resid)
            return self.score(measure) + penalty

        measure = submodels.measure(moves.start)
        path = [PathPoint(moves.start, cost(moves.start, measure))]
        best = 0
        while len(path) <= best + _PATIENCE:
            subset = path[-1].subset
            if not (found := moves.single(subset) | moves.joint(subset)):
                break
            point = _best(found, cost)
            if not _is_less(self.score(found[point.subset]), self.score(measure)):
                break
            measure = found[point.subset]
            best = len(path) if _is_less(point.value, path[best].value) else best
            path.append(point)
        yield from path[: best + 1]


@dataclass(frozen=True)
class PValueSearch:
    """Drop the least significant term above `alpha`; if there is none, add the most below it."""

    name: str
    alpha: float
    column = "p_value"

    def walk(self, moves: Moves) -> Iterator[PathPoint]:
        """The path from the start."""
        point: PathPoint | None = PathPoint(moves.start, math.nan)
        seen = set[Subset]()  # tests of different sizes can lead round in a circle
        while point is not None and point.subset not in seen:
            yield point
            seen.add(point.subset)
            point = self._next(moves, point.subset)

    def _next(self, moves: Moves, subset: Subset) -> PathPoint | None:
        for kind in (moves.single, moves.joint):
            tests = {x: moves.submodels.test(subset, x, fit) for x, fit in kind(subset).items()}
            # The statistic ranks p-values that are too small for a float to tell apart.
            order = sorted(tests, key=lambda x: (tests[x].p_value, -tests[x].statistic))
            weak = [x for x in order if x < subset and not tests[x].p_value <= self.alpha]
            strong = [x for x in order if x > subset and tests[x].p_value < self.alpha]
            if weak or strong:
                other = weak[-1] if weak else strong[0]
                return PathPoint(other, tests[other].p_value)
        return None


def _best(found: Candidates, cost: Callable[[Subset, Measure], float]) -> PathPoint:
    """Of models whose costs differ only by rounding, the first stands."""
    points = [PathPoint(subset, cost(subset, measure)) for subset, measure in found.items()]
    least = min(point.value for point in points)
    return next(point for point in points if not _is_less(least, point.value))


def _is_less(cost: float, other: float) -> bool:
    return cost + (_MIN_GAIN * abs(cost) if math.isfinite(cost) else 0) < other
