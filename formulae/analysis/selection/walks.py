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


class Stop(NamedTuple):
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

    def is_idle(self, subset: Subset, other: Measure) -> bool:
        """Whether a move leaves the model as it was."""
        return other.df_resid == self.submodels.measure(subset).df_resid

    def _measured(self, subset: Subset, others: list[Subset], score: Score | None) -> Candidates:
        found = self.submodels.neighbours(subset, others, score)
        idle = dict.fromkeys(other for other in found if self.is_idle(subset, found[other]))
        if smaller := [other for other in idle if other < subset]:
            return {smaller[-1]: found[smaller[-1]]}
        least_df = int(self.submodels.has_dispersion)
        return {x: found[x] for x in found if x not in idle and found[x].df_resid >= least_df}


@dataclass(frozen=True, eq=False)
class GreedySearch:
    """Make the move that lowers a cost most. `score` gives it from a measure, if that suffices."""

    name: str
    column: str
    cost: Callable[[Subset, Measure], float]
    score: Score | None = None
    shown: Callable[[float], float] = float

    def walk(self, moves: Moves) -> Iterator[Stop]:
        """The path from the start."""
        start = moves.start
        stop: Stop | None = Stop(start, self.cost(start, moves.submodels.measure(start)))
        while stop is not None:
            yield Stop(stop.subset, self.shown(stop.value))
            stop = self._next(moves, stop)

    def _next(self, moves: Moves, stop: Stop) -> Stop | None:
        for kind in (moves.single, moves.joint):
            if found := kind(stop.subset, self.score):
                best = _cheapest(found, self.cost)
                is_better = _is_less(best.value, stop.value)
                if is_better or moves.is_idle(stop.subset, found[best.subset]):
                    return best
        return None


@dataclass(frozen=True, eq=False)
class ExtendedDescent:
    """Go forward by an extended criterion, and end the path where that was least.

    A move may gain less than its penalty only because other real terms are still in the residuals,
    so the search looks past a minimum for as long as the plain criterion, `score`, falls. Some
    term of noise nearly always lowers that, so terms with their parents compete from the start.
    """

    name: str
    column: str
    score: Score

    def walk(self, moves: Moves) -> Iterator[Stop]:
        """The path from the start."""
        submodels = moves.submodels

        def cost(subset: Subset, measure: Measure) -> float:
            penalty = submodels.search_penalty(subset - moves.kept, measure.df_resid)
            return self.score(measure) + penalty

        measure = submodels.measure(moves.start)
        path = [Stop(moves.start, cost(moves.start, measure))]
        best = 0
        while len(path) <= best + _PATIENCE:
            subset = path[-1].subset
            if not (found := moves.single(subset) | moves.joint(subset)):
                break
            stop = _cheapest(found, cost)
            if not _is_less(self.score(found[stop.subset]), self.score(measure)):
                break
            measure = found[stop.subset]
            best = len(path) if _is_less(stop.value, path[best].value) else best
            path.append(stop)
        yield from path[: best + 1]


@dataclass(frozen=True)
class Testing:
    """Drop the least significant term above `alpha`; if there is none, add the most below it."""

    name: str
    alpha: float
    column = "p_value"

    def walk(self, moves: Moves) -> Iterator[Stop]:
        """The path from the start."""
        stop: Stop | None = Stop(moves.start, math.nan)
        seen = set[Subset]()  # tests of different sizes can lead round in a circle
        while stop is not None and stop.subset not in seen:
            yield stop
            seen.add(stop.subset)
            stop = self._next(moves, stop.subset)

    def _next(self, moves: Moves, subset: Subset) -> Stop | None:
        for kind in (moves.single, moves.joint):
            tests = {x: moves.submodels.test(subset, x, fit) for x, fit in kind(subset).items()}
            # The statistic ranks p-values that are too small for a float to tell apart.
            order = sorted(tests, key=lambda x: (tests[x].p_value, -tests[x].statistic))
            weak = [x for x in order if x < subset and not tests[x].p_value <= self.alpha]
            strong = [x for x in order if x > subset and tests[x].p_value < self.alpha]
            if weak or strong:
                other = weak[-1] if weak else strong[0]
                return Stop(other, tests[other].p_value)
        return None


def _cheapest(found: Candidates, cost: Callable[[Subset, Measure], float]) -> Stop:
    """Of models whose costs differ only by rounding, the first stands."""
    stops = [Stop(subset, cost(subset, measure)) for subset, measure in found.items()]
    least = min(stop.value for stop in stops)
    return next(stop for stop in stops if not _is_less(least, stop.value))


def _is_less(cost: float, other: float) -> bool:
    return cost + (_MIN_GAIN * abs(cost) if math.isfinite(cost) else 0) < other
