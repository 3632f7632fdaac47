"""statsmodels' family and link objects, for `family=`. Theirs are read in the same way, by name.

The families are `Gaussian`, `Binomial`, `Poisson`, `Gamma`, `InverseGaussian`, `NegativeBinomial`
and `Tweedie`, and their links are in `links`.

>>> import formulae as fm
>>> family = fm.families.Gamma(fm.families.links.Log())
>>> fm.glm("mpg ~ wt", fm.datasets.load("mtcars"), family=family).fit().link.name
'log'
"""

from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

_LINKS = {
    "Identity": "identity",
    "Log": "log",
    "Logit": "logit",
    "Probit": "probit",
    "CLogLog": "cloglog",
    "Cauchy": "cauchit",
    "Sqrt": "sqrt",
    "InversePower": "inverse",
    "InverseSquared": "1/mu^2",
}
_POWERS = {1: "identity", 0.5: "sqrt", -1: "inverse", -2: "1/mu^2"}


@dataclass(frozen=True)
class FamilyChoice:
    """A family by its name in statsmodels, and its link unless that is the canonical one."""

    kind: str
    link: Any = None
    alpha: float | None = None
    var_power: float | None = None


Gaussian = partial(FamilyChoice, "Gaussian")
Binomial = partial(FamilyChoice, "Binomial")
Poisson = partial(FamilyChoice, "Poisson")
Gamma = partial(FamilyChoice, "Gamma")
InverseGaussian = partial(FamilyChoice, "InverseGaussian")
NegativeBinomial = partial(FamilyChoice, "NegativeBinomial")
Tweedie = partial(FamilyChoice, "Tweedie")
links = SimpleNamespace(**{theirs: partial(str, ours) for theirs, ours in _LINKS.items()})
links.Power = lambda power=1: _POWERS.get(power, f"Power({power})")


def family_names(family: Any) -> tuple[str, str | None]:
    """Our names for a family object and for its link."""
    family = family() if isinstance(family, type | partial) else family
    kind = family.kind if isinstance(family, FamilyChoice) else type(family).__name__
    if kind == "NegativeBinomial":
        raise ValueError(
            "A negative binomial with a fixed alpha is not supported. To estimate theta, which is "
            "1 / alpha, write fm.negativebinomial(formula, data)."
        )
    if kind not in ("Gaussian", "Binomial", "Poisson", "Gamma", "InverseGaussian", "Tweedie"):
        raise ValueError(f'The family {kind} is not implemented. Try family="gamma" or "poisson".')
    return kind.lower().replace("inverse", "inverse_"), link_name(family.link)


def link_name(link: Any) -> str | None:
    """Our name for a link object."""
    link = link() if isinstance(link, type | partial) else link
    if link is None or isinstance(link, str):
        return link
    kind = type(link).__name__
    if kind == "Power":
        return str(links.Power(link.power))
    spellings = {theirs.lower(): ours for theirs, ours in _LINKS.items()}
    return spellings.get(kind.lower().replace("_", ""), kind)
