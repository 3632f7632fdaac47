"""The three ways to a least-squares model of each size: forward, backward and exhaustive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from formulae.analysis.selection.linear import LinearSubmodels
from formulae.analysis.selection.scope import Subset, TermScope
from formulae.core.protocols import LeastSquares
from formulae.errors import DataError
from formulae.messages import counted
from formulae.numerics.linear.triangular import norms
from formulae.numerics.subsets.search import TooLongError, search
from formulae.numerics.threads import blas_threads_for
from formulae.report import progress_bar

Method: TypeAlias = Literal["exhaustive", "forward", "backward"]


@dataclass(frozen=True, eq=False)
class SizeSearch:
    """A search among a fit's terms, of which those in `keep` stay."""

    fit: LeastSquares
    method: Method
    max_size: int | None
    keep: tuple[str, ...]
    budget: float

    @cached_property
    def submodels(self) -> LinearSubmodels:
        """The models to choose among."""
        return LinearSubmodels(self.fit, TermScope(self.fit.sample))

    @cached_property
    def kept(self) -> Subset:
        """The terms that every model has."""
        scope = self.submodels.scope
        return scope.closed(scope.named(self.keep, "keep"))

    def subsets(self, *, progress: bool = False) -> dict[int, Subset]:
        """The terms for each number of coefficients besides the intercept, smallest first."""
        fit = self.fit
        base = len(self.submodels.spans.base)
        least = self._size(self.kept)
        # A model with no residuals left fits perfectly whatever its terms are.
        most = min(fit.rank, fit.nobs - 1) - base
        largest = most if self.max_size is None else min(most, self.max_size)
        if largest < least:
            limit = counted(fit.nobs, "row") if most < least else f"max_size={self.max_size}"
            raise DataError(
                f"The kept terms alone have {counted(least, 'coefficient')}, which is too many for "
                f"{limit}. Keep fewer."
            )
        run = self._exhaustive if self.method == "exhaustive" else self._stepwise
        bar = progress_bar("Searching subsets", enabled=progress)
        with blas_threads_for(fit.rank), bar as tick:
            found = run(largest, tick)
            sizes = sorted(size for size in found if size + base and size <= largest)
            if not sizes:
                raise DataError(
                    "No term fits within max_size=, and there is no intercept to stand alone. "
                    "Raise max_size=."
                )
            return {size: self._reduced(size, found[size]) for size in sizes}

    def _size(self, subset: Subset) -> int:
        df_resid = self.submodels.measure(subset).df_resid
        return self.fit.nobs - int(df_resid) - len(self.submodels.spans.base)

    def _reduced(self, size: int, subset: Subset) -> Subset:
        """A subset without the terms that came along and add no coefficient."""
        if len(self.submodels.spans.of_terms(subset)) == size:
            return subset
        return [subset, *self.submodels.reductions(subset, self.kept)][-1]

    def _exhaustive(self, largest: int, tick: Callable[[], None]) -> dict[int, Subset]:
        scope = self.submodels.scope
        spans = self.submodels.spans
        free = np.array(sorted(scope.everything - self.kept), int)
        rest = self.submodels.regression.given(spans.columns(self.kept))[1]
        is_estimable = norms(rest.matrix[:, :-1]) > rest.floors
        groups = [spans.groups[term][is_estimable[spans.groups[term]]] for term in free]
        least = self._size(self.kept)
        needs = scope.needs[np.ix_(free, free)]
        try:
            best = search(rest, groups, needs, largest - least, self.budget, tick)
        except TooLongError:
            raise DataError(
                f"An exact search of {len(free)} terms for up to {largest} coefficients would "
                f"take more than the budget of {self.budget:g} seconds. Give a small max_size=, or "
                'use method="forward" or fm.lasso, which are quick but not exact. To wait longer, '
                "raise budget=."
            ) from None
        added = np.flatnonzero(np.isfinite(best.rss)).tolist()
        return {least + x: self.kept.union(free[best.taken[x]].tolist()) for x in added}

    def _stepwise(self, largest: int, tick: Callable[[], None]) -> dict[int, Subset]:
        """Add the term that gains most for each coefficient, or drop the one that loses least."""
        scope = self.submodels.scope
        is_forward = self.method == "forward"
        if not (is_forward or self.fit.df_resid):
            raise DataError(
                "Backward selection starts from the whole fit, which has as many coefficients as "
                'rows and so cannot rank its terms. Use method="forward".'
            )
        subset = self.kept if is_forward else scope.everything
        own = self.submodels.measure(subset)
        found = {self._size(subset): subset}
        while not (is_forward and max(found) >= largest):
            terms = scope.addable(subset) if is_forward else scope.droppable(subset)[::-1]
            others = [subset ^ {term} for term in terms if term not in self.kept]
            if not others:
                break
            measures = self.submodels.neighbours(subset, others)
            changes = np.array([measures[x].deviance for x in others]) - own.deviance
            widths = np.abs(np.array([measures[x].df_resid for x in others]) - own.df_resid)
            rates = np.where(widths > 0, changes / np.maximum(widths, 1), 0)
            # Of moves that differ only by rounding, the earlier terms are the ones in the model.
            subset = others[np.argmax(rates <= rates.min() + 1e-12 * own.deviance)]
            own = self.submodels.measured[subset] = measures[subset]
            found[self._size(subset)] = subset
            tick()
        return found
