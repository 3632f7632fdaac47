"""The searches for a least-squares model of each size, and their cross-validated errors."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from formulae.analysis.selection.linear import LinearSubmodels
from formulae.analysis.selection.scope import Subset, TermScope
from formulae.analysis.validation.cross_validation import cross_validate
from formulae.core.folds import frequencies_of
from formulae.core.protocols import LeastSquares
from formulae.core.search import Fitter, Search
from formulae.design.sample import Sample
from formulae.errors import DataError, muted, warn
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


def validated_sizes(
    search: SizeSearch, subsets: Mapping[int, Subset], **options: Any
) -> tuple[pd.DataFrame, list[str]]:
    """Each size's `cv_error` and `cv_se`, by `cross_validate` with its `options`; and warnings."""
    fit = search.fit
    searched: dict[bytes, dict[int, str]] = {}

    def choose(size: int, sample: Sample, fitter: Fitter) -> Any:
        # Every size meets the same training rows, and one search of them serves all.
        if (key := _fingerprint(sample)) not in searched:
            with muted():  # the fit of all the candidates only serves the search
                again = replace(search, fit=fitter(sample))
            scope = again.submodels.scope
            searched[key] = {x: scope.formula(terms) for x, terms in again.subsets().items()}
        formula = searched[key][nearest_size(size, searched[key])]
        return fit.model.on(sample.with_formula(formula, same_rows=True)).fit()

    fits = {}
    with muted():
        for size, subset in subsets.items():
            record = Search.of(fit.blueprint.formula, fit.search, partial(choose, size))
            fits[f"size {size}"] = search.submodels.scope.chosen(fit, subset, record)
    with muted() as cautions:
        errors = cross_validate(fits, **options).frame
    for caution in cautions:
        warn(caution)
    columns = {"cv_error": errors["rmse"].to_numpy(), "cv_se": errors["se"].to_numpy()}
    return pd.DataFrame(columns, pd.Index(list(subsets), name="size")), list(cautions)


def nearest_size(size: int, found: Collection[int]) -> int:
    """The largest size found that is within `size`: on other rows, a factor may step over it."""
    return max((x for x in found if x <= size), default=min(found))


def _fingerprint(sample: Sample) -> bytes:
    seen = sample.observations
    return hashlib.sha256(seen.positions.tobytes() + frequencies_of(seen.rows).tobytes()).digest()
