"""The design matrix, built in full for people who want to look at it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulae.design.blueprint import Blueprint
from formulae.design.observations import Observations
from formulae.design.options import Functions, Hierarchy, Missing, Unseen
from formulae.design.preparation import over_new_rows, prepare


@dataclass(frozen=True, eq=False, repr=False)
class DesignMatrix:
    """A labelled design matrix, in `frame`, that remembers how it was made."""

    frame: pd.DataFrame
    blueprint: Blueprint

    @property
    def terms(self) -> dict[str, list[str]]:
        """The names of each term's columns."""
        layout = self.blueprint.layout
        return {term: [layout.names[j] for j in own] for term, own in layout.columns.items()}

    def replay(self, new: Any, *, unseen: Unseen = "raise") -> "DesignMatrix":
        """The matrix of new rows, with the levels, centres and knots of the first ones.

        A row with a missing value is all NaN, as is one with an unseen level if `unseen="nan"`.
        With `unseen="average"` such a row is the mean of the rows of all the levels.
        """
        frame = over_new_rows(self.blueprint, new, partial(_columns, self.blueprint), unseen)
        return DesignMatrix(frame, self.blueprint)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.frame, dtype, copy=copy)

    def __repr__(self) -> str:
        return repr(self.frame)

    def _repr_html_(self) -> Any:
        return self.frame._repr_html_()  # type: ignore[operator]


def _columns(blueprint: Blueprint, observations: Observations) -> dict[str, Any]:
    return dict(zip(blueprint.layout.names, observations.rows.design.dense().T, strict=True))


def design_matrix(
    formula: str,
    data: Any,
    *,
    missing: Missing = "drop",
    hierarchy: Hierarchy = "add",
    functions: Functions = None,
) -> DesignMatrix:
    """The matrix that a model with this formula would be fitted on.

    Parameters
    ----------
    formula : str
        With or without a response. Rows where the response is missing are dropped too.
    data, missing, hierarchy, functions
        As for `ols`.

    Returns
    -------
    DesignMatrix
        Its `frame` is the matrix, `terms` names each term's columns, and `replay` takes new rows.

    Examples
    --------
    >>> import formulae as fm
    >>> matrix = fm.design_matrix("~ center(x) + g", {"x": [1, 2, 6], "g": ["a", "b", "b"]})
    >>> matrix
       Intercept  center(x)  g[T.b]
    0        1.0       -2.0     0.0
    1        1.0       -1.0     1.0
    2        1.0        3.0     1.0
    >>> matrix.replay({"x": [4], "g": ["a"]})
       Intercept  center(x)  g[T.b]
    0        1.0        1.0     0.0
    """
    sample = prepare(formula, data, None, missing, hierarchy, functions)
    return DesignMatrix(sample.per_row(partial(_columns, sample.blueprint)), sample.blueprint)
