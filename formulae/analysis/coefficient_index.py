"""An index in which a coefficient is found however its term was spaced, quoted or bracketed."""

import re
from functools import lru_cache
from typing import Any

import pandas as pd

from formulae.errors import FormulaError
from formulae.formula.parser import parse_expression

_HAS_SPELLINGS = re.compile(r"`|\([^\[]*[^\w.()\[\]:][^\[]*\)|\(.*,")
_SUFFIX = re.compile(r"(\[[^\[\]]*\](?::|$))")  # a level, or the number of a basis's column


@lru_cache(maxsize=32)  # making an index is a tenth of a small fit
def index_for(names: tuple[str, ...]) -> "pd.Index[str]":
    """An index of coefficients. It is pandas' own unless a name can be typed in several ways."""
    if not any(map(_HAS_SPELLINGS.search, names)):
        return pd.Index(names)
    index: pd.Index[str] = pd.Index(list(names), dtype=object)
    index.__class__ = CoefficientIndex  # pandas' constructor ignores a subclass
    return index


class CoefficientIndex(pd.Index):
    """Labels such as `I(wt**2)`, which `I(wt ** 2)` and `I(wt^2)` find too."""

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(self._label(key))

    def get_loc(self, key: Any) -> Any:
        return super().get_loc(self._label(key))

    def get_indexer_for(self, target: Any) -> Any:  # type: ignore[misc]
        labels: Any = [self._label(key) for key in target]
        return super().get_indexer_for(labels)

    def _label(self, key: Any) -> Any:
        if not isinstance(key, str) or super().__contains__(key):
            return key
        wanted = _canonical(key)
        return next((name for name in self if _canonical(str(name)) == wanted), key)


def _canonical(name: str) -> str:
    pieces = _SUFFIX.split(name)
    try:
        pieces[::2] = [text and parse_expression(text).text for text in pieces[::2]]
    except FormulaError:
        return name
    return "".join(pieces).replace("'", '"')
