"""The terms that a search chooses among, and what each of them needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from formulae.analysis.prerequisites import Prerequisites
from formulae.core.search import OPTIMISM, Search
from formulae.design.sample import Sample
from formulae.errors import FormulaError
from formulae.formula.algebra import read_formula
from formulae.formula.syntax import Call
from formulae.formula.terms import Term
from formulae.messages import listing, suggestion
from formulae.numerics.arrays import BoolArray, IntArray

Subset: TypeAlias = frozenset[int]  # positions among the scope's terms
TermNames: TypeAlias = str | Iterable[str] | None
AnyFit = TypeVar("AnyFit", bound=Any)


@dataclass(frozen=True, eq=False)
class TermScope:
    """The terms of a sample's formula. Every submodel keeps its intercept, offsets and rows."""

    sample: Sample

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms, in the formula's order."""
        return self.sample.blueprint.formula.terms

    @property
    def everything(self) -> Subset:
        """The subset of all the terms."""
        return frozenset(range(len(self.terms)))

    @cached_property
    def needs(self) -> BoolArray:
        """Whether the term of each row may be in a model only with the term of each column."""
        prerequisites = Prerequisites(self.sample.blueprint)
        places = {term: place for place, term in enumerate(self.terms)}
        needs = np.zeros((len(places), len(places)), bool)
        for term, place in places.items():
            needs[place, [places[x] for x in prerequisites.closed([term]) - {term}]] = True
        labels = {term.label: place for term, place in places.items()}
        for node in self.sample.blueprint.formula.smooths:
            if isinstance(node, Call) and (by := node.keywords.get("by")) and by.text in labels:
                needs[labels[node.text], labels[by.text]] = True
        # Terms that stand in for each other's parts could need each other; the later one yields.
        return needs & ~np.triu(needs.T)

    @cached_property
    def n_peers(self) -> IntArray:
        """For each term, the number of terms of its order: those that need as many others."""
        orders = self.needs.sum(axis=1)
        return np.asarray(np.bincount(orders)[orders])

    def addable(self, subset: Subset) -> list[int]:
        """The terms outside a subset that it has all the needs of."""
        outside = ~self._mask(subset)
        return list(np.flatnonzero(outside & ~self.needs[:, outside].any(axis=1)).tolist())

    def droppable(self, subset: Subset) -> list[int]:
        """The terms of a subset that none of its others needs."""
        inside = self._mask(subset)
        return list(np.flatnonzero(inside & ~self.needs[inside].any(axis=0)).tolist())

    def named(self, names: TermNames, option: str) -> Subset:
        """The terms in a piece of a formula, or in several."""
        places = {term: place for place, term in enumerate(self.terms)}
        labels = {term.label: place for term, place in places.items()}
        found = set[int]()
        for text in [names] if isinstance(names, str) else () if names is None else names:
            if (place := labels.get(text, labels.get(f"`{text}`"))) is not None:
                found.add(place)
                continue
            formula = text if "~" in text else f"~ {text}"
            for term in read_formula(formula, list(self.sample.blueprint.columns), []).terms:
                if term not in places:
                    hint = suggestion(term.label, labels) or f"It has {listing(labels, 12)}."
                    raise FormulaError(
                        f"{option}= names `{term.label}`, which the fit lacks. {hint}"
                    )
                found.add(places[term])
        return frozenset(found)

    def closed(self, subset: Subset) -> Subset:
        """A subset with all that it needs."""
        return subset.union(np.flatnonzero(self.needs[list(subset)].any(axis=0)).tolist())

    def labels(self, subset: Iterable[int]) -> tuple[str, ...]:
        """The labels of some terms, in the formula's order."""
        return tuple(self.terms[place].label for place in sorted(subset))

    def formula(self, subset: Subset) -> str:
        """The formula of a submodel."""
        return self.sample.blueprint.formula.with_terms(self.terms[j] for j in sorted(subset))

    def subsample(self, subset: Subset) -> Sample:
        """The sample of a submodel, on the same rows."""
        if subset == self.everything:
            return self.sample
        return self.sample.with_formula(self.formula(subset), same_rows=True)

    def chosen(self, fit: AnyFit, subset: Subset, search: Search) -> AnyFit:
        """The submodel that a search ends at, as an ordinary fit that says it was chosen."""
        found = fit.refitted(self.subsample(subset))
        chosen: AnyFit = replace(found, selection=OPTIMISM, search=search)
        return chosen

    def _mask(self, subset: Subset) -> BoolArray:
        return np.isin(np.arange(len(self.terms)), list(subset))
