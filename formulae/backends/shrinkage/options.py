"""The options that size a penalty."""

import numbers
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from formulae.arguments import check_choice, whole_number
from formulae.core.folds import fold_count
from formulae.fits.model import Model
from formulae.numerics.penalised.tuning import Path

FamilyName: TypeAlias = Literal["gaussian", "binomial", "poisson"]
Rule: TypeAlias = Literal["min", "1se"]
Penalties: TypeAlias = ArrayLike | None


@dataclass(frozen=True)
class PenaltyOptions:
    """`penalties` are the candidates, largest first, or None for the default path."""

    penalties: tuple[float, ...] | None
    l1_ratio: float
    rule: Rule
    folds: int | str
    seed: int

    @classmethod
    def checked(
        cls, penalty: Penalties, l1_ratio: float, rule: Rule, folds: int | str, seed: int
    ) -> Self:
        """The user's options, or an error that says which is wrong."""
        check_choice("rule", rule, get_args(Rule))
        if not isinstance(l1_ratio, numbers.Real) or not 0 <= float(l1_ratio) <= 1:
            raise ValueError(f"l1_ratio= takes a number from 0 to 1, not {l1_ratio!r}.")
        if not isinstance(folds, str):
            folds = fold_count(folds)
        seed = whole_number("seed", seed, 0, 2**63)
        tuning = cls(_candidates(penalty), float(l1_ratio), rule, folds, seed)
        if tuning.fixed is not None and rule != "min":
            raise ValueError(f"rule={rule!r} chooses a penalty, so leave out penalty= or rule=.")
        return tuning

    @property
    def fixed(self) -> float | None:
        """The penalty, if there is only one candidate."""
        return self.penalties[0] if self.penalties and len(self.penalties) == 1 else None


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedModel(Model):
    """What a penalised fit needs of its model."""

    family: FamilyName
    tuning: PenaltyOptions
    progress: bool = True

    @abstractmethod
    def path_through(self, penalty: float) -> Path:
        """The path of coefficients alone, without cross-validation, with this penalty on it."""


def _candidates(penalty: Penalties) -> tuple[float, ...] | None:
    if penalty is None:
        return None
    given = np.asarray(penalty)
    is_numbers = given.dtype.kind in "iuf" and given.ndim <= 1 and given.size > 0
    if not is_numbers or not (np.isfinite(given) & (given >= 0)).all():
        raise ValueError(
            f"penalty= takes a number of 0 or more, or several to choose among, not {penalty!r}. "
            "Leave it out to cross-validate a whole path."
        )
    return tuple(np.unique(given.astype(float))[::-1].tolist())
