"""Transforms that users add to the formula language."""

from formulae.design.expressions.evaluation import Transform
from formulae.design.expressions.functions import FUNCTIONS
from formulae.design.expressions.program import self_contained


def register_transform(name: str, transform: type) -> None:
    """Let formulas call a transform that learns from the fit's rows and is replayed on new ones.

    Parameters
    ----------
    name : str
        What formulas call it.
    transform : class
        Its classmethod `learn` takes the call's arguments, each column as a `Distribution`, and
        returns an instance. That instance's `apply` takes the columns as arrays and returns a
        vector or a matrix.

    Returns
    -------
    None

    Examples
    --------
    >>> import formulae as fm
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class OfLargest:
    ...     largest: float
    ...     @classmethod
    ...     def learn(cls, x):
    ...         return cls(x.extent[1])
    ...     def apply(self, x):
    ...         return x / self.largest
    >>> fm.register_transform("of_largest", OfLargest)
    >>> matrix = fm.design_matrix("~ 0 + of_largest(x)", {"x": [1, 4]})
    >>> matrix.replay({"x": [2]}).frame
       of_largest(x)
    0            0.5
    """
    if not (hasattr(transform, "learn") and hasattr(transform, "apply")):
        raise TypeError("A transform is a class with a classmethod `learn` and a method `apply`.")
    FUNCTIONS[name] = (Transform, transform)
    self_contained.cache_clear()
