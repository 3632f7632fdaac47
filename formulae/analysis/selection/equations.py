"""The terms of a model with further equations, of which each is chosen in its own equation."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from formulae.analysis.selection.scope import Subset, TermNames, TermScope
from formulae.design.sample import Sample
from formulae.formula.parser import parse_formula
from formulae.formula.parts import summands
from formulae.formula.terms import Term
from formulae.numerics.arrays import BoolArray
from formulae.numerics.linear.triangular import block_diagonal


def scope_of(sample: Sample) -> TermScope:
    """The terms of all a sample's equations."""
    return EquationsScope(sample) if sample.blueprint.formula.equations else TermScope(sample)


@dataclass(frozen=True, eq=False)
class EquationsScope(TermScope):
    """The formula's terms, and then those of each further equation, labelled as `zero:x`."""

    @cached_property
    def _scopes(self) -> dict[str, TermScope]:
        """Each equation's own scope, by the prefix of its labels."""
        names = self.sample.blueprint.formula.equations
        further = {f"{name}:": TermScope(self.sample.of_equation(name)) for name in names}
        return {"": TermScope(self.sample), **further}

    @cached_property
    def _starts(self) -> dict[str, int]:
        counts = (len(scope.terms) for scope in self._scopes.values())
        return dict(zip(self._scopes, accumulate(counts, initial=0), strict=False))

    def _split(self, subset: Iterable[int]) -> Iterator[tuple[str, TermScope, Subset]]:
        """Each equation's prefix, scope and share of a subset."""
        places = list(subset)
        for prefix, scope in self._scopes.items():
            yield prefix, scope, scope.everything & {x - self._starts[prefix] for x in places}

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(term for scope in self._scopes.values() for term in scope.terms)

    @cached_property
    def needs(self) -> BoolArray:
        return block_diagonal([scope.needs.astype(float) for scope in self._scopes.values()]) > 0

    def named(self, names: TermNames, option: str) -> Subset:
        found = set[int]()
        for text in [names] if isinstance(names, str) else names or ():
            pieces = [text]
            if any(prefix in text for prefix in self._scopes if prefix):
                right = parse_formula(text if "~" in text else f"~ {text}")[1]
                pieces = [node.text for _, node in summands(right)]
            for piece in pieces:
                prefix = max(filter(piece.startswith, self._scopes), key=len)
                own = self._scopes[prefix].named(piece.removeprefix(prefix), option)
                found |= {place + self._starts[prefix] for place in own}
        return frozenset(found)

    def labels(self, subset: Iterable[int]) -> tuple[str, ...]:
        parts = self._split(subset)
        return tuple(prefix + x for prefix, scope, own in parts for x in scope.labels(own))

    def subsample(self, subset: Subset) -> Sample:
        formula, *others = (scope.formula(own) for _, scope, own in self._split(subset))
        texts = (f"~ {parse_formula(text)[1].text}" for text in others)
        names = self.sample.blueprint.formula.equations
        return self.sample.with_equations(formula, dict(zip(names, texts, strict=True)))
