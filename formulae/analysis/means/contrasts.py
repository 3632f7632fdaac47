"""The weights of contrasts among marginal means, from a user's numbers or a method's name."""

from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from itertools import product
from math import lcm
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from formulae.arguments import check_choice
from formulae.design.frames.contrasts import labels as level_labels
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray

Contrasts = str | Mapping[str, Any]

_TRENDS = ("poly", "opoly")
_METHODS = ("pairwise", "consec", "eff", *_TRENDS)
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


def cell_labels(cells: pd.MultiIndex, sign: str = "-") -> Any:
    """Labels such as `cyl4 A`, fit to stand beside a sign. As in R, a number has its name."""
    words = [
        [x if isinstance(x, str) else f"{name}{x}" for x in cells.get_level_values(j)]
        for j, name in enumerate(cells.names)
    ]
    labels = (" ".join(parts) for parts in zip(*words, strict=True))
    return np.array([f"({x})" if sign and sign in x else x for x in labels], object)


def place_of(cell: Any, cells: pd.MultiIndex) -> int:
    """The place of a cell that is given by its level, a tuple or dict of levels, or its label."""
    if isinstance(cell, Mapping) and set(cell) == set(cells.names):
        cell = [cell[name] for name in cells.names]
    levels = tuple(cell) if isinstance(cell, tuple | list) else (cell,)
    spelt = [tuple(level_labels(own)) for own in cells]
    labels = cell_labels(cells, "").tolist()
    for wanted, known in ((levels, cells.tolist()), (levels, spelt), (cell, labels)):
        if wanted in known:
            return int(known.index(wanted))
    known = [repr(x if len(x) > 1 else x[0]) for x in cells.tolist()]
    raise ValueError(f"There is no mean for {cell!r}. Choose from {listing(known, 12, last='or')}.")


def pairs_among(cells: pd.MultiIndex, control: Any, reverse: bool) -> tuple[IntArray, IntArray]:
    """The first and second cell of each difference."""
    if control is None:
        return np.tril_indices(len(cells), -1) if reverse else np.triu_indices(len(cells), 1)
    place = place_of(control, cells)
    others = np.delete(np.arange(len(cells)), place)
    controls = np.full(len(others), place)
    return (controls, others) if reverse else (others, controls)


def weights_of(given: Contrasts, cells: pd.MultiIndex, sign: str) -> tuple[list[str], Array]:
    """The labels of some contrasts, and a row of weights for each."""
    if isinstance(given, str):
        check_choice("contrasts", given, _METHODS)
        return _by_method(given, cells, sign)
    if not (isinstance(given, Mapping) and given):
        raise TypeError(
            'Give each contrast a label, as in {"a - b": [1, -1, 0]}, or name a method.'
        )
    rows = np.zeros((len(given), len(cells)))
    for row, (label, own) in zip(rows, given.items(), strict=True):
        if isinstance(own, Mapping | pd.Series):
            np.add.at(
                row, [place_of(cell, cells) for cell, _ in own.items()], [x for _, x in own.items()]
            )
        elif np.shape(own) == row.shape:
            row[:] = own
        else:
            raise ValueError(
                f"The contrast {label!r} needs {len(cells)} weights, for "
                f"{listing(cell_labels(cells, ''), 12)}, or a dict of weights by level."
            )
        if not (np.isfinite(row).all() and row.any()):
            raise ValueError(f"The weights of {label!r} must be finite, and not all zero.")
    return list(map(str, given)), rows


def interaction_weights(
    given: Mapping[str, Contrasts], cells: pd.MultiIndex, sign: str
) -> tuple[dict[str, Any], Array]:
    """The products of each factor's contrasts, the first varying fastest, and their labels."""
    names = [str(name) for name in reversed(cells.names)]
    if set(given) != set(names):
        raise ValueError(
            f"interaction= needs contrasts for each of {listing(names)}, and no other."
        )
    labels = []
    factors = []
    size = 1
    for name in names:
        j = cells.names.index(name)
        places, codes = pd.factorize(np.asarray(cells.codes[j]))
        level: Any = [cells.levels[j]]
        own, weights = weights_of(
            given[name], pd.MultiIndex(level, [codes.tolist()], names=[name]), sign
        )
        labels.append(own)
        factors.append(weights[:, places])
        size *= len(codes)
    if size != len(cells):
        raise ValueError("An interaction needs crossed factors. Put the outer factor in by=.")
    weights = reduce(lambda a, b: (a[:, None] * b).reshape(-1, len(cells)), factors)
    columns = np.array(list(product(*labels)), object).reshape(-1, len(names)).T
    return dict(zip(names[::-1], columns[::-1], strict=True)), weights


def trend_notes(methods: Mapping[str, Any], cells: pd.MultiIndex) -> list[str]:
    """The order in which each factor's trend takes its levels, unless it takes their numbers."""
    notes = []
    for name, method in methods.items():
        levels = cells.levels[cells.names.index(name)]
        if method == "poly" or (method == "opoly" and not is_numeric_dtype(levels)):
            order = listing(levels.sort_values() if is_numeric_dtype(levels) else levels, 12)
            notes.append(f"Trends take {name} as equally spaced, in the order {order}.")
    return notes


def _by_method(method: str, cells: pd.MultiIndex, sign: str) -> tuple[list[str], Array]:
    each = np.eye(len(cells))
    if method == "eff":
        return list(cell_labels(cells, "") + " effect"), each - 1 / len(cells)
    if method == "pairwise":
        first, second = pairs_among(cells, None, reverse=False)
    elif cells.nlevels > 1:
        raise ValueError(f'"{method}" follows one factor. Use by=, or interaction="{method}".')
    else:
        levels = cells.get_level_values(0)
        is_numeric = is_numeric_dtype(levels)
        order = np.argsort(levels if is_numeric else cells.codes[0])
        if method in _TRENDS:
            scores = levels if is_numeric and method == "opoly" else np.argsort(order)
            weights = _polynomials(list(scores), whole=method == "poly")
            return list(_DEGREES[: len(weights)]), weights
        first = order[1:]
        second = order[:-1]
    labels = cell_labels(cells, sign)
    return list(labels[first] + f" {sign} " + labels[second]), each[first] - each[second]


def _polynomials(scores: list[Any], *, whole: bool) -> Array:
    """Orthogonal polynomials by exact arithmetic, as the least `whole` numbers or of length 1."""
    x = np.array([Fraction(float(score)) for score in scores])
    found = [x**0]
    rows = []
    for _ in _DEGREES[: len(x) - 1]:
        raised = found[-1] * x
        found.append(raised - sum(own * (own @ raised) / (own @ own) for own in found[-2:]))
        row = found[-1] / np.abs(found[-1]).max()
        size = lcm(*(each.denominator for each in row)) if whole else float(row @ row) ** -0.5
        rows.append(row * size)
    return np.array(rows, float).reshape(-1, len(x))
