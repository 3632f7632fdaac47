"""The options that size a penalty."""

import numbers
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from formulae.analysis.naming import meant_by
from formulae.arguments import check_choice, whole_number
from formulae.core.folds import fold_count
from formulae.fits.model import Model
from formulae.numerics.glm.families import Family, family_named
from formulae.numerics.penalised.tuning import Path

FamilyName: TypeAlias = Literal["gaussian", "binomial", "poisson", "multinomial"]
Rule: TypeAlias = Literal["min", "1se"]
Penalties: TypeAlias = ArrayLike | None
Unpenalised: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True)
class PenaltyOptions:
    """`penalties` are the candidates, largest first, or None for the default path."""

    penalties: tuple[float, ...] | None
    l1_ratio: float
    rule: Rule
    folds: int | str
    seed: int
    unpenalised: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls,
        penalty: Penalties,
        l1_ratio: float,
        rule: Rule,
        folds: int | str,
        seed: int,
        unpenalised: Unpenalised,
    ) -> Self:
        """The user's options, or an error that says which is wrong."""
        check_choice("rule", rule, get_args(Rule))
        if not isinstance(l1_ratio, numbers.Real) or not 0 <= float(l1_ratio) <= 1:
            raise ValueError(f"l1_ratio= takes a number from 0 to 1, not {l1_ratio!r}.")
        if not isinstance(folds, str):
            folds = fold_count(folds)
        seed = whole_number("seed", seed, 0, 2**63)
        tuning = cls(_candidates(penalty), float(l1_ratio), rule, folds, seed, _names(unpenalised))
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

    @property
    def glm_family(self) -> Family | None:
        """The family with its canonical link, unless it is multinomial."""
        return None if self.family == "multinomial" else family_named(self.family)

    @property
    def n_equations(self) -> int:
        """The number of linear predictors that the data determine."""
        return 1 if self.glm_family else len(self.response.levels or ()) - 1

    @cached_property
    def unpenalised_columns(self) -> list[int]:
        """The design's columns that `unpenalised=` names."""
        if not self.tuning.unpenalised:
            return []
        blueprint = self.sample.blueprint
        names = blueprint.layout.names
        meant = set(meant_by("unpenalised", self.tuning.unpenalised, names, [blueprint]))
        return [j for j, name in enumerate(names) if name in meant]

    @abstractmethod
    def path_through(self, penalty: float) -> Path:
        """The path of coefficients alone, without cross-validation, with this penalty on it."""


def _names(given: Unpenalised) -> tuple[str, ...]:
    if given is None:
        return ()
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'unpenalised= takes the names of terms, such as ["age"], not {given!r}.')
    return tuple(map(str, names))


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
